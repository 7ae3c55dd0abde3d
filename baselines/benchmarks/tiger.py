"""A task that needs memory, whose optimum is known: the tiger problem of Kaelbling, Littman and Cassandra (1998).

A tiger is behind one of two doors. Each time the person listens, they hear a growl that comes from its side three times
in four. They observe only the last growl, so evidence accumulates only in a policy's own memory.
"""

from dataclasses import replace
from functools import cache
from typing import Any

import gymnasium
import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist

import cogfit

LISTEN = 0
ACCURACY, PRIZE, MAULING, STEPS = 0.75, 1.0, -2.0, 10
COSTS = 0.03, 0.05, 0.07
DECLARED: dict[str, Any] = {
    "priors": {"cost": dist.Uniform(0.02, 0.08)},
    "outcomes": {"listens": cogfit.Integer(0, STEPS)},
    "max_steps": STEPS,
    "deadline": True,
    "discount": 1.0,
    "memory": True,
}


def step(key: jax.Array, state: Any, action: jax.Array, params: Any, design: Any) -> Any:
    """Action 1 opens the door on side -1, and action 2 the one on side 1."""
    listens = action == LISTEN
    growl = state["side"] * jnp.where(jax.random.bernoulli(key, ACCURACY), 1, -1)
    behind_door = jnp.where(2 * action - 3 == state["side"], MAULING, PRIZE)
    state = {"side": state["side"], "growl": growl * listens, "listens": state["listens"] + listens}
    return state, jnp.where(listens, -params["cost"], behind_door), ~listens


TASK = cogfit.Pomdp(
    reset=lambda key, params, design: {"side": jax.random.rademacher(key, ()), "growl": 0, "listens": 0},
    step=step,
    observe=lambda state, params, design: state["growl"],
    outcome=lambda state, params, design: {"listens": state["listens"]},
    actions=cogfit.Choice(["listen", "left", "right"]),
    **DECLARED,
)


class Tiger(gymnasium.Env):
    """The same task in plain Python."""

    action_space = gymnasium.spaces.Discrete(3)
    observation_space = gymnasium.spaces.Discrete(3, start=-1)
    accuracy = ACCURACY

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        super().reset(seed=seed)
        self.cost, self.side, self.listens = options["cost"], 1 if self.np_random.random() < 0.5 else -1, 0
        return 0, {}

    def step(self, action: Any) -> Any:
        if action != LISTEN:
            return 0, MAULING if 2 * action - 3 == self.side else PRIZE, True, False, {"listens": self.listens}
        self.listens += 1
        growl = self.side if self.np_random.random() < self.accuracy else -self.side
        return growl, -self.cost, False, False, {"listens": self.listens}


def optimum(cost: float) -> float:
    """The best expected return, by dynamic programming over the lead that one side has in growls."""

    @cache
    def value(lead: int, left: int) -> float:
        if not left:
            return 0.0
        belief = 1 / (1 + ((1 - ACCURACY) / ACCURACY) ** lead)
        agrees = belief * ACCURACY + (1 - belief) * (1 - ACCURACY)
        listening = agrees * value(lead + 1, left - 1) + (1 - agrees) * value(abs(lead - 1), left - 1) - cost
        return max(listening, belief * PRIZE + (1 - belief) * MAULING)

    return value(0, STEPS)


def bound_without_memory(cost: float) -> float:
    """With no memory, a door is opened on the evidence of one growl at most."""
    return ACCURACY * PRIZE + (1 - ACCURACY) * MAULING - cost


def mean_return(task: Any, policy: cogfit.UserPolicy, episodes: int) -> tuple[float, float]:
    """The mean over `COSTS`, and its standard error."""
    returns = np.concatenate([task.returns(policy, {"cost": c}, episodes, seed) for seed, c in enumerate(COSTS)])
    return returns.mean(), returns.std() / np.sqrt(len(returns))


if __name__ == "__main__":
    print(f"Optimum {np.mean([optimum(cost) for cost in COSTS]):.3f}")
    print(f"Most with no memory {np.mean([bound_without_memory(cost) for cost in COSTS]):.3f}")
    tasks: dict[str, Any] = {"JAX": TASK, "Gymnasium": cogfit.Pomdp.from_gymnasium(Tiger, **DECLARED)}
    for name, written in tasks.items():
        for memory in (True, False):
            task = replace(written, memory=memory)
            policy = task.train(steps=600_000, hidden=(64, 64), points=0, checkpoint=False, verbose=False)
            mean, error = mean_return(task, policy, 20_000)
            print(f"{name}, memory={memory}: {mean:.3f} ± {error:.3f}", flush=True)
