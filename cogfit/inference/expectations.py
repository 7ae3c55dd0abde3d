"""`Fit.predict`: each outcome's expected value on any designs, with a credible interval.

The expected value at one posterior draw is a mean over simulated trials, so it has Monte Carlo error, which would widen
the interval. The simulations are made in two halves, whose difference measures that error, and it is taken out.
"""

import warnings
import zlib
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from cogfit.errors import CogfitError, checked_seed, listed, whole_number
from cogfit.inference.thinning import spaced_rows
from cogfit.model.base import BaseModel
from cogfit.model.compiled import Model
from cogfit.model.priors import Params
from cogfit.model.schedule import Columns, Schedule, block_by_block
from cogfit.model.spaces import Binary, Choice, Circular, Sequence, typed
from cogfit.report import tables
from cogfit.simulation.simulator import Simulator

DRAWS, BLACK_BOX_DRAWS = 400, 100
TRIALS_A_PERSON, TRIALS_A_STUDY, TRIALS_AT_ONCE = 8_000_000, 64_000_000, 2_000_000
"""By default, a compiled model simulates no more trials than these."""
TRIALS_A_SET = 256
"""Independent trials are repeated until a simulated data set has about this many."""
NOISE_SHARE = 0.2
"""Simulation stops once Monte Carlo error makes up no more than this share of the variance between draws."""
NEGLIGIBLE = 0.002
"""An error this small in an option's probability is always allowed, or a rare option would take the whole budget."""
MOST_VALUES = 50_000
"""The most designs, times participants."""

Means = dict[str, np.ndarray]
"""By column, shaped (3, draw, design): from all the simulations, and from each half. An angle's are complex."""


class Person(NamedTuple):
    """A participant, their place in the fit, and which rows of the designs are theirs."""

    label: Any
    place: int
    rows: np.ndarray


def expected_outcomes(
    tree: xr.DataTree,
    model: BaseModel,
    designs: Any,
    participant: Any,
    average: bool,
    interval: float,
    simulations: int | None,
    seed: int,
) -> pd.DataFrame:
    """Return the table of `Fit.predict`, whose docstring has the arguments."""
    ends, table = tables.ends_of(interval), _as_table(model, designs)
    if average and "participant" in table:
        raise CogfitError("average=True gives everyone the same designs, so leave out the column participant.")
    people = _in_their_groups(tree, model, table, people_to_predict(tree, table, participant))
    if sum(len(person.rows) for person in people) > MOST_VALUES:
        raise CogfitError(f"predict takes up to {MOST_VALUES:,} designs times participants. Ask for them in parts.")
    if simulations is None:
        simulations = min(TRIALS_A_PERSON, TRIALS_A_STUDY // len(people)) if isinstance(model, Model) else 1
    budget = whole_number("simulations", simulations, 1, 10**10)
    table = table.drop(columns=["participant", *model.outcomes], errors="ignore")
    # Each party gets rows of its own: one person, or all those who are averaged over the same designs.
    parties: dict[Any, list[Person]] = {}
    for person in people:
        parties.setdefault(person.rows.tobytes() if average else person.place, []).append(person)
    parts, people = [], [party[0] for party in parties.values()]
    for party in parties.values():
        own = table.iloc[party[0].rows]
        means = _averaged(_means(tree, model, own, person, budget, checked_seed(seed)) for person in party)
        parts.append(_joined(own, _described(model, means, ends)))
    found = pd.concat(parts)
    if not average and people[0].label is not None:
        found.insert(0, "participant", [person.label for person in people for _ in person.rows])
    in_order = np.argsort(np.concatenate([person.rows for person in people]), kind="stable")
    return found.iloc[in_order] if len(found) == len(table) else found.reset_index(drop=True)


def _as_table(model: BaseModel, designs: Any) -> pd.DataFrame:
    if designs is None and not model.designs and model.independent_trials:
        return pd.DataFrame(index=range(1))
    if isinstance(designs, Mapping) and not any(np.ndim(value) for value in designs.values()):
        designs = [designs]
    columns = listed([*model.designs, *filter(None, [model.block_column])])
    try:
        table = pd.DataFrame(designs)
    except (ValueError, TypeError) as error:
        raise CogfitError(f"designs must be a DataFrame or a dict of columns ({columns}): {error}") from error
    if not len(table):
        raise CogfitError(f"Give the designs to predict, with a row for each trial. The columns are: {columns}.")
    return table


def people_to_predict(tree: xr.DataTree, table: pd.DataFrame, participant: Any) -> list[Person]:
    """Return the people whom `participant`, or a column of that name, asks for. By default it is everyone."""
    labels, everything = tables.people_of(tree), np.arange(len(table))
    places = list(range(len(labels))) if participant is None else [tables.place_of(tree, participant)]
    if "participant" not in table or (labels == [None] and table["participant"].nunique() == 1):
        return [Person(labels[place], place, everything) for place in places]
    if participant is not None:
        raise CogfitError("Give either participant= or a column participant in the designs, and not both.")
    codes, named = pd.factorize(table["participant"], use_na_sentinel=False)
    places = [tables.place_of(tree, label) for label in named]
    return [Person(labels[place], place, everything[codes == code]) for code, place in enumerate(places)]


def schedule_for(
    tree: xr.DataTree, model: BaseModel, table: pd.DataFrame, person: Person
) -> tuple[Schedule, np.ndarray]:
    """Return these designs as one of the fit's people would meet them, block by block, and the rows in that order."""
    table = table.assign(**_own_columns(tree, model, table, person))
    order = block_by_block(table[model.reset_on].to_numpy()) if model.reset_on else None
    order = np.arange(len(table)) if order is None else order
    schedule = model.schedule(table.iloc[order])
    for name, levels in fitted_levels(model).items():
        is_known = np.isclose(schedule.designs[name][:, None], list(levels.values()), rtol=1e-6, atol=0).any(axis=1)
        if not is_known.all():
            raise CogfitError(
                f"The fit's formulas have no effect for {name} = {table[name].iloc[order[is_known.argmin()]]}, which "
                f"was not in the data. They have: {listed(levels)}."
            )
    added = {name: table[name].to_numpy(float)[order] for name in _worked_out(tree) if name in table}
    return schedule._replace(designs=schedule.designs | added), order


def fitted_levels(model: BaseModel) -> dict[str, dict[str, float]]:
    """Return the codes, by their labels, of each column that a formula takes as conditions or as items."""
    if model.regression is None:
        return {}
    each = (predictor.levels.items() for predictor in model.regression.predictors.values())
    return {name: levels for columns in each for name, levels in columns if "" not in levels} | model.regression.items


def columns_between_people(tree: xr.DataTree, model: BaseModel) -> list[str]:
    """Return the formulas' columns that change within nobody in a group fit. Each person is predicted at their own."""
    if "population" not in tree or model.regression is None or "participant" not in tree["constant_data"]:
        return []
    trials = tree["constant_data"].dataset
    columns = {name: pd.Series(trials[name].values) for name in model.regression.columns if name in trials}
    return [name for name, it in columns.items() if it.groupby(trials["participant"].values).nunique().max() == 1]


def _in_their_groups(tree: xr.DataTree, model: BaseModel, table: pd.DataFrame, people: list[Person]) -> list[Person]:
    """The people, each with only the rows that have their own value of any column that differs between people."""
    if not (names := [name for name in columns_between_people(tree, model) if name in table]):
        return people
    trials = tree["constant_data"].dataset
    own = pd.DataFrame({name: trials[name].values for name in names}).groupby(trials["participant"].values).first()
    designs = table[names].to_numpy(object)
    people = [
        it._replace(rows=it.rows[(designs[it.rows] == own.loc[it.label].to_numpy()).all(axis=1)]) for it in people
    ]
    if len(left := np.setdiff1d(np.arange(len(table)), np.concatenate([person.rows for person in people]))):
        asked = listed(f"{name} = {value}" for name, value in zip(names, designs[left[0]], strict=True))
        raise CogfitError(
            f"Row {left[0] + 1} of designs has {asked}, which none of the participants asked for has. Each one's "
            f"parameters are for their own {listed(names)} alone, so give those or leave them out."
        )
    return [person for person in people if len(person.rows)]


def _means(tree: xr.DataTree, model: BaseModel, table: pd.DataFrame, person: Person, budget: int, seed: int) -> Means:
    """One person's expected outcomes at some of their draws."""
    draws = tables.draws_of(tree, person.place)
    if regression := model.regression:
        # Where no item is named, it is the typical one, whose effects are 0.
        unnamed = {name: next(iter(levels)) for name, levels in regression.items.items() if name not in table}
        unnamed = {name: label for name, label in unnamed.items() if name not in columns_between_people(tree, model)}
        draws |= {term.name: 0 * draws[term.name] for term in regression.of_items if term.grouping in unnamed}
        table = table.assign(**unnamed)
    schedule, order = schedule_for(tree, model, table, person)
    means = _enumerated(model, schedule, draws)
    if means is None:
        own_seed = int(np.random.default_rng([seed, zlib.crc32(str(person.label).encode())]).integers(2**32))
        means = _simulated(model, schedule, draws, budget, own_seed)
    return {name: values[..., np.argsort(order)] for name, values in means.items()}


def _worked_out(tree: xr.DataTree) -> dict[str, list[float | None]]:
    return tables.about(tree, "worked_out") if "worked_out" in tree.attrs else {}


def _own_columns(tree: xr.DataTree, model: BaseModel, table: pd.DataFrame, person: Person) -> dict[str, Any]:
    """The columns that designs may leave out: the block, and any that never changed in this person's data."""
    found: dict[str, Any] = {model.block_column: 1} if model.block_column else {}
    for name, values in _worked_out(tree).items():
        if values[person.place] is None and name not in table:
            raise CogfitError(f"{model.name} worked out {name} for each fitted trial, so the designs need it too.")
        found[name] = values[person.place]
    if person.label is not None and model.regression:
        trials = tree["constant_data"].dataset
        own = trials["participant"].values == person.label
        seen = {name: pd.unique(trials[name].values[own]) for name in model.regression.columns if name in trials}
        for name, values in seen.items():
            if len(values) == 1 and name in table and "population" in tree and (table[name] != values[0]).any():
                raise CogfitError(
                    f"Participant {person.label} has {name} = {values[0]} throughout, so their parameters are for that "
                    f"alone. Leave {name} out of the designs."
                )
            found |= {name: values[0]} if len(values) == 1 else {}
    return {name: value for name, value in found.items() if name not in table}


def _thinned(draws: Params, count: int) -> Params:
    rows = spaced_rows(len(next(iter(draws.values()))), 1, count)
    return {name: values[rows] for name, values in draws.items()}


def _enumerated(model: BaseModel, schedule: Schedule, draws: Params) -> Means | None:
    """The exact means, if the only outcome has a few values and the likelihood gives their probabilities."""
    name, space = next(iter(model.outcomes.items()))
    if not (model.log_likelihood and isinstance(model, Model) and model.independent_trials):
        return None
    if len(model.outcomes) > 1 or not isinstance(space, Binary | Choice) or name in model.absences:
        return None
    levels = space.codes if isinstance(space, Choice) else np.array([0, 1])
    draws = _thinned(draws, max(DRAWS, TRIALS_AT_ONCE // (schedule.trials * len(levels))))
    codes = {name: typed(space, np.tile(levels, schedule.trials))}
    scores = model.score(draws, schedule.take(np.repeat(np.arange(schedule.trials), len(levels))), codes)
    chances = np.exp(scores).reshape(len(scores), schedule.trials, len(levels))
    if not np.allclose(chances.sum(axis=-1), 1, atol=1e-4):
        return None
    series = outcome_series(model, schedule.designs, {name: levels})
    return {column: np.broadcast_to(chances @ values, (3, *chances.shape[:2])) for column, values, _ in series}


def _simulated(model: BaseModel, schedule: Schedule, draws: Params, budget: int, seed: int) -> Means:
    """The means over simulated trials, in rounds until they are precise or the `budget` of trials is spent."""
    draws, designs = _thinned(draws, DRAWS if isinstance(model, Model) else BLACK_BOX_DRAWS), schedule.trials
    copies = max(TRIALS_A_SET // designs, 1) if model.independent_trials else 1
    simulator = Simulator(model, schedule.take(np.tile(np.arange(designs), copies)), seed)
    count = len(next(iter(draws.values())))
    trials_a_repeat = 2 * count * designs * copies
    totals: dict[str, np.ndarray] = {}
    weights: dict[str, np.ndarray] = {}
    done, most = 0, max(budget // trials_a_repeat, 1)
    while True:
        repeats = int(np.clip(min(done, TRIALS_AT_ONCE // trials_a_repeat), 1, most - done))
        params = {name: np.concatenate([values] * 2 * repeats) for name, values in draws.items()}
        outcomes, rows = simulator.outcomes(params)
        for column, values, counted in outcome_series(model, simulator.schedule.designs, outcomes):
            for sums, terms in ((totals, values), (weights, counted)):
                # A failed simulation counts for nothing.
                whole = np.zeros((2 * repeats * count, designs * copies), terms.dtype)
                whole[rows] = terms
                sums[column] = sums.get(column, 0) + whole.reshape(repeats, 2, count, copies, designs).sum(axis=(0, 3))
        done += repeats
        means = {column: _ratios(totals[column], weights[column]) for column in totals}
        if done == most or all(_is_precise(values, name not in model.outcomes) for name, values in means.items()):
            return means


def outcome_series(
    model: BaseModel, designs: Columns, outcomes: Columns
) -> Iterator[tuple[str, np.ndarray, np.ndarray]]:
    """Each column's name, its sum on each trial, and how many values that sum has."""
    for name, space in model.outcomes.items():
        codes = outcomes[name]
        if isinstance(space, Sequence):
            real = np.arange(space.most) < outcomes[space.length][..., None]
            yield name, (codes * real).sum(axis=-1), real.sum(axis=-1)
            continue
        present = np.ones(codes.shape, bool)
        if name in model.absences:
            present &= ~model.absences[name].holds(designs | outcomes)
        if isinstance(space, Circular):
            yield name, np.exp(1j * space.radians(codes)) * present, present
        elif not (isinstance(space, Choice) and space.labelled):
            yield name, codes * present, present
        if isinstance(space, Choice):
            nearest = space.nearest(codes)
            for option, code in zip(space.options, space.codes, strict=True):
                yield f"{name}={option}", (nearest == code) & present, present


def _ratios(totals: np.ndarray, weights: np.ndarray) -> np.ndarray:
    with np.errstate(invalid="ignore", divide="ignore"):
        return np.concatenate([totals.sum(axis=0, keepdims=True) / weights.sum(axis=0), totals / weights])


def _averaged(people: Iterator[Means]) -> Means:
    """The mean over people at each draw, which keeps a group fit's dependence between them."""
    totals, count = next(people), 1
    for means in people:
        totals, count = {name: totals[name] + values for name, values in means.items()}, count + 1
    return {name: values / count for name, values in totals.items()}


def _spread(means: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each design's centre, each draw's deviation from it, and the Monte Carlo variance in those. Angles in radians."""
    with warnings.catch_warnings():
        # An outcome that is always absent has no mean.
        warnings.simplefilter("ignore", RuntimeWarning)
        centre = np.nanmean(means[0], axis=0)
        deviations = np.angle(means * centre.conj()) if np.iscomplexobj(means) else means - centre
        noise = np.nanmean((deviations[1] - deviations[2]) ** 2, axis=0) / 4
    return np.angle(centre) if np.iscomplexobj(means) else centre, deviations[0], np.nan_to_num(noise)


def _is_precise(means: np.ndarray, is_probability: bool) -> bool:
    _, deviations, noise = _spread(means)
    allowed = NOISE_SHARE * (np.nan_to_num(deviations) ** 2).mean(axis=0)
    return bool((noise <= np.maximum(allowed, NEGLIGIBLE**2 if is_probability else 0)).all())


def _interval(means: np.ndarray, ends: tuple[float, float]) -> np.ndarray:
    """The mean and the ends of its credible interval, shaped (3, design)."""
    centre, deviations, noise = _spread(means)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", RuntimeWarning)
        total = np.nanmean(deviations**2, axis=0)
        # What is left is itself uncertain, so it is never taken for less than two of its standard errors.
        real = np.minimum(np.maximum(total - noise, 4 * noise / np.sqrt(len(deviations))), total)
        quantiles = np.nanquantile if np.isnan(deviations).any() else np.quantile
        reach = quantiles(deviations, ends, axis=0) * np.sqrt(np.nan_to_num(real / total))
    return centre + np.array([0 * centre, np.minimum(reach[0], 0), np.maximum(reach[1], 0)])


def _described(model: BaseModel, means: Means, ends: tuple[float, float]) -> dict[str, np.ndarray]:
    """The table's columns, outcome by outcome."""
    found: dict[str, Any] = {}
    for name, space in model.outcomes.items():
        options = [f"{name}={option}" for option in space.options] if isinstance(space, Choice) else []
        intervals = {column: _interval(means[column], ends) for column in (name, *options) if column in means}
        if isinstance(space, Circular):
            turned = intervals[name] * space.period / (2 * np.pi)
            intervals[name] = turned + (space.wrapped(turned[0]) - turned[0])
        if isinstance(space, Choice) and space.labelled:
            chances = np.array([intervals[column][0] for column in options])
            likeliest = np.array(space.options, object)[np.nan_to_num(chances).argmax(axis=0)]
            found[name] = np.where(np.isnan(chances[0]), None, likeliest)
        for column, (mean, low, high) in intervals.items():
            found |= {column: mean, f"{column}_low": low, f"{column}_high": high}
    return found


def _joined(table: pd.DataFrame, columns: dict[str, np.ndarray]) -> pd.DataFrame:
    return pd.concat([table, pd.DataFrame(columns, table.index)], axis=1)
