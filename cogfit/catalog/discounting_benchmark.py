"""Hyperbolic discounting (Mazur, 1987), as the design benchmark of Foster et al. (2021)."""

import jax
import jax.numpy as jnp
import numpyro.distributions as dist
from numpyro.distributions.transforms import AffineTransform, SigmoidTransform

import cogfit
from cogfit.catalog.binary import Values, binary_model

LATER_AMOUNT, LAPSE, LEAST_NOISE = 100.0, 0.01, 0.001


def chance_of_waiting(params: Values, design: Values) -> jax.Array:
    """The later amount is worth less the longer its delay, and the comparison is noisy."""
    worth = LATER_AMOUNT / (1 + jnp.exp(params["log_k"]) * design["delay"])
    z = (worth - design["amount"]) / (LEAST_NOISE + params["alpha"])
    return LAPSE + (1 - 2 * LAPSE) * (1 + jax.scipy.special.erf(z / 2**0.5)) / 2


def discounting(max_delay: float = 3650.0) -> cogfit.Model:
    """Choosing between an amount now and 100 later, which is worth 100 / (1 + k delay): a design benchmark.

    Args:
        max_delay: the longest delay, in days.

    Returns:
        The `Model`. Its `describe()` lists its parameters, priors, designs and outcomes.
    """
    amounts = dist.TransformedDistribution(
        dist.Normal(0.0, 1.0), [SigmoidTransform(), AffineTransform(0.0, LATER_AMOUNT)]
    )
    return binary_model(
        chance_of_waiting,
        "later",
        priors={"log_k": dist.Normal(-4.25, 1.5), "alpha": dist.HalfNormal(2.0)},
        designs={
            "amount": cogfit.Real(0, LATER_AMOUNT, distribution=amounts),
            "delay": cogfit.Real(0.1, max_delay, unit="day", log=True, distribution=dist.LogNormal(3.125, 1.0)),
        },
        name="discounting",
    )
