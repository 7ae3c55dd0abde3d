"""What the models with one yes-or-no outcome have in common."""

from collections.abc import Callable, Mapping
from typing import Any

import jax
import jax.numpy as jnp

import cogfit

Values = Mapping[str, Any]


def binary_model(chance: Callable[[Values, Values], jax.Array], outcome: str, **declared: Any) -> cogfit.Model:
    """The model in which `outcome` is 1 with probability `chance(params, design)`."""

    def simulator(key: jax.Array, params: Values, design: Values) -> dict[str, jax.Array]:
        return {outcome: jax.random.bernoulli(key, chance(params, design))}

    def log_likelihood(outcomes: Values, params: Values, design: Values) -> jax.Array:
        p = chance(params, design)
        return jnp.log(jnp.where(outcomes[outcome] == 1, p, 1 - p))

    return cogfit.Model(simulator, outcomes={outcome: cogfit.Binary()}, log_likelihood=log_likelihood, **declared)
