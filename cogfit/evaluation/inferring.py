"""Posteriors for many simulated people, boiled down to what the harness scores."""

import time
import warnings

import numpy as np

from cogfit.data.dataset import Data
from cogfit.data.logs import DesignSource
from cogfit.design.filter import Filter
from cogfit.design.histories import dataset_of
from cogfit.design.policy import Policy
from cogfit.errors import CogfitWarning
from cogfit.inference.protocol import FittingMethod
from cogfit.model.base import BaseModel
from cogfit.model.priors import Params, scalars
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


def by_filter(tracker: Filter, histories: History, seeds: np.ndarray, precise: bool) -> Arrays:
    """A digest for each person after each trial, and what they cost once the tracker is compiled.

    If `precise`, the SDs are those by which an `Experiment` would stop.
    """
    if DRAWS not in tracker.compiled:
        tracker.courses(histories.take(slice(1)), seeds[:1], DRAWS)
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
        data = as_data(policy, history.take(slice(trials)))
        fit = policy.fit(data, method, seed=seed, workers=workers, verbose=False, checkpoint=False)
    tree = fit.tree
    seconds, posterior = time.perf_counter() - started, tree["posterior"].dataset
    draws = {name: posterior[name].values.reshape(-1, *shape) for name, shape in policy.model.priors.shapes.items()}
    return {
        "digest": digest(policy.model, draws, 1),
        "seconds": np.array(seconds),
        "warned": np.array(bool(fit.warnings)),
        "calls": np.array(tree.attrs["simulations"]),
    }


def as_data(policy: Policy, history: History) -> Data:
    """One simulated person's session, as `read` would give it from their log."""
    model = policy.model
    return Data(
        (dataset_of(model, history),),
        stated_units=frozenset([*model.designs, *model.outcomes]),
        policies=(DesignSource(policy.label),) if policy.adaptive else (),
    )
