"""Trial tables: one row a trial, in the order run."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from cogfit.data import gaps
from cogfit.data.blocks import numbered_blocks, occasions_of
from cogfit.data.columns import missing_column, optional_columns
from cogfit.data.dataset import Dataset
from cogfit.data.sequences import read_sequences
from cogfit.data.sheets import Sheet
from cogfit.errors import DataError, counted, flag, listed
from cogfit.model.absence import with_stand_ins
from cogfit.model.base import BaseModel
from cogfit.model.schedule import Columns, Schedule, block_by_block
from cogfit.model.sequences import code_shape, firsts
from cogfit.model.spaces import Choice, Real, Spaces, typed, without_range


@dataclass(frozen=True)
class Trials:
    """Coded trials of any number of people. A missing value is NaN.

    Attributes:
        wanted: the trials to fit. The others are there for a learner to see.
        sheet, row: where each trial came from: a position in `sheets`, and a row of that one's table.
    """

    designs: Columns
    outcomes: Columns
    people: np.ndarray
    blocks: np.ndarray
    wanted: np.ndarray
    sheet: np.ndarray
    row: np.ndarray
    sheets: Sequence[Sheet]

    @classmethod
    def read(cls, model: BaseModel, sheets: Sequence[Sheet], people: np.ndarray) -> "Trials":
        """Code one table after another. Ranges and gaps are left for `checked`."""
        designs, outcomes, blocks = zip(*(_coded(model, sheet) for sheet in sheets), strict=True)
        counts = [len(sheet.wanted) for sheet in sheets]
        in_any = dict.fromkeys(name for part in designs for name in part)
        # An optional outcome that one of the tables lacks is left out.
        in_all = [name for name in model.outcomes if all(name in part for part in outcomes)]
        return cls(
            {name: _joined([part.get(name) for part in designs], counts) for name in in_any},
            {name: np.concatenate([part[name] for part in outcomes]) for name in in_all},
            people,
            np.concatenate(blocks),
            np.concatenate([sheet.wanted for sheet in sheets]),
            np.repeat(np.arange(len(sheets)), counts),
            np.concatenate([np.arange(count) for count in counts]),
            sheets,
        )

    def take(self, rows: np.ndarray) -> "Trials":
        """These trials alone."""
        return replace(
            self,
            designs={name: codes[rows] for name, codes in self.designs.items()},
            outcomes={name: codes[rows] for name, codes in self.outcomes.items()},
            **{name: getattr(self, name)[rows] for name in ("people", "blocks", "wanted", "sheet", "row")},
        )

    def place(self, trial: int, name: str) -> str:
        """Where a trial's value of a design or outcome stands, for a message."""
        cells = self.sheets[self.sheet[trial]].cells
        return cells.table.place(self.row[trial], cells.positions.get(name))

    def frame(self, model: BaseModel) -> pd.DataFrame:
        """The trials as `FromData`'s functions take them."""
        spaces = model.designs | model.outcomes
        columns: dict[str, Any] = {"participant": self.people}
        columns |= {model.reset_on: self.blocks} if model.reset_on else {}
        for name, codes in (self.designs | self.outcomes).items():
            space = spaces.get(name)
            if isinstance(space, Choice) and space.labelled:
                columns[name] = pd.Categorical.from_codes(
                    np.nan_to_num(codes, nan=-1).astype(int), pd.Index(space.options)
                )
            elif codes.ndim == 1:
                columns[name] = codes
        return pd.DataFrame(columns)

    def completed(self, model: BaseModel, notes: list[str]) -> "Trials":
        """The trials with the columns that the model works out, and without those that it turned out not to need."""
        hook = model.from_data.complete if model.from_data else None
        found: Mapping[str, Any] = hook(self.frame(model)) if hook else {}
        designs = {name: codes for name, codes in self.designs.items() if name in model.designs}
        outcomes, spaces = dict(self.outcomes), model.designs | model.outcomes
        for name, values in found.items():
            space, columns = spaces.get(name), outcomes if name in model.outcomes else designs
            if isinstance(space, Choice) and space.labelled:
                values = pd.Categorical(values, space.options).codes
                values = np.where(values < 0, np.nan, values)
            codes = np.asarray(values, float)
            if name in columns and (changed := (self.wanted & ~np.isclose(codes, columns[name], equal_nan=True)).sum()):
                notes.append(f"Set by the model's options: {name}, on {counted(changed, 'trial')}.")
            columns[name] = codes
        if new := [name for name in found if name not in self.designs | self.outcomes]:
            notes.append(f"Worked out from the trials: {listed(new)}.")
        return replace(self, designs=designs, outcomes=outcomes)

    def checked(self, model: BaseModel, notes: list[str]) -> "Trials":
        """Refuse what the model cannot take. A row that is not wanted stays if it is a valid trial."""
        gaps.check_absent(model, self.designs | self.outcomes, self.wanted, self.place, notes)
        designs = with_stand_ins(model.absences, self.designs, {})
        trials = replace(self, designs=designs, outcomes=with_stand_ins(model.absences, self.outcomes, designs))
        trials._check_designs(model)
        trials._check_outcomes(model)
        gaps.refuse_telling_loss(model, trials.outcomes, trials.wanted)
        for name in model.regression.columns if model.regression else ():
            if (blank := np.flatnonzero(~trials.lost & ~pd.isna(self.blocks) & np.isnan(designs[name]))).size:
                raise DataError(
                    f"{self.place(blank[0], name)}: this trial is left out, but the person still learns from it, so "
                    f"the formula needs its {name}. Fill it in, or use {flag('--map', f'{name}:=VALUE')}."
                )
        shown = ~np.any([pd.isna(column) for column in (self.people, self.blocks, *designs.values())], axis=0)
        return trials.take(shown)

    def _check_designs(self, model: BaseModel) -> None:
        for name, space in model.designs.items():
            if name not in self.designs:
                cells = self.sheets[0].cells
                raise missing_column(cells.table, f"the design {name!r}", name, list(cells.positions.values()))
            if (blank := np.flatnonzero(self.wanted & np.isnan(self.designs[name]))).size:
                rule = model.absences.get(name)
                advice = f" It may be missing only where {rule}." if rule else ""
                raise DataError(
                    f"{self.place(blank[0], name)}: {name} is missing, and must be {without_range(space)}.{advice}"
                    + (f" ({len(blank):,} rows have no {name}.)" if len(blank) > 1 else "")
                )

    def _check_outcomes(self, model: BaseModel) -> None:
        """A response too fast to score is out of range, and yet it happened, so only wanted trials are checked."""
        spare = model.optional if any(name in self.outcomes for name in model.recorded) else ()
        may_be_lost = np.array([sheet.cells.options.allow_lost for sheet in self.sheets])[self.sheet]
        for name, codes in self.outcomes.items():
            space, missing = model.outcomes[name], np.isnan(firsts(codes))
            outside = self.wanted & ~missing & ~space.contains(firsts(codes))
            if outside.any():
                first = self.sheet[outside.argmax()]
                self.sheets[first].cells.refuse_range(name, space, self.row[outside & (self.sheet == first)])
            if name not in spare and (blank := np.flatnonzero(self.wanted & missing & ~may_be_lost)).size:
                raise gaps.refuse_missing(model, name, blank, self.place)

    def with_numbered_blocks(self, model: BaseModel, returning: str | None, notes: list[str]) -> "Trials":
        """The trials with one number for each block that has a state of its own."""
        if not model.reset_on:
            return self
        parts = [occasions_of(sheet.cells.table, sheet.cells.positions[model.reset_on]) for sheet in self.sheets]
        starts = np.cumsum([0, *map(len, parts)])[self.sheet]
        occasions = starts + np.concatenate(parts)[starts + self.row]
        blocks, resumed = numbered_blocks(model.reset_on, self.people, self.blocks, occasions, returning)
        if resumed:
            notes.append(
                f"A {model.reset_on} that comes back resumes its own state, as happens {counted(resumed, 'time')}. If "
                "each return is a new problem, add --blocks restart (blocks='restart')."
            )
        return replace(self, blocks=blocks)

    @property
    def lost(self) -> np.ndarray:
        """The trials that lack an outcome."""
        return np.asarray(self._missing.any(axis=0))

    @property
    def partial(self) -> np.ndarray:
        """The trials that lack some outcomes and have others."""
        return self.lost & ~self._missing.all(axis=0)

    @property
    def usable(self) -> np.ndarray:
        """The rows that will be fitted."""
        return self.wanted & ~self.lost

    @property
    def _missing(self) -> np.ndarray:
        return np.isnan([firsts(codes) for codes in self.outcomes.values()])

    def patchy(self, model: BaseModel) -> list[str]:
        """The optional outcomes that are missing from trials which are otherwise whole."""
        missing = dict(zip(self.outcomes, self._missing, strict=True))
        needed = [lacking for name, lacking in missing.items() if name not in model.optional]
        whole = self.wanted & ~np.any(needed, axis=0)
        return [name for name, lacking in missing.items() if needed and lacking[whole].any()]

    def datasets(self, model: BaseModel, groups: dict[str | int | None, np.ndarray]) -> list[Dataset]:
        """A data set for each group of rows."""
        all_lost, found = self.lost, []
        spaces: Spaces = dict.fromkeys(self.designs, Real()) | model.designs
        places = np.concatenate([sheet.cells.table.numbers for sheet in self.sheets])
        places = places[np.cumsum([0, *(len(sheet.wanted) for sheet in self.sheets)])[self.sheet] + self.row]
        sources = np.array([sheet.cells.table.source for sheet in self.sheets], object)
        for participant, rows in groups.items():
            rows = rows[~all_lost[rows]] if model.independent_trials else rows
            order = block_by_block(self.blocks[rows], self.people[rows]) if model.reset_on else None
            rows = rows if order is None else rows[order]
            lost = all_lost[rows]
            scored = self.wanted[rows] & ~lost
            # Compiled code sees a lost trial too, so it holds a valid outcome, which nothing counts.
            filled = np.where(lost, rows[scored][0], rows)
            designs = {name: typed(spaces[name], codes[rows]) for name, codes in self.designs.items()}
            outcomes = {name: typed(model.outcomes[name], codes[filled]) for name, codes in self.outcomes.items()}
            schedule = Schedule.of(designs, len(rows), blocks=self.blocks[rows], people=self.people[rows], lost=lost)
            files = sources[self.sheet[rows]] if len(sources) > 1 else None
            found.append(Dataset(participant, schedule, outcomes, scored, places[rows], order=order, files=files))
        return found

    def losses(self) -> list[str]:
        """A sentence on why trials were lost, if any were."""
        first = self._missing.argmax(axis=0)[self.wanted & self.lost]
        counts = zip(self.outcomes, np.bincount(first, minlength=len(self.outcomes)), strict=True)
        return [f"Lost trials: {listed(f'{n:,} with no {name}' for name, n in counts if n)}."] if len(first) else []

    def account(self) -> str:
        """What was read."""
        lost = int((self.wanted & self.lost).sum())
        return counted(int(self.usable.sum()), "trial") + (
            f" (and {counted(lost, 'lost trial')}, not scored)" if lost else ""
        )


def _coded(model: BaseModel, sheet: Sheet) -> tuple[Columns, Columns, np.ndarray]:
    """One table's designs, outcomes and blocks."""
    cells, wanted = sheet.cells, sheet.wanted
    designs = {
        name: cells.codes(name, without_range(space), wanted, may_be_missing=True)
        for name, space in (model.designs | optional_columns(model)).items()
        if name in cells.positions
    }
    outcomes = {
        name: cells.codes(name, without_range(space), wanted, may_be_missing=True, shown_as=space)
        for name, space in model.outcomes.items()
        if name in cells.positions and not code_shape(space)
    }
    outcomes |= read_sequences(cells, model.outcomes, outcomes, wanted)
    gaps.fill_gaps(cells, model, outcomes)
    blocks = cells.labels(model.reset_on, wanted) if model.reset_on else np.zeros(len(wanted), object)
    return designs, outcomes, blocks


def _joined(parts: list[np.ndarray | None], counts: list[int]) -> np.ndarray:
    pairs = zip(parts, counts, strict=True)
    return np.concatenate([np.full(count, np.nan) if part is None else part for part, count in pairs])
