"""Choosing between money now and more later, as a questionnaire asks it."""

import math
from collections.abc import Callable
from functools import partial

import jax
import jax.numpy as jnp
import numpyro.distributions as dist

import cogfit
from cogfit.catalog.binary import Values, binary_model

DISCOUNTS = {"hyperbolic": lambda decay: 1 / (1 + decay), "exponential": lambda decay: jnp.exp(-decay)}


def chance_of_waiting(discount: Callable[[jax.Array], jax.Array], params: Values, design: Values) -> jax.Array:
    """Logistic in the gap between the later amount's present worth and the amount now."""
    gap = design["amount_later"] * discount(params["k"] * design["delay"]) - design["amount_now"]
    # In 32 bits a sigmoid reaches 1, and one slip would then be impossible.
    return jax.nn.sigmoid(params["sensitivity"] * gap).clip(1e-6, 1 - 1e-6)


def intertemporal_choice(
    form: str = "hyperbolic", max_amount: float = 250.0, max_delay: float = 3650.0
) -> cogfit.Model:
    """Choosing between an amount now and one after a delay, which is worth 1 / (1 + k delay) or exp(-k delay) of it.

    Args:
        form: hyperbolic or exponential.
        max_amount: the largest amount. The prior of the sensitivity scales with it.
        max_delay: the longest delay, in days.
    """
    if form not in DISCOUNTS:
        raise cogfit.ModelError(f"form must be hyperbolic or exponential, not {form!r}.")
    amounts = cogfit.Real(0, max_amount)
    return binary_model(
        partial(chance_of_waiting, DISCOUNTS[form]),
        "waited",
        priors={"k": dist.LogNormal(-5.0, 2.5), "sensitivity": dist.LogNormal(math.log(20 / max_amount), 1.5)},
        units={"k": "per day"},
        designs={"amount_now": amounts, "amount_later": amounts, "delay": cogfit.Real(1, max_delay, "day", log=True)},
        name="intertemporal-choice",
    )
