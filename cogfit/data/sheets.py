"""`Sheet`: one source's table, with its columns matched to a model's names and its rows chosen."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from cogfit.data.cells import Cells
from cogfit.data.columns import known_names, match, optional_columns
from cogfit.data.logs import POLICY_COLUMN, TRIAL_COLUMN, is_log
from cogfit.data.numbers import is_missing, readings, text_of
from cogfit.data.options import ReadOptions
from cogfit.data.people import person_column
from cogfit.data.recoding import is_for_missing
from cogfit.data.selection import Selection
from cogfit.data.shape import shape_of
from cogfit.data.sources import read_table
from cogfit.data.tables import Source, plain
from cogfit.data.totals import refuse_totals
from cogfit.data.vectors import spellings
from cogfit.model.base import BaseModel
from cogfit.model.spaces import Choice

CELLS_SAMPLED = 200


@dataclass
class Sheet:
    """A table that is ready to be coded.

    Attributes:
        wanted: the rows to fit. The others are kept only where a learner may have learned from them.
        outcomes: those that the table holds.
        looked_at: the positions of the columns that chose the rows, or that a policy wrote.
        left_out: how many rows `where` left out.
    """

    cells: Cells
    wanted: np.ndarray
    aggregate: bool
    outcomes: list[str]
    looked_at: set[int]
    left_out: int

    @classmethod
    def of(
        cls, model: BaseModel, source: Source, options: ReadOptions, selection: Selection, notes: list[str]
    ) -> "Sheet":
        """Read a source. `notes` gathers what is done to its cells."""
        table = read_table(source, [*known_names(model), *spellings(model.vectors)], options)
        headers = [plain(name) for name in table.header]
        marks = {position for position, name in enumerate(headers) if name in (POLICY_COLUMN, TRIAL_COLUMN)}
        if is_log(source) or len(marks) == 2:
            # Where an experiment wrote the table, an empty outcome is a lost trial and no mistake.
            options = replace(options, allow_lost=True)
        table, positions = match(table, model, options)
        for name in optional_columns(model):
            unasked = name in positions and name not in {*options.columns, *options.maps}
            if unasked and not _has_numbers(table.columns[positions[name]]):
                del positions[name]
        cells = Cells(table, positions, options, notes)
        aggregate, outcomes = shape_of(cells, model)

        filled = [name for name, pairs in options.maps.items() if any(map(is_for_missing, pairs))]
        telling_gaps = {*model.absences, *options.if_missing, *filled}.intersection(model.outcomes)
        wanted, looked_at = selection.apply(cells, telling_gaps)
        chosen = cells.take(wanted)
        spaces = (model.designs | model.outcomes).values()
        labels = {str(it).casefold() for space in spaces if isinstance(space, Choice) for it in space.options}
        labels |= {text_of(key).casefold() for pairs in options.maps.values() for key in pairs}
        refuse_totals(chosen, labels, outcomes)
        if "participant" not in positions and options.file_names is None:
            found = person_column(chosen.table, set(positions.values()), options.pool, aggregate)
            positions |= {} if found is None else {"participant": found}
        left_out = int((~wanted).sum())
        if aggregate or model.independent_trials:
            cells, wanted = chosen, wanted[wanted]
        return cls(cells, wanted, aggregate, outcomes, looked_at | marks, left_out)

    def unused(self) -> list[int]:
        """The positions of the columns that nothing has read."""
        used = {*self.cells.positions.values(), *self.looked_at}
        return [position for position in range(len(self.cells.table.header)) if position not in used]

    def other_numbers(self) -> list[str]:
        """The names of the unmatched columns that hold a number other than 0."""
        table, matched = self.cells.table, self.cells.positions.values()
        columns = (position for position in range(len(table.header)) if position not in matched)
        return [table.header[it] for it in columns if _has_numbers(table.columns[it][self.wanted], but_zero=True)]

    def texts(self, name: str) -> list[str] | None:
        """The wanted cells of the column with this plain name, or None if there is none."""
        table = self.cells.table
        for header, column in zip(table.header, table.columns, strict=True):
            if plain(header) == name:
                return [text_of(cell) for cell in column[self.wanted]]
        return None


def _has_numbers(column: np.ndarray, but_zero: bool = False) -> bool:
    sample = [cell for cell in pd.unique(column)[:CELLS_SAMPLED].tolist() if not is_missing(cell)]
    return any(value or not but_zero for cell in sample for value in readings(text_of(cell)).values())
