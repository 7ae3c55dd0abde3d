"""Playing a task that is written in JAX: for PPO across the prior, and as the trials of a model."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from cogfit.errors import ModelError
from cogfit.learning import ppo
from cogfit.model.base import BaseModel
from cogfit.model.batching import compiled_32
from cogfit.model.calling import check_outcome_names
from cogfit.model.design_rules import DesignRules
from cogfit.model.priors import Params
from cogfit.model.schedule import Columns
from cogfit.model.spaces import Sequence
from cogfit.model.tracing import explained
from cogfit.model.vectors import with_arrays, with_elements
from cogfit.rational.action_space import ActionSpace
from cogfit.rational.behaviour import Behaviour, Seen, Strategy
from cogfit.rational.playing import Played, Steps, Survey, count_of, taken

EPISODES_A_MEASUREMENT = 2048
MOST_FOLLOWED = 2_000_000


class Episode(NamedTuple):
    """An episode so far. `previous` is the last action as a network takes it, and is empty if none remembers it."""

    state: Any
    params: Params
    design: Params
    steps: jax.Array
    total: jax.Array
    done: jax.Array
    previous: jax.Array


class Turn(NamedTuple):
    """An episode with its behaviour's memory, and whether a mask has ever left no action."""

    episode: Episode
    memory: jax.Array
    stuck: jax.Array


class Episodes:
    """The `Player` of a `Pomdp`."""

    library = "jax"
    # Rounding differs between processors, and in 32 bits it now and then tips an action.
    agreement = 0.95

    def __init__(self, task: Any, declared: BaseModel) -> None:
        self.task = task
        self.declared = declared
        self.space = ActionSpace(task.actions)
        self.masked = task.action_mask is not None
        self._rules = DesignRules.of(declared)
        self._sample = compiled_32(self._batch)

    def random_design(self, key: jax.Array) -> Params:
        """Return one episode's design, among those that the task allows."""
        return self._rules.one(key)

    def watched_parts(self) -> dict[str, Any]:
        """Return what a `Snapshot` follows, which leaves out the compiled code."""
        return {"task": self.task}

    def start(self, key: jax.Array, params: Params, design: Params) -> Episode:
        """Return a new episode."""
        design = with_arrays(self.declared.vectors, design, jnp)
        with explained("reset(key, params, design)", self.task.reset):
            state = jax.tree.map(jnp.asarray, self.task.reset(key, params, design))
        previous = jnp.zeros(self.space.head.features if self.task.memory else 0, jnp.float32)
        episode = Episode(state, params, design, jnp.int32(0), jnp.zeros((), float), jnp.bool_(False), previous)
        # A state that starts as 0 and becomes a fraction must be carried in the wider type.
        later, _ = jax.eval_shape(self.advance, key, episode, jnp.zeros(self.space.head.size, float))
        return jax.tree.map(lambda value, like: jnp.asarray(value).astype(like.dtype), episode, later)

    def seen(self, episode: Episode, number: Any = 0) -> Seen:
        """Return what the person knows."""
        given = episode.state, episode.params, episode.design
        with explained("observe(state, params, design)", self.task.observe):
            parts = jax.tree.leaves(self.task.observe(*given))
            observation = jnp.concatenate([jnp.ravel(jnp.asarray(part, jnp.float32)) for part in parts])
        mask = None
        if self.masked:
            with explained("action_mask(state, params, design)", self.task.action_mask):
                mask = self.space.mask(self.task.action_mask(*given), jnp)
        return Seen(observation, episode.params, episode.previous, mask, number, episode.steps)

    def advance(self, key: jax.Array, episode: Episode, action: jax.Array) -> tuple[Episode, jax.Array]:
        """Take one action, and return the episode with the step's reward."""
        with explained("step(key, state, action, params, design) -> (state, reward, done)", self.task.step):
            state, reward, done = self.task.step(
                key, episode.state, self.space.as_declared(action), episode.params, episode.design
            )
            reward, done = jnp.asarray(reward, float).reshape(()), jnp.asarray(done, bool).reshape(())
            state = jax.tree.map(jnp.asarray, state)
        before, after = jax.tree.map(jnp.shape, episode.state), jax.tree.map(jnp.shape, state)
        if before != after:
            raise ModelError(f"step must return a state like reset's, with shapes {before}, but it returned {after}.")
        state = jax.tree.map(lambda old, new: new.astype(jnp.result_type(old, new)), episode.state, state)
        total = episode.total + self.task.discount**episode.steps * reward
        previous = self.space.head.encoded(action) if self.task.memory else episode.previous
        return episode._replace(state=state, steps=episode.steps + 1, total=total, done=done, previous=previous), reward

    def play(self, behaviour: Behaviour, key: jax.Array, params: Params, design: Params, number: Any = 0) -> Turn:
        """Return the end of a whole episode."""
        first, play_key = self._first_turn(behaviour, key, params, design)
        return jax.lax.while_loop(self._going, lambda turn: self._turn(behaviour, play_key, turn, number)[0], first)

    def survey(self, params: Params) -> Survey:
        """See `Player.survey`."""

        def observe(key: jax.Array, person: Params) -> jax.Array:
            return self.seen(self.start(key, person, self.random_design(key))).observation

        with jax.enable_x64(False):
            observation = jax.eval_shape(observe, jax.random.key(0), taken(params, 0))
        return Survey(len(observation), None, self.masked, EPISODES_A_MEASUREMENT)

    def sample(
        self, behaviour: Behaviour, params: Params, seed: int, designs: Columns | None = None, outcomes: bool = False
    ) -> Played:
        """See `Player.sample`. It runs in 32 bits, as training does."""
        played, stuck = jax.device_get(self._sample(behaviour, np.uint32(seed), params, designs))
        if stuck.any():
            raise ModelError("action_mask left no action to take, in an episode that was not done.")
        return played._replace(returns=played.returns.astype(float))

    def follow(
        self, behaviour: Behaviour, params: Params, seed: int, designs: Columns | None = None
    ) -> tuple[Played, Steps]:
        """See `Player.follow`."""
        played = self.sample(behaviour, params, seed, designs)
        length = int(played.steps.max()) + 1
        if length * count_of(params) > MOST_FOLLOWED:
            raise ModelError(f"That is over {MOST_FOLLOWED:,} steps to keep. Ask for fewer episodes.")

        def one(key: jax.Array, number: jax.Array, person: Params, design: Params) -> Any:
            first, play_key = self._first_turn(behaviour, jax.random.split(key)[1], person, design)

            def step(turn: Turn, _: None) -> tuple[Turn, Any]:
                following, record = self._turn(behaviour, play_key, turn, number)
                return following, (turn.episode.state, *record)

            return jax.lax.scan(step, first, length=length)[1]

        def everyone(params: Params, designs: Columns) -> Any:
            return jax.vmap(one)(*_keys_and_numbers(seed, params), params, designs)

        records = jax.device_get(compiled_32(everyone)(params, played.designs))
        episode, step = np.nonzero(np.arange(length) <= played.steps[:, None])
        state, observation, action, reward = jax.tree.map(lambda array: array[episode, step], records)
        last = step == played.steps[episode]
        action[last], reward[last] = np.nan, np.nan
        named = {
            ".".join(filter(None, ["state", jax.tree_util.keystr(path, simple=True, separator=".")])): values
            for path, values in jax.tree.leaves_with_path(state)
        }
        return played, Steps(episode, step, observation, action, reward, named)

    def practice(self, strategy: Strategy, settings: ppo.Ppo, seed: int) -> "CompiledPractice":
        """See `Player.practice`."""
        return CompiledPractice(self, strategy, settings, seed)

    def _first_turn(
        self, behaviour: Behaviour, key: jax.Array, params: Params, design: Params
    ) -> tuple[Turn, jax.Array]:
        start_key, play_key = jax.random.split(key)
        memory = jnp.zeros(behaviour.memory_size, jnp.float32)
        return Turn(self.start(start_key, params, design), memory, jnp.bool_(False)), play_key

    def _going(self, turn: Turn) -> jax.Array:
        return ~turn.episode.done & (turn.episode.steps < self.task.max_steps)

    def _turn(self, behaviour: Behaviour, key: jax.Array, turn: Turn, number: Any) -> tuple[Turn, Any]:
        """The next turn, with this one's observation, action and reward."""
        action_key, step_key = jax.random.split(jax.random.fold_in(key, turn.episode.steps))
        head, seen = self.space.head, self.seen(turn.episode, number)
        memory, output = behaviour.output(turn.memory, seen)
        action = head.applied(head.likeliest(output) if behaviour.decisive else head.sample(action_key, output))
        episode, reward = self.advance(step_key, turn.episode, action)
        stuck = turn.stuck | ~head.possible(seen.mask) if self.masked else turn.stuck
        return Turn(episode, memory, stuck), (seen.observation, action, reward)

    def _batch(self, behaviour: Behaviour, seed: jax.Array, params: Params, designs: Columns | None) -> Any:
        def one(key: jax.Array, number: jax.Array, person: Params, design: Params | None) -> Any:
            design_key, play_key = jax.random.split(key)
            design = self.random_design(design_key) if design is None else design
            episode, memory, stuck = self.play(behaviour, play_key, person, design, number)
            observation = self.seen(episode).observation
            observed = observation @ jnp.cos(jnp.arange(len(observation)))
            found: Any = episode.total, episode.steps, ~episode.done, observed, design, self._outcomes(episode), memory
            return Played(*found), stuck

        return jax.vmap(one)(*_keys_and_numbers(seed, params), params, designs)

    def _outcomes(self, episode: Episode) -> Params:
        spaces = self.declared.outcomes
        with explained("outcome(state, params, design)", self.task.outcome):
            answer = self.task.outcome(episode.state, episode.params, episode.design)
            outcome = with_elements(self.declared.vectors, answer, xp=jnp)
            check_outcome_names(outcome, list(spaces))
            single = [name for name, space in spaces.items() if not isinstance(space, Sequence)]
            return {name: jnp.asarray(outcome[name], float).squeeze() for name in single}


class AcrossThePrior:
    """PPO's environment: each episode has a new person, whose parameters the policy sees."""

    def __init__(self, episodes: Episodes, strategy: Strategy, people: Params) -> None:
        self.episodes, self.strategy, self.people = episodes, strategy, people
        self.actions = episodes.space.head
        self.discount = episodes.task.discount

    def reset(self, key: jax.Array) -> Episode:
        """A new person, design and episode. People are drawn beforehand, as some priors are slow to sample."""
        person_key, design_key, start_key = jax.random.split(key, 3)
        params = taken(self.people, jax.random.randint(person_key, (), 0, count_of(self.people)))
        return self.episodes.start(start_key, params, self.episodes.random_design(design_key))

    def observe(self, state: Episode) -> jax.Array:
        """The actor's inputs."""
        return self.strategy.inputs(self.episodes.seen(state))

    def step(
        self, key: jax.Array, state: Episode, action: jax.Array
    ) -> tuple[Episode, jax.Array, jax.Array, jax.Array]:
        """See `cogfit.learning.ppo.Environment`."""
        state, reward = self.episodes.advance(key, state, action)
        limit = state.steps >= self.episodes.task.max_steps
        terminated = state.done | (limit & self.episodes.task.deadline)
        return state, reward, terminated, limit & ~terminated


class CompiledPractice:
    """The `Practice` of a `Pomdp`, with rollout and update compiled together."""

    def __init__(self, episodes: Episodes, strategy: Strategy, settings: ppo.Ppo, seed: int) -> None:
        self._episodes, self._strategy, self._settings, self._seed = episodes, strategy, settings, seed
        self.begin, self.step = compiled_32(self._begin), compiled_32(self._step)

    def _begin(self, learner: ppo.Learner, people: Params) -> ppo.Learner:
        key = jax.random.split(jax.random.split(jax.random.key(self._seed))[0], 3)[2]
        episodes = ppo.first_episodes(AcrossThePrior(self._episodes, self._strategy, people), self._settings, key)
        return learner._replace(episodes=episodes, memory=jax.tree.map(jnp.zeros_like, learner.memory))

    def _step(self, learner: ppo.Learner, people: Params, iteration: int, remaining: float) -> Any:
        environment, settings = AcrossThePrior(self._episodes, self._strategy, people), self._settings
        key = jax.random.fold_in(jax.random.split(jax.random.key(self._seed))[1], iteration)
        rollout_key, shuffle_key = jax.random.split(key)
        remembers = learner.memory is not None
        (episodes, memory), rollout = ppo.collect(environment, settings, learner, rollout_key, remembers)
        learner, loss = ppo.improve(environment, settings, learner, rollout, shuffle_key, iteration, remaining)
        return learner._replace(episodes=episodes, memory=memory), loss, rollout.reward, rollout.ended


def _keys_and_numbers(seed: Any, params: Params) -> tuple[jax.Array, jax.Array]:
    count = count_of(params)
    return jax.random.split(jax.random.key(seed), count), jnp.arange(count)
