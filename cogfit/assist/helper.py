"""`Helper`: it embeds an agent's behaviour, and then chooses how to help."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd

from cogfit.assist.files import Saved
from cogfit.assist.helping import Case, HelpTask, State, Watched
from cogfit.assist.networks import SECTORS, Blinkered, Embedder, crossed, crossed_size, sectors
from cogfit.assist.pretraining import encoded, pretrain
from cogfit.assist.runs import Run
from cogfit.assist.trajectories import Trajectories, read_trajectories
from cogfit.data.tables import Source
from cogfit.errors import CogfitError, DataError, listed
from cogfit.learning.actions import Discrete
from cogfit.learning.networks import Perceptron
from cogfit.model.batching import compiled_32

PRETRAINED = "actions", "goals"
WATCHING = "end-to-end", *PRETRAINED
METHODS = "no-inference", *WATCHING, "told"


@dataclass(frozen=True, repr=False, eq=False)
class Helper(Saved):
    """A trained helper. `weights` are its chooser, and its embedder if it watches."""

    task: HelpTask

    @staticmethod
    def untrained(task: HelpTask, method: str, training: Mapping[str, Any], rng: np.random.Generator) -> Any:
        """Return weights to start from."""
        code = SECTORS if method in WATCHING else len(task.goals) * (method == "told")
        sizes = [crossed_size(task.features, code), *training["settings"]["hidden"], len(task.options)]
        embedder = Embedder(rng, task.features, len(task.actions))
        return Perceptron.untrained(rng, sizes, 0.01), embedder if method in WATCHING else None

    def embed(self, trajectories: Source, *, columns: Mapping[str, str] | None = None) -> pd.DataFrame:
        """Return each agent's embedding, from as many of its last episodes in a trajectory table as are watched."""
        if self.method not in WATCHING:
            raise CogfitError(f"A {self.method!r} helper watches nobody, so it has no embedding.")
        recorded = read_trajectories(self.task, trajectories, columns=columns)
        points = np.asarray(self._embeddings(_latest(self.task, recorded)))
        return pd.DataFrame(points, pd.Index(recorded.agents, name="agent"), ["first", "second"])

    def choose(
        self,
        state: Mapping[str, float],
        trajectories: Source | None = None,
        *,
        goal: str | None = None,
        columns: Mapping[str, str] | None = None,
    ) -> str:
        """Return the option for an agent in this state.

        Give that one agent's trajectories, or to a told helper its goal.
        """
        if missing := [name for name in self.task.first if name not in state]:
            raise DataError(f"The state lacks {listed(missing)}.")
        values = {name: np.asarray(state[name]) for name in self.task.first}
        for name, like in self.task.first.items():
            number = values[name].shape == () and values[name].dtype.kind in "biuf" and np.isfinite(values[name])
            if not number or (like.dtype.kind != "f" and values[name].astype(like.dtype) != values[name]):
                kind = "number" if like.dtype.kind == "f" else "whole number"
                raise DataError(f"The state's {name} must be a {kind}, not {state[name]!r}.")
            values[name] = values[name].astype(like.dtype)
        if (self.method in WATCHING) != (trajectories is not None) or (self.method == "told") != (goal is not None):
            needed = "trajectories" if self.method in WATCHING else "a goal" if self.method == "told" else "nothing"
            raise CogfitError(f"Beside the state, a {self.method!r} helper takes {needed}.")
        if goal is not None and goal not in self.task.goals:
            raise DataError(f"There is no goal {goal!r}. The task has: {listed(self.task.goals)}.")
        code = np.array([it == goal for it in self.task.goals if goal is not None], np.float32)
        if trajectories is not None:
            points = self.embed(trajectories, columns=columns)
            if len(points) > 1:
                raise DataError(f"Give the trajectories of one agent, not of {len(points):,}.")
            code = points.to_numpy()[0]
        return self.task.options[int(self._option(values, code))]

    def code(self, case: Case) -> jax.Array:
        """Return all that this helper may know of the agent."""
        if self.method in WATCHING:
            return self.weights[1](*encoded(self.task, case.watched))
        return jax.nn.one_hot(case.goal, len(self.task.goals)) if self.method == "told" else jnp.zeros(0)

    def option(self, state: State, code: jax.Array) -> jax.Array:
        """Return its choice."""
        return _logits(self.weights[0], self.task.observe(state), code, self.method in WATCHING).argmax()

    @cached_property
    def _option(self) -> Any:
        return compiled_32(self.option)

    @cached_property
    def _embeddings(self) -> Any:
        return compiled_32(lambda watched: self.weights[1](*encoded(self.task, watched)))


def _logits(chooser: Any, features: jax.Array, code: jax.Array, watching: bool) -> jax.Array:
    return chooser.of_rows(crossed(features, sectors(code) if watching else code))


def _latest(task: HelpTask, recorded: Trajectories) -> Watched:
    first = np.maximum(recorded.counts - task.episodes, 0)
    return recorded.episodes(np.arange(len(first)), first[:, None] + np.arange(task.episodes))


@dataclass(frozen=True)
class _Choosing:
    """An episode of one choice. The observation is the features, the goal, and then what the helper may know.

    Only the critic reads the goal. A reward is a payoff less the mean over options, which no choice can change.
    """

    helper: Helper
    discount: float = field(default=0.0, init=False)

    @property
    def actions(self) -> Discrete:
        return Discrete(len(self.helper.task.options))

    def reset(self, key: jax.Array) -> Any:
        task = self.helper.task
        case = task.case(key)
        known = encoded(task, case.watched) if self.helper.method == "end-to-end" else [self.helper.code(case)]
        parts = task.observe(case.state), jax.nn.one_hot(case.goal, len(task.goals)), *known
        return jnp.concatenate([part.ravel() for part in parts]), case.payoffs - case.payoffs.mean()

    def observe(self, state: Any) -> jax.Array:
        return state[0]

    def step(self, key: jax.Array, state: Any, action: jax.Array) -> Any:
        return state, state[1][action], jnp.array(True), jnp.array(False)


class _Actor(eqx.Module):
    chooser: Any
    embedder: Embedder | None
    shape: tuple[int, int, int, int] = eqx.field(static=True)
    watching: bool = eqx.field(static=True)

    def __call__(self, observation: jax.Array) -> jax.Array:
        features, goals, episodes, steps = self.shape
        code = observation[features + goals :]
        if self.embedder:
            code = self.embedder(
                *(it.reshape(episodes * steps, -1) for it in jnp.split(code, [episodes * steps * features]))
            )
        return _logits(self.chooser, observation[:features], code, self.watching)


def train_helper(task: HelpTask, method: str, recorded: Trajectories | None, run: Run) -> Helper:
    """A pre-trained embedder is frozen, and PPO then trains the chooser alone."""
    chooser, embedder = Helper.untrained(task, method, run.training, run.rng)
    if recorded is not None:
        embedder = pretrain(task, embedder, method, recorded, run)
    seen, jointly = task.features + len(task.goals), method == "end-to-end"
    shape = task.features, len(task.goals), task.episodes, task.steps
    actor = _Actor(chooser, embedder if jointly else None, shape, method in WATCHING)
    critic = Blinkered.untrained(run.rng, [seen, 64, 1], 0.0)
    environment = _Choosing(Helper(method, (chooser, embedder), run.training, task))
    actor, curve = run.reinforce(environment, run.settings, (actor, critic), f"Training the {method} helper")
    mean = float(task.cases(50_000, run.rng).payoffs.mean())
    training = run.finished([[steps, value + mean] for steps, value in curve])
    return Helper(method, (actor.chooser, actor.embedder if jointly else embedder), training, task)
