"""Muon with Adam, for Dad and supervised training, and copies of an optimiser that run side by side."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax


def together(learn: Callable[[Any], tuple[Any, Any]], batches: Sequence[Any], threads: bool) -> tuple[Any, Any]:
    """The average of the states that `learn(batch) -> (state, results)` leads to, and all the results.

    One update is too small for XLA to share between cores, so each batch gets a thread. A call that compiles should
    do without `threads`, so that it happens once, and where Ctrl-C reaches it.
    """
    with ThreadPoolExecutor(len(batches)) as pool:
        each: Any = pool.map if threads and len(batches) > 1 else map
        states, results = zip(*each(learn, batches), strict=True)
    average = jax.tree.map(lambda *copies: np.mean(copies, axis=0).astype(copies[0].dtype), *states)
    return average, jax.tree.map(lambda *parts: np.concatenate(parts), *results)


def optimiser(rate: float, decay: float = 0.0, steps: int = 5) -> optax.GradientTransformation:
    """Muon for wide layers, which learns in fewer updates than Adam, and Adam for the rest.

    `steps` are those of Muon's orthogonalisation.
    """

    def wide(tree: Any) -> Any:
        matrix = optax.contrib.MuonDimensionNumbers()
        return jax.tree.map(lambda it: matrix if it.ndim > 1 and min(it.shape) >= 32 else None, tree)

    muon = optax.contrib.muon(
        rate,
        beta=0.9,
        weight_decay=decay,
        ns_steps=steps,
        adam_b2=0.99,
        consistent_rms=0.2,
        muon_weight_dimension_numbers=wide,
    )
    return tamed(muon)


def tamed(rule: optax.GradientTransformation) -> optax.GradientTransformation:
    """Return an optimiser that takes undefined gradients as 0, and clips large ones."""
    return optax.chain(
        optax.stateless(lambda gradients, _: jax.tree.map(_or_zero, gradients)), optax.clip_by_global_norm(1.0), rule
    )


def _or_zero(slope: jax.Array) -> jax.Array:
    return jnp.where(jnp.isfinite(slope), slope, 0.0)
