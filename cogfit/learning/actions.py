"""How a network's output becomes an action."""

from dataclasses import dataclass
from itertools import accumulate, pairwise
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from scipy import special

FORBIDDEN = -1e9
"""The logit of a masked action. It is finite, so that the entropy is too."""


def namespace(array: Any) -> Any:
    """NumPy for its own arrays, with which a policy acts in a plain Python environment, and otherwise jax.numpy."""
    return np if isinstance(array, np.ndarray) else jnp


def sigmoid(array: Any) -> Any:
    """The logistic function, in the array's own library."""
    return special.expit(array) if isinstance(array, np.ndarray) else jax.nn.sigmoid(array)


@dataclass(frozen=True)
class Discrete:
    """One of `count` actions, from logits."""

    count: int

    @property
    def outputs(self) -> int:
        """How many numbers the network gives."""
        return self.count

    def sample(self, key: jax.Array, output: jax.Array) -> jax.Array:
        """A raw action. One uniform draw costs less than a Gumbel draw for each action."""
        cumulative = jnp.cumsum(jax.nn.softmax(output))
        return jnp.sum(jax.random.uniform(key, dtype=output.dtype) * cumulative[-1] >= cumulative[:-1])

    def likeliest(self, output: jax.Array) -> jax.Array:
        """The raw action that is most often drawn."""
        return output.argmax(axis=-1)

    def log_probability(self, output: jax.Array, raw: jax.Array) -> jax.Array:
        """The log probability of a raw action."""
        return jnp.sum(jax.nn.log_softmax(output) * jax.nn.one_hot(raw, self.count, dtype=output.dtype))

    def entropy(self, output: jax.Array) -> jax.Array:
        """The entropy that the exploration bonus rewards."""
        return -jnp.sum(jax.nn.softmax(output) * jax.nn.log_softmax(output))

    def applied(self, raw: jax.Array) -> jax.Array:
        """The action that the environment receives."""
        return raw


@dataclass(frozen=True)
class Continuous:
    """A vector between `low` and `high`: a Gaussian, squashed by tanh.

    Clipping actions, or leaving the SD unbounded, lets a policy collapse onto a bound.
    """

    low: tuple[float, ...]
    high: tuple[float, ...]

    @property
    def outputs(self) -> int:
        """How many numbers the network gives."""
        return 2 * len(self.low)

    def sample(self, key: jax.Array, output: jax.Array) -> jax.Array:
        """A raw action, before squashing."""
        mean, log_sd = self.moments(output)
        return mean + jnp.exp(log_sd) * jax.random.normal(key, mean.shape, mean.dtype)

    def likeliest(self, output: jax.Array) -> jax.Array:
        """The raw action that is most often drawn."""
        return self.moments(output)[0]

    def mirrored(self, output: jax.Array, raw: jax.Array) -> jax.Array:
        """The equally likely raw action on the other side of the mean."""
        return 2 * self.moments(output)[0] - raw

    def log_probability(self, output: jax.Array, raw: jax.Array) -> jax.Array:
        """The log density of a raw action. The squashing's Jacobian cancels in PPO's ratio."""
        mean, log_sd = self.moments(output)
        return jax.scipy.stats.norm.logpdf(raw, mean, jnp.exp(log_sd)).sum()

    def entropy(self, output: jax.Array) -> jax.Array:
        """The entropy before squashing, up to a constant."""
        return self.moments(output)[1].sum()

    def applied(self, raw: jax.Array) -> jax.Array:
        """The action that the environment receives."""
        xp = namespace(raw)
        low, high = xp.asarray(self.low), xp.asarray(self.high)
        return low + (high - low) * (xp.tanh(raw) + 1) / 2

    def moments(self, output: Any) -> tuple[Any, Any]:
        """The raw action's mean and log SD."""
        mean, spread = namespace(output).split(output, 2, axis=-1)
        # The SD starts near 0.5 and stays between 0.002 and 1.
        return mean, -6.0 * sigmoid(-2.0 - spread)


@dataclass(frozen=True)
class Mixed:
    """Any number of discrete choices and of continuous actions, made at once and independently.

    The output has each choice's logits and then a `Continuous` output. An action is one vector: each choice's
    position, and then the continuous values. A method whose arrays have `...` also takes a batch, in JAX or NumPy.
    """

    counts: tuple[int, ...] = ()
    low: tuple[float, ...] = ()
    high: tuple[float, ...] = ()

    @property
    def options(self) -> int:
        """How many logits there are, and so how long a mask is."""
        return sum(self.counts)

    @property
    def size(self) -> int:
        """How many numbers an action is."""
        return len(self.counts) + len(self.low)

    @property
    def outputs(self) -> int:
        """How many numbers the network gives."""
        return self.options + self._continuous.outputs

    @property
    def features(self) -> int:
        """How many numbers `encoded` gives."""
        return self.options + len(self.low)

    def sample(self, key: jax.Array, output: jax.Array) -> jax.Array:
        """A raw action."""
        heads = self._heads(output)
        keys = jax.random.split(key, len(heads)) if len(heads) > 1 else [key]
        drawn = [head.sample(own_key, part) for own_key, (head, part) in zip(keys, heads, strict=True)]
        return self._joined(drawn, output)

    def perturbed(self, output: np.ndarray, uniforms: np.ndarray) -> np.ndarray:
        """An output whose likeliest action is a sample of this one's. `uniforms` are shaped (..., features)."""
        logits = output[..., : self.options] - np.log(-np.log(uniforms[..., : self.options]))
        if not self.low:
            return logits
        mean, log_sd = self._continuous.moments(output[..., self.options :])
        drawn = mean + np.exp(log_sd) * special.ndtri(uniforms[..., self.options :])
        return np.concatenate([logits, drawn, np.zeros_like(drawn)], axis=-1)

    def likeliest(self, output: Any) -> Any:
        """The raw action that is most often drawn, shaped (..., size)."""
        return self._joined([head.likeliest(part) for head, part in self._heads(output)], output)

    def mirrored(self, output: jax.Array, raw: jax.Array) -> jax.Array:
        """The equally likely raw action with the same choices, on the other side of the continuous mean."""
        choices = len(self.counts)
        return raw.at[choices:].set(self._continuous.mirrored(output[self.options :], raw[choices:]))

    def log_probability(self, output: jax.Array, raw: jax.Array) -> jax.Array:
        """The log probability of a raw action's choices, plus the log density of the rest."""
        values = [*raw[: len(self.counts)].astype(int), raw[len(self.counts) :]]
        terms = [head.log_probability(part, values[index]) for index, (head, part) in enumerate(self._heads(output))]
        return sum(terms[1:], terms[0])

    def entropy(self, output: jax.Array) -> jax.Array:
        """The entropy that the exploration bonus rewards."""
        terms = [head.entropy(part) for head, part in self._heads(output)]
        return sum(terms[1:], terms[0])

    def applied(self, raw: Any) -> Any:
        """The action that the environment receives, shaped (..., size)."""
        if not self.low:
            return raw
        choices = len(self.counts)
        return namespace(raw).concatenate([raw[..., :choices], self._continuous.applied(raw[..., choices:])], axis=-1)

    def masked(self, output: Any, mask: Any) -> Any:
        """The output with no chance for an option whose `mask`, shaped (..., options), is false."""
        xp = namespace(output)
        logits = xp.where(mask, output[..., : self.options], FORBIDDEN)
        return xp.concatenate([logits, output[..., self.options :]], axis=-1)

    def possible(self, mask: Any) -> Any:
        """Whether a mask, shaped (..., options), leaves an option in every choice."""
        return namespace(mask).stack([mask[..., part].any(axis=-1) for part in self._logits]).all(axis=0)

    def encoded(self, action: Any) -> Any:
        """An applied action as a network's input, shaped (..., features): one-hot choices, and values from -1 to 1."""
        xp = namespace(action)
        parts = [action[..., index, None] == xp.arange(count) for index, count in enumerate(self.counts)]
        low, high = xp.asarray(self.low), xp.asarray(self.high)
        parts.append(2 * (action[..., len(self.counts) :] - low) / (high - low) - 1)
        return xp.concatenate(parts, axis=-1).astype(xp.float32)

    @property
    def _continuous(self) -> Continuous:
        return Continuous(self.low, self.high)

    @property
    def _logits(self) -> list[slice]:
        return [slice(start, end) for start, end in pairwise(accumulate(self.counts, initial=0))]

    def _heads(self, output: Any) -> list[tuple[Discrete | Continuous, Any]]:
        """Each choice, and then the continuous actions if there are any, with its part of the output."""
        heads: list[tuple[Discrete | Continuous, Any]] = []
        heads += [(Discrete(part.stop - part.start), output[..., part]) for part in self._logits]
        if self.low:
            heads.append((self._continuous, output[..., self.options :]))
        return heads

    def _joined(self, values: list[Any], output: Any) -> Any:
        columns = [value if value.ndim == output.ndim else value[..., None] for value in values]
        return namespace(output).concatenate([column.astype(output.dtype) for column in columns], axis=-1)


@dataclass(frozen=True)
class Joint:
    """An action for each of several players who share a policy. The network gives one row a player."""

    each: Discrete

    @property
    def outputs(self) -> int:
        """How many numbers the network gives for one player."""
        return self.each.outputs

    def sample(self, key: jax.Array, output: jax.Array) -> jax.Array:
        """Independent raw actions."""
        return jax.vmap(self.each.sample)(jax.random.split(key, len(output)), output)

    def log_probability(self, output: jax.Array, raw: jax.Array) -> jax.Array:
        """The log probability of them all."""
        return jax.vmap(self.each.log_probability)(output, raw).sum()

    def entropy(self, output: jax.Array) -> jax.Array:
        """The entropy of them all."""
        return jax.vmap(self.each.entropy)(output).sum()

    def applied(self, raw: jax.Array) -> jax.Array:
        """The actions that the environment receives."""
        return raw


Actions = Discrete | Continuous | Mixed
