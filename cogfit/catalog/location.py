"""Location finding, the benchmark of Foster et al. (2021): where are the hidden sources of a signal?"""

from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpyro.distributions as dist

import cogfit

Values = Mapping[str, Any]

BACKGROUND, NEAREST, NOISE = 0.1, 1e-4, 0.5


def log_intensity(params: Values, design: Values) -> jax.Array:
    """Each source's signal falls with the square of its distance."""
    signals = [1 / (NEAREST + (x - design["x"]) ** 2 + (y - design["y"]) ** 2) for x, y in params["sources"]]
    return jnp.log(BACKGROUND + sum(signals))


def measure(key: jax.Array, params: Values, design: Values) -> dict[str, jax.Array]:
    """One noisy reading of the log intensity."""
    return {"signal": log_intensity(params, design) + NOISE * jax.random.normal(key)}


def log_likelihood(outcome: Values, params: Values, design: Values) -> jax.Array:
    """The log density of one reading."""
    return jax.scipy.stats.norm.logpdf(outcome["signal"], log_intensity(params, design), NOISE)


def location_finding(sources: int = 2) -> cogfit.Model:
    """Finding hidden sources in the plane from noisy readings of their summed signal: a design benchmark.

    Args:
        sources: how many there are.

    Returns:
        The `Model`. Its `describe()` lists its parameters, priors, designs and outcomes.
    """
    place = cogfit.Real(-4, 4, distribution=dist.Normal(0.0, 1.0))
    return cogfit.Model(
        measure,
        priors={"sources": dist.Normal(0.0, 1.0).expand([sources, 2])},
        designs={"x": place, "y": place},
        outcomes={"signal": cogfit.Real()},
        log_likelihood=log_likelihood,
        exchangeable=["sources"],
        name="location-finding",
    )
