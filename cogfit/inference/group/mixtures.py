"""A mixture of t distributions for each person, for those whose posterior is curved or has several modes."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import special

from cogfit.inference.group.approximation import tempered
from cogfit.inference.group.gaussians import Gaussian, dot, draw_t, inverse_root, log_diagonal, log_t

COMPONENTS, ROUNDS = 5, 6
FEWEST_POINTS, POINTS_A_DIMENSION = 200, 60
WIDENING = 1.2
"""Of each component's covariance, since a proposal that is too narrow traps a chain."""


class Mixtures(NamedTuple):
    """Shaped (unit, component, ...). A component's scale matrix is the inverse of `whiten.mT @ whiten`."""

    centres: np.ndarray
    whiten: np.ndarray
    colour: np.ndarray
    log_weights: np.ndarray

    @classmethod
    def of(cls, centres: np.ndarray, covariances: np.ndarray, weights: np.ndarray) -> "Mixtures":
        """Return them with flattened weights, so that a minor mode is still proposed."""
        whiten, weights = inverse_root(WIDENING * covariances), np.sqrt(weights) + 0.1
        return cls(centres, whiten, np.linalg.inv(whiten), np.log(weights / weights.sum(axis=1, keepdims=True)))

    def sample(self, rng: np.random.Generator, count: int) -> np.ndarray:
        """Return draws shaped (unit, draw, size)."""
        units, components, size = self.centres.shape
        chosen = (self.log_weights[:, None] + rng.gumbel(size=(units, count, components))).argmax(axis=-1)
        every = self.centres[:, :, None] + draw_t(rng, (units, 1, count, size)) @ self.colour.mT
        return every[np.arange(units)[:, None], chosen, np.arange(count)]

    def log_terms(self, points: np.ndarray) -> np.ndarray:
        """Return each component's part (unit, component, draw) of the density at points, up to a constant."""
        standard = (points[:, None] - self.centres[:, :, None]) @ self.whiten.mT
        return log_t(standard) + (self.log_weights + log_diagonal(self.whiten))[..., None]

    def log_density(self, points: np.ndarray) -> np.ndarray:
        """Return the log density (unit, draw), up to a constant."""
        return np.logaddexp.reduce(self.log_terms(points), axis=1)


def fitted(
    rng: np.random.Generator, log_density: Callable[[np.ndarray], np.ndarray], seen: np.ndarray, rough: Gaussian
) -> Mixtures:
    """Return mixtures that are fitted by population Monte Carlo (Cappé et al., 2008).

    Args:
        log_density: from points (unit, draw, size) to the target's values (unit, draw).
        seen: (unit, draw, size), where the chains have been. The components start as far apart as they can among those.
        rough: each unit's Gaussian approximation, which is the first component's start and gives all their shape.
    """
    units, _, size = seen.shape
    centres, nearest = [rough.mean], np.full(seen.shape[:2], np.inf)
    for _ in range(COMPONENTS - 1):
        gaps = seen - centres[-1][:, None]
        nearest = np.minimum(nearest, dot(gaps @ rough.precision, gaps))
        # The further a draw is from every centre so far, the likelier it is to be the next.
        centres.append(seen[np.arange(units), (2 * np.log(nearest + 1e-9) + rng.gumbel(size=nearest.shape)).argmax(1)])
    means, covariances = np.stack(centres, axis=1), np.repeat((rough.root.mT @ rough.root)[:, None], COMPONENTS, axis=1)
    mixtures = Mixtures.of(means, covariances, np.full((units, COMPONENTS), 1 / COMPONENTS))
    for _ in range(ROUNDS):
        points = mixtures.sample(rng, max(FEWEST_POINTS, POINTS_A_DIMENSION * size))
        terms = mixtures.log_terms(points)
        total = np.logaddexp.reduce(terms, axis=1)
        log_weights = log_density(points) - total
        # Each component is fitted with weights of its own, so that a minor mode keeps its shape.
        joint = (log_weights - total)[:, None] + terms
        own = tempered(joint.reshape(units * COMPONENTS, -1), 0.3 / COMPONENTS)[0].reshape(joint.shape)
        shifts = own @ points - means
        gaps = points[:, None] - (means + shifts / 2)[:, :, None]
        trust = 1 / (1 + 2 * size * dot(own, own))[..., None, None]
        means = means + shifts
        covariances = trust * (gaps * own[..., None]).mT @ gaps + (1 - trust) * covariances
        mixtures = Mixtures.of(means, covariances, special.softmax(np.logaddexp.reduce(joint, axis=2), axis=1))
    return mixtures
