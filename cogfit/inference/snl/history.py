"""Statistics of how each trial depends on the ones before it, for a simulator whose state is hidden.

Each outcome is regressed on fading averages of the past, as a learner's values are. The statistics are that
regression's gradient for each data set (Gallant and Tauchen, 1996).
"""

import numpy as np
from scipy import special

from cogfit.data.dataset import Dataset
from cogfit.inference.snl.terms import TrialTerms

RETENTIONS = np.array([0.0, 0.55, 0.8, 0.95], np.float32)
"""How much of a fading average is left after a trial."""
MOST_EXPLAINED, MOST_REMEMBERED, MOST_CUES = 4, 6, 32
ROWS_FITTED, NEWTON_STEPS = 20_000, 4


class History:
    """The regression is fitted to some `reference` simulations."""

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
        self._centres = [float(series.mean()) for series in _explained(reference)]
        self._is_binary = np.arange(len(self._centres)) < len(reference.indicators)
        self._fit(reference)

    def __call__(self, terms: TrialTerms) -> np.ndarray:
        """Return the statistics, shaped (data set, statistic)."""
        explained, past = np.stack(_explained(terms), axis=-1), self._past(terms)
        expected = past @ self._slopes + self._offsets
        expected[..., self._is_binary] = special.expit(expected[..., self._is_binary])
        surprises = (explained - expected) * self._scored[:, None]
        gradients = surprises.swapaxes(1, 2) @ past
        return np.hstack([gradients.reshape(len(past), -1), surprises.sum(axis=1), (surprises**2).sum(axis=1)])

    def _past(self, terms: TrialTerms) -> np.ndarray:
        """The fading averages before each trial, shaped (data set, trial, average)."""
        now = [series - np.float32(centre) for series, centre in zip(_explained(terms), self._centres, strict=True)]
        pairs = [first * second for index, first in enumerate(now) for second in now[index + 1 :]]
        pairs += [now[0] * design for design in self._designs]
        series = np.stack([*now, *pairs][:MOST_REMEMBERED]).transpose(2, 0, 1)
        trials, count, sets = series.shape
        retained = RETENTIONS[:, None, None]
        before = np.zeros((trials, len(self._earlier), len(RETENTIONS), count, sets), np.float32)
        for memory, earlier in enumerate(self._earlier):
            for trial in np.flatnonzero(earlier >= 0):
                last = earlier[trial]
                held = before[last, memory]
                before[trial, memory] = retained * held + (1 - retained) * series[last] if self._seen[last] else held
        return np.ascontiguousarray(before.reshape(trials, -1, sets).transpose(2, 0, 1))

    def _fit(self, reference: TrialTerms) -> None:
        sets = max(8, ROWS_FITTED // len(self._scored))
        explained = np.stack(_explained(reference), axis=-1)
        usual = explained.mean(axis=0)
        usual[:, self._is_binary] = special.logit(np.clip(usual[:, self._is_binary], 0.01, 0.99))
        past = self._past(reference)[:sets]
        slopes, offsets = [], []
        for index, is_binary in enumerate(self._is_binary):
            own = np.broadcast_to(usual[:, index, None], (*past.shape[:2], 1))
            inputs = np.concatenate([past, own, np.ones_like(own)], axis=-1).reshape(-1, past.shape[-1] + 2)
            found = _regression(inputs.astype(float), explained[:sets, :, index].ravel(), is_binary)
            slopes.append(found[:-2])
            offsets.append(found[-2] * usual[:, index] + found[-1])
        self._slopes, self._offsets = np.array(slopes, np.float32).T, np.array(offsets, np.float32).T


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
        expected = special.expit(inputs @ coefficients) if logistic else inputs @ coefficients
        weights = expected * (1 - expected) if logistic else np.ones(len(inputs))
        gradient = inputs.T @ (outcome - expected) - ridge @ coefficients
        coefficients += np.linalg.solve((inputs.T * weights) @ inputs + ridge, gradient)
    return coefficients
