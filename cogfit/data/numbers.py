"""Numbers as people write them, with either decimal mark and with thousands grouped."""

import numbers
import re
from collections.abc import Iterable

import pandas as pd

MISSING = frozenset(["", "na", "n/a", "#n/a", "nan", "null", "none", "<na>", ".", "-"])


def _pattern(decimal: str, grouping: str) -> re.Pattern[str]:
    whole = rf"(?:\d+|[1-9]\d{{0,2}}(?:[{grouping}'\u2019\s]\d{{3}})+)"
    return re.compile(rf"[+-]?(?:{whole}(?:[{decimal}]\d*)?|[{decimal}]\d+)(?:[eE][+-]?\d+)?")


PATTERNS = {".": _pattern(".", ","), ",": _pattern(",", ".")}


class AmbiguousNumber(Exception):
    """A cell such as 1,234, in a table that does not show which mark is the decimal one."""


def text_of(cell: object) -> str:
    """A cell as trimmed text. A whole number loses its `.0`, and a missing value is empty."""
    if isinstance(cell, str):
        return cell.strip()
    if isinstance(cell, list | tuple) or getattr(cell, "ndim", 0) == 1:
        # An array's own text drops digits.
        return f"[{', '.join(text_of(it) or 'nan' for it in cell)}]"  # type: ignore[attr-defined]
    if pd.api.types.is_scalar(cell) and pd.isna(cell):  # type: ignore[call-overload]
        return ""
    return str(int(cell)) if isinstance(cell, float) and cell.is_integer() else str(cell)


def is_missing(cell: object) -> bool:
    """Whether a cell is empty, or holds one of the usual marks for that."""
    return text_of(cell).casefold() in MISSING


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
    found = (readings(cell) for cell in cells if isinstance(cell, str))
    return {next(iter(ways)) for ways in found if len(ways) == 1}


def number(cell: object, marks: Iterable[str], separator: str = "") -> float | None:
    """A cell's number, or None if it is not one. `marks` are those that the cells around it show."""
    if isinstance(cell, numbers.Real):
        return float(cell)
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
