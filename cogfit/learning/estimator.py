"""A learned filter: a recurrent network that turns each new trial into a new posterior.

It reads a trial relative to its last estimate, and gives the next posterior in units of the last one. What it
learns at one scale then holds at every scale, so it stays accurate when the posterior is a speck in the prior.
The last axis of every array counts people.
"""

from collections.abc import Sequence
from typing import NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np

from cogfit.learning.mixture import Mixture
from cogfit.learning.networks import Dense
from cogfit.learning.relations import OUTPUTS, Relations
from cogfit.model.symmetry import Symmetry

COMPONENTS = 4
SURPRISES = 8


class Belief(NamedTuple):
    """What the trials so far have shown. `centre` and `log_spread` are the posterior's mean and log SD."""

    hidden: jax.Array
    posterior: Mixture
    centre: jax.Array
    log_spread: jax.Array
    trials: jax.Array


class Estimator(eqx.Module):
    """The network. Its posterior is over points: see `Priors`."""

    first: jax.Array
    observed: Dense
    expected: jax.Array
    log_floor: jax.Array
    reading: Dense
    writing: Dense
    thinking: Dense
    head: Dense
    relations: tuple[Relations, ...]

    def __init__(
        self, rng: np.random.Generator, features: int, size: int, width: int, images: int, steps: Sequence[int] = ()
    ) -> None:
        """`steps` has the number of features in one step of each of a trial's sequences."""
        self.relations = tuple(Relations(rng, count, features) for count in steps)
        features += OUTPUTS * len(steps)
        self.first = jnp.zeros((width, 1), jnp.float32)
        self.observed = Dense(rng, features, SURPRISES, 1.0)
        self.expected = Dense(rng, size, SURPRISES, 1.0).weight
        self.log_floor = jnp.full((SURPRISES, 1), -2.0, jnp.float32)
        self.reading = Dense(rng, width + features + 2 * SURPRISES * images + 2 * size + 1, width)
        self.writing = Dense(rng, width, 2 * width, 1.0)
        self.thinking = Dense(rng, width, width)
        self.head = Dense(rng, width, COMPONENTS * Mixture.outputs(size), 0.05, bias=0.2)

    def start(self, people: int) -> Belief:
        """The belief before any trial."""
        zeros = jnp.zeros((self.expected.shape[1], people), jnp.float32)
        return self._belief(self.first + zeros[:1], zeros, zeros, zeros[0])

    def encode(self, numbers: jax.Array, sequences: Sequence[tuple[jax.Array, jax.Array]]) -> jax.Array:
        """A trial's features: its numbers, and what the relation networks make of its sequences."""
        related = [network(*it, numbers) for network, it in zip(self.relations, sequences, strict=True)]
        return jnp.concatenate([numbers, *related])

    def update(self, belief: Belief, trial: jax.Array, symmetry: Symmetry) -> Belief:
        """The belief after a trial, given as features shaped (features, people)."""
        # Like a Kalman filter's innovations: how far the trial is from the estimate, against the estimate's spread.
        observed, variance, surprise = self.observed(trial), jnp.exp(2 * belief.log_spread), []
        for centre, order in zip(symmetry.images(belief.centre), symmetry.orders, strict=True):
            miss = observed - self.expected @ centre
            reach = miss**2 + 4 * (self.expected**2 @ variance[order] + jnp.exp(2 * self.log_floor))
            surprise += [2 * miss * jax.lax.rsqrt(reach), jnp.log(reach) / 4]
        known = [belief.centre, belief.log_spread / 2, jnp.log1p(belief.trials)[None] / 2]
        read = jax.nn.relu(self.reading(jnp.concatenate([belief.hidden, trial, *surprise, *known])))
        gate, new = jnp.split(jnp.tanh(self.writing(read)), 2)
        hidden = belief.hidden + (gate + 1) / 2 * (new - belief.hidden)
        return self._belief(hidden, belief.centre, belief.log_spread, belief.trials + 1)

    def _belief(self, hidden: jax.Array, centre: jax.Array, log_spread: jax.Array, trials: jax.Array) -> Belief:
        posterior = Mixture.around(self.head(jax.nn.relu(self.thinking(hidden))), centre, log_spread)
        # Every trial's posterior has a loss of its own, so no gradient has to pass through these.
        centre, log_spread = jax.lax.stop_gradient(posterior).moments()
        return Belief(hidden, posterior, jnp.clip(centre, -30.0, 30.0), jnp.minimum(log_spread, 1.0), trials)
