"""The log likelihoods that a fit keeps, so that models can be compared by what they predict."""

from typing import NamedTuple

import numpy as np
import xarray as xr

from cogfit.data.dataset import Dataset
from cogfit.inference import importance
from cogfit.inference.likelihood import evaluate
from cogfit.inference.problem import Problem
from cogfit.inference.protocol import Posterior

MOST_VALUES, FEWEST_DRAWS = 20_000_000, 20
"""The most that a study's log likelihoods may number. Past it, fewer draws are used."""


class Scores(NamedTuple):
    """One data set's.

    Attributes:
        values: at every `stride`-th draw, for each scored trial, or for each cell of a table of counts.
        counts: how many trials each cell stands for.
        log_evidence: the log probability of the whole data set, before any of it is seen.
    """

    stride: int
    values: np.ndarray
    counts: np.ndarray
    log_evidence: float


def scores_of(problem: Problem, posterior: Posterior, trials: int) -> Scores:
    """`trials` counts the whole study's."""
    model, draws, weights = problem.model, posterior.draws, problem.terms.weights
    stride = -(-len(next(iter(draws.values()))) // max(MOST_VALUES // trials, FEWEST_DRAWS))
    stride = 1 if problem.dataset.entries else stride
    # Resampling repeats draws, and each is scored once.
    used = np.column_stack([it[::stride].reshape(len(it[::stride]), -1) for it in draws.values()])
    rows = np.ascontiguousarray(used).view(f"V{used.itemsize * used.shape[1]}").ravel()
    _, firsts, which = np.unique(rows, return_index=True, return_inverse=True)
    distinct = evaluate(model, problem.terms, {name: it[::stride][firsts] for name, it in draws.items()})
    values = (distinct[:, weights > 0] / weights[weights > 0]).astype(np.float32)[which]
    evidence = posterior.log_evidence
    if evidence is None:

        def total(points: np.ndarray) -> np.ndarray:
            return evaluate(model, problem.terms, model.priors.from_points(points), np.zeros(len(weights)))[:, 0]

        points = np.nan_to_num(model.priors.to_points(draws), posinf=30, neginf=-30)
        found = importance.around(model.priors, total, np.random.default_rng(problem.simulator.seed), points)
        # Sorted labels leave out the posterior's mirror images.
        sound = np.isfinite(found.log_weights).any() and found.effective_size > 50 and not model.exchangeable
        evidence = found.log_evidence if sound else np.nan
    return Scores(stride, values, weights[weights > 0], evidence)


def likelihood_groups(
    scores: list[Scores], datasets: list[Dataset], chains: int, name: str, axis: str
) -> dict[str, xr.Dataset]:
    """`name` is the variable in ArviZ's `log_likelihood`, and `axis` its dimension."""
    count, stride, table = min(len(it.values) for it in scores), scores[0].stride, bool(datasets[0].entries)
    values = np.hstack([it.values[:count] for it in scores])
    _break_ties(values)
    values = values.reshape(chains if stride == 1 else 1, -1, values.shape[1])
    axis = "cell" if table else axis
    coords = {
        "chain": np.arange(len(values)),
        "draw": np.arange(values.shape[1]) * stride,
        axis: np.arange(values.shape[2]),
    }
    units = {
        "person": np.repeat(np.arange(len(scores)), [len(it.counts) for it in scores]),
        "count": np.concatenate([it.counts for it in scores]),
    }
    if not table:
        units["block"] = np.concatenate([np.cumsum(it.schedule.fresh)[it.scored] for it in datasets])
    evidence = np.array([[[it.log_evidence for it in scores]]])
    return {
        # ArviZ would count each cell as one observation, so cells are kept from its sight.
        "cell_log_likelihood" if table else "log_likelihood": xr.Dataset({name: (list(coords), values)}, coords),
        "likelihood_units": xr.Dataset({key: (axis, it) for key, it in units.items()}, {axis: coords[axis]}),
        "person_log_likelihood": person_group(evidence),
    }


def _break_ties(values: np.ndarray) -> None:
    """Move the last digits of any trial's values whose lowest are nearly all equal, as a lapse's are.

    ArviZ's `loo` fits a distribution to those, and fails or gives NaN if they tie. `values` is (draw, trial).
    """
    rank = len(values) // 25
    low = np.partition(values, rank, axis=0)[rank]
    ties = np.count_nonzero(values == low, axis=0)
    tied = np.flatnonzero((ties > max(np.sqrt(len(values)) / 4, 10)) & np.isfinite(low))
    # Only about a hundred 32-bit numbers lie this close, so most of them go to the lowest draws.
    noise = 1 - 2 * np.random.default_rng(0).random((len(values), 1)) ** 8
    values[:, tied] += (6e-6 * noise * np.maximum(abs(low[tied]), 1)).astype(values.dtype)


def person_group(values: np.ndarray) -> xr.Dataset:
    """Each person's log likelihood with their own parameters integrated out, shaped (chain, draw, person)."""
    dimensions = ["chain", "draw", "person"]
    return xr.Dataset(
        {"person_data": (dimensions, values)}, dict(zip(dimensions, map(np.arange, values.shape), strict=True))
    )
