"""Finding the summaries that no parameter set can match, so that they do not drag the others."""

from collections.abc import Callable

import numpy as np
from scipy import linalg, optimize, stats

FALSE_ALARMS, FALSE_ALARMS_OF_A_SUSPECT = 0.001, 0.05
SUSPECTS = 6
MOST_ROUNDS = 12
EQUALLY_GOOD = 4.0
REACH = 6.0


def variance_inflation(
    residuals: Callable[[np.ndarray], np.ndarray],
    covariance: np.ndarray,
    candidates: np.ndarray,
    usual: float,
    measures: np.ndarray,
) -> np.ndarray:
    """Extra variance for each summary: none if the model can match them all, to within their noise.

    `residuals` gives predicted less observed summaries at points, and `usual` is the worst match that the
    model's own simulations have shown. While the best match is too poor, the summary
    whose removal helps most gets as much variance as it takes to reconcile it with the rest. Where blaming
    another would do as well, both do, so the posterior spans the two explanations and does not pick one.
    `measures` names what each summary measures. One that is missed in one condition is suspect in the others, so
    those are blamed too on far less evidence.
    """
    count = len(covariance)
    inflation, at_candidates = np.zeros(count), residuals(candidates)

    def best_match(variance: np.ndarray, used: np.ndarray) -> tuple[float, np.ndarray]:
        if not used.any():
            return 0.0, at_candidates[np.argmin(abs(at_candidates[:, 0]))]
        root = np.linalg.cholesky(variance[np.ix_(used, used)])

        def whitened(rows: np.ndarray) -> np.ndarray:
            return linalg.solve_triangular(root, rows[:, used].T, lower=True)

        def jacobian(point: np.ndarray) -> np.ndarray:
            steps = 1e-4 * np.eye(len(point))
            return whitened(residuals(point + steps) - residuals(point - steps)) / 2e-4

        start = np.clip(candidates[np.argmin((whitened(at_candidates) ** 2).sum(axis=0))], -REACH, REACH)
        found = optimize.least_squares(
            lambda point: whitened(residuals(point[None]))[:, 0],
            start,
            jacobian,
            (-REACH, REACH),
            max_nfev=15,
            ftol=1e-3,
        )
        return 2 * found.cost, residuals(found.x[None])[0]

    allowed = max(usual, stats.chi2.isf(FALSE_ALARMS, count))
    if (np.linalg.solve(covariance, at_candidates.T) * at_candidates.T).sum(axis=0).min() < allowed:
        return inflation
    for _ in range(MOST_ROUNDS):
        variance = covariance + np.diag(inflation)
        misfit, residual = best_match(variance, np.ones(count, bool))
        if misfit < allowed:
            break
        precision = np.linalg.inv(variance)
        rows = np.vstack([at_candidates, residual])
        weighted = rows @ precision
        without = ((weighted * rows).sum(axis=1, keepdims=True) - weighted**2 / np.diag(precision)).min(axis=0)
        trials = {
            int(index): best_match(variance, np.arange(count) != index) for index in np.argsort(without)[:SUSPECTS]
        }
        lowest = min(left for left, _ in trials.values())
        blamed = {index: found[index] for index, (left, found) in trials.items() if left <= lowest + EQUALLY_GOOD}
        for alike in (measures == measure for measure in np.unique(measures[list(blamed)])):
            if 1 < alike.sum() < count:
                left, found = best_match(variance, ~alike)
                if lowest - left > stats.chi2.isf(FALSE_ALARMS_OF_A_SUSPECT, alike.sum() - 1):
                    blamed |= {int(index): found[index] for index in np.flatnonzero(alike)}
        for index, shortfall in blamed.items():
            inflation[index] += max(shortfall**2, variance[index, index])
    return inflation
