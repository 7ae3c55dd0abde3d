"""Functions of one trial's outcomes, whose weighted sums over trials can stand in for the likelihood's gradient."""

from itertools import combinations
from typing import NamedTuple

import numpy as np

from cogfit.data.dataset import Dataset
from cogfit.model.base import BaseModel
from cogfit.model.schedule import Columns
from cogfit.model.spaces import Choice, Circular

MOST_LEVELS, MOST_PRODUCTS, MOST_CURVED = 8, 12, 6
FURTHEST = 5.0
"""A standardised outcome counts as at most this far out, so that no one trial decides the fit."""
RANKS = np.array([0, 1, 3, 7])
SHARES = np.array([0.1, 0.25, 0.5, 0.75, 0.9])


class TrialTerms(NamedTuple):
    """Each term is shaped (data set, trial).

    Attributes:
        indicators: of each level of each categorical outcome, but its commonest.
        owners: the name of each indicator's outcome.
        numbers: each numeric outcome, standardised trial by trial.
        products: of two of those, from different outcomes.
        curves: other functions of the numbers, which follow their spread, skew and tails.
        extremes: (data set, statistic), the order statistics that show an edge, such as the fastest response.
    """

    indicators: list[np.ndarray]
    owners: list[str]
    numbers: list[np.ndarray]
    products: list[np.ndarray]
    curves: list[np.ndarray]
    extremes: np.ndarray


class Terms:
    """Levels and scales come from some `reference` simulations, so they suit the region where those were made."""

    def __init__(self, model: BaseModel, dataset: Dataset, reference: Columns) -> None:
        self._model, self._dataset = model, dataset
        self._levels: dict[str, np.ndarray] = {}
        self._scales: dict[str, _Scale] = {}
        for name, codes in reference.items():
            space = model.outcomes[name]
            levels, counts = np.unique(codes[:64], return_counts=True)
            if (isinstance(space, Choice) and space.labelled) or len(levels) <= MOST_LEVELS:
                self._levels[name] = levels[np.argsort(-counts, kind="stable")][1 : MOST_LEVELS + 1]
            else:
                self._scales[name] = _Scale(codes, self._present(name, reference), space)

    def __call__(self, outcomes: Columns) -> TrialTerms:
        """Return the terms of outcomes shaped (data set, trial)."""
        indicators = [
            (name, (outcomes[name] == level).astype(np.float32))
            for name, levels in self._levels.items()
            for level in levels
        ]
        numbers, curves, extremes = [], [], [np.zeros((len(next(iter(outcomes.values()))), 0))]
        for name, scale in self._scales.items():
            present = self._present(name, outcomes)
            standard = scale.standardised(outcomes[name]) * present
            number = np.clip(standard, -FURTHEST, FURTHEST)
            numbers.append((name, number))
            if len(self._scales) <= MOST_CURVED:
                squared = number * number
                bump = 1 / (1 + squared)
                curves += [squared, bump, number * bump, number * squared]
                extremes += [self._order_statistics(values) for values in (standard, outcomes[name])]
        pairs = [
            (first, second)
            for (one, first), (other, second) in combinations([*indicators, *numbers], 2)
            if one != other
        ]
        products = [first * second for first, second in pairs[:MOST_PRODUCTS]]
        if len(indicators) == 1 and len(numbers) <= 2:
            curves += [indicators[0][1] * number * number for _, number in numbers]
        only = [[values for _, values in named] for named in (indicators, numbers)]
        return TrialTerms(only[0], [name for name, _ in indicators], only[1], products, curves, np.hstack(extremes))

    def _present(self, name: str, outcomes: Columns) -> np.ndarray:
        if name not in self._model.absences:
            return np.ones((1, 1), bool)
        return ~self._model.absences[name].holds(self._dataset.schedule.designs | outcomes)

    def _order_statistics(self, values: np.ndarray) -> np.ndarray:
        ordered = np.sort(values[:, self._dataset.scored], axis=1)
        last = ordered.shape[1] - 1
        low = RANKS[last // 4 > RANKS]
        places = np.unique(np.concatenate([low, (SHARES * last).round().astype(int), last - low]))
        return ordered[:, places if last else []]


class _Scale:
    """The centre and spread of one numeric outcome on each trial."""

    def __init__(self, codes: np.ndarray, present: np.ndarray, space: object) -> None:
        self._circle = space if isinstance(space, Circular) else None
        present = np.broadcast_to(present, codes.shape)
        self._logged = not self._circle and bool((codes[present] > 0).all()) and _log_is_less_skewed(codes, present)
        if self._circle:
            turn = np.angle((np.exp(1j * self._circle.radians(codes)) * present).sum(axis=0))
            self._centre = (turn * self._circle.period / (2 * np.pi)).astype(np.float32)
        else:
            ordered = np.sort(np.where(present, self._linear(codes), np.inf), axis=0)
            middle = ordered[
                present.sum(axis=0) // 2 - present.all(axis=0) * (len(codes) == 1), np.arange(len(codes.T))
            ]
            self._centre = np.where(np.isfinite(middle), middle, 0).astype(np.float32)
        sizes = abs(self._deviations(codes)) * present
        # A long tail would otherwise set the scale, and crush the usual values together.
        usual = np.minimum(sizes, np.quantile(sizes, 0.9, axis=0)).sum(axis=0) / np.maximum(present.sum(axis=0), 1)
        spread = 1.35 * np.where(usual > 0, usual, sizes.max(axis=0))
        self._spread = np.where(spread > 0, spread, 1).astype(np.float32)

    def standardised(self, codes: np.ndarray) -> np.ndarray:
        return self._deviations(codes) / self._spread

    def _deviations(self, codes: np.ndarray) -> np.ndarray:
        if self._circle:
            return self._circle.difference(codes, self._centre).astype(np.float32)
        return self._linear(codes) - self._centre

    def _linear(self, codes: np.ndarray) -> np.ndarray:
        return np.log(np.maximum(codes, np.float32(1e-30))) if self._logged else codes


def _log_is_less_skewed(codes: np.ndarray, present: np.ndarray) -> bool:
    whole = codes[:, present.all(axis=0)] if present.all(axis=0).any() else codes[present][:, None]
    return bool(whole.size) and skewness(np.log(whole)).mean() < skewness(whole).mean()


def skewness(values: np.ndarray) -> np.ndarray:
    """Return the size of each column's skewness, which is 0 for a constant."""
    centred = values - values.mean(axis=0, dtype=float)
    centred /= abs(centred).max(axis=0) + 1e-300
    squared = centred * centred
    return abs((squared * centred).mean(axis=0)) / (squared.mean(axis=0) + 1e-100) ** 1.5
