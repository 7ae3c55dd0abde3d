"""The steps of a policy, on which running, fitting and saving it are built."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from cogfit.design.filter import Doubts, Filter
from cogfit.design.values import Values
from cogfit.errors import CogfitError
from cogfit.model.base import BaseModel
from cogfit.model.design_rules import DesignRules
from cogfit.model.fingerprint import Fingerprint
from cogfit.model.format_1 import declarations_1
from cogfit.model.priors import Params
from cogfit.model.settings import settings_of
from cogfit.simulation.lapses import USUAL_RATE
from cogfit.simulation.stepping import History
from cogfit.storage.archive import Arrays
from cogfit.storage.checkpoint import fingerprint


@dataclass
class Training:
    """How a policy came to be.

    Attributes:
        sessions: how many people were simulated.
        curve: the score as training went, beside the sessions simulated by then.
        beat_random: whether it did better than random designs, if it was put to the test.
        verdict: that test's result, as a sentence.
        warnings: reasons to distrust the policy.
    """

    method: str = ""
    settings: dict[str, Any] = field(default_factory=dict)
    seed: int = 0
    seconds: float = 0.0
    sessions: int = 0
    curve: dict[str, list[float]] = field(default_factory=dict)
    beat_random: bool | None = None
    verdict: str = ""
    warnings: list[str] = field(default_factory=list)


class Progress(NamedTuple):
    """One person's place in a session: their seed, how many trials they have had, and the policy's memory of those."""

    seed: Any
    trial: Any
    memory: Any


class Steps(NamedTuple):
    """A policy's `start`, `propose` and `observe` on codes, in the form that `run_trials` takes.

    Attributes:
        in_step: whether many people run faster together than in turn, as in `Filter`.
    """

    start: Callable[[Any], Progress]
    choose: Callable[[Progress, Any], tuple[Params, Any]]
    update: Callable[[Progress, History, Any], Progress]
    in_step: bool = False


class BasePolicy(ABC):
    """A policy as simulating, fitting and saving need it. `Policy` describes the attributes.

    Attributes:
        compiled_steps: its steps as JAX functions, if it has those, so that a whole session compiles.
    """

    adaptive = True
    bounded = False
    simulator_only = False
    lapses = USUAL_RATE
    own_filter: Filter | None = None
    compiled_steps: Steps | None = None
    blocks: np.ndarray | None = None
    network: tuple[Any, Any] | None = None
    trained_on: tuple[BaseModel, Fingerprint] | None = None

    def __init__(self, model: BaseModel, trials: int) -> None:
        self.model, self.trials = model, trials
        self.training = Training(type(self).__name__)
        # The person and this policy as one simulator, kept because it has been compiled.
        self.through: BaseModel | None = None

    @abstractmethod
    def start(self, seed: int) -> Any:
        """Return the state before a person's first trial. All randomness must come from `seed`."""

    @abstractmethod
    def propose(self, state: Any) -> Values:
        """Return the next design. The same state gives the same design."""

    @abstractmethod
    def observe(self, state: Any, design: Values, outcome: Values | None) -> Any:
        """Return a new state, after the design that was really shown. `outcome` is None if the trial was lost."""

    def doubts(self, state: Any) -> Doubts | None:
        """Return the evidence of guessing in the trials so far, if the policy's own state keeps track of it."""
        return None

    def arrays(self) -> Arrays:
        """Return what training found, for the method's `restore` to take back."""
        return {}

    @cached_property
    def label(self) -> str:
        """The method's name and a fingerprint, by which a log knows its policy."""
        model, training = self.model, self.training
        parts = self.trials, self.arrays() or training.settings or self.own_settings(), declarations_1(model)
        return f"{training.method} {fingerprint(parts)[:12]}"

    @cached_property
    def design_rules(self) -> DesignRules:
        """Which designs the model allows, and what they cost."""
        return DesignRules.of(self.model)

    def check_model(self) -> None:
        """Follow any edit to the model's functions, or refuse it if the policy learned from them as they were."""
        original, known = self.trained_on or (None, None)
        if original is not self.model:
            self.model.refresh()
        if original and known and (difference := known.difference(original)):
            raise CogfitError(f"The model has been edited since this policy was trained: {difference}. Train it again.")

    def own_settings(self) -> dict[str, Any]:
        """Return the attributes that a user's subclass has added."""
        shared = ("model", "trials", "training", "through", "label", "trained_on", "design_rules")
        ours = type(self).__module__.startswith("cogfit.")
        return {} if ours else {name: it for name, it in settings_of(self).items() if name not in shared}

    def __repr__(self) -> str:
        return f"<{self.training.method} policy for {self.trials} trials of {self.model.name}>"


def drop_defaults(method: object, *names: str) -> None:
    """Leave these settings to a method's class wherever they have its values.

    A policy's label is made from its method's own attributes, and older logs have a label without the newer ones.
    """
    for name in names:
        if getattr(method, name) == getattr(type(method), name):
            object.__delattr__(method, name)


def past_horizon(policy: BasePolicy) -> CogfitError:
    """The error for a trial that a policy was not made for."""
    return CogfitError(
        f"This policy's horizon is {policy.trials} trials, and it cannot go past that. Train one with a larger trials=."
    )
