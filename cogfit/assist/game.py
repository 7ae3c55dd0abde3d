"""`Game`: two players with one reward, of whom the second is of an unknown type."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from cogfit.assist.checking import MOST_CHOICES, expect, same_kinds, traced
from cogfit.assist.sampling import many
from cogfit.errors import ModelError, whole_number
from cogfit.learning.ppo import Ppo
from cogfit.storage.checkpoint import fingerprint

MOST_STEPS, MOST_PROBED = 1000, 400
SETTINGS = Ppo(steps=2_000_000, hidden=(64, 64), entropy=0.02)

Learning = Callable[[jax.Array], Any]


@dataclass(frozen=True, eq=False)
class Partners:
    """A population of partners.

    Attributes:
        draw: `draw(key)`, a partner's type: a vector of numbers near 1 in size, such as a one-hot label.
        act: `act(key, type, observation)`, its action.
        levels: types by name, each to be scored apart. Without them, scores are over `draw`.
    """

    draw: Callable[[jax.Array], jax.Array]
    act: Callable[[jax.Array, jax.Array, jax.Array], jax.Array]
    levels: Mapping[str, Any] = field(default_factory=dict)

    @cached_property
    def size(self) -> int:
        """The length of a type."""
        return expect("partners' draw", traced("draw", self.draw, jax.random.key(0)), None, "a vector of numbers")

    @cached_property
    def sample(self) -> Callable[[int, np.random.Generator], np.ndarray]:
        """`sample(count, rng)`, that many types."""
        return many(lambda key: jnp.float32(self.draw(key)))

    def start(self, kind: jax.Array) -> Any:
        """Return a partner's memory before it has acted. These partners have none."""
        return None

    def turn(self, key: jax.Array, kind: jax.Array, observation: jax.Array, memory: Any) -> tuple[jax.Array, Learning]:
        """Return a partner's action, and the function that takes the step's reward to its next memory."""
        return self.act(key, kind, observation), lambda reward: memory


class Moment(NamedTuple):
    """A state, and `last`: the partner's and our last actions, one-hot, and the reward. They are zeros at first."""

    state: Any
    last: jax.Array
    time: jax.Array
    partner_memory: Any = None


class Episode(NamedTuple):
    """Each array has a row for every step up to the deadline, and `states` one more. `live` marks those played."""

    states: Any
    seen: jax.Array
    rewards: jax.Array
    live: jax.Array
    finished: jax.Array
    notes: Any


Player = Callable[[Any, jax.Array, Moment], tuple[Any, jax.Array, Any]]
"""From its memory, a key and a moment, to its memory, its action, and anything to be noted."""


@dataclass(frozen=True, kw_only=True, eq=False)
class Game:
    """The functions describe one episode, in JAX. Player 0 is ours and player 1 the partner.

    Attributes:
        reset: `reset(key)`, a random first state: any tree of arrays.
        observe: `observe(state, player)`, what that player sees: a vector of numbers near 1 in size.
        step: `step(key, state, ours, theirs)`, the next state, the shared reward, and whether the episode is over.
        actions: how many our player has.
        deadline: the step after which an unfinished episode is cut off.
        partner_actions: how many the partner has, if not as many.
        partners: who the partners are. Without them they come from self-play, so the two players must be alike.
        discount: the weight of the next step's value in training. Reported returns are plain sums.
        rules: players to compare with, by name: `rule(state)` gives the action.
        bounds: plans to compare with, by name: `bound(state)` gives the length and return from a first state.
        settings: how its teammates are trained, unless they are told otherwise.
        self_play: how its partners are.
        draw: `draw(axes, states)` pictures an episode on matplotlib axes. Each array has a row for each state.
    """

    reset: Callable[[jax.Array], Any]
    observe: Callable[[Any, int], jax.Array]
    step: Callable[[jax.Array, Any, jax.Array, jax.Array], tuple[Any, jax.Array, jax.Array]]
    actions: int
    deadline: int
    partner_actions: int | None = None
    partners: Partners | None = None
    discount: float = 0.97
    rules: Mapping[str, Callable[[Any], jax.Array]] = field(default_factory=dict)
    bounds: Mapping[str, Callable[[Any], tuple[jax.Array, jax.Array]]] = field(default_factory=dict)
    settings: Ppo = SETTINGS
    self_play: Ppo = SETTINGS
    draw: Callable[[Any, Any], None] | None = None
    name: str = "game"

    def __post_init__(self) -> None:
        whole_number("actions", self.actions, 2, MOST_CHOICES)
        whole_number("partner_actions", self.theirs, 1, MOST_CHOICES)
        whole_number("deadline", self.deadline, 1, MOST_STEPS)
        if not 0 <= self.discount <= 1:
            raise ModelError(f"The discount must be from 0 to 1, not {self.discount!r}.")
        key, code = jax.random.key(0), np.int32(0)
        state = traced("reset", self.reset, key)
        views = [traced("observe", lambda it, who=who: self.observe(it, who), state) for who in (0, 1)]
        sizes = {expect("observe", view, None, "a vector of numbers") for view in views}
        result = traced("step", self.step, key, state, code, code)
        if not isinstance(result, tuple) or len(result) != 3:
            raise ModelError("The task's step must return three things: the state, the reward, and whether it is over.")
        if jax.tree.map(jnp.shape, result[0]) != jax.tree.map(jnp.shape, state):
            raise ModelError("The task's step must return a state with the names and shapes of reset's.")
        same_kinds("step", state, result[0])
        expect("step", result[1], (), "one reward")
        expect("step", result[2], (), "one truth value")
        for name, rule in self.rules.items():
            expect(f"rule {name!r}", traced(f"rule {name!r}", rule, state), (), "one action")
        for name, bound in self.bounds.items():
            pair = traced(f"bound {name!r}", lambda it, bound=bound: jnp.array(bound(it)), state)
            expect(f"bound {name!r}", pair, (2,), "a length and a return")
        if self.partners is None and (len(sizes) > 1 or self.theirs != self.actions):
            raise ModelError("Self-play needs two players with like observations and actions. Give partners=.")
        if self.partners is not None:
            action = traced("partners' act", self.partners.act, key, np.zeros(self.partners.size, "f"), views[1])
            expect("partners' act", action, (), "one action")
            for name, kind in self.partners.levels.items():
                if np.shape(kind) != (self.partners.size,):
                    raise ModelError(f"The level {name!r} must be a list of {self.partners.size}, as a drawn type is.")

    @property
    def theirs(self) -> int:
        """How many actions the partner has."""
        return self.actions if self.partner_actions is None else self.partner_actions

    @cached_property
    def features(self) -> int:
        """The length of our player's observation."""
        return int(traced("observe", lambda key: self.observe(self.reset(key), 0), jax.random.key(0)).size)

    @property
    def inputs(self) -> int:
        """The length of `seen`."""
        return self.features + self.actions + self.theirs + 1

    def begin(self, key: jax.Array, partner_memory: Any = None) -> Moment:
        """Return an episode's first moment."""
        nothing_yet = jnp.zeros(self.inputs - self.features, jnp.float32)
        return Moment(self.reset(key), nothing_yet, jnp.int32(0), partner_memory)

    def last(self, ours: jax.Array, theirs: jax.Array, reward: jax.Array) -> jax.Array:
        """Return a moment's `last`."""
        return jnp.append(jnp.append(jax.nn.one_hot(theirs, self.theirs), jax.nn.one_hot(ours, self.actions)), reward)

    def seen(self, moment: Moment) -> jax.Array:
        """Return all that our player learns at a step."""
        return jnp.concatenate([self.observe(moment.state, 0), moment.last])

    def advance(self, key: jax.Array, moment: Moment, ours: jax.Array, theirs: jax.Array) -> tuple[Any, ...]:
        """Return the next moment, the reward, and whether the episode finished or was cut off."""
        state, reward, over = self.step(key, moment.state, ours, theirs)
        state = jax.tree.map(lambda new, old: jnp.asarray(new, jnp.result_type(old)), state, moment.state)
        reward, over, time = jnp.float32(reward), jnp.bool(over), moment.time + 1
        return Moment(state, self.last(ours, theirs, reward), time), reward, over, ~over & (time >= self.deadline)

    def meet(self, key: jax.Array, moment: Moment, ours: jax.Array, partners: Partners, kind: jax.Array) -> Any:
        """Return what `advance` does, with a partner of this type."""
        act_key, step_key = jax.random.split(key)
        theirs, learn = partners.turn(act_key, kind, self.observe(moment.state, 1), moment.partner_memory)
        after, reward, *ending = self.advance(step_key, moment, ours, theirs)
        return after._replace(partner_memory=learn(reward)), reward, *ending

    def play(self, key: jax.Array, player: Player, memory: Any, partners: Partners, kind: jax.Array) -> Episode:
        """Return one episode. Its first state is `reset(key)`, whoever plays."""

        def step(carried: Any, key: jax.Array) -> tuple[Any, Episode]:
            (moment, memory, over), (own_key, their_key) = carried, jax.random.split(key)
            memory, ours, notes = player(memory, own_key, moment)
            after, reward, finished, _ = self.meet(their_key, moment, ours, partners, kind)
            after = jax.tree.map(lambda old, new: jnp.where(over, old, new), moment, after)
            record = Episode(after.state, self.seen(moment), jnp.where(over, 0, reward), ~over, over | finished, notes)
            return (after, memory, over | finished), record

        keys = jax.random.split(jax.random.fold_in(key, 2**20), self.deadline)
        first = self.begin(key, partners.start(kind))
        episode = jax.lax.scan(step, (first, memory, jnp.array(False)), keys)[1]
        states = jax.tree.map(lambda it, rest: jnp.insert(rest, 0, it, axis=0), first.state, episode.states)
        return episode._replace(states=states)

    def somewhere(self, key: jax.Array) -> Any:
        """Return a state of random play."""
        played = self._at_random(key, self._anyone, jnp.zeros(1))
        step = jax.random.randint(jax.random.fold_in(key, 1), (), 0, played.live.sum())
        return jax.tree.map(lambda it: it[step], played.states)

    @property
    def _anyone(self) -> Partners:
        return Partners(lambda _: jnp.zeros(1), lambda key, *_: jax.random.randint(key, (), 0, self.theirs))

    def _at_random(self, key: jax.Array, partners: Partners, kind: jax.Array) -> Episode:
        """Its notes are what each rule would have done."""

        def player(memory: None, key: jax.Array, moment: Moment) -> Any:
            ruled = {name: rule(moment.state) for name, rule in self.rules.items()}
            return None, jax.random.randint(key, (), 0, self.actions), ruled

        return self.play(key, player, None, partners, kind)

    def probe(self, state: Any) -> jax.Array:
        """Return numbers by which a saved policy knows its game again."""

        def after(ours: jax.Array, theirs: jax.Array) -> jax.Array:
            moved, reward, _ = self.step(jax.random.key(0), state, ours, theirs)
            return jnp.append(self.observe(moved, 0), reward)

        pairs = np.indices((self.actions, self.theirs)).reshape(2, -1)
        pairs = pairs[:, np.linspace(0, pairs.shape[1] - 1, min(pairs.shape[1], MOST_PROBED)).astype(int)]
        results = jax.vmap(after)(*pairs)
        return jnp.concatenate([self.observe(state, 0), results[:, -1], results[:, :-1].sum(axis=0)])

    @cached_property
    def identity(self) -> str:
        """A fingerprint that changes with the game, from episodes of random play."""
        return self.identity_with(self.partners)

    def identity_with(self, partners: Partners | None) -> str:
        """Return `identity` with other partners. None are partners who act at random."""
        partners = partners or self._anyone

        def episode(key: jax.Array, kind: jax.Array) -> Any:
            played, planned = self._at_random(key, partners, kind), self.reset(key)
            bounds = {name: jnp.array(bound(planned)) for name, bound in self.bounds.items()}
            return played.seen, played.rewards, played.live, played.notes, kind, bounds

        rng = np.random.default_rng(0)
        found = many(episode)(64, rng, partners.sample(64, rng))
        if not all(np.isfinite(part).all() for part in (found[0][found[2]], found[1], found[4])):
            raise ModelError("The game gave an observation, a reward or a type that is NaN or infinite.")
        chosen = found[0][:, 1:, self.features : self.features + self.theirs].sum(axis=-1)
        if (chosen[found[2][:, 1:]] != 1).any():
            raise ModelError(f"A partner's action must be a whole number from 0 to {self.theirs - 1}.")
        for name, actions in found[3].items():
            if not np.isin(actions, range(self.actions)).all():
                raise ModelError(f"The rule {name!r} must give a whole number from 0 to {self.actions - 1}.")
        return fingerprint(found, self.discount, {name: np.asarray(it) for name, it in partners.levels.items()})

    @property
    def declared(self) -> dict[str, Any]:
        """What else a saved policy relies on."""
        return {"the number of actions": self.actions, "the partner's number of actions": self.theirs}
