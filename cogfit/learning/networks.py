"""Networks, and their weights as plain arrays."""

from collections.abc import Sequence
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple, Self

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np

from cogfit.errors import StorageError
from cogfit.storage.archive import Arrays


class Layer(NamedTuple):
    """A linear layer in 32 bits. `weight` is shaped (outputs, inputs), and `bias` (outputs,)."""

    weight: Any
    bias: Any


def new_layer(
    rng: np.random.Generator, inputs: int, outputs: int, gain: float, bias: float = 0.0, orthogonal: bool = False
) -> Layer:
    """Return untrained weights. NumPy draws them, since JAX would compile for a second for each shape.

    `gain` is the norm of a typical row of weights, and `bias` is the biases' SD.
    """
    normal = rng.standard_normal((outputs, inputs))
    if orthogonal:
        left, _, right = np.linalg.svd(normal, full_matrices=False)
        weight = gain * left @ right
    else:
        weight = normal * gain / max(inputs, 1) ** 0.5
    biases = bias * rng.standard_normal(outputs)
    return Layer(weight.astype(np.float32), biases.astype(np.float32))


class Dense(eqx.Module):
    """A layer for inputs shaped (features, batch)."""

    weight: jax.Array
    bias: jax.Array

    def __init__(
        self, rng: np.random.Generator, inputs: int, outputs: int, gain: float = 2**0.5, bias: float = 0.0
    ) -> None:
        layer = new_layer(rng, inputs, outputs, gain, bias)
        self.weight = jax.device_put(layer.weight)
        self.bias = jax.device_put(layer.bias[:, None])

    def __call__(self, x: jax.Array) -> jax.Array:
        """The layer's output."""
        return self.weight @ x + self.bias


class Perceptron(eqx.Module):
    """Layers with a ReLU between each and the next."""

    layers: tuple[Layer, ...]

    @classmethod
    def untrained(
        cls, rng: np.random.Generator, sizes: Sequence[int], last_gain: float, orthogonal: bool = False
    ) -> Self:
        """Return a network with these numbers of inputs, hidden units and outputs."""
        gains = [2**0.5] * (len(sizes) - 2) + [last_gain]
        layers = [
            new_layer(rng, inputs, outputs, gain, orthogonal=orthogonal)
            for (inputs, outputs), gain in zip(pairwise(sizes), gains, strict=True)
        ]
        return cls(tuple(layers))

    @classmethod
    def shaped(cls, sizes: Sequence[int]) -> Self:
        """Return the shapes alone, for `from_arrays`. No memory is taken, whatever sizes a file claims."""
        shape = partial(jax.ShapeDtypeStruct, dtype=jnp.float32)
        return cls(tuple(Layer(shape((outputs, inputs)), shape((outputs,))) for inputs, outputs in pairwise(sizes)))

    def __call__(self, vector: jax.Array) -> jax.Array:
        """Return the output for one input."""
        *hidden, last = self.layers
        for layer in hidden:
            vector = jax.nn.relu(jnp.matmul(layer.weight, vector) + layer.bias)
        return jnp.matmul(last.weight, vector) + last.bias

    def of_rows(self, rows: jax.Array) -> jax.Array:
        """Return the outputs for inputs shaped (..., inputs). Two or more `vmap`s would be several times slower."""
        *hidden, last = self.layers
        for layer in hidden:
            rows = jax.nn.relu(rows @ layer.weight.T + layer.bias)
        return rows @ last.weight.T + last.bias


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
