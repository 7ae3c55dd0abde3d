"""A pool of scored points for each person, among which they can move with no further evaluation of the likelihood.

Where people's data say little, the population can move only a short way until they have followed it. Within a pool the
two take many turns for the cost of one. It is an ensemble step as in Neal (2011), and is exact because the points come
from a distribution that does not depend on the chain's own population.
"""

import numpy as np

from cogfit.inference.group.level import Level, Score, log_normal
from cogfit.inference.protocol import CHAINS


class Pool:
    """Each unit's present point in each chain, and `count` new ones from its mixture."""

    def __init__(self, level: Level, rng: np.random.Generator, origins: np.ndarray, score: Score, count: int) -> None:
        """`origins` are where the rest of the model puts the units, in the coordinates of their deviations."""
        units, size = level.deviations.shape[1:]
        # The present point comes first, so that a unit whose weights cannot be computed stays there.
        every = np.hstack([(origins + level.deviations).swapaxes(0, 1), level.mixtures.sample(rng, count * CHAINS)])
        log_proposal = level.mixtures.log_density(every).T.reshape(count + 1, CHAINS, units)
        points = every.swapaxes(0, 1).reshape(count + 1, CHAINS, units, size)
        scores = np.concatenate([level.scores[None], score(points[1:] - origins, level.kinds)])
        self._level = level
        # From here on they are shaped (chain, point, unit, ...).
        self._points, self._scores, self._log_weights = (
            np.ascontiguousarray(it.swapaxes(0, 1)) for it in (points, scores, scores - log_proposal)
        )

    def choose(self, rng: np.random.Generator, origins: np.ndarray) -> None:
        """Put each unit at one of its points, by its probability under the population as it now is."""
        level, deviations = self._level, self._points - origins[:, None]
        flat = deviations.reshape(CHAINS, -1, deviations.shape[-1])
        log_weights = self._log_weights + log_normal(flat, level.precision).reshape(self._scores.shape)
        edges = np.exp(log_weights - log_weights.max(axis=1, keepdims=True)).cumsum(axis=1)
        chains, units = np.indices(level.scores.shape)
        chosen = chains, (rng.random(edges[:, -1:].shape) * edges[:, -1:] > edges[:, :-1]).sum(axis=1), units
        level.deviations, level.scores = deviations[chosen], self._scores[chosen]
