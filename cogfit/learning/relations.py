"""A relation network (Santoro et al., 2017): one small network reads each pair of steps, and the results are summed.

The pairs are neighbours, such as a fixation and the one before. All pairs would cost ten times as much, and lose the
order. The last axis of every array counts people.
"""

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np

from cogfit.learning.networks import Dense

WIDTH, OUTPUTS = 32, 16


class Relations(eqx.Module):
    """From a sequence of any length to `OUTPUTS` numbers."""

    pair: Dense
    setting: Dense
    second: Dense

    def __init__(self, rng: np.random.Generator, features: int, context: int) -> None:
        self.pair = Dense(rng, 2 * features + 1, WIDTH, 1.0, bias=0.3)
        self.setting = Dense(rng, context, WIDTH, 0.7)
        self.second = Dense(rng, WIDTH, OUTPUTS, 1.0)

    def __call__(self, steps: jax.Array, real: jax.Array, context: jax.Array) -> jax.Array:
        """`steps` is shaped (features, steps, people), and `real` is 0 on padding. Each pair also sees `context`."""
        # The first step's partner is blank, and marked as such by the last row.
        before = jnp.pad(jnp.concatenate([steps, real[None]])[:, :-1], ((0, 0), (1, 0), (0, 0)))
        pairs = jnp.concatenate([steps, before]).reshape(-1, real.size)
        hidden = jax.nn.relu(self.pair(pairs).reshape(WIDTH, *real.shape) + self.setting(context)[:, None])
        relations = jax.nn.relu(self.second(hidden.reshape(WIDTH, -1))).reshape(OUTPUTS, *real.shape)
        return (relations * real).sum(axis=1) / 4
