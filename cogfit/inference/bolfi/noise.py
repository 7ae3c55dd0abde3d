"""Making summaries nearly Gaussian, and estimating their noise from few residuals."""

from dataclasses import dataclass

import numpy as np
from scipy import stats

FOLDS = 5
THRESHOLDS = np.array([3.5, 2.0, 0.0])
"""A correlation is taken to be zero if it is under so many standard errors."""
SHRINKAGES = np.array([0.002, 0.01, 0.03, 0.1, 0.25, 0.5, 1.0])


@dataclass(frozen=True)
class Warp:
    """A rising transform of each summary that steadies its noise across the prior.

    A proportion takes the arcsine of its root. Anything else takes arcsinh((value - centre) / scale): a
    logarithm for a skewed positive summary, and otherwise a line near the observed value with tamed tails.
    """

    proportion: np.ndarray
    centre: np.ndarray
    scale: np.ndarray

    @classmethod
    def choose(cls, simulated: np.ndarray, observed: np.ndarray, stated_sd: np.ndarray, discrete: np.ndarray) -> "Warp":
        """Choose from simulations across the prior. A summary with a stated error stays on its own scale."""
        both = np.vstack([simulated, observed])
        free = stated_sd == 0
        proportion = free & discrete & (both.min(axis=0) >= 0) & (both.max(axis=0) <= 1)
        low, high = np.quantile(simulated, [0.25, 0.75], axis=0)
        scale = np.maximum(3 * np.where(high > low, high - low, np.ptp(both, axis=0)), 10 * stated_sd)
        logged = np.zeros(len(observed), bool)
        for index in np.flatnonzero(free & (both.min(axis=0) > 0) & (high - low > 1e-6 * high)):
            logged[index] = abs(stats.skew(np.log(simulated[:, index]))) < abs(stats.skew(simulated[:, index]))
        return cls(
            proportion,
            np.where(logged, 0.0, observed),
            np.where(logged, both.min(axis=0) / 4, np.where(scale > 0, scale, 1.0)),
        )

    def __call__(self, values: np.ndarray) -> np.ndarray:
        """The transformed summaries."""
        inside = np.clip(values, 0, 1)
        return np.where(
            self.proportion,
            np.arcsin(np.sqrt(inside)) + values - inside,
            np.arcsinh((values - self.centre) / self.scale),
        )

    def slope(self, observed: np.ndarray) -> np.ndarray:
        """The derivative at the observed values, for the summaries that have a stated error."""
        return 1 / np.hypot(self.scale, observed - self.centre)


def correlation_of(residuals: np.ndarray, weights: np.ndarray, floor: np.ndarray) -> np.ndarray:
    """Weighted correlations, shrunk as cross-validation prefers. Variation below `floor` counts for little.

    Most of the correlations among many summaries are really zero, and chance ones would pass for information.
    """
    weights = weights / weights.sum()
    variance = np.maximum(weights @ residuals**2, floor**2)
    standard = residuals / np.sqrt(variance)
    error = np.sqrt(weights @ weights)

    def off_diagonals(rows: np.ndarray) -> np.ndarray:
        """Those of these rows' correlation matrix, for each threshold."""
        part = standard[rows] * np.sqrt(weights[rows] / weights[rows].sum())[:, None]
        part /= np.sqrt(np.maximum((part**2).sum(axis=0), np.maximum(floor**2 / variance, 1e-12)))
        matrix = part.T @ part
        np.fill_diagonal(matrix, 0.0)
        return matrix * (abs(matrix) > THRESHOLDS[:, None, None] * error)

    # Shrinking keeps the eigenvectors, so one decomposition serves every amount. Losses are (threshold, shrinkage).
    kept, fold = 1 - SHRINKAGES[:, None], np.arange(len(weights)) % FOLDS
    whole = off_diagonals(fold >= 0)
    lowest = (1 + kept * np.linalg.eigvalsh(whole)[:, None]).min(axis=-1)
    losses = np.where(lowest > SHRINKAGES / 2, 0.0, np.inf)
    for held in (fold == index for index in range(FOLDS)):
        values, vectors = np.linalg.eigh(off_diagonals(~held))
        variances = 1 + kept * values[:, None]
        losses[variances.min(axis=-1) <= 1e-12] = np.inf
        variances, squares = np.maximum(variances, 1e-12), weights[held] @ (standard[held] @ vectors) ** 2
        losses += (squares[:, None] / variances + weights[held].sum() * np.log(variances)).sum(axis=-1)
    threshold, shrinkage = np.unravel_index(losses.argmin(), losses.shape)
    return np.eye(len(floor)) + kept[shrinkage] * whole[threshold]
