"""Forgetting, as a power law of the delay or an exponential."""

import jax
import jax.numpy as jnp
import numpyro.distributions as dist

import cogfit
from cogfit.catalog.binary import Values, binary_model


def power(params: Values, design: Values) -> jax.Array:
    """The chance of recall: `a` at once, and falling with exponent `b`."""
    return params["a"] * (design["lag"] + 1.0) ** -params["b"]


def exponential(params: Values, design: Values) -> jax.Array:
    """The chance of recall: `a` at once, and falling at the rate `b` a second."""
    return params["a"] * jnp.exp(-params["b"] * design["lag"])


def retention(max_lag: float = 100.0, form: str = "power") -> cogfit.Model:
    """Recalling an item after a delay, with probability a (lag + 1)^-b or a exp(-b lag).

    Args:
        max_lag: the longest delay of a random trial, in seconds.
        form: power or exponential.

    Returns:
        The `Model`. Its `describe()` lists its parameters, priors, designs and outcomes.
    """
    if form not in ("power", "exponential"):
        raise cogfit.ModelError(f"form must be power or exponential, not {form!r}.")
    return binary_model(
        power if form == "power" else exponential,
        "recalled",
        priors={"a": dist.Beta(2.0, 1.0), "b": dist.Beta(1.0, 4.0 if form == "power" else 8.0)},
        designs={"lag": cogfit.Real(0, max_lag, unit="s")},
        name="retention",
    )
