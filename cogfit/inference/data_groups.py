"""A fit's data and its predictions of them: `constant_data`, `observed_data` and `posterior_predictive`."""

import json
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from cogfit.data.dataset import Dataset, Entry
from cogfit.data.statistics import compute
from cogfit.inference.labelling import labelled, stacked
from cogfit.model.absence import with_gaps
from cogfit.model.base import BaseModel
from cogfit.model.schedule import Columns
from cogfit.model.sequences import sequences
from cogfit.model.spaces import Binary, Choice, Circular, Integer, Items, Real, Space, Spaces, decoded, typed
from cogfit.model.unknown import given_outcomes, history, unknown_designs
from cogfit.report.tables import with_unit

Draws = dict[str, np.ndarray]
"""The chain and draw coordinates of the posterior draws at which data sets were simulated."""
KINDS = {Circular: "circular", Real: "real", Integer: "integer", Binary: "binary", Items: "items", Choice: "choice"}


def trial_groups(
    model: BaseModel, datasets: Sequence[Dataset], predicted: list[Columns], draws: Draws
) -> dict[str, xr.Dataset]:
    """Return the three groups for tables of trials, given each person's simulated data sets."""
    people, axis = [d.participant for d in datasets], free_name("trial", model)
    designs, observed = [], []
    for dataset in datasets:
        scored = dataset.scored
        given = {name: dataset.schedule.designs[name][scored] for name in model.designs}
        shown = with_gaps(model.absences, {name: decoded(model.designs[name], it) for name, it in given.items()}, given)
        shown = {name: it for name, it in shown.items() if name not in unknown_designs(dataset.schedule.designs)}
        designs.append({free_name("source_row", model): dataset.places[scored]} | shown)
        if dataset.people > 1:
            designs[-1][free_name("pooled_person", model)] = dataset.schedule.person[scored]
        if not model.independent_trials:
            designs[-1][free_name("trial_in_block", model)] = 1 + dataset.schedule.places[scored]
        seen = {name: codes[scored] for name, codes in dataset.outcomes.items()}
        observed.append(with_gaps(model.absences, seen, given | seen))
    everyone = {name: np.concatenate([own[name] for own in observed]) for name in observed[0]}
    groups = {
        "constant_data": stacked(designs, people, axis),
        "observed_data": _outcome_group(model, everyone, [axis]),
        "posterior_predictive": _predicted_trials(model, datasets, predicted, draws),
    }
    _describe(groups["constant_data"], model.designs)
    _describe(groups["observed_data"], model.outcomes)
    if datasets[0].people > 1:
        groups["constant_data"].attrs["pooled_person"] = free_name("pooled_person", model)
    if not model.independent_trials:
        groups["constant_data"].attrs["trial_in_block"] = free_name("trial_in_block", model)
        groups["constant_data"].attrs["block"] = model.reset_on or ""
    return groups


def aggregate_groups(
    model: BaseModel, datasets: Sequence[Dataset], predicted: list[Columns], draws: Draws
) -> dict[str, xr.Dataset]:
    """Return the same for tables of statistics."""
    people, observed, described, simulated = [], [], [], []
    for dataset, outcomes in zip(datasets, predicted, strict=True):
        entries = dataset.entries
        people.append(dataset.participant)
        observed.append(pd.DataFrame({"statistic": [entry.value for entry in entries]}))
        described.append(pd.DataFrame([_entry_row(model, dataset, entry) for entry in entries]))
        simulated.append({"statistic": compute([entry.statistic for entry in entries], outcomes)})
    constant = stacked(described, people, "entry")
    _describe(constant, _table_designs(model))
    return {
        "constant_data": constant,
        "observed_data": stacked(observed, [None] * len(people), "entry"),
        "posterior_predictive": _predictive_group(model, simulated, draws, "entry"),
    }


def predictions_as_run(
    model: BaseModel, datasets: Sequence[Dataset], people: list[Columns], draws: Draws
) -> xr.Dataset:
    """Return the group `posterior_predictive`, from each person's data sets at the draws with these coordinates."""
    group = _predicted_trials(model, datasets, people, draws)
    if all(dataset.order is None for dataset in datasets):
        return group
    return in_the_order_run({"": group}, datasets, free_name("trial", model))[""]


def in_the_order_run(groups: dict[str, xr.Dataset], datasets: Sequence[Dataset], axis: str) -> dict[str, xr.Dataset]:
    """Return the groups with trials as the table had them. Interleaved blocks are fitted one after another."""
    positions = [(np.arange(len(it.scored)) if it.order is None else it.order)[it.scored] for it in datasets]
    people = np.repeat(np.arange(len(datasets)), [len(part) for part in positions])
    rows = np.lexsort([np.concatenate(positions), people])
    return {
        name: group.isel({axis: rows}).assign_coords({axis: np.arange(len(rows))}) if axis in group.dims else group
        for name, group in groups.items()
    }


def free_name(name: str, model: BaseModel) -> str:
    """Return this name for a dimension or a column, lengthened if a design or an outcome has it."""
    return free_name(f"{name}_", model) if name in model.designs or name in model.outcomes else name


def _predictive_group(model: BaseModel, parts: list[Columns], draws: Draws, axis: str) -> xr.Dataset:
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
            steps = free_name(f"{space.length}_step", model)
            variables[name] = [*dimensions, steps], np.where(real, codes[name], np.nan)
    return labelled(variables)


def _predicted_trials(model: BaseModel, datasets: Sequence[Dataset], people: list[Columns], draws: Draws) -> xr.Dataset:
    simulated = []
    for dataset, outcomes in zip(datasets, people, strict=True):
        given = {name: dataset.schedule.designs[name][dataset.scored] for name in model.designs}
        made = {name: _stored(space, outcomes[name][:, dataset.scored]) for name, space in model.outcomes.items()}
        simulated.append(with_gaps(model.absences, made, given | made))
    group, marks = _predictive_group(model, simulated, draws, free_name("trial", model)), datasets[0].schedule.designs
    _describe(group, model.outcomes)
    for name in given_outcomes(marks):
        group.variables[name].attrs["copied_from_the_data"] = 1
    return group.assign_attrs(one_trial_ahead=int(bool(history(marks))))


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


def _entry_row(model: BaseModel, dataset: Dataset, entry: Entry) -> dict[str, Any]:
    """What an aggregate table's number is of. A design is NaN if the trials of its row differ in it."""
    statistic = entry.statistic
    row = {"name": statistic.name, "se": entry.se, "simulated_trials": len(statistic.condition.rows)}
    row["measure"] = with_unit(statistic.words, statistic.unit)
    for name, space in _table_designs(model).items():
        codes = dataset.schedule.designs[name][statistic.condition.rows]
        row[name] = np.nan if np.ptp(codes) else decoded(space, codes[:1])[0]
    return row


def _table_designs(model: BaseModel) -> Spaces:
    taken = "name", "se", "simulated_trials", "measure", "entry"
    return {name: space for name, space in model.designs.items() if name not in taken}
