"""How well a fit predicts what it has not seen: trials, blocks or people, by ArviZ's leave-one-out."""

import warnings
from typing import NamedTuple

import arviz_stats
import numpy as np
import xarray as xr
from scipy import special

from cogfit.errors import CogfitError
from cogfit.inference.thinning import ENOUGH_FOR_LOO

AT_ONCE = 2000
EVEN = 1.0
"""Where a log likelihood varies by less than this, the importance weights are bounded and need no smoothing."""


class Predicted(NamedTuple):
    """For each unit: its log predictive density, how many it stands for, whose it is, and whether PSIS is in doubt."""

    elpd: np.ndarray
    counts: np.ndarray
    person: np.ndarray
    doubted: np.ndarray


def predicted(tree: xr.DataTree, leave_out: str, blocks: np.ndarray | None = None) -> Predicted:
    """`blocks` has each trial's, counted within its person."""
    units = tree["likelihood_units"].dataset
    person, count = units["person"].values, units["count"].values
    if leave_out == "people":
        values = tree["person_log_likelihood"].dataset["person_data"].values
        person, count = np.arange(values.shape[-1]), np.ones(values.shape[-1])
        if not np.isfinite(values).all():
            raise CogfitError("Some person's likelihood could not be integrated. Fit with Exact(sampler='importance').")
    else:
        group = tree["log_likelihood" if "log_likelihood" in tree else "cell_log_likelihood"].dataset
        values = next(iter(group.data_vars.values())).values
        if values[..., 0].size < ENOUGH_FOR_LOO:
            raise CogfitError("This study is too large to keep enough draws for each trial. Give leave_out='people'.")
    values = values.reshape(-1, values.shape[-1])
    if leave_out == "blocks":
        order = np.lexsort([np.asarray(blocks), person])  # Blocks may have been interleaved.
        starts = np.flatnonzero(np.diff(person[order], prepend=-1) | np.diff(np.asarray(blocks)[order], prepend=-1))
        values = np.add.reduceat(values[:, order], starts, axis=1, dtype=float)
        person, count = person[order][starts], np.ones(len(starts))
    parts = [_loo(values[:, start : start + AT_ONCE].astype(float)) for start in range(0, len(person), AT_ONCE)]
    return Predicted(np.concatenate([it[0] for it in parts]), count, person, np.concatenate([it[1] for it in parts]))


def _loo(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    elpd, doubted = np.log(len(values)) - special.logsumexp(-values, axis=0), np.zeros(values.shape[1], bool)
    if (uneven := np.ptp(values, axis=0) > EVEN).any():
        # ArviZ cannot fit a tail of equal values, which repeated draws or a floor on the likelihood may give.
        some = values[None, :, uneven] + 1e-7 * np.random.default_rng(0).standard_normal((len(values), 1))
        dataset = xr.Dataset({"data": (["chain", "draw", "unit"], some)})
        dataset = dataset.assign_coords({dim: np.arange(size) for dim, size in dataset.sizes.items()})
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            found = arviz_stats.loo(xr.DataTree.from_dict({"log_likelihood": dataset}), pointwise=True, reff=1.0)
        elpd[uneven], doubted[uneven] = found.elpd_i.values, ~(found.pareto_k.values <= found.good_k)
    return elpd, doubted
