"""Finding the part of the prior where a study's people lie, so that a network need not learn the rest.

Rounds of rejection ABC keep the simulated people whose plainest statistics are among the real people's. Those
statistics say little, so the part that is left is generous.
"""

import numpy as np

from cogfit.data.dataset import Data, Dataset
from cogfit.inference.particles import largest_power, resample
from cogfit.inference.protocol import Run
from cogfit.learning.encoding import centre_and_scale
from cogfit.model.base import BaseModel
from cogfit.model.priors import Priors, correlated_priors
from cogfit.model.schedule import Columns
from cogfit.simulation.failures import Failures
from cogfit.simulation.simulator import Simulator

SESSIONS, A_SESSION, MOST_ROUNDS = 8, 64, 8
KEPT_SHARE, ENOUGH_INSIDE = 0.12, 0.25
NARROW, OFF_CENTRE = 0.5, 1.0
"""A parameter gets a new prior if the people's SD is under the first, or their mean over the second, in prior SDs."""
WIDER, DEGREES_OF_FREEDOM = 1.4, 8


def where_people_lie(model: BaseModel, data: Data, most_calls: int | None, run: Run) -> tuple[BaseModel, int]:
    """Return the model with priors that just cover the people, or as it is if they fill it; and the calls made."""
    real = np.vstack([_plain(it, {name: codes[None] for name, codes in it.outcomes.items()}) for it in data.datasets])
    rng, failures = np.random.default_rng([run.seed, 3]), Failures()
    narrowed, calls = model, 0
    for _ in range(MOST_ROUNDS if most_calls is None else min(MOST_ROUNDS, most_calls // (SESSIONS * A_SESSION))):
        points, simulated = _simulated(narrowed, data, rng, failures, run)
        calls += SESSIONS * A_SESSION
        outside = np.maximum(np.maximum(real.min(axis=0) - simulated, simulated - real.max(axis=0)), 0)
        distance = np.linalg.norm(outside / centre_and_scale(simulated)[1], axis=1)
        if (distance == 0).mean() > ENOUGH_INSIDE:
            break
        kept = points[distance <= np.quantile(distance, KEPT_SHARE)]
        kept = reweighted(narrowed.priors, model.priors, kept, rng, 1024, least_effective=len(kept) / 2)
        places = {name: model.priors.coordinates(name).ravel() for name in model.priors}
        told = (kept.std(axis=0) < NARROW) | (abs(kept.mean(axis=0)) > OFF_CENTRE)
        # A prior that favoured one labelling would no longer be exchangeable.
        unchanged = {*model.priors.discrete, *model.exchangeable}
        names = [name for name, own in places.items() if name not in unchanged and told[own].any()]
        if not names:
            break
        own = kept[:, np.concatenate([places[name] for name in names])]
        spread = np.atleast_2d(np.cov(own.T))
        spread = WIDER**2 * (0.9 * spread + 0.1 * np.diag(np.diag(spread)))
        narrowed = model.with_priors(
            correlated_priors(model.priors, names, own.mean(axis=0), spread, DEGREES_OF_FREEDOM)
        )
    return narrowed, calls


def reweighted(
    proposal: Priors,
    prior: Priors,
    points: np.ndarray,
    rng: np.random.Generator,
    count: int,
    least_effective: float = 0,
) -> np.ndarray:
    """Return `count` of the `prior`'s points, for the `proposal`'s points that were drawn with it as their prior."""
    (own_centre, own_scale), (centre, scale) = proposal.standardisation, prior.standardisation
    moved = (points * own_scale + own_centre - centre) / scale
    log_weights = np.maximum(prior.log_density(moved), -1e30) - proposal.log_density(points)
    log_weights *= largest_power(log_weights, least_effective, 1.0)
    return moved[resample(rng, log_weights, count)]


def _simulated(
    model: BaseModel, data: Data, rng: np.random.Generator, failures: Failures, run: Run
) -> tuple[np.ndarray, np.ndarray]:
    """Draws from the prior, and their statistics on some real people's trials."""
    points, statistics = [], []
    for part in np.split(model.priors.sample_points(rng, SESSIONS * A_SESSION), SESSIONS):
        dataset = data.datasets[rng.integers(len(data.datasets))]
        simulator = Simulator(model, dataset.schedule, int(rng.integers(2**32)), run.workers or 1, failures)
        outcomes, rows = simulator.outcomes(model.priors.from_points(part), fewest=0)
        points.append(part[rows])
        statistics.append(_plain(dataset, outcomes))
    failures.check()
    return np.vstack(points), np.vstack(statistics)


def _plain(dataset: Dataset, outcomes: Columns) -> np.ndarray:
    """Each outcome's mean, log SD and slope on each design, shaped (data set, statistic)."""
    designs = np.array([codes[dataset.scored] for codes in dataset.schedule.designs.values()], float)
    designs = designs.reshape(-1, dataset.scored.sum())
    designs -= designs.mean(axis=1, keepdims=True)
    weights = designs / np.maximum((designs**2).sum(axis=1, keepdims=True), 1e-300)
    found = []
    for name in dataset.outcomes:
        values = outcomes[name][:, dataset.scored].astype(float)
        values = values.mean(axis=2) if values.ndim > 2 else values
        spread = values.std(axis=1)
        found += [values.mean(axis=1), np.log(np.maximum(spread, 1e-12 * abs(values).max(axis=1) + 1e-300))]
        found += list(weights @ values.T)
    return np.column_stack(found)
