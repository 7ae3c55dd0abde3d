"""`HelpTask`: an agent with a hidden goal, and a helper who watches it and then makes one choice."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from cogfit.assist.checking import expect, names, same_kinds, traced
from cogfit.assist.sampling import many
from cogfit.errors import ModelError, listed, whole_number
from cogfit.learning.actions import Discrete
from cogfit.learning.ppo import Ppo
from cogfit.storage.checkpoint import fingerprint

State = Mapping[str, jax.Array]
COLUMNS = "agent", "goal", "episode", "step", "action"
MOST_WATCHED = 200
SETTINGS = Ppo(1_000_000, (64, 64), environments=1024, horizon=1, minibatches=4, learning_rate=4e-3, entropy=0.8)


class Watched(NamedTuple):
    """Steps, shaped (episodes, steps). An action of -1 marks a step that did not happen."""

    states: State
    actions: jax.Array


class Case(NamedTuple):
    """One agent to be helped: its goal, what was seen of it elsewhere, where it is now, and what each option gives."""

    goal: jax.Array
    watched: Watched
    state: State
    payoffs: jax.Array


@dataclass(frozen=True, kw_only=True, eq=False)
class HelpTask:
    """The functions describe one episode, in JAX. Goals, actions and options reach them as positions in their lists.

    Attributes:
        reset: `reset(key)`, a random first state: a dict of single numbers, which are a trajectory table's columns.
        observe: `observe(state)`, what the helper sees: a vector of numbers near 1 in size.
        behave: `behave(state, goal)`, the unhelped agent's probability of each action.
        move: `move(key, state, action)`, the next state. Like `reset`, it cannot depend on the goal.
        payoff: `payoff(state, goal, option)`, the expected return from a first state, less the cost of the help.
        goals: the kinds of agent, all equally likely.
        actions: what the agent can do.
        options: what the helper can do.
        episodes: how many episodes the helper watches.
        steps: how many steps of each.
        settings: how its helpers are trained, unless they are told otherwise.
        draw: `draw(axes, state, goal, option)` pictures, on matplotlib axes, the episode that starts at `state`.
    """

    reset: Callable[[jax.Array], State]
    observe: Callable[[State], jax.Array]
    behave: Callable[[State, jax.Array], jax.Array]
    move: Callable[[jax.Array, State, jax.Array], State]
    payoff: Callable[[State, jax.Array, jax.Array], jax.Array]
    goals: Sequence[str]
    actions: Sequence[str]
    options: Sequence[str]
    episodes: int = 5
    steps: int = 2
    settings: Ppo = SETTINGS
    draw: Callable[[Any, dict[str, float], int, int], None] | None = None
    name: str = "task"

    def __post_init__(self) -> None:
        for part in ("goals", "actions", "options"):
            object.__setattr__(self, part, names(part, getattr(self, part)))
        whole_number("steps", self.steps, 1, MOST_WATCHED // whole_number("episodes", self.episodes, 1, MOST_WATCHED))
        key, code, state = jax.random.key(0), np.int32(0), self.first
        if not isinstance(state, Mapping) or not state or any(getattr(it, "shape", 0) != () for it in state.values()):
            raise ModelError("The task's reset must return a dict of single numbers, such as {'x': 3, 'y': 0}.")
        if taken := [name for name in state if name.casefold() in COLUMNS]:
            raise ModelError(f"A state cannot hold {listed(taken)}: a trajectory table has a column of that name.")
        expect("observe", traced("observe", self.observe, state), None, "a vector of numbers")
        chances = traced("behave", self.behave, state, code)
        expect("behave", chances, (len(self.actions),), f"{len(self.actions)} probabilities, one for each action")
        expect("payoff", traced("payoff", self.payoff, state, code, code), (), "one number")
        moved = traced("move", self.move, key, state, code)
        if not isinstance(moved, Mapping) or set(moved) != set(state):
            raise ModelError(f"The task's move must return a whole state, with {listed(state)}.")
        same_kinds("move", dict(state), dict(moved))

    @cached_property
    def first(self) -> Any:
        """The names and types of a state."""
        return traced("reset", self.reset, jax.random.key(0))

    @cached_property
    def features(self) -> int:
        """The length of an observation."""
        return int(traced("observe", self.observe, self.first).size)

    def watch(self, key: jax.Array, goal: jax.Array, episodes: int) -> Watched:
        """Return the first steps of new episodes."""

        def step(state: Any, key: jax.Array) -> tuple[Any, Watched]:
            action_key, move_key = jax.random.split(key)
            action = Discrete(len(self.actions)).sample(action_key, jnp.log(self.behave(state, goal)))
            moved = self.move(move_key, state, action)
            return {name: jnp.asarray(moved[name], it.dtype) for name, it in self.first.items()}, Watched(state, action)

        def episode(keys: jax.Array) -> Watched:
            return jax.lax.scan(step, dict(self.reset(keys[0])), keys[1:])[1]

        return jax.vmap(episode)(jax.random.split(key, (episodes, self.steps + 1)))

    def payoffs(self, state: State, goal: jax.Array) -> jax.Array:
        """Return the payoff of each option."""
        return jax.vmap(lambda it: jnp.float32(self.payoff(state, goal, it)))(jnp.arange(len(self.options)))

    def case(self, key: jax.Array) -> Case:
        """Return a new agent."""
        goal_key, watch_key, state_key = jax.random.split(key, 3)
        goal, state = jax.random.randint(goal_key, (), 0, len(self.goals)), self.reset(state_key)
        return Case(goal, self.watch(watch_key, goal, self.episodes), state, self.payoffs(state, goal))

    @cached_property
    def cases(self) -> Callable[[int, np.random.Generator], Case]:
        """`cases(count, rng)`, many new agents."""
        return many(self.case)

    def posterior(self, watched: Watched) -> jax.Array:
        """Return the exact probability of each goal."""

        def evidence(goal: jax.Array) -> jax.Array:
            chances = jax.vmap(jax.vmap(lambda state, action: self.behave(state, goal)[action]))(*watched)
            return jnp.log(jnp.where(watched.actions >= 0, chances, 1.0)).sum()

        return jax.nn.softmax(jax.vmap(evidence)(jnp.arange(len(self.goals))))

    def best_option(self, state: State, belief: jax.Array) -> jax.Array:
        """Return the option with the highest expected payoff, given each goal's probability."""
        return jnp.argmax(belief @ self._payoffs_by_goal(state))

    def _payoffs_by_goal(self, state: State) -> jax.Array:
        return jax.vmap(self.payoffs, (None, 0))(state, jnp.arange(len(self.goals)))

    def somewhere(self, key: jax.Array) -> State:
        """Return a state that an agent may be in."""
        keys = jax.random.split(key, 3)
        states = self.watch(keys[0], jax.random.randint(keys[1], (), 0, len(self.goals)), 1).states
        return jax.tree.map(lambda it: it[0, jax.random.randint(keys[2], (), 0, self.steps)], states)

    def probe(self, state: State) -> jax.Array:
        """Return numbers by which a saved helper knows its task again."""
        return jnp.concatenate([self.observe(state), self._payoffs_by_goal(state).ravel()])

    @cached_property
    def identity(self) -> str:
        """A fingerprint that changes with the task."""
        cases = self.cases(256, np.random.default_rng(0))
        tried = many(lambda _, state, goal: (self.probe(state), self.behave(state, goal)))
        probe, chances = tried(256, np.random.default_rng(0), cases.state, cases.goal)
        for name, values in (("observe", probe[:, : self.features]), ("payoff", probe)):
            if not np.isfinite(values).all():
                raise ModelError(f"The task's {name} gave NaN or infinity.")
        if not ((chances >= 0).all() and np.allclose(chances.sum(axis=1), 1, atol=1e-3)):
            raise ModelError("The task's behave must give probabilities that add up to 1 in every state.")
        return fingerprint(self.declared, cases, probe, chances)

    @property
    def declared(self) -> dict[str, Any]:
        """What else a saved helper relies on."""
        lists = {name: list(getattr(self, name)) for name in ("goals", "actions", "options")}
        return lists | {"state": sorted(self.first), "episodes": self.episodes, "steps": self.steps}
