"""Reading sequences from a table, where each trial's whole sequence stands in one cell."""

import re
from typing import Any

import numpy as np

from cogfit.data.cells import Cells, Invalid
from cogfit.data.numbers import AmbiguousNumber, is_missing, marks_shown, number, text_of
from cogfit.errors import DataError
from cogfit.model.schedule import Columns
from cogfit.model.sequences import filled, sequences
from cogfit.model.spaces import Sequence, Spaces

BRACKETED = re.compile(r"\[(.*)\]|\((.*)\)", re.DOTALL)
ONE_OR_TWO = re.compile(r"[+-]?\d+,\d+")


def read_sequences(cells: Cells, spaces: Spaces, numbers: Columns, wanted: np.ndarray) -> Columns:
    """The codes of the sequences in a table, and of their lengths. `numbers` holds the other outcomes' codes."""
    found: Columns = {}
    for name, space in sequences(spaces).items():
        if name not in cells.positions:
            continue
        lists = _lists(cells, name, space, wanted)
        counts = np.array([len(it) if isinstance(it, tuple) else np.nan for it in lists])
        stated = found.get(space.length, numbers.get(space.length, counts))
        # NaN is neither above nor below anything, so a lost trial is no fault.
        if (wrong := np.flatnonzero(wanted & (abs(counts - stated) > 0))).size:
            row = wrong[0]
            raise DataError(
                f"{cells.table.place(row, cells.positions[name])}: {name} has {counts[row]:g} values, but the rest of "
                f"the row has {stated[row]:g} {space.length}. Every sequence needs one value for each."
            )
        if (wrong := np.flatnonzero(wanted & (counts < spaces[space.length].low))).size:
            raise DataError(
                f"{cells.table.place(wrong[0], cells.positions[name])}: {name} has {counts[wrong[0]]:g} values, and "
                f"{space.length} must be {spaces[space.length]}. If the trial was lost, leave the cell empty."
            )
        lost = np.full(space.most, np.nan)
        codes = [filled(space, it) if isinstance(it, tuple) else lost for it in lists]
        found |= {name: np.reshape(codes, (-1, space.most)), space.length: stated}
    return found


def _lists(cells: Cells, name: str, space: Sequence, wanted: np.ndarray) -> np.ndarray:
    """A tuple for each row, or NaN where it has none."""
    position, factor = cells.positions[name], cells.factor(name, name, space)
    texts = {text_of(cell) for cell in cells.table.columns[position] if not is_missing(cell)}
    if texts and not any(re.search(r"[\[(;|\s]|,.*[,.]|\..*,", text) for text in texts):
        raise DataError(
            f"The column {cells.table.header[position]!r} of {cells.table.source} has one number a cell, but {name} is "
            "a sequence. Give each trial one row, with its whole sequence in one cell, as [1.5, 2.25]. From one row a "
            "step, pandas makes that with table.groupby([participant, trial, *designs]).agg(list)."
        )
    marks = cells.options.decimal or marks_shown(
        part for text in texts if not ONE_OR_TWO.fullmatch(_inner(text)) for part in list_items(text)
    )

    def read(cell: Any) -> tuple[float, ...] | float:
        if is_missing(cell):
            if cells.options.allow_lost:
                return np.nan
            raise Invalid(f"{name} is missing. If such trials were lost, add --allow-lost (allow_lost=True).")
        parts = list_items(text := text_of(cell))
        if ONE_OR_TWO.fullmatch(_inner(text)):
            if len(set(marks)) != 1:
                raise AmbiguousNumber(f"{text} could be one number or two")
            parts = [_inner(text)] if set(marks) == {","} else parts
        if len(parts) > space.most:
            raise Invalid(f"{name} has {len(parts)} values, and the model allows at most {space.most}.")
        values = [number(part, marks or ".") for part in parts]
        for part, value in zip(parts, values, strict=True):
            if value is None or not space.contains(np.asarray(value * factor)):
                raise Invalid(f"{part!r} is not allowed: {name} must be {space}, as in [1.5, 2.25].")
        return tuple(value * factor for value in values if value is not None)

    return cells.each(name, read, wanted)


def _inner(text: str) -> str:
    """A list without its brackets, and without the comma that Python puts after a tuple's only value."""
    found = BRACKETED.fullmatch(text)
    return text if not found else found[1].strip() if found[2] is None else found[2].strip().removesuffix(",")


def list_items(text: str) -> list[str]:
    """Return a list's items. A comma separates them only if nothing else does, since it may be a decimal mark."""
    if not (text := _inner(text)):
        return []
    for separator in (r"[;|]", r",\s", r"\s+"):
        if re.search(separator, text):
            return [part.strip() for part in re.split(separator, text)]
    return text.split(",")
