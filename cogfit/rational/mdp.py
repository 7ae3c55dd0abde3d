"""`Mdp`: a tabular, fully observed task, solved exactly for each parameter set."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from numpyro.distributions import Distribution

from cogfit.errors import ModelError, listed, whole_number
from cogfit.model.compiled import Model, State
from cogfit.model.priors import Params, Priors
from cogfit.model.spaces import Choice, Integer
from cogfit.model.tracing import explained
from cogfit.rational import planning

if TYPE_CHECKING:
    from cogfit.rational.pomdp import Pomdp

LIMIT = "limit"
MOST_ENTRIES = 20_000_000


class Solution(NamedTuple):
    """An MDP solved at one parameter set.

    Attributes:
        values: each state's optimal value, shaped (states,).
        policy: the chance of each action, with ties shared, shaped (states, actions).
        moves: the chance of each successor under that policy, shaped (states, successors).
        endings: the chance of each length and end from each state, shaped (max_steps, ends, states).
    """

    values: jax.Array
    policy: jax.Array
    moves: jax.Array
    endings: jax.Array


class Mdp:
    """A task with numbered states and actions, in which the person always knows the state.

    Args:
        transitions: the chance of each next state, shaped (states, actions, states): an array, or a
            JAX function of the parameters that returns one.
        rewards: an array or a function likewise, shaped (states,) for a reward on arrival, (states,
            actions), or like `transitions`.
        starts: the states that an episode may start in.
        terminals: the states that end an episode, as a list, or a dict from names to states.
        max_steps: the episode is cut off here. The person plans as if it were not.
        discount: the weight of the next step's value, below 1.
        priors, fixed: as for `Model`.
        start_probabilities: for random designs. Uniform by default.
        successors: for a large task, the few states that each can lead to, shaped (states, successors).
            The last axis of `transitions` then follows this list.
    """

    def __init__(
        self,
        *,
        transitions: Any,
        rewards: Any,
        starts: Sequence[int],
        terminals: Sequence[int] | Mapping[str, int],
        max_steps: int,
        priors: Mapping[str, Distribution],
        discount: float = 0.99,
        fixed: Mapping[str, Any] | None = None,
        start_probabilities: Sequence[float] | None = None,
        successors: Any = None,
    ) -> None:
        if not 0 < discount < 1:
            raise ModelError(f"Value iteration needs a discount above 0 and below 1, not {discount!r}.")
        self.transitions, self.rewards, self.discount = transitions, rewards, discount
        self.max_steps = whole_number("max_steps", max_steps, 1, 100_000)
        self.priors, self.fixed = Priors(priors), dict(fixed or {})
        named = terminals if isinstance(terminals, Mapping) else {str(state): state for state in terminals}
        self.terminals = np.array(list(named.values()), int)
        self.designs = {"start": Choice([int(state) for state in starts], probabilities=start_probabilities)}
        self.outcomes: dict[str, Any] = {"length": Integer(1, max_steps, "steps"), "end": Choice([*named, LIMIT])}

        drawn = self.priors.pilot(1)
        example = self.fixed | {name: values[0] for name, values in drawn.items()}
        with jax.enable_x64(True):
            chances = np.asarray(_evaluated("transitions", transitions, example))
            self._check(chances, np.asarray(_evaluated("rewards", rewards, example)), successors, list(starts))
        self.states, self.actions, width = chances.shape
        # A table that never changes shows which states can follow which, and the rest need no work.
        if successors is not None or callable(transitions):
            self._kept = np.broadcast_to(np.arange(width), (self.states, width))
        else:
            reachable = chances.max(axis=1) > 0
            self._kept = np.argsort(~reachable, axis=1, kind="stable")[:, : reachable.sum(axis=1).max()]
        self.successors = self._kept if successors is None else np.asarray(successors, int)
        if not callable(transitions):
            self._chances = np.take_along_axis(chances, self._kept[:, None, :], axis=2)

    def tables(self, params: Params) -> tuple[jax.Array, jax.Array]:
        """Return the chance and the reward of each move, both shaped (states, actions, successors)."""
        changing = callable(self.transitions)
        chances = _evaluated("transitions", self.transitions if changing else self._chances, params)
        rewards = _evaluated("rewards", self.rewards, params)
        if rewards.ndim == 1:
            rewards = rewards[self.successors][:, None, :]
        elif rewards.ndim == 2:
            rewards = rewards[:, :, None]
        else:
            rewards = jnp.take_along_axis(rewards, self._kept[:, None, :], axis=2)
        return chances, jnp.broadcast_to(rewards, chances.shape)

    def solve(self, params: Params) -> Solution:
        """Return the optimal behaviour at one parameter set, as a pure function."""
        chances, rewards = self.tables({**self.fixed, **params})
        ongoing = ~np.isin(np.arange(self.states), self.terminals)
        values, policy = planning.optimal(chances, rewards, self.successors, ongoing, self.discount)
        moves = (policy[:, :, None] * chances).sum(axis=1)
        return Solution(values, policy, moves, planning.endings(moves, self.successors, self.terminals, self.max_steps))

    def model(self, **declared: Any) -> Model:
        """Return the model of an optimal person, seen only by each episode's `start`, `length` and `end`.

        `end` is a terminal state's name, or `limit`. Other arguments go to `Model`.
        """
        return Model(
            self._simulate,
            priors=self.priors,
            fixed=self.fixed,
            designs=self.designs,
            outcomes=self.outcomes,
            log_likelihood=self._log_likelihood,
            state=State(self.solve),
            **{"name": "mdp", **declared},
        )

    def as_pomdp(self) -> "Pomdp":
        """Return the same task for PPO, whose policy can then be checked against `solve`."""
        from cogfit.rational.pomdp import Pomdp  # PPO is slow to import, and planning does not need it.

        def step(key: jax.Array, state: Any, action: jax.Array, params: Params, design: Params) -> Any:
            chances, rewards = self.tables(params)
            which = _draw(key, chances[state[0], action])
            place = jnp.asarray(self.successors)[state[0], which]
            return (place, state[1] + 1), rewards[state[0], action, which], jnp.any(place == self.terminals)

        return Pomdp(
            reset=lambda key, params, design: (design["start"], 0),
            step=step,
            observe=lambda state, params, design: jax.nn.one_hot(state[0], self.states),
            outcome=lambda state, params, design: self._outcome(*state),
            actions=Integer(0, self.actions - 1),
            max_steps=self.max_steps,
            discount=self.discount,
            priors=self.priors,
            fixed=self.fixed,
            designs=self.designs,
            outcomes=self.outcomes,
        )

    def _simulate(self, key: jax.Array, params: Params, design: Params, solution: Solution) -> dict[str, jax.Array]:
        def going(state: tuple[jax.Array, jax.Array]) -> jax.Array:
            return jnp.all(state[0] != self.terminals) & (state[1] < self.max_steps)

        def move(state: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
            place, length = state
            which = _draw(jax.random.fold_in(key, length), solution.moves[place])
            return jnp.asarray(self.successors)[place, which], length + 1

        outcome = self._outcome(*jax.lax.while_loop(going, move, (design["start"], jnp.zeros((), int))))
        return outcome | {"length": jnp.where(jnp.isfinite(solution.values).all(), outcome["length"], jnp.nan)}

    def _outcome(self, place: jax.Array, length: jax.Array) -> dict[str, jax.Array]:
        return {"length": length, "end": jnp.argmax(jnp.append(place == self.terminals, True))}

    def _log_likelihood(self, outcome: Params, params: Params, design: Params, solution: Solution) -> jax.Array:
        return jnp.log(solution.endings[outcome["length"] - 1, outcome["end"], design["start"]])

    def _check(self, chances: np.ndarray, rewards: np.ndarray, successors: Any, starts: list[int]) -> None:
        states = len(chances) if chances.ndim else 0
        width = states if successors is None else np.shape(successors)[-1]
        if (
            chances.ndim != 3
            or chances.shape[2] != width
            or (successors is not None and np.shape(successors) != (states, width))
        ):
            last = "states" if successors is None else "successors"
            raise ModelError(f"transitions must be shaped (states, actions, {last}), not {chances.shape}.")
        if max(chances.size, states * self.max_steps * (len(self.terminals) + 1)) > MOST_ENTRIES:
            raise ModelError(
                f"This MDP's tables would pass {MOST_ENTRIES:,} entries. List each state's successors=, lower "
                "max_steps, or write the task as a Pomdp."
            )
        allowed = [chances.shape[:1], chances.shape[:2], chances.shape]
        if rewards.shape not in allowed or not np.isfinite(rewards).all():
            raise ModelError(
                f"rewards must be finite, with shape {' or '.join(map(str, allowed))}, not {rewards.shape}."
            )
        for role, named in (("starts", starts), ("terminals", self.terminals), ("successors", successors)):
            if named is not None and not np.isin(named, np.arange(states)).all():
                raise ModelError(f"{role} must be state numbers from 0 to {states - 1}.")
        if len(set(self.terminals)) < len(self.terminals) or set(starts) & set(self.terminals):
            raise ModelError(
                f"The terminals ({listed(self.terminals)}) must differ from each other and from the starts."
            )
        wrong = ~np.isclose(chances.sum(axis=2), 1, atol=1e-5) | (chances < 0).any(axis=2)
        wrong[self.terminals] = False
        if wrong.any():
            state, action = np.argwhere(wrong)[0]
            raise ModelError(
                f"transitions[{state}, {action}] must be probabilities that sum to 1, but they sum to "
                f"{chances[state, action].sum():g} and the lowest is {chances[state, action].min():g}."
            )


def _evaluated(role: str, table: Any, params: Params) -> jax.Array:
    with explained(f"{role}(params)", table):
        return jnp.asarray(table(params) if callable(table) else table, float)


def _draw(key: jax.Array, chances: jax.Array) -> jax.Array:
    cumulative = jnp.cumsum(chances)
    return jnp.sum(jax.random.uniform(key, dtype=cumulative.dtype) * cumulative[-1] >= cumulative[:-1])
