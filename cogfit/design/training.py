"""`train`: turn a design method into a policy."""

import time
import warnings
from dataclasses import replace

from cogfit.design.analyst.method import Analyst
from cogfit.design.blocks import block_labels, blocks_in
from cogfit.design.policy import DesignMethod, Policy
from cogfit.errors import CogfitError, CogfitWarning, whole_number
from cogfit.inference.protocol import Run
from cogfit.model.base import BaseModel, check_free, check_model
from cogfit.model.fingerprint import Fingerprint
from cogfit.model.settings import settings_of
from cogfit.model.spaces import Choice, check_pools
from cogfit.progress import say
from cogfit.simulation.workers import Workers, opened
from cogfit.storage.checkpoint import Checkpoint, in_stages

MOST_TRIALS = 2000
MOST_OPTIONS = 2000
LEARNED_SESSIONS = 32


def train(
    model: BaseModel,
    method: DesignMethod | None = None,
    *,
    trials: int,
    seed: int = 0,
    workers: Workers = None,
    checkpoint: Checkpoint = True,
    verbose: bool = True,
) -> Policy:
    """Make a policy that chooses each trial of a session.

    Args:
        method: `Analyst()`, which is the default, `Greedy()`, `Dad()`, `Fixed()`, `Random()` or your own.
        trials: the horizon: the most trials that a session has.
        workers: where a `BlackBox` is called: a number of processes, a Dask scheduler's address, or a
            `distributed.Client`. By default a slow one gets every core.
        checkpoint: a folder for unfinished work, so that the same call resumes after an interruption.
            True means the user's cache folder, and False keeps nothing.
        verbose: show progress, and how training ended, on standard error.

    Returns:
        A `Policy`, to give to an `Experiment`. Its `training` has the learning curve and any warnings.

    Example:
        >>> policy = cogfit.train(cogfit.catalog.rasch(), cogfit.Random(), trials=10)
        >>> policy.trials, policy.adaptive
        (10, False)
    """
    method = Analyst() if method is None else method
    if isinstance(method, type) or not isinstance(method, DesignMethod):
        raise CogfitError(
            f"method must be a design method such as cogfit.Analyst(), with the brackets, not {method!r}."
        )
    check_sessions(model, trials)
    started, name = time.monotonic(), type(method).__name__
    settings = settings_of(method)
    blocks = block_labels(model, int(trials), blocks_in(method, settings))
    with in_stages(), opened(workers) as where:
        policy = method.train(model, int(trials), Run(seed, where, checkpoint, verbose))
    if not isinstance(policy, Policy):
        raise CogfitError(f"{name}.train must return a cogfit.Policy, not {policy!r}.")
    if blocks is not None:
        policy.blocks = blocks
    if policy.network or policy.training.sessions:
        known = Fingerprint.at_random(model, int(trials), not policy.simulator_only, LEARNED_SESSIONS)
        policy.trained_on = model, known
    seconds = max(policy.training.seconds, time.monotonic() - started)
    policy.training = replace(policy.training, method=name, settings=settings, seed=int(seed), seconds=seconds)
    if verbose and policy.training.verdict:
        say(policy.training.verdict)
    for sentence in policy.training.warnings:
        warnings.warn(sentence, CogfitWarning, stacklevel=2)
    return policy


def check_sessions(model: BaseModel, trials: int) -> None:
    """Refuse sessions that no policy could run."""
    check_model(model)
    whole_number("trials", trials, 1, MOST_TRIALS)
    check_pools(model.designs, trials)
    check_free(model)
    for name, space in model.designs.items():
        if isinstance(space, Choice) and len(space.options) > MOST_OPTIONS:
            raise CogfitError(f"A policy chooses from up to {MOST_OPTIONS:,} options, and {name} has more.")
