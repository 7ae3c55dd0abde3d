"""Statistics of how each trial depends on the ones before it, for a simulator whose state is hidden.

Each outcome is regressed on fading averages of the past. That regression has hundreds of slopes, and its gradient for
each data set (Gallant and Tauchen, 1996) shows the few directions in which the parameters move them. The statistics are
each data set's own estimates along those directions, as in indirect inference (Gouriéroux et al., 1993).
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy import special

from cogfit.data.dataset import Dataset
from cogfit.inference.snl.compression import Directions, Targets
from cogfit.inference.snl.memory import Memory, Series
from cogfit.inference.snl.terms import TrialTerms
from cogfit.model.schedule import Columns

MOST_EXPLAINED, MOST_CONDITIONS, MOST_LEVELS, MOST_SLOPES = 4, 3, 4, 480
ROWS_FITTED, NEWTON_STEPS = 12_000, 3
CLEARLY = 2.5
"""The past matters to an outcome if it explains so many times what it would by chance."""
SHRINKAGE = 0.3
"""The weight of the prior on a data set's own estimates, as a share of the usual data set's information."""
AVERAGES_AT_ONCE, VALUES_AT_ONCE = 40_000, 2**17


class Regression(NamedTuple):
    """One outcome's, on the past times each of its factors: 1, each condition, and any gate.

    Attributes:
        gates: earlier outcomes of the same trial, which may say which memory counts, as a state that was reached does.
        slopes: (factor, average).
        offsets: (trial, 1).
        earlier: the slope on each earlier series of the same trial.
    """

    outcome: int
    is_binary: bool
    gates: list[int]
    slopes: np.ndarray
    offsets: np.ndarray
    earlier: np.ndarray

    def baseline(self, series: Series) -> np.ndarray:
        """Return the linear predictor without the past, shaped (trial, data set)."""
        start = np.broadcast_to(self.offsets, series[0].shape)
        return sum((slope * values for slope, values in zip(self.earlier, series, strict=False)), start)

    def expected(self, predictor: np.ndarray) -> np.ndarray:
        """Return the outcome's mean, given the linear predictor."""
        return 0.5 + 0.5 * np.tanh(predictor / 2) if self.is_binary else predictor


def series_of(terms: TrialTerms) -> Series:
    """Return the outcomes of some data sets, as `History` takes them."""
    return [values.T for values in (*terms.indicators, *terms.numbers)]


class History:
    """The regressions are fitted to some `reference` simulations."""

    def __init__(self, dataset: Dataset, designs: Columns, reference: TrialTerms) -> None:
        series, self._scored = series_of(reference), dataset.scored.astype(np.float32)[:, None]
        self._memory = Memory(dataset.schedule, designs, reference.owners, series)
        # A parameter may differ between conditions, as a learning rate may for gains and losses.
        indicators = [codes == level for codes in designs.values() for level in _few_levels(codes)[1:]]
        indicators = indicators[: min(MOST_CONDITIONS, max(0, MOST_SLOPES // self._memory.size - 2))]
        self._conditions = [(it - it.mean()).astype(np.float32)[:, None] for it in indicators]
        some = [values[:, : max(8, ROWS_FITTED // len(self._scored))] for values in series]
        past = np.stack(list(self._memory.before_each_trial(some))).swapaxes(1, 2)
        found = (
            self._fitted(outcome, len(reference.indicators), values.mean(axis=1), some, past)
            for outcome, values in enumerate(series[:MOST_EXPLAINED])
        )
        self._regressions = [regression for regression in found if regression]

    def statistics(self, series: Series, targets: Targets) -> np.ndarray:
        """Return the statistics of every data set, shaped (data set, statistic)."""
        centred = [
            values - centre for values, centre in zip(series[:MOST_EXPLAINED], self._memory.centres, strict=False)
        ]
        # A dependence that is as often negative as positive escapes the regressions.
        found = [self._scored[1:, 0] @ (first[1:] * second[:-1]) for first in centred for second in centred]
        if not self._regressions:
            return np.column_stack(found)
        gradients = zip(*(self._gradients(part) for _, part in self._parts(series)), strict=True)
        directions = [Directions.of(np.vstack(parts), targets) for parts in gradients]
        priors: list[np.ndarray] = []
        estimates = []
        for rows, part in self._parts(series):
            projected = self._projected(part, [it.take(rows) for it in directions])
            priors = priors or [self._prior(*both) for both in zip(self._regressions, projected, strict=True)]
            each = zip(self._regressions, projected, priors, strict=True)
            estimates.append(np.hstack([self._estimates(it, part, terms, prior) for it, terms, prior in each]))
        return np.column_stack([*found, np.vstack(estimates)])

    def _parts(self, series: Series) -> Iterator[tuple[slice, Series]]:
        """Some data sets at a time, so that their averages stay in the processor's cache."""
        size = max(32, min(AVERAGES_AT_ONCE // self._memory.size, VALUES_AT_ONCE // len(self._scored)))
        for start in range(0, series[0].shape[1], size):
            rows = slice(start, start + size)
            yield rows, [np.ascontiguousarray(values[:, rows]) for values in series]

    def _factors(self, gates: list[int], series: Series) -> np.ndarray:
        """Shaped (trial, factor, data set)."""
        gated = [series[gate] - self._memory.centres[gate] for gate in gates]
        return np.stack(np.broadcast_arrays(np.ones_like(series[0]), *self._conditions, *gated), axis=1)

    def _gradients(self, series: Series) -> list[np.ndarray]:
        """Each regression's gradient in its slopes, shaped (data set, slope)."""
        given = [(it, self._factors(it.gates, series), it.baseline(series)) for it in self._regressions]
        totals = [np.zeros((*it.slopes.shape, series[0].shape[1]), np.float32) for it in self._regressions]
        for trial, past in enumerate(self._memory.before_each_trial(series)):
            for (regression, factors, baseline), total in zip(given, totals, strict=True):
                predictor = baseline[trial] + (regression.slopes @ past * factors[trial]).sum(axis=0)
                surprise = (series[regression.outcome][trial] - regression.expected(predictor)) * self._scored[trial]
                total += (factors[trial] * surprise)[:, None] * past
        return [total.reshape(-1, total.shape[-1]).T for total in totals]

    def _projected(self, series: Series, directions: list[Directions]) -> list[np.ndarray]:
        """For each regression, its linear predictor, the past's part in that, and the past along each direction.

        Each is shaped (data set, 2 + direction, trial).
        """
        trials, sets = series[0].shape
        given = []
        for regression, (slopes, own_slopes, _) in zip(self._regressions, directions, strict=True):
            shape = regression.slopes.shape
            axes = np.vstack([regression.slopes.reshape(1, -1), slopes.T], dtype=np.float32).reshape(-1, shape[1])
            own = np.ascontiguousarray(own_slopes.T, np.float32).reshape(*shape, sets)
            along = np.empty((trials, len(axes) // shape[0] + 1, shape[0], sets), np.float32)
            given.append((axes, own, along))
        for trial, past in enumerate(self._memory.before_each_trial(series)):
            for axes, own, along in given:
                along[trial, 0] = np.einsum("fas,as->fs", own, past)
                along[trial, 1:] = (axes @ past).reshape(along[trial, 1:].shape)
        found = []
        for regression, (_, _, along), (_, _, own_errors) in zip(self._regressions, given, directions, strict=True):
            terms = np.einsum("tdfs,tfs->tds", along, self._factors(regression.gates, series))
            terms[:, 2:] -= terms[:, :1] * own_errors.T.astype(np.float32)
            terms[:, 0] = regression.baseline(series) + terms[:, 1]
            found.append(np.ascontiguousarray(terms.transpose(2, 1, 0)))
        return found

    def _information(self, regression: Regression, terms: np.ndarray, expected: np.ndarray) -> np.ndarray:
        weights = self._scored.T * (expected * (1 - expected) if regression.is_binary else np.ones_like(expected))
        return ((terms * weights[:, None]) @ terms.swapaxes(1, 2)).astype(float)

    def _prior(self, regression: Regression, projected: np.ndarray) -> np.ndarray:
        """The precision that keeps a data set's estimates finite, even if one option is always chosen."""
        usual = self._information(regression, projected[:, 1:], regression.expected(projected[:, 0])).mean(axis=0)
        return SHRINKAGE * usual + np.diag(0.01 * np.diag(usual) + 1e-9)

    def _estimates(
        self, regression: Regression, series: Series, projected: np.ndarray, prior: np.ndarray
    ) -> np.ndarray:
        """Each data set's estimates along the directions, with their gradients, their precisions and its misfit."""
        outcome, predictor, terms = series[regression.outcome].T, projected[:, 0], projected[:, 1:]
        estimates = np.zeros((*terms.shape[:2], 1))
        at_start: list[np.ndarray] = []
        for _ in range(NEWTON_STEPS if regression.is_binary else 1):
            expected = regression.expected(predictor + (estimates.swapaxes(1, 2).astype(np.float32) @ terms)[:, 0])
            surprises = (outcome - expected) * self._scored.T
            gradient, precision = terms @ surprises[..., None], self._information(regression, terms, expected) + prior
            at_start = at_start or [gradient[..., 0], surprises.sum(axis=1), (surprises**2).sum(axis=1)]
            estimates += np.linalg.solve(precision, gradient - prior @ estimates)
        return np.column_stack([estimates[..., 0], np.log(np.einsum("sii->si", precision)), *at_start])

    def _fitted(
        self, outcome: int, binary: int, usual: np.ndarray, some: Series, past: np.ndarray
    ) -> Regression | None:
        """An outcome's regression, unless the past does not matter to it.

        The first `binary` series are indicators, `usual` is the outcome's mean on each trial, and `past` is shaped
        (trial, data set, average).
        """
        is_binary, rows = outcome < binary, past.reshape(-1, past.shape[-1])
        usual = special.logit(np.clip(usual, 0.01, 0.99)) if is_binary else usual
        now = np.column_stack([np.repeat(usual, past.shape[1]), *(values.ravel() for values in some[:outcome])])
        values = some[outcome].ravel()
        plain = np.column_stack([now, rows[:, -1]])
        left = values - plain @ _regression(plain, values, logistic=False).astype(np.float32)
        gated = {gate: (some[gate] - self._memory.centres[gate]).reshape(-1, 1) for gate in range(min(outcome, binary))}
        gates = next(([gate] for gate in reversed(gated) if _matters(rows * gated[gate], left)), [])
        if not gates and not _matters(rows, left):
            return None
        factors = self._factors(gates, some).swapaxes(1, 2).reshape(len(rows), -1, 1)
        inputs = np.column_stack([now, (factors * rows[:, None]).reshape(len(rows), -1)])
        found = _regression(inputs, values, is_binary).astype(np.float32)
        slopes = found[1 + outcome :].reshape(factors.shape[1], -1)
        return Regression(outcome, is_binary, gates, slopes, found[0] * usual[:, None], found[1 : 1 + outcome])


def _few_levels(codes: np.ndarray) -> np.ndarray:
    levels = np.unique(codes)
    return levels if len(levels) <= MOST_LEVELS else levels[:0]


def _matters(inputs: np.ndarray, residuals: np.ndarray) -> bool:
    explained = (inputs.T @ residuals) @ _regression(inputs, residuals, logistic=False)
    return bool(explained > CLEARLY * (inputs.shape[1] + 4) * residuals.var())


def _regression(inputs: np.ndarray, outcome: np.ndarray, logistic: bool) -> np.ndarray:
    """Coefficients by Newton's method, under a weak ridge."""
    coefficients, ridge = np.zeros(inputs.shape[1]), 0.5 * np.eye(inputs.shape[1])
    for _ in range(NEWTON_STEPS if logistic else 1):
        expected = inputs @ coefficients.astype(np.float32)
        expected = special.expit(expected) if logistic else expected
        weighted = inputs * np.sqrt(expected * (1 - expected))[:, None] if logistic else inputs
        gradient = inputs.T @ (outcome - expected) - ridge @ coefficients
        coefficients += np.linalg.solve(weighted.T @ weighted + ridge, gradient)
    return coefficients
