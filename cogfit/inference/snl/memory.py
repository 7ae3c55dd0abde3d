"""Fading averages of the past, which between them come close to whatever a learner keeps in its hidden state."""

import math
from collections.abc import Iterator
from itertools import combinations, product

import numpy as np

from cogfit.model.schedule import Columns, Schedule

RATES = np.array([1.0, 0.45, 0.2, 0.05], np.float32)[:, None, None]
"""How far an average moves toward each new value."""
MOST_MULTIPLIED, MOST_PRODUCTS, MOST_CELLS, MOST_CUES = 4, 16, 24, 32

Series = list[np.ndarray]
"""The indicators of the categorical outcomes, and then the numeric ones, each shaped (trial, data set)."""


class Memory:
    """There are three kinds of average, each at several rates, for the block and for each cue in it.

    - Products of the outcomes, which fade with every trial, as habits and win-stay, lose-shift do.
    - A feedback, such as a reward, for each *cell* of one or two earlier outcomes, such as a state and an action. It
      moves only when its cell comes up, as a value does under the delta rule.
    - The best of those values among one outcome's levels.

    Args:
        owners: the outcome to which each indicator belongs.
        reference: some simulations, which give each series' centre.

    Attributes:
        size: how many numbers there are before a trial. The last is a constant.
    """

    def __init__(self, schedule: Schedule, designs: Columns, owners: list[str], reference: Series) -> None:
        self._schedule, self.centres = schedule, [series.mean() for series in reference]
        varying = [codes for codes in designs.values() if np.ptp(codes) > 0]
        self._designs = [((codes - codes.mean()) / codes.std()).astype(np.float32)[:, None] for codes in varying]
        self._cues = [np.zeros(schedule.trials, int)]
        if cues := [codes for codes in varying if len(np.unique(codes)) <= min(MOST_CUES, schedule.longest // 4)]:
            labels = np.unique(np.column_stack(cues), axis=0, return_inverse=True)[1].ravel()
            blocks = np.cumsum(schedule.fresh)
            if blocks[-1] < len(np.unique(np.column_stack([blocks, labels]), axis=0)) < schedule.trials:
                self._cues.append(labels)
        self._indicators = {name: [at for at, it in enumerate(owners) if it == name] for name in owners}
        self._cells, alternatives = _cells(self._indicators, len(reference))
        widest = max(map(len, alternatives), default=1)
        self._alternatives = np.array([np.resize(it, widest) for it in alternatives], int).reshape(-1, widest)
        self.size = len(next(self.before_each_trial([series[:, :1] for series in reference])))

    def before_each_trial(self, series: Series) -> Iterator[np.ndarray]:
        """Yield the averages as they stand before each trial, shaped (average, data set)."""
        values, moves = self._inputs(series)
        valued = values.shape[1] - len(self._cells)
        constant = np.ones((1, values.shape[2]), np.float32)
        stores: list[dict[int, np.ndarray]] = []
        for trial, (is_fresh, is_lost) in enumerate(zip(self._schedule.fresh, self._schedule.lost, strict=True)):
            if is_fresh:
                stores = [{} for _ in self._cues]
            for store, cues in zip(stores, self._cues, strict=True):
                if cues[trial] not in store:
                    store[cues[trial]] = np.zeros((len(RATES), *values.shape[1:]), np.float32)
            held = [store[cues[trial]] for store, cues in zip(stores, self._cues, strict=True)]
            best = [averages[:, valued + self._alternatives].max(axis=2) for averages in held]
            yield np.concatenate([*(part.reshape(-1, constant.size) for part in held + best), constant])
            for averages in () if is_lost else held:
                change = values[trial] - averages
                change[:, valued:] *= moves[trial]
                change *= RATES
                averages += change

    def _inputs(self, series: Series) -> tuple[np.ndarray, np.ndarray]:
        """What each average moves toward, and whether each cell comes up, both shaped (trial, average, data set)."""
        centred = [values - centre for values, centre in zip(series, self.centres, strict=True)]
        first = centred[:MOST_MULTIPLIED]
        products = [math.prod(some) for size in range(1, len(first) + 1) for some in combinations(first, size)]
        products += [first[0] * design for design in self._designs]
        levels = {
            name: [1 - sum(series[at] for at in places), *(series[at] for at in places)]
            for name, places in self._indicators.items()
        }
        moves = np.empty((len(series[0]), len(self._cells), series[0].shape[1]), np.float32)
        for place, (_, cell) in enumerate(self._cells):
            moves[:, place] = math.prod(levels[name][level] for name, level in cell.items())
        feedback = [centred[index] for index, _ in self._cells]
        return np.stack([*products[:MOST_PRODUCTS], *feedback], axis=1, dtype=np.float32), moves


def _cells(indicators: dict[str, list[int]], count: int) -> tuple[list[tuple[int, dict[str, int]]], list[list[int]]]:
    """Each value's feedback, by its place among the `count` series, and cell; and the values that are alternatives.

    The feedback is the last categorical outcome or any numeric one, since a trial's result is declared after its cause.
    """
    names = list(indicators)
    feedbacks = [(indicators[names[-1]][0], names[:-1])] if names else []
    feedbacks += [(index, names) for index in range(sum(map(len, indicators.values())), count)]
    cells: list[tuple[int, dict[str, int]]] = []
    alternatives = []
    for size, (index, earlier) in product((1, 2), feedbacks):
        for some in combinations(earlier, size):
            *others, last = (range(1 + len(indicators[name])) for name in some)
            if len(cells) + len(last) * math.prod(map(len, others)) > MOST_CELLS:
                continue
            for levels in product(*others):
                alternatives.append([len(cells) + level for level in last])
                cells += [(index, dict(zip(some, (*levels, level), strict=True))) for level in last]
    return cells, alternatives
