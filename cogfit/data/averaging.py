"""The summaries of pooled people: each statistic is taken within each person, and then averaged (Vincentising).

One parameter set has no differences between people. Over all their trials together, it would have to pass those off as
a person's own variability.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from cogfit.data.dataset import Dataset
from cogfit.data.defaults import FEW_CONDITIONS, TRIALS_FOR, by_condition, conditions, default_statistics
from cogfit.data.statistics import Condition, Series, Statistic, compute
from cogfit.data.summaries import Summaries
from cogfit.model.base import BaseModel
from cogfit.model.schedule import Columns
from cogfit.model.spaces import Binary, Choice, Real

QUANTILES = "q10", "q30", "median", "q70", "q90"
FIFTHS = "lowest", "second", "middle", "fourth", "highest"


def averaged_summaries(model: BaseModel, dataset: Dataset) -> Summaries | None:
    """Return them, or None where they do not apply.

    That is so for one person, for people who have too few trials each, for a model with its own summaries, and where
    the same trials would be binned by several designs, which calls for `regression_statistics`.
    """
    if dataset.people == 1 or dataset.entries or model.summaries is not None or model.discrepancy is not None:
        return None
    groups = conditions(model, dataset)
    if sum(len(group.rows) for group in groups) > dataset.scored.sum():
        return None
    usual = default_statistics(model, dataset)
    for statistics in filter(None, [_of_response_and_time(model, dataset, groups), usual]):
        people = [_by_person(dataset, it.condition, TRIALS_FOR[it.kind]) for it in statistics]
        kept = [sum(map(len, own)) / len(it.condition.rows) for it, own in zip(statistics, people, strict=True)]
        if min(kept) >= 0.5:
            return _averaged(dataset, statistics, people)
    return None


def _averaged(dataset: Dataset, statistics: list[Statistic], people: list[list[np.ndarray]]) -> Summaries:
    """`people` has, for each statistic, the rows of each person who counts toward it."""
    pairs = zip(statistics, people, strict=True)
    own = [replace(it, condition=Condition(it.condition.label, rows)) for it, parts in pairs for rows in parts]
    first_trials = np.array([statistic.condition.rows[0] for statistic in own])
    starts = np.cumsum([0, *map(len, people[:-1])])
    observed = compute(own, {name: codes[None] for name, codes in dataset.outcomes.items()})

    def of(outcomes: Columns, weights: np.ndarray | None = None) -> np.ndarray:
        # Only the observed people are ever resampled, and each as a whole.
        values = compute(own, outcomes) if weights is None else observed
        counts = np.ones(len(own)) if weights is None else weights[first_trials]
        with np.errstate(invalid="ignore"):
            return np.add.reduceat(values * counts, starts, axis=1) / np.add.reduceat(counts, starts)

    means = of({}, np.ones(dataset.schedule.trials))[0]
    return Summaries(dataset, tuple(statistic.name for statistic in statistics), means, of, statistics)


def _by_person(dataset: Dataset, condition: Condition, fewest: int = 1) -> list[np.ndarray]:
    """The rows of each person who has so many trials in the condition."""
    rows = np.sort(condition.rows)
    parts = np.split(rows, np.flatnonzero(np.diff(dataset.schedule.person[rows])) + 1)
    return [own for own in parts if len(own) >= fewest]


def _of_response_and_time(model: BaseModel, dataset: Dataset, groups: list[Condition]) -> list[Statistic]:
    """Five quantiles and the conditional accuracy function, if a trial is one of a few responses and one number.

    These are what group fits of response times use, and no outlier moves them far.
    """
    spaces = {name: model.outcomes[name] for name in dataset.outcomes}
    times = [name for name, space in spaces.items() if type(space) is Real]
    responses = [name for name, space in spaces.items() if isinstance(space, Binary | Choice)]
    is_plain = model.independent_trials and not model.absences.keys() & spaces.keys()
    if not (len(spaces) == 2 and times and responses and is_plain) or len(groups) > FEW_CONDITIONS:
        return []
    if min(len(group.rows) for group in groups) < TRIALS_FOR["median"]:
        return []
    (time,), (response,) = times, responses
    shares = by_condition(response, spaces[response], [Condition("", groups[0].rows)], ["mean"])
    by_fifth = [statistic for share in shares for statistic in _by_fifth(dataset, groups, share, time)]
    return [*by_condition(time, spaces[time], groups, QUANTILES), *by_fifth]


def _by_fifth(dataset: Dataset, groups: list[Condition], share: Statistic, time: str) -> Iterator[Statistic]:
    cells = [rows for group in groups for rows in _by_person(dataset, group)]
    for place, fifth in enumerate(FIFTHS):
        series = partial(_in_a_fifth, share.series, time, place, cells)
        measure, words = f"{share.measure}_in_{fifth}_{time}", f"{share.words} in the {fifth} fifth of {time}"
        yield from (Statistic(measure, words, "mean", series, group) for group in groups)


def _in_a_fifth(response: Series, time: str, place: int, cells: list[np.ndarray], outcomes: Columns) -> np.ndarray:
    """A series whose mean over each cell is the response's mean over one fifth of the cell's times."""
    found, responses = np.zeros(outcomes[time].shape), response(outcomes)
    for rows in cells:
        in_order = np.take_along_axis(responses[:, rows], outcomes[time][:, rows].argsort(axis=1), axis=1)
        # A trial that straddles two fifths counts toward both.
        edges = np.clip(np.arange(len(rows) + 1) * len(FIFTHS) / len(rows), place, place + 1)
        found[:, rows] = (in_order @ np.diff(edges))[:, None]
    return found
