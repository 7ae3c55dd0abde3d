"""`Teammate`: a behaviour-conditioned policy, or a recurrent one (RL², Duan et al., 2016).

Both are one perceptron on the observation and a summary of the partner, with a GRU to make that summary and a critic
that knows the true type. They differ in what teaches the GRU: the type, or the reward.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np

from cogfit.assist.files import Saved
from cogfit.assist.game import Game, Moment, Partners
from cogfit.assist.networks import MEMORY, Memory, widened
from cogfit.assist.population import Population
from cogfit.assist.runs import Run
from cogfit.assist.sampling import AT_ONCE, many
from cogfit.errors import CogfitError, whole_number
from cogfit.learning.actions import Discrete
from cogfit.learning.networks import Perceptron
from cogfit.learning.supervised import TrainingTask
from cogfit.model.batching import compiled_32

METHODS = "conditioned", "recurrent"
TYPES = 20_000
PREDICTOR_SHARE = 0.1
"""Of the conditioned policy's budget of steps, this goes to the episodes that its predictor learns from."""
STEPS_A_BATCH, UPDATES, MOST_NUMBERS = 2048, 800, 2 * 10**8


@dataclass(frozen=True, repr=False, eq=False)
class Teammate(Saved):
    """A trained player. `weights` are its policy, its memory, and for a conditioned one its predictor's last layers."""

    task: Game

    @staticmethod
    def untrained(task: Game, method: str, training: Mapping[str, Any], rng: np.random.Generator) -> Any:
        """Return weights to start from."""
        size = training["type_size"]
        summary = size if method == "conditioned" else MEMORY
        policy = Perceptron.untrained(
            rng, [task.features + summary, *training["settings"]["hidden"], task.actions], 0.01
        )
        reading = Perceptron.untrained(rng, [MEMORY, MEMORY, size], 0.1) if method == "conditioned" else None
        return policy, Memory(rng, task.features, task.theirs, task.inputs), reading

    def start(self) -> "Playing":
        """Meet a new partner, and return the teammate as it plays with them."""
        return Playing(self)

    def player(self, memory: jax.Array, key: jax.Array | None, moment: Moment) -> tuple[jax.Array, ...]:
        """Return its memory, its likeliest action, and its summary of the partner."""
        (policy, remember, reading), seen = self.weights, self.task.seen(moment)
        memory, _ = remember(memory, seen[None], jnp.zeros(1, bool))
        summary = reading(memory) if reading else memory
        return memory, policy(jnp.append(seen[: self.task.features], summary)).argmax(), summary

    @cached_property
    def respond(self) -> Any:
        """`player`, compiled, from a state and the last step's actions and reward."""
        return compiled_32(
            lambda memory, state, last: self.player(memory, None, Moment(state, self.task.last(*last), jnp.int32(0)))
        )


class Playing:
    """One partner's episode, or in a `repeated` game their episodes one after another. Call `act` and `tell` in turn.

    Attributes:
        partner: a conditioned teammate's prediction of the partner's type, as of the last `act`.
    """

    def __init__(self, teammate: Teammate) -> None:
        self.partner: np.ndarray | None = None
        self._teammate, self._memory = teammate, np.zeros(MEMORY, np.float32)
        self._ours, self._told = -1, (-1, 0.0)
        self._waiting = False

    def act(self, state: Any) -> int:
        """Our action in a state of the game."""
        if self._waiting:
            raise CogfitError("Call tell(action, reward) with the partner's action before the next act.")
        last = np.int32(self._ours), np.int32(self._told[0]), np.float32(self._told[1])
        self._memory, action, summary = self._teammate.respond(self._memory, state, last)
        self.partner = np.asarray(summary) if self._teammate.method == "conditioned" else None
        self._ours, self._waiting = int(action), True
        return self._ours

    def tell(self, action: int, reward: float) -> None:
        """Give the partner's action at that step, and the reward."""
        if not self._waiting:
            raise CogfitError("Call act(state) before tell.")
        if not np.isfinite(reward):
            raise CogfitError(f"The reward must be a finite number, not {reward!r}.")
        theirs = whole_number("The partner's action", np.asarray(action).item(), 0, self._teammate.task.theirs - 1)
        self._told, self._waiting = (theirs, float(reward)), False


@dataclass(frozen=True)
class _Meeting:
    """Episodes with partners of these `types`. The observation is what our player sees, and then the true type."""

    game: Game
    partners: Partners
    types: jax.Array

    @property
    def actions(self) -> Discrete:
        return Discrete(self.game.actions)

    @property
    def discount(self) -> float:
        return self.game.discount

    def reset(self, key: jax.Array) -> Any:
        state_key, type_key = jax.random.split(key)
        kind = jax.random.choice(type_key, self.types)
        return self.game.begin(state_key, self.partners.start(kind)), kind

    def observe(self, state: Any) -> jax.Array:
        return jnp.append(self.game.seen(state[0]), state[1])

    def step(self, key: jax.Array, state: Any, action: jax.Array) -> Any:
        moment, *rest = self.game.meet(key, state[0], action, self.partners, state[1])
        return (moment, state[1]), *rest


class _Told(eqx.Module):
    policy: Any
    sizes: tuple[int, int] = eqx.field(static=True)

    def __call__(self, observation: jax.Array) -> jax.Array:
        return self.policy(jnp.append(observation[: self.sizes[0]], observation[self.sizes[1] :]))


class _Remembering(eqx.Module):
    policy: Any
    memory: Memory
    sizes: tuple[int, int] = eqx.field(static=True)

    def blank(self) -> jax.Array:
        return jnp.zeros(MEMORY, jnp.float32)

    def unroll(self, memory: jax.Array, observations: jax.Array, ended: jax.Array) -> tuple[jax.Array, jax.Array]:
        memory, summaries = self.memory(memory, observations[:, : self.sizes[1]], ended)
        return memory, jax.vmap(self.policy)(jnp.hstack([observations[:, : self.sizes[0]], summaries]))


def train_teammate(game: Game, method: str, given: Partners | Population, run: Run) -> Teammate:
    """With partners from self-play, either method starts from the skilled partner's policy if it has the same shape."""
    partners, settings = given.partners if isinstance(given, Population) else given, run.settings
    policy, memory, reading = Teammate.untrained(game, method, run.training | {"type_size": partners.size}, run.rng)
    if isinstance(given, Population) and tuple(given.training["settings"]["hidden"]) == tuple(settings.hidden):
        policy = widened(given.weights[-1], partners.size if reading else MEMORY)
    critic = Perceptron.untrained(run.rng, [game.inputs + partners.size, *settings.hidden, 1], 0.0)
    sizes, spared = (game.features, game.inputs), int(PREDICTOR_SHARE * settings.steps) if reading else 0
    first = _Told(policy, sizes) if reading else _Remembering(policy, memory, sizes)
    settings, label = replace(settings, steps=settings.steps - spared), f"Training the {method} policy"
    # PPO prepares a new episode at every step, and a draw such as a Dirichlet's costs many steps.
    types = jnp.asarray(partners.sample(TYPES, run.rng))
    meeting = _Meeting(game, partners, types)
    actor, curve = run.reinforce(meeting, settings, (first, critic), label)
    rest = _predictor(game, partners, actor.policy, (memory, reading), spared, run) if reading else (actor.memory, None)
    return Teammate(method, (actor.policy, *rest), run.finished(curve, type_size=partners.size), game)


def _predictor(game: Game, partners: Partners, policy: Any, weights: Any, steps: int, run: Run) -> Any:
    """Least squares, whose optimum is the posterior mean of the type.

    In these episodes our policy is told a type drawn apart from the partner's. Told the true one, its own actions would
    give the answer away, and in use the predictor would then confirm whatever it first guessed.
    """

    def episode(key: jax.Array, kind: jax.Array, decoy: jax.Array) -> Any:
        def player(memory: None, key: jax.Array, moment: Moment) -> Any:
            logits = policy(jnp.append(game.observe(moment.state, 0), decoy))
            return None, Discrete(game.actions).sample(key, logits), None

        played = game.play(key, player, None, partners, kind)
        return played.seen, played.live, kind

    def score(weights: Any, example: Any) -> jax.Array:
        seen, live, kind = example
        _, memories = weights[0](jnp.zeros(MEMORY), seen, jnp.zeros(len(seen), bool))
        return -(live @ ((jax.vmap(weights[1])(memories) - kind) ** 2).sum(axis=1)) / game.deadline

    parts: list[Any] = []
    play, most = many(episode), MOST_NUMBERS // (game.inputs * game.deadline)
    while not parts or (steps > 0 and len(parts) * AT_ONCE < most):
        parts.append(play(AT_ONCE, run.rng, *(partners.sample(AT_ONCE, run.rng) for _ in range(2))))
        steps -= parts[-1][1].sum()
    examples, count = [np.concatenate(it) for it in zip(*parts, strict=True)], len(parts) * AT_ONCE
    held, size = min(count // 8, 1024), max(8, STEPS_A_BATCH // game.deadline)

    def rows(which: Any) -> Any:
        return tuple(part[which] for part in examples)

    training_task = TrainingTask(
        jax.vmap(score, (None, 0)),
        lambda rng, batches: [rows(rng.integers(held, count, size)) for _ in range(batches)],
        [rows(slice(held))],
        UPDATES,
    )
    return run.study(weights, training_task, "Learning to predict the partner")
