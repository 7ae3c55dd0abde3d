"""The two-step task, in which habit and planning pull apart (Daw, Gershman, Seymour, Dayan and Dolan, 2011)."""

from collections.abc import Mapping
from itertools import product
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpyro
import numpyro.distributions as dist
import pandas as pd

import cogfit
from cogfit import parts

Values = Mapping[str, Any]
CHANCES = {f"chance_{state}_{choice}": (state, choice) for state, choice in product((1, 2), repeat=2)}
"""The designs that give the chance of a reward, each with its state and its second choice."""
WINDOW = 31
"""The trials over which a chance that drifts is estimated."""


class Memory(NamedTuple):
    """The first choices' values, the second choices' in each state, and the last first choice, which is 0 at first."""

    first: jax.Array
    second: jax.Array
    previous: jax.Array


def begin(params: Values) -> Memory:
    """Every value starts halfway between the two rewards."""
    return Memory(jnp.full(2, 0.5), jnp.full((2, 2), 0.5), jnp.array(0))


def errors(memory: Memory, outcome: Values) -> tuple[jax.Array, jax.Array]:
    """The prediction errors on reaching the second state, and on seeing the reward."""
    expected = memory.second[outcome["state"] - 1, outcome["choice_2"] - 1]
    return expected - memory.first[outcome["choice_1"] - 1], outcome["reward"] - expected


def learn(memory: Memory, params: Values, design: Values, outcome: Values) -> Memory:
    """Temporal-difference learning, in which a trace passes the reward's error back to the first choice."""
    state_error, reward_error = errors(memory, outcome)
    target = memory.first + state_error + params["trace"] * reward_error
    first = parts.delta_rule(memory.first, outcome["choice_1"] - 1, target, params["rate"])
    taken = 2 * (outcome["state"] - 1) + outcome["choice_2"] - 1
    second = parts.delta_rule(memory.second.ravel(), taken, outcome["reward"], params["rate"])
    return Memory(first, second.reshape(2, 2), outcome["choice_1"])


def complete(trials: pd.DataFrame) -> dict[str, pd.Series]:
    """Each person's usual transitions, and the chances of a reward, where the table does not give them."""
    found, people = {}, trials["participant"]
    if "crossed" not in trials and {"choice_1", "state"} <= set(trials):
        crossings = 2 * abs(trials["choice_1"] - trials["state"]) - 1
        found["crossed"] = crossings.groupby(people).transform("sum") > 0
    for name, (state, choice) in CHANCES.items() if {"state", "choice_2", "reward"} <= set(trials) else ():
        if name not in trials:
            paid = trials["reward"].where((trials["state"] == state) & (trials["choice_2"] == choice))
            nearby = paid.groupby(people).rolling(WINDOW, min_periods=0, center=True)
            found[name] = ((nearby.sum() + 1) / (nearby.count() + 2)).droplevel(0).reindex(trials.index)
    return found


def two_step(common: float = 0.7) -> cogfit.Model:
    """Choosing twice to earn a reward, by habit (model-free) and by planning over the transitions (model-based).

    Args:
        common: the chance that the first choice leads to its usual state.

    Returns:
        The `Model`. Its `describe()` lists its parameters, priors, designs and outcomes.
    """
    if not 0.5 < common <= 1:
        raise cogfit.ModelError(f"common must be above 0.5 and at most 1, not {common!r}.")

    def trial(params: Values, design: Values, memory: Memory) -> None:
        straight = jnp.where(design["crossed"] == 1, 1 - common, common)
        best = memory.second.max(axis=1)
        planned = straight * best + (1 - straight) * best[::-1]
        pulls = params["model_free"] * memory.first + params["model_based"] * planned
        first = parts.Softmax(pulls, stickiness=params["stickiness"], previous=memory.previous, first=1)
        choice_1 = numpyro.sample("choice_1", first)

        odds = jnp.log(jnp.where(jnp.array([1, 2]) == choice_1, straight, 1 - straight))
        state = numpyro.sample("state", parts.Softmax(odds, first=1).mask(False))
        choice_2 = numpyro.sample("choice_2", parts.Softmax(memory.second[state - 1], params["sensitivity"], first=1))
        chance = jnp.stack([design[name] for name in CHANCES]).reshape(2, 2)[state - 1, choice_2 - 1]
        reward = numpyro.sample("reward", dist.Bernoulli(chance).mask(False))

        outcome = {"choice_1": choice_1, "state": state, "choice_2": choice_2, "reward": reward}
        state_error, reward_error = errors(memory, outcome)
        numpyro.deterministic("model_free_value", memory.first[choice_1 - 1])
        numpyro.deterministic("model_based_value", planned[choice_1 - 1])
        numpyro.deterministic("prediction_error_1", state_error)
        numpyro.deterministic("prediction_error_2", reward_error)

    chances = {name: cogfit.Real(0, 1, distribution=dist.Uniform(0.25, 0.75)) for name in CHANCES}
    either = cogfit.Choice([1, 2])
    return cogfit.Model.from_numpyro(
        trial,
        priors={
            "model_based": dist.Normal(2.0, 4.0),
            "model_free": dist.Normal(2.0, 4.0),
            "sensitivity": dist.LogNormal(1.2, 0.8),
            "rate": dist.Beta(1.5, 1.5),
            "trace": dist.Uniform(0.0, 1.0),
            "stickiness": dist.Normal(0.0, 1.5),
        },
        designs={"crossed": cogfit.Binary(probability=0.0), **chances},
        outcomes={"choice_1": either, "state": either, "choice_2": either, "reward": cogfit.Binary()},
        state=cogfit.State(begin, learn),
        from_data=cogfit.FromData(complete=complete, supplies=("crossed", *CHANCES)),
        name="two-step",
    )
