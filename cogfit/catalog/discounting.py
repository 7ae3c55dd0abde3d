"""Hyperbolic discounting (Mazur, 1987), as the design benchmark of Foster et al. (2021)."""

from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpyro.distributions as dist
from numpyro.distributions.transforms import AffineTransform, SigmoidTransform

import cogfit

Values = Mapping[str, Any]

LATER_AMOUNT, LAPSE, LEAST_NOISE = 100.0, 0.01, 0.001


def chance_of_waiting(params: Values, design: Values) -> jax.Array:
    """The later amount is worth less the longer its delay, and the comparison is noisy."""
    worth = LATER_AMOUNT / (1 + jnp.exp(params["log_k"]) * design["delay"])
    z = (worth - design["amount"]) / (LEAST_NOISE + params["alpha"])
    return LAPSE + (1 - 2 * LAPSE) * (1 + jax.scipy.special.erf(z / 2**0.5)) / 2


def choose(key: jax.Array, params: Values, design: Values) -> dict[str, jax.Array]:
    """One choice between `amount` now and 100 after `delay` days."""
    return {"later": jax.random.bernoulli(key, chance_of_waiting(params, design))}


def log_likelihood(outcome: Values, params: Values, design: Values) -> jax.Array:
    """The log probability of one choice."""
    p = chance_of_waiting(params, design)
    return jnp.log(jnp.where(outcome["later"] == 1, p, 1 - p))


def discounting(max_delay: float = 3650.0) -> cogfit.Model:
    """Choosing between an amount now and 100 later, which is worth 100 / (1 + k delay): a design benchmark.

    Args:
        max_delay: the longest delay, in days.
    """
    amounts = dist.TransformedDistribution(
        dist.Normal(0.0, 1.0), [SigmoidTransform(), AffineTransform(0.0, LATER_AMOUNT)]
    )
    return cogfit.Model(
        choose,
        priors={"log_k": dist.Normal(-4.25, 1.5), "alpha": dist.HalfNormal(2.0)},
        designs={
            "amount": cogfit.Real(0, LATER_AMOUNT, distribution=amounts),
            "delay": cogfit.Real(0.1, max_delay, unit="day", log=True, distribution=dist.LogNormal(3.125, 1.0)),
        },
        outcomes={"later": cogfit.Binary()},
        log_likelihood=log_likelihood,
        name="discounting",
    )
