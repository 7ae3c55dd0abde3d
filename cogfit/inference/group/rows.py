"""Everyone's trials as rows of one length, so that a whole study's likelihood is one array operation."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from cogfit.data.dataset import Dataset
from cogfit.model.compiled import Model
from cogfit.model.priors import Params
from cogfit.model.schedule import Columns, Schedule

LONGEST, TRIALS_A_CELL = 64, 8


class Rows(NamedTuple):
    """A row holds some of one person's trials. Where a row's trials share a design, that has no axis for trials."""

    person: np.ndarray
    schedule: Schedule
    outcomes: Columns
    scored: np.ndarray

    @classmethod
    def of(cls, model: Model, datasets: tuple[Dataset, ...]) -> "Rows":
        """A model with state gets a row for each block. Any other gets one for each design, if designs repeat."""
        runs = [np.split(np.arange(it.schedule.trials), np.flatnonzero(it.schedule.fresh)[1:]) for it in datasets]
        alike = False
        if model.state is None:
            cells = [dataset.schedule.cells() for dataset in datasets]
            alike = TRIALS_A_CELL * sum(map(len, cells)) <= sum(it.schedule.trials for it in datasets)
            runs = cells if alike else runs
            width = min(LONGEST, int(np.quantile([len(run) for own in runs for run in own], 0.75)))
            runs = [[run[at : at + width] for run in own for at in range(0, len(run), width)] for own in runs]
        places, parts = np.arange(max(len(run) for own in runs for run in own)), []
        for person, (dataset, own) in enumerate(zip(datasets, runs, strict=True)):
            trials = np.array([run[np.minimum(places, len(run) - 1)] for run in own])
            real = places < np.array([len(run) for run in own])[:, None]
            schedule = dataset.schedule.take(trials)
            if alike:
                schedule = schedule._replace(designs={name: it[:, 0] for name, it in schedule.designs.items()})
            outcomes = {name: codes[trials] for name, codes in dataset.outcomes.items()}
            parts.append(cls(np.full(len(own), person), schedule, outcomes, dataset.scored[trials] & real))
        return jax.tree.map(lambda *arrays: np.concatenate(arrays), *parts)

    def scores(self, model: Model, people: Params, shared: Params) -> jax.Array:
        """Each trial's log likelihood (row, place), given each person's parameters along the first axis.

        It is for compiled code. The `shared` parameters are the same for everyone.
        """

        def row(params: Params, schedule: Schedule, outcomes: Columns, scored: Any) -> jax.Array:
            params = model.fixed | shared | params
            if any(codes.ndim == 0 for codes in schedule.designs.values()):
                scores = model.score_alike(params, schedule.designs, outcomes)
            else:
                scores = model.score_one(params, schedule, outcomes)
            return jnp.where(scored, scores, 0.0)

        return jax.vmap(row)({name: values[self.person] for name, values in people.items()}, *self[1:])
