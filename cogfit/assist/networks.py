"""The networks of helpers and teammates."""

from collections.abc import Callable, Sequence
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np

from cogfit.learning.networks import perceptron

EMBEDDING, SECTORS, WIDTH, MEMORY = 2, 8, 32, 32
SPREAD = 3.0


def layers(rng: np.random.Generator, sizes: Sequence[int], last_gain: float) -> eqx.nn.Sequential:
    """A perceptron. NumPy draws its weights, since JAX would compile for a second for each shape."""
    network = _drawn(rng, lambda key: perceptron(key, sizes, 1.0), 2**0.5)
    return eqx.tree_at(lambda it: it.layers[-1].weight, network, replace_fn=lambda it: it * (last_gain / 2**0.5))


def _drawn(rng: np.random.Generator, make: Callable[[jax.Array], Any], gain: float) -> Any:
    def draw(like: Any) -> np.ndarray:
        return np.asarray(rng.normal(0, gain * (like.ndim - 1) / like.shape[-1] ** 0.5, like.shape), np.float32)

    return jax.tree.map(draw, jax.eval_shape(lambda: make(jax.random.key(0))))


def crossed(features: jax.Array, code: jax.Array) -> jax.Array:
    """Each feature, alone and times each number of a code. A code can then pick out features from the first layer."""
    products = (code[..., None] * features[..., None, :]).reshape(*code.shape[:-1], code.shape[-1] * features.shape[-1])
    return jnp.concatenate([features, products, code], axis=-1)


def crossed_size(features: int, code: int) -> int:
    """The length of `crossed`."""
    return features + code * features + code


def sectors(point: jax.Array) -> jax.Array:
    """How much a point lies in each direction, adding up to 1. Near the centre, where little is known, all are alike.

    A chooser learns from these nearly as fast as from a one-hot goal, and far faster than from the two coordinates.
    """
    angles = 2 * np.pi * np.arange(SECTORS) / SECTORS
    return jax.nn.softmax(2 * point @ np.array([np.cos(angles), np.sin(angles)], np.float32))


def through(network: eqx.nn.Sequential, rows: jax.Array) -> jax.Array:
    """A perceptron's output for each row. Under two or more `vmap`s, its own call is several times slower."""
    *hidden, last = network.layers[::2]
    for layer in hidden:
        rows = jax.nn.relu(rows @ layer.weight.T + layer.bias)
    return rows @ last.weight.T + last.bias


class Embedder(eqx.Module):
    """From partial episodes to a point in the plane.

    Evidence is averaged over steps while it is still wide. Ruling goals out is not linear in it, so a hidden layer
    comes between that mean and the point.
    """

    step: eqx.nn.Sequential
    agent: eqx.nn.Sequential

    def __init__(self, rng: np.random.Generator, features: int, actions: int) -> None:
        self.step = layers(rng, [crossed_size(features, actions), WIDTH], 2**0.5)
        self.agent = layers(rng, [WIDTH, WIDTH, EMBEDDING], 1.0)

    def __call__(self, features: jax.Array, actions: jax.Array) -> jax.Array:
        """Both are shaped (..., steps, numbers). Actions are one-hot, and all zero where no step was taken."""
        taken = actions.sum(-1, keepdims=True)
        evidence = jax.nn.relu(through(self.step, crossed(features, actions))) * taken
        return through(self.agent, evidence.sum(-2) / jnp.maximum(taken.sum(-2), 1))

    def spread_out(self, points: np.ndarray) -> "Embedder":
        """The embedder that gives these points a mean of 0, no correlation, and an SD that fills the `sectors`."""
        variances, axes = np.linalg.eigh(np.cov(points.T))
        turn, last = (SPREAD * axes / np.sqrt(variances + 1e-6 * variances.max() + 1e-12)).T, self.agent.layers[-1]
        new = [np.float32(turn @ np.asarray(it)) for it in (last.weight, last.bias - points.mean(axis=0))]
        return eqx.tree_at(lambda it: [it.agent.layers[-1].weight, it.agent.layers[-1].bias], self, new)


class Memory(eqx.Module):
    """A GRU over what a player has seen. The partner's action says little apart from the state, so they are crossed."""

    reading: eqx.nn.Sequential
    cell: eqx.nn.GRUCell
    sizes: tuple[int, int] = eqx.field(static=True)

    def __init__(self, rng: np.random.Generator, features: int, theirs: int, inputs: int) -> None:
        """An input is the observation's `features`, the partner's action, one-hot, and then anything else."""
        self.sizes = features, features + theirs
        self.reading = layers(rng, [inputs + features * theirs, MEMORY], 2**0.5)
        self.cell = _drawn(rng, lambda key: eqx.nn.GRUCell(MEMORY, MEMORY, dtype=jnp.float32, key=key), 0.6)

    def __call__(self, memory: jax.Array, inputs: jax.Array, ended: jax.Array) -> tuple[jax.Array, jax.Array]:
        """The memory to go on with, and the memory after each of these steps."""

        def step(memory: jax.Array, row: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
            memory = self.cell(row[0], memory)
            return jnp.where(row[1], 0.0, memory), memory

        def read(seen: jax.Array) -> jax.Array:
            features, theirs, rest = jnp.split(seen, self.sizes)
            return jax.nn.relu(self.reading(jnp.append(crossed(features, theirs), rest)))

        return jax.lax.scan(step, memory, (jax.vmap(read)(inputs), ended))


class First(eqx.Module):
    """A layer that keeps the first `count` numbers."""

    count: int = eqx.field(static=True)

    def __call__(self, x: jax.Array, *, key: jax.Array | None = None) -> jax.Array:
        """Those numbers."""
        return x[: self.count]


def widened(network: Any, extra: int) -> Any:
    """The same perceptron with more inputs, which at first do nothing."""
    weight = np.pad(network.layers[0].weight, ((0, 0), (0, extra)))
    first = layers(np.random.default_rng(0), weight.shape[::-1], 1.0).layers[0]
    first = eqx.tree_at(lambda it: (it.weight, it.bias), first, (weight, network.layers[0].bias))
    return eqx.nn.Sequential([first, *network.layers[1:]])
