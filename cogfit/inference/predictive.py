"""Checking a fit against its own predictions."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import special

from cogfit.data.defaults import by_condition, conditions, default_statistics
from cogfit.data.statistics import Condition, Statistic, compute, quantile, where_present
from cogfit.data.summaries import Summaries, from_statistics
from cogfit.diagnostics.diagnostic import Diagnostic
from cogfit.diagnostics.messages import MOST_NAMED
from cogfit.inference.problem import Problem
from cogfit.inference.shapes import shapes
from cogfit.model.priors import Params
from cogfit.model.schedule import Columns
from cogfit.model.sequences import code_shape

FALSE_ALARMS = 0.01
"""The chance that the summaries flag a data set which the model did produce. The shapes add half as much."""
INTERVAL = (0.05, 0.95)
SHAPE = "_shape_misfit"


@dataclass(frozen=True)
class Prediction:
    """Data sets simulated at some posterior draws, and a table's columns on how they compare with the observed one.

    Attributes:
        rows: each data set's draw, in rising order, with the chains laid end to end.
        indices: each data set's number among the simulations of `seed`.
    """

    rows: np.ndarray
    outcomes: Columns
    table: Columns
    seed: int
    indices: np.ndarray

    def take(self, sets: np.ndarray) -> "Prediction":
        """Return the same check, with only these data sets."""
        outcomes = {name: codes[sets] for name, codes in self.outcomes.items()}
        return replace(self, rows=self.rows[sets], outcomes=outcomes, indices=self.indices[sets])

    def warnings(self, participant: str | int | None) -> list[Diagnostic]:
        """One warning that names the summary statistics which the model misses most, if it misses any."""
        missed = np.flatnonzero(self.table["missed"])
        if not len(missed):
            return []
        by_size = missed[np.argsort(-abs(self.table["z"][missed]), kind="stable")]
        worst = [self._row(index) for index in np.sort(by_size[:MOST_NAMED])]
        return [Diagnostic("misfit", participant=participant, worst=worst, count=len(missed))]

    def is_missed_among(self, people: int) -> bool:
        """Return whether a miss still stands after Bonferroni's correction for this many people."""
        z, is_shape = self.table["z"], np.char.endswith(self.table["summary"], SHAPE)
        summaries = np.count_nonzero(~is_shape & ~np.isnan(z))
        chances = np.where(is_shape, 2 * is_shape.sum() * special.ndtr(-z), summaries * _chance(z, len(self.rows)))
        return bool((chances[self.table["missed"]] < FALSE_ALARMS / people).any())

    def _row(self, index: int) -> dict[str, Any]:
        names = ("summary", "measure", "condition", "unit", "observed", "predicted", "z")
        row = {name: self.table[name][index].item() for name in names}
        row["shape_of"] = row["summary"].removesuffix(SHAPE) if row["summary"].endswith(SHAPE) else None
        return row


def predict(problem: Problem, draws: Params, rows: np.ndarray) -> Prediction:
    """Simulate the data's own trials at these rows of the posterior draws, and compare."""
    model, dataset, first = problem.model, problem.dataset, problem.simulator.calls
    outcomes, done = problem.simulator.outcomes({name: values[rows] for name, values in draws.items()})
    compared = [problem.summaries]
    if usual := problem.by_condition:
        others = [it for it in problem.summaries.statistics or () if it.name not in usual.names]
        compared = [usual, from_statistics(dataset, others)]
    if not problem.summaries.statistics:
        means = [it for it in default_statistics(model, dataset) if it.kind == "mean" and it.outcome]
        compared.append(from_statistics(dataset, means))
    limit = FALSE_ALARMS / sum(len(summaries.names) for summaries in compared)
    rng = np.random.default_rng(problem.simulator.seed)
    tables = [compare(summaries, outcomes, limit, rng) for summaries in compared]
    shaped = shapes(model, dataset, outcomes, rng)
    for name, (values, chance) in shaped.items():
        table = _table([(f"{name}{SHAPE}", f"misfit in the shape of {name}", "", "")], values[:1], values[1:, None])
        z, missed = -special.ndtri(max(chance, 1e-300)), chance < FALSE_ALARMS / 2 / len(shaped)
        tables.append(table | {"z": np.array([z]), "missed": np.array([missed])})
    if unseen := _unobserved(problem):
        tables.append(_table(_described(unseen), np.full(len(unseen), np.nan), compute(unseen, outcomes)))
    table = {name: np.concatenate([it[name] for it in tables]) for name in tables[0]}
    return Prediction(rows[done], outcomes, table, problem.simulator.seed, first + done)


def compare(summaries: Summaries, outcomes: Columns, limit: float, rng: np.random.Generator) -> Columns:
    """A summary is `missed` if it is beyond all of its simulated values, by a margin whose chance is under `limit`."""
    simulated, observed = summaries.of(outcomes), summaries.observed
    if not np.isfinite(simulated).all():
        simulated = np.where(np.isfinite(simulated), simulated, np.nanmedian(np.vstack([simulated, observed]), axis=0))
    stated = np.sqrt(np.diag(summaries.stated_covariance))
    named = _described(summaries.statistics) if summaries.statistics else [(it, it, "", "") for it in summaries.names]
    table = _table(named, observed, simulated)
    simulated = simulated + stated * rng.standard_normal(simulated.shape)
    centre = simulated.mean(axis=0)
    # Summaries may be skewed or discrete, so the spread is that of the observed value's side, and at least a step.
    side = np.sign(simulated - centre) == np.sign(observed - centre)
    one_sided = np.sqrt(((simulated - centre) ** 2 * side).sum(axis=0) / np.maximum(side.sum(axis=0), 1))
    steps = summaries.steps(simulated)
    spread = np.max([one_sided, simulated.std(axis=0, ddof=1), 0.7 * steps, 1e-9 * abs(observed) + 1e-300], axis=0)
    z = np.clip((observed - centre) / spread, -1000, 1000)
    beyond = (observed < simulated.min(axis=0)) | (observed > simulated.max(axis=0))
    errors = {"se": np.where(stated > 0, stated, np.nan), "z": z, "residual": _residuals(observed, simulated)}
    return table | errors | {"missed": beyond & (_chance(z, len(simulated)) < limit)}


def _chance(z: np.ndarray, sets: int) -> np.ndarray:
    """Of an error this large either way, where so many simulated data sets gave its centre and spread."""
    return 2 * special.stdtr(sets - 1, -abs(z) / np.sqrt(1 + 1 / sets))


def _residuals(observed: np.ndarray, simulated: np.ndarray) -> np.ndarray:
    """Each observed value's expected normal score, given its rank. Unlike z, it averages 0 for any skew or ties."""
    margin, count = 1e-9 * abs(observed), len(simulated) + 1
    below = (simulated < observed - margin).sum(axis=0) / count
    up_to = ((simulated <= observed + margin).sum(axis=0) + 1) / count
    at_low, at_high = (np.exp(-(special.ndtri(share) ** 2) / 2) / np.sqrt(2 * np.pi) for share in (below, up_to))
    return (at_low - at_high) / (up_to - below)


def _described(statistics: Sequence[Statistic]) -> list[tuple[str, str, str, str]]:
    return [(it.name, it.words, it.condition.label, it.unit) for it in statistics]


def _table(described: list[tuple[str, str, str, str]], observed: np.ndarray, simulated: np.ndarray) -> Columns:
    ordered, blank = np.sort(simulated, axis=0), np.full(len(observed), np.nan)
    low, high = (quantile(ordered.T, share) for share in INTERVAL)
    words = dict(zip(["summary", "measure", "condition", "unit"], np.array(described).T, strict=True))
    numbers = {"observed": observed, "predicted": simulated.mean(axis=0), "low": low, "high": high}
    return words | numbers | {"se": blank, "z": blank, "residual": blank, "missed": np.zeros(len(observed), bool)}


def _unobserved(problem: Problem) -> list[Statistic]:
    """The means of outcomes that the data lack: predictions that nothing was fitted to."""
    model, dataset = problem.model, problem.dataset
    seen = {*dataset.outcomes, *(entry.statistic.outcome for entry in dataset.entries)}
    if seen >= set(model.outcomes):
        return []
    groups: list[Condition] = list({e.row: e.statistic.condition for e in dataset.entries}.values()) or conditions(
        model, dataset
    )
    return [
        where_present(model, dataset.schedule, statistic, np.nan)
        for name, space in model.outcomes.items()
        if name not in seen and not code_shape(space)
        for statistic in by_condition(name, space, groups, ["mean"])
    ]
