"""A posterior that is written in units of itself, so that it holds a thin ridge as easily as a ball.

The last axis of every array counts people, and the matrices are small, so their algebra is written out.
"""

from typing import Annotated, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from cogfit.learning.mixture import Mixture, contracted

WIDEST, NARROWEST, FARTHEST = 3.0, 2e-5, 30.0
"""Limits on a frame, in prior SDs. The second is near the precision of 32 bits."""

Each = Annotated[jax.Array, "people"]
Vector = Annotated[jax.Array, "numbers people"]
Matrix = Annotated[jax.Array, "numbers numbers people"]


class Frame(NamedTuple):
    """Whitened coordinates: the numbers are `centre + factor @ whitened`, and `factor` is lower triangular."""

    centre: Vector
    factor: Matrix

    @classmethod
    def of_the_prior(cls, size: int, people: int) -> "Frame":
        """Return the frame in which whitened coordinates are the numbers themselves."""
        return cls(jnp.zeros((size, people)), jnp.zeros((size, size, people)) + _identity(size))

    @property
    def spread(self) -> Vector:
        """Each number's SD, if the whitened coordinates are standard."""
        return jnp.sqrt(contracted(self.factor, self.factor, axis=1))

    def numbers(self, whitened: Vector) -> Vector:
        """Return the numbers at these whitened coordinates."""
        return self.centre + contracted(self.factor, whitened, axis=1)

    def whitened(self, numbers: Vector) -> Vector:
        """Return the inverse of `numbers`, for all of them or for the first few."""
        size = len(numbers)
        left, rows = numbers - self.centre[:size], [numbers[:0]]
        for column in range(size):
            rows.append(left[:1] / self.factor[column, column])
            left = left[1:] - self.factor[column + 1 : size, column] * rows[-1]
        return jnp.concatenate(rows)

    def log_volume(self, first: int) -> Each:
        """Return the log determinant for the first few numbers."""
        return sum((jnp.log(self.factor[i, i]) for i in range(first)), jnp.zeros(self.centre.shape[-1]))

    def then(self, inner: "Frame") -> "Frame":
        """Return the frame that `inner` is, when it is given in this one's whitened coordinates."""
        return Frame(self.numbers(inner.centre), contracted(self.factor[:, :, None], inner.factor, axis=1))

    def measured(self, shift: Vector, slope: Vector) -> "Frame":
        """Return the frame after a Kalman update: it moves by `shift`, and its precision gains slope x slope."""
        size = len(slope)
        later = np.triu(np.ones((size, size), np.float32), 1)[:, :, None]
        after = 1 + contracted(later, slope**2, axis=1)
        up_to = after + slope**2
        below = -slope[:, None] * (slope * jax.lax.rsqrt(after * up_to)) * later.transpose(1, 0, 2)
        return self.then(Frame(shift, below + _identity(size) * jnp.sqrt(after / up_to)))

    def limited(self) -> "Frame":
        """Return it within limits that only an untrained network would pass."""
        factor = self.factor * jnp.minimum(1.0, WIDEST / self.spread)[:, None]
        factor = jnp.where(_identity(len(factor)), jnp.maximum(factor, NARROWEST), factor)
        return Frame(jnp.clip(self.centre, -FARTHEST, FARTHEST), factor)


class Posterior(NamedTuple):
    """A probability for each cell of the discrete parameters, and within it a mixture of Gaussians for the numbers.

    Attributes:
        frame: the coordinates of the mixture.
        mixture: its weights are summed over the cells, which share its components.
        log_joint: the probability of each cell and component.
    """

    frame: Frame
    mixture: Mixture
    log_joint: Annotated[jax.Array, "cells components people"]

    @property
    def log_cells(self) -> Annotated[jax.Array, "cells people"]:
        """Each cell's log probability."""
        return jax.nn.logsumexp(self.log_joint, axis=1)

    def log_density(self, numbers: Vector, cells: Annotated[jax.Array, "cells people"]) -> Each:
        """Return the log density of all the numbers, or of the first few, together with any of the marked cells."""
        mixture = self.mixture
        if len(cells) > 1:
            weights = jax.nn.logsumexp(jnp.where(cells[:, None], self.log_joint, -1e30), axis=0)
            mixture = mixture._replace(log_weights=weights)
        return mixture.log_density(self.frame.whitened(numbers)) - self.frame.log_volume(len(numbers))

    def sample(self, uniform: Each, normals: Vector) -> tuple[Vector, Each]:
        """Return a draw of the numbers and the cell."""
        cells, components, people = self.log_joint.shape
        place = drawn(jnp.exp(self.log_joint).reshape(cells * components, people), uniform)
        cell, component = jnp.divmod(place, components)
        draws = contracted(self.mixture.factors(), normals, axis=2) + self.mixture.means
        chosen = contracted(jnp.arange(components)[:, None, None] == component, draws, axis=0)
        return self.frame.numbers(chosen), cell

    def entropy(self, normals: Vector) -> Each:
        """Return an unbiased estimate of the entropy of the first numbers, from as many standard normal ones."""
        if not len(normals):
            return jnp.zeros(normals.shape[-1])
        return self.mixture.entropy(normals) + self.frame.log_volume(len(normals))

    def moments(self) -> Frame:
        """Return the mixture's mean, and the Cholesky factor of its covariance, in the coordinates of `frame`."""
        weights, factors = jnp.exp(self.mixture.log_weights)[:, None], self.mixture.factors()
        centre = contracted(weights, self.mixture.means, axis=0)
        offsets = self.mixture.means - centre
        within = contracted(factors[:, :, None], factors[:, None], axis=3)
        covariance = contracted(weights[:, None], within + offsets[:, :, None] * offsets[:, None], axis=0)
        return Frame(centre, _cholesky(covariance))


def drawn(chances: Annotated[jax.Array, "options people"], uniform: Each) -> Each:
    """Return the option that each uniform number picks."""
    earlier = np.tril(np.ones((len(chances) - 1, len(chances)), np.float32))[:, :, None]
    return (uniform >= contracted(earlier, chances, axis=1)).sum(axis=0)


def _identity(size: int) -> np.ndarray:
    return np.eye(size, dtype=np.float32)[:, :, None]


def _cholesky(matrix: Matrix) -> Matrix:
    size, columns = len(matrix), [matrix[:, :0]]
    matrix = matrix * (1 + 1e-4 * _identity(size))
    for index in range(size):
        column = matrix[:, index] * jax.lax.rsqrt(jnp.maximum(matrix[index, index], 1e-10))
        column = jnp.where(np.arange(size)[:, None] >= index, column, 0.0)
        matrix = matrix - column[:, None] * column
        columns.append(column[:, None])
    return jnp.concatenate(columns, axis=1)
