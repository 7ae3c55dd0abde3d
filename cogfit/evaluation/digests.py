"""A simulated person's posterior, reduced to the few numbers by which it is scored against their true parameters.

The harness, recovery and calibration all score these. A *number* is one element of a parameter.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from cogfit.inference.result import Fit
from cogfit.model.base import BaseModel
from cogfit.model.members import MODEL, in_use, members_of
from cogfit.model.priors import Params, scalars
from cogfit.model.symmetry import in_order

LEVELS = np.arange(1, 20) / 20
MEAN, SD, RANK, MODE, TRUE_PROBABILITY, ENTROPY, LOW, MEDIAN, HIGH = 0, 1, 2, 3, 4, 5, 6, 15, 24
"""Positions in a digest. `RANK` is the truth's among the draws, from 0 to 1. The next three are NaN unless the number
is discrete. From `LOW` to `HIGH` are the quantiles at `LEVELS`."""


def numbers_of(model: BaseModel) -> list[str]:
    """Return the name of each number, such as `a` or `w[0]`."""
    return list(scalars({name: np.zeros((0, *shape)) for name, shape in model.priors.shapes.items()}))


def discrete_numbers(model: BaseModel) -> np.ndarray:
    """Return for each number whether it is discrete."""
    shapes = model.priors.shapes
    return np.repeat([name in model.priors.discrete for name in shapes], [int(np.prod(it)) for it in shapes.values()])


def is_choice_of_model(model: BaseModel, number: str) -> bool:
    """Return whether a number only names a member of a `one_of`, so that its size means nothing."""
    return number == MODEL and bool(members_of(model.priors))


def true_values(model: BaseModel, params: Mapping[str, Any]) -> np.ndarray:
    """Return the value of each of the model's numbers for people with these parameters, shaped (people, numbers).

    It is NaN where they have no such parameter, or where it belongs to a member of a `one_of` that is not theirs.
    """
    count = len(next(iter(params.values())))
    values = {
        name: params[name] if np.shape(params.get(name, 0)) == (count, *shape) else np.full((count, *shape), np.nan)
        for name, shape in model.priors.shapes.items()
    }
    for name, counts in in_use(model.priors, values).items():
        values[name] = np.where(counts, np.transpose(values[name]), np.nan).T
    return np.column_stack(list(scalars(in_order(model, values)).values())).astype(float)


def draws_in(model: BaseModel, fit: Fit) -> Params:
    """Return a fit's draws, shaped (people, draws, ...)."""
    posterior = fit.tree["posterior"].dataset
    people = posterior.sizes.get("participant", 1)
    return {
        name: posterior[name].values.reshape(-1, people, *shape).swapaxes(0, 1)
        for name, shape in model.priors.shapes.items()
    }


def given_members(model: BaseModel, draws: Params) -> Params:
    """Return a filter's draws, shaped (people, trials, draws, ...), with each member's parameters given that member.

    That is how a fit reports them. A member that no draw chooses keeps its prior.
    """
    found = dict(draws)
    for name, chosen in in_use(model.priors, draws).items():
        chosen_first = np.argsort(~chosen, axis=-1, kind="stable")
        count = np.where(chosen.any(axis=-1), chosen.sum(axis=-1), chosen.shape[-1])
        rows = np.take_along_axis(chosen_first, np.arange(chosen.shape[-1]) % count[..., None], axis=-1)
        found[name] = np.take_along_axis(draws[name], rows.reshape(rows.shape + (1,) * (draws[name].ndim - 3)), axis=2)
    return found


def digest(model: BaseModel, draws: Params, truth: np.ndarray, tie_breaks: Any = 0.5) -> np.ndarray:
    """Return a digest of each number, shaped (..., numbers, digest).

    Args:
        draws: shaped (..., draws), and then each parameter's own shape.
        truth: shaped to broadcast against (..., numbers).
        tie_breaks: uniform numbers, shaped as `truth`, which make the ranks of a right posterior exactly uniform.
    """
    first, own_shape = next(iter(model.priors.shapes.items()))
    shape = draws[first].shape[: draws[first].ndim - len(own_shape)]
    flat = {name: draws[name].reshape(-1, *own) for name, own in model.priors.shapes.items()}
    columns = [column.reshape(shape) for column in scalars(in_order(model, flat)).values()]
    values, count = np.sort(np.stack(columns, axis=-2), axis=-1).astype(float), shape[-1]

    found = np.full((*values.shape[:-1], LOW + len(LEVELS)), np.nan)
    found[..., MEAN], found[..., SD] = values.mean(axis=-1), values.std(axis=-1, ddof=1)
    below = np.count_nonzero(values < truth[..., None], axis=-1)
    equal = np.count_nonzero(values == truth[..., None], axis=-1)
    found[..., RANK] = (below + tie_breaks * (equal + 1)) / (count + 1)
    # Between order statistics k and n + 1 - k lies a share (n + 1 - 2k) / (n + 1) of the posterior.
    found[..., LOW:] = values[..., np.clip(np.round(LEVELS * (count + 1)).astype(int) - 1, 0, count - 1)]
    for column in np.flatnonzero(discrete_numbers(model)):
        own = values[..., column, :]
        levels = np.unique(own)
        shares = np.stack([np.mean(own == level, axis=-1) for level in levels], axis=-1)
        found[..., column, MODE] = levels[shares.argmax(axis=-1)]
        found[..., column, TRUE_PROBABILITY] = equal[..., column] / count
        found[..., column, ENTROPY] = special.entr(shares).sum(axis=-1)
    return found


def digest_table(
    model: BaseModel, participants: np.ndarray, truth: np.ndarray, digests: np.ndarray, fields: Mapping[str, int]
) -> pd.DataFrame:
    """Return a row for each person and number: participant, parameter, truth, and these fields of their digest."""
    names = numbers_of(model)
    columns = {"participant": np.repeat(participants, len(names)), "parameter": np.tile(names, len(participants))}
    found = {label: digests[..., position].ravel() for label, position in fields.items()}
    return pd.DataFrame(columns | {"truth": truth.ravel()} | found)
