"""The networks of helpers and teammates."""

from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np

from cogfit.learning.networks import Layer, Perceptron

EMBEDDING, SECTORS, WIDTH, MEMORY = 2, 8, 32, 32
SPREAD = 3.0


def _new_cell(rng: np.random.Generator) -> eqx.nn.GRUCell:
    """An untrained GRU, with no biases. NumPy draws its weights, so that nothing compiles."""

    def draw(like: Any) -> np.ndarray:
        sd = 0.6 / MEMORY**0.5 if like.ndim == 2 else 0.0
        return rng.normal(0, sd, like.shape).astype(np.float32)

    shapes = jax.eval_shape(lambda: eqx.nn.GRUCell(MEMORY, MEMORY, dtype=jnp.float32, key=jax.random.key(0)))
    return jax.tree.map(draw, shapes)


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


class Embedder(eqx.Module):
    """From partial episodes to a point in the plane.

    Evidence is averaged over steps while it is still wide. Ruling goals out is not linear in it, so a hidden layer
    comes between that mean and the point.
    """

    step: Perceptron
    agent: Perceptron

    def __init__(self, rng: np.random.Generator, features: int, actions: int) -> None:
        self.step = Perceptron.untrained(rng, [crossed_size(features, actions), WIDTH], 2**0.5)
        self.agent = Perceptron.untrained(rng, [WIDTH, WIDTH, EMBEDDING], 1.0)

    def __call__(self, features: jax.Array, actions: jax.Array) -> jax.Array:
        """Both are shaped (..., steps, numbers). Actions are one-hot, and all zero where no step was taken."""
        taken = actions.sum(-1, keepdims=True)
        evidence = jax.nn.relu(self.step.of_rows(crossed(features, actions))) * taken
        return self.agent.of_rows(evidence.sum(-2) / jnp.maximum(taken.sum(-2), 1))

    def spread_out(self, points: np.ndarray) -> "Embedder":
        """The embedder that gives these points a mean of 0, no correlation, and an SD that fills the `sectors`."""
        variances, axes = np.linalg.eigh(np.cov(points.T))
        turn, last = (SPREAD * axes / np.sqrt(variances + 1e-6 * variances.max() + 1e-12)).T, self.agent.layers[-1]
        new = [np.float32(turn @ np.asarray(it)) for it in (last.weight, last.bias - points.mean(axis=0))]
        return eqx.tree_at(lambda it: [it.agent.layers[-1].weight, it.agent.layers[-1].bias], self, new)


class Memory(eqx.Module):
    """A GRU over what a player has seen. The partner's action says little apart from the state, so they are crossed."""

    reading: Perceptron
    cell: eqx.nn.GRUCell
    sizes: tuple[int, int] = eqx.field(static=True)

    def __init__(self, rng: np.random.Generator, features: int, theirs: int, inputs: int) -> None:
        """An input is the observation's `features`, the partner's action, one-hot, and then anything else."""
        self.sizes = features, features + theirs
        self.reading = Perceptron.untrained(rng, [inputs + features * theirs, MEMORY], 2**0.5)
        self.cell = _new_cell(rng)

    def __call__(self, memory: jax.Array, inputs: jax.Array, ended: jax.Array) -> tuple[jax.Array, jax.Array]:
        """The memory to go on with, and the memory after each of these steps."""

        def step(memory: jax.Array, row: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
            memory = self.cell(row[0], memory)
            return jnp.where(row[1], 0.0, memory), memory

        def read(seen: jax.Array) -> jax.Array:
            features, theirs, rest = jnp.split(seen, self.sizes)
            return jax.nn.relu(self.reading(jnp.append(crossed(features, theirs), rest)))

        return jax.lax.scan(step, memory, (jax.vmap(read)(inputs), ended))


class Blinkered(Perceptron):
    """A perceptron that is given more numbers than it has inputs, and sees only the first."""

    def __call__(self, vector: jax.Array) -> jax.Array:
        """Return the output for one input."""
        inputs = self.layers[0].weight.shape[1]
        return super().__call__(vector[:inputs])


def widened(network: Perceptron, extra: int) -> Perceptron:
    """The same perceptron with more inputs, which at first do nothing."""
    first, *later = network.layers
    weight = np.pad(first.weight, ((0, 0), (0, extra)))
    return Perceptron((Layer(weight, first.bias), *later))
