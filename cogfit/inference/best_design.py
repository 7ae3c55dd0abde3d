"""`Fit.best_design`: the design that suits a fitted person best, with its uncertainty.

Every candidate is simulated with the same posterior draws and the same random numbers, so chance favours none of them.
"""

import math
import zlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from itertools import product
from numbers import Real as Number
from typing import Any, NamedTuple

import jax
import numpy as np
import pandas as pd
import xarray as xr

from cogfit.errors import CogfitError, cause, checked_seed, listed, suggestion, whole_number
from cogfit.inference.expectations import (
    Person,
    columns_between_people,
    fitted_levels,
    outcome_series,
    people_to_predict,
    schedule_for,
)
from cogfit.inference.thinning import spaced_rows
from cogfit.model.base import BaseModel
from cogfit.model.batching import compiled
from cogfit.model.compiled import Model
from cogfit.model.design_rules import DesignRules
from cogfit.model.priors import Params
from cogfit.model.schedule import Columns, Schedule
from cogfit.model.spaces import Binary, Choice, Circular, Real, Space, decoded, typed
from cogfit.report import tables
from cogfit.simulation.simulator import Simulator

Measure = Callable[[dict[str, np.ndarray]], Any]

DRAWS, BLACK_BOX_DRAWS = 256, 64
SIMULATIONS, BLACK_BOX_SIMULATIONS, MOST_SIMULATIONS = 256 * 512, 64 * 64, 10**7
"""Trials for each candidate. Monte Carlo error in a draw's mean can only widen the intervals."""
GRID, MOST_STEPS, MOST_CANDIDATES = 100, 32, 2000
"""The designs that are left open share about `GRID` candidates, and none has over `MOST_STEPS` values."""
COST = "cost"


@dataclass(frozen=True)
class Goal:
    """What to make least, once multiplied by `sign`, among the designs that keep each name within its `limits`."""

    objective: str
    sign: int
    limits: dict[str, tuple[float, float]]
    measures: dict[str, Measure]

    @classmethod
    def of(cls, minimise: Any, maximise: Any, at_least: Any, at_most: Any, measures: Any) -> "Goal":
        """Return the goal that the arguments of `Fit.best_design` state."""
        if (minimise is None) == (maximise is None) or not isinstance(minimise or maximise, str):
            raise CogfitError("Give one name as either minimise or maximise, such as minimise='width'.")
        lowest, highest = _checked_limits("at_least", at_least), _checked_limits("at_most", at_most)
        if not isinstance(measures, Mapping | None) or not all(map(callable, (measures or {}).values())):
            raise CogfitError(f"measures must be a dict of functions, not {measures!r}.")
        limits = {name: (lowest.get(name, -math.inf), highest.get(name, math.inf)) for name in lowest | highest}
        return cls(minimise or maximise, 1 if minimise else -1, limits, dict(measures or {}))

    @property
    def names(self) -> list[str]:
        """Every quantity that must be known of a candidate."""
        return list(dict.fromkeys([self.objective, *self.limits, *self.measures]))

    def kept(self, values: Mapping[str, np.ndarray]) -> np.ndarray:
        """Return whether each candidate keeps the limits. Candidates are along the last axis."""
        kept = np.isfinite(values[self.objective])
        for name, (low, high) in self.limits.items():
            kept = kept & (values[name] >= low) & (values[name] <= high)
        return kept

    def best(self, values: Mapping[str, np.ndarray]) -> np.ndarray:
        """Return the position of the best candidate that keeps the limits, or -1 if none does."""
        kept = self.kept(values)
        losses = np.where(kept, self.sign * values[self.objective], np.inf)
        return np.where(kept.any(axis=-1), losses.argmin(axis=-1), -1)


class Effort(NamedTuple):
    """The arguments of `Fit.best_design` that say how to simulate."""

    trials: int | None
    simulations: int | None
    seed: int


def best_designs(
    tree: xr.DataTree, model: BaseModel, designs: Any, goal: Goal, effort: Effort, participant: Any, interval: float
) -> pd.DataFrame:
    """Return the table of `Fit.best_design`, whose docstring has the arguments."""
    ends, candidates = tables.ends_of(interval), _candidates(model, designs, columns_between_people(tree, model))
    rows = []
    for person in people_to_predict(tree, candidates, participant):
        schedule, order = schedule_for(tree, model, candidates, person)
        schedule = schedule.take(np.argsort(order))
        allowed, costs = DesignRules.of(model).judged(schedule.designs)
        if not allowed.any():
            raise CogfitError(f"{model.name} allows none of these designs.")
        table = candidates[allowed].reset_index(drop=True)
        numbers = table.select_dtypes(["number", "bool"])
        known = {name: numbers[name].to_numpy() for name in numbers.columns} | {COST: costs[allowed]}
        values = _values(tree, model, schedule.take(np.flatnonzero(allowed)), known, goal, effort, person)
        label = {} if person.label is None else {"participant": person.label}
        rows.append(label | _described(table, values, goal, ends))
    return pd.DataFrame(rows)


def _checked_limits(role: str, limits: Any) -> dict[str, float]:
    limits = {} if limits is None else limits
    if not isinstance(limits, Mapping) or not all(isinstance(it, Number) and it == it for it in limits.values()):
        raise CogfitError(f"{role} must be a dict of numbers, such as {{'hit': 0.95}}, not {limits!r}.")
    return dict(limits)


def _candidates(model: BaseModel, designs: Any, own: list[str]) -> pd.DataFrame:
    """A row for each design to try. The columns in `own` belong to the person, and are not chosen."""
    if not model.designs:
        raise CogfitError(f"{model.name} has no designs to choose among.")
    if not isinstance(designs, pd.DataFrame | Mapping | None):
        raise CogfitError(f"designs must be a DataFrame of candidates, or a dict of values, not {designs!r}.")
    if designs is not None and "participant" in designs:
        raise CogfitError("Everyone has the same candidates, so leave participant out of them. Give participant=.")
    if isinstance(designs, pd.DataFrame):
        _check_count(len(designs))
        return designs.drop(columns=list(model.outcomes), errors="ignore").reset_index(drop=True)
    values = {name: np.ravel(given).tolist() for name, given in (designs or {}).items()}
    known = [*model.designs, *(model.regression.columns if model.regression else ())]
    for name in (name for name in values if name not in known and not model.from_data):
        raise CogfitError(f"{model.name} has no design {name!r}. It has: {listed(known)}.{suggestion(name, known)}")
    left_open = [name for name in model.designs if name not in values and name not in own]
    steps = int(np.clip(GRID ** (1 / max(len(left_open), 1)), 3, MOST_STEPS))
    levels = {name: typed(model.designs[name], np.array([*it.values()])) for name, it in fitted_levels(model).items()}
    for name, space in ((name, model.designs[name]) for name in left_open):
        values[name] = decoded(space, levels[name]).tolist() if name in levels else _across(name, space, steps)
    _check_count(math.prod(map(len, values.values())))
    return pd.DataFrame(product(*values.values()), columns=list(values))


def _check_count(count: int) -> None:
    if not 0 < count <= MOST_CANDIDATES:
        raise CogfitError(
            f"There are {count:,} candidates, and best_design takes 1 to {MOST_CANDIDATES:,}. Give the designs that "
            "stay the same a value, or give the candidates as a DataFrame."
        )


def _across(name: str, space: Space, steps: int) -> list[Any]:
    """A design's values, from one end of its range to the other."""
    if isinstance(space, Choice | Binary):
        return decoded(space, space.codes if isinstance(space, Choice) else np.arange(2)).tolist()
    if not math.isfinite(space.high - space.low):
        raise CogfitError(f"{name} has no end to its range, so list the values to try in designs.")
    if not isinstance(space, Real):
        return np.unique(np.linspace(space.low, space.high, steps).round().astype(int)).tolist()
    spaced = np.geomspace if space.log else np.linspace
    return np.unique(space.snapped(spaced(space.low, space.high, steps, not isinstance(space, Circular)))).tolist()


def _values(
    tree: xr.DataTree,
    model: BaseModel,
    candidates: Schedule,
    known: Mapping[str, Any],
    goal: Goal,
    effort: Effort,
    person: Person,
) -> dict[str, np.ndarray]:
    """The mean of each of the goal's names, shaped (draw, candidate). Those that are `known` need no simulation."""
    draws, trials, repeats = _plan(model, tables.draws_of(tree, person.place), effort)
    count = len(next(iter(draws.values())))
    params = {name: np.concatenate([values] * repeats) for name, values in draws.items()}
    seed = int(
        np.random.default_rng([checked_seed(effort.seed), zlib.crc32(str(person.label).encode())]).integers(2**32)
    )
    values = {name: np.zeros((count, candidates.trials)) for name in goal.names}
    for candidate in range(candidates.trials):
        designs = {name: codes[np.full(trials, candidate)] for name, codes in candidates.designs.items()}
        schedule = Schedule.of(designs, trials)
        outcomes, rows = Simulator(model, schedule, seed).outcomes(params)
        series = {name: (sums, counts) for name, sums, counts in outcome_series(model, designs, outcomes)}
        series |= {name: _counted(it) for name, it in _measured(model, goal.measures, designs, outcomes).items()}
        if model.latents and set(goal.names) - {*series, *known}:
            simulated = {name: it[rows] for name, it in params.items()}
            series = {
                name: _counted(it) for name, it in _latents(model, simulated, schedule, outcomes).items()
            } | series
        for name in goal.names:
            if name in series and not np.iscomplexobj(series[name][0]):
                sums, counts = (np.bincount(rows % count, it.sum(axis=1), count) for it in series[name])
                values[name][:, candidate] = sums / np.where(counts > 0, counts, np.nan)
            elif name in known:
                values[name][:, candidate] = known[name][candidate]
            else:
                usable = [*known, *(it for it in series if not np.iscomplexobj(series[it][0]))]
                raise CogfitError(
                    f"{name!r} is no number with a mean. Use: {listed(usable)}.{suggestion(name, usable)}"
                )
    return values


def _plan(model: BaseModel, draws: Params, effort: Effort) -> tuple[Params, int, int]:
    """The draws to simulate, the trials in a data set, and the data sets for each draw."""
    is_quick = isinstance(model, Model)
    rows = spaced_rows(len(next(iter(draws.values()))), 1, DRAWS if is_quick else BLACK_BOX_DRAWS)
    default = SIMULATIONS if is_quick else BLACK_BOX_SIMULATIONS
    simulations = default if effort.simulations is None else effort.simulations
    a_draw = max(whole_number("simulations", simulations, 1, MOST_SIMULATIONS) // len(rows), 1)
    if effort.trials is None and not model.independent_trials:
        raise CogfitError(
            f"In {model.name} a trial may depend on those before. Say how many to keep a design: trials=."
        )
    trials = a_draw if effort.trials is None else whole_number("trials", effort.trials, 1, MOST_SIMULATIONS // DRAWS)
    return {name: values[rows] for name, values in draws.items()}, trials, max(a_draw // trials, 1)


def _measured(model: BaseModel, measures: Mapping[str, Measure], designs: Columns, outcomes: Columns) -> Columns:
    """Each of the user's measures, shaped (data set, trial)."""
    if not measures:
        return {}
    shape, spaces = next(iter(outcomes.values())).shape[:2], model.designs | model.outcomes
    codes = {name: np.broadcast_to(designs[name], shape) for name in model.designs} | outcomes
    trials = {name: decoded(spaces[name], it) for name, it in codes.items()}
    for name, absence in model.absences.items():
        blank: Any = np.nan if trials[name].dtype.kind in "biuf" else None
        trials[name] = np.where(absence.holds(codes), blank, trials[name])
    found = {}
    for name, measure in measures.items():
        try:
            found[name] = np.broadcast_to(np.asarray(measure(dict(trials)), float), shape)
        except Exception as error:
            raise CogfitError(
                f"The measure {name!r} failed: {cause(error)}. It gets a dict of arrays ({listed(trials)}), and must "
                "give a number for each of their elements."
            ) from error
    return found


def _latents(model: BaseModel, params: Params, schedule: Schedule, outcomes: Columns) -> Columns:
    """Each latent that is one number a trial, shaped (data set, trial). Only a JAX model's can be had quickly."""
    if not isinstance(model, Model):
        return {}

    def one_set(own: Params, codes: Columns, schedule: Schedule) -> dict[str, jax.Array]:
        def trial(outcome: Params, design: Params, state: Any) -> tuple[Params, Any]:
            return outcome, model.kernel.latents(outcome, own, design, state)

        return model.over_trials(trial, codes, own, schedule)

    function = model.findings.setdefault("simulated latents", compiled(jax.vmap(one_set, (0, 0, None))))
    codes = {name: typed(model.outcomes[name], it) for name, it in outcomes.items()}
    found = function(model.with_fixed(params, len(next(iter(codes.values())))), codes, schedule)
    return {name: np.asarray(values) for name, values in found.items() if values.ndim == 2}


def _counted(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    present = ~np.isnan(values)
    return np.where(present, values, 0.0), present


def _described(
    candidates: pd.DataFrame, values: dict[str, np.ndarray], goal: Goal, ends: tuple[float, float]
) -> dict[str, Any]:
    """One person's row of the table."""
    # A design is the same at every draw, and its mean could round to just beyond a limit that it meets.
    means = {name: it[0] if (it == it[0]).all() else pd.DataFrame(it).mean().to_numpy() for name, it in values.items()}
    chosen, by_draw, kept = int(goal.best(means)), goal.best(values), goal.kept(values)
    row: dict[str, Any] = {}
    for name, column in candidates.items():
        row[str(name)] = column[chosen] if chosen >= 0 else column[0] if column.nunique() == 1 else np.nan
        if column.nunique() > 1 and column.dtype.kind in "iuf":
            # Where no candidate keeps the limits, a design that would do so lies beyond the last of them.
            beyond = goal.sign * np.inf if name == goal.objective else np.nan
            best = np.where(by_draw >= 0, column.to_numpy(float)[by_draw], beyond)
            row[f"{name}_low"], row[f"{name}_high"] = _interval(best, ends)
    for name in (name for name in values if name not in candidates):
        there = values[name][:, chosen] if chosen >= 0 else np.array([np.nan])
        row[name] = means[name][chosen] if chosen >= 0 else np.nan
        row[f"{name}_low"], row[f"{name}_high"] = _interval(there, ends)
    if goal.limits:
        row |= {"p_limits": kept[:, chosen].mean() if chosen >= 0 else np.nan, "p_any": kept.any(axis=1).mean()}
    return row


def _interval(draws: np.ndarray, ends: tuple[float, float]) -> np.ndarray:
    draws = draws[~np.isnan(draws)]
    return np.quantile(draws, ends, method="inverted_cdf") if len(draws) else np.full(2, np.nan)
