"""Noticing a row of totals under a table, which must be read neither as a trial nor as a person."""

import re
from collections.abc import Collection
from contextlib import suppress

import numpy as np
import pandas as pd

from cogfit.data.cells import Cells
from cogfit.data.numbers import AmbiguousNumber, is_missing, text_of
from cogfit.errors import DataError, flag

TOTAL = re.compile(r"((grand|sub|overall) ?)?(totals?|sum|mean|average|avg|median|sd|stdev)\s*:?", re.IGNORECASE)
LAST_ROWS, FEWEST_ABOVE = 4, 3


def refuse_totals(cells: Cells, labels: Collection[str], outcomes: Collection[str]) -> None:
    """Refuse one of the last rows if it is named as a total, or is incomplete and holds a column's sum or mean.

    `labels` are the model's own, any of which may be such a word.
    """
    table = cells.table
    count = len(table.numbers)
    for row in range(max(1, count - LAST_ROWS), count):
        for position, column in enumerate(table.columns):
            text = text_of(column[row])
            is_new_word = TOTAL.fullmatch(text) and text.casefold() not in labels and not (column[:row] == text).any()
            if is_new_word and (row == count - 1 or text_of(column[row + 1]) != text):
                name = table.header[position]
                keep = flag("--where", f"{name if name.isidentifier() else f'`{name}`'} != '{text}'")
                advice = f"Remove the row, or leave it out with {keep}." if name else "Remove the row."
                raise DataError(f"{table.place(row, position)}: {text!r} marks a row of totals, and not data. {advice}")
    positions = [cells.positions[name] for name in outcomes if name in cells.positions]
    if count > FEWEST_ABOVE and any(is_missing(table.columns[position][-1]) for position in positions):
        for position in cells.positions.values():
            if kind := _total_in(cells, position):
                raise DataError(
                    f"{table.place(count - 1, position)}: this is the {kind} of the cells above it, so the row is one "
                    "of totals, and not data. Remove the row."
                )


def _total_in(cells: Cells, position: int) -> str | None:
    """Whether a column's last cell is the "sum" or the "mean" of the others, to the digits that it is written with."""
    column, read = cells.table.columns[position], cells.reader(position)
    with suppress(AmbiguousNumber):
        last = read(column[-1])
        if last is None or np.isnan(last) or (column[:-1] == column[-1]).any():
            return None
        which, distinct = pd.factorize(column[:-1], use_na_sentinel=False)
        above = np.array([read(cell) for cell in distinct.tolist()], float)[which]
        above = above[~np.isnan(above)]
        decimals = len(text_of(column[-1]).replace(",", ".").partition(".")[2])
        rounding = max(0.5 * 10.0**-decimals, 1e-9 * abs(last))
        if len(above) >= FEWEST_ABOVE and abs(last - above.sum()) <= rounding and last > above.max():
            return "sum"
        if len(above) >= FEWEST_ABOVE and abs(last - above.mean()) <= rounding < above.std() / 100:
            return "mean"
    return None
