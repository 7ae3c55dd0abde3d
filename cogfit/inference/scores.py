"""The log likelihoods that a fit keeps, so that models can be compared by what they predict."""

from typing import NamedTuple

import numpy as np
import xarray as xr

from cogfit.data.dataset import Dataset
from cogfit.inference import importance
from cogfit.inference.labelling import labelled
from cogfit.inference.likelihood import evaluate
from cogfit.inference.problem import Problem
from cogfit.inference.protocol import Posterior
from cogfit.inference.thinning import common_rows, coordinates


class Scores(NamedTuple):
    """One data set's.

    Attributes:
        rows: the draws that were scored, with the chains laid end to end.
        values: at each of those, for each scored trial, or for each cell of a table of counts.
        counts: how many trials each cell stands for.
        log_evidence: the log probability of the whole data set, before any of it is seen.
        table_rows: each cell's row in its table.
    """

    rows: np.ndarray
    values: np.ndarray
    counts: np.ndarray
    log_evidence: float
    table_rows: np.ndarray | None = None


def scores_of(problem: Problem, posterior: Posterior, rows: np.ndarray) -> Scores:
    """Score the data at these rows of the draws."""
    model, draws, weights = problem.model, posterior.draws, problem.terms.weights
    some = {name: values[rows] for name, values in draws.items()}
    # Resampling repeats draws, and each is scored once.
    used = np.column_stack([values.reshape(len(rows), -1) for values in some.values()])
    whole = np.ascontiguousarray(used).view(f"V{used.itemsize * used.shape[1]}").ravel()
    _, firsts, which = np.unique(whole, return_index=True, return_inverse=True)
    distinct = evaluate(model, problem.terms, {name: values[firsts] for name, values in some.items()})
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
    table_rows = None if problem.terms.rows is None else problem.terms.rows[weights > 0]
    return Scores(rows, values, weights[weights > 0], evidence, table_rows)


def likelihood_groups(
    scores: list[Scores], datasets: list[Dataset], total: int, chains: int, name: str, axis: str
) -> dict[str, xr.Dataset]:
    """The posterior has `total` draws. `name` is the variable in ArviZ's `log_likelihood`, and `axis` its dimension."""
    rows, table = common_rows([it.rows for it in scores], total, chains), bool(datasets[0].entries)
    values = np.hstack([it.values[np.searchsorted(it.rows, rows)] for it in scores])
    _break_ties(values)
    values = values.reshape(chains, -1, values.shape[1])
    axis = "cell" if table else axis
    coords = coordinates(rows, total, chains) | {axis: np.arange(values.shape[2])}
    units = {
        "person": np.repeat(np.arange(len(scores)), [len(it.counts) for it in scores]),
        "count": np.concatenate([it.counts for it in scores]),
    }
    if table:
        units["row"] = np.hstack([it.table_rows for it in scores if it.table_rows is not None])
    else:
        units["block"] = np.concatenate([np.cumsum(it.schedule.fresh)[it.scored] for it in datasets])
    evidence = np.array([[[it.log_evidence for it in scores]]])
    return {
        # ArviZ would count each cell as one observation, so it is given the table's rows: see `for_arviz`.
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
    return labelled({"person_data": (["chain", "draw", "person"], values)})
