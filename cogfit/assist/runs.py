"""What every training of a helper, teammate or population shares."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import jax
import numpy as np

from cogfit import __version__
from cogfit.errors import CogfitError, checked_seed
from cogfit.learning import loop, ppo
from cogfit.learning.networks import from_arrays, to_arrays
from cogfit.learning.supervised import TrainingTask, learn
from cogfit.storage.checkpoint import Checkpoint, Journal, fingerprint, journal

POINTS, EPISODES_A_POINT = 40, 200


@dataclass(frozen=True)
class Run:
    """`identity` is a fingerprint of the task, the method and its settings. `stages` keeps those finished."""

    seed: int
    identity: str
    checkpoint: Checkpoint
    verbose: bool
    settings: ppo.Ppo
    stages: Journal
    started: float

    @property
    def training(self) -> dict[str, Any]:
        """What is known of the training before it starts."""
        return {"settings": vars(self.settings) | {"hidden": list(self.settings.hidden)}, "seed": self.seed}

    def finished(self, curve: list[list[float]], **more: Any) -> dict[str, Any]:
        """What is known of it afterwards."""
        return self.training | more | {"curve": curve, "seconds": time.monotonic() - self.started}

    @cached_property
    def rng(self) -> np.random.Generator:
        """Random numbers that PPO and the harness do not use."""
        return np.random.default_rng([self.seed, 7001])

    def reinforce(
        self, environment: ppo.Environment, settings: ppo.Ppo, networks: Any, label: str, keep: Any = None
    ) -> tuple[Any, list[list[float]]]:
        """The trained actor, and its learning curve as pairs of steps and mean return.

        `keep` is a first value and a function `(kept, actor, iteration) -> kept`, whose last result replaces the actor.
        """
        kept: Any
        update: Callable[..., Any]
        kept, update = keep or (None, lambda *_: None)
        if done := self.stages.get("reinforced"):
            return from_arrays(networks[0] if keep is None else kept, done), done["curve"].tolist()
        learner, step = ppo.prepare(environment, settings, self.seed, networks)

        def advance(state: Any, iteration: int) -> Any:
            learner, metrics = step(state[0], iteration)
            return (learner, update(state[1], learner.actor, iteration)), metrics

        (learner, kept), history = loop.train(
            (learner, kept),
            advance,
            settings.iterations,
            identity=self.identity,
            checkpoint=self.checkpoint,
            label=label,
            verbose=self.verbose,
        )
        result, curve = (
            learner.actor if keep is None else kept,
            _curve(history, settings.environments * settings.horizon),
        )
        self.stages.put("reinforced", to_arrays(result) | {"curve": np.array(curve)})
        return result, curve

    def study(self, weights: Any, training_task: TrainingTask, label: str) -> Any:
        """Weights trained on a fixed set of examples."""
        if done := self.stages.get("studied"):
            return from_arrays(weights, done)
        weights = learn(
            weights,
            training_task,
            started=time.monotonic(),
            seconds=1e9,
            seed=self.seed,
            identity=fingerprint(self.identity, label),
            checkpoint=self.checkpoint,
            label=label,
            verbose=self.verbose,
        )[0]
        self.stages.put("studied", to_arrays(weights))
        return weights


def _curve(history: list[loop.Metrics], size: int) -> list[list[float]]:
    """A rollout may be shorter than an episode, so each point gathers rollouts until enough episodes have ended."""
    curve: list[list[float]] = []
    rewards, episodes, last = 0.0, 0.0, 0
    for count, row in enumerate(history, 1):
        rewards, episodes = rewards + row["return"] * max(row["episodes"], 1), episodes + row["episodes"]
        if (episodes >= EPISODES_A_POINT and count - last >= len(history) // POINTS) or count == len(history):
            curve.append([float(size * count), rewards / max(episodes, 1)])
            rewards, episodes, last = 0.0, 0.0, count
    # The first point has the rewards of episodes that are still going on, and no earlier ones to balance them.
    return curve[1:] or curve


@contextmanager
def running(
    task: Any, method: str, settings: ppo.Ppo, seed: int, checkpoint: Checkpoint, verbose: bool, *sources: Any
) -> Iterator[Run]:
    """Training runs in 32 bits. `sources` are whatever else it learns from."""
    if not isinstance(settings, ppo.Ppo):
        raise CogfitError(f"settings must be a cogfit.Ppo, not {settings!r}.")
    started = time.monotonic()
    with jax.enable_x64(False):
        identity = fingerprint(task.identity, method, settings, checked_seed(seed), sources, __version__)
        with journal(checkpoint, fingerprint(identity, "stages")) as stages:
            yield Run(seed, identity, checkpoint, verbose, settings, stages, started)
