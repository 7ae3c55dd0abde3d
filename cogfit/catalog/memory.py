"""Forgetting as a power law of the delay."""

from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpyro.distributions as dist

import cogfit

Values = Mapping[str, Any]


def chance(params: Values, design: Values) -> jax.Array:
    """The chance of recall: `a` at once, and falling with exponent `b`."""
    return params["a"] * (design["lag"] + 1.0) ** -params["b"]


def recall(key: jax.Array, params: Values, design: Values) -> dict[str, jax.Array]:
    """One attempt to recall an item."""
    return {"recalled": jax.random.bernoulli(key, chance(params, design))}


def log_likelihood(outcome: Values, params: Values, design: Values) -> jax.Array:
    """The log probability of one attempt's result."""
    p = chance(params, design)
    return jnp.log(jnp.where(outcome["recalled"] == 1, p, 1 - p))


def retention(max_lag: float = 100.0) -> cogfit.Model:
    """Recalling an item after a delay, with probability a (lag + 1)^-b.

    Args:
        max_lag: the longest delay of a random trial, in seconds.
    """
    return cogfit.Model(
        recall,
        priors={"a": dist.Beta(2.0, 1.0), "b": dist.Beta(1.0, 4.0)},
        designs={"lag": cogfit.Real(0, max_lag, unit="s")},
        outcomes={"recalled": cogfit.Binary()},
        log_likelihood=log_likelihood,
        name="retention",
    )
