"""`Trend`: the regression of statistics on the parameters, which a network then has only to correct."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

RIDGES = (3.0, 0.03)
"""Penalties on the curves' coefficients, in simulations' worth of information."""
LEAST_GAIN = 0.05
"""A more flexible regression must raise the held-out log density by this much."""

Curves = Callable[[np.ndarray], np.ndarray]


@dataclass(frozen=True)
class Trend:
    """A linear regression, with terms for `curves` of the inputs if held-out simulations favour those.

    Attributes:
        slopes: (term, statistic), with the intercept last.
        whitening: (statistic, statistic), which gives the residuals unit covariance.
    """

    curves: Curves | None
    slopes: np.ndarray
    whitening: np.ndarray

    @classmethod
    def fitted(cls, inputs: np.ndarray, curves: Curves, statistics: np.ndarray, held_out: np.ndarray) -> "Trend":
        """Return the simplest regression that no other clearly beats on the `held_out` rows."""
        best, record = None, -np.inf
        for used, ridge in [(None, 0.0), *((curves, ridge) for ridge in RIDGES)]:
            terms = _terms(inputs, used)
            penalties = np.full(terms.shape[1], 0.01)
            penalties[inputs.shape[1] : -1] = ridge
            rows = terms[~held_out]
            slopes = np.linalg.solve(rows.T @ rows + np.diag(penalties), rows.T @ statistics[~held_out])
            errors = statistics - terms @ slopes
            noise = errors.T @ errors / len(errors) + 1e-12 * np.eye(statistics.shape[1])
            whitening = np.linalg.inv(np.linalg.cholesky(noise)).T
            score = np.log(np.diag(whitening)).sum() - 0.5 * ((errors[held_out] @ whitening) ** 2).sum(axis=1).mean()
            if best is None or score > record + LEAST_GAIN:
                best, record = cls(used, slopes, whitening), score
        assert best
        return best

    def expected(self, inputs: np.ndarray) -> np.ndarray:
        """Return the whitened statistics' expected values, shaped (point, statistic)."""
        return _terms(inputs, self.curves) @ (self.slopes @ self.whitening)


def _terms(inputs: np.ndarray, curves: Curves | None) -> np.ndarray:
    return np.column_stack([inputs, *([curves(inputs)] if curves else []), np.ones(len(inputs))])
