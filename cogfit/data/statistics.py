"""Statistics of a data set, computed for a whole batch of simulated ones at once."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from cogfit.model.base import BaseModel
from cogfit.model.schedule import Columns, Schedule
from cogfit.model.spaces import Choice, Space, decoded

Series = Callable[[Columns], np.ndarray]
"""One number for each trial, from outcomes shaped (batch, trials)."""

QUANTILES = {"median": 0.5, "q10": 0.1, "q30": 0.3, "q70": 0.7, "q90": 0.9}
WORDS = {"mean": "mean", "sd": "SD", "median": "median", "q10": "10th percentile", "q90": "90th percentile"}
WORDS |= {"q30": "30th percentile", "q70": "70th percentile", "iqr": "interquartile range"}

MOST_SUMMARIES = 1000
VALUES_AT_ONCE, FEWEST_AT_ONCE = 2**16, 32


@dataclass(frozen=True)
class Condition:
    """Some of a data set's trials. `label` is like `lag=3`, and is empty for all of them."""

    label: str
    rows: np.ndarray


@dataclass(frozen=True)
class Statistic:
    """The mean, SD, interquartile range or a quantile of a series over one condition.

    Attributes:
        measure: its name without the condition, such as `time_mean`.
        words: the same for a reader, such as `mean time`.
        step: the least by which it can change, if the series is of whole numbers.
        present: which trials have a value, if not all do. A data set in which too few have gets `otherwise`.
        times: a second series, by which the first is multiplied. Statistics that share either compute it once.
    """

    measure: str
    words: str
    kind: str
    series: Series
    condition: Condition
    outcome: str = ""
    level: float | None = None
    unit: str = ""
    step: float = 0.0
    present: Series | None = None
    otherwise: float = math.nan
    times: Series | None = None

    @property
    def name(self) -> str:
        """Its key among a data set's summaries, such as `time_mean[present=1]`."""
        return f"{self.measure}[{self.condition.label}]" if self.condition.label else self.measure


def outcome_statistic(
    outcome: str, space: Space, kind: str, condition: Condition, level: float | None = None
) -> Statistic:
    """A statistic of one outcome; or, given a `level`, the share of trials that have that code."""
    step = 0.0 if level is None and not _whole(space) else 1 / len(condition.rows) if kind == "mean" else 0.0
    if _whole(space) and kind in QUANTILES:
        step = 1.0
    if level is None:
        return Statistic(
            f"{outcome}_{kind}",
            f"{WORDS[kind]} {'of ' if kind != 'mean' else ''}{outcome}",
            kind,
            lambda outcomes: outcomes[outcome],
            condition,
            outcome,
            None,
            space.unit,
            step,
        )
    option = str(decoded(space, np.asarray(level))) if isinstance(space, Choice) else None
    return Statistic(
        f"{outcome}_{option}_mean" if option else f"{outcome}_mean",
        f"proportion with {outcome} {option}" if option else f"proportion {outcome}",
        "mean",
        lambda outcomes: abs(outcomes[outcome] - level) <= 1e-6 * abs(level),
        condition,
        outcome,
        level,
        "",
        step,
    )


def presence(model: BaseModel, schedule: Schedule, outcome: str) -> Series:
    """A function that says which trials have an outcome that may be absent."""
    absence = model.absences[outcome]
    return lambda outcomes: np.broadcast_to(~absence.holds(schedule.designs | outcomes), outcomes[outcome].shape)


def where_present(model: BaseModel, schedule: Schedule, statistic: Statistic, otherwise: float) -> Statistic:
    """The statistic over those trials alone that have its outcome."""
    if statistic.outcome not in model.absences:
        return statistic
    return replace(statistic, present=presence(model, schedule, statistic.outcome), otherwise=otherwise)


def condition_label(spaces: Mapping[str, Space], codes: Mapping[str, float]) -> str:
    """`lag=3, side=left`."""
    values = {name: decoded(spaces[name], np.asarray(code)).item() for name, code in codes.items()}
    return ", ".join(f"{name}={value if isinstance(value, str) else f'{value:.10g}'}" for name, value in values.items())


def compute(statistics: Sequence[Statistic], outcomes: Columns, weights: np.ndarray | None = None) -> np.ndarray:
    """Each statistic of each data set, shaped (batch, statistics). `weights` repeats trials, for resampling."""
    count, trials = next(iter(outcomes.values())).shape[:2]
    # Every series is kept until the last statistic, so a few data sets at a time keep them all in the cache.
    size = max(FEWEST_AT_ONCE, VALUES_AT_ONCE // max(trials, 1))
    parts = ({name: codes[start : start + size] for name, codes in outcomes.items()} for start in range(0, count, size))
    return np.vstack([np.zeros((0, len(statistics))), *(_computed(statistics, part, weights) for part in parts)])


def _computed(statistics: Sequence[Statistic], outcomes: Columns, weights: np.ndarray | None) -> np.ndarray:
    results = np.full((len(next(iter(outcomes.values()))), len(statistics)), np.nan)
    known: dict[object, np.ndarray] = {}

    def on(rows: np.ndarray, series: Series, key: object) -> np.ndarray:
        if key not in known:
            known[key] = np.asarray(series(outcomes), float)
        return known[key].take(rows, axis=1)

    for column, statistic in enumerate(statistics):
        rows = statistic.condition.rows
        rows = rows if weights is None else np.repeat(rows, weights[rows])
        key = (statistic.outcome, statistic.level) if statistic.outcome else statistic.measure
        values = on(rows, statistic.series, statistic.series if statistic.times else key)
        if statistic.times:
            values = values * on(rows, statistic.times, statistic.times)
        if statistic.present:
            results[:, column] = _of_present(statistic, values, statistic.present(outcomes).take(rows, axis=1))
        elif values.shape[1] > (statistic.kind == "sd"):
            if statistic.kind == "mean":
                results[:, column] = values.mean(axis=1)
            elif statistic.kind == "sd":
                results[:, column] = values.std(axis=1, ddof=1)
            else:
                results[:, column] = _of_order(statistic.kind, partial(quantile, np.sort(values, axis=1)))
    return results


def _of_present(statistic: Statistic, values: np.ndarray, present: np.ndarray) -> np.ndarray:
    counts = present.sum(axis=1)
    enough = counts > (statistic.kind == "sd")
    results = np.full(len(values), statistic.otherwise)
    values, present, counts = values[enough], present[enough], counts[enough]
    if statistic.kind == "mean":
        results[enough] = values.mean(axis=1, where=present)
    elif statistic.kind == "sd":
        results[enough] = values.std(axis=1, ddof=1, where=present)
    else:
        ordered, sets = np.sort(np.where(present, values, np.inf), axis=1), np.arange(len(values))

        def at(share: float) -> np.ndarray:
            place = share * (counts - 1)
            below, above = ordered[sets, place.astype(int)], ordered[sets, np.ceil(place).astype(int)]
            return below + (above - below) * (place % 1)

        results[enough] = _of_order(statistic.kind, at)
    return results


def _of_order(kind: str, at: Callable[[float], np.ndarray]) -> np.ndarray:
    """A quantile or the interquartile range, given the function that gives any quantile."""
    return at(0.75) - at(0.25) if kind == "iqr" else at(QUANTILES[kind])


def quantile(ordered: np.ndarray, share: float) -> np.ndarray:
    """NumPy's default quantile of each sorted row. NumPy's own call costs more than all of a small person's check."""
    place = share * (ordered.shape[1] - 1)
    below, above = ordered[:, int(place)], ordered[:, math.ceil(place)]
    return below + (above - below) * (place % 1)


def _whole(space: Space) -> bool:
    return type(space).__name__ in ("Integer", "Binary")
