"""A network running sessions: many at once in training, and one at a time when deployed, by the same functions.

The last axis of every array counts people.
"""

from abc import ABC, abstractmethod
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from cogfit.design.coding import Action, Coding, Odds, Used
from cogfit.design.policy import CompiledPolicy
from cogfit.learning.networks import from_arrays, to_arrays
from cogfit.model.batching import compiled_32
from cogfit.model.priors import Params
from cogfit.model.spaces import sample_design
from cogfit.simulation.stepping import Stepper
from cogfit.storage.archive import Arrays
from cogfit.storage.trained import check_output


class Player(ABC):
    """The fixed facts about a network that chooses designs, and its pure functions of the weights.

    Attributes:
        adaptive: False if it sees only the trial number.
        noisy: for each design that is a number, 1 if it is sampled and 0 if it is the mean.
    """

    def __init__(self, coding: Coding, trials: int, adaptive: bool) -> None:
        self.coding, self.trials, self.adaptive = coding, trials, adaptive
        self.noisy = np.ones((len(coding.numbers), 1), np.float32)

    @abstractmethod
    def weights(self, rng: np.random.Generator) -> Any:
        """Untrained weights."""

    @abstractmethod
    def begin(self, weights: Any, people: int) -> Any:
        """The memory before any trial."""

    @abstractmethod
    def decide(self, weights: Any, memory: Any, used: Used, trial: jax.Array, luck: "Luck") -> tuple[Odds, Any]:
        """The odds of the next design, and anything that the loss needs."""

    @abstractmethod
    def absorb(self, weights: Any, memory: Any, features: jax.Array) -> Any:
        """The memory after a trial."""

    def taken(self, odds: Odds, luck: "Luck") -> Action:
        """An action drawn from its odds."""
        return odds.sample(luck.numbers, luck.lists)

    def responding(self, tree: Any) -> Any:
        """What the simulator is given. No gradient passes through it, unless a player lets it."""
        return jax.lax.stop_gradient(tree)

    def luck(self, key: jax.Array, *shape: int) -> "Luck":
        """Random numbers for trials of people, in this shape. Drawing many at once is faster."""
        size, numbers = self.coding.model.priors.size, len(self.coding.numbers)
        first, second = jax.random.split(key)
        normals = jax.random.normal(first, (*shape[:-1], size + numbers, shape[-1]))
        uniforms = jax.random.uniform(second, (*shape[:-1], 2 + len(self.coding.lists), shape[-1]))
        return Luck(
            uniforms[..., :2, :], normals[..., :size, :], normals[..., size:, :] * self.noisy, uniforms[..., 2:, :]
        )

    def fingerprint(self, weights: Any) -> np.ndarray:
        """What the network makes of a fixed trial, to show after loading that it is still the same network."""

        def output(weights: Any) -> jax.Array:
            memory = self.absorb(weights, self.begin(weights, 1), jnp.cos(jnp.arange(self.coding.size))[:, None])
            luck = jax.tree.map(jnp.zeros_like, self.luck(jax.random.key(0), 1))
            decision = self.decide(weights, memory, self.coding.unused(1), jnp.array(0), luck)[0]
            return jnp.concatenate([leaf.ravel().astype(float) for leaf in jax.tree.leaves((memory, decision))])

        return np.asarray(compiled_32(output)(weights))


class Luck(NamedTuple):
    """Two uniform numbers and a normal point for the player's own use, and what it takes to sample an action."""

    uniforms: jax.Array
    point: jax.Array
    numbers: jax.Array
    lists: jax.Array


class Mode(NamedTuple):
    """How a batch of sessions is run, and who is shown designs other than the player's.

    Attributes:
        random: the share of people who get random designs.
        disturbed: the share whose designs are now and then pulled toward a random one.
        linear: whether the player may learn only a linear rule.
        forced: whether everyone gets `table`, whose last axis counts trials.
    """

    random: Any
    disturbed: Any
    linear: Any
    forced: Any
    table: Action


class Step(NamedTuple):
    """One trial. `obeyed` says who was shown the action chosen, and `valid` whose simulation worked."""

    record: Any
    action: Action
    design: Params
    outcome: Params
    obeyed: jax.Array
    valid: jax.Array


def play(player: Player, weights: Any, key: jax.Array, params: Params, mode: Mode) -> tuple[Step, Any]:
    """Each trial of a session for each parameter set, and what the player would record on one more."""
    coding, stepper, people = player.coding, Stepper(player.coding.model), len(next(iter(params.values())))
    luck_key, pull_key, stock_key, run_key = jax.random.split(key, 4)
    luck, place = player.luck(luck_key, player.trials, people), (jnp.arange(people) + 0.5) / people
    pulls = jnp.maximum(jax.random.uniform(pull_key, (player.trials, people), minval=-1.0), 0.0) ** 3
    pulls = jnp.where(place < mode.random, 1.0, jnp.where(place > 1 - mode.disturbed, pulls, 0.0))
    # One random design is drawn for each person, and passed along to the next on each trial.
    stock = coding.action(jax.vmap(partial(sample_design, coding.model.designs))(jax.random.split(stock_key, people)))

    def trial(carry: Any, row: Any) -> tuple[Any, Step]:
        (person, memory, used), (key, index, luck, pull) = carry, row
        odds, record = player.decide(weights, memory, used, index, luck)
        action = player.taken(odds, luck)
        shown = _pulled(action, jax.tree.map(lambda it: jnp.roll(it, index, axis=-1), stock), pull, used)
        if not player.adaptive:
            shown = jax.tree.map(lambda row, it: jnp.where(mode.forced, row[..., index, None], it), mode.table, shown)
        design = coding.design(shown)
        outcome, valid = jax.vmap(stepper.respond)(jax.random.split(key, people), *player.responding((person, design)))
        memory = player.absorb(weights, memory, coding.features(design, outcome))
        following = jax.vmap(stepper.advance)(person, design, outcome), memory, coding.spend(used, design)
        return following, Step(record, action, design, outcome, pull == 0, valid)

    first = jax.vmap(stepper.start)(params), player.begin(weights, people), coding.unused(people)
    rows = jax.random.split(run_key, player.trials), jnp.arange(player.trials), luck, pulls
    (_, memory, used), steps = jax.lax.scan(trial, first, rows)
    return steps, player.decide(weights, memory, used, jnp.array(player.trials), jax.tree.map(lambda it: it[0], luck))[
        1
    ]


def average(values: jax.Array, where: jax.Array) -> jax.Array:
    """The mean of the values that count."""
    return jnp.where(where, values, 0.0).sum() / jnp.maximum(jnp.broadcast_to(where, values.shape).sum(), 1)


def _pulled(action: Action, other: Action, pull: jax.Array, used: Used) -> Action:
    positions = {}
    for name, position in other.positions.items():
        spent = jnp.take_along_axis(used[name], position[None], axis=0)[0] if name in used else False
        positions[name] = jnp.where((pull > 0.3) & jnp.logical_not(spent), position, action.positions[name])
    return Action(action.numbers + pull * (other.numbers - action.numbers), positions)


class NetworkPolicy(CompiledPolicy):
    """A trained player. It samples its designs exactly as it did in training."""

    bounded = True

    def __init__(self, player: Player, weights: Any) -> None:
        super().__init__(player.coding.model, player.trials)
        self.player, self.weights = self.network = player, weights
        self.adaptive = player.adaptive

    def begin(self, key: jax.Array) -> Any:
        """See `CompiledPolicy`."""
        return self.player.begin(self.weights, 1), self.player.coding.unused(1)

    def choose(self, key: jax.Array, memory: Any, trial: jax.Array) -> Params:
        """See `CompiledPolicy`."""
        luck = self.player.luck(key, 1)
        odds, _ = self.player.decide(self.weights, memory[0], memory[1], trial, luck)
        design = self.player.coding.design(self.player.taken(odds, luck))
        return {name: codes[0] for name, codes in design.items()}

    def absorb(self, key: jax.Array, memory: Any, design: Params, outcome: Params, seen: jax.Array) -> Any:
        """See `CompiledPolicy`. The network never hears of a lost trial, but its item is spent."""
        coding = self.player.coding
        design, outcome = jax.tree.map(lambda code: code[None], (design, outcome))
        updated = self.player.absorb(self.weights, memory[0], coding.features(design, outcome))
        return jax.tree.map(lambda new, old: jnp.where(seen, new, old), updated, memory[0]), coding.spend(
            memory[1], design
        )

    def arrays(self) -> Arrays:
        """See `Policy`."""
        return weights_as_arrays(self.player, self.weights)


def weights_as_arrays(player: Player, weights: Any) -> Arrays:
    """A player's weights and scaling."""
    return to_arrays(weights) | {"scaling": np.array(list(player.coding.scaling.values()))}


def weights_from_arrays(player: Player, arrays: Arrays) -> Any:
    """The inverse of `weights_as_arrays`, checked against the stored output."""
    weights = from_arrays(player.weights(np.random.default_rng(0)), arrays)
    check_output(player.fingerprint(weights), arrays["output"], tolerance=0.02)
    return weights
