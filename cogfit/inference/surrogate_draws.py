"""Drawing from a surrogate's posterior, which a method does afresh in every round.

Most such posteriors are nearly Gaussian, and adaptive importance sampling needs a fraction of the evaluations that
sequential Monte Carlo does. The particles take over where it fails.
"""

import math

import numpy as np

from cogfit.inference import particles
from cogfit.inference.particles import LogLikelihood, Source, effective_size, largest_power, resample
from cogfit.inference.proposal import Proposal

EFFICIENT, NOT_WORTH_REFITTING = 0.2, 0.5
"""Effective sample sizes, as shares of the draws: the least that is used, and one that no refit would much improve."""
MOST_ADAPTATIONS = 8
PROGRESS = 1.3
"""Adapting goes on while the weights can be raised to a power that is so many times the last."""


def drawn(
    start: Source, log_posterior: LogLikelihood, rng: np.random.Generator, count: int, draws: int, effective: float
) -> np.ndarray:
    """Return equally weighted points, shaped (draws, size).

    Args:
        start: a distribution that covers the posterior.
        count: how many particles there are, if they are needed. Each adaptation takes twice as many evaluations.
        effective: the effective sample size that importance sampling must reach.
    """
    found = _by_importance(start, log_posterior, rng, 2 * count, effective)
    if found is not None:
        points, log_weights = found
        return points[resample(rng, log_weights, draws)]
    return particles.sample(start, lambda it: log_posterior(it) - start.log_density(it), rng, count, draws).points


def _by_importance(
    proposal: Source, log_posterior: LogLikelihood, rng: np.random.Generator, batch: int, effective: float
) -> tuple[np.ndarray, np.ndarray] | None:
    """Points and their log weights, or None if no mixture comes close enough to the posterior."""

    def weighted(count: int) -> tuple[np.ndarray, np.ndarray]:
        points = proposal.sample_points(rng, count)
        log_weights = log_posterior(points) - proposal.log_density(points)
        possible = np.isfinite(log_weights)
        return points[possible], log_weights[possible]

    last_power = 0.0
    for _ in range(MOST_ADAPTATIONS):
        points, log_weights = weighted(batch)
        if len(points) <= EFFICIENT * batch:
            return None
        reached, power = effective_size(log_weights), largest_power(log_weights, EFFICIENT * batch, 1.0, halvings=16)
        if power == 1 and (reached >= min(effective / 2, NOT_WORTH_REFITTING * batch) or last_power == 1):
            break
        if power < min(PROGRESS * last_power, 1):
            return None
        weights, last_power = np.exp(power * (log_weights - log_weights.max())), power
        proposal = Proposal.fitted(rng, points, weights).defensive()
    else:
        return None
    if reached < effective:
        more_points, more_weights = weighted(math.ceil(batch * (effective / reached - 1)))
        points, log_weights = np.vstack([points, more_points]), np.append(log_weights, more_weights)
    # A few huge weights among the further draws show a part of the posterior that the mixture has missed.
    return (points, log_weights) if effective_size(log_weights) >= 0.7 * effective else None
