"""The call that repeats a fit, as text for a reader. cogfit never runs it."""

import dataclasses
import inspect
from collections.abc import Mapping
from typing import Any

import numpy as np
import xarray as xr

import cogfit


def record_call(tree: xr.DataTree, method: object, seed: int, **options: Any) -> None:
    """Store the call of `cogfit.fit` with this method and these keyword arguments. Empty ones are left out."""
    tree.attrs["call"] = _call("cogfit.fit", ["model", "data", method_call(method)], seed, options)


def record_policy_call(tree: xr.DataTree, method: object | None, seed: int, **options: Any) -> None:
    """Store the same for `Policy.fit`. With no `method`, the policy's own filter made the fit."""
    tree.attrs["call"] = _call(
        "policy.fit", ["data"] if method is None else ["data", method_call(method)], seed, options
    )


def _call(function: str, arguments: list[str], seed: int, options: Mapping[str, Any]) -> str:
    given = {name: value for name, value in options.items() if _is_given(value)}
    return f"{function}({', '.join([*arguments, *_keywords(given | {'seed': seed})])})"


def method_call(method: object) -> str:
    """Return the expression that makes a method. One that holds more than plain settings is named as a variable."""
    kind = type(method)
    settings = _arguments(method)
    if settings is None or not all(map(_is_plain, settings.values())):
        return kind.__name__.lower()
    public = getattr(cogfit, kind.__name__, None) is kind
    return f"{'cogfit.' if public else ''}{kind.__name__}({', '.join(_keywords(settings))})"


def _arguments(method: object) -> dict[str, Any] | None:
    """What a method was made with, if it keeps each argument under its own name. Open ones are left out."""
    if dataclasses.is_dataclass(method):
        fields = [field for field in dataclasses.fields(method) if field.init]
        defaults = {field.name: field.default for field in fields}
    else:
        try:
            defaults = {name: it.default for name, it in inspect.signature(type(method)).parameters.items()}
        except ValueError:
            return None
    if not all(hasattr(method, name) for name in defaults):
        return None
    values = {name: getattr(method, name) for name in defaults}
    return {name: value for name, value in values.items() if not (value is None and defaults[name] is None)}


def _keywords(values: Mapping[str, Any]) -> list[str]:
    return [f"{name}={_literal(value)}" for name, value in values.items()]


def _literal(value: Any) -> str:
    if isinstance(value, Mapping):
        return "{" + ", ".join(f"{_literal(key)}: {_literal(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return f"[{', '.join(map(_literal, value))}]"
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, float) and not np.isfinite(value):
        return f"float('{value}')"
    return method_call(value) if dataclasses.is_dataclass(value) else repr(value)


def _is_plain(value: Any) -> bool:
    if isinstance(value, Mapping):
        return all(map(_is_plain, [*value, *value.values()]))
    if isinstance(value, list | tuple):
        return all(map(_is_plain, value))
    if dataclasses.is_dataclass(value):
        return _is_plain(_arguments(value) or {})
    return isinstance(value, str | int | float | np.generic | None)


def _is_given(value: Any) -> bool:
    return not (value is None or value is False or (isinstance(value, Mapping | list | tuple) and not value))
