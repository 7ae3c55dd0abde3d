"""`Mdp`: a tabular, fully observed task, solved exactly for each parameter set."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from numpyro.distributions import Distribution

from cogfit.errors import ModelError, listed, suggestion, whole_number
from cogfit.model.compiled import Model, State
from cogfit.model.priors import Params, Priors
from cogfit.model.spaces import Choice, Integer
from cogfit.model.tracing import explained
from cogfit.rational import planning
from cogfit.rational.paths import MOST_ENTRIES, Paths
from cogfit.rational.totals import Counters, Total, space_of

if TYPE_CHECKING:
    from cogfit.rational.pomdp import Pomdp

LIMIT = "limit"
EXAMPLES = 32
"""At so many draws from the prior, a function of the parameters is tried beforehand."""


class Solution(NamedTuple):
    """An MDP solved at one parameter set.

    Attributes:
        values: each state's optimal value, shaped (states,).
        policy: the chance of each action, with ties shared and with any noise, shaped (states, actions).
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
        totals: more outcomes, which add up along the path: a `Total`, or just its amounts, for each name.
        temperature: for a softmax (Boltzmann-rational) person, who takes an action with a chance in proportion to
            exp(its optimal value / temperature). It is a number, a parameter's name or a function of the parameters.
        lapse: the chance, given likewise, that the person takes a random action instead.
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
        totals: Mapping[str, Any] | None = None,
        temperature: Any = None,
        lapse: Any = None,
    ) -> None:
        if not 0 < discount < 1:
            raise ModelError(f"Value iteration needs a discount above 0 and below 1, not {discount!r}.")
        self.transitions, self.rewards, self.discount = transitions, rewards, discount
        self.temperature, self.lapse = temperature, lapse
        self.max_steps = whole_number("max_steps", max_steps, 1, 100_000)
        self.priors, self.fixed = Priors(priors), dict(fixed or {})
        named = terminals if isinstance(terminals, Mapping) else {str(state): state for state in terminals}
        self.terminals = np.array(list(named.values()), int)
        self.designs = {"start": Choice([int(state) for state in starts], probabilities=start_probabilities)}
        self.outcomes: dict[str, Any] = {"length": Integer(1, max_steps, "steps"), "end": Choice([*named, LIMIT])}

        (example,) = self._examples(1)
        with jax.enable_x64(True):
            chances = np.asarray(_evaluated("transitions", transitions, example))
            self._shape = chances.shape
            self._check(chances, np.asarray(_evaluated("rewards", rewards, example)), successors, list(starts))
        self.states, self.actions, width = chances.shape
        # A table that never changes shows which states can follow which, and the rest need no work.
        if successors is not None or callable(transitions):
            self._kept = np.broadcast_to(np.arange(width), (self.states, width))
        else:
            reachable = chances.max(axis=1) > 0
            self._kept = np.argsort(~reachable, axis=1, kind="stable")[:, : reachable.sum(axis=1).max()]
        self.successors = self._kept if successors is None else np.asarray(successors, int)
        self.possible = np.ones((self.states, self.actions, self._kept.shape[1]), bool)
        if not callable(transitions):
            self._chances = np.take_along_axis(chances, self._kept[:, None, :], axis=2)
            self.possible = self._chances > 0
        self.possible[self.terminals] = False
        with jax.enable_x64(True):
            self._check_noise()
            self._with_totals(totals or {})

    def tables(self, params: Params) -> tuple[jax.Array, jax.Array]:
        """Return the chance and the reward of each move, both shaped (states, actions, successors)."""
        changing = callable(self.transitions)
        chances = _evaluated("transitions", self.transitions if changing else self._chances, params)
        return chances, self.each_move("rewards", self.rewards, params)

    def each_move(self, role: str, table: Any, params: Params) -> jax.Array:
        """Return rewards or a total's amounts, however they were given, shaped (states, actions, successors)."""
        values = _evaluated(role, table, params)
        if values.ndim == 1:
            values = values[self.successors][:, None, :]
        elif values.ndim == 2:
            values = values[:, :, None]
        else:
            values = jnp.take_along_axis(values, self._kept[:, None, :], axis=2)
        return jnp.broadcast_to(values, self.possible.shape)

    def solve(self, params: Params) -> Solution:
        """Return the optimal values and the person's behaviour at one parameter set, as a pure function."""
        params = {**self.fixed, **params}
        chances, rewards = self.tables(params)
        ongoing = ~np.isin(np.arange(self.states), self.terminals)
        values, action_values, policy = planning.optimal(chances, rewards, self.successors, ongoing, self.discount)
        if self.temperature is not None:
            policy = jax.nn.softmax(action_values / _setting("temperature", self.temperature, params), axis=1)
        if self.lapse is not None:
            lapse = _setting("lapse", self.lapse, params)
            policy = (1 - lapse) * policy + lapse / self.actions
        moves = (policy[:, :, None] * chances).sum(axis=1)
        return Solution(values, policy, moves, planning.endings(moves, self.successors, self.terminals, self.max_steps))

    def model(self, *, recorded: Sequence[str] | None = None, **declared: Any) -> Model:
        """Return the model of the person, seen only by each episode's `start` and its summaries.

        `recorded` names the outcomes that the data have, from `length`, `end` and the totals. By default it is all of
        them. `end` is a terminal state's name, or `limit`. Other arguments go to `Model`.
        """
        wanted = (
            list(self.outcomes) if recorded is None else [recorded] if isinstance(recorded, str) else list(recorded)
        )
        if not wanted or set(wanted) - set(self.outcomes):
            raise ModelError(f"recorded takes some of {listed(self.outcomes)}, not {recorded!r}.")
        outcomes = {name: space for name, space in self.outcomes.items() if name in wanted}
        paths = Paths(self, list(outcomes))
        return Model(
            paths.simulate,
            priors=self.priors,
            fixed=self.fixed,
            designs=self.designs,
            outcomes=outcomes,
            log_likelihood=paths.log_likelihood,
            state=State(paths.prepare),
            **{"name": "mdp", **declared},
        )

    def as_pomdp(self) -> "Pomdp":
        """Return the same task for PPO, with no totals or noise. Its policy can then be checked against `solve`."""
        from cogfit.rational.pomdp import Pomdp  # PPO is slow to import, and planning does not need it.

        def step(key: jax.Array, state: Any, action: jax.Array, params: Params, design: Params) -> Any:
            chances, rewards = self.tables(params)
            which = planning.draw(key, chances[state[0], action])
            place = jnp.asarray(self.successors)[state[0], which]
            return (place, state[1] + 1), rewards[state[0], action, which], jnp.any(place == self.terminals)

        return Pomdp(
            reset=lambda key, params, design: (design["start"], 0),
            step=step,
            observe=lambda state, params, design: jax.nn.one_hot(state[0], self.states),
            outcome=lambda state, params, design: self.ending(*state),
            actions=Integer(0, self.actions - 1),
            max_steps=self.max_steps,
            discount=self.discount,
            priors=self.priors,
            fixed=self.fixed,
            designs=self.designs,
            outcomes={name: self.outcomes[name] for name in ("length", "end")},
        )

    def ending(self, place: jax.Array, length: jax.Array) -> dict[str, jax.Array]:
        """Return the `length` and `end` of an episode that stopped in this state."""
        return {"length": length, "end": jnp.argmax(jnp.append(place == self.terminals, True))}

    def _with_totals(self, totals: Mapping[str, Any]) -> None:
        """Find each total's counters, and its space."""
        self.totals = {name: total if isinstance(total, Total) else Total(total) for name, total in totals.items()}
        self.counters: dict[str, Counters] = {}
        if taken := {"start", *self.outcomes} & set(totals):
            raise ModelError(f"A total cannot be called {listed(sorted(taken))}, which every Mdp has already.")
        for name, total in self.totals.items():
            people = self._examples(EXAMPLES if callable(total.amounts) else 1)
            self._check_shape(f"The amounts of {name}", np.asarray(_evaluated(name, total.amounts, people[0])))
            examples = np.stack([self.each_move(name, total.amounts, person) for person in people], axis=-1)
            examples[~self.possible] = 0
            if not examples.any():
                raise ModelError(f"The amounts of {name} are 0 for every move that can be made.")
            self.counters[name] = Counters.of(examples, not callable(total.amounts), self.max_steps)
            self.outcomes[name] = space_of(total, examples, people[0])

    def _examples(self, count: int) -> list[Params]:
        drawn = self.priors.pilot(count)
        return [self.fixed | {name: values[row] for name, values in drawn.items()} for row in range(count)]

    def _check_noise(self) -> None:
        if self.temperature is None and self.lapse is None:
            return
        for person in self._examples(EXAMPLES):
            if self.temperature is not None and not 0 < _setting("temperature", self.temperature, person) < np.inf:
                raise ModelError(
                    "temperature must be above 0, throughout its prior. For a person with none, leave it out."
                )
            if self.lapse is not None and not 0 <= _setting("lapse", self.lapse, person) <= 1:
                raise ModelError("lapse must be from 0 to 1, throughout its prior.")

    def _check_shape(self, role: str, table: np.ndarray) -> None:
        allowed = [self._shape[:1], self._shape[:2], self._shape]
        if table.shape not in allowed or not np.isfinite(table).all():
            raise ModelError(f"{role} must be finite, with shape {' or '.join(map(str, allowed))}, not {table.shape}.")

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
        self._check_shape("rewards", rewards)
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


def _setting(role: str, given: Any, params: Params) -> jax.Array:
    """A number that was given as itself, as a parameter's name, or as a function of the parameters."""
    if isinstance(given, str) and given not in params:
        raise ModelError(f"{role} names {given!r}, which is not a parameter.{suggestion(given, params)}")
    value = _evaluated(role, params[given] if isinstance(given, str) else given, params)
    if value.shape:
        raise ModelError(f"{role} must be one number, but it has shape {value.shape}.")
    return value
