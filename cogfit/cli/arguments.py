"""Reading `name=value` flags and priors. Nothing in a flag is run as code."""

import ast
import dataclasses
import inspect
import shlex
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Annotated, Any

from cyclopts import Parameter

from cogfit.errors import CogfitError, cause, suggestion
from cogfit.errors import flag as with_value

Repeated = Annotated[tuple[str, ...], Parameter(show_default=False)]
"""A flag that may be given several times."""


def words(text: str) -> list[str]:
    """Split text as a shell would, but a backslash belongs to a Windows path, and # to a name."""
    reader = shlex.shlex(text, posix=True)
    reader.whitespace_split, reader.escape, reader.commenters = True, "", ""
    return list(reader)


def pairs(flag: str, items: Sequence[str]) -> dict[str, str]:
    """Split each `name=value`."""
    found: dict[str, str] = {}
    for item in items:
        name, equals, value = (part.strip() for part in item.partition("="))
        if not (name and equals and value):
            raise CogfitError(f"{flag} takes name=value, not {item!r}.")
        if found.setdefault(name, value) != value:
            raise CogfitError(f"{flag} gives {name} two values, {found[name]} and {value}.")
    return found


def values(flag: str, items: Sequence[str]) -> dict[str, Any]:
    """Like `pairs`, with numbers, truth values and lists such as `[0.1, 0.2]` read as such."""
    found: dict[str, Any] = {}
    for name, text in pairs(flag, items).items():
        found[name] = text
        with suppress(ValueError, SyntaxError):
            found[name] = ast.literal_eval({"true": "True", "false": "False"}.get(text, text))
    return found


def maps(
    items: Sequence[str], flag: str = "--map", form: str = "name:file_value=model_value, such as correct:yes=1"
) -> dict[str, dict[str, str]]:
    """Split each `name:file_value=model_value`. Either value may be empty."""
    found: dict[str, dict[str, str]] = {}
    for item in items:
        name, colon, rest = item.partition(":")
        old, equals, new = rest.rpartition("=")
        if not (name and colon and equals):
            raise CogfitError(f"{flag} takes {form}, not {item!r}.")
        if found.setdefault(name.strip(), {}).setdefault(old, new) != new:
            raise CogfitError(f"{flag} gives {old!r} of {name} two values.")
    return found


def prior(text: str) -> Any:
    """A NumPyro distribution from text such as `Uniform(0, 1)` or `TruncatedNormal(0, 1, low=0)`."""
    import numpy as np
    import numpyro.distributions as dist

    try:
        call = ast.parse(text.removeprefix("dist."), mode="eval").body
        if not (isinstance(call, ast.Call) and isinstance(call.func, ast.Name)):
            raise ValueError("not a call")
        positional = [np.asarray(ast.literal_eval(node), float) for node in call.args]
        named = {str(word.arg): np.asarray(ast.literal_eval(word.value), float) for word in call.keywords}
    except (SyntaxError, ValueError, TypeError) as error:
        raise CogfitError(
            f"--prior takes a NumPyro distribution with plain numbers, such as Uniform(0, 1), not {text!r}."
        ) from error
    known = [name for name in dist.__all__ if name[0].isupper()]
    if call.func.id not in known:
        raise CogfitError(f"NumPyro has no distribution {call.func.id!r}.{suggestion(call.func.id, known)}")
    try:
        return getattr(dist, call.func.id)(*positional, **named, validate_args=True)
    except Exception as error:
        raise CogfitError(f"Cannot make the prior {text}: {cause(error)}") from error


def command_line(command: Callable[..., Any], given: Mapping[str, Any]) -> str:
    """The line that calls a command with these arguments, without any flag that is at its default."""
    words = ["cogfit", command.__name__]
    for name, parameter in inspect.signature(command).parameters.items():
        value = given[name]
        if parameter.kind is not parameter.KEYWORD_ONLY:
            words += [with_value("", item).lstrip() for item in (value if isinstance(value, tuple) else [value])]
        elif dataclasses.is_dataclass(value):
            for field in dataclasses.fields(value):
                words += _flags(field.name, getattr(value, field.name), field.default)
        else:
            words += _flags(name, value, parameter.default)
    return " ".join(words)


def _flags(name: str, value: Any, default: Any) -> list[str]:
    name = f"--{name.replace('_', '-')}"
    if value == default:
        return []
    if value is True:
        return [name]
    return [with_value(name, item) for item in (value if isinstance(value, tuple | list) else [value])]


def stated(flags: dict[str, Any]) -> dict[str, Any]:
    """The flags that were given."""
    return {name: value for name, value in flags.items() if value is not None}
