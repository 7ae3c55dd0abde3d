"""`maps`: the model's value for a value as the file writes it."""

import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

from cogfit.data.numbers import SURELY_MISSING, AmbiguousNumber, is_missing, number, text_of


class Recoding:
    """One column's map. A key matches the same text in any letter case, or the same number however it is written.

    An empty key, or one such as NA or null, matches every mark for a missing value that is not one of the model's
    own `labels`.
    """

    def __init__(self, pairs: Mapping[Any, Any], read: Callable[[Any], float | None], labels: tuple[str, ...]) -> None:
        self.pairs, self._read, self._labels = pairs, read, {folded(label) for label in labels}
        self._by_exact_text = {text_of(key): key for key in pairs}
        self._by_text = {folded(key): key for key in pairs}
        self._by_number = {value: key for key in pairs if (value := _key_number(key)) is not None}
        self._for_missing = sorted((key for key in pairs if is_for_missing(key)), key=text_of)[:1]

    def matches(self, cell: Any) -> list[Any]:
        """The key that a cell matches, as a list of one or of none."""
        if not self.pairs:
            return []
        for keys, text in ((self._by_exact_text, text_of(cell)), (self._by_text, folded(cell))):
            if text in keys:
                return [keys[text]]
        if is_missing(cell):
            return [] if folded(cell) in self._labels else self._for_missing
        value = self._read(cell) if self._by_number else None
        return [self._by_number[value]] if value in self._by_number else []


def is_for_missing(key: Any) -> bool:
    """Whether a map's key stands for every missing value. `None` as PsychoPy spells it does; the word `none` not."""
    return text_of(key).casefold() in SURELY_MISSING or text_of(key) == "None"


def folded(cell: Any) -> str:
    """A cell for comparison, so that `Yes` is `yes` and `1.0` is `1`."""
    return re.sub(r"^([+-]?\d+)[.,]0{1,2}$", r"\1", text_of(cell).casefold())


def _key_number(key: Any) -> float | None:
    with suppress(AmbiguousNumber):
        return None if is_missing(key) or isinstance(key, bool) else number(key, ".")
    return None
