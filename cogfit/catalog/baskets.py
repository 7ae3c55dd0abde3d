"""Preferences between baskets of goods (Arrow et al., 1961), as the design benchmark of Foster et al. (2020)."""

from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpyro.distributions as dist
from jax.scipy.special import log_ndtr, logit
from jax.scipy.stats import norm

import cogfit

Values = Mapping[str, Any]

GOODS, NOISE, EDGE = 3, 0.005, 2.0**-22
ROUNDING = 2.0**-24
"""Sessions hold ratings in 32 bits. Close to 1, that rounds a logit by far more than a precise person's own noise."""


def utility(params: Values, basket: jax.Array) -> jax.Array:
    """(sum of alpha x^rho)^(1 / rho), written so that it keeps its digits when rho is small."""
    powers = jnp.where(basket > 0, jnp.expm1(params["rho"] * jnp.log(jnp.maximum(basket, 1e-30))), -1.0)
    total = sum(params["alpha"][good] * powers[good] for good in range(GOODS))
    return jnp.exp(jnp.log1p(jnp.maximum(total, -1 + 1e-7)) / params["rho"])


def preference(params: Values, design: Values) -> tuple[jax.Array, jax.Array]:
    """The mean and SD of the rating's logit. Unlike baskets are harder to compare."""
    first, second = design["first"], design["second"]
    distance = jnp.sqrt(((first - second) ** 2).sum() + 1e-12)
    strength = jnp.exp(params["log_u"])
    return strength * (utility(params, first) - utility(params, second)), strength * NOISE * (1 + distance)


def rate(key: jax.Array, params: Values, design: Values) -> dict[str, jax.Array]:
    """One rating on a slider, from 0 for the second basket to 1 for the first."""
    mean, sd = preference(params, design)
    return {"rating": jnp.clip(jax.nn.sigmoid(mean + sd * jax.random.normal(key)), EDGE, 1 - EDGE)}


def log_likelihood(outcome: Values, params: Values, design: Values) -> jax.Array:
    """The log probability of either end of the slider, and the log density between them."""
    rating, (mean, sd) = outcome["rating"], preference(params, design)
    sd = jnp.hypot(sd, ROUNDING / (1 - rating))
    z = (logit(rating) - mean) / sd
    between = norm.logpdf(z) - jnp.log(sd * rating * (1 - rating))
    at_an_end = (rating <= EDGE) | (rating >= 1 - EDGE)
    return jnp.where(at_an_end, log_ndtr(jnp.where(rating < 0.5, z, -z)), between)


def ces() -> cogfit.Model:
    """Rating one basket of goods against another, with constant elasticity of substitution: a design benchmark.

    Returns:
        The `Model`. Its `describe()` lists its parameters, priors, designs and outcomes.
    """
    basket = cogfit.Vector(cogfit.Real(0, 100), GOODS)
    return cogfit.Model(
        rate,
        priors={
            "rho": dist.Uniform(0.01, 1.0),
            "alpha": dist.Dirichlet(jnp.ones(GOODS)),
            "log_u": dist.Normal(1.0, 3.0),
        },
        designs={"first": basket, "second": basket},
        outcomes={"rating": cogfit.Real(EDGE, 1 - EDGE)},
        log_likelihood=log_likelihood,
        name="ces",
    )
