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
from cogfit.data.dataset import Data, Dataset
from cogfit.diagnostics.diagnostic import Diagnostic, coded
from cogfit.diagnostics.stored import warning_attributes
from cogfit.inference.data_groups import aggregate_groups, free_name, in_the_order_run, trial_groups
from cogfit.inference.discrete import point_estimate, probability_group
from cogfit.inference.exporting import SURROGATE, log_prior_group
from cogfit.inference.labelling import labelled, stacked
from cogfit.inference.latents import latents_group
from cogfit.inference.population import cells_group
from cogfit.inference.predictive import Prediction
from cogfit.inference.protocol import Posterior
from cogfit.inference.replay import replay_group
from cogfit.inference.scores import Scores, likelihood_groups
from cogfit.inference.thinning import common_rows, coordinates, spaced_rows
from cogfit.inference.verdict import missed_by_chance, study_warnings
from cogfit.model.base import BaseModel
from cogfit.model.priors import Params, describe_prior, scalars
from cogfit.model.regression import contrasts
from cogfit.model.sequences import code_shape
from cogfit.model.structure import prior_structure
from cogfit.model.unknown import unmarked
from cogfit.model.varied import to_record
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
    posteriors, simulated = [it.posterior for it in outcomes], [it.prediction.outcomes for it in outcomes]
    groups = {
        **_parameter_groups(model, prior, posteriors, people, chains),
        "predictive_check": stacked([outcome.prediction.table for outcome in outcomes], people, "check"),
        **(aggregate_groups if data.aggregate else trial_groups)(model, data.datasets, simulated, predicted),
        "replay": replay,
    }
    if shared:
        groups["shared"] = _by_person([shared], [None], chains)
    if scores := [outcome.scores for outcome in outcomes if outcome.scores]:
        axis = free_name("trial", model)
        groups |= likelihood_groups(scores, list(data.datasets), total, chains, _scored_name(model), axis)
    if any(dataset.order is not None for dataset in data.datasets):
        groups = in_the_order_run(groups, data.datasets, free_name("trial", model))
    groups |= latents_group(model, data.datasets, [posterior.draws | shared for posterior in posteriors])
    draws = {name: groups["posterior"].variables[name].values for name in model.priors}
    groups |= cells_group(model, draws, people)
    if found := contrasts(model, draws):
        groups["contrasts"] = effects_group(model, found, people)
    if chains > 1 and all(posterior.sample_stats for posterior in posteriors):
        groups["sample_stats"] = _by_person([p.sample_stats for p in posteriors], people, chains)
    elif all(SURROGATE in posterior.sample_stats for posterior in posteriors):
        groups[SURROGATE] = _by_person([{SURROGATE: p.sample_stats[SURROGATE]} for p in posteriors], people, chains)
    if any(outcome.failures for outcome in outcomes):
        groups["failures"] = stacked([_failure_table(outcome.failures) for outcome in outcomes], people, "failure")
    about = about | {
        "notes": [*data.notes, *[f"The likelihood is learned. {model.learned}"] * bool(model.learned)],
        "learned": model.learned,
        "user_policy": model.user_policy,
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
    draws, stats = (
        {name: it[order] for name, it in part.items()} for part in (posterior.draws, posterior.sample_stats)
    )
    return replace(
        outcome,
        posterior=replace(posterior, draws=draws, sample_stats=stats),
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
    return labelled(variables, people)


def effects_group(model: BaseModel, rows: dict[tuple[str, ...], np.ndarray], people: list[Any]) -> xr.Dataset:
    """Draws shaped (chain, draw, any participant) for each row, keyed by parameter, contrast and any quantity."""
    values, several = np.stack(list(rows.values()), axis=-1), people != [None]
    labels = dict(zip(["parameter", "contrast", "quantity"], map(np.array, zip(*rows, strict=True)), strict=False))
    labels["unit"] = np.array([model.units.get(key[0].split("[")[0], "") for key in rows])
    dataset = labelled({"value": (["chain", "draw", *["participant"] * several, "row"], values)}, people)
    return dataset.assign_coords({name: ("row", texts) for name, texts in labels.items()})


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
