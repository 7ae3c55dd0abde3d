"""The errors that a user can mend, and the checks on plain arguments that raise them."""

import difflib
import numbers
import re
import shlex
import traceback
from collections.abc import Iterable
from pathlib import Path


class CogfitError(Exception):
    """A mistake that the user can mend. The message names the cause."""


class ModelError(CogfitError):
    """A mistake in a model's definition, simulator or likelihood."""


class DataError(CogfitError):
    """A table that cannot be read, or that does not match the model."""


class AdaptiveDataError(DataError):
    """Trials that a policy chose from earlier answers, given to a method that would treat them as fixed."""


class SimulationError(CogfitError):
    """Too many simulations failed for a fit to be trusted."""


class StorageError(CogfitError):
    """A saved file that cannot be written, or is damaged, too new, or for something else."""


class CogfitWarning(UserWarning):
    """A reason to distrust a result."""

    @property
    def code(self) -> str:
        """Return the code of the `Diagnostic` that was raised, or "other" for a plain sentence."""
        return getattr(self.args[0], "code", "other") if self.args else "other"


def listed(items: Iterable[object], most: int = 12) -> str:
    """Join items for a message, cutting a long list short."""
    texts = [str(item) for item in items]
    if len(texts) > most:
        return f"{', '.join(texts[:most])} and {len(texts) - most} more"
    return ", ".join(texts) or "none"


def counted(count: int, one: str, many: str | None = None) -> str:
    """`1 trial`, `2,344 trials`."""
    return f"{count:,} {one if count == 1 else many or one + 's'}"


def suggestion(name: str, known: Iterable[str]) -> str:
    """A sentence that offers the closest known name, or nothing."""
    close = difflib.get_close_matches(str(name), [str(item) for item in known], n=1)
    return f" Did you mean {close[0]!r}?" if close else ""


def flag(name: str, value: object) -> str:
    """A flag with its value, quoted so that it can be pasted into a shell."""
    text = str(value)
    if re.fullmatch(r"[\w.,:=/+%@-]+", text):
        return f"{name} {text}"
    # Double quotation marks work on Windows too, but do not protect these.
    return f"{name} {shlex.quote(text)}" if re.search(r'["$`\\]|![^= ]', text) else f'{name} "{text}"'


def whole_number(name: str, value: object, low: int, high: int) -> int:
    """Return `value` if it is an integer from `low` to `high`."""
    if isinstance(value, bool) or not isinstance(value, numbers.Integral) or not low <= int(value) <= high:
        raise CogfitError(f"{name} must be a whole number from {low:,} to {high:,}, not {value!r}.")
    return int(value)


def positive_number(name: str, value: object) -> float:
    """Return `value` if it is a number above 0."""
    if isinstance(value, bool) or not isinstance(value, numbers.Real) or not float(value) > 0:
        raise CogfitError(f"{name} must be a number above 0, not {value!r}.")
    return float(value)


def one_of(name: str, value: object, choices: Iterable[str]) -> None:
    """Refuse a value that is not among the choices."""
    if not isinstance(value, str) or value not in choices:
        *others, last = map(repr, choices)
        raise CogfitError(f"{name} must be {', '.join(others)} or {last}, not {value!r}.")


def checked_seed(seed: object) -> int:
    """Return `seed` if every generator that cogfit uses can take it whole."""
    return whole_number("seed", seed, 0, 2**32 - 1)


def cause(error: BaseException) -> str:
    """One line for an exception from a user's code, with the last place in that code."""
    lines = str(error).strip().splitlines()
    text = f"{type(error).__name__}: {lines[0]}" if lines else type(error).__name__
    package = str(Path(__file__).parent)
    for frame in reversed(traceback.extract_tb(error.__traceback__)):
        library = "site-packages" in frame.filename or frame.filename.startswith((package, "<frozen"))
        if not library and not frame.filename.endswith((".pyx", ".pxi", "contextlib.py")):
            return f"{text} ({Path(frame.filename).name}, line {frame.lineno})"
    return text
