"""Playing a user's task: for PPO across the prior, and as the trials of a model."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from cogfit.errors import ModelError
from cogfit.learning.actions import Actions, Continuous, Discrete
from cogfit.model.batching import compiled
from cogfit.model.calling import check_outcome_names
from cogfit.model.compiled import Model
from cogfit.model.priors import Params
from cogfit.model.spaces import Binary, Choice, Integer, Real, sample_design
from cogfit.model.tracing import explained

Act = Callable[[jax.Array, jax.Array, Params], jax.Array]
"""`act(key, observation, params)`: an action's position, or a vector of continuous actions."""


class Episode(NamedTuple):
    """An episode so far."""

    state: Any
    params: Params
    design: Params
    steps: jax.Array
    total: jax.Array
    done: jax.Array


def head_for(actions: Any) -> Actions:
    """The kind of policy output that an action space needs."""
    if isinstance(actions, Choice):
        return Discrete(len(actions.options))
    if isinstance(actions, Integer | Binary) and math.isfinite(actions.high - actions.low):
        return Discrete(int(actions.high - actions.low) + 1)
    parts = actions if isinstance(actions, Sequence) else [actions]
    if parts and all(isinstance(part, Real) and math.isfinite(part.high - part.low) for part in parts):
        return Continuous(tuple(part.low for part in parts), tuple(part.high for part in parts))
    raise ModelError(
        f"actions must be a Choice, Binary, bounded Integer, bounded Real or list of bounded Reals, not {actions!r}."
    )


class Episodes:
    """A `Pomdp`'s functions, with their answers checked and their mistakes explained."""

    def __init__(self, task: Any, declared: Model) -> None:
        self.task = task
        self.declared = declared
        self.actions = head_for(task.actions)

    def start(self, key: jax.Array, params: Params, design: Params) -> Episode:
        """A new episode."""
        with explained("reset(key, params, design)", self.task.reset):
            state = jax.tree.map(jnp.asarray, self.task.reset(key, params, design))
        episode = Episode(state, params, design, jnp.int32(0), jnp.zeros((), float), jnp.bool_(False))
        # A state that starts as 0 and becomes a fraction must be carried in the wider type.
        shape = (len(self.actions.low),) if isinstance(self.actions, Continuous) else ()
        later, _ = jax.eval_shape(self.advance, key, episode, jnp.zeros(shape, float if shape else int))
        return jax.tree.map(lambda value, like: jnp.asarray(value).astype(like.dtype), episode, later)

    def observe(self, episode: Episode) -> jax.Array:
        """What the person knows, as a vector."""
        with explained("observe(state, params, design)", self.task.observe):
            parts = jax.tree.leaves(self.task.observe(episode.state, episode.params, episode.design))
            return jnp.concatenate([jnp.ravel(jnp.asarray(part, jnp.float32)) for part in parts])

    def advance(self, key: jax.Array, episode: Episode, action: jax.Array) -> tuple[Episode, jax.Array]:
        """Take one action, and return the episode with the step's reward."""
        with explained("step(key, state, action, params, design) -> (state, reward, done)", self.task.step):
            state, reward, done = self.task.step(
                key, episode.state, self._value(action), episode.params, episode.design
            )
            reward, done = jnp.asarray(reward, float).reshape(()), jnp.asarray(done, bool).reshape(())
            state = jax.tree.map(jnp.asarray, state)
        before, after = jax.tree.map(jnp.shape, episode.state), jax.tree.map(jnp.shape, state)
        if before != after:
            raise ModelError(f"step must return a state like reset's, with shapes {before}, but it returned {after}.")
        state = jax.tree.map(lambda old, new: new.astype(jnp.result_type(old, new)), episode.state, state)
        total = episode.total + self.task.discount**episode.steps * reward
        return episode._replace(state=state, steps=episode.steps + 1, total=total, done=done), reward

    def play(self, act: Act, key: jax.Array, params: Params, design: Params) -> Episode:
        """A whole episode."""
        start_key, play_key = jax.random.split(key)

        def one(episode: Episode) -> Episode:
            action_key, step_key = jax.random.split(jax.random.fold_in(play_key, episode.steps))
            return self.advance(step_key, episode, act(action_key, self.observe(episode), params))[0]

        first = self.start(start_key, params, design)
        return jax.lax.while_loop(lambda it: ~it.done & (it.steps < self.task.max_steps), one, first)

    def returns(self, act: Act, params: Params, count: int, seed: int) -> np.ndarray:
        """The discounted returns of episodes at one parameter set."""
        batch = {name: np.broadcast_to(value, (count, *np.shape(value))) for name, value in params.items()}
        return self.sample(act, batch, count, seed)["return"]

    def sample(self, act: Act, params: Params, count: int, seed: int) -> dict[str, np.ndarray]:
        """Play a batch of parameter sets on random designs, in 32 bits as training does."""

        def one(key: jax.Array, values: Params) -> dict[str, jax.Array]:
            design_key, play_key = jax.random.split(key)
            episode = self.play(act, play_key, values, sample_design(self.declared.designs, design_key))
            with explained("outcome(state, params, design)", self.task.outcome):
                outcome = self.task.outcome(episode.state, values, episode.design)
            check_outcome_names(outcome, list(self.declared.outcomes))
            seen = self.observe(episode)
            return {"return": episode.total, "steps": episode.steps, "observed": seen @ jnp.cos(jnp.arange(len(seen)))}

        with jax.enable_x64(False):
            keys = jax.random.split(jax.random.key(seed), count)
            return {name: np.asarray(v, float) for name, v in compiled(jax.vmap(one))(keys, params).items()}

    def _value(self, action: jax.Array) -> jax.Array:
        space = self.task.actions
        if isinstance(space, Choice):
            return jnp.asarray(space.codes)[action]
        if isinstance(space, Integer | Binary):
            return action + int(space.low)
        return action[0] if isinstance(space, Real) else action


class AcrossThePrior:
    """PPO's environment: each episode has a new person from the prior, whose parameters the policy sees."""

    def __init__(self, episodes: Episodes, people: Params, count: int, inputs: Callable[..., jax.Array]) -> None:
        self.episodes = episodes
        self.actions = episodes.actions
        self.discount = episodes.task.discount
        self._people = {name: jnp.asarray(values, jnp.float32) for name, values in people.items()}
        self._count = count
        self._inputs = inputs

    def reset(self, key: jax.Array) -> Episode:
        """A new person, design and episode. People are drawn beforehand, as some priors are slow to sample."""
        person_key, design_key, start_key = jax.random.split(key, 3)
        person = jax.random.randint(person_key, (), 0, self._count)
        params = {name: values[person] for name, values in self._people.items()}
        return self.episodes.start(start_key, params, sample_design(self.episodes.declared.designs, design_key))

    def observe(self, state: Episode) -> jax.Array:
        """The observation with the person's parameters."""
        return self._inputs(self.episodes.observe(state), state.params)

    def step(
        self, key: jax.Array, state: Episode, action: jax.Array
    ) -> tuple[Episode, jax.Array, jax.Array, jax.Array]:
        """See `cogfit.learning.ppo.Environment`."""
        state, reward = self.episodes.advance(key, state, action)
        limit = state.steps >= self.episodes.task.max_steps
        terminated = state.done | (limit & self.episodes.task.deadline)
        return state, reward, terminated, limit & ~terminated
