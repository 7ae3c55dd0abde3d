"""Many small Gaussians at once, and the Metropolis proposals that are made from them."""

from contextlib import suppress
from typing import NamedTuple

import numpy as np

DEGREES = 12
"""Of the t distributions that stand in for Gaussians in proposals, so that no tail traps a chain."""
FEW_NUMBERS = 2500


def times(matrices: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    """Return each matrix (..., rows, columns) times its vector (..., columns)."""
    return np.einsum("...ij,...j->...i", matrices, vectors)


def dot(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return inner products along the last axis."""
    return np.vecdot(first, second)


def log_diagonal(matrices: np.ndarray) -> np.ndarray:
    """Return the log determinant of each triangular matrix."""
    return np.log(np.diagonal(matrices, axis1=-2, axis2=-1)).sum(axis=-1)


def inverse_root(matrices: np.ndarray) -> np.ndarray:
    """Return the inverse of each matrix's lower Cholesky factor, with NaN for one that has none.

    LAPACK takes the matrices one at a time, which for thousands of small ones is several times as slow.
    """
    if matrices.size <= FEW_NUMBERS:
        with suppress(np.linalg.LinAlgError):
            return np.linalg.inv(np.linalg.cholesky(matrices).mT).mT
    work = np.moveaxis(matrices, (-2, -1), (0, 1)).copy()
    inverse = np.zeros_like(work)
    for row in range(len(work)):
        pivot = 1 / np.sqrt(work[row, row])
        column = work[row + 1 :, row] * pivot
        inverse[row, :row] *= pivot
        inverse[row, row] = pivot
        inverse[row + 1 :, : row + 1] -= column[:, None] * inverse[row, : row + 1]
        work[row + 1 :, row + 1 :] -= column[:, None] * column
    return np.ascontiguousarray(np.moveaxis(inverse, (0, 1), (-2, -1)))


class Gaussian(NamedTuple):
    """Normal distributions along any leading axes. The covariance is `root.mT @ root`."""

    precision: np.ndarray
    root: np.ndarray
    mean: np.ndarray

    @classmethod
    def of(cls, precision: np.ndarray, natural: np.ndarray) -> "Gaussian":
        """Return the one whose log density is `natural @ x - x @ precision @ x / 2`, up to a constant."""
        root = inverse_root(precision)
        return cls(precision, root, times(root.mT, times(root, natural)))

    @property
    def log_volume(self) -> np.ndarray:
        """The log Jacobian of `place`."""
        return log_diagonal(self.root)

    def place(self, standard: np.ndarray) -> np.ndarray:
        """Return the values that standard normal ones stand for."""
        return self.mean + times(self.root.mT, standard)

    def standardise(self, values: np.ndarray) -> np.ndarray:
        """Return the inverse of `place`."""
        return times(self.root, times(self.precision, values - self.mean))


def log_t(standard: np.ndarray) -> np.ndarray:
    """Return the log density of the standard multivariate t distribution, up to a constant."""
    return log_t_at(dot(standard, standard), standard.shape[-1])


def log_t_at(squared_distance: np.ndarray, size: int) -> np.ndarray:
    """Return `log_t` at this squared distance from the centre, in so many dimensions."""
    return -(DEGREES + size) / 2 * np.log1p(squared_distance / DEGREES)


def draw_t(rng: np.random.Generator, shape: tuple[int, ...]) -> np.ndarray:
    """Return draws from the distribution of `log_t`, each along the last axis."""
    return rng.standard_normal(shape) * np.sqrt(DEGREES / rng.chisquare(DEGREES, (*shape[:-1], 1)))


def step_t(rng: np.random.Generator, standard: np.ndarray, step: np.ndarray | float) -> np.ndarray:
    """Return a Crank-Nicolson proposal that is reversible for `log_t`. A `step` of 1 is nearly independent."""
    variance = (DEGREES + dot(standard, standard)) / rng.chisquare(DEGREES + standard.shape[-1], standard.shape[:-1])
    noise = np.sqrt(variance)[..., None] * rng.standard_normal(standard.shape)
    return np.sqrt(1 - step**2) * standard + step * noise


def chance(log_ratio: np.ndarray) -> np.ndarray:
    """Return Metropolis's probability of accepting. A proposal that could not be computed has none."""
    return np.exp(np.where(log_ratio > -700, np.minimum(log_ratio, 0), -np.inf))


def pick(accepted: np.ndarray, proposed: np.ndarray, current: np.ndarray) -> np.ndarray:
    """Return the proposed values where they were accepted, which is said along the first axes."""
    return np.where(accepted.reshape(accepted.shape + (1,) * (current.ndim - accepted.ndim)), proposed, current)
