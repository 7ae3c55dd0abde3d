"""What ArviZ needs of a fit's tree beyond its draws: the log prior, and groups that match each other."""

from typing import Any

import numpy as np
import xarray as xr

from cogfit.errors import CogfitError
from cogfit.model.base import BaseModel
from cogfit.report import tables

BY_DRAW = ("posterior", "log_prior", "log_likelihood", "sample_stats", "posterior_predictive")
"""The groups that ArviZ reads side by side, draw for draw."""


def log_prior_group(model: BaseModel, posterior: xr.Dataset) -> xr.Dataset:
    """Return each parameter's log prior density at its draws, in natural units, summed over a vector's elements."""
    priors = model.priors
    dimensions = [name for name in ("chain", "draw", "participant") if name in posterior.dims]
    draws = {name: posterior[name].values.reshape(-1, *shape) for name, shape in priors.shapes.items()}
    found = priors.log_probs(draws)
    shape = [posterior.sizes[name] for name in dimensions]
    variables = {name: (dimensions, _untied(found[name].reshape(shape))) for name in priors}
    return xr.Dataset(variables, {name: posterior[name].values for name in dimensions})


def _untied(densities: np.ndarray) -> np.ndarray:
    """Move a flat or discrete prior's log densities in their ninth decimal. ArviZ's `psense` fails if its tail ties."""
    ties = max(np.mean(densities > densities.max() - 1e-6), np.mean(densities < densities.min() + 1e-6))
    return densities.astype(np.float32) if ties < 0.01 else _jittered(densities)


def _jittered(values: np.ndarray) -> np.ndarray:
    by_draw = np.random.default_rng(0).standard_normal(values.shape[:2])
    return values + 1e-9 * by_draw.reshape(by_draw.shape + (1,) * (values.ndim - 2))


def for_arviz(tree: xr.DataTree, participant: Any, matched: bool) -> xr.DataTree:
    """Return a copy of a fit's tree, as `Fit.to_arviz` describes."""
    tree = tree.copy(deep=True) if participant is None else tables.of_participant(tree, participant).copy(deep=True)
    if matched and "posterior_predictive" in tree:
        predicted = tree["posterior_predictive"].dataset
        if tables.is_from_format_1(tree):
            raise CogfitError("This fit is from an earlier cogfit, which did not record its predictions' draws.")
        for name in filter(tree.__contains__, BY_DRAW):
            tree[name] = xr.DataTree(tree[name].to_dataset().sel(draw=predicted["draw"].values))
    if "log_likelihood" in tree:
        # `loo` wants a single variable, and `loo_pit` one of each outcome's name. It finds a coordinate too.
        scores = tree["log_likelihood"].to_dataset()
        if all(tree["posterior"][name].dtype.kind == "i" for name in tables.about(tree, "priors")):
            scores = scores.map(lambda values: values.copy(data=_jittered(values.values)))
        joint = next(iter(scores.data_vars.values())).variable
        others = {name: joint for name in tree["observed_data"].data_vars if name not in scores}
        tree["log_likelihood"] = xr.DataTree(scores.assign_coords(others))
    return tree
