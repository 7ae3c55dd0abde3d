"""`Task`: what a task can do, whether it is written in JAX or as a Gymnasium environment."""

import os
import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from numbers import Real
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
from numpyro.distributions import Distribution

from cogfit.errors import CogfitError, CogfitWarning, ModelError, checked_seed, listed, suggestion, whole_number
from cogfit.learning.ppo import Ppo
from cogfit.model.base import BaseModel
from cogfit.model.design_tables import design_table
from cogfit.model.priors import Params
from cogfit.model.spaces import Spaces
from cogfit.progress import say
from cogfit.rational import replay, training
from cogfit.rational.playing import Player, drawn_people
from cogfit.rational.policy import UserPolicy
from cogfit.rational.tables import steps_table
from cogfit.storage.checkpoint import Checkpoint
from cogfit.storage.ownership import check_output
from cogfit.storage.trained import USER_POLICY

MEMORY, MOST_MEMORY = 32, 1024
MOST_STEPS, MOST_EPISODES, MOST_POINTS = 100_000, 10_000_000, 20


@dataclass(frozen=True, kw_only=True)
class Task(ABC):
    """`Pomdp` describes the attributes."""

    max_steps: int
    priors: Mapping[str, Distribution]
    outcomes: Spaces
    designs: Spaces = field(default_factory=dict)
    fixed: Mapping[str, Any] = field(default_factory=dict)
    allowed: Callable[..., Any] | None = None
    cost: Callable[..., Any] | None = None
    deadline: bool = False
    discount: float = 0.99
    decisive: bool = False
    memory: bool | int = False
    policy_inputs: Sequence[str] | None = None

    def __post_init__(self) -> None:
        whole_number("max_steps", self.max_steps, 1, MOST_STEPS)
        if not isinstance(self.memory, bool):
            whole_number("memory", self.memory, 0, MOST_MEMORY)
        if not isinstance(self.discount, Real) or not 0 < self.discount <= 1:
            raise ModelError(f"discount must be above 0 and at most 1, not {self.discount!r}.")
        if not self.priors and not self.fixed:
            raise ModelError("A task needs at least one parameter, in priors or in fixed.")
        if unknown := set(self.policy_inputs or ()) - {*self.priors, *self.fixed}:
            raise ModelError(f"policy_inputs names {listed(sorted(unknown))}, which is not a parameter.")

    @property
    def memory_size(self) -> int:
        """How many numbers the policy remembers."""
        return MEMORY if self.memory is True else int(self.memory)

    @property
    def settings(self) -> Ppo:
        """The settings that `train` uses unless it is given others."""
        return Ppo(stop_early=True)

    def fix(self, **values: Any) -> Self:
        """Return a copy with these parameters held, to train a policy for one kind of person."""
        held = self._declared().fix(values)
        return replace(self, priors=dict(held.priors), fixed=held.fixed)

    def train(
        self,
        settings: Ppo | None = None,
        *,
        seed: int = 0,
        points: int = 3,
        checkpoint: Checkpoint = True,
        verbose: bool = True,
        **changes: Any,
    ) -> UserPolicy:
        """Train one policy for every parameter set in the prior. The same call resumes after Ctrl-C.

        Args:
            settings: PPO's. By default, the task's own `settings`, which stop when the return levels off.
            points: at how many parameter sets to compare the policy with a copy that is trained further there alone.
            changes: single settings, such as `steps=20_000_000`.

        Returns:
            A `UserPolicy`, to give to `model` or to save.
        """
        settings = self.settings if settings is None else settings
        if not isinstance(settings, Ppo):
            raise CogfitError(f"settings must be a cogfit.Ppo(...), not {settings!r}.")
        known = [setting.name for setting in fields(Ppo)]
        for name in set(changes) - set(known):
            raise CogfitError(f"PPO has no setting {name!r}.{suggestion(name, known)} Its settings: {listed(known)}.")
        points = whole_number("points", points, 0, MOST_POINTS)
        policy, found = training.train(
            self.player(), replace(settings, **changes), checked_seed(seed), points, checkpoint, verbose
        )
        if verbose:
            say(str(policy))
        for warning in found:
            warnings.warn(warning, CogfitWarning, stacklevel=2)
        return policy

    def returns(self, policy: Any, params: Mapping[str, Any], episodes: int = 10_000, seed: int = 0) -> np.ndarray:
        """Return the discounted return of each of many episodes, on random designs, at one parameter set."""
        policy = self._opened(policy)
        if missing := [name for name in self.priors if name not in params]:
            raise ModelError(f"Give a value for {listed(missing)} too.")
        people = self._people(policy, params, episodes, seed)
        return self.player().sample(self._behaviour(policy), people, seed).returns

    def episodes(
        self,
        policy: Any,
        params: Mapping[str, Any] | None = None,
        *,
        designs: pd.DataFrame | Mapping[str, Any] | None = None,
        count: int = 10,
        seed: int = 0,
    ) -> pd.DataFrame:
        """Play some episodes, to see the states, observations, actions and rewards of a simulated person.

        Parameters left out of `params` are drawn from the prior for each episode. `designs` has a row for each
        episode. With none, there are `count` random ones.

        Returns:
            A DataFrame with a row for each state: `episode`, `step`, the parameters, the designs, the state (for a
            Gymnasium task, the numbers in `info`), the observation, and the `action` taken with its `reward`. An
            episode's last row has no action, and its `end` is `done`, `deadline` or `cut`.
        """
        policy, player, codes = self._opened(policy), self.player(), None
        if designs is not None:
            model = self._declared(trained_range=getattr(policy, "trained_range", None))
            table = design_table(model.designs, designs)
            codes, count = model.schedule(table).designs, len(table)
        people = self._people(policy, params or {}, count, seed)
        return steps_table(player, people, *player.follow(self._behaviour(policy), people, seed, codes))

    @abstractmethod
    def player(self) -> Player:
        """Return what plays the task as it is now."""

    @abstractmethod
    def _declared(self, **declared: Any) -> BaseModel:
        """A model with the task's declarations, whose simulator is never called."""

    def _declarations(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in ("priors", "designs", "outcomes", "fixed", "allowed", "cost")}

    def _trained(self, policy: Any) -> Any:
        """The policy for `model`, which trains one if there is none yet."""
        if policy is None:
            return self.train()
        if isinstance(policy, str | os.PathLike) and not Path(policy).exists():
            check_output(policy, USER_POLICY.name)
            say(f"There is no policy at {policy} yet, so one will be trained and saved there.")
            self.train().save(policy)
        return self._opened(policy)

    def _opened(self, policy: Any) -> Any:
        return UserPolicy.load(policy) if isinstance(policy, str | os.PathLike) else policy

    def _behaviour(self, policy: Any) -> Any:
        if not isinstance(policy, UserPolicy):
            raise CogfitError(f"policy must be a UserPolicy from train(), or its file, not {policy!r}.")
        return policy.strategy

    def _checked(self, policy: UserPolicy, declared: dict[str, Any]) -> dict[str, Any]:
        """A model's declarations for a policy, which is refused if it was trained for another task."""
        found = replay.check(policy, self.player())
        own = {"trained_range": policy.trained_range, "after_edit": lambda: replay.check(policy, self.player())}
        return own | {"user_policy": policy.methods()} | declared | {"caveats": [*declared.get("caveats", ()), *found]}

    def _people(self, policy: Any, params: Mapping[str, Any], count: int, seed: int) -> Params:
        model = self._declared().fix(params)
        if isinstance(policy, UserPolicy):
            policy.trained_range.check_values(model.fixed)
        count = whole_number("The number of episodes", count, 1, MOST_EPISODES)
        return drawn_people(model, count, np.random.default_rng(checked_seed(seed)))
