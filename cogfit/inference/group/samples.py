"""The population behind a paper's table, which gives each statistic's mean and SD across people.

The study itself becomes the simulator. One of its trials is a whole person, who is drawn from the population and does
the task, and whose statistics are that trial's outcomes. The table is then an ordinary aggregate table of that model.
"""

import math
from dataclasses import replace
from typing import Any

import numpy as np
import numpyro.distributions as dist

from cogfit.data.aggregates import AcrossPeople
from cogfit.data.dataset import Data, Dataset, Entry
from cogfit.data.statistics import Condition, compute, outcome_statistic
from cogfit.errors import CogfitError, ModelError, listed
from cogfit.inference.bolfi import method as bolfi
from cogfit.inference.group.covariance import Covariance
from cogfit.inference.group.hierarchy import Hierarchy
from cogfit.inference.group.results import Population
from cogfit.inference.protocol import Run
from cogfit.inference.result import Fit
from cogfit.inference.snl import method as snl
from cogfit.model.base import BaseModel
from cogfit.model.blackbox import BlackBox
from cogfit.model.priors import Params
from cogfit.model.schedule import Columns, Schedule
from cogfit.model.spaces import Real
from cogfit.simulation.probe import Probe
from cogfit.simulation.simulator import VALUES_AT_ONCE

CALLS_A_PARAMETER = 60
NOTE = (
    "The table is of a sample of people, so the fit is of their population. Each spread is an SD between people on the "
    "unconstrained scale, in SDs of its parameter's prior."
)


class Study(BaseModel):
    """Its parameters are the typical person's, and a spread for each random effect.

    A table says next to nothing about correlations, so each simulated study draws its own from their prior.
    """

    independent_trials = True

    def __init__(self, hierarchy: Hierarchy, spread: float) -> None:
        model, (self.dataset,) = hierarchy.model, hierarchy.datasets
        self.hierarchy, self._covariance = hierarchy, Covariance(hierarchy.structure.blocks, spread)
        self._statistics = [entry.statistic for entry in self.dataset.entries]
        self._spreads = [f"spread({label})" for label in hierarchy.labels]
        typical = {name: prior for name, prior in model.priors.items() if name not in hierarchy.held}
        super().__init__(
            model.simulator,
            priors=typical | {name: dist.HalfNormal(spread) for name in self._spreads},
            outcomes={it.name.replace("/", "_"): Real(unit=it.unit) for it in self._statistics},
            units={name: unit for name, unit in model.units.items() if name in typical},
            name=model.name,
            caveats=model.caveats,
            user_policy=model.user_policy,
        )

    def functions(self) -> list[Any]:
        """Return those of one person's model."""
        return self.hierarchy.model.functions()

    def coordinates(self, params: Params) -> tuple[np.ndarray, np.ndarray]:
        """Return the typical person's coordinates, and the spreads, for a batch of parameter sets."""
        count, hierarchy = len(next(iter(params.values()))), self.hierarchy
        points = hierarchy.model.priors.to_points({name: np.zeros(count) for name in hierarchy.held} | params)
        return points[:, hierarchy.free], np.reshape([params[name] for name in self._spreads], (-1, count)).T

    def run(self, params: Params, schedule: Schedule, seed: int, indices: np.ndarray) -> Columns:
        """Return each simulated person's statistics, as `BaseModel.run` returns outcomes."""
        people, structure, points = schedule.trials, self.hierarchy.structure, []
        for typical, spreads, index in zip(*self.coordinates(params), indices, strict=True):
            rng = np.random.default_rng([seed, index])
            root = spreads[:, None] * self._covariance.draw_correlation(rng)
            deviations = rng.standard_normal((people, len(spreads))) @ root.T
            points.append(self.hierarchy.expected(typical) + deviations @ structure.loadings.T)
        everyone = self.hierarchy.own.priors.from_points(np.concatenate(points))
        numbers = (people * np.asarray(indices)[:, None] + np.arange(people)).ravel()
        size = 1 if isinstance(self.hierarchy.own, BlackBox) else max(VALUES_AT_ONCE // self.dataset.schedule.trials, 1)
        found = []
        for start in range(0, len(numbers), size):
            some = slice(start, start + size)
            found.append(
                self._of_people({name: values[some] for name, values in everyone.items()}, seed, numbers[some])
            )
        return dict(zip(self.outcomes, np.concatenate(found).T.reshape(-1, len(indices), people), strict=True))

    def score(self, params: Params, schedule: Schedule, outcomes: Columns) -> np.ndarray:
        """A study has no likelihood."""
        raise ModelError("A table of means and SDs across people has no likelihood.")

    def table(self) -> Dataset:
        """Return the observed table, as this model's."""
        entries = [entry for entry in self.dataset.entries if isinstance(entry, AcrossPeople)]
        people, found = entries[0].participants, []
        everyone = Condition("", np.arange(people))
        for (name, space), entry in zip(self.outcomes.items(), entries, strict=True):
            for kind, value in (("mean", entry.value), ("sd", entry.sd)):
                if not math.isnan(value):
                    found.append(Entry(outcome_statistic(name, space, kind, everyone), value, math.nan, 0))
        first_row, schedule = np.zeros(people, int), Schedule.of({}, people)
        return Dataset(None, schedule, {}, np.ones(people, bool), first_row + 1, tuple(found), first_row)

    def _of_people(self, params: Params, seed: int, numbers: np.ndarray) -> np.ndarray:
        """Their statistics, shaped (person, statistic). A failed simulation gives NaN, which fails its study."""
        own = self.hierarchy.own
        try:
            outcomes = own.run(params, self.dataset.schedule, seed, numbers)
        except ModelError:
            if not isinstance(own, BlackBox):
                raise
            return np.full((len(numbers), len(self._statistics)), np.nan)
        statistics = compute(self._statistics, outcomes)
        statistics[list(own.faults(outcomes))] = np.nan
        return statistics


def fit_sample(
    hierarchy: Hierarchy, data: Data, run: Run, spread: float, draws: int | None, budget: int | None
) -> tuple[Fit, Population]:
    """Return the fit of the table, and its draws as a population's. A black box is fitted by `Bolfi`, to spare it."""
    model = hierarchy.model
    if others := [*model.priors.discrete, *hierarchy.groupings]:
        raise CogfitError(
            f"A table of means and SDs cannot show how {listed(others)} differs. Fix it, or leave it out."
        )
    Probe.of(model, data, needs_noise=True)
    study = Study(hierarchy, spread)
    if budget is None and isinstance(model, BlackBox):
        budget = min(max(bolfi.Bolfi.budget, CALLS_A_PARAMETER * study.priors.size), snl.FEWEST - 1)
    method: Any = bolfi.Bolfi(budget) if budget and budget < snl.FEWEST else snl.Snl(budget, draws)
    table = replace(data, datasets=(study.table(),), notes=(*data.notes, NOTE), stated_units=frozenset(study.outcomes))
    tree = method.fit(study, table, run).tree
    del tree["replay"]
    tree.attrs["description"] = (
        "The population was inferred from the table's means and SDs, by simulating whole samples of participants whose "
        "parameters were normal on the unconstrained scale. The typical participant had the model's priors, each SD "
        f"had a half-normal prior whose scale was {spread:g} times the SD of its parameter's prior, and any "
        f"correlations were averaged over. {tree.attrs.get('description', '')}"
    )
    posterior = tree["posterior"].dataset
    shape = posterior.sizes["chain"], posterior.sizes["draw"]
    flat = {name: posterior[name].values.reshape(-1, *own) for name, own in study.priors.shapes.items()}
    typical, spreads = (part.reshape(*shape, part.shape[1]) for part in study.coordinates(flat))
    found = {
        "typical": typical,
        "root 0": spreads[..., None] * np.eye(spreads.shape[-1]),
        "shares": np.zeros((*shape, 0)),
    }
    return Fit(tree, hierarchy.own), Population(Hierarchy(model, hierarchy.datasets, correlated=False), found, spread)
