"""A discrete parameter as a step function of one unconstrained coordinate.

The coordinate has a standard normal prior. Cut points divide its line into one cell for each value, and each cell holds
that value's prior probability. So a method that needs no gradient carries a discrete parameter as it does any other.
"""

import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
from numpyro.distributions import Distribution, transforms
from scipy import special

from cogfit.errors import ModelError
from cogfit.model.batching import RUN_ONCE, compiled
from cogfit.model.support import Support, unrepeated

MOST_VALUES = 4096
NEGLECTED_TAIL = 1e-12
"""A prior with no highest value, such as a Poisson, ends where this much probability is left."""


class Discrete(transforms.Transform):
    """The values of a discrete parameter, and the map onto them from its coordinate.

    Attributes:
        values: (value,), whole numbers in rising order.
        probabilities: (*shape, value), each element's prior.
        cuts: (*shape, value - 1). Value `i` has the cell from cut `i - 1` to cut `i`.
        middles: (*shape, value), the prior's median within each cell, which stands for the value as a coordinate.
    """

    def __init__(self, values: np.ndarray, probabilities: np.ndarray) -> None:
        self.values, self.probabilities = values, probabilities
        below = np.cumsum(probabilities, axis=-1) - probabilities
        above = np.cumsum(probabilities[..., ::-1], axis=-1)[..., ::-1] - probabilities
        self.cuts = _normal_quantile(below + probabilities, above)[..., :-1]
        self.middles = _normal_quantile(below + probabilities / 2, above + probabilities / 2)

    def __call__(self, coordinate: Any) -> Any:
        """Return the value in whose cell each coordinate lies."""
        # Lists take the precision of the code that meets them.
        cells = (coordinate[..., None] > jnp.array(self.cuts.tolist())).sum(axis=-1)
        return jnp.array(self.values.tolist())[cells]

    def _inverse(self, value: Any) -> Any:
        nearest = jnp.abs(jnp.asarray(value)[..., None] - jnp.array(self.values.tolist())).argmin(axis=-1)
        is_nearest = nearest[..., None] == jnp.arange(len(self.values))
        return jnp.where(is_nearest, jnp.array(self.middles.tolist()), 0.0).sum(axis=-1)

    def tree_flatten(self) -> Any:
        return (), ((), {"values": self.values, "probabilities": self.probabilities})


def is_discrete(prior: Distribution) -> bool:
    """Return whether the prior is over separate values. NumPyro loses that fact in a transformed distribution."""
    prior = unrepeated(prior)
    if type(prior) is dist.TransformedDistribution:
        return is_discrete(prior.base_dist)
    return bool(prior.support.is_discrete)


def discrete_support(prior: Distribution) -> Support:
    """Return a discrete prior's support, whose link is a `Discrete`. Raises ValueError if it cannot have one."""
    values, probabilities = _table(prior)
    possible = probabilities.reshape(-1, len(values)).any(axis=0)
    values, probabilities = values[possible], probabilities[..., possible]
    if len(values) < 2:
        raise ValueError("it has only one value. To hold a parameter at one value, use fixed= or model.fix")
    return Support(Discrete(values, probabilities), values[0].astype(float), values[-1].astype(float), corrected=False)


def as_integer(name: str, value: np.ndarray) -> np.ndarray:
    """Return a value that was given for a discrete parameter, in the type that the simulator gets."""
    if (value != np.round(value)).any():
        raise ModelError(f"{name} is discrete, so its value must be a whole number, not {value}.")
    return np.asarray(value).astype(int)


def standard_normal_density(coordinate: jax.Array) -> jax.Array:
    """Return the log prior density of a discrete parameter's coordinate."""
    return -(coordinate**2 + math.log(2 * math.pi)) / 2


def _table(prior: Distribution) -> tuple[np.ndarray, np.ndarray]:
    """The values, shaped (value,), and each element's probabilities, shaped (*shape, value)."""
    inner = unrepeated(prior)
    if inner.event_shape:
        raise ValueError("its elements limit each other, so give each a discrete prior of its own")
    values, probabilities = _transformed(inner) if type(inner) is dist.TransformedDistribution else _counted(inner)
    return values, np.broadcast_to(probabilities, (*prior.shape(), len(values)))


def _counted(prior: Distribution) -> tuple[np.ndarray, np.ndarray]:
    lowest = int(np.min(getattr(prior.support, "lower_bound", 0)))
    highest = np.max(getattr(prior.support, "upper_bound", np.inf))
    if highest < lowest:
        raise ValueError("it needs its lower bound first")
    values = lowest + np.arange(int(min(highest - lowest + 1, MOST_VALUES)))

    def probability(value: jax.Array) -> jax.Array:
        return jnp.where(prior.support.check(value), jnp.exp(prior.log_prob(value)), 0.0)

    with jax.enable_x64(True):
        found = np.asarray(compiled(jax.vmap(probability, out_axes=-1), RUN_ONCE)(values), float)
    totals = found.sum(axis=-1, keepdims=True)
    if len(values) == MOST_VALUES and (totals < 1 - 1e-5).any():
        raise ValueError(f"it has more than {MOST_VALUES:,} likely values, so give it a continuous prior")
    if not np.allclose(totals, 1, atol=1e-3) or (found < 0).any():
        raise ValueError("its probabilities do not add up to 1")
    if np.isinf(highest):
        found = np.where(np.cumsum(found[..., ::-1], axis=-1)[..., ::-1] > NEGLECTED_TAIL, found, 0.0)
    return values, found / found.sum(axis=-1, keepdims=True)


def _transformed(prior: Distribution) -> tuple[np.ndarray, np.ndarray]:
    """Such as a Poisson that is shifted to start at 1."""
    before, probabilities = _table(prior.base_dist)
    likely = probabilities.reshape(-1, len(before)).any(axis=0)
    with jax.enable_x64(True):
        column = jnp.asarray(before[likely], float)[:, None]
        after = np.asarray(transforms.ComposeTransform(prior.transforms)(column))
    if after.shape != column.shape or not np.allclose(after, after.round(), rtol=1e-6, atol=1e-6):
        raise ValueError(
            "a discrete parameter's values must be whole numbers. For others, let it be a position, and look the "
            "value up in the simulator"
        )
    values, places = np.unique(after.round().astype(int), return_inverse=True)
    return values, probabilities[..., likely] @ (places.reshape(-1, 1) == np.arange(len(values)))


def _normal_quantile(below: np.ndarray, above: np.ndarray) -> np.ndarray:
    """From the probability on each side. The smaller has the more digits."""
    tail = special.ndtri(np.clip(np.minimum(below, above), 1e-300, 0.5))
    return np.where(below < above, tail, -tail)
