"""A few of a fit's simulations, kept with all that gave them, to tell later whether a model is the one fitted."""

import json

import numpy as np
import xarray as xr

from cogfit.errors import ModelError
from cogfit.inference.predictive import Prediction
from cogfit.inference.thinning import spaced_rows
from cogfit.model.base import BaseModel
from cogfit.model.batching import same_random_numbers
from cogfit.model.priors import Params
from cogfit.model.schedule import Columns, Schedule

SETS = 4
TOLERATED = 0.01
"""Another processor rounds differently, which may change this share of the simulated values."""


def replay_group(schedule: Schedule, draws: Params, prediction: Prediction) -> xr.Dataset:
    """Return one person's trials, and some of their predictions with the parameters and seeds of those."""
    some = prediction.take(spaced_rows(len(prediction.rows), 1, SETS))
    arrays = {f"design {name}": (["step"], codes) for name, codes in schedule.designs.items()}
    arrays |= {name: (["step"], getattr(schedule, name).astype(int)) for name in ("fresh", "lost", "person")}
    by_set = {f"parameter {name}": values[some.rows] for name, values in draws.items()}
    by_set |= {f"outcome {name}": codes.astype(float) for name, codes in some.outcomes.items()}
    for name, values in (by_set | {"index": some.indices}).items():
        arrays[name] = ["set", *(f"{name} {axis}" for axis in range(1, values.ndim))], values
    return xr.Dataset(arrays, attrs={"seed": prediction.seed})


def check_replays(tree: xr.DataTree, model: BaseModel) -> None:
    """Refuse a model that does not simulate what the fitted one did. A fit from release 0.3.0 cannot tell."""
    if "replay" not in tree or not same_random_numbers(json.loads(tree.attrs["versions"])["jax"]):
        return
    stored = tree["replay"].dataset

    def part(prefix: str) -> Columns:
        names = [str(name) for name in stored.data_vars if str(name).startswith(prefix)]
        return {name.removeprefix(prefix): stored[name].values for name in names}

    schedule = Schedule(part("design "), stored["fresh"].values > 0, stored["lost"].values > 0, stored["person"].values)
    then = part("outcome ")
    now = model.run(part("parameter "), schedule, int(stored.attrs["seed"]), stored["index"].values)
    for name, codes in then.items():
        changed = ~np.isclose(now[name], codes, rtol=1e-3, atol=1e-3 * codes.std())
        # One changed trial sends a learner another way, so one set may differ throughout.
        if np.median(changed.reshape(len(codes), -1).mean(axis=1)) > TOLERATED:
            raise ModelError(
                f"{model.name} does not simulate {name} as the fitted model did, from the same parameters and seed. "
                "Give the model that was fitted, with the same options, or fit again."
            )
