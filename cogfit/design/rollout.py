"""A network running sessions: many at once in training, and one at a time when deployed, by the same functions.

The last axis of every array counts people.
"""

from abc import ABC, abstractmethod
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from cogfit.design.coding import Action, ActionDistribution, Coding, Used
from cogfit.design.policy import CompiledPolicy
from cogfit.learning.networks import from_arrays, to_arrays
from cogfit.model.batching import compiled_32
from cogfit.model.priors import Params
from cogfit.model.spaces import sample_design
from cogfit.simulation.stepping import Stepper
from cogfit.storage.archive import Arrays
from cogfit.storage.trained import check_output


class PolicyNetwork(ABC):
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
    def decide(
        self, weights: Any, memory: Any, used: Used, trial: jax.Array, base_noise: "BaseNoise"
    ) -> tuple[ActionDistribution, Any]:
        """The distribution of the next design, and anything that the loss needs."""

    @abstractmethod
    def update(self, weights: Any, memory: Any, features: jax.Array) -> Any:
        """The memory after a trial."""

    def taken(self, distribution: ActionDistribution, base_noise: "BaseNoise") -> Action:
        """An action drawn from its distribution."""
        return distribution.sample(base_noise.numbers, base_noise.lists)

    def responding(self, tree: Any) -> Any:
        """What the simulator is given. No gradient passes through it, unless a network lets it."""
        return jax.lax.stop_gradient(tree)

    def base_noise(self, key: jax.Array, *shape: int) -> "BaseNoise":
        """Random numbers for trials of people, in this shape. Drawing many at once is faster."""
        size, numbers = self.coding.model.priors.size, len(self.coding.numbers)
        first, second = jax.random.split(key)
        normals = jax.random.normal(first, (*shape[:-1], size + numbers, shape[-1]))
        uniforms = jax.random.uniform(second, (*shape[:-1], 2 + len(self.coding.lists), shape[-1]))
        return BaseNoise(
            uniforms[..., :2, :], normals[..., :size, :], normals[..., size:, :] * self.noisy, uniforms[..., 2:, :]
        )

    def fingerprint(self, weights: Any) -> np.ndarray:
        """What the network makes of a fixed trial, to show after loading that it is still the same network."""

        def output(weights: Any) -> jax.Array:
            memory = self.update(weights, self.begin(weights, 1), jnp.cos(jnp.arange(self.coding.size))[:, None])
            base_noise = jax.tree.map(jnp.zeros_like, self.base_noise(jax.random.key(0), 1))
            decision = self.decide(weights, memory, self.coding.unused(1), jnp.array(0), base_noise)[0]
            return jnp.concatenate([leaf.ravel().astype(float) for leaf in jax.tree.leaves((memory, decision))])

        return np.asarray(compiled_32(output)(weights))


class BaseNoise(NamedTuple):
    """Two uniform numbers and a normal point for the network's own use, and what it takes to sample an action."""

    uniforms: jax.Array
    point: jax.Array
    numbers: jax.Array
    lists: jax.Array


class Mode(NamedTuple):
    """How a batch of sessions is run, and who is shown designs other than the network's.

    Attributes:
        random: the share of people who get random designs.
        disturbed: the share whose designs are now and then pulled toward a random one.
        linear: whether the network may learn only a linear rule.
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


def play(network: PolicyNetwork, weights: Any, key: jax.Array, params: Params, mode: Mode) -> tuple[Step, Any]:
    """Each trial of a session for each parameter set, and what the network would record on one more."""
    coding, stepper, people = network.coding, Stepper(network.coding.model), len(next(iter(params.values())))
    luck_key, pull_key, stock_key, run_key = jax.random.split(key, 4)
    base_noise, place = network.base_noise(luck_key, network.trials, people), (jnp.arange(people) + 0.5) / people
    pulls = jnp.maximum(jax.random.uniform(pull_key, (network.trials, people), minval=-1.0), 0.0) ** 3
    pulls = jnp.where(place < mode.random, 1.0, jnp.where(place > 1 - mode.disturbed, pulls, 0.0))
    # One random design is drawn for each person, and passed along to the next on each trial.
    stock = coding.action(jax.vmap(partial(sample_design, coding.model.designs))(jax.random.split(stock_key, people)))

    def trial(carry: Any, row: Any) -> tuple[Any, Step]:
        (person, memory, used), (key, index, base_noise, pull) = carry, row
        distribution, record = network.decide(weights, memory, used, index, base_noise)
        action = network.taken(distribution, base_noise)
        shown = _pulled(action, jax.tree.map(lambda it: jnp.roll(it, index, axis=-1), stock), pull, used)
        if not network.adaptive:
            shown = jax.tree.map(lambda row, it: jnp.where(mode.forced, row[..., index, None], it), mode.table, shown)
        design = coding.design(shown)
        outcome, valid = jax.vmap(stepper.respond)(jax.random.split(key, people), *network.responding((person, design)))
        memory = network.update(weights, memory, coding.features(design, outcome))
        following = jax.vmap(stepper.advance)(person, design, outcome), memory, coding.spend(used, design)
        return following, Step(record, action, design, outcome, pull == 0, valid)

    first = jax.vmap(stepper.start)(params), network.begin(weights, people), coding.unused(people)
    rows = jax.random.split(run_key, network.trials), jnp.arange(network.trials), base_noise, pulls
    (_, memory, used), steps = jax.lax.scan(trial, first, rows)
    return steps, network.decide(
        weights, memory, used, jnp.array(network.trials), jax.tree.map(lambda it: it[0], base_noise)
    )[1]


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
    """A trained network. It samples its designs exactly as it did in training."""

    bounded = True

    def __init__(self, network: PolicyNetwork, weights: Any) -> None:
        super().__init__(network.coding.model, network.trials)
        self.policy_network, self.weights = self.network = network, weights
        self.adaptive = network.adaptive

    def begin(self, key: jax.Array) -> Any:
        """See `CompiledPolicy`."""
        return self.policy_network.begin(self.weights, 1), self.policy_network.coding.unused(1)

    def choose(self, key: jax.Array, memory: Any, trial: jax.Array) -> Params:
        """See `CompiledPolicy`."""
        base_noise = self.policy_network.base_noise(key, 1)
        distribution, _ = self.policy_network.decide(self.weights, memory[0], memory[1], trial, base_noise)
        design = self.policy_network.coding.design(self.policy_network.taken(distribution, base_noise))
        return {name: codes[0] for name, codes in design.items()}

    def update(self, key: jax.Array, memory: Any, design: Params, outcome: Params, seen: jax.Array) -> Any:
        """See `CompiledPolicy`. The network never hears of a lost trial, but its item is spent."""
        coding = self.policy_network.coding
        design, outcome = jax.tree.map(lambda code: code[None], (design, outcome))
        updated = self.policy_network.update(self.weights, memory[0], coding.features(design, outcome))
        return jax.tree.map(lambda new, old: jnp.where(seen, new, old), updated, memory[0]), coding.spend(
            memory[1], design
        )

    def arrays(self) -> Arrays:
        """See `Policy`."""
        return weights_as_arrays(self.policy_network, self.weights)


def weights_as_arrays(network: PolicyNetwork, weights: Any) -> Arrays:
    """A network's weights and scaling."""
    return to_arrays(weights) | {"scaling": np.array(list(network.coding.scaling.values()))}


def weights_from_arrays(network: PolicyNetwork, arrays: Arrays) -> Any:
    """The inverse of `weights_as_arrays`, checked against the stored output."""
    weights = from_arrays(network.weights(np.random.default_rng(0)), arrays)
    check_output(network.fingerprint(weights), arrays["output"], tolerance=0.02)
    return weights
