"""A Gaussian approximation to each person's likelihood, found with no gradient. It only shapes the proposals.

As in expectation propagation, it is the Gaussian which, times a reference population, has the mean and covariance of
the likelihood times that population. Those come from a few rounds of adaptive importance sampling.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import special

from cogfit.inference.group.gaussians import dot, inverse_root, times

FEWEST_POINTS, POINTS_A_DIMENSION = 96, 20
EFFECTIVE = 0.2
"""Weights are tempered until this share of the points is effective."""
SETTLED, SHARE_SETTLED = 0.6, 0.9
"""The search ends when this share of people need no stronger tempering than this power."""


class Approximation(NamedTuple):
    """Each unit's log likelihood is about `natural @ x - x @ precision @ x / 2`, plus a constant.

    Attributes:
        precision: (..., unit, size, size).
        natural: (..., unit, size).
        log_evidence: (..., unit), the log likelihood averaged over the reference population.
    """

    precision: np.ndarray
    natural: np.ndarray
    log_evidence: np.ndarray


def approximate(
    rng: np.random.Generator,
    log_likelihood: Callable[[np.ndarray], np.ndarray],
    mean: np.ndarray,
    covariance: np.ndarray,
    earlier: Approximation,
    known: np.ndarray,
    most_rounds: int,
) -> Approximation:
    """Return the approximation under a reference population, starting from an earlier one.

    Args:
        log_likelihood: from points (batch, unit, size) to values (batch, unit).
        mean, covariance: of the reference, for each unit.
        known: (unit, size), a good point for each or NaN. The search starts there if it is far from the earlier one.
    """
    units, size = mean.shape
    if not size:
        return earlier._replace(log_evidence=log_likelihood(mean[None])[0])
    # All that follows is in coordinates where the reference is standard normal.
    whiten, identity = inverse_root(covariance), np.eye(size)
    colour = np.linalg.inv(whiten)
    precision = identity + colour.mT @ earlier.precision @ colour
    spread = np.linalg.inv(precision)
    centre = times(spread, times(colour.mT, earlier.natural - times(earlier.precision, mean)))
    gap = times(whiten, known - mean) - centre
    centre = np.where((dot(gap, times(precision, gap)) > 25 + 4 * size)[:, None], centre + gap, centre)

    count, last = max(FEWEST_POINTS, POINTS_A_DIMENSION * size), False
    for turn in range(most_rounds):
        last = last or turn == most_rounds - 1
        values, axes = np.linalg.eigh(spread)
        lengths = np.sqrt(np.clip(values, 1e-14, 4.0))
        root, steps = axes * lengths[:, None], _balanced(rng, units, count * (2 if last else 1), size)
        points = centre[:, None] + steps @ root.mT
        scores = log_likelihood((mean[:, None] + points @ colour.mT).swapaxes(0, 1)).T
        log_weights = scores + (dot(steps, steps) - dot(points, points)) / 2 + np.log(lengths).sum(axis=1)[:, None]
        weights, power = tempered(log_weights, EFFECTIVE)
        shift = np.einsum("up,upi->ui", weights, steps)
        moments = (steps * weights[..., None]).mT @ steps
        # While a search is still travelling, its spread is taken about the old centre, or it would stall on a slope.
        moments -= (power == 1)[:, None, None] * shift[:, :, None] * shift[:, None]
        doubt = (size / (size + 1 / dot(weights, weights)) / 2)[:, None, None]
        centre, spread = centre + times(root, shift), root @ ((1 - doubt) * moments + doubt * identity) @ root.mT
        if last:
            break
        last = bool((power >= SETTLED).mean() >= SHARE_SETTLED)

    values, axes = np.linalg.eigh(spread)
    precision = (axes * (1 / np.clip(values, 1e-14, 1.0) - 1)[:, None]) @ axes.mT
    natural = times(whiten.mT, centre + times(precision, centre))
    precision = whiten.mT @ precision @ whiten
    log_evidence = special.logsumexp(log_weights, axis=1) - np.log(log_weights.shape[1])
    return Approximation(precision, natural + times(precision, mean), log_evidence)


def _balanced(rng: np.random.Generator, units: int, count: int, size: int) -> np.ndarray:
    """Standard normal points whose own mean and covariance are exact, so that a Gaussian is found with no noise."""
    half = rng.standard_normal((units, count // 2, size))
    half = half @ inverse_root(half.mT @ half / half.shape[1]).mT
    return np.concatenate([half, -half], axis=1)


def tempered(log_weights: np.ndarray, effective: float) -> tuple[np.ndarray, np.ndarray]:
    """Return each row's normalised weights at the highest power that leaves this share effective, and that power."""
    log_weights = log_weights - log_weights.max(axis=1, keepdims=True)

    def enough(log_power: np.ndarray) -> np.ndarray:
        weights = np.exp(np.exp(log_power)[:, None] * log_weights)
        return weights.sum(axis=1) ** 2 >= effective * log_weights.shape[1] * dot(weights, weights)

    high = np.zeros(len(log_weights))
    low = np.where(enough(high), 0.0, -30.0)
    for _ in range(8):
        middle = (low + high) / 2
        low, high = np.where(enough(middle), [middle, high], [low, middle])
    weights = np.exp(np.exp(low)[:, None] * log_weights)
    return weights / weights.sum(axis=1, keepdims=True), np.exp(low)
