"""Self-play, whose snapshots are a population of partners labelled by skill."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd

from cogfit.assist.files import Saved
from cogfit.assist.game import Game, Moment, Partners
from cogfit.assist.runs import Run, running
from cogfit.assist.sampling import many
from cogfit.errors import CogfitError, listed
from cogfit.learning.actions import Discrete, Joint
from cogfit.learning.networks import Perceptron, from_arrays, to_arrays
from cogfit.learning.ppo import Ppo
from cogfit.storage.archive import Arrays
from cogfit.storage.checkpoint import Checkpoint

LEVELS = "novice", "intermediate", "skilled"
SNAPSHOTS, EPISODES = 24, 512


@dataclass(frozen=True, repr=False, eq=False)
class Population(Saved):
    """Three snapshots of self-play: its first, its last, and the one whose return is nearest halfway between."""

    task: Game

    @staticmethod
    def untrained(task: Game, method: str, training: Mapping[str, Any], rng: np.random.Generator) -> Any:
        """Return a policy for each level."""
        return [Perceptron.untrained(rng, [task.features, *training["settings"]["hidden"], task.actions], 0.01)] * len(
            LEVELS
        )

    def arrays(self) -> Arrays:
        """Return all but the game, for a journal or another process."""
        return to_arrays(self.weights) | {"training": np.array(json.dumps(self.training))}

    @classmethod
    def restored(cls, game: Game, arrays: Arrays) -> "Population":
        """Return the population that `arrays` described."""
        training = json.loads(arrays["training"].item())
        like = cls.untrained(game, "self-play", training, np.random.default_rng(0))
        return cls("self-play", from_arrays(like, arrays), training, game)

    @property
    def table(self) -> pd.DataFrame:
        """Each level's training steps, and its mean return and episode length with a copy of itself."""
        return pd.DataFrame(self.training["skill"], pd.Index(LEVELS, name="partner"), ["steps", "return", "length"])

    @cached_property
    def partners(self) -> Partners:
        """A type is a level, one-hot. A partner draws its actions as it did in self-play."""

        def act(key: jax.Array, kind: jax.Array, observation: jax.Array) -> jax.Array:
            logits = kind @ jnp.stack([policy(observation) for policy in self.weights])
            return Discrete(self.task.actions).sample(key, logits)

        def draw(key: jax.Array) -> jax.Array:
            return jax.nn.one_hot(jax.random.randint(key, (), 0, len(LEVELS)), len(LEVELS))

        return Partners(draw, act, dict(zip(LEVELS, np.eye(len(LEVELS), dtype=np.float32), strict=True)))


@dataclass(frozen=True)
class _Together:
    """Both players as one agent. The critic sees both views."""

    game: Game

    @property
    def actions(self) -> Joint:
        return Joint(Discrete(self.game.actions))

    @property
    def discount(self) -> float:
        return self.game.discount

    def reset(self, key: jax.Array) -> Moment:
        return self.game.begin(key)

    def observe(self, state: Moment) -> jax.Array:
        return jnp.concatenate([self.game.observe(state.state, player) for player in (0, 1)])

    def step(self, key: jax.Array, state: Moment, action: jax.Array) -> Any:
        return self.game.advance(key, state, action[0], action[1])


class _Shared(eqx.Module):
    policy: Any

    def __call__(self, views: jax.Array) -> jax.Array:
        return jax.vmap(self.policy)(views.reshape(2, -1))


def self_play(
    game: Game, settings: Ppo | None = None, *, seed: int = 0, checkpoint: Checkpoint = True, verbose: bool = True
) -> Population:
    """Train one policy for both players, and keep a novice, an intermediate and a skilled snapshot of it.

    Returns:
        A `Population`, whose `partners` a `Game` can take.
    """
    if not isinstance(game, Game) or game.partners is not None:
        raise CogfitError("self_play takes a Game that has no partners of its own.")
    settings = settings or game.self_play
    with running(game, "self-play", settings, seed, checkpoint, verbose) as run:
        first = Population.untrained(game, "self-play", run.training, run.rng)[0]
        critic = Perceptron.untrained(run.rng, [2 * game.features, *settings.hidden, 1], 0.0)
        # Skill rises fastest at first, so snapshots are dense there.
        moments = np.unique(np.geomspace(1, settings.iterations, SNAPSHOTS).round().astype(int)).tolist()

        def keep(kept: list[Any], actor: _Shared, iteration: int) -> list[Any]:
            return [actor.policy if at == iteration + 1 else old for at, old in zip(moments, kept, strict=True)]

        networks, start = (_Shared(first), critic), [first] * len(moments)
        snapshots, curve = run.reinforce(_Together(game), settings, networks, "Self-play", (start, keep))
        snapshots, moments = [first, *snapshots], [0, *moments]
        scores = _scores(game, snapshots, run)
        chosen = _levels(scores)
        size = settings.environments * settings.horizon
        skill = [[moments[it] * size, float(scores[it, 0].mean()), float(scores[it, 1].mean())] for it in chosen]
        return Population("self-play", [snapshots[it] for it in chosen], run.finished(curve, skill=skill), game)


def _scores(game: Game, snapshots: list[Any], run: Run) -> np.ndarray:
    """Returns and lengths, shaped (snapshots, 2, episodes)."""

    def score(key: jax.Array, policy: Any) -> jax.Array:
        def act(key: jax.Array, _: Any, observation: jax.Array) -> jax.Array:
            return Discrete(game.actions).sample(key, policy(observation))

        def player(memory: None, key: jax.Array, moment: Moment) -> Any:
            return None, act(key, None, game.observe(moment.state, 0)), None

        episode = game.play(key, player, None, Partners(lambda _: jnp.zeros(1), act), jnp.zeros(1))
        return jnp.array([episode.rewards.sum(), episode.live.sum()])

    scored = many(score)
    return np.array([scored(EPISODES, np.random.default_rng([run.seed, 1]), shared=[it]).T for it in snapshots])


def _levels(scores: np.ndarray) -> list[int]:
    """Labels must be true, so each level has to beat the one below by three standard errors."""
    returns = scores[:, 0]
    means = returns.mean(axis=1)
    chosen = [0, int(abs(means - (means[0] + means[-1]) / 2).argmin()), len(means) - 1]
    gains = np.diff(returns[chosen], axis=0)
    if not (gains.mean(axis=1) > 3 * gains.std(axis=1) / EPISODES**0.5).all():
        raise CogfitError(
            f"Self-play did not give three levels of skill: their returns are {listed(means[chosen].round(3))}. "
            "If they hardly differ, train for more steps, or check that the observations show what the reward "
            "depends on. If the game is learned at once, lower the learning rate."
        )
    return chosen
