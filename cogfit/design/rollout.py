"""A network running sessions: many at once in training, and one at a time when deployed, by the same functions.

The last axis of every array counts people.
"""

from abc import ABC, abstractmethod
from functools import cached_property
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.flatten_util import ravel_pytree

from cogfit.design.coding import Action, ActionDistribution, Coding, Used
from cogfit.design.policy import CompiledPolicy
from cogfit.learning.networks import from_arrays, to_arrays
from cogfit.model.batching import compiled_32
from cogfit.model.priors import Params
from cogfit.simulation.batches import Batches
from cogfit.simulation.guesses import Guesses
from cogfit.simulation.lapses import LAPSE, people_rates
from cogfit.simulation.stepping import History, Stepper, run_trials
from cogfit.storage.archive import Arrays
from cogfit.storage.trained import check_output


class PolicyNetwork(ABC):
    """The fixed facts about a network that chooses designs, and its pure functions of the weights.

    Attributes:
        adaptive: False if it sees only the trial number.
        noisy: for each design that is a number, 1 if it is sampled and 0 if it is the mean.
        blocks: each trial's block in training, if a session has several.
        batches: how a black box is called in training.
        version: which of a method's networks this is, if its files have held more than one.
    """

    version = 1
    blocks: np.ndarray | None = None
    batches: Batches | None = None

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
        disturbed: the share whose designs are now and then moved toward a random one.
        forced: whether everyone gets `table`, whose last axis counts trials.
        lapses: the lapse rate of those people who lapse, or None if training has no such people.
    """

    random: Any
    disturbed: Any
    forced: Any
    table: Action
    lapses: Any = None


class Rollout(NamedTuple):
    """A batch of training sessions, with trials along the first axis.

    Attributes:
        history: the trials. One is not `seen` if its simulation failed.
        record: what the network's `decide` kept for the loss.
        action: what the network chose.
        obeyed: who was shown that, and not a more random design.
    """

    history: History
    record: Any
    action: Action
    obeyed: jax.Array


def roll_out(network: PolicyNetwork, weights: Any, key: jax.Array, params: Params, mode: Mode) -> tuple[Rollout, Any]:
    """Return a session for each parameter set, and what the network would record on one more trial."""
    coding, people = network.coding, len(next(iter(params.values())))
    stepper = Stepper(coding.model, batches=network.batches)
    noise_key, disturbance_key, stock_key, person_key = jax.random.split(key, 4)
    base_noise = network.base_noise(noise_key, network.trials, people)
    disturbances = _disturbances(disturbance_key, mode, network.trials, people)
    # One random design is drawn for each person, and passed along to the next on each trial.
    stock = coding.action(coding.rules.random(stock_key, people))

    def choose(state: Any, given: Any) -> tuple[Params, Any]:
        (memory, used), (_, trial, base_noise, disturbance) = state, given
        distribution, record = network.decide(weights, memory, used, trial, base_noise)
        action = network.taken(distribution, base_noise)
        random = jax.tree.map(lambda part: jnp.roll(part, trial, axis=-1), stock)
        shown = _disturbed(action, random, disturbance, used)
        if not network.adaptive:
            shown = jax.tree.map(lambda row, own: jnp.where(mode.forced, row[..., trial, None], own), mode.table, shown)
        design = coding.design(shown)
        if network.blocks is not None and coding.model.block_column:
            design[coding.model.block_column] = jnp.full(people, jnp.asarray(network.blocks)[trial])
        return design, (record, action, disturbance == 0)

    def respond(person: Any, design: Params, given: Any) -> tuple[Any, Params, jax.Array]:
        keys = jax.random.split(given[0], people)
        outcome, valid = jax.vmap(stepper.respond)(keys, *network.responding((person, design)))
        if mode.lapses is not None:
            keys, rates = (
                jax.random.split(jax.random.fold_in(given[0], LAPSE), people),
                people_rates(mode.lapses, people),
            )
            outcome = jax.vmap(Guesses.of(coding.model).now_and_then)(keys, rates, design, outcome)
        return jax.vmap(stepper.advance)(person, design, outcome), outcome, valid

    def update(state: Any, trial: History, note: Any) -> Any:
        memory, used = state
        features = coding.features(trial.designs, trial.outcomes)
        return network.update(weights, memory, features), coding.spend(used, trial.designs)

    first = (network.begin(weights, people), coding.unused(people)), jax.vmap(stepper.start)(params)
    inputs = jax.random.split(person_key, network.trials), jnp.arange(network.trials), base_noise, disturbances
    (memory, used), history, notes = run_trials(choose, respond, update, first, inputs)
    first_noise = jax.tree.map(lambda noise: noise[0], base_noise)
    _, last_record = network.decide(weights, memory, used, jnp.array(network.trials), first_noise)
    return Rollout(history, *notes), last_record


def average(values: jax.Array, where: jax.Array) -> jax.Array:
    """The mean of the values that count."""
    return jnp.where(where, values, 0.0).sum() / jnp.maximum(jnp.broadcast_to(where, values.shape).sum(), 1)


def priced(coding: Coding, rollout: Rollout, gain: jax.Array) -> tuple[jax.Array, jax.Array]:
    """Return what each trial is charged, shaped (trials, people), and each person's gain at a random session's cost.

    A unit of cost is charged what it gains on average. Raising the gain less the charges then raises the gain for each
    unit of cost (Dinkelbach, 1967). With no costs, nothing is charged.
    """
    if coding.rules.cost is None:
        return jnp.zeros((1, 1)), gain
    costs = coding.relative_costs(rollout.history.designs)
    valid, own = rollout.history.seen.all(axis=0), rollout.obeyed.all(axis=0)
    counted = valid & (own | ~own.any())
    mean_cost = jax.lax.stop_gradient(average(costs, counted) + 1e-12)
    mean_gain = jax.lax.stop_gradient(jnp.maximum(average(gain, counted), 0.0))
    return mean_gain / len(costs) * costs / mean_cost, gain / mean_cost


def _disturbances(key: jax.Array, mode: Mode, trials: int, people: int) -> jax.Array:
    """How far each design is moved toward a random one, from 0 to 1, shaped (trials, people)."""
    place = (jnp.arange(people) + 0.5) / people
    now_and_then = jnp.maximum(jax.random.uniform(key, (trials, people), minval=-1.0), 0.0) ** 3
    return jnp.where(place < mode.random, 1.0, jnp.where(place > 1 - mode.disturbed, now_and_then, 0.0))


def _disturbed(action: Action, random: Action, share: jax.Array, used: Used) -> Action:
    positions = {}
    for name, position in random.positions.items():
        spent = jnp.take_along_axis(used[name], position[None], axis=0)[0] if name in used else False
        positions[name] = jnp.where((share > 0.3) & jnp.logical_not(spent), position, action.positions[name])
    return Action(action.numbers + share * (random.numbers - action.numbers), positions)


class NetworkPolicy(CompiledPolicy):
    """A trained network. It samples its designs exactly as it did in training.

    The network's memory is kept as one vector, since passing an array to compiled code costs more than a small layer.
    """

    bounded = True

    def __init__(self, network: PolicyNetwork, weights: Any) -> None:
        super().__init__(network.coding.model, network.trials)
        self.policy_network, self.weights = self.network = network, weights
        self.adaptive = network.adaptive

    def begin(self, key: jax.Array) -> Any:
        """See `CompiledPolicy`."""
        return ravel_pytree(self.policy_network.begin(self.weights, 1))[0], self.policy_network.coding.unused(1)

    def choose(self, key: jax.Array, memory: Any, trial: jax.Array) -> Params:
        """See `CompiledPolicy`."""
        base_noise = self.policy_network.base_noise(key, 1)
        distribution, _ = self.policy_network.decide(
            self.weights, self._unpacked(memory[0]), memory[1], trial, base_noise
        )
        design = self.policy_network.coding.design(self.policy_network.taken(distribution, base_noise))
        return {name: codes[0] for name, codes in design.items()}

    def update(self, key: jax.Array, memory: Any, design: Params, outcome: Params, seen: jax.Array) -> Any:
        """See `CompiledPolicy`. The network never hears of a lost trial, but its item is spent."""
        coding = self.policy_network.coding
        design, outcome = jax.tree.map(lambda code: code[None], (design, outcome))
        updated = self.policy_network.update(self.weights, self._unpacked(memory[0]), coding.features(design, outcome))
        return jnp.where(seen, ravel_pytree(updated)[0], memory[0]), coding.spend(memory[1], design)

    def arrays(self) -> Arrays:
        """See `Policy`."""
        return weights_as_arrays(self.policy_network, self.weights)

    @cached_property
    def _shapes(self) -> Any:
        return jax.eval_shape(lambda: self.policy_network.begin(self.weights, 1))

    def _unpacked(self, vector: jax.Array) -> Any:
        return ravel_pytree(jax.tree.map(lambda like: jnp.zeros(like.shape, vector.dtype), self._shapes))[1](vector)


def weights_as_arrays(network: PolicyNetwork, weights: Any) -> Arrays:
    """A network's weights and scaling."""
    version = {"version": np.array(network.version)} if network.version > 1 else {}
    return to_arrays(weights) | {"scaling": np.array(list(network.coding.scaling.values()))} | version


def weights_from_arrays(network: PolicyNetwork, arrays: Arrays) -> Any:
    """The inverse of `weights_as_arrays`, checked against the stored output."""
    weights = from_arrays(network.weights(np.random.default_rng(0)), arrays)
    check_output(network.fingerprint(weights), arrays["output"], tolerance=0.02)
    return weights
