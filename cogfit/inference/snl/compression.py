"""Many statistics of a data set, reduced to the few that say most about the parameters.

They are the canonical variates of the statistics against functions of the parameters (Fearnhead and Prangle, 2012).
A simulation's own parameters never enter its reduced statistics, or the posterior would be too narrow.

In every array of statistics, the last row is the observed data's.
"""

from typing import Any, NamedTuple

import numpy as np

from cogfit.inference.snl.inputs import products, tamed, waves
from cogfit.inference.snl.terms import skewness
from cogfit.learning.encoding import centre_and_scale

RIDGES = np.array([1e-5, 1e-4, 1e-3, 1e-2, 0.1, 0.4])
STRONG, LEAST_CURVED = 0.7, 0.3
"""A close correlation with the parameters, and the least with a curve of them that is worth a reduced statistic."""
MOST_CURVED = 4
"""How many reduced statistics there may be beyond one for each parameter."""
BLUR, WAVES, MOST_INTERACTING = 0.15, 40, 12
BEYOND = 1.5
"""The observed data are out of the model's reach if their squared distance is so many times any simulation's."""


class Targets(NamedTuple):
    """Orthonormal functions of the parameters over the `fitted` rows, shaped (fitted row, function).

    Attributes:
        most: how many reduced statistics there may be.
    """

    fitted: np.ndarray
    linear: np.ndarray
    curved: np.ndarray
    most: int

    @classmethod
    def of(cls, fitted: np.ndarray, main: np.ndarray, curves: np.ndarray) -> "Targets":
        """Return the targets for parameters and their curves, which are given for every simulation."""
        linear, most = _orthonormal(main[fitted]), main.shape[1] + min(main.shape[1], MOST_CURVED)
        curves = curves[fitted, : len(fitted) // 12]
        return cls(fitted, linear, _orthonormal(curves - linear @ (linear.T @ curves) / len(linear)), most)

    def residuals(self, values: np.ndarray) -> np.ndarray:
        """Return what the functions leave unexplained of each column, in the fitted rows."""
        centred, functions = (
            values[self.fitted] - values[self.fitted].mean(axis=0),
            np.hstack([self.linear, self.curved]),
        )
        return centred - functions @ (functions.T @ centred) / len(centred)


class Directions(NamedTuple):
    """The combinations of some statistics that best predict the parameters, by ridge regression.

    Data set i has `slopes - outer(own_slopes[i], own_errors[i])`, which are the slopes had it been left out.

    Attributes:
        slopes: (statistic, direction).
        own_slopes: (data set, statistic).
        own_errors: (data set, direction), which are 0 for one that was not fitted.
    """

    slopes: np.ndarray
    own_slopes: np.ndarray
    own_errors: np.ndarray

    @classmethod
    def of(cls, statistics: np.ndarray, targets: Targets) -> "Directions":
        """Return the directions for statistics shaped (data set, statistic)."""
        fitted, count = statistics[targets.fitted], len(targets.fitted)
        scale = fitted.std(axis=0)
        scale = np.maximum(scale, 1e-3 * scale.max() + 1e-20)
        standard = (fitted - fitted.mean(axis=0)) / scale
        variances, axes = np.linalg.eigh((standard.T @ standard).astype(float) / count)
        variances, axes = np.maximum(variances, 0), axes.astype(statistics.dtype)
        rotated = standard @ axes
        gains = 1 / (variances + _best_ridge(rotated, variances, targets.linear, RIDGES[1:]))
        solved = rotated * (gains / count).astype(statistics.dtype)
        slopes, leverage = solved.T @ targets.linear, np.minimum(np.einsum("ij,ij->i", solved, rotated), 0.9)
        own_slopes, own_errors = np.zeros_like(statistics), np.zeros((len(statistics), slopes.shape[1]))
        own_slopes[targets.fitted] = solved @ axes.T / scale
        own_errors[targets.fitted] = (targets.linear - rotated @ slopes) / (1 - leverage[:, None])
        return cls(axes @ slopes / scale[:, None], own_slopes, own_errors)

    def take(self, rows: slice) -> "Directions":
        """Return the directions of these data sets."""
        return Directions(self.slopes, self.own_slopes[rows], self.own_errors[rows])


def blurred(statistics: np.ndarray, targets: Targets, rng: np.random.Generator, columns: Any = True) -> np.ndarray:
    """Return the statistics with a little noise in these columns of the simulated ones.

    Ties, and statistics that nearly fix each other, give a density sharp ridges. A network's small errors in where
    those lie would pass for information. The noise costs about 1% of the posterior's width.
    """
    noise = BLUR * columns * targets.residuals(statistics).std(axis=0) * rng.standard_normal(statistics.shape)
    noise[-1] = 0
    return statistics + noise


def standardised(statistics: np.ndarray) -> np.ndarray:
    """Return the statistics that vary, with centre 0, spread 1 and no long tail."""
    statistics = statistics[:, np.ptp(statistics[:-1], axis=0) > 1e-9 * abs(statistics[:-1]).max(axis=0)].astype(float)
    positive, some = np.flatnonzero((statistics > 0).all(axis=0)), statistics[:-1][-1024:]
    logged = positive[skewness(np.log(some[:, positive])) < skewness(some[:, positive]) - 0.25]
    statistics[:, logged] = np.log(statistics[:, logged])
    centre, scale = centre_and_scale(statistics[:-1])
    return tamed((statistics - centre) / scale)


def weighted_sums(cells: np.ndarray, targets: Targets) -> np.ndarray:
    """Return each term's sums over cells of trials, with the weights that best show each function of the parameters.

    `cells` is shaped (cell, term, data set). A cell's weight is how much its term changes with the parameters, in units
    of its noise. So a trial counts for as much as it tells, whatever the model makes of its design.
    """
    count = len(targets.fitted)
    cells = cells - cells[..., :-1].mean(axis=-1, keepdims=True)
    covariance = (cells[..., :-1] @ cells[..., :-1].swapaxes(1, 2)).astype(float) / count
    ridge = 1e-3 * np.einsum("cii->ci", covariance) + 4 / count * np.einsum("cii->i", covariance) / len(cells) + 1e-12
    roots = np.linalg.cholesky(covariance + ridge[..., None] * np.eye(cells.shape[1]))
    white = np.linalg.inv(roots).astype(np.float32) @ cells
    functions = np.zeros((white.shape[-1], targets.linear.shape[1] + targets.curved.shape[1]), np.float32)
    functions[targets.fitted] = np.hstack([targets.linear, targets.curved])
    slopes = (white.reshape(-1, len(functions)) @ functions / count).reshape(*white.shape[:2], -1)
    linear, curved = np.split(np.eye(functions.shape[1], dtype=np.float32), [targets.linear.shape[1]], axis=1)
    strengths, axes = np.linalg.svd((slopes @ curved).reshape(-1, curved.shape[1]), full_matrices=False)[1:]
    strong = strengths[: targets.most] > _by_chance(slopes[..., 0].size, curved.shape[1], count)
    chosen = np.hstack([linear, curved @ axes[: targets.most][strong][: max(1, targets.most - len(linear.T))].T])
    sums = (slopes @ chosen).transpose(1, 2, 0) @ white.swapaxes(0, 1)
    own_share = np.einsum("cas,cas->as", white, white)[:, None] * (functions @ chosen).T / count
    return (sums - own_share).reshape(-1, len(functions)).T


def within_reach(statistics: np.ndarray, targets: Targets) -> np.ndarray:
    """Return which statistics to keep, so that some parameters come near all their observed values together.

    Real data never match a model exactly. A statistic that is out of its reach would drag the estimates with it.
    """
    centred = statistics - statistics[targets.fitted].mean(axis=0)
    fitted, size = centred[targets.fitted], statistics.shape[1]
    slopes = targets.linear.T @ fitted / len(fitted)
    precision = np.linalg.inv(fitted.T @ fitted / len(fitted) - slopes.T @ slopes + 1e-3 * np.eye(size))
    # Distance along the directions in which the parameters move the statistics costs almost nothing.
    pulled = slopes @ precision
    precision -= pulled.T @ np.linalg.solve(pulled @ slopes.T + 1e-2 * np.eye(len(slopes)), pulled)
    weighted, kept = centred @ precision, np.ones(size, bool)
    while kept.sum() > len(slopes):
        distances = np.einsum("ij,ij->i", weighted, centred)
        if distances[-1] <= BEYOND * distances[:-1].max():
            break
        worst = np.argmax(np.where(kept, weighted[-1] ** 2 / (np.diag(precision) + 1e-9), -1))
        share = precision[worst] / (precision[worst, worst] + 1e-9)
        weighted -= np.outer(weighted[:, worst], share)
        precision -= np.outer(precision[:, worst], share)
        kept[worst] = False
    return kept


def reduced(statistics: np.ndarray, targets: Targets) -> np.ndarray:
    """Return up to `targets.most` combinations of the statistics, each of which tells something new.

    First come those that follow the parameters closely. Next are those that follow a curve, as when only a parameter's
    square matters. Last are those that follow a parameter weakly.
    """
    variates, linear = _Variates(statistics, targets), targets.linear
    variates.add(linear, STRONG, targets.most)
    functions = np.hstack([linear, targets.curved])
    while variates.count < targets.most:
        if not variates.add(variates.unexplained(functions), LEAST_CURVED, 1, only_within_reach=True):
            break
    variates.add(linear, 0.0, targets.most - variates.count)
    return variates.values


def with_interactions(statistics: np.ndarray, targets: Targets) -> np.ndarray:
    """Return the statistics, and the products of their `reduced` ones with each other and with the main other ones.

    What a learner's statistic means depends on how the session went: few switches say less if one option kept paying.
    """
    variates = reduced(statistics, targets)[:, :MOST_INTERACTING]
    if not variates.size:
        return statistics
    variates = tamed((variates - variates.mean(axis=0)) / variates.std(axis=0), 2.5)
    rest = statistics - statistics.mean(axis=0)
    rest -= variates @ np.linalg.lstsq(variates.T @ variates, variates.T @ rest, rcond=None)[0]
    others = tamed(_orthonormal(rest, MOST_INTERACTING), 2.5)
    crossed = (variates[:, :, None] * others[:, None]).reshape(len(variates), -1)
    return np.column_stack([statistics, *products(variates), crossed])


class _Variates:
    """Canonical variates, found a few at a time. `values` is shaped (data set, variate)."""

    def __init__(self, statistics: np.ndarray, targets: Targets) -> None:
        self._fitted, count = targets.fitted, len(targets.fitted)
        centred = statistics - statistics[self._fitted].mean(axis=0)
        variances, axes = np.linalg.eigh(centred[self._fitted].T @ centred[self._fitted] / count)
        variances, rotated = np.maximum(variances, 0), centred @ axes
        ridge = _best_ridge(rotated[self._fitted], variances, targets.linear)
        self._white = rotated / np.sqrt(variances + ridge)
        self._white_fitted = self._white[self._fitted]
        self._leverage = np.minimum((self._white_fitted**2).sum(axis=1, keepdims=True) / count, 0.9)
        self._free = (variances / (variances + ridge)).sum()
        self._used, self.values = np.zeros((len(axes), 0)), np.zeros((len(statistics), 0))

    @property
    def count(self) -> int:
        return self.values.shape[1]

    def _strengths(self, functions: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The new directions whose correlation with some mix of the functions is beyond chance, with both of those."""
        slopes = self._white_fitted.T @ functions / len(functions)
        directions, strengths, mixes = np.linalg.svd(slopes - self._used @ (self._used.T @ slopes), full_matrices=False)
        real = strengths > _by_chance(self._free, functions.shape[1], len(functions))
        return directions[:, real], strengths[real], mixes[real].T

    def add(self, functions: np.ndarray, least: float, most: int, only_within_reach: bool = False) -> int:
        """Add the variates whose correlation is at least `least`, and say how many there were."""
        directions, strengths, mixes = self._strengths(functions)
        count = min(most, int((strengths >= least).sum()))
        directions, strengths = directions[:, :count], strengths[:count]
        values = self._white @ directions
        residuals = functions @ mixes[:, :count] - strengths * values[self._fitted]
        values[self._fitted] -= self._leverage / (1 - self._leverage) * residuals / strengths
        if only_within_reach and (abs(values[-1]) > abs(values[:-1]).max(axis=0)).any():
            return 0
        # A variate that the others nearly fix would put the density on a thin, curved sheet.
        values = self.unexplained(values) if count else values
        self._used, self.values = np.hstack([self._used, directions]), np.hstack([self.values, values])
        return count

    def unexplained(self, functions: np.ndarray) -> np.ndarray:
        """What curves of the variates so far leave of some columns, given for the fitted rows or for all of them."""
        if not self.count:
            return functions
        known = tamed(self.values / self.values[self._fitted].std(axis=0), 2.5)
        curves = np.column_stack([np.ones(len(known)), known, known**3, *products(known), waves(known, WAVES)])
        fitted, is_whole = curves[self._fitted], len(functions) == len(curves)
        ridge = 1e-3 * len(fitted) * np.diag(np.arange(curves.shape[1]) > self.count) + 1e-9 * np.eye(curves.shape[1])
        slopes = np.linalg.solve(
            fitted.T @ fitted + ridge, fitted.T @ (functions[self._fitted] if is_whole else functions)
        )
        return functions - (curves if is_whole else fitted) @ slopes


def _best_ridge(rotated: np.ndarray, variances: np.ndarray, targets: np.ndarray, ridges: np.ndarray = RIDGES) -> float:
    """The ridge with the least leave-one-out error."""
    slopes, squared = rotated.T @ targets / len(targets), rotated * rotated

    def error(ridge: float) -> float:
        gains = 1 / (variances + ridge)
        leverage = np.minimum(squared @ gains.astype(rotated.dtype) / len(targets), 0.9)
        residuals = (targets - rotated @ (gains[:, None] * slopes).astype(rotated.dtype)) / (1 - leverage[:, None])
        return float(np.linalg.slogdet(residuals.T @ residuals)[1])

    return min(ridges, key=error)


def _by_chance(first: float, second: float, count: int) -> float:
    """The largest correlation that `count` rows show between two unrelated sets of variables of these sizes."""
    return float((np.sqrt(first) + np.sqrt(second)) / np.sqrt(count))


def _orthonormal(columns: np.ndarray, most: int | None = None) -> np.ndarray:
    """The principal components, or the `most` largest, each with a variance of 1."""
    centred = columns - columns.mean(axis=0)
    variances, axes = np.linalg.eigh(centred.T @ centred / len(centred))
    real = np.flatnonzero(variances > 1e-10)[-(most or len(variances)) :]
    return centred @ (axes[:, real] / np.sqrt(variances[real]))
