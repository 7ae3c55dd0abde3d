"""What ArviZ needs of a fit's tree beyond its draws: the log prior, and groups that match each other."""

from typing import Any

import numpy as np
import xarray as xr
from scipy import special

from cogfit.errors import CogfitError
from cogfit.inference.implied import implied_log_likelihood
from cogfit.model.base import BaseModel
from cogfit.report import tables

BY_DRAW = ("posterior", "log_prior", "log_likelihood", "sample_stats", "posterior_predictive")
"""The groups that ArviZ reads side by side, draw for draw."""
SURROGATE = "surrogate_log_likelihood"
"""A likelihood-free method's learned log likelihood of a whole data set, among a posterior's `sample_stats`."""
NO_LOO = "(loo needs a likelihood for each trial, and this fit has none)"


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
    tree = tree.copy()
    if "cell_log_likelihood" in tree and "row" in tree["likelihood_units"]:
        tree["log_likelihood"] = xr.DataTree(_by_table_row(tree, participant))
    tree = (tree if participant is None else tables.of_participant(tree, participant)).copy(deep=True)
    if SURROGATE in tree:
        tree["log_likelihood"] = xr.DataTree(_for_sensitivity_alone(tree[SURROGATE].dataset[SURROGATE]))
    elif "log_likelihood" in tree:
        tree["log_likelihood"] = xr.DataTree(_under_every_name(tree))
    elif "log_prior" in tree and "population" not in tree:
        implied = implied_log_likelihood(tree["posterior"].to_dataset(), tree["log_prior"].to_dataset())
        tree["log_likelihood"] = xr.DataTree(_for_sensitivity_alone(implied))
    if matched and "posterior_predictive" in tree:
        predicted = tree["posterior_predictive"].dataset
        if tables.is_from_format_1(tree):
            raise CogfitError("This fit is from an earlier cogfit, which did not record its predictions' draws.")
        for name in filter(tree.__contains__, BY_DRAW):
            tree[name] = xr.DataTree(tree[name].to_dataset().sel(draw=predicted["draw"].values))
    return tree


def _under_every_name(tree: xr.DataTree) -> xr.Dataset:
    """`loo` wants a single variable, and `loo_pit` one of each outcome's name. It finds a coordinate too."""
    scores = tree["log_likelihood"].to_dataset()
    if all(tree["posterior"][name].dtype.kind == "i" for name in tables.about(tree, "priors")):
        scores = scores.map(lambda values: values.copy(data=_jittered(values.values)))
    joint = next(iter(scores.data_vars.values())).variable
    others = [name for name, it in tree["observed_data"].data_vars.items() if it.dims[0] in joint.dims]
    return scores.assign_coords({name: joint for name in others if name not in scores})


def _by_table_row(tree: xr.DataTree, participant: Any) -> xr.Dataset:
    """The multinomial log probability of each row of a table of counts, so that `loo` leaves out a row at a time."""
    units, cells = tree["likelihood_units"].dataset, tree["cell_log_likelihood"].to_dataset()
    person, row, counts = (units[name].values for name in ("person", "row", "count"))
    starts = np.flatnonzero(np.append(True, (np.diff(person) != 0) | (np.diff(row) != 0)))
    orders = special.gammaln(np.add.reduceat(counts, starts) + 1) - np.add.reduceat(special.gammaln(counts + 1), starts)
    values = np.add.reduceat(next(iter(cells.data_vars.values())).values * counts, starts, axis=2) + orders
    if participant is not None:
        values = values[..., person[starts] == tables.place_of(tree, participant)]
    coords = {"chain": cells["chain"].values, "draw": cells["draw"].values, "table_row": np.arange(values.shape[2])}
    return xr.Dataset({"counts": (list(coords), values)}, coords)


def _for_sensitivity_alone(whole: xr.DataArray) -> xr.Dataset:
    """`psense` adds the variables up. `loo` would take the data set for one trial, but it refuses two, by name."""
    return xr.Dataset({"data_set": whole.copy(data=_jittered(whole.values)), NO_LOO: xr.zeros_like(whole)})
