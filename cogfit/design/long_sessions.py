"""A session that is longer than a network's horizon. It is dealt into parts, whose likelihoods are multiplied.

The network errs alike on each part, so the product is too narrow. It is tempered until its intervals cover on
simulated sessions of as many parts.
"""

from collections.abc import Iterator
from typing import Annotated

import jax
import numpy as np
from scipy import special

from cogfit.design.base import BasePolicy
from cogfit.design.filter import DRAWS, Filter
from cogfit.design.histories import history_of
from cogfit.design.sessions import Sessions
from cogfit.diagnostics.coverage import coverage
from cogfit.inference import particles
from cogfit.inference.problem import Problem
from cogfit.inference.protocol import Posterior
from cogfit.model.batching import compiled_32
from cogfit.simulation.stepping import History

MOST_PARTS = 5
PARTICLES, TESTED = 1000, 384
TEMPERATURES = 12
"""So many are tried, from 1 to the number of parts, at which they would all count as one."""


def joined_posterior(policy: BasePolicy, problem: Problem) -> Posterior:
    """Return the posterior after independent trials that number more than the policy's horizon."""
    assert policy.own_filter
    priors, trials = policy.model.priors, problem.dataset.schedule.trials
    parts = -(-trials // policy.trials)
    order = np.arange(MOST_PARTS * policy.trials)
    order[:trials] = problem.rng.permutation(trials)
    order[: parts * policy.trials] = order[: parts * policy.trials].reshape(-1, parts).T.ravel()
    dealt = history_of(policy.model, problem.dataset, len(order)).take(order.reshape(MOST_PARTS, -1))
    each, known = policy.own_filter.log_likelihoods(dealt), policy.own_filter.compiled
    if (key := ("temperature", parts)) not in known:
        known[key] = _temperature(policy, parts)
    sample = particles.sample(priors, lambda it: each(it).sum(axis=1) / known[key], problem.rng, PARTICLES, DRAWS)
    diagnostics = {"Policy": policy.label, "Parts": parts, "Variance inflation": round(known[key], 2)}
    return Posterior(priors.from_points(sample.points), diagnostics=diagnostics)


def _temperature(policy: BasePolicy, parts: int) -> float:
    """The least by which the log likelihood must be divided, for every parameter's 90% intervals to cover 90%."""
    assert policy.own_filter
    known, temperatures = policy.own_filter.compiled, np.geomspace(1, parts, TEMPERATURES)
    if "simulated parts" not in known:
        known["simulated parts"] = list(_simulated_parts(policy, policy.own_filter))
    ranks = np.array([_ranks(below, logs[:, :parts], temperatures) for below, logs in known["simulated parts"]])
    covers = np.apply_along_axis(coverage, 0, ranks).min(axis=1) >= 0.9
    return float(temperatures[covers.argmax()] if covers.any() else parts)


def _simulated_parts(policy: BasePolicy, source: Filter) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """For each simulated person, draws after their first part: which lie below the truth, and their log likelihoods."""

    @compiled_32
    def first_draws(seed: jax.Array, dealt: History) -> jax.Array:
        key = jax.random.key(seed)
        return source.sample(key, source.follow(key, dealt.take(0))[0], PARTICLES)

    truths = policy.model.priors.sample_points(np.random.default_rng(0), TESTED)
    params = policy.model.priors.from_points(np.repeat(truths, MOST_PARTS, axis=0))
    histories = Sessions(policy).run(params, np.arange(TESTED * MOST_PARTS))
    for person, truth in enumerate(truths):
        dealt = histories.take(MOST_PARTS * person + np.arange(MOST_PARTS))
        points = np.asarray(first_draws(np.uint32(person), dealt))
        yield points < truth, source.log_likelihoods(dealt)(points)


def _ranks(
    below: Annotated[np.ndarray, "draws size"], logs: Annotated[np.ndarray, "draws parts"], temperatures: np.ndarray
) -> Annotated[np.ndarray, "temperatures size"]:
    """The truth's rank in each tempered posterior, by weighting the first part's draws."""
    usable = np.isfinite(logs).all(axis=1)
    if not usable.any():
        return np.zeros((len(temperatures), below.shape[1]))
    log_weights = logs[usable].sum(axis=1) / temperatures[:, None] - logs[usable, 0]
    return special.softmax(log_weights, axis=1) @ below[usable]
