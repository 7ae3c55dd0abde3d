"""Whether a simulator can be differentiated in its designs."""

import jax
import jax.numpy as jnp
import numpy as np

from cogfit.model.base import BaseModel
from cogfit.model.batching import compiled_32
from cogfit.model.compiled import Model
from cogfit.model.priors import Params
from cogfit.model.spaces import Real, sample_design
from cogfit.simulation.stepping import Stepper

PAIRS = 8192


def has_pathwise_gradient(model: BaseModel) -> bool:
    """Whether the simulator's gradients, between two designs, add up to the change in an outcome's mean.

    They do not if an outcome is discrete, or if the design sways a discrete draw inside the simulator.
    """
    smooth = [name for name, space in model.designs.items() if isinstance(space, Real)]
    if not isinstance(model, Model) or not smooth or any(type(it) is not Real for it in model.outcomes.values()):
        return False
    stepper = Stepper(model)

    def changes(key: jax.Array, params: Params) -> jax.Array:
        """For each design and outcome, the change under the same noise, and an estimate of it from one slope."""
        person, keys, found = stepper.start(params), jax.random.split(key, 4), []
        design, other = (sample_design(model.designs, it) for it in keys[:2])
        for name in smooth:

            def outcomes(value: jax.Array, name: str = name) -> jax.Array:
                return jnp.stack(list(stepper.respond(keys[2], person, design | {name: value})[0].values()))

            low, high = jnp.minimum(design[name], other[name]), jnp.maximum(design[name], other[name])
            slope = jax.jacrev(outcomes)(low + (high - low) * jax.random.uniform(keys[3]))
            both = jnp.stack([outcomes(high) - outcomes(low), slope * (high - low)])
            # Errors on the two sides of a range could cancel.
            found += [both, both * (low + high > model.designs[name].low + model.designs[name].high)]
        return jnp.hstack(found)

    def repeated(params: Params) -> jax.Array:
        return jax.vmap(changes, out_axes=2)(jax.random.split(jax.random.key(0), PAIRS), params)

    try:
        real, summed = np.asarray(compiled_32(repeated)(model.priors.sample(np.random.default_rng(0), PAIRS)), float)
    except (ValueError, NotImplementedError):
        return False  # JAX cannot differentiate a while loop in reverse.
    errors, rounding = real - summed, 1e-4 * abs(real).mean(axis=1)
    return bool((abs(errors.mean(axis=1)) <= 4 * errors.std(axis=1) / PAIRS**0.5 + rounding).all())
