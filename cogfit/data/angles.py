"""Summary statistics of angles. A mean or a quantile would depend on where the circle is cut, and these do not."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import product
from typing import NamedTuple

import numpy as np

from cogfit.data.dataset import Dataset
from cogfit.data.statistics import Condition, Series, Statistic, presence
from cogfit.model.base import BaseModel
from cogfit.model.schedule import Columns
from cogfit.model.spaces import Circular, Spaces
from cogfit.model.unknown import given_outcomes


class Moment(NamedTuple):
    """The mean of `function(multiple * angle)`. `key` ends its name, and `words` are for a reader."""

    key: str
    words: str
    function: Callable[[np.ndarray], np.ndarray]
    multiple: int


MOMENTS = (
    Moment("cos", "cosine of", np.cos, 1),
    Moment("sin", "sine of", np.sin, 1),
    Moment("cos2", "cosine of twice", np.cos, 2),
)
"""The first two give the mean direction and the concentration. The third tells guessing from imprecision."""
FINE_MOMENT = Moment("cos4", "cosine of four times", np.cos, 4)
MOST_STATISTICS = 300


def angles_among(spaces: Spaces) -> dict[str, Circular]:
    """Return those of the spaces that are angles."""
    return {name: space for name, space in spaces.items() if isinstance(space, Circular)}


def angle_statistics(
    model: BaseModel, dataset: Dataset, groups: Sequence[Condition], lagged: np.ndarray | None
) -> list[Statistic]:
    """Return the trigonometric moments of each recorded angle, and of its distance from each angle of the design.

    `lagged` has the trials that follow another in their block, if trials may depend on each other. On those, the
    distance from each angle of the trial before counts too.
    """
    outcomes = [name for name in angles_among(model.outcomes) if name in dataset.outcomes]
    outcomes = [name for name in outcomes if name not in given_outcomes(dataset.schedule.designs)]
    everything = Condition("", np.flatnonzero(dataset.scored))
    statistics: list[Statistic] = []
    for name in outcomes:
        others = [*_varying_designs(model, dataset), *outcomes[: outcomes.index(name)]]
        references: list[str | None] = [None, *others]
        affordable = len(outcomes) * len(references) * len(MOMENTS) * len(groups) <= MOST_STATISTICS
        for reference, condition in product(references, groups if affordable else [everything]):
            statistics += _moments(model, dataset, name, reference, condition, MOMENTS)
        for reference in references:
            statistics += _moments(model, dataset, name, reference, everything, [FINE_MOMENT])
        if lagged is not None:
            statistics += _serial(model, dataset, name, Condition("", lagged))
    return statistics


def _varying_designs(model: BaseModel, dataset: Dataset) -> list[str]:
    return [name for name in angles_among(model.designs) if np.ptp(dataset.schedule.designs[name]) > 0]


def _radians(model: BaseModel, dataset: Dataset, name: str) -> Series:
    space = angles_among(model.designs | model.outcomes)[name]
    if name in model.designs:
        return lambda outcomes: space.radians(dataset.schedule.designs[name][None])
    return lambda outcomes: space.radians(outcomes[name])


def _moments(
    model: BaseModel,
    dataset: Dataset,
    name: str,
    reference: str | None,
    condition: Condition,
    moments: Sequence[Moment],
) -> Iterator[Statistic]:
    """The moments of an outcome, or of how far it is from the `reference`, on the trials that have both."""
    angle = _radians(model, dataset, name)
    origin = _radians(model, dataset, reference) if reference else lambda outcomes: np.zeros(1)
    if reference in model.absences and reference in model.designs:
        shown = ~model.absences[reference].holds(dataset.schedule.designs)
        condition = Condition(condition.label, condition.rows[shown[condition.rows]])
    may_lack = [outcome for outcome in model.outcomes if outcome in (name, reference) and outcome in model.absences]
    gaps = [presence(model, dataset.schedule, outcome) for outcome in may_lack]
    present = (lambda outcomes: np.all([has(outcomes) for has in gaps], axis=0)) if gaps else None
    key, words = (f"{name}_from_{reference}", f"{name} minus {reference}") if reference else (name, name)

    def series(moment: Moment, outcomes: Columns) -> np.ndarray:
        return moment.function(moment.multiple * (angle(outcomes) - origin(outcomes)))

    for moment in moments if len(condition.rows) else ():
        title = f"mean {moment.words} {words}"
        yield Statistic(f"{key}_{moment.key}", title, "mean", partial(series, moment), condition, present=present)


def _serial(model: BaseModel, dataset: Dataset, name: str, condition: Condition) -> Iterator[Statistic]:
    """Serial dependence: the pull of the previous trial's angle on this one's error, or on this one itself."""
    angle, designs = _radians(model, dataset, name), _varying_designs(model, dataset)
    target = _radians(model, dataset, designs[0]) if designs else None

    def series(other: str, outcomes: Columns) -> np.ndarray:
        before = np.roll(_radians(model, dataset, other)(outcomes), 1, axis=1)
        if target is None:
            return np.cos(angle(outcomes) - before)
        return np.sin(angle(outcomes) - target(outcomes)) * np.sin(before - target(outcomes))

    for other in (name, *designs):
        words = f"pull of the previous {other} on {name}"
        yield Statistic(words.replace(" ", "_"), words, "mean", partial(series, other), condition)
