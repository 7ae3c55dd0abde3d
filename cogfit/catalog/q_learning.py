"""Learning the values of a bandit's arms, by a delta rule or a Kalman filter, with softmax choice."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
import pandas as pd

import cogfit
from cogfit import parts
from cogfit.catalog import payoffs

Values = Mapping[str, Any]
MOST_ARMS = 50
TOLERATED = 5.0
"""Rewards may differ in size from 1 by this factor, which is about one SD of the sensitivity's prior."""


class Memory(NamedTuple):
    """Each arm's value, its variance for a Kalman filter, and the arm last chosen, which is 0 at first."""

    values: jax.Array
    variances: jax.Array | None
    previous: jax.Array


def begin(arms: int, start: float, params: Values) -> Memory:
    """What the person believes at the start of a block."""
    variances = jnp.full(arms, params["first_sd"] ** 2) if "first_sd" in params else None
    return Memory(jnp.full(arms, start), variances, jnp.array(0))


def choosing(params: Values, memory: Memory) -> parts.Softmax:
    """The choice of an arm. The arms are numbered from 1."""
    values = memory.values
    if memory.variances is not None:
        values = values + params["exploration"] * jnp.sqrt(memory.variances)
    return parts.Softmax(
        values,
        params["sensitivity"],
        bias=jnp.array([params["side"], 0]) if "side" in params else 0.0,
        stickiness=params.get("stickiness"),
        previous=memory.previous if "stickiness" in params else None,
        first=1,
    )


def learn(start: float, scale: float, memory: Memory, params: Values, design: Values, outcome: Values) -> Memory:
    """The chosen arm's value moves toward the reward. Any decay draws values back to the start."""
    arm, reward = outcome["choice"] - 1, outcome["reward"]
    if memory.variances is None:
        rates = {"rate": params["rate"], "negative_rate": params.get("negative_rate")}
        values = parts.delta_rule(memory.values, arm, reward, **rates, decay=params.get("decay"), baseline=start)
        return Memory(values, None, outcome["choice"])
    change = {"change_sd": params["change_sd"], "decay": params.get("decay", 0.0), "baseline": start}
    belief = parts.kalman_rule(parts.Belief(memory.values, memory.variances), arm, reward, scale, **change)
    return Memory(belief.mean, belief.variance, outcome["choice"])


def log_likelihood(outcome: Values, params: Values, design: Values, memory: Memory) -> jax.Array:
    """The log probability of the choice. The reward's is the same for every person, and is left out."""
    return choosing(params, memory).log_prob(outcome["choice"])


def latents(outcome: Values, params: Values, design: Values, memory: Memory) -> Values:
    """What the person expected, and how far the reward was from that."""
    arm = outcome["choice"] - 1
    found = {f"value_{number + 1}": value for number, value in enumerate(memory.values)}
    found |= {"chosen_value": memory.values[arm], "prediction_error": outcome["reward"] - memory.values[arm]}
    return found if memory.variances is None else found | {"chosen_uncertainty": jnp.sqrt(memory.variances[arm])}


def bandit(
    spread_1: float | None = None,
    spread_2: float | None = None,
    sticky: bool = True,
    rewards: Sequence[float] | None = None,
    arms: int = 2,
    rule: str = "delta",
    decay: bool = False,
    start: float | None = None,
    scale: float | None = None,
) -> cogfit.Model:
    """Learning which of several arms pays most, afresh in each block. A fit takes any open option from the data.

    Args:
        spread_1: the SD of the first arm's rewards, by default 1.
        spread_2: the SD of every other arm's rewards, by default 1.
        sticky: whether there is `stickiness`, a pull toward the arm last chosen, and for two arms `side`, one toward
            the first.
        rewards: the only two rewards, such as [0, 1], in place of normal ones.
        arms: how many there are. They are numbered from 1.
        rule: delta; two-rates, for a `negative_rate` after a reward below the one expected; or kalman.
        decay: whether values return toward the start, by the share `decay` a trial.
        start: each arm's first value, by default 0.
        scale: the typical size of a reward's distance from the start, by default 1. Priors scale with it.

    Returns:
        The `Model`. Its `describe()` lists its parameters, priors, designs and outcomes.
    """
    if not isinstance(arms, int) or not 2 <= arms <= MOST_ARMS:
        raise cogfit.ModelError(f"arms must be a whole number from 2 to {MOST_ARMS}, not {arms!r}.")
    if scale is not None and not scale > 0:
        raise cogfit.ModelError(f"scale must be above 0, not {scale!r}.")
    given = {"spread_1": spread_1, "spread_2": spread_2, "rewards": rewards, "start": start, "scale": scale}
    first_value, size = float(start or 0), float(scale or 1)
    spreads = [1.0 if spread is None else spread for spread in [spread_1, *[spread_2] * (arms - 1)]]
    if rewards is None:
        low, high = first_value - 3 * size, first_value + 3 * size
        means = first_value + size * np.linspace(0.5, -0.5, arms)
    else:
        low, high = payoffs.checked_rewards(rewards)
        means = low + (high - low) * np.linspace(0.7, 0.3, arms)
    names = [f"mean_{number + 1}" for number in range(arms)]

    def pull(key: jax.Array, params: Values, design: Values, memory: Memory) -> Values:
        choice_key, reward_key = jax.random.split(key)
        choice = choosing(params, memory).sample(choice_key)
        mean = jnp.stack([design[name] for name in names])[choice - 1]
        spread = jnp.asarray(spreads)[choice - 1] if rewards is None else None
        return {"choice": choice, "reward": payoffs.Payoff(mean, spread, (low, high)).sample(reward_key)}

    pulls = ["stickiness", "side"] if arms == 2 else ["stickiness"]
    priors = _learning_priors(rule, size) | {"sensitivity": dist.LogNormal(0.5 - float(np.log(size)), 1.5)}
    priors |= dict.fromkeys(pulls if sticky else [], dist.Normal(0.0, 2.0))
    return cogfit.Model(
        pull,
        priors=priors | ({"decay": dist.Beta(1.0, 3.0)} if decay else {}),
        designs={
            name: cogfit.Real(low, high, distribution=dist.Delta(float(mean)))
            for name, mean in zip(names, means, strict=True)
        },
        outcomes={"choice": cogfit.Choice(range(1, arms + 1)), "reward": cogfit.Real()},
        state=cogfit.State(partial(begin, arms, first_value), partial(learn, first_value, size), reset_on="block"),
        log_likelihood=log_likelihood,
        latents=latents,
        from_data=cogfit.FromData(
            options=given,
            remake=partial(bandit, sticky=sticky, arms=arms, rule=rule, decay=decay),
            infer=partial(infer, given),
            complete=partial(complete, arms=arms),
            supplies=tuple(names),
        ),
        name="bandit",
    )


def _learning_priors(rule: str, scale: float) -> dict[str, dist.Distribution]:
    if rule == "kalman":
        return {
            "first_sd": dist.LogNormal(float(np.log(scale)), 1.0),
            "change_sd": dist.LogNormal(float(np.log(scale)) - 1, 1.0),
            "exploration": dist.Normal(0.0, 1.0),
        }
    if rule not in ("delta", "two-rates"):
        raise cogfit.ModelError(f"rule must be delta, two-rates or kalman, not {rule!r}.")
    return dict.fromkeys(["rate"] if rule == "delta" else ["rate", "negative_rate"], dist.Uniform(0.0, 1.0))


def infer(given: Values, trials: pd.DataFrame, others: list[str]) -> dict[str, Any]:
    """The start and the scale if the defaults are far off, and how the arms pay."""
    if not {"choice", "reward"} <= set(trials) or trials["reward"].count() < payoffs.FEWEST_PULLS:
        return {}
    paid, found = trials["reward"].dropna(), {}
    if given["start"] is None and not paid.min() <= 0 <= paid.max():
        found["start"] = float(f"{paid.mean():.3g}")
    size = np.sqrt(((paid - found.get("start", given["start"] or 0)) ** 2).mean())
    if given["scale"] is None and size > 0 and not 1 / TOLERATED < size < TOLERATED:
        found["scale"] = payoffs.rounded(size)
    return found | _payoff_options(given, trials)


def complete(trials: pd.DataFrame, arms: int = 2) -> dict[str, pd.Series]:
    """Each arm's mean reward in each block, where the table does not give it. Only simulations use it."""
    missing = [arm for arm in range(1, arms + 1) if f"mean_{arm}" not in trials and {"choice", "reward"} <= set(trials)]
    return {f"mean_{arm}": payoffs.mean_reward(trials, trials["choice"] == arm, "block") for arm in missing}


def _payoff_options(given: Values, trials: pd.DataFrame) -> dict[str, Any]:
    """The two rewards if there are only two, or else each spread that is clearly not the default."""
    paid, means = sorted(trials["reward"].dropna().unique().tolist()), trials.filter(regex=r"^mean_\d+$")
    if given["rewards"] is not None:
        if not set(paid) <= set(given["rewards"]):
            raise cogfit.DataError(f"The data have rewards other than the option rewards, {given['rewards']}.")
        return {}
    if len(paid) == 2:
        for name in means:
            if not trials[name].dropna().between(*paid).all():
                raise cogfit.DataError(
                    f"Every reward is {paid[0]:g} or {paid[1]:g}, so {name}, an arm's mean reward, must lie between "
                    "those. Leave that column out to have it worked out from the rewards."
                )
        return {"rewards": paid}
    errors = pd.Series(np.nan, trials.index)
    for column, mean in means.items():
        errors = errors.mask(trials["choice"] == int(str(column).removeprefix("mean_")), trials["reward"] - mean)
    found = {}
    for name, chosen in (("spread_1", trials["choice"] == 1), ("spread_2", trials["choice"] > 1)):
        own = trials[chosen].dropna(subset="reward")
        known = errors[own.index].notna().all()
        spread, freedom = payoffs.spread_within(own, ["block", "choice"])
        if known:
            spread, freedom = np.sqrt((errors[own.index] ** 2).mean()), len(own)
        if freedom < payoffs.FEWEST_PULLS:
            continue
        spread, stated = payoffs.rounded(spread), given[name]
        # A sample's log SD has this standard error.
        factor = 1.1 * np.exp(4 / np.sqrt(2 * freedom))
        if stated is None and not 1 / factor < spread < factor:
            found[name] = spread
        elif stated is not None and known and not stated / (2 * factor) <= spread <= 2 * factor * stated:
            raise cogfit.DataError(
                f"The option {name} is {stated:g}, but those rewards have an SD of {spread:g} around their arm's mean. "
                f"Check both, or give --option {name}={spread:g}."
            )
    return found
