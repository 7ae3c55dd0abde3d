"""A simulated data set at every posterior draw, which ArviZ's `loo_pit` needs and a fit's own check does not.

They can cost as much as the fit, so they are made only once it is exported. If they would take more than a few seconds,
they are made only once they are read.
"""

import time
from dataclasses import dataclass

import numpy as np
import xarray as xr

from cogfit.data.dataset import Dataset
from cogfit.errors import CogfitError, ModelError
from cogfit.inference.data_groups import predictions_as_run
from cogfit.inference.deferred import deferred
from cogfit.inference.replay import SETS, check_replays
from cogfit.inference.thinning import common_rows, coordinates
from cogfit.model.base import BaseModel
from cogfit.model.compiled import Model
from cogfit.model.schedule import Columns
from cogfit.model.sequences import code_shape
from cogfit.model.spaces import Real
from cogfit.report import tables

MOST_TRIALS, SHORTEST_SET = 6_000_000, 32
"""A larger study's data sets are deferred. A shorter data set costs as much as one of that length."""
MOST_SECONDS = 30
"""A study that would take this much processor time keeps its check's data sets. The built-in models need a few."""
MOST_SECONDS_DEFERRED = 120
"""The same for a black box's, which are always deferred."""
SETS_A_CALL, LEARNERS_A_CALL = 224, 512
"""The first shares the check's compiled code. A learner's trials run in turn, which a wider batch repays."""
FIRST_INDEX = 2**31
"""The number of the first simulation, which no fit's own have reached."""


@dataclass(frozen=True)
class Matcher:
    """All that it takes to simulate a fit's trials again: the model, and each data set with its seed."""

    model: BaseModel
    datasets: tuple[Dataset, ...]
    seeds: tuple[int, ...]

    @property
    def is_quick(self) -> bool:
        """Whether simulating and storing the data sets adds next to nothing to a fit, as for one choice a trial."""
        first, *others = self.model.outcomes.values()
        return isinstance(self.model, Model) and self.model.state is None and not (others or isinstance(first, Real))

    def at_once(self, tree: xr.DataTree) -> xr.Dataset | None:
        """Return `posterior_predictive` with a data set at each draw, or None if that is too much work."""
        chains, length = (tree["posterior"].sizes[name] for name in ("chain", "draw"))
        if not self._is_small(tree) or not self._is_unedited(tree):
            return None
        return self._at(tree, np.arange(chains * length), MOST_SECONDS)

    def when_read(self, tree: xr.DataTree) -> xr.Dataset | None:
        """Return the same, at each draw that has a log likelihood, for a fit that `at_once` does not try."""
        started = time.monotonic()
        if self._is_small(tree) or "failures" in tree or not self._is_unedited(tree):
            return None
        chains, length = (tree["posterior"].sizes[name] for name in ("chain", "draw"))
        draws = tree["log_likelihood"].dataset["draw"].values
        rows = (length * np.arange(chains)[:, None] + draws).ravel()
        seconds = (time.monotonic() - started) / SETS * len(rows) * len(self.datasets)
        if not isinstance(self.model, Model) and seconds > MOST_SECONDS_DEFERRED:
            return None

        def make() -> xr.Dataset:
            found = self._at(tree, rows, np.inf) if self._is_unedited(tree) else None
            if found is None or found.sizes["draw"] < len(draws):
                raise CogfitError(
                    "These predictions are simulated when they are first read, and the model has been edited since, or "
                    "some of its simulations failed. to_arviz(matched=True) has those that the fit itself made."
                )
            return found

        return deferred(make, tree["posterior_predictive"].to_dataset(), draws)

    def _is_small(self, tree: xr.DataTree) -> bool:
        total = tree["posterior"].sizes["chain"] * tree["posterior"].sizes["draw"]
        widest = max(int(np.prod(code_shape(space))) for space in self.model.outcomes.values())
        trials = sum(max(it.schedule.trials, SHORTEST_SET) for it in self.datasets)
        return isinstance(self.model, Model) and total * widest * trials <= MOST_TRIALS

    def _is_unedited(self, tree: xr.DataTree) -> bool:
        """An edited model is no error here, since the fit must still be saved."""
        try:
            self.model.refresh()
            check_replays(tree, self.model)
        except ModelError:
            return False
        return True

    def _at(self, tree: xr.DataTree, rows: np.ndarray, most_seconds: float) -> xr.Dataset | None:
        """The group at those of these rows where no one's simulation failed, or None if it would take too long."""
        chains, length = (tree["posterior"].sizes[name] for name in ("chain", "draw"))
        people = []
        for place in range(len(self.datasets)):
            if (simulated := self._simulated(tree, place, rows, most_seconds)) is None:
                return None
            people.append(simulated)
        own = [np.delete(rows, list(self.model.faults(outcomes))) for outcomes in people]
        kept = common_rows(own, chains * length, chains)
        people = [{name: codes[np.searchsorted(rows, kept)] for name, codes in it.items()} for it in people]
        return predictions_as_run(self.model, self.datasets, people, coordinates(kept, chains * length, chains))

    def _simulated(self, tree: xr.DataTree, place: int, rows: np.ndarray, most_seconds: float) -> Columns | None:
        """One person's data sets, or None if the study's would take too long."""
        draws, schedule = tables.draws_of(tree, place), self.datasets[place].schedule
        size, parts = SETS_A_CALL if self.model.independent_trials else LEARNERS_A_CALL, []
        for start in range(0, len(rows), size):
            some, started = rows[start : start + size], time.process_time()
            params = {name: values[some] for name, values in draws.items()}
            parts.append(self.model.run_or_nan(params, schedule, self.seeds[place], FIRST_INDEX + some))
            seconds = (time.process_time() - started) * len(rows) / size * len(self.datasets)
            # The first batch may have had to compile.
            if place == 0 and start == size and seconds > most_seconds:
                return None
        return {name: np.concatenate([part[name] for part in parts]) for name in self.model.outcomes}
