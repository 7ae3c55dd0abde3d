"""A user policy's networks, with or without a memory. They run in JAX, or in NumPy beside a Python environment."""

from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np

from cogfit.learning.actions import Mixed, namespace, sigmoid
from cogfit.learning.networks import Layer, Perceptron, new_layer


class Reactive(eqx.Module):
    """An actor that sees only the present. If it is `masked`, its inputs end with the action mask."""

    network: Perceptron
    actions: Mixed = eqx.field(static=True)
    masked: bool = eqx.field(static=True)

    memory_size = 0

    def __call__(self, inputs: Any) -> Any:
        """Return the output for inputs shaped (..., inputs)."""
        if isinstance(inputs, np.ndarray):
            *hidden, last = self.network.layers
            units = inputs
            for layer in hidden:
                units = np.maximum(_linear(layer, units), 0)
            output = _linear(last, units)
        else:
            output = self.network(inputs) if inputs.ndim == 1 else self.network.of_rows(inputs)
        return self.actions.masked(output, inputs[..., -self.actions.options :] > 0) if self.masked else output

    @property
    def head(self) -> "Reactive":
        """The part that gives the output, which here is all of it."""
        return self

    def step(self, memory: Any, inputs: Any) -> tuple[Any, Any]:
        """Return the empty memory, and the output."""
        return memory, self(inputs)


class Remembering(eqx.Module):
    """An actor whose head also sees the state of a gated recurrent unit (Cho et al., 2014)."""

    head: Reactive
    reading: Layer
    recalling: Layer

    @classmethod
    def untrained(cls, rng: np.random.Generator, head: Reactive, inputs: int, size: int) -> "Remembering":
        """Return one whose units start with time scales from one step to about fifty."""
        reading = new_layer(rng, inputs, 3 * size, 1.0)
        reading.bias[:size] = np.linspace(0, 4, size)
        return cls(head, reading, new_layer(rng, size, 3 * size, 1.0, orthogonal=True))

    @classmethod
    def shaped(cls, head: Reactive, inputs: int, size: int) -> "Remembering":
        """Return the shapes alone, as `Perceptron.shaped` does."""
        return cls(head, *Perceptron.shaped([inputs, 3 * size]).layers, *Perceptron.shaped([size, 3 * size]).layers)

    @property
    def memory_size(self) -> int:
        """How many numbers it remembers."""
        return self.recalling.weight.shape[1]

    def blank(self) -> jax.Array:
        """Return the memory at an episode's start."""
        return jnp.zeros(self.memory_size, jnp.float32)

    def step(self, memory: Any, inputs: Any) -> tuple[Any, Any]:
        """Return the next memory and the output, for arrays shaped (..., memory) and (..., inputs)."""
        memory = self._updated(memory, _linear(self.reading, inputs))
        return memory, self.head(namespace(inputs).concatenate([memory, inputs], axis=-1))

    def unroll(self, memory: jax.Array, observations: jax.Array, ended: jax.Array) -> tuple[jax.Array, jax.Array]:
        """See `cogfit.learning.ppo.Recurrent`."""

        def one(memory: jax.Array, step: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
            read, last = step
            memory = self._updated(memory, read)
            return jnp.where(last, 0.0, memory), memory

        memory, memories = jax.lax.scan(one, memory, (_linear(self.reading, observations), ended))
        return memory, self.head(jnp.concatenate([memories, observations], axis=-1))

    def _updated(self, memory: Any, read: Any) -> Any:
        size, recalled = self.memory_size, _linear(self.recalling, memory)
        gates = sigmoid(read[..., : 2 * size] + recalled[..., : 2 * size])
        keep, relevance = gates[..., :size], gates[..., size:]
        new = namespace(memory).tanh(read[..., 2 * size :] + relevance * recalled[..., 2 * size :])
        return keep * memory + (1 - keep) * new


Actor = Reactive | Remembering


def _linear(layer: Layer, inputs: Any) -> Any:
    return inputs @ layer.weight.T + layer.bias
