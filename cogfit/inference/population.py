"""Reading a fit's correlations, cell means and contrasts, and making a prior of its population."""

import json
from collections.abc import Mapping
from itertools import combinations
from typing import Any

import numpy as np
import numpyro.distributions as dist
import pandas as pd
import xarray as xr
from numpyro.distributions import Distribution

from cogfit.errors import CogfitError, listed, suggestion
from cogfit.inference.labelling import labelled
from cogfit.model.base import BaseModel
from cogfit.model.members import ModelChoice
from cogfit.model.priors import Params, correlated_priors
from cogfit.model.regression import MOST_CELLS, cell_values
from cogfit.model.structure import prior_structure, same
from cogfit.model.varied import units_of
from cogfit.report import tables

Cell = dict[str, str]
"""A level for each of some columns."""


def cells_group(model: BaseModel, draws: Params, people: list[Any]) -> dict[str, xr.Dataset]:
    """Return the group `cells`, if any parameter has some, from draws shaped (chain, draw, any participant)."""
    if not (found := cell_values(model, draws)):
        return {}
    several, units = people != [None], units_of(model)
    dims = ["chain", "draw", *(["participant"] if several else []), "row"]
    dataset = labelled({"value": (dims, np.stack(list(found.values()), axis=-1))}, people)
    labels = {
        "parameter": [name for name, _ in found],
        "cell": [json.dumps(dict(cell)) for _, cell in found],
        "unit": [units.get(name, "") for name, _ in found],
    }
    return {"cells": dataset.assign_coords({name: ("row", np.array(texts)) for name, texts in labels.items()})}


def correlations(tree: xr.DataTree, interval: float) -> pd.DataFrame:
    """See `Fit.correlations`."""
    if "correlations" not in tree:
        raise CogfitError("This fit has no correlations between people. Fit with cogfit.Group(), or --group.")
    group = tree["correlations"].dataset
    if "value" not in group:
        return pd.DataFrame(columns=["first", "second", *_summary(np.zeros((1, 1, 2)), interval, "")])
    pairs = {name: group[name].values for name in ("first", "second")}
    return pd.DataFrame(pairs | _summary(group["value"].transpose("row", ...).values, interval, ""))


def cell_means(tree: xr.DataTree, interval: float) -> pd.DataFrame:
    """See `Fit.cell_means`."""
    parts = []
    for parameter in dict.fromkeys(_cells_of(tree)["parameter"].values.tolist()):
        cells = _Cells(tree, parameter)
        parts.append(cells.table({_words(cell): cells.mean_of(cell) for cell in cells.cells}, "cell", interval))
    return pd.concat(parts).drop(columns="p_positive")


def simple_effects(tree: xr.DataTree, parameter: str, column: str, interval: float) -> pd.DataFrame:
    """See `Fit.simple_effects`."""
    cells, rows = _Cells(tree, parameter), {}
    levels = cells.levels(column)
    others = [{name: level for name, level in cell.items() if name != column} for cell in cells.cells]
    for where in {_words(cell): cell for cell in others}.values():
        for first, second in combinations(levels, 2):
            label = f"{column} {second} vs {first}" + (f" at {_words(where)}" if where else "")
            rows[label] = cells.mean_of(where | {column: second}) - cells.mean_of(where | {column: first})
    return cells.table(rows, "contrast", interval)


def contrast(tree: xr.DataTree, parameter: str, weights: Mapping[str, float], interval: float) -> pd.DataFrame:
    """See `Fit.contrast`."""
    cells = _Cells(tree, parameter)
    numbers = isinstance(weights, Mapping) and all(isinstance(it, int | float | np.number) for it in weights.values())
    if not (numbers and weights and np.isfinite(list(weights.values())).all()):
        first, last = _words(cells.cells[0]), _words(cells.cells[-1])
        raise CogfitError(f"A contrast takes a weight for each of some cells, as in {{{last!r}: 1, {first!r}: -1}}.")
    total = sum(weight * cells.mean_of(cells.parsed(text)) for text, weight in weights.items())
    label = " ".join(f"{weight:+g} ({text})" for text, weight in weights.items())
    return cells.table({label: np.asarray(total)}, "contrast", interval)


def population_prior(tree: xr.DataTree, model: BaseModel | None) -> dict[str, Distribution]:
    """See `Fit.population_prior`. `model` is that of one person."""
    if "new_person" not in tree:
        raise CogfitError("This fit has no population to make a prior of. Fit with cogfit.Group(), or --group.")
    if model is None:
        raise CogfitError("A prior needs the model's bounds, so load the fit with its model: Fit.load(path, model).")
    group, priors, then = tree["new_person"].dataset, model.priors, tables.about(tree, "prior_structure")
    if other := [name for name in priors if name in then and not same(then[name], prior_structure(priors[name]))]:
        raise CogfitError(f"The fit had another prior for {listed(other)}. Load it with the model that was fitted.")
    names, found = json.loads(group.attrs["names"]), {}
    if names:
        moments = group["centre"].values, group["scale_matrix"].values
        found = correlated_priors(priors, names, *moments, float(group.attrs["degrees"]), standardised=False)
    shares = iter(group["shares"].values)
    for name, discrete in priors.discrete.items():
        chances, prior = np.zeros_like(discrete.probabilities), priors[name]
        chances[discrete.probabilities > 0] = [next(shares) for _ in range(np.count_nonzero(discrete.probabilities))]
        low, high = (0, len(prior.names) - 1) if isinstance(prior, ModelChoice) else map(int, discrete.values[[0, -1]])
        every = np.zeros((*chances.shape[:-1], high - low + 1))
        every[..., discrete.values - low] = chances
        found[name] = ModelChoice(prior.names, every) if isinstance(prior, ModelChoice) else dist.Categorical(every)
        if low:
            found[name] = dist.TransformedDistribution(found[name], dist.transforms.AffineTransform(low, 1))
    return {name: found[name] for name in priors}


class _Cells:
    """One parameter's draws in each cell, shaped (cell, person, chain, draw)."""

    def __init__(self, tree: xr.DataTree, parameter: str) -> None:
        group, self.parameter = _cells_of(tree), parameter
        known = list(dict.fromkeys(group["parameter"].values.tolist()))
        if parameter not in known:
            raise CogfitError(
                f"{parameter!r} has no cells. These parameters have: {listed(known)}.{suggestion(parameter, known)}"
            )
        group = group.isel(row=group["parameter"].values == parameter)
        self.people = group["participant"].values if "participant" in group.dims else None
        self.cells: list[Cell] = [json.loads(text) for text in group["cell"].values]
        draws = group["value"].transpose("row", ..., "chain", "draw").values
        self.draws, self.unit = draws.reshape(len(draws), -1, *draws.shape[-2:]), str(group["unit"].values[0])

    def levels(self, column: str) -> list[str]:
        if column not in (known := self.cells[0]):
            raise CogfitError(
                f"{self.parameter} has no levels of {column!r}. Its columns with levels are: {listed(known)}."
            )
        return list(dict.fromkeys(cell[column] for cell in self.cells))

    def parsed(self, text: object) -> Cell:
        cell = {}
        for part in str(text).split(","):
            column, _, level = (piece.strip() for piece in part.partition("="))
            levels = self.levels(column)
            if not (matches := [known for known in levels if known.casefold() == level.casefold()]):
                raise CogfitError(f"{column} has no level {level!r}. It has: {listed(levels)}.")
            cell[column] = matches[0]
        return cell

    def mean_of(self, where: Cell) -> np.ndarray:
        """With equal weights over the columns that are not named."""
        return self.draws[[where.items() <= cell.items() for cell in self.cells]].mean(axis=0)

    def table(self, rows: dict[str, np.ndarray], kind: str, interval: float) -> pd.DataFrame:
        draws = np.stack(list(rows.values()), axis=1)
        levels = {"parameter": [self.parameter], kind: list(rows)}
        levels = levels if self.people is None else {"participant": list(self.people)} | levels
        index = pd.MultiIndex.from_product(list(levels.values()), names=list(levels))
        return pd.DataFrame(_summary(draws.reshape(-1, *draws.shape[-2:]), interval, self.unit), index)


def _cells_of(tree: xr.DataTree) -> xr.Dataset:
    if "cells" not in tree:
        raise CogfitError(
            f"This fit has no cell means. They need a formula whose columns have levels, with up to {MOST_CELLS} cells."
        )
    return tree["cells"].to_dataset()


def _words(cell: Cell) -> str:
    return ", ".join(f"{column}={level}" for column, level in cell.items())


def _summary(draws: np.ndarray, interval: float, unit: str) -> dict[str, Any]:
    """The columns of `Fit.population`, for draws shaped (row, chain, draw)."""
    columns = tables.described(draws, tables.ends_of(interval))
    return columns | {"p_positive": (draws > 0).mean(axis=(1, 2)), "unit": unit} | tables.convergence(draws)
