"""A mixture of full-covariance Gaussians. The last axis of every array counts people, which is fastest on a CPU."""

from functools import reduce
from operator import add
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

MOST_WRITTEN_OUT = 8


def contracted(first: Any, second: Any, axis: int) -> jax.Array:
    """Return `(first * second).sum(axis)`. XLA is several times quicker over a short sum that is written out."""
    shape = jnp.broadcast_shapes(first.shape, second.shape)
    if not 0 < shape[axis] <= MOST_WRITTEN_OUT:
        return jnp.sum(first * second, axis=axis)
    axis %= len(shape)
    first, second = (jnp.expand_dims(it, range(len(shape) - it.ndim)) for it in (first, second))

    def term(array: jax.Array, index: int) -> jax.Array:
        return jax.lax.index_in_dim(array, min(index, array.shape[axis] - 1), axis, keepdims=False)

    return reduce(add, (term(first, index) * term(second, index) for index in range(shape[axis])))


class Mixture(NamedTuple):
    """In a component, value i is `mean[i] + scale[i] * (z[i] + sum over j < i of shear[i, j] * z[j])`, z standard.

    So the first values' marginal is the same formula cut short. `means` and `log_scales` are shaped
    (components, size, people), and `shears` holds the rows of the lower triangle end to end.
    """

    log_weights: jax.Array
    means: jax.Array
    log_scales: jax.Array
    shears: jax.Array

    @staticmethod
    def outputs(size: int) -> int:
        """How many numbers one component takes."""
        return 1 + 2 * size + size * (size - 1) // 2

    @classmethod
    def around(cls, output: jax.Array, centre: jax.Array, log_spread: jax.Array) -> "Mixture":
        """Read a network's output, in units of an earlier estimate with this centre and log SD."""
        size = len(centre)
        parts = output.reshape(-1, cls.outputs(size), output.shape[-1])
        logits, means, log_scales, shears = jnp.split(parts, [1, 1 + size, 1 + 2 * size], axis=1)
        log_scales = jnp.clip(log_spread + log_scales, -10.0, 2.0)
        return cls(jax.nn.log_softmax(logits[:, 0], axis=0), centre + jnp.exp(log_spread) * means, log_scales, shears)

    def log_density(self, points: jax.Array) -> jax.Array:
        """The log density of points shaped (size, people), or the marginal density of their first values."""
        size = len(points)
        scaled = (points - self.means[:, :size]) * jnp.exp(-self.log_scales[:, :size])
        total = self.log_weights
        normals: list[jax.Array] = []
        for i in range(size):
            normals.append(
                scaled[:, i] - contracted(self._row(i), jnp.stack(normals, axis=1), axis=1) if i else scaled[:, 0]
            )
            total = total - normals[i] ** 2 / 2 - self.log_scales[:, i] - np.log(2 * np.pi).item() / 2
        return jax.nn.logsumexp(total, axis=0)

    def sample(self, uniform: jax.Array, normals: jax.Array) -> jax.Array:
        """A draw for each person, from one uniform number and `size` standard normal ones."""
        draws = self._draws(normals)
        chosen, passed = draws[0], jnp.exp(self.log_weights[0])
        for draw, log_weight in zip(draws[1:], self.log_weights[1:], strict=True):
            chosen, passed = jnp.where(uniform >= passed, draw, chosen), passed + jnp.exp(log_weight)
        return chosen

    def moments(self) -> tuple[jax.Array, jax.Array]:
        """Each value's mean and log SD."""
        weights = jnp.exp(self.log_weights)[:, None]
        centre = (weights * self.means).sum(axis=0)
        widening = jnp.stack([1 + (self._row(i) ** 2).sum(axis=1) for i in range(len(centre))], axis=1)
        variance = (weights * (jnp.exp(2 * self.log_scales) * widening + (self.means - centre) ** 2)).sum(axis=0)
        return centre, jnp.log(variance) / 2

    def entropy(self, normals: jax.Array) -> jax.Array:
        """An unbiased estimate of the first values' entropy, from as many standard normal numbers.

        It is exact for one Gaussian, and with the same numbers its errors for two like mixtures nearly cancel.
        """
        densities = jax.vmap(self.log_density)(self._draws(normals))
        return (1 - normals**2).sum(axis=0) / 2 - (jnp.exp(self.log_weights) * densities).sum(axis=0)

    def factors(self) -> jax.Array:
        """Each component's Cholesky factor, shaped (components, size, size, people)."""
        components, size, people = self.means.shape
        rows = [jnp.zeros((components, 0, size, people), self.means.dtype)]
        for i in range(size):
            rest = np.eye(size - i, 1, dtype=np.float32) + jnp.zeros((components, 1, people), self.means.dtype)
            rows.append(jnp.concatenate([self._row(i), rest], axis=1)[:, None])
        return jnp.concatenate(rows, axis=1) * jnp.exp(self.log_scales)[:, :, None]

    def _draws(self, normals: jax.Array) -> jax.Array:
        """A draw of the first values from each component."""
        size = len(normals)
        sheared = [normals[i] + contracted(self._row(i), normals[:i], axis=1) for i in range(size)]
        return self.means[:, :size] + jnp.exp(self.log_scales[:, :size]) * jnp.stack(sheared, axis=1)

    def _row(self, i: int) -> jax.Array:
        return self.shears[:, i * (i - 1) // 2 : i * (i + 1) // 2]
