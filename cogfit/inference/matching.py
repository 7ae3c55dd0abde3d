"""A simulated data set at every posterior draw, which ArviZ's `loo_pit` needs and a fit's own check does not.

They can cost as much as the fit, so they are made only once it is exported.
"""

import time
from dataclasses import dataclass

import numpy as np
import xarray as xr

from cogfit.data.dataset import Dataset
from cogfit.errors import ModelError
from cogfit.inference.assembly import predictions_as_run
from cogfit.inference.replay import check_replays
from cogfit.inference.thinning import common_rows, coordinates
from cogfit.model.compiled import Model
from cogfit.model.schedule import Columns
from cogfit.model.sequences import code_shape
from cogfit.report import tables

MOST_TRIALS, SHORTEST_SET = 6_000_000, 32
"""A larger study keeps its check's data sets. A shorter data set costs as much as one of that length."""
MOST_SECONDS = 30
"""So does a study that would take this much processor time. The built-in models need a few seconds at most."""
SETS_A_CALL, LEARNERS_A_CALL = 224, 512
"""The first shares the check's compiled code. A learner's trials run in turn, which a wider batch repays."""
FIRST_INDEX = 2**31
"""The number of the first simulation, which no fit's own have reached."""


@dataclass(frozen=True)
class Matcher:
    """All that it takes to simulate a fit's trials again: the model, and each data set with its seed."""

    model: Model
    datasets: tuple[Dataset, ...]
    seeds: tuple[int, ...]

    @property
    def is_quick(self) -> bool:
        """Whether simulating and storing the data sets adds next to nothing to a fit."""
        return self.model.state is None and len(self.model.outcomes) == 1

    def __call__(self, tree: xr.DataTree) -> xr.Dataset:
        """Return `posterior_predictive` with a data set at each draw, or as it is if that is too much work."""
        as_it_is = tree["posterior_predictive"].to_dataset()
        chains = tree["posterior"].sizes["chain"]
        total = chains * tree["posterior"].sizes["draw"]
        widest = max(int(np.prod(code_shape(space))) for space in self.model.outcomes.values())
        if total * widest * sum(max(it.schedule.trials, SHORTEST_SET) for it in self.datasets) > MOST_TRIALS:
            return as_it_is
        try:
            self.model.refresh()
            check_replays(tree, self.model)
        except ModelError:
            # The model has been edited since, and the fit must still be saved.
            return as_it_is
        people = []
        for place in range(len(self.datasets)):
            if (simulated := self._simulated(tree, place, total)) is None:
                return as_it_is
            people.append(simulated)
        own = [np.delete(np.arange(total), list(self.model.faults(outcomes))) for outcomes in people]
        rows = common_rows(own, total, chains)
        people = [{name: codes[rows] for name, codes in outcomes.items()} for outcomes in people]
        return predictions_as_run(self.model, self.datasets, people, coordinates(rows, total, chains))

    def _simulated(self, tree: xr.DataTree, place: int, total: int) -> Columns | None:
        """One person's data sets, or None if the study's would take too long."""
        draws, schedule = tables.draws_of(tree, place), self.datasets[place].schedule
        size, parts = SETS_A_CALL if self.model.independent_trials else LEARNERS_A_CALL, []
        for start in range(0, total, size):
            rows, started = np.arange(start, min(start + size, total)), time.process_time()
            params = {name: values[rows] for name, values in draws.items()}
            parts.append(self.model.run(params, schedule, self.seeds[place], FIRST_INDEX + rows))
            seconds = (time.process_time() - started) * total / size * len(self.datasets)
            # The first batch may have had to compile.
            if place == 0 and start == size and seconds > MOST_SECONDS:
                return None
        return {name: np.concatenate([part[name] for part in parts]) for name in self.model.outcomes}
