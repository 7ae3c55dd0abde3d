"""Proximal policy optimisation (Schulman et al., 2017), with rollout and update compiled together.

Continuous actions are explored in antithetic pairs: two episodes share all of the task's random numbers, and stray from
the mean action in opposite directions. Without that, the task's own noise enters the gradient of the mean divided by
the policy's SD, so the mean wanders ever more freely as the SD shrinks. Within a pair that noise cancels. Each episode
is still a fair draw from the policy, so the expected gradient is unchanged.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple, Protocol, runtime_checkable

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import optax

from cogfit.errors import CogfitError, positive_number, whole_number
from cogfit.learning.actions import Actions, Continuous, Joint, Mixed
from cogfit.learning.advantages import advantages
from cogfit.learning.networks import Perceptron
from cogfit.model.batching import OPTIONS

_ADAM = optax.scale_by_adam(eps=1e-7)


class Rules(Protocol):
    """What an update needs to know of a task, however its steps were collected."""

    @property
    def actions(self) -> Actions | Joint:
        """What the policy chooses from."""

    @property
    def discount(self) -> float:
        """The weight of the next step's value."""


class Environment(Rules, Protocol):
    """One episode, as pure functions of its state."""

    def reset(self, key: jax.Array) -> Any:
        """The first state."""

    def observe(self, state: Any) -> jax.Array:
        """The networks' input: a vector of numbers near 1 in size."""

    def step(self, key: jax.Array, state: Any, action: jax.Array) -> tuple[Any, jax.Array, jax.Array, jax.Array]:
        """The next state, the reward, and whether the episode terminated or was truncated.

        Nothing follows a terminated episode. A truncated one would have gone on, so its last state keeps
        its value.
        """


@runtime_checkable
class Recurrent(Protocol):
    """An actor with a memory. Any other actor is a function from one observation to its output."""

    def blank(self) -> jax.Array:
        """The memory at an episode's start."""

    def unroll(self, memory: jax.Array, observations: jax.Array, ended: jax.Array) -> tuple[jax.Array, jax.Array]:
        """The last memory and every output, for consecutive steps. Memory is wiped after a step that `ended`."""


@dataclass(frozen=True)
class Ppo:
    """PPO's settings. The learning rate and the entropy bonus fall to zero over `steps` environment steps.

    With `stop_early`, a `Pomdp`'s training takes fewer steps if its return levels off.
    """

    steps: int = 4_000_000
    hidden: tuple[int, ...] = (128, 128)
    environments: int = 512
    horizon: int = 16
    epochs: int = 2
    minibatches: int = 8
    learning_rate: float = 2e-3
    entropy: float = 0.05
    clip: float = 0.2
    trace_decay: float = 0.8
    stop_early: bool = False

    def __post_init__(self) -> None:
        whole_number("steps", self.steps, 1, 10**11)
        if not isinstance(self.hidden, Sequence):
            raise CogfitError(f"hidden lists the width of each layer, such as [64, 64], not {self.hidden!r}.")
        for width in self.hidden:
            whole_number("A hidden layer's width", width, 1, 4096)
        for name in ("environments", "horizon", "epochs"):
            whole_number(name, getattr(self, name), 1, 10**7)
        whole_number("minibatches", self.minibatches, 1, self.environments * self.horizon)
        positive_number("learning_rate", self.learning_rate)

    @property
    def iterations(self) -> int:
        """How many rollouts training takes."""
        return -(-self.steps // (self.environments * self.horizon))


class Critic(eqx.Module):
    """A value network whose targets are standardised as they drift (PopArt; van Hasselt et al., 2016)."""

    network: Perceptron
    centre: jax.Array
    scale: jax.Array

    def __call__(self, observation: jax.Array) -> jax.Array:
        """The value of an observation, in the reward's unit."""
        return self.centre + self.scale * self.network(observation)[0]

    def rescaled(self, targets: jax.Array, rate: jax.Array) -> "Critic":
        """Move the standardisation toward these targets, leaving every value as it was."""
        centre = self.centre + rate * (targets.mean() - self.centre)
        scale = (1 - rate) * self.scale + rate * (targets.std() + 1e-6 * abs(centre) + 1e-12)
        last = self.network.layers[-1]
        weight, bias = (last.weight * self.scale / scale, (last.bias * self.scale + self.centre - centre) / scale)
        network = eqx.tree_at(lambda it: (it.layers[-1].weight, it.layers[-1].bias), self.network, (weight, bias))
        return Critic(network, centre, scale)


class Learner(NamedTuple):
    """Everything that training changes."""

    actor: Any
    critic: Critic
    optimiser: Any
    episodes: Any
    memory: jax.Array | None = None


class Rollout(NamedTuple):
    """Steps, shaped (horizon, environments, ...).

    `following` is the observation reached, before any reset. `memories` are the actor's before and after each step,
    if the critic is to see them.
    """

    observation: jax.Array
    action: jax.Array
    log_probability: jax.Array
    reward: jax.Array
    following: jax.Array
    terminated: jax.Array
    ended: jax.Array
    memories: tuple[jax.Array, jax.Array] | None = None


def prepare(
    environment: Environment, settings: Ppo, seed: int, networks: tuple[Any, Perceptron] | None = None
) -> tuple[Learner, Callable[[Learner, int], tuple[Learner, dict[str, jax.Array]]]]:
    """The first state and the compiled step, for `cogfit.learning.loop.train`.

    `networks` are an actor and a critic to start from, in place of two new perceptrons.
    """
    start_key, run_key = jax.random.split(jax.random.key(seed))

    @partial(jax.jit, compiler_options=OPTIONS)
    def start(networks: Any) -> Learner:
        episodes = first_episodes(environment, settings, jax.random.split(start_key, 3)[2])
        inputs = jax.vmap(environment.observe)(episodes).shape[1]
        rng = np.random.default_rng(seed)
        actor, values = networks or (
            new_actor(rng, inputs, environment.actions.outputs, settings),
            new_critic(rng, inputs, settings),
        )
        return new_learner(actor, values, settings)._replace(episodes=episodes)

    @partial(jax.jit, compiler_options=OPTIONS)
    def step(learner: Learner, iteration: int) -> tuple[Learner, dict[str, jax.Array]]:
        rollout_key, shuffle_key = jax.random.split(jax.random.fold_in(run_key, iteration))
        (episodes, memory), rollout = collect(environment, settings, learner, rollout_key)
        remaining = 1 - iteration / settings.iterations
        learner, loss = improve(environment, settings, learner, rollout, shuffle_key, iteration, remaining)
        metrics = {"loss": loss, "return": rollout.reward.sum() / jnp.maximum(rollout.ended.sum(), 1)}
        metrics |= {"episodes": rollout.ended.sum()}
        return learner._replace(episodes=episodes, memory=memory), metrics

    return start(networks), step


def new_actor(rng: np.random.Generator, inputs: int, outputs: int, settings: Ppo) -> Perceptron:
    """Return an untrained policy network. Orthogonal weights and a small last layer are PPO's usual start."""
    return Perceptron.untrained(rng, [inputs, *settings.hidden, outputs], 0.01, orthogonal=True)


def new_critic(rng: np.random.Generator, inputs: int, settings: Ppo) -> Perceptron:
    """Return an untrained value network."""
    return Perceptron.untrained(rng, [inputs, *settings.hidden, 1], 0.0, orthogonal=True)


def new_learner(actor: Any, values: Perceptron, settings: Ppo) -> Learner:
    """Return the state before any update, with no episodes yet."""
    memory = None
    if isinstance(actor, Recurrent):
        whole_number("minibatches", settings.minibatches, 1, settings.environments)
        memory = jnp.tile(actor.blank(), (settings.environments, 1))
    critic = Critic(values, jnp.float32(0), jnp.float32(1))
    return Learner(actor, critic, _ADAM.init((actor, values)), None, memory)


def in_pairs(actions: Actions | Joint, settings: Ppo) -> bool:
    """Return whether neighbouring environments explore as antithetic pairs."""
    return isinstance(actions, Continuous | Mixed) and bool(actions.low) and settings.environments % 2 == 0


def first_episodes(environment: Environment, settings: Ppo, key: jax.Array) -> Any:
    """Return a new episode in each environment."""
    keys = _keys(key, (settings.environments,), in_pairs(environment.actions, settings))
    return jax.vmap(environment.reset)(keys)


def collect(
    environment: Environment, settings: Ppo, learner: Learner, key: jax.Array, with_memories: bool = False
) -> tuple[Any, Rollout]:
    """Return the episodes and memories after `settings.horizon` steps in each environment, and those steps."""
    actions, paired = environment.actions, in_pairs(environment.actions, settings)

    def one(key: jax.Array, carried: Any, second: jax.Array) -> tuple[Any, Rollout]:
        state, before = carried
        action_key, step_key, reset_key = jax.random.split(key, 3)
        observation = environment.observe(state)
        if before is None:
            output, memory, blank = learner.actor(observation), None, None
        else:
            memory, (output,) = learner.actor.unroll(before, observation[None], jnp.zeros(1, bool))
            blank = learner.actor.blank()
        action = actions.sample(action_key, output)
        if paired and isinstance(actions, Continuous | Mixed):
            action = jnp.where(second, actions.mirrored(output, action), action)
        state, reward, terminated, truncated = environment.step(step_key, state, actions.applied(action))
        ended = terminated | truncated
        chance = actions.log_probability(output, action)
        memories: Any = (before, memory) if with_memories else None
        record = Rollout(observation, action, chance, reward, environment.observe(state), terminated, ended, memories)
        fresh = environment.reset(reset_key), blank
        return jax.tree.map(lambda new, old: jnp.where(ended, new, old), fresh, (state, memory)), record

    keys = _keys(key, (settings.horizon, settings.environments), paired)
    second = jnp.arange(settings.environments) % 2 == 1
    first_states = learner.episodes, learner.memory
    return jax.lax.scan(lambda states, row: jax.vmap(one)(row, states, second), first_states, keys)


def improve(
    rules: Rules, settings: Ppo, learner: Learner, rollout: Rollout, key: jax.Array, iteration: Any, remaining: Any
) -> tuple[Learner, jax.Array]:
    """Return the learner after it has learned from a rollout, and the mean loss.

    `learner.memory` is the one that the rollout began with. `remaining` falls from 1 to 0 over training, and scales
    the learning rate and the entropy bonus.
    """
    state, following = rollout.observation, rollout.following
    if rollout.memories is not None:
        state = jnp.concatenate([state, rollout.memories[0]], axis=-1)
        following = jnp.concatenate([following, rollout.memories[1]], axis=-1)
    values = jax.vmap(jax.vmap(learner.critic))
    value = values(state)
    errors = rollout.reward + rules.discount * jnp.where(rollout.terminated, 0.0, values(following)) - value
    advantage = advantages(errors, rules.discount * settings.trace_decay, rollout.ended)
    critic = learner.critic.rescaled(value + advantage, jnp.maximum(0.05, 1 / (iteration + 1)))
    samples = _Samples(
        state,
        rollout.action,
        rollout.log_probability,
        (advantage - advantage.mean()) / (advantage.std() + 1e-6 * critic.scale),
        (value + advantage - critic.centre) / critic.scale,
    )
    replay = None
    if learner.memory is None:
        samples = _flat(samples)
    else:
        # A sample is then one environment's whole rollout, replayed from the memory that it began with.
        samples, seen = jax.tree.map(
            lambda array: array.swapaxes(0, 1), (samples, (rollout.observation, rollout.ended))
        )
        replay = learner.memory, *seen

    def update(carry: Any, rows: jax.Array) -> tuple[Any, jax.Array]:
        networks, optimiser = carry
        batch = jax.tree.map(lambda array: array[rows], (samples, replay))
        bonus = settings.entropy * remaining**2
        loss, gradients = jax.value_and_grad(_loss)(networks, *batch, rules.actions, settings.clip, bonus)
        # Clipped apart, so that a burst of value error does not stall the policy.
        gradients = tuple(optax.projections.projection_l2_ball(part) for part in gradients)
        direction, optimiser = _ADAM.update(gradients, optimiser)
        rate = settings.learning_rate * remaining
        return (jax.tree.map(lambda weight, d: weight - rate * d, networks, direction), optimiser), loss

    first = (learner.actor, critic.network), learner.optimiser
    orders = _minibatches(settings, len(samples.action), key, in_pairs(rules.actions, settings))
    ((actor, network), optimiser), losses = jax.lax.scan(update, first, orders)
    critic = Critic(network, critic.centre, critic.scale)
    return learner._replace(actor=actor, critic=critic, optimiser=optimiser), losses.mean()


class _Samples(NamedTuple):
    """What the loss needs of each step. `state` is the critic's input, and that of an actor with no memory."""

    state: jax.Array
    action: jax.Array
    log_probability: jax.Array
    advantage: jax.Array
    target: jax.Array


def _keys(key: jax.Array, shape: tuple[int, ...], paired: bool) -> jax.Array:
    """Keys with environments on the last axis. The two of a pair are neighbours, and have the same key."""
    keys = jax.random.split(key, shape)
    return jnp.repeat(keys[..., ::2], 2, axis=-1) if paired else keys


def _flat(tree: Any) -> Any:
    return jax.tree.map(lambda array: array.reshape(-1, *array.shape[2:]), tree)


def _minibatches(settings: Ppo, count: int, key: jax.Array, paired: bool) -> jax.Array:
    """The rows of each minibatch. A pair stays together, so that its noise cancels within one update."""
    size = count // settings.minibatches
    groups = jnp.arange(count).reshape(-1, 2 if paired else 1)
    epoch_keys = jax.random.split(key, settings.epochs)
    orders = jax.vmap(lambda key: jax.random.permutation(key, groups).ravel())(epoch_keys)
    return orders[:, : size * settings.minibatches].reshape(-1, size)


def _loss(
    networks: Any, batch: _Samples, replay: Any, actions: Actions | Joint, clip: float, bonus: jax.Array
) -> jax.Array:
    actor, critic = networks
    if replay is None:
        output = jax.vmap(actor)(batch.state)
    else:
        output, batch = _flat((jax.vmap(actor.unroll)(*replay)[1], batch))
    ratio = jnp.exp(jax.vmap(actions.log_probability)(output, batch.action) - batch.log_probability)
    gain = jnp.minimum(ratio * batch.advantage, jnp.clip(ratio, 1 - clip, 1 + clip) * batch.advantage)
    error = jax.vmap(critic)(batch.state)[:, 0] - batch.target
    return jnp.mean(0.5 * error**2 - gain - bonus * jax.vmap(actions.entropy)(output))
