"""What a design method is given, and the policy that it gives back."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple, Protocol, runtime_checkable

import jax
import numpy as np

from cogfit.design.tracking import Tracker
from cogfit.design.values import Values, design_codes, outcome_codes, to_values
from cogfit.errors import CogfitError
from cogfit.inference.protocol import FittingMethod, Run
from cogfit.inference.result import Fit
from cogfit.model.base import BaseModel
from cogfit.model.batching import ONE_THREAD, compiled_32
from cogfit.model.priors import Params
from cogfit.model.settings import settings_of
from cogfit.model.witness import declarations
from cogfit.storage.archive import Arrays
from cogfit.storage.atomic import PathLike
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


class Policy(ABC):
    """A rule for choosing trials. It holds nothing about any person: that is all in the state that it hands back.

    Attributes:
        trials: the horizon.
        adaptive: whether a design may depend on earlier outcomes.
        bounded: whether it refuses to be shown a design outside the model's range, as a trained policy must.
        tracker: its own estimator, if it has one.
        blocks: each trial's block, if the model's state resets on a column that is not a design.
        network: the player and weights behind one of cogfit's learned policies.
    """

    adaptive = True
    bounded = False
    tracker: Tracker | None = None
    blocks: np.ndarray | None = None
    network: tuple[Any, Any] | None = None

    def __init__(self, model: BaseModel, trials: int) -> None:
        self.model, self.trials = model, trials
        self.training = Training(type(self).__name__)
        # The person and this policy as one simulator, kept because it has been compiled.
        self.through: BaseModel | None = None

    @abstractmethod
    def start(self, seed: int) -> Any:
        """The state before a person's first trial. All randomness must come from `seed`."""

    @abstractmethod
    def propose(self, state: Any) -> Values:
        """The next design. The same state gives the same design."""

    @abstractmethod
    def observe(self, state: Any, design: Values, outcome: Values | None) -> Any:
        """A new state, after the design that was really shown. `outcome` is None if the trial was lost."""

    def arrays(self) -> Arrays:
        """What training found, for the method's `restore` to take back."""
        return {}

    @cached_property
    def label(self) -> str:
        """The method's name and a fingerprint, by which a log knows its policy."""
        model, training = self.model, self.training
        parts = self.trials, self.arrays() or training.settings or self.own_settings(), declarations(model)
        return f"{training.method} {fingerprint(parts)[:12]}"

    def own_settings(self) -> dict[str, Any]:
        """The attributes that a user's subclass has added."""
        shared = ("model", "trials", "training", "through", "label")
        ours = type(self).__module__.startswith("cogfit.")
        return {} if ours else {name: it for name, it in settings_of(self).items() if name not in shared}

    def save(self, path: PathLike) -> None:
        """Write a file that `cogfit.load` opens. Another trained policy that was there is kept beside it."""
        from cogfit.design.files import save  # It has to know every kind of policy.

        save(self, path)

    def fit(self, data: Any, method: FittingMethod | None = None, **options: Any) -> Fit:
        """Fit trials that this policy chose, by its own estimator or by `method`. It takes `cogfit.fit`'s options.

        A method that simulates does so through the policy, so that simulated people get their own designs.
        """
        from cogfit.design.refitting import refit  # It runs policies.

        return refit(self, data, method, **options)

    def __repr__(self) -> str:
        return f"<{self.training.method} policy for {self.trials} trials of {self.model.name}>"


@runtime_checkable
class DesignMethod(Protocol):
    """Anything that turns a model into a `Policy`.

    If its policies have `arrays`, it also has `restore(model, trials, arrays)`, which gives such a policy back.
    """

    def train(self, model: BaseModel, trials: int, run: Run) -> Policy:
        """A policy for sessions of up to `trials` trials."""


class Progress(NamedTuple):
    """A compiled policy's state."""

    seed: Any
    trial: Any
    memory: Any


class CompiledPolicy(Policy):
    """A policy made of pure JAX functions of one person. An experiment and the harness run the same ones.

    Attributes:
        in_step: as in `Tracker`.
        warm: whether all that an experiment needs has been compiled.
    """

    in_step, warm = True, False

    def __init__(self, model: BaseModel, trials: int) -> None:
        super().__init__(model, trials)
        options = ONE_THREAD if self.in_step else {}
        self._start = compiled_32(self.first_state, options)
        self._propose = compiled_32(self.next_design, options)
        self._observe = compiled_32(self.next_state, options)

    @abstractmethod
    def begin(self, key: jax.Array) -> Any:
        """The memory before any trial."""

    @abstractmethod
    def choose(self, key: jax.Array, memory: Any, trial: jax.Array) -> Params:
        """The design codes for a trial, counted from 0."""

    @abstractmethod
    def absorb(self, key: jax.Array, memory: Any, design: Params, outcome: Params, seen: jax.Array) -> Any:
        """The memory after a trial, which was lost unless `seen`."""

    def first_state(self, seed: jax.Array) -> Progress:
        """`start`, for compiled code."""
        state = Progress(seed, np.int32(0), None)
        return firm(state._replace(memory=self.begin(_key(state, 0))))

    def next_design(self, state: Progress) -> Params:
        """`propose`, for compiled code."""
        return self.choose(_key(state, 1), state.memory, state.trial)

    def next_state(self, state: Progress, design: Params, outcome: Params, seen: jax.Array) -> Progress:
        """`observe`, for compiled code."""
        return firm(
            Progress(state.seed, state.trial + 1, self.absorb(_key(state, 2), state.memory, design, outcome, seen))
        )

    def start(self, seed: int) -> Progress:
        """See `Policy`."""
        return self._start(np.uint32(seed))

    def propose(self, state: Progress) -> Values:
        """See `Policy`."""
        self.check_horizon(int(state.trial))
        return to_values(self.model.designs, self._propose(state))

    def observe(self, state: Progress, design: Values, outcome: Values | None) -> Progress:
        """See `Policy`."""
        model = self.model
        self.check_horizon(int(state.trial))
        return self._observe(
            state, design_codes(model, design), outcome_codes(model, outcome), np.bool_(outcome is not None)
        )

    def check_horizon(self, done: int) -> None:
        """Refuse a trial past the horizon."""
        if done >= self.trials:
            raise past_horizon(self)


def past_horizon(policy: Policy) -> CogfitError:
    """The error for a trial that a policy was not made for."""
    return CogfitError(
        f"This policy's horizon is {policy.trials} trials, and it cannot go past that. Train one with a larger trials=."
    )


def _key(state: Progress, purpose: int) -> jax.Array:
    return jax.random.fold_in(jax.random.key(state.seed), 3 * state.trial + purpose)


def firm(tree: Any) -> Any:
    """With no weak types, which would cost a second compilation when the result is passed back in."""
    return jax.tree.map(lambda leaf: jax.lax.convert_element_type(leaf, leaf.dtype), tree)
