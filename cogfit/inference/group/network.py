"""For many people and no likelihood: one network for a trial's likelihood, which they all share.

Its errors are alike for everyone, and do not average out. So it is trained on the prior only to find the population,
and is then trained again on people like those found (compare Papamakarios et al., 2019), and tested on more of them.
"""

from dataclasses import replace

import jax
import numpy as np
from scipy import special

from cogfit.data.dataset import Data
from cogfit.diagnostics.diagnostic import Diagnostic
from cogfit.inference.group.hierarchy import Hierarchy
from cogfit.inference.group.likelihoods import identity_of
from cogfit.inference.group.results import Population
from cogfit.inference.group.sampling import Sampled, Sampling
from cogfit.inference.learned.model import LearnedModel
from cogfit.inference.learned.training import TRIALS, obstacle, train_on
from cogfit.model.base import BaseModel
from cogfit.model.compiled import Model
from cogfit.model.varied import underlying, with_formulas_of
from cogfit.storage.checkpoint import fingerprint

FEWEST_PEOPLE = 10
"""For fewer, a likelihood for each is the quicker."""
FIRST_BUDGET, BUDGETS, SIMULATED_A_TRIAL = 6000, (16_000, 100_000), 16
"""Simulated people: in the first round, and the range of a later one, which has so many trials for each real one."""
LEAST_BUDGET, EPOCHS, MOST_ROUNDS = 2000, 16, 3
FRESHER = 4
"""Compiled, independent trials are cheap, so there are so many times the people, each seen that much less often."""
ROUGH_DRAWS, ROUGH_SWEEPS = 400, 100
FOUND, JITTER, NARROWEST, FROM_PRIOR = 4000, 0.7, 0.1, 0.1
"""Training is on so many of the values found, each moved by this share of their SD and at least this share of the
prior's. A share comes from the prior, so that the network knows that other values fit worse."""
OUTSIDE, STRAYED = 0.005, 0.05
"""The region trained on leaves out the first share of the training. The fit may put the second share outside it."""


def suits(hierarchy: Hierarchy, data: Data) -> bool:
    """Return whether these people should share a network. A model that names its summaries keeps to them."""
    plain = underlying(hierarchy.model).recording(data.datasets[0].outcomes or hierarchy.model.outcomes)
    if data.aggregate or obstacle(plain):
        return False
    only_way = bool(hierarchy.groupings) or data.adaptive
    return only_way or (len(data.datasets) >= FEWEST_PEOPLE and plain.summaries is None)


def sampled_by_network(hierarchy: Hierarchy, data: Data, sampling: Sampling, budget: int | None) -> Sampled:
    """Return the population's draws. Their hierarchy is of the learned model. `budget` is for each person."""
    network, run = _Network(hierarchy, data, budget), sampling.run
    learned = train_on(network.plain, network.data, run, budget=network.first_budget, epochs=EPOCHS, judged=False)
    rough = replace(sampling, draws=ROUGH_DRAWS, sweeps=ROUGH_SWEEPS)
    found = network.sampled(learned, rough, 0)
    fresher = FRESHER if isinstance(network.plain, Model) and network.plain.independent_trials and not budget else 1
    people, epochs = fresher * network.budget, EPOCHS // fresher
    for number in range(1, MOST_ROUNDS):
        rng, own_run = np.random.default_rng([run.seed, 6, number]), replace(run, seed=(run.seed + number) % 2**32)
        near = network.near(network.values(found.population, rng), rng)
        points = np.vstack([near, network.plain.priors.sample_points(rng, round(FROM_PRIOR * len(near)))])
        learned = train_on(
            network.plain, network.data, own_run, budget=people, epochs=epochs, points=points, earlier=learned
        )
        found = network.sampled(learned, sampling, points)
        if network.covers(near, network.values(found.population, rng)):
            return found
    return found._replace(warnings=[*found.warnings, Diagnostic("sparse_simulations")])


class _Network:
    """The model without its formulas is the one that is learned, so its values are those of single trials."""

    def __init__(self, hierarchy: Hierarchy, data: Data, budget: int | None) -> None:
        self._hierarchy, model = hierarchy, hierarchy.model
        self._identity = identity_of(hierarchy, data)
        self.plain: BaseModel = underlying(model).recording(data.datasets[0].outcomes)
        columns = model.regression.spaces if model.regression else {}
        datasets = []
        for dataset in data.datasets:
            designs = {name: codes for name, codes in dataset.schedule.designs.items() if name not in columns}
            datasets.append(replace(dataset, schedule=dataset.schedule._replace(designs=designs)))
        self.data = replace(data, datasets=tuple(datasets))
        trials = [dataset.schedule.trials for dataset in datasets]
        each = TRIALS if model.independent_trials else max(trials)
        self.first_budget, self.budget = FIRST_BUDGET, int(np.clip(SIMULATED_A_TRIAL * sum(trials) / each, *BUDGETS))
        if budget:
            total = budget * len(datasets)
            self.first_budget = int(np.clip(total // 4, LEAST_BUDGET, FIRST_BUDGET))
            self.budget = int(np.clip(total - self.first_budget, LEAST_BUDGET, 10 * BUDGETS[1]))

    def sampled(self, learned: LearnedModel, sampling: Sampling, trained_on: object) -> Sampled:
        hierarchy = self._hierarchy
        # Whether the people stay where it was trained is checked here, and more closely.
        learned.trained_range = None
        own = Hierarchy(with_formulas_of(hierarchy.model, learned), hierarchy.datasets, hierarchy.correlated)
        return sampling.exactly(own, fingerprint(self._identity, learned.training.simulations, trained_on))

    def values(self, population: Population, rng: np.random.Generator) -> np.ndarray:
        """The points of the plain model, on random trials of everyone, at random draws."""
        own, datasets = population.hierarchy.own, population.hierarchy.datasets
        count, parts = -(-FOUND // len(datasets)), []
        for person, dataset in enumerate(datasets):
            points, schedule = population.person(person).reshape(-1, own.priors.size), dataset.schedule
            rows, trials = rng.integers(len(points), size=count), rng.integers(schedule.trials, size=count)
            parts.append((points[rows], schedule.take(trials).designs))
        points, designs = jax.tree.map(lambda *arrays: np.concatenate(arrays), *parts)
        params = own.priors.from_points(points)
        if own.regression:
            effects = {name: values.mean(axis=(0, 1)) for name, values in population.item_effects.items()}
            with jax.enable_x64(True):
                params = own.regression.at(own.fixed | effects | params, designs)
        params = {
            name: np.broadcast_to(params[name], (len(points), *it)) for name, it in self.plain.priors.shapes.items()
        }
        return np.clip(np.nan_to_num(self.plain.priors.to_points(params)), -8, 8)

    def near(self, values: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Points to train on, around these."""
        size = values.shape[1]
        covariance = JITTER**2 * np.atleast_2d(np.cov(values.T)) + NARROWEST**2 * np.eye(size)
        points = rng.choice(values, self.budget) + rng.multivariate_normal(np.zeros(size), covariance, self.budget)
        # A rare value of a discrete parameter must be learned too, to be ruled out.
        return np.where(self.plain.priors.is_discrete, rng.standard_normal(points.shape), points)

    def covers(self, near: np.ndarray, values: np.ndarray) -> bool:
        """Whether the points that were trained on surround nearly all of these."""
        gaps = values - near.mean(axis=0)
        distances = (gaps * np.linalg.solve(np.atleast_2d(np.cov(near.T)), gaps.T).T).sum(axis=1)
        return bool((distances > special.chdtri(near.shape[1], OUTSIDE)).mean() <= STRAYED)
