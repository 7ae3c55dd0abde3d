"""How a learning task pays, and what a table of rewards says about that. Only simulations need it."""

from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
import pandas as pd

import cogfit

FEWEST_PULLS = 20
"""With fewer, rewards say too little about how an option pays."""


def checked_rewards(rewards: Sequence[float]) -> tuple[float, float]:
    """The option `rewards`."""
    if np.shape(rewards) != (2,) or not rewards[0] < rewards[1]:
        raise cogfit.ModelError(f"rewards must be two numbers, the lower first, such as [0, 1], not {rewards!r}.")
    return float(rewards[0]), float(rewards[1])


class Payoff(dist.Distribution):
    """A reward with this mean: normal with the SD `spread`, or if that is None, one of the two `rewards`."""

    support = dist.constraints.real
    pytree_data_fields = ("centre", "spread", "rewards")

    def __init__(self, mean: jax.Array, spread: jax.Array | float | None, rewards: tuple[float, float]) -> None:
        self.centre, self.spread, self.rewards = mean, spread, rewards
        super().__init__(validate_args=False)

    def sample(self, key: jax.Array | None, sample_shape: tuple[int, ...] = ()) -> jax.Array:
        assert key is not None
        if self.spread is not None:
            return self.centre + self.spread * jax.random.normal(key, sample_shape)
        low, high = self.rewards
        return jnp.where(jax.random.bernoulli(key, (self.centre - low) / (high - low), sample_shape), high, low)


def mean_reward(trials: pd.DataFrame, chosen: pd.Series, block: str) -> pd.Series:
    """For each trial, the mean reward in its block of the option that was taken on the `chosen` trials.

    The person's mean reward counts as one more pull, since an option may hardly have been tried.
    """
    paid = trials["reward"].where(chosen).groupby([trials["participant"], trials[block]])
    overall = trials.groupby("participant")["reward"].transform("mean")
    return (paid.transform("sum") + overall) / (paid.transform("count") + 1)


def spread_within(trials: pd.DataFrame, columns: list[str]) -> tuple[float, int]:
    """The SD of rewards among the trials that share a person and these columns, and its degrees of freedom."""
    cells = trials.dropna(subset="reward").groupby(["participant", *columns], observed=True)["reward"]
    freedom = int((cells.count() - 1).sum())
    return float(np.sqrt((cells.var() * (cells.count() - 1)).sum() / max(freedom, 1))), freedom


def rounded(number: float) -> float:
    """To two digits, as an option is written."""
    return float(f"{number:.2g}")
