"""One cell as people write it: its text, a mark for no value, or a number with either decimal mark."""

import numbers
import re
import unicodedata
from collections.abc import Iterable
from typing import Self

import pandas as pd

TRUTH = {"true": 1.0, "false": 0.0}
SURELY_MISSING = frozenset(["", "na", "n/a", "#n/a", "nan", "null", "#null!", "<na>", "undefined"])
MISSING = SURELY_MISSING | {"none", ".", "-"}
"""The last three may also be a condition's name or a response."""
INVISIBLE = dict.fromkeys(map(ord, "\u00ad\u200b\u200e\u200f\u2060\ufeff"))
LIST_OF_ONE = re.compile(r"""\[\s*(?:u?'([^']*)'|"([^"]*)"|([^\[\],;\s]*))\s*\]""")


def _pattern(decimal: str, grouping: str) -> re.Pattern[str]:
    whole = rf"(?:\d+|[1-9]\d{{0,2}}(?:[{grouping}'\u2019\s]\d{{3}})+)"
    return re.compile(rf"[+-]?(?:{whole}(?:[{decimal}]\d*)?|[{decimal}]\d+)(?:[eE][+-]?\d+)?")


PATTERNS = {".": _pattern(".", ","), ",": _pattern(",", ".")}


class AmbiguousNumber(Exception):
    """A cell such as 1,234, in a table that does not show which mark is the decimal one."""


class Labelled(str):
    """A number's value label in an SPSS or Stata file. It reads as the label in text, and as the `code` in numbers."""

    code: float

    def __new__(cls, label: str, code: float = 0.0) -> Self:
        cell = super().__new__(cls, label)
        cell.code = float(code)
        return cell


def text_of(cell: object) -> str:
    """A cell as trimmed text. A whole number loses its `.0`, and a missing value is empty.

    Text that looks the same is the same, however its accents were typed.
    """
    if isinstance(cell, str):
        return (cell if cell.isascii() else unicodedata.normalize("NFC", cell).translate(INVISIBLE)).strip()
    if isinstance(cell, list | tuple) or getattr(cell, "ndim", 0) == 1:
        # An array's own text drops digits.
        return f"[{', '.join(text_of(it) or 'nan' for it in cell)}]"  # type: ignore[attr-defined]
    if pd.api.types.is_scalar(cell) and pd.isna(cell):  # type: ignore[call-overload]
        return ""
    return str(int(cell)) if isinstance(cell, float) and cell.is_integer() else str(cell)


def unwrapped(cell: object) -> object:
    """The value in a list of one, as PsychoPy writes `[0.53]` and `['left']`. Any other cell is returned as it is."""
    found = isinstance(cell, str) and "[" in cell and LIST_OF_ONE.fullmatch(cell.strip())
    return "".join(found.groups("")) if found else cell


def is_missing(cell: object) -> bool:
    """Whether a cell is empty, or holds one of the usual marks for that."""
    return not isinstance(cell, Labelled) and text_of(cell).casefold() in MISSING


def readings(text: str) -> dict[str, float]:
    """The number that text stands for under each decimal mark that makes sense of it."""
    text = text.strip().replace("\u2212", "-")
    return {
        mark: float(re.sub(rf"[^\deE+{mark}-]", "", text).replace(",", "."))
        for mark, pattern in PATTERNS.items()
        if pattern.fullmatch(text)
    }


def marks_shown(cells: Iterable[object]) -> set[str]:
    """The decimal marks that some cell can only be read with."""
    found = (readings(str(unwrapped(cell))) for cell in cells if isinstance(cell, str))
    return {next(iter(ways)) for ways in found if len(ways) == 1}


def number(cell: object, marks: Iterable[str], separator: str = "") -> float | None:
    """A cell's number, or None if it is not one. `marks` are those that the cells around it show."""
    if isinstance(cell, numbers.Real):
        return float(cell)
    if isinstance(cell, Labelled):
        return cell.code
    ways = readings(text_of(cell))
    if len(set(ways.values())) <= 1:
        return next(iter(ways.values()), None)
    shown = set(marks)
    if len(shown) == 1:
        return ways[shown.pop()]
    # Semicolons separate cells where the comma is the decimal mark, and there 1.234 may be a thousand.
    if not shown and "." in text_of(cell) and separator != ";":
        return ways["."]
    raise AmbiguousNumber(f"{text_of(cell)} could be {ways['.']:g} or {ways[',']:g}")
