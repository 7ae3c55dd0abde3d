from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import cogfit
from cogfit.learning import loop, ppo
from cogfit.learning.actions import Continuous, Discrete


class Treadmill:
    """A reward of 1 at each step. The episode stops after two, by terminating or by being cut off."""

    actions, discount = Discrete(2), 0.8

    def __init__(self, terminates):
        self.terminates = terminates

    def reset(self, key):
        return jnp.int32(0)

    def observe(self, state):
        return jnp.ones(1)

    def step(self, key, state, action):
        ended = state >= 1
        return state + 1, jnp.float32(1), ended & self.terminates, ended & (not self.terminates)


SMALL = cogfit.Ppo(steps=60_000, hidden=(16,), environments=64, horizon=8, learning_rate=0.01, trace_decay=1.0)


@pytest.mark.parametrize(("terminates", "value"), [(True, (1.8 + 1) / 2), (False, 1 / (1 - 0.8))])
def test_a_truncated_episode_keeps_its_value_and_a_terminated_one_does_not(terminates, value):
    learner, _ = loop.train(
        *ppo.prepare(Treadmill(terminates), SMALL, 0), SMALL.iterations, identity="", checkpoint=False, verbose=False
    )
    assert learner.critic(jnp.ones(1)) == pytest.approx(value, rel=0.02)


class Lottery:
    """The best action is 0.3, and luck moves the reward far more than the action does."""

    actions, discount = Continuous((-1.0,), (1.0,)), 1.0

    def reset(self, key):
        return jnp.int32(0)

    def observe(self, state):
        return jnp.ones(1)

    def step(self, key, state, action):
        reward = jax.random.normal(key) - (action[0] - 0.3) ** 2
        return state, reward, jnp.bool_(True), jnp.bool_(False)


def test_a_tasks_own_noise_does_not_move_a_continuous_action():
    """Over seeds the error has an SD of 0.008, and of 0.06 without antithetic pairs."""
    for seed in range(3):
        first, step = ppo.prepare(Lottery(), replace(SMALL, entropy=0.0), seed)
        learner, _ = loop.train(first, step, SMALL.iterations, identity="", checkpoint=False, verbose=False)
        raw = Lottery.actions.likeliest(learner.actor(jnp.ones(1)))
        assert Lottery.actions.applied(raw)[0] == pytest.approx(0.3, abs=0.04)


def test_interrupted_training_resumes_and_ends_the_same(tmp_path):
    first, step = ppo.prepare(Treadmill(True), SMALL, 0)
    done = []

    def fragile(state, iteration):
        done.append(iteration)
        if len(done) == 4:
            raise KeyboardInterrupt
        return step(state, iteration)

    with pytest.raises(KeyboardInterrupt):
        loop.train(first, fragile, 6, identity="job", checkpoint=tmp_path, verbose=False)
    resumed = loop.train(first, fragile, 6, identity="job", checkpoint=tmp_path, verbose=False)
    assert done == [0, 1, 2, 3, 3, 4, 5] and not list(tmp_path.iterdir())
    jax.tree.map(
        np.testing.assert_array_equal,
        resumed,
        loop.train(first, step, 6, identity="job", checkpoint=False, verbose=False),
    )


def test_training_stops_at_a_nan():
    with pytest.raises(cogfit.CogfitError, match="NaN"):
        loop.train(
            0, lambda state, iteration: (state, {"loss": jnp.nan}), 3, identity="", checkpoint=False, verbose=False
        )
