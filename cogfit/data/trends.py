"""Summary statistics for several designs that vary together: regression coefficients, and the spread about the fit.

Binning the trials once for each design would count every trial several times over, and each bin's SD would be mostly
the other designs' effects. Coefficients on orthogonal terms share no noise, and for a linear model lose nothing.
"""

from collections.abc import Iterator
from itertools import combinations

import numpy as np

from cogfit.data.dataset import Dataset
from cogfit.data.statistics import Condition, Series, Statistic
from cogfit.model.base import BaseModel
from cogfit.model.schedule import Columns
from cogfit.model.spaces import Choice, decoded

TRIALS_A_TERM, MOST_TERMS = 6, 48
LEAST_NEW = 0.1
"""A term is kept if this share of its SD is not in the earlier terms."""


class Regressors:
    """Functions of the designs that are orthogonal over the scored trials, each with a mean square of 1.

    Attributes:
        names: each term's, such as "the interaction of contrast and size".
        values: (term, trial), which are 0 on a trial that is not scored.
        main: how many of the first terms are main effects.
    """

    def __init__(self, model: BaseModel, dataset: Dataset) -> None:
        self.rows = np.flatnonzero(dataset.scored)
        main, others = _candidates(model, {name: dataset.schedule.designs[name][self.rows] for name in model.designs})
        most = min(max(len(main), len(self.rows) // TRIALS_A_TERM), MOST_TERMS, len(self.rows) // 2)
        self.names: list[str] = []
        basis = np.ones((1, len(self.rows)))
        for name, column in (main | others).items():
            new = column - (basis @ column / len(column)) @ basis
            if len(self.names) < most and new.std() > LEAST_NEW * column.std() > 0:
                self.names.append(name)
                basis = np.vstack([basis, new / new.std()])
        self.main = sum(name in main for name in self.names)
        self.values = np.zeros((len(self.names), dataset.schedule.trials))
        self.values[:, self.rows] = basis[1:]

    def residuals(self, values: np.ndarray) -> np.ndarray:
        """Return what the terms and a constant leave of values shaped (batch, trial)."""
        centred = values - values[:, self.rows].mean(axis=1, keepdims=True)
        return centred - (centred @ self.values.T / len(self.rows)) @ self.values


def trends(terms: Regressors, mean: Statistic) -> Iterator[Statistic]:
    """Yield the coefficient on each term of the series whose overall `mean` this is."""
    for name, term in zip(terms.names, terms.values, strict=True):
        yield _statistic(mean, "trend", f"trend of {mean.words} with {name}", name, mean.series, term)


def spreads(terms: Regressors, mean: Statistic, shape: bool) -> Iterator[Statistic]:
    """Yield the SD of a numeric outcome about its regression, and how that changes with each design.

    With `shape`, also the residuals' median and 10th percentile, as multiples of their SD.
    """

    def residuals(outcomes: Columns) -> np.ndarray:
        return terms.residuals(np.asarray(mean.series(outcomes), float))

    def standardised(outcomes: Columns) -> np.ndarray:
        found = residuals(outcomes)
        return found / np.maximum(found[:, terms.rows].std(axis=1, keepdims=True), 1e-300)

    def sizes(outcomes: Columns) -> np.ndarray:
        return abs(standardised(outcomes))

    outcome = mean.outcome
    yield Statistic(
        f"{outcome}_residual_sd", f"residual SD of {outcome}", "sd", residuals, mean.condition, unit=mean.unit
    )
    for name, term in zip(terms.names[: terms.main], terms.values, strict=False):
        yield _statistic(mean, "spread", f"trend of the SD of {outcome} with {name}", name, sizes, term)
    for kind, words in {"q10": "10th percentile", "median": "median"}.items() if shape else ():
        yield Statistic(
            f"{outcome}_residual_{kind}",
            f"standardised residual {words} of {outcome}",
            kind,
            standardised,
            mean.condition,
        )


def _statistic(mean: Statistic, kind: str, words: str, name: str, series: Series, term: np.ndarray) -> Statistic:
    measure, everything = f"{mean.measure}_{kind}({name})", Condition("", mean.condition.rows)
    return Statistic(measure, words, "mean", series, everything, times=lambda outcomes: term[None])


def _candidates(model: BaseModel, designs: Columns) -> tuple[Columns, Columns]:
    """The main effects, and then the other terms in the order of their usual importance."""
    main: dict[str, Columns] = {}
    curves: list[Columns] = [{}, {}, {}]
    for name, codes in designs.items():
        space, levels = model.designs[name], np.unique(codes)
        if isinstance(space, Choice) and space.labelled:
            labels = decoded(space, levels)
            main[name] = {
                f"{name}={label}": 1.0 * (codes == it) for label, it in zip(labels[1:], levels[1:], strict=True)
            }
        elif len(levels) > 1:
            main[name] = {name: (codes - codes.mean()) / codes.std()}
            # Powers of ranks follow a curve wherever the trials are, even if those are spaced by ratios.
            ranks = 2 * np.searchsorted(np.sort(codes), codes) / len(codes) - 1
            for power, words in enumerate([f"the rank of {name}", f"{name} squared", f"{name} cubed"]):
                curves[power][words] = ranks ** (power + 1)
    interactions = {
        f"{first} by {second}": (left - left.mean()) * (right - right.mean())
        for one, other in combinations(main.values(), 2)
        for first, left in one.items()
        for second, right in other.items()
    }
    effects = {name: column for columns in main.values() for name, column in columns.items()}
    return effects, curves[0] | interactions | curves[1] | curves[2]
