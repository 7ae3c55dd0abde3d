"""Proposals for people whose posterior is curved or has several modes: a mixture of t distributions for each."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from cogfit.inference.group.approximation import tempered
from cogfit.inference.group.gaussians import Gaussian, dot, draw_t, inverse_root, log_diagonal, log_t_at, times

COMPONENTS, ROUNDS = 10, 2
FEWEST_POINTS, POINTS_A_DIMENSION = 300, 120
WIDENING = 1.2
"""Of each component's covariance, since a proposal that is too narrow traps a chain."""
SCOUTS_A_DIMENSION = 16
NEAR, STEEPEST = 0.2, 30.0
"""A component's first shape comes from points this many SDs around it, whose log density falls by at most so much."""

LogDensity = Callable[[np.ndarray], np.ndarray]
"""From points (unit, draw, size) to values (unit, draw)."""
Components = tuple[np.ndarray, np.ndarray, np.ndarray]
"""Means, covariances and log masses."""


class Mixtures(NamedTuple):
    """Shaped (unit, component, ...). A component's scale matrix is `colour @ colour.mT`, the inverse of `precision`."""

    centres: np.ndarray
    precision: np.ndarray
    colour: np.ndarray
    log_volumes: np.ndarray
    log_weights: np.ndarray

    @classmethod
    def of(cls, centres: np.ndarray, covariances: np.ndarray, log_masses: np.ndarray) -> "Mixtures":
        """Return them a little wider, and with more even weights."""
        whiten = inverse_root(WIDENING * covariances)
        return cls(centres, whiten.mT @ whiten, np.linalg.inv(whiten), -log_diagonal(whiten), _flattened(log_masses))

    def sample(self, rng: np.random.Generator, count: int) -> np.ndarray:
        """Return draws shaped (unit, draw, size)."""
        chosen = self._components(rng, count)
        return self.centres[chosen] + times(self.colour[chosen], draw_t(rng, self.centres[chosen].shape))

    def steps(self, rng: np.random.Generator, count: int) -> np.ndarray:
        """Return normal steps shaped (unit, step, size), each in the shape of a random component."""
        chosen = self._components(rng, count)
        return times(self.colour[chosen], rng.standard_normal(self.centres[chosen].shape))

    def _components(self, rng: np.random.Generator, count: int) -> tuple[np.ndarray, np.ndarray]:
        """An index of so many of each unit's components, drawn by their weights."""
        edges = np.exp(self.log_weights).cumsum(axis=1)[:, None, :-1]
        return np.arange(len(edges))[:, None], (rng.random((len(edges), count, 1)) > edges).sum(axis=-1)

    def log_terms(self, points: np.ndarray) -> np.ndarray:
        """Return each component's part (unit, component, draw) of the density at points, up to a constant."""
        # The squared distances are one product of matrices, with a term for each pair of coordinates.
        size, middle = points.shape[-1], self.centres[:, :1]
        (rows, columns), centres, gaps = np.triu_indices(size), self.centres - middle, (points - middle).mT.copy()
        pulls = times(self.precision, centres)
        by_pair = self.precision[..., rows, columns] * np.where(rows == columns, 1, 2)
        squared = by_pair @ (gaps[:, rows] * gaps[:, columns]) - 2 * pulls @ gaps + dot(pulls, centres)[..., None]
        return log_t_at(np.maximum(squared, 0), size) + (self.log_weights - self.log_volumes)[..., None]

    def log_density(self, points: np.ndarray) -> np.ndarray:
        """Return the log density (unit, draw), up to a constant."""
        return _log_sum(self.log_terms(points), 1)


def fitted(
    rng: np.random.Generator,
    log_likelihood: LogDensity,
    precision: np.ndarray,
    seen: np.ndarray,
    rough: Gaussian,
) -> Mixtures:
    """Return mixtures over the deviations, which are fitted under a reference population.

    Args:
        log_likelihood: from deviations (unit, draw, size) to values (unit, draw).
        precision: of the reference.
        seen: (unit, draw, size), where the chains have been.
        rough: each unit's Gaussian approximation, which is the first component's start.
    """

    def log_density(points: np.ndarray) -> np.ndarray:
        return log_likelihood(points) - dot(points @ precision, points) / 2

    means, covariances, masses = _placed(rng, log_density, precision, seen, rough)
    for _ in range(ROUNDS):
        means, covariances, masses = _refined(rng, log_density, means, covariances, masses)
    return Mixtures.of(means, covariances, masses)


def _placed(
    rng: np.random.Generator, log_density: LogDensity, precision: np.ndarray, seen: np.ndarray, rough: Gaussian
) -> Components:
    """Each component in turn goes where the earlier ones fall furthest short, as in Raftery and Bao (2010)."""
    (units, _, size), everyone = seen.shape, np.arange(len(seen))
    found = [(rough.mean, rough.root.mT @ rough.root, np.zeros(units))]
    points, heights = seen, log_density(seen)
    lowest = np.quantile(heights, 0.02, axis=1, keepdims=True) - 1

    def log_terms(components: list[Components], at: np.ndarray) -> np.ndarray:
        means, covariances, masses = (np.stack(part, axis=1) for part in zip(*components, strict=True))
        return Mixtures.of(means, covariances, masses)._replace(log_weights=masses).log_density(at)

    found[0] = *found[0][:2], np.median(heights - log_terms(found, points), axis=1)
    covered = log_terms(found, points)
    while len(found) < COMPONENTS:
        # Draws from the newest component may lead on to a part that no chain has seen.
        mean, covariance, _ = found[-1]
        newest = Mixtures.of(mean[:, None], WIDENING * covariance[:, None], np.zeros((units, 1)))
        tried = newest.sample(rng, SCOUTS_A_DIMENSION * size)
        points, heights = np.hstack([points, tried]), np.hstack([heights, log_density(tried)])
        covered = np.hstack([covered, log_terms(found, tried)])
        worst = np.where(heights > lowest, heights - covered, -np.inf).argmax(axis=1)
        anchors, height = points[everyone, worst], heights[everyone, worst]
        mean, covariance = _local(rng, log_density, anchors, height, NEAR * rough.root.mT, precision)
        found.append((mean, covariance, height - log_terms([(mean, covariance, 0 * height)], anchors[:, None])[:, 0]))
        covered = np.logaddexp(covered, log_terms(found[-1:], points))
    means, covariances, masses = (np.stack(part, axis=1) for part in zip(*found, strict=True))
    return means, covariances, masses


def _local(
    rng: np.random.Generator,
    log_density: LogDensity,
    anchors: np.ndarray,
    heights: np.ndarray,
    colour: np.ndarray,
    precision: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """The mean and covariance of a Gaussian in the density's shape at each anchor, from a quadratic regression."""
    units, size = anchors.shape
    rows, columns = np.triu_indices(size)
    half = rng.standard_normal((len(rows) + size + 2, size))
    steps = np.vstack([half, -half])
    values = np.maximum(log_density(anchors[:, None] + steps @ colour.mT) - heights[:, None], -STEEPEST)
    coefficients = values @ np.linalg.pinv(np.hstack([steps, steps[:, rows] * steps[:, columns]])).T
    upper = np.zeros((units, size, size))
    upper[:, rows, columns] = coefficients[:, size:]
    # In coordinates where the reference population is standard normal, nothing may be wider than that.
    from_white = np.linalg.inv(np.linalg.cholesky(precision)).T
    to_steps = np.linalg.solve(colour, from_white)
    curvatures, axes = np.linalg.eigh(-to_steps.mT @ (upper + upper.mT) @ to_steps)
    roots = axes / np.sqrt(np.maximum(curvatures, WIDENING))[:, None]
    uphill = times((to_steps @ roots).mT, coefficients[:, :size])
    uphill /= np.maximum(np.sqrt(dot(uphill, uphill)), 1)[:, None]
    roots = from_white @ roots
    return anchors + times(roots, uphill), roots @ roots.mT


def _refined(
    rng: np.random.Generator, log_density: LogDensity, means: np.ndarray, covariances: np.ndarray, masses: np.ndarray
) -> Components:
    """One round of population Monte Carlo (Cappé et al., 2008)."""
    size, mixtures = means.shape[-1], Mixtures.of(means, covariances, masses)
    points = mixtures.sample(rng, max(FEWEST_POINTS, POINTS_A_DIMENSION * size))
    terms = mixtures.log_terms(points)
    log_weights = log_density(points) - _log_sum(terms, 1)
    terms += (masses - mixtures.log_weights)[..., None]
    joint = (log_weights - _log_sum(terms, 1))[:, None] + terms
    means, covariances = means.copy(), covariances.copy()
    for index in range(COMPONENTS):
        # Each component is fitted with weights of its own, so that a minor mode keeps its shape.
        own = tempered(joint[:, index], 0.3 / COMPONENTS)[0]
        trust = 1 / (1 + 3 * size * dot(own, own))[:, None]
        shift = times(points.mT, own) - means[:, index]
        gaps = points - (means[:, index] + shift / 2)[:, None]
        means[:, index] += trust * shift
        covariances[:, index] += trust[..., None] * ((gaps * own[..., None]).mT @ gaps - covariances[:, index])
    return means, covariances, _log_sum(joint, 2)


def _flattened(log_masses: np.ndarray) -> np.ndarray:
    """Log weights along the last axis that favour a minor mode, so that it is still proposed."""
    weights = np.exp((log_masses - _log_sum(log_masses, -1)[..., None]) / 2) + 0.05
    return np.log(weights / weights.sum(axis=-1, keepdims=True))


def _log_sum(logs: np.ndarray, axis: int) -> np.ndarray:
    """Like SciPy's `logsumexp` for finite numbers, in a fifth of the time."""
    top = logs.max(axis=axis, keepdims=True)
    return np.log(np.exp(logs - top).sum(axis=axis)) + top.squeeze(axis)
