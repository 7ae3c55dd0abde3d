"""Turning a table's cells into a model's codes. An invalid value is refused, never coerced."""

import math
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from cogfit.data.numbers import AmbiguousNumber, is_missing, marks_shown, number, text_of
from cogfit.data.options import ReadOptions
from cogfit.data.tables import Table
from cogfit.data.units import clashing_unit, conversion, unit_advice
from cogfit.errors import DataError, listed
from cogfit.model.spaces import Binary, Choice, Integer, Real, Space

TRUTH = {"true": 1.0, "false": 0.0}
CELLS_SAMPLED = 2000
NOT_PLAIN = re.compile(r"[^0-9.eE+-]")


class Invalid(Exception):
    """A cell's fault, as the end of a sentence that starts with its place."""


@dataclass
class Cells:
    """A table whose columns have been matched to a model's names. `notes` gathers what was done to them."""

    table: Table
    positions: dict[str, int]
    options: ReadOptions
    notes: list[str] = field(default_factory=list)

    def take(self, rows: np.ndarray) -> "Cells":
        """These rows alone."""
        return Cells(self.table.take(rows), self.positions, self.options, self.notes)

    def each(self, name: str, read: Callable[[Any], Any], strict: np.ndarray | None = None) -> np.ndarray:
        """Apply `read` to each distinct cell. An invalid one is refused in `strict` rows, and NaN in others."""
        position = self.positions[name]
        which, distinct = pd.factorize(self.table.columns[position], use_na_sentinel=False)
        values, faults = np.full(len(distinct), np.nan, object), {}
        for index, cell in enumerate(distinct.tolist()):
            try:
                values[index] = read(cell)
            except Invalid as fault:
                faults[index] = str(fault)
            except AmbiguousNumber as doubt:
                raise ambiguous(self.table.place(int(np.argmax(which == index)), position), doubt) from None
        refused = np.flatnonzero(np.isin(which, list(faults)) & (True if strict is None else strict))
        if len(refused):
            more = f" ({len(refused):,} rows are invalid in this column.)" if len(refused) > 1 else ""
            raise DataError(f"{self.table.place(refused[0], position)}: {faults[which[refused[0]]]}{more}")
        return values[which]

    def codes(
        self, name: str, space: Space, strict: np.ndarray | None = None, may_be_lost: bool | None = None
    ) -> np.ndarray:
        """A design's or outcome's codes, in the model's unit. A lost outcome is NaN."""
        coder = self.coder(name, space)
        if (plainly := self._plain_numbers(name, space)) is not None:
            return plainly
        coding: dict[str, float] = {}
        recoded = {_key(old) for old in self.options.maps.get(name, {})}

        def read(cell: Any) -> float:
            code = coder(cell)
            if math.isnan(code) and not may_be_lost:
                advice = (
                    " If such trials were lost, add --allow-lost (allow_lost=True)." if may_be_lost is False else ""
                )
                raise Invalid(f"{name} is missing, and must be {space}.{advice}")
            if (isinstance(space, Binary | Choice) or _key(cell) in recoded) and not math.isnan(code):
                coding[text_of(cell)] = code
            return code

        codes = self.each(name, read, strict).astype(float)
        if coding and (may_be_lost is not None or name in self.options.maps):
            labels = space.options if isinstance(space, Choice) and space.labelled else None
            pairs = (
                f"{text} as {labels[int(code)] if labels else f'{code:g} {space.unit}'.strip()}"
                for text, code in sorted(coding.items())
            )
            self.notes.append(f"Coding of {name}: {listed(pairs)}.")
        return codes

    def coder(self, name: str, space: Space) -> Callable[[Any], float]:
        """A function from one cell to its code, which gives NaN for a missing cell."""
        factor, read = self.factor(name, name, space), self.reader(self.positions[name])
        maps = {_key(old): new for old, new in self.options.maps.get(name, {}).items()}
        labels = space.options if isinstance(space, Choice) and space.labelled else ()

        def code(cell: Any) -> float:
            mapped = bool(maps) and _key(cell) in maps
            value = maps[_key(cell)] if mapped else cell
            if labels:
                # Spreadsheets, and cogfit's own files, guard text such as "-" with an apostrophe.
                value = value if value in labels else re.sub(r"^'(?=[=+@-])", "", text_of(value))
                same = [i for i, label in enumerate(labels) if label == text_of(value)]
                same = same or [i for i, label in enumerate(labels) if _key(label) == _key(value)]
                if len(same) == 1:
                    return same[0]
            if is_missing(value):
                return math.nan
            found = TRUTH.get(_key(value)) if isinstance(space, Binary) else None
            if found is None and not labels:
                found = number(value, ".") if mapped else read(value)
            if found is not None and factor != 1 and not mapped:
                found = _converted(found, factor)
            if found is None or not space.contains(np.asarray(found)):
                raise Invalid(f"{text_of(cell)!r} is not allowed: {name} must be {space}.{_advice(name, space, found)}")
            return found

        return code

    def mapped(self, name: str, cell: Any) -> Any:
        """A cell after any recoding."""
        return next((new for old, new in self.options.maps.get(name, {}).items() if _key(old) == _key(cell)), cell)

    def reader(self, position: int) -> Callable[[Any], float | None]:
        """A function from a cell of this column to its number."""
        marks = self.options.decimal or _marks(self.table.columns[position]) or self._table_marks
        return lambda cell: number(cell, marks, self.table.separator)

    def factor(self, name: str, variable: str, space: Space) -> float:
        """What takes the column `name`, which measures `variable`, into the model's unit."""
        if variable in self.options.units:
            factor = conversion(variable, self.options.units[variable], space.unit)
            if factor != 1:
                self.notes.append(f"Converted {variable} from {self.options.units[variable]} to {space.unit}.")
            return factor
        header = self.table.header[self.positions[name]]
        if header != name and (stated := clashing_unit(header, space.unit)):
            raise DataError(
                f"The column {header!r} seems to be in {stated}, but the model's {variable} is in {space.unit}. "
                f"Add --unit {variable}={stated} (units={{{variable!r}: {stated!r}}}), or --unit "
                f"{variable}={space.unit} if it is not."
            )
        return 1.0

    def labels(self, name: str, strict: np.ndarray | None = None) -> np.ndarray:
        """A column of names, such as participants or blocks, as text."""

        def read(cell: Any) -> str:
            if not text_of(cell):
                raise Invalid(f"{name} is empty. Every row needs one, so fill in any merged cells.")
            return text_of(cell)

        labels = self.each(name, read, strict)
        self._refuse_twins(self.positions[name])
        return labels

    def _plain_numbers(self, name: str, space: Space) -> np.ndarray | None:
        """A whole column at once, if every cell is a valid number that can be read in one way. It saves minutes."""
        column = self.table.columns[self.positions[name]]
        if not isinstance(space, Real) or name in self.options.maps:
            return None
        if column.dtype.kind not in "iuf":
            marks = set(self.options.decimal or _marks(column) or self._table_marks)
            texts = all(type(cell) is str for cell in column) and not NOT_PLAIN.search("".join(column))
            if not texts or "," in marks or self.table.separator == ";":
                return None
        try:
            values = column.astype(float)
        except ValueError:
            return None
        if (factor := self.factor(name, name, space)) != 1:
            values = np.array([_converted(value, factor) for value in values.tolist()])
        return values if space.contains(values).all() else None

    @cached_property
    def _table_marks(self) -> set[str]:
        """Another column can show that 1,234 is a decimal or a thousand, but not that 1.234 is a thousand."""
        columns = [self.table.columns[position] for name, position in self.positions.items() if name != "participant"]
        marks = set().union(*map(_marks, columns))
        dotted = any(isinstance(cell, str) and "." in cell for column in columns for cell in _sample(column))
        return marks | {"."} if dotted and "," in marks else marks

    def _refuse_twins(self, position: int) -> None:
        seen: dict[str, str] = {}
        for text in map(text_of, pd.unique(self.table.columns[position]).tolist()):
            if seen.setdefault(text.casefold(), text) != text:
                raise DataError(
                    f"The column {self.table.header[position]!r} of {self.table.source} has both "
                    f"{seen[text.casefold()]!r} and {text!r}. If they are the same, spell them alike."
                )


def _sample(column: np.ndarray) -> np.ndarray:
    return pd.unique(column)[:CELLS_SAMPLED] if column.dtype == object else column[:0]


def _marks(column: np.ndarray) -> set[str]:
    return marks_shown(_sample(column))


def _key(cell: Any) -> str:
    """A cell for comparison, so that `Yes` is `yes` and `1.0` is `1`."""
    return re.sub(r"^([+-]?\d+)[.,]0{1,2}$", r"\1", text_of(cell).casefold())


def ambiguous(place: str, doubt: AmbiguousNumber) -> DataError:
    """The error for a number that could be read in two ways."""
    return DataError(f"{place}: {doubt}. Say which is the decimal mark, with --decimal . or --decimal , (decimal=).")


def _converted(value: float, factor: float) -> float:
    """Rounded, so that 350 ms is the number that 0.35 s is."""
    return float(f"{value * factor:.14g}")


def _advice(name: str, space: Space, found: float | None) -> str:
    if found is not None and space.unit and isinstance(space, Real | Integer) and math.isfinite(found):
        for too_large, scaled in ((True, found / 1000), (False, found * 1000)):
            if space.contains(np.asarray(scaled)):
                return " " + unit_advice(name, space.unit, too_large)
    if isinstance(space, Binary) and found is not None and 0 < found < 1:
        return f" A column of proportions belongs to an aggregate table, under the name {name}_mean."
    if isinstance(space, Binary | Choice):
        return f" To recode it, add --map {name}:FILE_VALUE=MODEL_VALUE (maps=)."
    return ""
