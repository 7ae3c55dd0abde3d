"""Posteriors for many simulated people, boiled down to what the harness scores."""

import time
import warnings

import numpy as np
import pandas as pd

from cogfit.data.logs import POLICY_COLUMN
from cogfit.design.policy import Policy
from cogfit.design.tracking import Filter
from cogfit.design.values import widened
from cogfit.errors import CogfitWarning
from cogfit.inference.protocol import FittingMethod
from cogfit.model.base import BaseModel
from cogfit.model.priors import Params, scalars
from cogfit.model.sequences import as_columns
from cogfit.model.spaces import decoded
from cogfit.model.symmetry import in_order
from cogfit.simulation.stepping import History
from cogfit.storage.archive import Arrays

DRAWS = 400
LEVELS = np.arange(1, 20) / 20
MEAN, SD, LOW, HIGH = 0, 1, 2, -1
"""Positions in a digest, which is a posterior's mean, its SD, and its quantiles at `LEVELS`."""


def digest(model: BaseModel, draws: Params, axes: int) -> np.ndarray:
    """From draws along the last of `axes` leading axes, a digest of each number, shaped (..., numbers, digest)."""
    shape = next(iter(draws.values())).shape[:axes]
    flat = {name: draws[name].reshape(-1, *own) for name, own in model.priors.shapes.items()}
    values = np.sort(np.stack([it.reshape(shape) for it in scalars(in_order(model, flat)).values()], axis=-2), axis=-1)
    values = values.astype(float)
    # Between order statistics k and n + 1 - k lies a share (n + 1 - 2k) / (n + 1) of the posterior.
    ranks = np.clip(np.round(LEVELS * (shape[-1] + 1)).astype(int) - 1, 0, shape[-1] - 1)
    return np.concatenate(
        [values.mean(-1, keepdims=True), values.std(-1, ddof=1, keepdims=True), values[..., ranks]], -1
    )


def by_tracker(tracker: Filter, histories: History, seeds: np.ndarray, precise: bool) -> Arrays:
    """A digest for each person after each trial, and what they cost once the tracker is compiled.

    If `precise`, the SDs are those by which an `Experiment` would stop.
    """
    if DRAWS not in tracker.compiled:
        tracker.courses(part(histories, slice(1)), seeds[:1], DRAWS)
    started = time.perf_counter()
    draws = tracker.courses(histories, seeds, DRAWS)
    seconds = np.full(len(seeds), (time.perf_counter() - started) / len(seeds))
    digests = digest(tracker.model, draws, 3).astype(np.float32)
    if precise:
        spreads = tracker.spreads(histories, seeds).values()
        digests[..., SD] = np.concatenate([it.reshape(*it.shape[:2], -1) for it in spreads], axis=-1)
    return {"digest": digests, "seconds": seconds, "calls": 0 * seconds}


def by_method(
    policy: Policy, method: FittingMethod, workers: int | None, history: History, trials: int, seed: int
) -> Arrays:
    """A digest of one person's fit to their first trials, and what it cost."""
    started = time.perf_counter()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", CogfitWarning)
        table = as_table(policy, history).head(trials)
        fit = policy.fit(table, method, seed=seed, workers=workers, allow_lost=True, verbose=False, checkpoint=False)
    tree = fit.to_arviz()
    seconds, posterior = time.perf_counter() - started, tree["posterior"].dataset
    draws = {name: posterior[name].values.reshape(-1, *shape) for name, shape in policy.model.priors.shapes.items()}
    return {
        "digest": digest(policy.model, draws, 1),
        "seconds": np.array(seconds),
        "warned": np.array(bool(fit.warnings)),
        "calls": np.array(tree.attrs["simulations"]),
    }


def as_table(policy: Policy, history: History) -> pd.DataFrame:
    """One simulated person's session, as an experiment would have logged it."""
    model = policy.model
    table = pd.DataFrame(
        as_columns(model.outcomes, {n: widened(s, history.outcomes[n]) for n, s in model.recorded.items()})
    )
    table = table.astype(object).where(pd.Series(history.seen), axis=0)
    for name, space in model.designs.items():
        table[name] = decoded(space, widened(space, history.designs[name]))
    if block := model.block_column:
        table[block] = history.designs.get(block, 1)
    return table.assign(**{POLICY_COLUMN: policy.label}) if policy.adaptive else table


def part(histories: History, rows: slice | int) -> History:
    """Some people's histories, or one person's."""
    designs, outcomes = ({name: codes[rows] for name, codes in it.items()} for it in histories[:2])
    return History(designs, outcomes, histories.seen[rows])
