"""SOAP (Vyas et al., 2024): Adam, in the eigenvectors of each layer's gradient covariance.

It fits a small network to several times the precision that Adam or Muon reach in as many updates. Optax has none.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax

from cogfit.learning.optimiser import tamed

MOMENTUM, VARIANCE_MEMORY, COVARIANCE_MEMORY = 0.9, 0.99, 0.97
WARM_UP, MOST_ROTATED = 30, 256
REFRESH = 16
"""Updates between eigendecompositions. Copies of the state can be averaged if they parted at no more than this."""


class Side(NamedTuple):
    """The covariance of a gradient's rows or columns, and its eigenvectors."""

    covariance: jax.Array
    basis: jax.Array


class Moments(NamedTuple):
    """One array's momentum, and its variance in the rotated coordinates. A side that is None is not rotated."""

    momentum: jax.Array
    variance: jax.Array
    left: Side | None
    right: Side | None


def soap(rate: float) -> optax.GradientTransformation:
    """Return the optimiser, for a tree of matrices."""

    def init(weights: Any) -> tuple[jax.Array, list[Moments]]:
        return jnp.zeros((), int), [_first_moments(leaf) for leaf in jax.tree.leaves(weights)]

    def update(gradients: Any, state: Any, weights: Any = None) -> tuple[Any, Any]:
        count, moments = state
        leaves, structure = jax.tree.flatten(gradients)
        is_due = (count > 0) & (count % REFRESH == 0)
        moments = jax.lax.cond(is_due, lambda: [_refreshed(it) for it in moments], lambda: moments)
        results = [_step(gradient, own, count + 1) for gradient, own in zip(leaves, moments, strict=True)]
        size = -rate * jnp.minimum(1.0, (count + 1) / WARM_UP)
        steps = jax.tree.unflatten(structure, [size * step for step, _ in results])
        return steps, (count + 1, [own for _, own in results])

    return tamed(optax.GradientTransformation(init, update))


def _first_moments(weight: jax.Array) -> Moments:
    is_matrix = min(weight.shape) > 1
    left, right = (
        Side(jnp.zeros((size, size)), jnp.eye(size)) if is_matrix and size <= MOST_ROTATED else None
        for size in weight.shape
    )
    return Moments(jnp.zeros_like(weight), jnp.zeros_like(weight), left, right)


def _step(gradient: jax.Array, moments: Moments, count: jax.Array) -> tuple[jax.Array, Moments]:
    left, right = moments.left, moments.right
    momentum = MOMENTUM * moments.momentum + (1 - MOMENTUM) * gradient
    rotated_gradient, rotated_momentum = (_rotated(it, left, right) for it in (gradient, momentum))
    variance = VARIANCE_MEMORY * moments.variance + (1 - VARIANCE_MEMORY) * rotated_gradient**2
    step = rotated_momentum / (1 - MOMENTUM**count) / (jnp.sqrt(variance / (1 - VARIANCE_MEMORY**count)) + 1e-8)
    if left:
        step = left.basis @ step
        left = left._replace(covariance=COVARIANCE_MEMORY * left.covariance + gradient @ gradient.T)
    if right:
        step = step @ right.basis.T
        right = right._replace(covariance=COVARIANCE_MEMORY * right.covariance + gradient.T @ gradient)
    return step, Moments(momentum, variance, left, right)


def _rotated(matrix: jax.Array, left: Side | None, right: Side | None) -> jax.Array:
    matrix = left.basis.T @ matrix if left else matrix
    return matrix @ right.basis if right else matrix


def _refreshed(moments: Moments) -> Moments:
    """New eigenvectors, with the variance carried over to them."""
    variance, sides = moments.variance, []
    for side in (moments.left, moments.right):
        if side:
            basis = jnp.linalg.eigh(side.covariance / (jnp.trace(side.covariance) + 1e-30))[1]
            basis = jnp.where(jnp.isfinite(basis).all(), basis, side.basis)
            variance = (basis.T @ side.basis) ** 2 @ variance
        sides.append(side and Side(side.covariance, basis))
        variance = variance.T
    return Moments(moments.momentum, variance, *sides)
