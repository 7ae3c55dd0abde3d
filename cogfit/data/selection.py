"""`where`: choosing the rows to fit, by their values as written."""

import math
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from cogfit.data.cells import Cells, ambiguous
from cogfit.data.expressions import Expression, Unusable, Values
from cogfit.data.numbers import TRUTH, AmbiguousNumber, Labelled, is_missing, text_of, unwrapped
from cogfit.data.tables import plain
from cogfit.errors import DataError, listed


@dataclass
class Selection:
    """A condition applied to one table after another. Text is compared without regard to letter case."""

    where: str | None
    left_out: int = 0
    _reasons: Counter[str] = field(default_factory=Counter)
    _texts_seen: set[str] = field(default_factory=set)
    _texts_asked: set[str] = field(default_factory=set)

    def apply(self, cells: Cells, telling_gaps: Collection[str] = ()) -> tuple[np.ndarray, set[int]]:
        """Which rows are kept, and the positions of the columns that were looked at.

        `telling_gaps` names the outcomes whose being missing is itself data, as a time-out's time is.
        """
        table = cells.table
        kept = np.ones(len(table.numbers), bool)
        if not self.where:
            return kept, set()
        by_name = {plain(name): position for position, name in enumerate(table.header)} | cells.positions
        by_name |= {name: position for position, name in enumerate(table.header)}
        columns: dict[int, Values] = {}

        def position_of(name: str) -> int | None:
            return by_name.get(name, by_name.get(plain(name)))

        def column(name: str) -> Values | None:
            position = position_of(name)
            if position is not None and position not in columns:
                columns[position] = self._values(cells, position)
            return None if position is None else columns[position]

        try:
            results = [(clause, clause.holds(column)) for clause in Expression(self.where).clauses()]
            if not columns:
                raise Unusable("it names no column")
        except Unusable as fault:
            raise DataError(
                f"Cannot apply --where {self.where[:200]!r}: {fault}. The columns are: {listed(table.header, 40)}."
            ) from None
        for clause, met in results:
            # Each row left out is put down to the first condition that it fails.
            self._reasons[clause.text] += int((kept & ~met).sum())
            self._texts_asked |= clause.quoted
            kept &= met
        self.left_out += int((~kept).sum())

        tested = {position_of(name) for clause, _ in results for name in clause.tested}
        for name in telling_gaps:
            if (position := cells.positions.get(name)) in set(columns) - tested:
                others = [met for clause, met in results if position not in map(position_of, clause.names)]
                gaps = columns[position].missing & np.all(np.broadcast_arrays(kept | True, *others), axis=0)
                if gaps.any() and not (gaps & kept).any():
                    raise _drops_gaps(self.where, name, table.header[position], int(gaps.sum()))
        return kept, set(columns)

    def account(self) -> str:
        """What was left out. Text that no table held is a misspelling, which would select the wrong rows."""
        for text in sorted(self._texts_asked - self._texts_seen):
            raise DataError(
                f"--where has the text {text!r}, which is in none of its columns. Their texts are: "
                f"{listed(sorted(self._texts_seen - {''}))}. Write a number without quotation marks."
            )
        if len(self._reasons) > 1 and self.left_out:
            reasons = (f"{count:,} by {clause}" for clause, count in self._reasons.items())
            return f"Rows left out: {self.left_out:,}, of which {', then '.join(reasons)}."
        return f"Rows left out: {self.left_out or 'none'}" + (f", by {self.where}." if self.where else ".")

    def _values(self, cells: Cells, position: int) -> Values:
        which, found = pd.factorize(cells.table.columns[position], use_na_sentinel=False)
        distinct, read = [unwrapped(cell) for cell in found.tolist()], cells.reader(position)
        texts = np.array([text_of(cell).casefold() for cell in distinct], object)
        missing = np.array([is_missing(cell) for cell in distinct], bool)
        try:
            parsed = [TRUTH.get(text, read(cell)) for text, cell in zip(texts, distinct, strict=True)]
        except AmbiguousNumber as doubt:
            raise ambiguous(f"{cells.table.source}, column {cells.table.header[position]!r}", doubt) from None
        numbers = np.array([math.nan if number is None else number for number in parsed], float)
        if (np.isnan(numbers) & ~missing).any():
            # Among words, "none" is one more, as in a cue that is valid, invalid or none.
            missing &= np.array([text_of(cell) != "none" for cell in distinct])
        words = np.isnan(numbers) | [isinstance(cell, Labelled) for cell in distinct] | np.isin(texts, list(TRUTH))
        self._texts_seen |= set(texts[words])
        truth = bool(np.isin(numbers[~missing], (0, 1)).all())
        return Values(numbers[which], texts[which], missing[which], truth)


def _drops_gaps(where: str, name: str, header: str, count: int) -> DataError:
    written = header if header.isidentifier() else f"`{header}`"
    return DataError(
        f"--where {where!r} leaves out all {count:,} trials that have no {name}, since a missing value passes no "
        f"comparison. Those trials are data too, and a fit without them is biased. Keep them by writing the test as "
        f"({written} > ... or {written}.isna()), or add {written}.notna() if they are meant to go."
    )
