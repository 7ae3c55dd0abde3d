"""Statistics of how each trial depends on the ones before it, for a simulator whose state is hidden.

Each outcome is regressed on fading averages of the past, as a learner's values are. The statistics are that
regression's gradient for each data set (Gallant and Tauchen, 1996).
"""

import math
from itertools import combinations
from typing import NamedTuple

import numpy as np
from scipy import special

from cogfit.data.dataset import Dataset
from cogfit.inference.snl.terms import TrialTerms

RETENTIONS = np.array([0.0, 0.55, 0.8, 0.95], np.float32)
"""How much of a fading average is left after a trial."""
MOST_EXPLAINED, MOST_REMEMBERED, MOST_CUES = 4, 16, 32
ROWS_FITTED, NEWTON_STEPS = 12_000, 3
CLEARLY = 2.5
"""The past matters to an outcome if it explains so many times what it would by chance."""


class Regression(NamedTuple):
    """One outcome's, on the past alone and on the past times each of its `gates`.

    Attributes:
        gates: earlier outcomes of the same trial, which may say which memory counts, as a state that was reached does.
        slopes: (average, 1 + gate).
        offsets: (trial,).
    """

    outcome: int
    gates: list[int]
    slopes: np.ndarray
    offsets: np.ndarray


class History:
    """The regressions are fitted to some `reference` simulations."""

    def __init__(self, dataset: Dataset, designs: dict[str, np.ndarray], reference: TrialTerms) -> None:
        schedule, self._scored = dataset.schedule, dataset.scored
        self._seen = ~schedule.lost
        varying = [codes for codes in designs.values() if np.ptp(codes) > 0]
        self._designs = [((codes - codes.mean()) / codes.std()).astype(np.float32) for codes in varying]
        # A learner may keep one memory for a block, or one for each cue in it.
        blocks = np.cumsum(schedule.fresh)
        cues = [codes for codes in varying if len(np.unique(codes)) <= min(MOST_CUES, schedule.longest // 4)]
        self._earlier = [_earlier_alike(blocks[:, None])]
        if cues and (by_cue := _earlier_alike(np.column_stack([blocks, *cues]))).max() >= 0:
            self._earlier += [by_cue] if (by_cue != self._earlier[0]).any() else []
        explained = _explained(reference)
        self._centres, self._binary = [series.mean() for series in explained], len(reference.indicators)
        sets = max(8, ROWS_FITTED // len(self._scored))
        now = self._centred([series[:sets] for series in explained])
        past = self._past(now)
        found = (self._fitted(index, series, now, past) for index, series in enumerate(explained))
        self._regressions = [regression for regression in found if regression]

    def __call__(self, terms: TrialTerms) -> np.ndarray:
        """Return the statistics, shaped (data set, statistic)."""
        explained = _explained(terms)
        now = self._centred(explained)
        # A dependence that is as often negative as positive escapes the regressions.
        found = [(first[:, 1:] * second[:, :-1]) @ self._scored[1:, None] for first in now for second in now]
        past = self._past(now) if self._regressions else np.zeros(0)
        for outcome, gates, slopes, offsets in self._regressions:
            factors = np.stack([np.ones_like(now[0]), *(now[gate] for gate in gates)], axis=-1)
            expected = np.einsum("stg,stg->st", past @ slopes, factors) + offsets
            expected = special.expit(expected) if outcome < self._binary else expected
            surprises = (explained[outcome] - expected) * self._scored
            gradients = (factors * surprises[..., None]).swapaxes(1, 2) @ past
            found += [gradients.reshape(len(past), -1), surprises.sum(axis=1), (surprises**2).sum(axis=1)]
        return np.column_stack(found)

    def _centred(self, explained: list[np.ndarray]) -> list[np.ndarray]:
        return [series - centre for series, centre in zip(explained, self._centres, strict=True)]

    def _past(self, now: list[np.ndarray]) -> np.ndarray:
        """The fading averages of the outcomes' products before each trial, shaped (data set, trial, average)."""
        products = [math.prod(some) for size in range(1, len(now) + 1) for some in combinations(now, size)]
        products += [now[0] * design for design in self._designs]
        series = np.stack([np.transpose(product) for product in products[:MOST_REMEMBERED]], axis=1)
        trials, count, sets = series.shape
        retained = RETENTIONS[:, None, None]
        before = np.zeros((trials, len(self._earlier), len(RETENTIONS), count, sets), np.float32)
        for memory, earlier in enumerate(self._earlier):
            for trial in np.flatnonzero(earlier >= 0):
                last = earlier[trial]
                held = before[last, memory]
                before[trial, memory] = retained * held + (1 - retained) * series[last] if self._seen[last] else held
        return np.ascontiguousarray(before.reshape(trials, -1, sets).transpose(2, 0, 1))

    def _fitted(self, outcome: int, series: np.ndarray, now: list[np.ndarray], past: np.ndarray) -> Regression | None:
        """An outcome's regression, unless the past does not matter to it."""
        usual, rows = series.mean(axis=0), past.reshape(-1, past.shape[-1])
        left = (series[: len(past)] - usual).ravel()
        earlier = range(min(outcome, self._binary))
        gates = [gate for gate in earlier if _matters(rows * now[gate].reshape(-1, 1), left)][-1:]
        if not gates and not _matters(rows, left):
            return None
        is_binary = outcome < self._binary
        usual = special.logit(np.clip(usual, 0.01, 0.99)) if is_binary else usual
        own = np.tile(usual, len(past))
        inputs = np.column_stack([rows, *(rows * now[gate].reshape(-1, 1) for gate in gates), own, np.ones_like(own)])
        found = _regression(inputs, series[: len(past)].ravel(), is_binary).astype(np.float32)
        return Regression(outcome, gates, found[:-2].reshape(1 + len(gates), -1).T, found[-2] * usual + found[-1])


def _matters(inputs: np.ndarray, residuals: np.ndarray) -> bool:
    explained = (inputs.T @ residuals) @ _regression(inputs, residuals, logistic=False)
    return bool(explained > CLEARLY * (inputs.shape[1] + 4) * residuals.var())


def _explained(terms: TrialTerms) -> list[np.ndarray]:
    return [*terms.indicators, *terms.numbers][:MOST_EXPLAINED]


def _earlier_alike(labels: np.ndarray) -> np.ndarray:
    """For each trial, the last one before it that has the same row of labels, or -1."""
    group = np.unique(labels, axis=0, return_inverse=True)[1].ravel()
    order = np.argsort(group, kind="stable")
    earlier = np.full(len(group), -1)
    earlier[order[1:]] = np.where(np.diff(group[order]) == 0, order[:-1], -1)
    return earlier


def _regression(inputs: np.ndarray, outcome: np.ndarray, logistic: bool) -> np.ndarray:
    """Coefficients by Newton's method, under a weak ridge."""
    coefficients, ridge = np.zeros(inputs.shape[1]), 0.1 * np.eye(inputs.shape[1])
    for _ in range(NEWTON_STEPS if logistic else 1):
        expected = inputs @ coefficients.astype(np.float32)
        expected = special.expit(expected) if logistic else expected
        weighted = inputs * np.sqrt(expected * (1 - expected))[:, None] if logistic else inputs
        gradient = inputs.T @ (outcome - expected) - ridge @ coefficients
        coefficients += np.linalg.solve(weighted.T @ weighted + ridge, gradient)
    return coefficients
