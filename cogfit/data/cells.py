"""Turning a table's cells into a model's codes. An invalid value is refused, never coerced."""

import math
import re
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NoReturn

import numpy as np
import pandas as pd

from cogfit.data.numbers import TRUTH, AmbiguousNumber, Labelled, is_missing, marks_shown, number, text_of, unwrapped
from cogfit.data.options import ReadOptions
from cogfit.data.people import refuse_twins
from cogfit.data.recoding import Recoding, folded
from cogfit.data.tables import Table
from cogfit.data.units import clashing_unit, conversion, unit_advice
from cogfit.errors import DataError, flag, listed
from cogfit.model.spaces import Binary, Choice, Circular, Integer, Real, Space

CELLS_SAMPLED = 2000
NO_LABEL = ("", "n/a", "N/A", "#N/A", "null", "NULL", "undefined", "NaN", "<NA>")
"""Marks that cannot be a person's initials or a block's name."""
NOT_PLAIN = re.compile(r"[^0-9.eE+-]")


class Invalid(Exception):
    """A cell's fault, as the end of a sentence that starts with its place."""


@dataclass
class Cells:
    """A table whose columns have been matched to a model's names.

    Attributes:
        notes: gathers what was done to the cells.
        matched: gathers the keys of each name's map that some cell matched.
        advice: if given, what to say after an invalid value in place of the flags that may mend it.
    """

    table: Table
    positions: dict[str, int]
    options: ReadOptions
    notes: list[str] = field(default_factory=list)
    matched: dict[str, set[Any]] = field(default_factory=dict)
    advice: str | None = None

    def take(self, rows: np.ndarray) -> "Cells":
        """These rows alone."""
        return replace(self, table=self.table.take(rows))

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
        self,
        name: str,
        space: Space,
        strict: np.ndarray | None = None,
        may_be_missing: bool = False,
        shown_as: Space | None = None,
    ) -> np.ndarray:
        """A design's or outcome's codes, in the model's unit. A missing one is NaN.

        `shown_as` is an outcome's own space, which messages then name, and whose coding is noted.
        """
        coder, recoding = self.coder(name, space, shown_as), self.recoding(name, space)
        if (plainly := self._plain_numbers(name, space)) is not None:
            return plainly
        coding: dict[str, float] = {}

        def read(cell: Any) -> float:
            code = coder(cell)
            if math.isnan(code) and not may_be_missing:
                raise Invalid(f"{name} is missing, and must be {space}.")
            if (isinstance(space, Binary | Choice) or recoding.matches(unwrapped(cell))) and not math.isnan(code):
                coding[text_of(cell) or "an empty cell"] = code
            return code

        codes = self.each(name, read, strict).astype(float)
        if coding and (shown_as or name in self.options.maps):
            labels = _labels(space)
            pairs = (
                f"{text} as {labels[int(code)] if labels else f'{code:g} {space.unit}'.strip()}"
                for text, code in sorted(coding.items())
            )
            self.notes.append(f"Coding of {name}: {listed(pairs)}.")
        return codes

    def coder(self, name: str, space: Space, shown_as: Space | None = None) -> Callable[[Any], float]:
        """A function from one cell to its code, which gives NaN for a missing cell."""
        factor, read = self.factor(name, name, space), self.reader(self.positions[name])
        recoding, matched = self.recoding(name, space), self.matched.setdefault(name, set())

        def code(written: Any) -> float:
            cell = written if written in _labels(space) or recoding.matches(written) else unwrapped(written)
            keys = recoding.matches(cell)
            matched.update(keys)
            value = recoding.pairs[keys[0]] if keys else cell
            found = _code(space, value, (lambda it: number(it, ".")) if keys else read)
            if found is not None and factor != 1 and not keys:
                found = _converted(found, factor)
            if found is not None and isinstance(space, Circular):
                found = float(self._wrapped(name, space, np.asarray(found)))
            if found is None or not (math.isnan(found) or space.contains(np.asarray(found))):
                advice = self._advice(name, space, cell, found)
                raise Invalid(f"{text_of(written)!r} is not allowed: {name} must be {shown_as or space}.{advice}")
            return found

        return code

    def recoding(self, name: str, space: Space | None = None) -> Recoding:
        """A column's map, which may be empty."""
        return Recoding(self.options.maps.get(name, {}), self.reader(self.positions[name]), _labels(space))

    def were_missing(self, name: str, space: Space) -> np.ndarray:
        """Which cells of a column hold a mark for a missing value, whatever a map then makes of it."""
        if name not in self.positions or name not in self.options.maps:
            return np.zeros(len(self.table.numbers), bool)
        labels = set(map(folded, _labels(space)))
        return self.each(name, lambda cell: is_missing(unwrapped(cell)) and folded(cell) not in labels).astype(bool)

    def refuse_range(self, name: str, space: Space, rows: np.ndarray) -> NoReturn:
        """Refuse these rows, whose numbers lie outside an outcome's range."""
        position = self.positions.get(name)
        if position is None:
            raise DataError(f"{self.table.place(rows[0])}: {name} must be {space}.")
        column, read = self.table.columns[position], self.reader(position)
        filled = np.count_nonzero([not is_missing(cell) for cell in column[:CELLS_SAMPLED]])
        commonly = np.count_nonzero(rows < CELLS_SAMPLED) > filled / 2
        written = read(unwrapped(column[rows[0]])) or 0.0
        if name in self.options.units:
            given = flag("--unit", f"{name}={self.options.units[name]}")
            advice = f" Check {given}." if commonly else ""
        else:
            advice = _unit_advice(name, space, written) if commonly else ""
        if not advice and len(pd.unique(column[rows])) == 1:
            missing = flag("--map", f"{name}:{text_of(column[rows[0]])}=")
            shifted = _shift_advice(space, written, {read(unwrapped(cell)) for cell in pd.unique(column)})
            advice = f"{shifted} If it marks a missing value, add {missing}."
        more = f" ({len(rows):,} rows are invalid in this column.)" if len(rows) > 1 else ""
        raise DataError(
            f"{self.table.place(rows[0], position)}: {text_of(column[rows[0]])!r} is not allowed: {name} must be "
            f"{space}.{advice}{more}"
        )

    def _advice(self, name: str, space: Space, cell: Any, found: float | None) -> str:
        if self.advice is not None:
            return f" {self.advice}"
        if re.fullmatch(r"\[.*[,;\s].*\]", text_of(cell)):
            return " The cell holds several values, as when PsychoPy stores all keys. Keep the one that counts."
        if isinstance(space, Circular) and found is not None:
            missing = f"If it marks a missing value, add {flag('--map', f'{name}:{text_of(cell)}=')}."
            in_degrees = f"If the file is in degrees, add {flag('--unit', f'{name}=deg')} (units=). "
            return f" {in_degrees if space.unit == 'rad' and name not in self.options.units else ''}{missing}"
        if isinstance(space, Binary) and found is not None and 0 < found < 1:
            return f" A column of proportions belongs to an aggregate table, under the name {name}_mean."
        if isinstance(space, Binary | Choice):
            return f" To recode it, add {flag('--map', f'{name}:{text_of(cell)}=MODEL_VALUE')} (maps=)."
        return "" if found is None or name in self.options.units else _unit_advice(name, space, found)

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
                f"Add {flag('--unit', f'{variable}={stated}')} (units={{{variable!r}: {stated!r}}}), or "
                f"{flag('--unit', f'{variable}={space.unit}')} if it is not."
            )
        return 1.0

    def labels(self, name: str, strict: np.ndarray | None = None) -> np.ndarray:
        """A column of names, such as participants or blocks, as text."""

        def read(cell: Any) -> str:
            if text_of(cell) in NO_LABEL:
                raise Invalid(f"{name} is empty. Every row needs one, so fill in any merged cells.")
            return text_of(cell)

        labels = self.each(name, read, strict)
        where = f"The column {self.table.header[self.positions[name]]!r} of {self.table.source}"
        refuse_twins(map(text_of, pd.unique(self.table.columns[self.positions[name]]).tolist()), where)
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
        if isinstance(space, Circular):
            values = self._wrapped(name, space, values)
        return values if space.contains(values).all() else None

    def _wrapped(self, name: str, space: Circular, values: np.ndarray) -> np.ndarray:
        angles = space.recorded(values)
        note = f"Angles of {name} outside {space.low:g} to {space.high:g} were wrapped round."
        if (space.contains(angles) & ~space.contains(values)).any() and note not in self.notes:
            self.notes.append(note)
        return angles

    @cached_property
    def _table_marks(self) -> set[str]:
        """Another column can show that 1,234 is a decimal or a thousand, but not that 1.234 is a thousand."""
        columns = [self.table.columns[position] for name, position in self.positions.items() if name != "participant"]
        marks = set().union(*map(_marks, columns))
        dotted = any(isinstance(cell, str) and "." in cell for column in columns for cell in _sample(column))
        return marks | {"."} if dotted and "," in marks else marks


def _sample(column: np.ndarray) -> np.ndarray:
    return pd.unique(column)[:CELLS_SAMPLED] if column.dtype == object else column[:0]


def _marks(column: np.ndarray) -> set[str]:
    return marks_shown(_sample(column))


def _labels(space: Space | None) -> tuple[str, ...]:
    return tuple(space.options) if isinstance(space, Choice) and space.labelled else ()


def _code(space: Space, value: Any, read: Callable[[Any], float | None]) -> float | None:
    """A value's code: NaN if it is missing, and None if it has none."""
    if labels := _labels(space):
        # Spreadsheets, and cogfit's own files, guard text such as "-" with an apostrophe.
        text = value if value in labels else re.sub(r"^'(?=[=+@-])", "", text_of(value))
        for spelling in [text, *([value.code] if isinstance(value, Labelled) else [])]:
            same = [position for position, label in enumerate(labels) if label == spelling]
            same = same or [position for position, label in enumerate(labels) if folded(label) == folded(spelling)]
            if len(same) == 1:
                return same[0]
    if is_missing(value):
        return math.nan
    if isinstance(space, Binary) and folded(value) in TRUTH:
        return TRUTH[folded(value)]
    return None if labels else read(value)


def code_of(name: str, space: Space, value: Any) -> float:
    """The code of a value that was given in an option, in the model's unit."""
    code = _code(space, value, lambda it: number(it, "."))
    if code is None or not space.contains(np.asarray(code)):
        raise DataError(f"{value!r} is not allowed: {name} must be {space}.")
    return code


def ambiguous(place: str, doubt: AmbiguousNumber) -> DataError:
    """The error for a number that could be read in two ways."""
    return DataError(f"{place}: {doubt}. Say which is the decimal mark, with --decimal . or --decimal , (decimal=).")


def _converted(value: float, factor: float) -> float:
    """Rounded, so that 350 ms is the number that 0.35 s is."""
    return float(f"{value * factor:.14g}")


def _shift_advice(space: Space, found: float, present: set[float | None]) -> str:
    """A sentence, if a scale seems to be counted from 1 where the model counts from 0, or the other way round."""
    if not isinstance(space, Integer) or not math.isfinite(space.high - space.low):
        return ""
    for shift, beyond, unused in ((1, space.high + 1, space.low), (-1, space.low - 1, space.high)):
        if found == beyond and unused not in present:
            return (
                f" No row has {unused:g}, so the file probably counts from {space.low + shift:g}. Then "
                f"{'subtract 1 from' if shift > 0 else 'add 1 to'} the whole column."
            )
    return ""


def _unit_advice(name: str, space: Space, found: float) -> str:
    """The flag to add, if a thousandfold change would bring a number into its range."""
    if space.unit and isinstance(space, Real | Integer) and math.isfinite(found):
        for too_large, scaled in ((True, found / 1000), (False, found * 1000)):
            if space.contains(np.asarray(scaled)):
                return " " + unit_advice(name, space.unit, too_large)
    return ""
