"""`GymnasiumTask`: what `Pomdp.from_gymnasium` returns."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np

from cogfit.errors import ModelError, StorageError, listed
from cogfit.learning.ppo import Ppo
from cogfit.model.blackbox import BlackBox
from cogfit.model.spaces import Sequence
from cogfit.rational import ports, replay
from cogfit.rational.gym.choosing import OutsidePolicy
from cogfit.rational.gym.environments import Pool
from cogfit.rational.gym.episodes import FEWEST_EPISODES, GymEpisodes
from cogfit.rational.gym.model import GymnasiumModel, Session
from cogfit.rational.playing import drawn_people
from cogfit.rational.policy import UserPolicy
from cogfit.rational.task import MOST_STEPS, Task

MAX_STEPS = 1000


@dataclass(frozen=True, kw_only=True)
class GymnasiumTask(Task):
    """A task whose episodes are those of a Gymnasium environment. `Pomdp.from_gymnasium` describes it."""

    make_env: Callable[[], Any]

    @classmethod
    def of(cls, make_env: Any, **declared: Any) -> "GymnasiumTask":
        """Return the task, after checking the environment's spaces and the declarations."""
        if isinstance(make_env, str):
            make_env = partial(gymnasium.make, make_env)
        if not callable(make_env):
            raise ModelError(
                "from_gymnasium makes many copies of the environment, so it takes its class, a function that makes "
                f"one, or its id, and not a {type(make_env).__name__}."
            )
        limit = min(max(Pool(make_env).time_limit or 0, MAX_STEPS), MOST_STEPS)
        declared.setdefault("max_steps", limit)
        task = cls(make_env=make_env, **declared)
        model = task._declared()
        if both := {*model.priors, *model.fixed} & {*model.designs, *model.vectors}:
            raise ModelError(f"Parameters and designs share reset's options, so {listed(sorted(both))} cannot be both.")
        return task

    @property
    def settings(self) -> Ppo:
        """The settings that `train` uses unless it is given others. They learn more from each step than a `Pomdp`'s."""
        return Ppo(
            steps=2_000_000,
            hidden=(64, 64),
            environments=128,
            epochs=4,
            minibatches=4,
            learning_rate=3e-3,
            entropy=0.015,
            stop_early=True,
        )

    def model(self, policy: Any = None, **declared: Any) -> BlackBox:
        """Return the model of a person who does this task by a policy.

        Args:
            policy: a `UserPolicy` or its file. With none, one is trained on the default settings; if the file does
                not exist, one is trained and saved there. Or a policy of your own: a Stable-Baselines3 model, or a
                function from one observation to an action. The function also gets `params`, `design`, `info` and
                `rng`, if it has arguments of those names.
            declared: other arguments for `BlackBox`.
        """
        policy, player = self._trained(policy), self.player()
        behaviour, model = self._behaviour(policy), player.declared
        if isinstance(behaviour, OutsidePolicy):
            people = drawn_people(model, FEWEST_EPISODES, np.random.default_rng(0))
            player.pilot(people, reads_options=not {"params", "design"} & set(behaviour.arguments))
            cut = replay.cut_episodes(player, people, player.sample(behaviour, people, 0))
            declared |= {"caveats": [*declared.get("caveats", ()), *cut]}
        else:
            behaviour, declared = behaviour.in_numpy(), self._checked(policy, declared)
        shapes = model.priors.shapes | {name: value.shape for name, value in model.fixed.items()}
        single = [name for name, space in model.outcomes.items() if not isinstance(space, Sequence)]
        read = tuple(name for name in player.stage.outcomes if name in single)
        session = Session(player.stage, behaviour, shapes, tuple(model.designs), read, model.vectors)
        return GymnasiumModel(session, **self._declarations() | {"name": self._name} | declared)

    def check_port(self, port: Task, policy: Any = None, *, episodes: int = 4000, seed: int = 0) -> ports.PortCheck:
        """Test whether a `Pomdp` that was written to match this environment behaves as it does.

        Both get the same people, designs and actions. The actions are random. With a `policy` of this task, half of
        the episodes repeat what that did, and so reach the states that a trained person does.

        Returns:
            A `PortCheck`, to print. Its `passed` is False if a reward, a length, an outcome or an observation differs.
        """
        behaviour = None if policy is None else self._behaviour(self._opened(policy))
        return ports.compare(self, port, behaviour, episodes, seed)

    def player(self) -> GymEpisodes:
        """Return what plays the task as it is now. It is for cogfit's own use."""
        return GymEpisodes(self, self._declared())

    @property
    def _name(self) -> str:
        return self.make_env.__name__ if isinstance(self.make_env, type) else "gymnasium"

    def _declared(self, **declared: Any) -> BlackBox:
        return BlackBox(
            self.make_env, independent_trials=True, **self._declarations() | {"name": self._name} | declared
        )

    def _opened(self, policy: Any) -> Any:
        if isinstance(policy, str | os.PathLike) and Path(policy).suffix == ".zip" and Path(policy).exists():
            try:
                return UserPolicy.load(policy)
            except StorageError as error:
                raise StorageError(f"{error} If it is Stable-Baselines3's, pass PPO.load(path) instead.") from error
        return super()._opened(policy)

    def _behaviour(self, policy: Any) -> Any:
        return policy.strategy if isinstance(policy, UserPolicy) else OutsidePolicy(policy, self.decisive)
