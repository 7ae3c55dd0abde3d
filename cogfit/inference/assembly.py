"""Gathering each data set's results into one ArviZ `DataTree`."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from importlib.metadata import version
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from cogfit import __version__
from cogfit.data.dataset import Data, Dataset, Entry
from cogfit.data.statistics import compute
from cogfit.diagnostics.diagnostic import Diagnostic, coded
from cogfit.diagnostics.stored import warning_attributes
from cogfit.inference.discrete import point_estimate, probability_group
from cogfit.inference.exporting import log_prior_group
from cogfit.inference.latents import latents_group
from cogfit.inference.population import cells_group
from cogfit.inference.predictive import Prediction
from cogfit.inference.protocol import Posterior
from cogfit.inference.replay import replay_group
from cogfit.inference.scores import Scores, likelihood_groups
from cogfit.inference.thinning import common_rows, coordinates, spaced_rows
from cogfit.inference.verdict import missed_by_chance, study_warnings
from cogfit.model.absence import with_gaps
from cogfit.model.base import BaseModel
from cogfit.model.priors import Params, describe_prior, scalars
from cogfit.model.regression import contrasts, to_record
from cogfit.model.schedule import Columns
from cogfit.model.sequences import code_shape, sequences
from cogfit.model.spaces import Binary, Choice, Circular, Integer, Items, Real, Space, Spaces, decoded, typed
from cogfit.model.structure import prior_structure
from cogfit.model.unknown import given_outcomes, history, unknown_designs, unmarked
from cogfit.simulation.failures import Failure

PRIOR_DRAWS = 4000
LIBRARIES = ("jax", "numpyro", "numpy", "scipy", "arviz-base")
KINDS = {Circular: "circular", Real: "real", Integer: "integer", Binary: "binary", Items: "items", Choice: "choice"}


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
    model: BaseModel, data: Data, prior: Params, outcomes: list[Outcome], about: dict[str, Any], shared: Params
) -> xr.DataTree:
    """The groups are described in the docs' page on results. `shared` is as `fit_each` takes it."""
    people = [outcome.dataset.participant for outcome in outcomes]
    replay = replay_group(outcomes[0].dataset.schedule, outcomes[0].posterior.draws | shared, outcomes[0].prediction)
    by_chance = set(missed_by_chance([outcome.prediction for outcome in outcomes]) if len(people) > 1 else ())
    if by_chance:
        note = (
            f"{len(by_chance):,} of {len(people):,} participants have a summary statistic that the model narrowly "
            "misses, which is no more than chance gives. The fit's predictions() mark them."
        )
        data = replace(data, notes=(*data.notes, note))
    # Draws stay in chains only if everyone's are chains.
    chains = min(outcome.posterior.chains for outcome in outcomes)
    total = min(len(next(iter(outcome.posterior.draws.values()))) for outcome in outcomes)
    outcomes, predicted = _on_common_draws(outcomes, total, chains)
    posteriors = [outcome.posterior for outcome in outcomes]
    groups = {
        **_parameter_groups(model, prior, posteriors, people, chains),
        "predictive_check": _stacked([outcome.prediction.table for outcome in outcomes], people, "check"),
        **(_aggregate_groups if data.aggregate else _trial_groups)(model, outcomes, predicted),
        "replay": replay,
    }
    if shared:
        groups["shared"] = _by_person([shared], [None], chains)
    if scores := [outcome.scores for outcome in outcomes if outcome.scores]:
        axis = _free_name("trial", model)
        groups |= likelihood_groups(scores, list(data.datasets), total, chains, _scored_name(model), axis)
    if any(dataset.order is not None for dataset in data.datasets):
        groups = _in_the_order_run(groups, data.datasets, _free_name("trial", model))
    groups |= latents_group(model, data.datasets, [posterior.draws | shared for posterior in posteriors])
    draws = {name: groups["posterior"].variables[name].values for name in model.priors}
    groups |= cells_group(model, draws, people)
    if found := contrasts(model, draws):
        groups["contrasts"] = effects_group(model, found, people)
    if chains > 1 and all(posterior.sample_stats for posterior in posteriors):
        groups["sample_stats"] = _by_person([p.sample_stats for p in posteriors], people, chains)
    if any(outcome.failures for outcome in outcomes):
        groups["failures"] = _stacked([_failure_table(outcome.failures) for outcome in outcomes], people, "failure")
    about = about | {
        "notes": [*data.notes, *[f"The likelihood is learned. {model.learned}"] * bool(model.learned)],
        "learned": model.learned,
        "options": dict(data.model_options),
        "worked_out": _worked_out(model, data.datasets),
        "independent_trials": int(model.independent_trials),
        "pooled": int(data.datasets[0].people > 1),
        "simulations": sum(outcome.calls for outcome in outcomes) + about["probe_calls"],
        "diagnostics": [
            o.posterior.diagnostics | {"Simulations": o.calls, "Failed": len(o.failures)} for o in outcomes
        ],
        "history": [posterior.history for posterior in posteriors],
    }
    warnings = coded([*data.warnings, *model.caveats])
    for place, outcome in enumerate(outcomes):
        warnings += dict.fromkeys(it for it in outcome.warnings if it.code != "misfit" or place not in by_chance)
    if len(people) > 1:
        warnings += study_warnings(groups["predictive_check"].to_dataframe())
    return _tree(model, groups, about, warnings)


def _on_common_draws(outcomes: list[Outcome], total: int, chains: int) -> tuple[list[Outcome], dict[str, np.ndarray]]:
    """Everyone's results with data sets at the same draws, and those draws' coordinates."""
    own = [outcome.prediction.rows for outcome in outcomes]
    rows, fewest = common_rows(own, total, chains), min(map(len, own))
    if chains == 1 and len(rows) < fewest / 2:
        outcomes, rows = [_predicted_first(outcome, fewest) for outcome in outcomes], np.arange(fewest)
    predictions = [it.prediction.take(np.searchsorted(it.prediction.rows, rows)) for it in outcomes]
    outcomes = [replace(outcome, prediction=it) for outcome, it in zip(outcomes, predictions, strict=True)]
    return outcomes, coordinates(rows, total, chains)


def _predicted_first(outcome: Outcome, count: int) -> Outcome:
    """Reorder draws that are not chains, so that the first `count` have a data set, and the next a log likelihood."""
    posterior, scores = outcome.posterior, outcome.scores
    prediction = outcome.prediction.take(spaced_rows(len(outcome.prediction.rows), 1, count))
    rest = np.random.default_rng(0).permutation(len(next(iter(posterior.draws.values()))))
    order = pd.unique(np.concatenate([prediction.rows, rest[np.isin(rest, scores.rows if scores else [])], rest]))
    if scores:
        values = scores.values[np.searchsorted(scores.rows, order[: len(scores.rows)])]
        scores = scores._replace(rows=np.arange(len(values)), values=values)
    return replace(
        outcome,
        posterior=replace(posterior, draws={name: values[order] for name, values in posterior.draws.items()}),
        prediction=replace(prediction, rows=np.arange(count)),
        scores=scores,
    )


def _scored_name(model: BaseModel) -> str:
    """ArviZ's `loo` takes one variable, so a trial's outcomes share the first that every trial has as one number."""
    plain = (name for name, space in model.outcomes.items() if name not in model.absences and not code_shape(space))
    return next(plain, next(iter(model.outcomes)))


def _worked_out(model: BaseModel, datasets: Sequence[Dataset]) -> dict[str, list[float | None]]:
    """Each person's value of the columns that the model added to their designs, or None where it varies."""
    columns = {name: [it.schedule.designs[name] for it in datasets] for name in unmarked(datasets[0].schedule.designs)}
    added = {name: people for name, people in columns.items() if name not in model.designs}
    return {name: [None if np.ptp(it) else float(it[0]) for it in people] for name, people in added.items()}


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
    estimates = [point_estimate(model.priors, posterior) for posterior in posteriors]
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
    groups["log_prior"] = log_prior_group(model, groups["posterior"])
    return groups | probability_group(model.priors, posteriors, people)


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
    if model.regression:
        about["regression"] = to_record(model)
    attrs = {
        name: value if isinstance(value, str | int | float) else json.dumps(value, default=float)
        for name, value in about.items()
    }
    attrs |= warning_attributes(warnings, groups["posterior"].sizes.get("participant", 1))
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


def _predictive_group(model: BaseModel, parts: list[Columns], draws: dict[str, np.ndarray], axis: str) -> xr.Dataset:
    """Everyone's simulated values side by side, labelled as the posterior draws that gave them are."""
    joined = {name: np.hstack([part[name] for part in parts]) for name in parts[0]}
    shape = len(draws["chain"]), len(draws["draw"])
    codes = {name: values.reshape(*shape, *values.shape[1:]) for name, values in joined.items()}
    return _outcome_group(model, codes, ["chain", "draw", axis]).assign_coords(draws)


def _outcome_group(model: BaseModel, codes: Columns, dimensions: list[str]) -> xr.Dataset:
    """A sequence has one more dimension, for its steps, and is NaN past its end."""
    variables = {name: (dimensions, array) for name, array in codes.items()}
    for name, space in sequences(model.outcomes).items():
        if name in codes:
            real = np.arange(space.most) < codes[space.length][..., None]
            steps = _free_name(f"{space.length}_step", model)
            variables[name] = [*dimensions, steps], np.where(real, codes[name], np.nan)
    return _labelled(variables)


def _trial_groups(model: BaseModel, outcomes: list[Outcome], draws: dict[str, np.ndarray]) -> dict[str, xr.Dataset]:
    datasets = [outcome.dataset for outcome in outcomes]
    people, axis = [d.participant for d in datasets], _free_name("trial", model)
    designs, observed = [], []
    for dataset in datasets:
        scored = dataset.scored
        given = {name: dataset.schedule.designs[name][scored] for name in model.designs}
        shown = with_gaps(model.absences, {name: decoded(model.designs[name], it) for name, it in given.items()}, given)
        shown = {name: it for name, it in shown.items() if name not in unknown_designs(dataset.schedule.designs)}
        designs.append({_free_name("source_row", model): dataset.places[scored]} | shown)
        if not model.independent_trials:
            designs[-1][_free_name("trial_in_block", model)] = _places_in_block(dataset.schedule.fresh)[scored]
        seen = {name: codes[scored] for name, codes in dataset.outcomes.items()}
        observed.append(with_gaps(model.absences, seen, given | seen))
    everyone = {name: np.concatenate([own[name] for own in observed]) for name in observed[0]}
    groups = {
        "constant_data": _stacked(designs, people, axis),
        "observed_data": _outcome_group(model, everyone, [axis]),
        "posterior_predictive": _predicted_trials(model, datasets, [it.prediction.outcomes for it in outcomes], draws),
    }
    _describe(groups["constant_data"], model.designs)
    _describe(groups["observed_data"], model.outcomes)
    if not model.independent_trials:
        groups["constant_data"].attrs["trial_in_block"] = _free_name("trial_in_block", model)
        groups["constant_data"].attrs["block"] = model.reset_on or ""
    return groups


def predictions_as_run(
    model: BaseModel, datasets: Sequence[Dataset], people: list[Columns], draws: dict[str, np.ndarray]
) -> xr.Dataset:
    """Return the group `posterior_predictive`, from each person's data sets at the draws with these coordinates."""
    group = _predicted_trials(model, datasets, people, draws)
    if all(dataset.order is None for dataset in datasets):
        return group
    return _in_the_order_run({"": group}, datasets, _free_name("trial", model))[""]


def _predicted_trials(
    model: BaseModel, datasets: Sequence[Dataset], people: list[Columns], draws: dict[str, np.ndarray]
) -> xr.Dataset:
    simulated = []
    for dataset, outcomes in zip(datasets, people, strict=True):
        given = {name: dataset.schedule.designs[name][dataset.scored] for name in model.designs}
        made = {name: _stored(space, outcomes[name][:, dataset.scored]) for name, space in model.outcomes.items()}
        simulated.append(with_gaps(model.absences, made, given | made))
    group, marks = _predictive_group(model, simulated, draws, _free_name("trial", model)), datasets[0].schedule.designs
    _describe(group, model.outcomes)
    for name in given_outcomes(marks):
        group.variables[name].attrs["copied_from_the_data"] = 1
    return group.assign_attrs(one_trial_ahead=int(bool(history(marks))))


def _places_in_block(fresh: np.ndarray) -> np.ndarray:
    """Each trial's number since the state last started, from 1."""
    index = np.arange(len(fresh))
    return 1 + index - np.maximum.accumulate(np.where(fresh, index, 0))


def _describe(group: xr.Dataset, spaces: Spaces) -> None:
    """Give each design or outcome the attributes that say what kind it is, by which a saved fit is plotted."""
    for name, space in spaces.items():
        if name in group:
            attrs = group.variables[name].attrs
            attrs["kind"] = next(word for kind, word in KINDS.items() if isinstance(space, kind))
            attrs["range"] = np.array([space.low, space.high], float)
            if space.unit:
                attrs["units"] = space.unit
            if isinstance(space, Choice) and space.labelled:
                attrs["labels"] = json.dumps(space.options)
            if isinstance(space, Real) and space.log:
                attrs["scale"] = "log"


def _stored(space: Space, codes: np.ndarray) -> np.ndarray:
    """Simulated codes in the type that a fit keeps them in."""
    if isinstance(space, Real):
        return codes.astype(np.float32)
    return typed(space, codes).astype(float if isinstance(space, Choice) and not space.labelled else np.int32)


def _aggregate_groups(model: BaseModel, outcomes: list[Outcome], draws: dict[str, np.ndarray]) -> dict[str, xr.Dataset]:
    people, observed, described, simulated = [], [], [], []
    for outcome in outcomes:
        entries = outcome.dataset.entries
        people.append(outcome.dataset.participant)
        observed.append(pd.DataFrame({"statistic": [entry.value for entry in entries]}))
        described.append(pd.DataFrame([_entry_row(model, outcome.dataset, entry) for entry in entries]))
        simulated.append({"statistic": compute([entry.statistic for entry in entries], outcome.prediction.outcomes)})
    constant = _stacked(described, people, "entry")
    _describe(constant, _table_designs(model))
    return {
        "constant_data": constant,
        "observed_data": _stacked(observed, [None] * len(people), "entry"),
        "posterior_predictive": _predictive_group(model, simulated, draws, "entry"),
    }


def _entry_row(model: BaseModel, dataset: Dataset, entry: Entry) -> dict[str, Any]:
    """What an aggregate table's number is of. A design is NaN if the trials of its row differ in it."""
    statistic = entry.statistic
    row = {"name": statistic.name, "se": entry.se, "simulated_trials": len(statistic.condition.rows)}
    row["measure"] = f"{statistic.words} ({statistic.unit})" if statistic.unit else statistic.words
    for name, space in _table_designs(model).items():
        codes = dataset.schedule.designs[name][statistic.condition.rows]
        row[name] = np.nan if np.ptp(codes) else decoded(space, codes[:1])[0]
    return row


def _table_designs(model: BaseModel) -> Spaces:
    taken = "name", "se", "simulated_trials", "measure", "entry"
    return {name: space for name, space in model.designs.items() if name not in taken}


def _free_name(name: str, model: BaseModel) -> str:
    return _free_name(f"{name}_", model) if name in model.designs or name in model.outcomes else name
