"""The prior of a population's covariance, and the unconstrained coordinates in which it is sampled.

Each SD is half-normal. The correlation matrix is independent of them, and every correlation in it is uniform from -1 to
1 (Barnard, McCulloch and Meng, 2000). It is that of an inverse Wishart matrix with one degree of freedom more than its
size, which is what makes a Gibbs step possible.
"""

import numpy as np

from cogfit.inference.group.gaussians import chance, dot, inverse_root, pick

WIDEST = 30.0
"""No coordinate goes past this, where a matrix could no longer be inverted."""


class Covariance:
    """Coordinates hold the log SDs, and then one number for each pair that may be correlated.

    Row k of the correlation matrix's Cholesky factor is (sinh x1, ..., sinh x(k-1), 1), scaled to unit length. For two
    effects that is Fisher's z.

    Args:
        blocks: a label for each effect. Those with different labels are uncorrelated.
        spread: the scale of each SD's prior.
    """

    def __init__(self, blocks: np.ndarray, spread: float) -> None:
        self.size, self.spread = len(blocks), spread
        self.together = (blocks[:, None] == blocks).astype(float)
        self.rows, self.columns = np.nonzero(np.tril(self.together, -1))
        self.degrees = self.together.sum(axis=1) + 1

    def root(self, coordinates: np.ndarray) -> np.ndarray:
        """Return the lower Cholesky factor (..., size, size), from coordinates along the last axis."""
        coordinates = np.fmin(np.fmax(coordinates, -WIDEST), WIDEST)
        rows = np.zeros((*coordinates.shape[:-1], self.size, self.size)) + np.eye(self.size)
        rows[..., self.rows, self.columns] = np.sinh(coordinates[..., self.size :])
        return rows * (np.exp(coordinates[..., : self.size]) / np.sqrt(dot(rows, rows)))[..., None]

    def coordinates(self, root: np.ndarray) -> np.ndarray:
        """Return the inverse of `root`."""
        pairs = np.arcsinh(root[..., self.rows, self.columns] / root[..., self.rows, self.rows])
        return np.concatenate([np.log(dot(root, root)) / 2, pairs], axis=-1)

    def log_prior(self, coordinates: np.ndarray, root: np.ndarray, precision: np.ndarray) -> np.ndarray:
        """Return the log density of the coordinates, up to a constant."""
        logs, pairs = coordinates[..., : self.size], coordinates[..., self.size :]
        diagonals = np.diagonal(root, axis1=-2, axis2=-1) ** 2 * np.diagonal(precision, axis1=-2, axis2=-1)
        density = (log_sd_density(np.exp(logs), self.spread) - self.degrees / 2 * np.log(diagonals)).sum(axis=-1)
        return np.where((abs(coordinates) < WIDEST).all(axis=-1), density + np.log(np.cosh(pairs)).sum(-1), -np.inf)

    def gradient(
        self, coordinates: np.ndarray, root: np.ndarray, inverse: np.ndarray, scatter: np.ndarray, count: int
    ) -> np.ndarray:
        """Return the gradient of the log prior plus the log density of `count` effects whose outer products sum so.

        `inverse` is that of `root`.
        """
        precision, diagonal = inverse.mT @ inverse, np.arange(self.size)
        scatter = scatter.copy()
        scatter[..., diagonal, diagonal] += self.degrees / precision[..., diagonal, diagonal]
        by_root = precision @ scatter @ inverse.mT
        by_root[..., diagonal, diagonal] -= (count + self.degrees) / root[..., diagonal, diagonal]
        variances, along = dot(root, root), dot(by_root, root)
        across = (by_root - root * (along / variances)[..., None])[..., self.rows, self.columns]
        pairs = coordinates[..., self.size :]
        by_pair = across * root[..., self.rows, self.rows] * np.cosh(pairs) + np.tanh(pairs)
        return np.concatenate([along + 1 - variances / self.spread**2, by_pair], axis=-1)

    def given(
        self, rng: np.random.Generator, root: np.ndarray, precision: np.ndarray, effects: np.ndarray
    ) -> np.ndarray:
        """Return each chain's next root, given its effects shaped (chain, unit, size).

        With one auxiliary scale for each effect the conditional is inverse Wishart, but for the prior of the SDs. A
        Metropolis step for each block makes up for that.
        """
        chains, count, size = effects.shape
        diagonal = np.arange(size)
        scale = self.together * (effects.mT @ effects)
        scale[:, diagonal, diagonal] += rng.chisquare(self.degrees, (chains, size)) / precision[:, diagonal, diagonal]
        proposed = np.tril(np.linalg.inv(self._bartlett(rng, chains, count) @ inverse_root(scale)))
        new_sds, sds = np.sqrt(dot(proposed, proposed)), np.sqrt(dot(root, root))
        gains = log_sd_density(new_sds, self.spread) - log_sd_density(sds, self.spread)
        first_of_block = self.together.argmax(axis=1)
        accepted = rng.random((chains, size)) < chance(np.fmax(gains, -1e9) @ self.together)
        return pick(accepted[:, first_of_block], proposed, root)

    def draw_correlation(self, rng: np.random.Generator) -> np.ndarray:
        """Return the Cholesky factor of a correlation matrix from the prior."""
        root = np.linalg.inv(self._bartlett(rng, 1, 0)[0])
        return root / np.sqrt(dot(root, root))[:, None]

    def _bartlett(self, rng: np.random.Generator, draws: int, count: int) -> np.ndarray:
        """Factors of Wishart draws, in reverse order, so that their inverses' Cholesky factors are their inverses."""
        diagonal, later = np.arange(self.size), np.triu(self.together, 1).sum(axis=1)
        factors = np.tril(self.together, -1) * rng.standard_normal((draws, self.size, self.size))
        factors[:, diagonal, diagonal] = np.sqrt(rng.chisquare(self.degrees + count - later, (draws, self.size)))
        return factors


def log_sd_density(sds: np.ndarray, spread: float) -> np.ndarray:
    """Return the log prior density of each log SD, where the SD is half-normal."""
    return np.log(sds) - (sds / spread) ** 2 / 2
