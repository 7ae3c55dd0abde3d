"""Networks, and their weights as plain arrays."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np

from cogfit.errors import StorageError
from cogfit.storage.archive import Arrays


def perceptron(key: jax.Array, sizes: Sequence[int], last_gain: float) -> eqx.nn.Sequential:
    """A ReLU network in 32 bits. Orthogonal weights and a small last layer are PPO's usual start."""
    layers: list[Any] = []
    for index, (inputs, outputs) in enumerate(pairwise(sizes)):
        last, layer_key = index == len(sizes) - 2, jax.random.fold_in(key, index)
        layer = eqx.nn.Linear(inputs, outputs, dtype=jnp.float32, key=layer_key)
        weight = jax.nn.initializers.orthogonal(last_gain if last else 2**0.5)(
            layer_key, (outputs, inputs), jnp.float32
        )
        layers.append(eqx.tree_at(lambda it: (it.weight, it.bias), layer, (weight, jnp.zeros(outputs, jnp.float32))))
        layers += [] if last else [_Relu()]
    return eqx.nn.Sequential(layers)


class _Relu(eqx.Module):
    """`eqx.nn.Lambda` would make the function a leaf, and every leaf of a network here is an array."""

    def __call__(self, x: jax.Array, *, key: jax.Array | None = None) -> jax.Array:
        return jax.nn.relu(x)


class Dense(eqx.Module):
    """A linear layer in 32 bits for inputs shaped (features, batch). NumPy draws it, so that nothing compiles."""

    weight: jax.Array
    bias: jax.Array

    def __init__(
        self, rng: np.random.Generator, inputs: int, outputs: int, gain: float = 2**0.5, bias: float = 0.0
    ) -> None:
        weight = rng.standard_normal((outputs, inputs)) * gain / max(inputs, 1) ** 0.5
        self.weight = jax.device_put(weight.astype(np.float32))
        self.bias = jax.device_put((bias * rng.standard_normal((outputs, 1))).astype(np.float32))

    def __call__(self, x: jax.Array) -> jax.Array:
        """The layer's output."""
        return self.weight @ x + self.bias


def to_arrays(tree: Any) -> Arrays:
    """A tree's leaves, by position."""
    return {f"leaf{index}": np.asarray(leaf) for index, leaf in enumerate(jax.tree.leaves(tree))}


def from_arrays(like: Any, arrays: Arrays) -> Any:
    """Rebuild a tree with the structure and shapes of `like`."""
    wanted, structure = jax.tree.flatten(like)
    found = [arrays[name] for name in arrays if name.startswith("leaf")]
    if [leaf.shape for leaf in found] != [leaf.shape for leaf in wanted]:
        raise StorageError("The saved weights do not have the shapes of the network that they are for.")
    return jax.tree.unflatten(structure, [jnp.asarray(leaf) for leaf in found])
