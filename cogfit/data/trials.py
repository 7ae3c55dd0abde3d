"""Trial tables: one row a trial, in the order run."""

from dataclasses import dataclass

import numpy as np

from cogfit.data.cells import Cells
from cogfit.data.dataset import Dataset
from cogfit.data.sequences import read_sequences
from cogfit.errors import DataError, counted, listed
from cogfit.model.base import BaseModel
from cogfit.model.schedule import Columns, Schedule
from cogfit.model.sequences import code_shape, firsts
from cogfit.model.spaces import typed, without_range


@dataclass(frozen=True)
class Trials:
    """Coded trials of any number of people. A lost trial's outcomes are NaN."""

    designs: Columns
    outcomes: Columns
    people: np.ndarray
    blocks: np.ndarray
    wanted: np.ndarray
    places: np.ndarray

    @property
    def lost(self) -> np.ndarray:
        """The trials that lack an outcome."""
        return np.asarray(self._missing.any(axis=0))

    @property
    def partial(self) -> np.ndarray:
        """The trials that lack some outcomes and have others."""
        return self.lost & ~self._missing.all(axis=0)

    @property
    def _missing(self) -> np.ndarray:
        return np.isnan([firsts(codes) for codes in self.outcomes.values()])

    def patchy(self, model: BaseModel) -> list[str]:
        """The optional outcomes that are missing from trials which are otherwise whole."""
        missing = dict(zip(self.outcomes, self._missing, strict=True))
        needed = [gaps for name, gaps in missing.items() if name not in model.optional]
        whole = self.wanted & ~np.any(needed, axis=0)
        return [name for name, gaps in missing.items() if needed and gaps[whole].any()]

    @classmethod
    def read(cls, cells: Cells, model: BaseModel, people: np.ndarray, wanted: np.ndarray) -> "Trials":
        """Code a table. A row that is not `wanted` stays if it is a valid trial, for a learner to see."""
        designs = {name: cells.codes(name, without_range(space), wanted) for name, space in model.designs.items()}
        spare = model.optional if any(name in cells.positions for name in model.recorded) else ()
        outcomes = {
            name: cells.codes(name, space, wanted, may_be_lost=cells.options.allow_lost or name in spare)
            for name, space in model.outcomes.items()
            if name in cells.positions and not code_shape(space)
        }
        for name in outcomes if not wanted.all() else []:
            # A response too fast to score is out of range, and yet it happened.
            beyond = cells.codes(name, without_range(model.outcomes[name]), np.zeros_like(wanted), may_be_lost=True)
            outcomes[name] = np.where(wanted, outcomes[name], beyond)
        outcomes |= read_sequences(cells, model.outcomes, outcomes, wanted)
        blocks = cells.labels(model.reset_on, wanted) if model.reset_on else np.zeros(len(people), object)
        # NaN is the one value that differs from itself.
        shown = np.all([column == column for column in [people, blocks, *designs.values()]], axis=0)
        answered = ~np.isnan([firsts(codes) for codes in outcomes.values()]).any(axis=0)
        for name in model.regression.columns if model.regression else ():
            if (blank := np.flatnonzero(answered & (blocks == blocks) & np.isnan(designs[name]))).size:
                raise DataError(
                    f"{cells.table.place(blank[0], cells.positions[name])}: this trial is left out, but the "
                    "person still "
                    f"learns from it, so the formula needs its {name}. Fill it in, or use --map {name}:=VALUE."
                )
        return cls(
            {name: codes[shown] for name, codes in designs.items()},
            {name: codes[shown] for name, codes in outcomes.items()},
            *(column[shown] for column in (people, blocks, wanted, cells.table.numbers)),
        )

    @classmethod
    def join(cls, parts: list["Trials"]) -> "Trials":
        """One table after another. An optional outcome that one of them lacks is left out."""
        shared = [name for name in parts[0].outcomes if all(name in part.outcomes for part in parts)]
        return cls(
            {name: np.concatenate([part.designs[name] for part in parts]) for name in parts[0].designs},
            {name: np.concatenate([part.outcomes[name] for part in parts]) for name in shared},
            *(
                np.concatenate([getattr(part, name) for part in parts])
                for name in ("people", "blocks", "wanted", "places")
            ),
        )

    def datasets(self, model: BaseModel, groups: dict[str | int | None, np.ndarray]) -> list[Dataset]:
        """A data set for each group of rows."""
        all_lost, found = self.lost, []
        for participant, rows in groups.items():
            rows = rows[~all_lost[rows]] if model.independent_trials else rows
            lost = all_lost[rows]
            scored = self.wanted[rows] & ~lost
            # Compiled code sees a lost trial too, so it holds a valid outcome, which nothing counts.
            filled = np.where(lost, rows[scored][0], rows)
            designs = {name: typed(model.designs[name], codes[rows]) for name, codes in self.designs.items()}
            outcomes = {name: typed(model.outcomes[name], codes[filled]) for name, codes in self.outcomes.items()}
            schedule = Schedule.of(designs, len(rows), blocks=self.blocks[rows], people=self.people[rows], lost=lost)
            found.append(Dataset(participant, schedule, outcomes, scored, self.places[rows]))
        return found

    @property
    def usable(self) -> np.ndarray:
        """The rows that will be fitted."""
        return self.wanted & ~self.lost

    def gaps(self) -> list[str]:
        """A sentence on why trials were lost, if any were."""
        first = self._missing.argmax(axis=0)[self.wanted & self.lost]
        counts = zip(self.outcomes, np.bincount(first, minlength=len(self.outcomes)), strict=True)
        return [f"Lost trials: {listed(f'{n:,} with no {name}' for name, n in counts if n)}."] * bool(len(first))

    def account(self) -> str:
        """What was read."""
        lost = int((self.wanted & self.lost).sum())
        return counted(int(self.usable.sum()), "trial") + (
            f" (and {counted(lost, 'lost trial')}, not scored)" if lost else ""
        )
