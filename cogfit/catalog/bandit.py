"""Q-learning on a two-armed bandit, with softmax choice."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
import pandas as pd

import cogfit

Values = Mapping[str, Any]
FEWEST_PULLS = 20
"""With fewer, rewards say too little about how an arm pays."""


def start(params: Values) -> jax.Array:
    """Each arm's value; and for a sticky person, a second row that marks the arm last chosen."""
    return jnp.zeros((2, 2) if "stickiness" in params else 2)


def pulls(params: Values, values: jax.Array) -> jax.Array:
    """The log odds of each arm."""
    if "stickiness" not in params:
        return params["sensitivity"] * values
    return params["sensitivity"] * values[0] + params["stickiness"] * values[1] + jnp.array([params["side"], 0])


def normal_reward(spreads: tuple[float, float], key: jax.Array, arm: jax.Array, mean: jax.Array) -> jax.Array:
    """A reward around its arm's mean."""
    return mean + jnp.asarray(spreads)[arm] * jax.random.normal(key)


def binary_reward(rewards: Sequence[float], key: jax.Array, arm: jax.Array, mean: jax.Array) -> jax.Array:
    """One of two rewards, with the chances that give its arm's mean."""
    low, high = rewards
    return jnp.where(jax.random.bernoulli(key, (mean - low) / (high - low)), float(high), float(low))


def choose(pay: Callable[..., jax.Array], key: jax.Array, params: Values, design: Values, values: jax.Array) -> Values:
    """One pull, and what it pays. The arms are called 1 and 2."""
    choice_key, reward_key = jax.random.split(key)
    arm = jax.random.categorical(choice_key, pulls(params, values))
    return {"choice": arm + 1, "reward": pay(reward_key, arm, jnp.where(arm == 0, design["mean_1"], design["mean_2"]))}


def learn(values: jax.Array, params: Values, design: Values, outcome: Values) -> jax.Array:
    """The chosen arm's value moves a share `rate` of the way to the reward."""
    chosen = jnp.array([1, 2]) == outcome["choice"]
    learned = values + chosen * params["rate"] * (outcome["reward"] - values)
    return learned.at[1].set(chosen) if "stickiness" in params else learned


def log_likelihood(outcome: Values, params: Values, design: Values, values: jax.Array) -> jax.Array:
    """The log probability of the choice. The reward's is the same for every person, and is left out."""
    first, second = jax.nn.log_softmax(pulls(params, values))
    return jnp.where(outcome["choice"] == 1, first, second)


def infer(given: Values, trials: pd.DataFrame, others: list[str]) -> dict[str, Any]:
    """The two rewards if there are only two, or else each spread that is clearly not the default."""
    if not {"choice", "reward"} <= set(trials) or trials["reward"].count() < FEWEST_PULLS:
        return {}
    paid = sorted(trials["reward"].dropna().unique().tolist())
    if given["rewards"] is not None:
        if not set(paid) <= set(given["rewards"]):
            raise cogfit.DataError(f"The data have rewards other than the option rewards, {given['rewards']}.")
        return {}
    if len(paid) == 2:
        for name in trials.filter(["mean_1", "mean_2"]):
            if not trials[name].dropna().between(*paid).all():
                raise cogfit.DataError(
                    f"Every reward is {paid[0]:g} or {paid[1]:g}, so {name}, an arm's mean reward, must lie between "
                    "those. Leave that column out to have it worked out from the rewards."
                )
        return {"rewards": paid}
    found = {}
    for arm in (1, 2):
        own, name = trials[trials["choice"] == arm].dropna(subset="reward"), f"spread_{arm}"
        blocks = own.groupby(["participant", "block"])["reward"]
        known = f"mean_{arm}" in own and own[f"mean_{arm}"].notna().all()
        errors = own["reward"] - (own[f"mean_{arm}"] if known else blocks.transform("mean"))
        if (freedom := len(own) - (0 if known else blocks.ngroups)) < FEWEST_PULLS:
            continue
        spread, stated = float(f"{np.sqrt((errors**2).sum() / freedom):.2g}"), given[name]
        # A sample's log SD has this standard error.
        factor = 1.1 * np.exp(4 / np.sqrt(2 * freedom))
        if stated is None and not 1 / factor < spread < factor:
            found[name] = spread
        elif stated is not None and known and not stated / (2 * factor) <= spread <= 2 * factor * stated:
            raise cogfit.DataError(
                f"Arm {arm}'s rewards have an SD of {spread:g} around mean_{arm}, but the option {name} is {stated:g}. "
                f"Check both, or give --option {name}={spread:g}."
            )
    return found


def complete(trials: pd.DataFrame) -> dict[str, pd.Series]:
    """Each arm's mean reward in each block, where the table does not give it. Only simulations use it.

    The person's mean reward counts as one more pull, since an arm may hardly have been tried.
    """
    found = {}
    for arm in (1, 2) if {"choice", "reward"} <= set(trials) else ():
        if f"mean_{arm}" not in trials:
            paid = trials["reward"].where(trials["choice"] == arm).groupby([trials["participant"], trials["block"]])
            overall = trials.groupby("participant")["reward"].transform("mean")
            found[f"mean_{arm}"] = (paid.transform("sum") + overall) / (paid.transform("count") + 1)
    return found


def bandit(
    spread_1: float | None = None,
    spread_2: float | None = None,
    sticky: bool = True,
    rewards: Sequence[float] | None = None,
) -> cogfit.Model:
    """Learning which of two arms pays more. Values start at 0 in each block. A fit takes open options from the data.

    Args:
        spread_1: the SD of the first arm's rewards, by default 1.
        spread_2: the SD of the second arm's rewards, by default 1.
        sticky: whether there is `stickiness`, a pull toward the arm last chosen, and `side`, one toward the first arm.
        rewards: the only two rewards, such as [0, 1], in place of normal ones.

    Returns:
        The `Model`. Its `describe()` lists its parameters, priors, designs and outcomes.
    """
    given = {"spread_1": spread_1, "spread_2": spread_2, "rewards": rewards}
    pay: Callable[..., jax.Array]
    if rewards is None:
        pay = partial(normal_reward, (1.0 if spread_1 is None else spread_1, 1.0 if spread_2 is None else spread_2))
        (low, high), means = (-3.0, 3.0), (0.5, -0.5)
    elif np.shape(rewards) == (2,) and rewards[0] < rewards[1]:
        pay, (low, high) = partial(binary_reward, rewards), rewards
        means = (low + 0.7 * (high - low), low + 0.3 * (high - low))
    else:
        raise cogfit.ModelError(f"rewards must be two numbers, the lower first, such as [0, 1], not {rewards!r}.")
    return cogfit.Model(
        partial(choose, pay),
        priors={"rate": dist.Uniform(0.0, 1.0), "sensitivity": dist.LogNormal(0.5, 1.5)}
        | dict.fromkeys(["stickiness", "side"] if sticky else [], dist.Normal(0.0, 2.0)),
        designs={
            "mean_1": cogfit.Real(low, high, distribution=dist.Delta(means[0])),
            "mean_2": cogfit.Real(low, high, distribution=dist.Delta(means[1])),
        },
        outcomes={"choice": cogfit.Choice([1, 2]), "reward": cogfit.Real()},
        state=cogfit.State(start, learn, reset_on="block"),
        log_likelihood=log_likelihood,
        from_data=cogfit.FromData(
            options=given,
            remake=partial(bandit, sticky=sticky),
            infer=partial(infer, given),
            complete=complete,
            supplies=("mean_1", "mean_2"),
        ),
        name="bandit",
    )
