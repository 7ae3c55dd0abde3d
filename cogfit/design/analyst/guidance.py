"""A second gradient for the actor: that of the information which the predictor expects of a design.

It has far less noise than a policy gradient, and it values a design before the estimator has learned to read it. It
passes through the predictor, and never through the simulator. The last axis of every array counts people.
"""

import math
from typing import Any

import jax
import jax.numpy as jnp
from jax.lax import stop_gradient

from cogfit.design.analyst.agent import Agent, Networks
from cogfit.design.coding import ActionDistribution
from cogfit.design.rollout import Rollout, average
from cogfit.learning.posterior import Posterior
from cogfit.model.spaces import Circular

ONE_TRIAL_IN = 4
ROUNDING = 0.25
"""A design that was moved less than this keeps its gradient. One that gave way to an allowed one far off does not."""


def can_be_guided(agent: Agent) -> bool:
    """Return whether the predictor is a fair guide to the numbers in a design.

    It knows nothing of nuisances, costs, angles, sequences, or of a state that trials leave behind.
    """
    coding, estimator = agent.coding, agent.estimator
    has_angle = any(isinstance(space, Circular) for space in coding.model.designs.values())
    is_plain = estimator.links.complete and coding.model.independent_trials and not has_angle
    is_free = coding.rules.cost is None
    return bool(agent.adaptive and coding.numbers and is_plain and is_free and not estimator.coordinates.has_nuisances)


def foreseen_information(
    agent: Agent,
    weights: Networks,
    rollout: Rollout,
    posteriors: Posterior,
    distributions: ActionDistribution,
    key: jax.Array,
) -> jax.Array:
    """Return the mean information that is expected of some trials' designs, with a gradient in their distributions."""
    coding, estimator = agent.coding, stop_gradient(weights.estimator)
    start_key, draw_key = jax.random.split(key)
    first = jax.random.randint(start_key, (), 0, agent.trials)
    trials = (first + ONE_TRIAL_IN * jnp.arange(math.ceil(agent.trials / ONE_TRIAL_IN))) % agent.trials

    def one_trial(row: Any) -> jax.Array:
        key, posterior, distribution, taken, design = row
        sd = jnp.exp(distribution.log_sd)
        noise = stop_gradient((taken - distribution.mean) / sd)
        numbers = jnp.clip(distribution.mean + sd * noise, coding.low, coding.high)
        shown, others = jnp.split(jnp.concatenate(coding.design_features(design)), [len(numbers)])
        shown += jnp.where(abs(numbers - shown) < ROUNDING, numbers - stop_gradient(numbers), 0.0)
        return agent.estimator.information(estimator, posterior, jnp.concatenate([shown, others]), key)

    every_trial = posteriors, distributions, rollout.action.numbers, rollout.history.designs
    rows = jax.tree.map(lambda part: part[trials], every_trial)
    gains = jax.lax.map(one_trial, (jax.random.split(draw_key, len(trials)), *rows))
    return average(gains, rollout.obeyed[trials] & rollout.history.seen.all(axis=0))
