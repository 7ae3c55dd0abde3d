"""How a network's output becomes an action."""

from dataclasses import dataclass

import jax
import jax.numpy as jnp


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
        return output.argmax()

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
        mean, log_sd = self._moments(output)
        return mean + jnp.exp(log_sd) * jax.random.normal(key, mean.shape, mean.dtype)

    def likeliest(self, output: jax.Array) -> jax.Array:
        """The raw action that is most often drawn."""
        return self._moments(output)[0]

    def mirrored(self, output: jax.Array, raw: jax.Array) -> jax.Array:
        """The equally likely raw action on the other side of the mean."""
        return 2 * self._moments(output)[0] - raw

    def log_probability(self, output: jax.Array, raw: jax.Array) -> jax.Array:
        """The log density of a raw action. The squashing's Jacobian cancels in PPO's ratio."""
        mean, log_sd = self._moments(output)
        return jax.scipy.stats.norm.logpdf(raw, mean, jnp.exp(log_sd)).sum()

    def entropy(self, output: jax.Array) -> jax.Array:
        """The entropy before squashing, up to a constant."""
        return self._moments(output)[1].sum()

    def applied(self, raw: jax.Array) -> jax.Array:
        """The action that the environment receives."""
        low, high = jnp.asarray(self.low), jnp.asarray(self.high)
        return low + (high - low) * (jnp.tanh(raw) + 1) / 2

    def _moments(self, output: jax.Array) -> tuple[jax.Array, jax.Array]:
        mean, spread = jnp.split(output, 2)
        # The SD starts near 0.5 and stays between 0.002 and 1.
        return mean, -6.0 * jax.nn.sigmoid(-2.0 - spread)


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


Actions = Discrete | Continuous
