"""Gathering each data set's results into one ArviZ `DataTree`."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from importlib.metadata import version
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from cogfit import __version__
from cogfit.data.dataset import Data, Dataset
from cogfit.data.statistics import compute
from cogfit.diagnostics.diagnostic import Diagnostic, coded
from cogfit.diagnostics.stored import warning_attributes
from cogfit.inference.predictive import Prediction
from cogfit.inference.protocol import Posterior
from cogfit.inference.scores import Scores, likelihood_groups
from cogfit.model.absence import with_gaps
from cogfit.model.base import BaseModel
from cogfit.model.priors import Params, describe_prior, scalars
from cogfit.model.regression import contrasts
from cogfit.model.schedule import Columns
from cogfit.model.sequences import sequences
from cogfit.model.spaces import Choice, Real, Space, decoded, typed
from cogfit.model.structure import prior_structure
from cogfit.simulation.failures import Failure

PRIOR_DRAWS = 4000
LIBRARIES = ("jax", "numpyro", "numpy", "scipy", "arviz-base")


@dataclass(frozen=True)
class Outcome:
    """All that came of fitting one data set."""

    dataset: Dataset
    posterior: Posterior
    prediction: Prediction
    scores: Scores | None
    failures: list[Failure]
    calls: int
    warnings: list[Diagnostic]


def assemble(
    model: BaseModel, data: Data, prior: Params, outcomes: list[Outcome], about: dict[str, Any]
) -> xr.DataTree:
    """The groups are described in the docs' page on results."""
    people = [outcome.dataset.participant for outcome in outcomes]
    posteriors = [outcome.posterior for outcome in outcomes]
    # Draws stay in chains only if everyone's are chains.
    chains = min(posterior.chains for posterior in posteriors)
    groups = {
        **_parameter_groups(model, prior, posteriors, people, chains),
        "predictive_check": _stacked([outcome.prediction.table for outcome in outcomes], people, "check"),
        **(_aggregate_groups(model, outcomes) if data.aggregate else _trial_groups(model, outcomes)),
    }
    if scores := [outcome.scores for outcome in outcomes if outcome.scores]:
        name = next(iter(model.outcomes)) if len(model.outcomes) == 1 else "outcomes"
        groups |= likelihood_groups(scores, list(data.datasets), chains, name, _free_name("trial", model))
    if any(dataset.order is not None for dataset in data.datasets):
        groups = _in_the_order_run(groups, data.datasets, _free_name("trial", model))
    if found := contrasts(model, {name: groups["posterior"].variables[name].values for name in model.priors}):
        groups["contrasts"] = effects_group(model, found, people)
    if chains > 1 and all(posterior.sample_stats for posterior in posteriors):
        groups["sample_stats"] = _by_person([p.sample_stats for p in posteriors], people, chains)
    if any(outcome.failures for outcome in outcomes):
        groups["failures"] = _stacked([_failure_table(outcome.failures) for outcome in outcomes], people, "failure")
    about = about | {
        "notes": [*data.notes, *[f"The likelihood is learned. {model.learned}"] * bool(model.learned)],
        "options": dict(data.model_options),
        "independent_trials": int(model.independent_trials),
        "pooled": int(data.datasets[0].people > 1),
        "simulations": sum(outcome.calls for outcome in outcomes) + about["probe_calls"],
        "diagnostics": [
            o.posterior.diagnostics | {"Simulations": o.calls, "Failed": len(o.failures)} for o in outcomes
        ],
        "history": [posterior.history for posterior in posteriors],
    }
    warnings = coded([*data.warnings, *model.caveats])
    for outcome in outcomes:
        warnings += dict.fromkeys(outcome.warnings)
    return _tree(model, groups, about, warnings)


def _in_the_order_run(groups: dict[str, xr.Dataset], datasets: Sequence[Dataset], axis: str) -> dict[str, xr.Dataset]:
    """Interleaved blocks are fitted one after another, and their trials are put back as the table had them."""
    positions = [(np.arange(len(it.scored)) if it.order is None else it.order)[it.scored] for it in datasets]
    people = np.repeat(np.arange(len(datasets)), [len(part) for part in positions])
    rows = np.lexsort([np.concatenate(positions), people])
    return {
        name: group.isel({axis: rows}).assign_coords({axis: np.arange(len(rows))}) if axis in group.dims else group
        for name, group in groups.items()
    }


def prior_only(model: BaseModel, seed: int) -> xr.DataTree:
    """The fit to no data."""
    draws = model.priors.sample(np.random.default_rng(seed), PRIOR_DRAWS)
    groups = _parameter_groups(model, draws, [Posterior(draws)], [None], 1)
    about = {"method": "the prior", "settings": {}, "seed": seed, "seconds": 0.0, "probe_calls": 0, "simulations": 0}
    about |= {"notes": ["Read 0 trials."], "diagnostics": [{}], "history": [{}]}
    return _tree(model, groups, about, [Diagnostic("no_trials")])


def _parameter_groups(
    model: BaseModel, prior: Params, posteriors: list[Posterior], people: list[Any], chains: int
) -> dict[str, xr.Dataset]:
    estimates = [p.estimate or {name: draws.mean(axis=0) for name, draws in p.draws.items()} for p in posteriors]
    groups = {
        "posterior": _by_person([p.draws for p in posteriors], people, chains),
        "prior": _by_person([prior], [None], 1),
        "point_estimate": _by_person(
            [{n: np.asarray(e[n])[None] for n in model.priors} for e in estimates], people, 1
        ).isel(chain=0, draw=0, drop=True),
    }
    for group in groups.values():
        for parameter, unit in model.units.items():
            if parameter in model.priors:
                group.variables[parameter].attrs["units"] = unit
    return groups


def _tree(
    model: BaseModel, groups: dict[str, xr.Dataset], about: dict[str, Any], warnings: list[Diagnostic]
) -> xr.DataTree:
    about = about | {
        "model": model.name,
        "priors": {name: describe_prior(distribution) for name, distribution in model.priors.items()},
        "prior_structure": {name: prior_structure(distribution) for name, distribution in model.priors.items()},
        "fixed": {name: value.tolist() for name, value in model.fixed.items()},
        "units": model.units,
        "versions": _versions(),
    }
    attrs = {
        name: value if isinstance(value, str | int | float) else json.dumps(value, default=float)
        for name, value in about.items()
    }
    attrs |= warning_attributes(warnings)
    attrs |= {"inference_library": "cogfit", "inference_library_version": __version__}
    return xr.DataTree.from_dict({"/": xr.Dataset(attrs=attrs), **groups})


@cache
def _versions() -> dict[str, str]:
    return {"cogfit": __version__} | {name: version(name) for name in LIBRARIES}


def _by_person(draws: list[Params], people: list[Any], chains: int) -> xr.Dataset:
    """Variables with the dimensions chain, draw, any participant, and the parameter's own."""
    variables, several = {}, people != [None]
    count = min(len(values) for person in draws for values in person.values())
    for name in draws[0]:
        values = np.stack([person[name][:count] for person in draws], axis=1) if several else draws[0][name]
        own = [f"{name}_dim_{axis}" for axis in range(draws[0][name].ndim - 1)]
        variables[name] = (
            ["chain", "draw", *(["participant"] if several else []), *own],
            values.reshape(chains, -1, *values.shape[1:]),
        )
    return _labelled(variables, people)


def _labelled(variables: dict[str, tuple[list[str], np.ndarray]], people: Sequence[Any] = ()) -> xr.Dataset:
    """A data set whose dimensions count from 0, but for that of these participants."""
    sizes = {dim: size for dims, values in variables.values() for dim, size in zip(dims, values.shape, strict=True)}
    labels = {
        dim: np.array(people) if dim == "participant" and people else np.arange(size) for dim, size in sizes.items()
    }
    return xr.Dataset(variables, labels)


def effects_group(model: BaseModel, rows: dict[tuple[str, ...], np.ndarray], people: list[Any]) -> xr.Dataset:
    """Draws shaped (chain, draw, any participant) for each row, keyed by parameter, contrast and any quantity."""
    values, several = np.stack(list(rows.values()), axis=-1), people != [None]
    labels = dict(zip(["parameter", "contrast", "quantity"], map(np.array, zip(*rows, strict=True)), strict=False))
    labels["unit"] = np.array([model.units.get(key[0].split("[")[0], "") for key in rows])
    dataset = xr.Dataset({"value": (["chain", "draw", *["participant"] * several, "row"], values)})
    return dataset.assign_coords(
        {dim: np.array(people) if dim == "participant" else np.arange(size) for dim, size in dataset.sizes.items()}
        | {name: ("row", texts) for name, texts in labels.items()}
    )


def _stacked(tables: list[Any], people: list[Any], dimension: str) -> xr.Dataset:
    """Everyone's rows along one dimension. A table is a DataFrame or its columns."""
    parts = [{name: np.asarray(table[name]) for name in table} for table in tables]
    counts = [len(next(iter(part.values()))) for part in parts]
    parts = [part for part, count in zip(parts, counts, strict=True) if count]
    columns = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
    columns |= {} if people[0] is None else {"participant": np.repeat(people, counts)}
    return xr.Dataset(
        {
            name: (dimension, values.astype(str) if values.dtype == object else values)
            for name, values in columns.items()
        },
        {dimension: np.arange(sum(counts))},
    )


def _failure_table(failures: list[Failure]) -> pd.DataFrame:
    params = scalars(
        {name: np.array([f.params[name] for f in failures]) for name in (failures[0].params if failures else {})}
    )
    return pd.DataFrame(
        params
        | {
            "simulation_seed": [f.seed for f in failures],
            "simulation_index": [f.index for f in failures],
            "failure_cause": [f.cause for f in failures],
        }
    )


def _side_by_side(parts: list[Columns]) -> Columns:
    """Everyone's simulated values side by side, with as many draws as the one with most failures has."""
    count = min(len(next(iter(part.values()))) for part in parts)
    return {name: np.hstack([part[name][:count] for part in parts])[None] for name in parts[0]}


def _outcome_group(model: BaseModel, codes: Columns, dimensions: list[str]) -> xr.Dataset:
    """A sequence has one more dimension, for its steps, and is NaN past its end."""
    variables = {name: (dimensions, array) for name, array in codes.items()}
    for name, space in sequences(model.outcomes).items():
        if name in codes:
            real = np.arange(space.most) < codes[space.length][..., None]
            steps = _free_name(f"{space.length}_step", model)
            variables[name] = [*dimensions, steps], np.where(real, codes[name], np.nan)
    return _labelled(variables)


def _trial_groups(model: BaseModel, outcomes: list[Outcome]) -> dict[str, xr.Dataset]:
    datasets = [outcome.dataset for outcome in outcomes]
    people, axis = [d.participant for d in datasets], _free_name("trial", model)
    designs, observed, simulated = [], [], []
    for outcome, dataset in zip(outcomes, datasets, strict=True):
        scored = dataset.scored
        given = {name: dataset.schedule.designs[name][scored] for name in model.designs}
        shown = with_gaps(model.absences, {name: decoded(model.designs[name], it) for name, it in given.items()}, given)
        designs.append({_free_name("source_row", model): dataset.places[scored]} | shown)
        seen = {name: codes[scored] for name, codes in dataset.outcomes.items()}
        observed.append(with_gaps(model.absences, seen, given | seen))
        made = {name: _stored(it, outcome.prediction.outcomes[name][:, scored]) for name, it in model.outcomes.items()}
        simulated.append(with_gaps(model.absences, made, given | made))
    everyone = {name: np.concatenate([own[name] for own in observed]) for name in observed[0]}
    groups = {
        "constant_data": _stacked(designs, people, axis),
        "observed_data": _outcome_group(model, everyone, [axis]),
        "posterior_predictive": _outcome_group(model, _side_by_side(simulated), ["chain", "draw", axis]),
    }
    for name, space in model.outcomes.items():
        for group in ("observed_data", "posterior_predictive"):
            if name in groups[group]:
                labels = {"labels": json.dumps(space.options)} if isinstance(space, Choice) and space.labelled else {}
                groups[group].variables[name].attrs |= labels | ({"units": space.unit} if space.unit else {})
    return groups


def _stored(space: Space, codes: np.ndarray) -> np.ndarray:
    """Simulated codes in the type that a fit keeps them in."""
    if isinstance(space, Real):
        return codes.astype(np.float32)
    return typed(space, codes).astype(float if isinstance(space, Choice) and not space.labelled else np.int64)


def _aggregate_groups(model: BaseModel, outcomes: list[Outcome]) -> dict[str, xr.Dataset]:
    people, observed, described, simulated = [], [], [], []
    for outcome in outcomes:
        entries = outcome.dataset.entries
        people.append(outcome.dataset.participant)
        observed.append(pd.DataFrame({"statistic": [entry.value for entry in entries]}))
        described.append(
            pd.DataFrame(
                [(e.statistic.name, e.se, len(e.statistic.condition.rows)) for e in entries],
                columns=["name", "se", "simulated_trials"],
            )
        )
        simulated.append({"statistic": compute([entry.statistic for entry in entries], outcome.prediction.outcomes)})
    return {
        "constant_data": _stacked(described, people, "entry"),
        "observed_data": _stacked(observed, [None] * len(people), "entry"),
        "posterior_predictive": _outcome_group(model, _side_by_side(simulated), ["chain", "draw", "entry"]),
    }


def _free_name(name: str, model: BaseModel) -> str:
    return _free_name(f"{name}_", model) if name in model.designs or name in model.outcomes else name
