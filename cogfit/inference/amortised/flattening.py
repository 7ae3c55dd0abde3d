"""The scale on which the network gives its posterior.

A point holds the logit of a uniform parameter, which bends what may be a straight relation with the data. So the
network takes such a parameter nearly as it is, with only enough of its logit added to leave the scale unbounded.
"""

from typing import Any

import numpy as np

from cogfit.model.priors import Priors
from cogfit.model.support import is_uniform

LOGIT_SHARE = 0.02
_LOGITS = np.linspace(-40, 40, 8001)


class Flattening:
    """A map of points that are shaped (count, size)."""

    def __init__(self, priors: Priors) -> None:
        self._uniform = np.zeros(priors.size, bool)
        for name, prior in priors.items():
            self._uniform[priors.coordinates(name)] = is_uniform(prior)
        self._centre, self._scale = priors.standardisation

    def forward(self, points: Any, xp: Any) -> Any:
        """`xp` is NumPy or jax.numpy."""
        return xp.where(self._uniform, _flat(points * self._scale + self._centre, xp), points)

    def inverse(self, values: np.ndarray) -> np.ndarray:
        """The points that give these values."""
        points, flat = values.copy(), self._uniform
        points[:, flat] = (np.interp(values[:, flat], _FLAT, _LOGITS) - self._centre[flat]) / self._scale[flat]
        return points


def _flat(logits: Any, xp: Any) -> Any:
    return 1.6 * (xp.tanh(logits / 2) + LOGIT_SHARE * logits)


_FLAT = _flat(_LOGITS, np)
