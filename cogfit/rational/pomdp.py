"""`Pomdp`: any task that a person might learn, solved by one policy trained across the prior."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

import jax
import numpy as np
from numpyro.distributions import Distribution

from cogfit.errors import ModelError, checked_seed, listed, whole_number
from cogfit.learning.ppo import Ppo
from cogfit.model.compiled import Model
from cogfit.model.priors import Params
from cogfit.model.spaces import Space, Spaces
from cogfit.progress import say
from cogfit.rational.episodes import Episodes, head_for
from cogfit.rational.policy import UserPolicy
from cogfit.storage.atomic import PathLike
from cogfit.storage.checkpoint import Checkpoint


@dataclass(frozen=True, kw_only=True)
class Pomdp:
    """A task, as JAX functions of one episode. An episode is one trial.

    Attributes:
        reset: `f(key, params, design) -> state`, where a state is any nest of arrays.
        step: `f(key, state, action, params, design) -> (state, reward, done)`.
        observe: `f(state, params, design)`: all that the person knows, memory included, as an array of
            numbers near 1 in size. The design reaches the policy only through this.
        outcome: `f(state, params, design) -> outcomes`: what the experimenter records at the end.
        actions: a `Choice`, `Integer` or `Binary`; a bounded `Real`; or a list of those.
        max_steps: the episode stops here, done or not.
        deadline: True if that limit is part of the task, so that nothing can be earned after it. False
            if it only cuts the simulation short, and the person acts as if they could go on.
        discount: the weight of the next step's value.
        decisive: True if the trained person always takes their best action, so that what remains of PPO's
            exploration cannot pass for noise in the person. By default they draw actions as in training.
        priors, fixed, designs, outcomes, allowed, cost: as for `Model`.
        policy_inputs: the parameters that the best behaviour depends on. By default, all the free ones.
    """

    reset: Callable[..., Any]
    step: Callable[..., Any]
    observe: Callable[..., Any]
    outcome: Callable[..., Any]
    actions: Space | Sequence[Space]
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
    policy_inputs: Sequence[str] | None = None

    def __post_init__(self) -> None:
        whole_number("max_steps", self.max_steps, 1, 100_000)
        head_for(self.actions)
        if not 0 < self.discount <= 1:
            raise ModelError(f"discount must be above 0 and at most 1, not {self.discount!r}.")
        if unknown := set(self.policy_inputs or ()) - {*self.priors, *self.fixed}:
            raise ModelError(f"policy_inputs names {listed(sorted(unknown))}, which is not a parameter.")

    def fix(self, **values: Any) -> "Pomdp":
        """Return a copy with these parameters held, to train a policy for one kind of person."""
        held = self._model(self.reset).fix(values)
        return replace(self, priors=dict(held.priors), fixed=held.fixed)

    def train(
        self, settings: Ppo | None = None, *, seed: int = 0, checkpoint: Checkpoint = True, verbose: bool = True
    ) -> UserPolicy:
        """Train one policy for every parameter set in the prior. The same call resumes after Ctrl-C.

        Returns:
            A `UserPolicy`, to give to `model` or to save.
        """
        return UserPolicy.train(self._episodes(), settings or Ppo(), checked_seed(seed), checkpoint, verbose)

    def model(self, policy: UserPolicy | PathLike | None = None, **declared: Any) -> Model:
        """Return the model of a person who does this task as well as it can be done.

        `policy` is a trained policy or its file. With none, one is trained on the default settings; if the
        file does not exist, one is trained and saved there. Other arguments go to `Model`.
        """
        if policy is None:
            policy = self.train()
        elif not isinstance(policy, UserPolicy):
            if not Path(policy).exists():
                say(f"There is no policy at {policy} yet, so one will be trained and saved there.")
                self.train().save(policy)
            policy = UserPolicy.load(policy)
        trained, episodes = policy, self._episodes()
        trained.check(episodes)

        def simulator(key: jax.Array, params: Params, design: Params) -> Any:
            return self.outcome(episodes.play(trained.act, key, params, design).state, params, design)

        own = {"name": "pomdp", "trained_range": trained.trained_range, "after_edit": partial(trained.check, episodes)}
        return self._model(simulator, **own | declared)

    def returns(
        self, policy: UserPolicy, params: Mapping[str, Any], episodes: int = 10_000, seed: int = 0
    ) -> np.ndarray:
        """The discounted return of each of many episodes, on random designs, at one parameter set."""
        values = self._model(self.reset, trained_range=policy.trained_range).fix(params)
        if values.priors:
            raise ModelError(f"Give a value for {listed(values.priors)} too.")
        return self._episodes().returns(policy.act, values.fixed, episodes, checked_seed(seed))

    def _model(self, simulator: Callable[..., Any], **declared: Any) -> Model:
        parts: dict[str, Any] = {
            "priors": self.priors,
            "designs": self.designs,
            "outcomes": self.outcomes,
            "fixed": self.fixed,
            "allowed": self.allowed,
            "cost": self.cost,
        }
        return Model(simulator, **parts | declared)

    def _episodes(self) -> Episodes:
        return Episodes(self, self._model(self.reset))
