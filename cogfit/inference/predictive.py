"""Checking a fit against its own predictions."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import stats

from cogfit.data.defaults import by_condition, conditions, default_statistics
from cogfit.data.statistics import Condition, Statistic, compute
from cogfit.data.summaries import Summaries, from_statistics
from cogfit.inference.problem import Problem
from cogfit.model.priors import Params
from cogfit.model.schedule import Columns
from cogfit.model.sequences import code_shape

FALSE_ALARMS = 0.01
"""The chance that the check flags a data set which the model did produce."""
INTERVAL = (0.05, 0.95)
NAMED = 6


@dataclass(frozen=True)
class Prediction:
    """Data sets simulated at some posterior draws, and a table of how they compare with the observed one."""

    draws: np.ndarray
    outcomes: Columns
    table: pd.DataFrame

    def warnings(self, numbers: bool) -> list[str]:
        """A sentence that names what the model misses. Without `numbers`, people with the same misses share it."""
        missed = self.table[self.table["missed"]]
        if missed.empty:
            return []
        parts = []
        for _, row in missed.loc[missed["z"].abs().nlargest(NAMED).index].sort_index().iterrows():
            values = f"observed {_rounded(row['observed'])}, predicted {_rounded(row['predicted'])} {row['unit']}"
            detail = values.strip() if numbers else f"predicted too {'low' if row['z'] > 0 else 'high'}"
            parts.append(f"{row['measure']}{' at ' + row['condition'] if row['condition'] else ''} ({detail})")
        parts += [f"and {len(missed) - NAMED} more"] if len(missed) > NAMED else []
        advice = "The estimates describe a model that does not fully fit."
        return [f"The fitted model misses the data: {'; '.join(parts)}. {advice}"]


def predict(problem: Problem, draws: Params, count: int) -> Prediction:
    """Simulate the data's own trials at `count` posterior draws, and compare."""
    model, dataset = problem.model, problem.dataset
    total = len(next(iter(draws.values())))
    chosen = np.unique(np.linspace(0, total - 1, count).astype(int))
    outcomes, returned = problem.simulator.outcomes({name: values[chosen] for name, values in draws.items()})
    if problem.summaries.statistics:
        compared = [problem.summaries]
    else:
        compared = [
            problem.summaries,
            from_statistics(dataset, [s for s in default_statistics(model, dataset) if s.kind == "mean" and s.outcome]),
        ]
    limit = FALSE_ALARMS / sum(len(summaries.names) for summaries in compared)
    tables = [
        _compare(summaries, outcomes, limit, np.random.default_rng(problem.simulator.seed)) for summaries in compared
    ]
    if unseen := _unobserved(problem):
        tables.append(
            _table(unseen, [s.name for s in unseen], np.full(len(unseen), np.nan), compute(unseen, outcomes)).assign(
                se=np.nan, z=np.nan, missed=False
            )
        )
    return Prediction(chosen[returned], outcomes, pd.concat(tables, ignore_index=True))


def _compare(summaries: Summaries, outcomes: Columns, limit: float, rng: np.random.Generator) -> pd.DataFrame:
    simulated, observed = summaries.of(outcomes), summaries.observed
    simulated = np.where(np.isfinite(simulated), simulated, np.nanmedian(np.vstack([simulated, observed]), axis=0))
    stated = np.sqrt(np.diag(summaries.stated_covariance))
    table = _table(summaries.statistics, summaries.names, observed, simulated)
    simulated = simulated + stated * rng.standard_normal(simulated.shape)
    centre = simulated.mean(axis=0)
    # Summaries may be skewed or discrete, so the spread is that of the observed value's side, and at least a step.
    side = np.sign(simulated - centre) == np.sign(observed - centre)
    one_sided = np.sqrt(((simulated - centre) ** 2 * side).sum(axis=0) / np.maximum(side.sum(axis=0), 1))
    steps = summaries.steps(simulated)
    spread = np.max([one_sided, simulated.std(axis=0, ddof=1), 0.7 * steps, 1e-9 * abs(observed) + 1e-300], axis=0)
    z = (observed - centre) / spread
    beyond = (observed < simulated.min(axis=0)) | (observed > simulated.max(axis=0))
    chance = 2 * stats.t.sf(abs(z) / np.sqrt(1 + 1 / len(simulated)), len(simulated) - 1)
    return table.assign(se=np.where(stated > 0, stated, np.nan), z=z, missed=beyond & (chance < limit))


def _table(
    statistics: Sequence[Statistic] | None, names: Sequence[str], observed: np.ndarray, simulated: np.ndarray
) -> pd.DataFrame:
    low, high = np.quantile(simulated, INTERVAL, axis=0)
    described = (
        [(s.words, s.condition.label, s.unit) for s in statistics] if statistics else [(name, "", "") for name in names]
    )
    table = pd.DataFrame(described, columns=["measure", "condition", "unit"])
    table.insert(0, "summary", list(names))
    return table.assign(observed=observed, predicted=simulated.mean(axis=0), low=low, high=high)


def _unobserved(problem: Problem) -> list[Statistic]:
    """The means of outcomes that the data lack: predictions that nothing was fitted to."""
    model, dataset = problem.model, problem.dataset
    seen = {*dataset.outcomes, *(entry.statistic.outcome for entry in dataset.entries)}
    groups: list[Condition] = list({e.row: e.statistic.condition for e in dataset.entries}.values()) or conditions(
        model, dataset
    )
    return [
        s
        for name, space in model.outcomes.items()
        if name not in seen and not code_shape(space)
        for s in by_condition(name, space, groups, ["mean"])
    ]


def _rounded(value: float) -> str:
    return f"{value:,.0f}" if 100 <= abs(value) < 1e9 else f"{value:.3g}"
