"""Q-learning on a two-armed bandit, with softmax choice."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpyro.distributions as dist

import cogfit

Values = Mapping[str, Any]


def start(params: Values) -> jax.Array:
    """Each arm's value; and for a sticky person, a second row that marks the arm last chosen."""
    return jnp.zeros((2, 2) if "stickiness" in params else 2)


def pulls(params: Values, values: jax.Array) -> jax.Array:
    """The log odds of each arm."""
    if "stickiness" not in params:
        return params["sensitivity"] * values
    return params["sensitivity"] * values[0] + params["stickiness"] * values[1] + jnp.array([params["side"], 0])


def choose(spreads: tuple[float, float], key: jax.Array, params: Values, design: Values, values: jax.Array) -> Values:
    """One pull, and what it pays. The arms are called 1 and 2."""
    choice_key, reward_key = jax.random.split(key)
    arm = jax.random.categorical(choice_key, pulls(params, values))
    noise = jnp.asarray(spreads)[arm] * jax.random.normal(reward_key)
    return {"choice": arm + 1, "reward": jnp.where(arm == 0, design["mean_1"], design["mean_2"]) + noise}


def learn(values: jax.Array, params: Values, design: Values, outcome: Values) -> jax.Array:
    """The chosen arm's value moves a share `rate` of the way to the reward."""
    chosen = jnp.array([1, 2]) == outcome["choice"]
    learned = values + chosen * params["rate"] * (outcome["reward"] - values)
    return learned.at[1].set(chosen) if "stickiness" in params else learned


def log_likelihood(outcome: Values, params: Values, design: Values, values: jax.Array) -> jax.Array:
    """The log probability of the choice. The reward's is the same for every person, and is left out."""
    first, second = jax.nn.log_softmax(pulls(params, values))
    return jnp.where(outcome["choice"] == 1, first, second)


def bandit(spread_1: float = 1.0, spread_2: float = 1.0, sticky: bool = True) -> cogfit.Model:
    """Learning which of two arms pays more. Values start at 0 in each block.

    Args:
        spread_1: the SD of the first arm's rewards.
        spread_2: the SD of the second arm's rewards.
        sticky: whether there is `stickiness`, a pull toward the arm last chosen, and `side`, one toward the first arm.
    """
    return cogfit.Model(
        partial(choose, (spread_1, spread_2)),
        priors={"rate": dist.Uniform(0.0, 1.0), "sensitivity": dist.LogNormal(0.5, 1.5)}
        | dict.fromkeys(["stickiness", "side"] if sticky else [], dist.Normal(0.0, 2.0)),
        designs={
            "mean_1": cogfit.Real(-3, 3, distribution=dist.Delta(0.5)),
            "mean_2": cogfit.Real(-3, 3, distribution=dist.Delta(-0.5)),
        },
        outcomes={"choice": cogfit.Choice([1, 2]), "reward": cogfit.Real()},
        state=cogfit.State(start, learn, reset_on="block"),
        log_likelihood=log_likelihood,
        name="bandit",
    )
