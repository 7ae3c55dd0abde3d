"""A method's settings as plain data, so that two of a kind can be told apart."""

import inspect
import os
from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from cogfit.model.base import BaseModel
from cogfit.storage.checkpoint import fingerprint

LONGEST, DEEPEST = 100, 4


def settings_of(thing: object) -> dict[str, Any]:
    """Public attributes, in a form that JSON keeps as it is. Long ones become fingerprints."""
    return {name: _plain(value, False, 1) for name, value in _attributes(thing).items() if not name.startswith("_")}


def identity(thing: object) -> str:
    """A fingerprint of all attributes, and of any code that is the user's."""
    return fingerprint(_plain(thing, True, 0), code_of(thing))


def code_of(thing: object) -> list[Any]:
    """The code of a user's class, which may be edited between one run and the next."""
    kinds = [kind for kind in type(thing).__mro__[:-1] if not kind.__module__.startswith(("cogfit.", "abc"))]
    return [_plain(it, True, 1) for kind in kinds for it in vars(kind).values() if inspect.isfunction(it)]


def _attributes(thing: object) -> dict[str, Any]:
    return getattr(thing, "__dict__", None) or {
        name: getattr(thing, name, None) for name in getattr(thing, "__slots__", ())
    }


def _plain(value: Any, code: bool, depth: int) -> Any:
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, partial):
        return _plain([value.func, value.args, value.keywords], code, depth - 1)
    if inspect.ismethod(value) and depth <= DEEPEST:
        return _plain([value.__func__, value.__self__], code, depth)
    if inspect.isbuiltin(value) or isinstance(value, np.ufunc):
        return value.__name__
    if depth > DEEPEST or isinstance(value, BaseModel | type) or inspect.ismodule(value):
        return getattr(value, "__name__", type(value).__name__)
    if isinstance(value, pd.DataFrame):
        return fingerprint(value.to_csv())
    if hasattr(value, "tolist"):
        return (
            _plain(value.tolist(), code, 1)
            if np.prod(value.shape) <= LONGEST
            else fingerprint(np.array(value.tolist()))
        )
    if inspect.isfunction(value):
        held = [cell.cell_contents for cell in value.__closure__ or ()], value.__defaults__
        constants = [it for it in value.__code__.co_consts if not inspect.iscode(it)]
        body = [value.__code__.co_code.hex(), value.__code__.co_names, constants] if code else []
        return [value.__qualname__, _plain(held, code, depth), *_plain(body, code, 1)]
    if isinstance(value, list | tuple | range):
        return [_plain(item, code, depth + 1) for item in value]
    if isinstance(value, set | frozenset):
        return sorted(map(str, value))
    parts = value if isinstance(value, Mapping) else {"": type(value).__name__} | _attributes(value)
    return {str(name): _plain(item, code, depth + 1) for name, item in parts.items()}
