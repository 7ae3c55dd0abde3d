"""Each trial's latent variables, such as a learner's prediction errors, averaged over the posterior."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
import xarray as xr

from cogfit.data.dataset import Dataset
from cogfit.errors import CogfitError
from cogfit.model.base import BaseModel
from cogfit.model.latents import IDENTIFIERS, Replay
from cogfit.model.priors import Params

VALUES_IN_ALL, FEWEST_DRAWS = 20_000_000, 256
"""Every draw is used while draws times trials, over the whole study, are this few. A larger study's are thinned."""
DRAWS_AT_ONCE = 1024


def latents_group(model: BaseModel, datasets: Sequence[Dataset], draws: Sequence[Params]) -> dict[str, xr.Dataset]:
    """Return a fit's `latents` group under its name, or nothing if the model and the data give no latent."""
    if model.latents is None or datasets[0].entries:
        return {}
    replay = Replay(model, datasets[0].schedule, datasets[0].outcomes)
    trials = sum(dataset.schedule.trials for dataset in datasets)
    most = FEWEST_DRAWS if replay.costly else max(FEWEST_DRAWS, VALUES_IN_ALL // trials)
    people = [_one_person(replay, dataset, own, most) for dataset, own in zip(datasets, draws, strict=True)]
    table = pd.concat(people, ignore_index=True)
    names = [name for name in table if name not in IDENTIFIERS][::2]
    if not names:
        return {}
    variables = {
        "mean": (["row", "latent"], table[names].to_numpy()),
        "sd": (["row", "latent"], table[[f"{name}_sd" for name in names]].to_numpy()),
    }
    for name in (name for name in IDENTIFIERS if name in table):
        variables[name] = ["row"], np.array(table[name].tolist())
    return {"latents": xr.Dataset(variables, {"row": np.arange(len(table)), "latent": np.array(names)})}


def latents_table(tree: xr.DataTree) -> pd.DataFrame:
    """Return what `Fit.latents` does."""
    if "latents" not in tree.children:
        raise CogfitError(
            f"This fit of {tree.attrs['model']} has no latents. They need a table of trials, and a model with "
            "latents= or a numpyro.deterministic site that follows from the parameters and the recorded data."
        )
    group = tree.children["latents"].dataset
    columns = {name: group[name].values.copy() for name in IDENTIFIERS if name in group}
    columns["scored"] = columns["scored"].astype(bool)
    for position, name in enumerate(group["latent"].values.tolist()):
        columns[name] = group["mean"].values[:, position].copy()
        columns[f"{name}_sd"] = group["sd"].values[:, position].copy()
    return _without_unestimated(pd.DataFrame(columns), tree.children["point_estimate"].to_dataset())


def _without_unestimated(table: pd.DataFrame, estimates: xr.Dataset) -> pd.DataFrame:
    """A member of a `one_of` that a person's fit never visited has no estimate, and its draws are the prior's."""
    for parameter, values in estimates.data_vars.items():
        member, dot, _ = str(parameter).partition(".")
        blank = values.isnull().any([axis for axis in values.dims if axis != "participant"])
        if dot and blank.any():
            of_row = blank.sel(participant=table["participant"].to_numpy()) if blank.ndim else blank
            for name in table.columns[table.columns.str.startswith(f"{member}.")]:
                table[name] = np.where(of_row.values, np.nan, table[name])
    return table


def _one_person(replay: Replay, dataset: Dataset, draws: Params, most: int) -> pd.DataFrame:
    """The identifiers, and then each latent's mean and SD, in the order that the trials were run."""
    count, schedule = len(next(iter(draws.values()))), dataset.schedule
    chosen = np.unique(np.linspace(0, count - 1, min(count, most)).astype(int))
    at_once = max(1, min(DRAWS_AT_ONCE, 2**20 // schedule.trials))
    moments: dict[str, _Moments] = {}
    for start in range(0, len(chosen), at_once):
        params = {name: values[chosen[start : start + at_once]] for name, values in draws.items()}
        for name, values in replay.values(params, schedule, dataset.outcomes).items():
            moments.setdefault(name, _Moments(values[0])).add(values)

    columns = {"source_row": dataset.places, "scored": dataset.scored.astype(np.int8)}
    if dataset.files is not None:
        columns["file"] = dataset.files
    for name, found in moments.items():
        columns[name], columns[f"{name}_sd"] = found.mean_and_sd()
    rows = np.arange(schedule.trials) if dataset.order is None else np.argsort(dataset.order)
    table = pd.DataFrame({name: values[rows] for name, values in columns.items()})
    table.insert(0, "trial", table.groupby(schedule.person[rows]).cumcount() + 1)
    if dataset.participant is not None:
        table.insert(0, "participant", dataset.participant)
    return table


class _Moments:
    """Each trial's mean and SD over the draws at which it is not NaN, gathered a batch at a time."""

    def __init__(self, first: np.ndarray) -> None:
        # Sums about one draw lose no digits, and a latent that no parameter moves gets an SD of exactly 0.
        self._origin = np.where(np.isfinite(first), first, 0.0)
        self._count = self._sum = self._squares = np.zeros(len(first))

    def add(self, values: np.ndarray) -> None:
        """`values` is shaped (draw, trial)."""
        known = ~np.isnan(values)
        shifted = np.where(known, values - self._origin, 0.0)
        self._count = self._count + known.sum(axis=0)
        self._sum = self._sum + shifted.sum(axis=0)
        self._squares = self._squares + np.einsum("dt,dt->t", shifted, shifted)

    def mean_and_sd(self) -> tuple[np.ndarray, np.ndarray]:
        with np.errstate(divide="ignore", invalid="ignore"):
            mean = self._sum / self._count
            variance = (self._squares - self._count * mean**2) / (self._count - 1)
        return self._origin + mean, np.sqrt(np.maximum(variance, 0))
