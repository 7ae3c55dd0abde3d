"""The compiled code that draws from priors and evaluates them.

A standard distribution's numbers are arguments of that code. So all priors of the same families share it, and a model
that is given other priors compiles nothing.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
from numpyro.distributions import Distribution, biject_to, transforms

from cogfit.model.batching import RUN_ONCE, compiled
from cogfit.model.correlated import Correlated
from cogfit.model.discrete import Discrete, standard_normal_density
from cogfit.model.support import MIXTURES, Support, log_density

DRAWS_A_CALL = 4096


@dataclass(frozen=True, eq=False)
class Parameter:
    """One parameter's prior, with the link from its unconstrained values.

    Attributes:
        support: the true one, or None for a prior that was rebuilt inside compiled code.
        leaky: whether the link overshoots the support, so that values must be clipped.
    """

    prior: Distribution
    link: transforms.Transform
    support: Support | None = None
    leaky: bool = False

    @property
    def free_shape(self) -> tuple[int, ...]:
        """The shape of its unconstrained values."""
        return tuple(self.link.inverse_shape(self.prior.shape()))

    def draw(self, key: jax.Array) -> jax.Array:
        """Return unconstrained values, shaped (DRAWS_A_CALL, size). A joint prior's are standard normal as yet."""
        if isinstance(self.link, Discrete) or isinstance(self.prior, Correlated):
            return jax.random.normal(key, (DRAWS_A_CALL, math.prod(self.free_shape)))
        return self.link.inv(self.prior.sample(key, (DRAWS_A_CALL,))).reshape(DRAWS_A_CALL, -1)

    def evaluate(self, free: jax.Array) -> tuple[jax.Array, jax.Array]:
        """Return the value at unconstrained ones, and their log density. A joint prior's is counted elsewhere."""
        value = self.link(free)
        if isinstance(self.link, Discrete):
            return value, standard_normal_density(free).sum()
        if isinstance(self.prior, Correlated):
            return value, jnp.zeros(())
        density = log_density(self.prior, value).sum() + self.link.log_abs_det_jacobian(free, value).sum()
        if self.leaky and self.support:
            value = jnp.clip(value, self.support.low, self.support.high)
        return value, density

    def log_prob(self, value: jax.Array) -> jax.Array:
        """Return the log density, or log probability, of a value in natural units."""
        if isinstance(self.link, Discrete):
            is_value = value[..., None] == jnp.array(self.link.values.tolist())
            return jnp.log((is_value * jnp.array(self.link.probabilities.tolist())).sum(axis=-1)).sum()
        return log_density(self.prior, value).sum()


class Family(NamedTuple):
    """A standard distribution without its numbers."""

    structure: Any
    shapes: tuple[tuple[int, ...], ...]


Layout = tuple[Family | Parameter, ...]
"""All that the compiled code depends on."""


class Programs(NamedTuple):
    """Each takes the `numbers` of `taken_apart` last.

    Attributes:
        draw: from a seed and the position of each parameter's random key, to unconstrained values side by side.
        draw_once: the same, but quick to compile and slow to run.
        evaluate: from a batch of those, to each parameter's values and log densities shaped (batch, parameter).
        log_probs: from a batch of each parameter's values, to their log densities in natural units.
    """

    draw: Callable[..., Any]
    draw_once: Callable[..., Any]
    evaluate: Callable[..., Any]
    log_probs: Callable[..., Any]


def taken_apart(parameters: Sequence[Parameter]) -> tuple[Layout, np.ndarray]:
    """Return the layout of these priors, and their numbers in one vector."""
    layout: list[Family | Parameter] = []
    numbers = [np.zeros(0)]
    for parameter in parameters:
        if parameter.support and not parameter.support.corrected and _is_standard(parameter.prior):
            leaves, structure = jax.tree.flatten(parameter.prior)
            layout.append(Family(structure, tuple(np.shape(leaf) for leaf in leaves)))
            numbers += [np.asarray(leaf, float).ravel() for leaf in leaves]
        else:
            layout.append(parameter)
    return tuple(layout), np.concatenate(numbers)


@lru_cache(maxsize=64)
def programs_for(layout: Layout) -> Programs:
    """Return the code for this layout. Each program is compiled when it is first called."""

    def draw(seed: jax.Array, positions: jax.Array, numbers: jax.Array) -> jax.Array:
        keys = jax.random.split(jax.random.key(seed), len(layout))[positions]
        parameters = _put_together(layout, numbers)
        return jnp.concatenate([parameter.draw(keys[index]) for index, parameter in enumerate(parameters)], axis=1)

    def evaluate(vector: jax.Array, numbers: jax.Array) -> tuple[list[jax.Array], jax.Array]:
        return evaluate_all(_put_together(layout, numbers), vector)

    def log_probs(values: list[jax.Array], numbers: jax.Array) -> list[jax.Array]:
        parameters = _put_together(layout, numbers)
        return [parameter.log_prob(value) for parameter, value in zip(parameters, values, strict=True)]

    return Programs(
        draw=compiled(draw),
        draw_once=compiled(draw, RUN_ONCE),
        evaluate=compiled(jax.vmap(evaluate, in_axes=(0, None))),
        log_probs=compiled(jax.vmap(log_probs, in_axes=(0, None)), RUN_ONCE),
    )


def evaluate_all(parameters: Sequence[Parameter], vector: jax.Array) -> tuple[list[jax.Array], jax.Array]:
    """Return each parameter's value and its log density, from one vector of unconstrained values."""
    values, densities, start = [], [], 0
    for parameter in parameters:
        size = math.prod(parameter.free_shape)
        value, density = parameter.evaluate(vector[start : start + size].reshape(parameter.free_shape))
        values.append(value)
        densities.append(density)
        start += size
    return values, jnp.array(densities)


def _put_together(layout: Layout, numbers: jax.Array) -> list[Parameter]:
    parameters, start = [], 0
    for part in layout:
        if isinstance(part, Parameter):
            parameters.append(part)
            continue
        leaves = []
        for shape in part.shapes:
            leaves.append(numbers[start : start + math.prod(shape)].reshape(shape))
            start += math.prod(shape)
        prior = jax.tree.unflatten(part.structure, leaves)
        parameters.append(Parameter(prior, biject_to(prior.support)))
    return parameters


def _is_standard(prior: Distribution) -> bool:
    """Whether it can be rebuilt from its numbers. A user's class or transform may hide others from JAX."""
    composed = isinstance(prior, MIXTURES) or type(prior) in (dist.TransformedDistribution, dist.FoldedDistribution)
    if composed or not type(prior).__module__.startswith("numpyro.distributions.") or prior.support.is_discrete:
        return False
    inner = getattr(prior, "base_dist", None)
    return inner is None or _is_standard(inner)
