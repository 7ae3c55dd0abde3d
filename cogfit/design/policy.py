"""What a design method is given, and the policy that it gives back."""

from abc import abstractmethod
from typing import Any, Protocol, runtime_checkable

import jax
import jax.numpy as jnp
import numpy as np

from cogfit.design.base import BasePolicy, Progress, Steps, past_horizon
from cogfit.design.describing import described
from cogfit.design.saving import save
from cogfit.design.values import Values, to_values, trial_codes
from cogfit.inference.protocol import FittingMethod, Run
from cogfit.inference.result import Fit
from cogfit.model.base import BaseModel
from cogfit.model.batching import ONE_THREAD, compiled_32
from cogfit.model.priors import Params
from cogfit.simulation.stepping import History, narrowed
from cogfit.storage.atomic import PathLike


class Policy(BasePolicy):
    """A rule for choosing trials. It holds nothing about any person: that is all in the state that it hands back.

    Attributes:
        trials: the horizon.
        adaptive: whether a design may depend on earlier outcomes.
        bounded: whether it refuses to be shown a design outside the model's range, as a trained policy must.
        simulator_only: whether it never uses the likelihood, so that its file stays valid if only that changes.
        lapses: the lapse rate that its sessions allow for. With 0, they take every answer as the model's own.
        own_filter: its own estimator, if it has one, which follows the posterior trial by trial.
        blocks: each trial's block, if the model's state resets on a column that is not a design.
        network: the `PolicyNetwork` and weights behind one of cogfit's learned policies.
        trained_on: the model that such a policy learned from, and its fingerprint then.
    """

    def with_lapses(self, lapses: float) -> "Policy":
        """Return the policy for a session that was begun with another lapse rate, if its designs depend on that."""
        return self

    def methods(self) -> str:
        """Return sentences for a paper on how the trials were chosen. `Fit.methods` has those on the analysis."""
        return described(self)

    def save(self, path: PathLike) -> None:
        """Write a file that `cogfit.load` opens. Another trained policy that was there is kept beside it."""
        save(self, path)

    def fit(self, data: Any, method: FittingMethod | None = None, **options: Any) -> Fit:
        """Fit trials that this policy chose, by its own estimator or by `method`. It takes `cogfit.fit`'s options.

        A method that simulates does so through the policy, so that simulated people get their own designs.

        Returns:
            A `Fit`, with a posterior for each participant.
        """
        from cogfit.design.refitting import refit  # The fitting methods are slow to import.

        return refit(self, data, method, **options)


@runtime_checkable
class DesignMethod(Protocol):
    """Anything that turns a model into a `Policy`.

    If its policies have `arrays`, it also has `restore(model, trials, arrays)`, which gives such a policy back.
    """

    def train(self, model: BaseModel, trials: int, run: Run) -> Policy:
        """Return a policy for sessions of up to `trials` trials."""


class CompiledPolicy(Policy):
    """A policy made of pure JAX functions of one person. An experiment and the harness run the same ones.

    Attributes:
        warm: whether all that an experiment needs has been compiled.
    """

    compiled_steps: Steps
    warm = False

    def __init__(self, model: BaseModel, trials: int, in_step: bool = True) -> None:
        """`in_step` is as in `Filter`."""
        super().__init__(model, trials)
        self.compiled_steps = Steps(self._first_state, self._next_design, self._next_state, in_step)
        options = ONE_THREAD if in_step else {}
        self._start = compiled_32(self._first_state, options)
        self._propose = compiled_32(self._next_design, options)
        self._observe = compiled_32(self._next_state, options)

    @abstractmethod
    def begin(self, key: jax.Array) -> Any:
        """The memory before any trial."""

    @abstractmethod
    def choose(self, key: jax.Array, memory: Any, trial: jax.Array) -> Params:
        """The design codes for a trial, counted from 0."""

    @abstractmethod
    def update(self, key: jax.Array, memory: Any, design: Params, outcome: Params, seen: jax.Array) -> Any:
        """The memory after a trial, which was lost unless `seen`."""

    def start(self, seed: int) -> Progress:
        """See `Policy`."""
        return self._start(np.uint32(seed))

    def propose(self, state: Progress) -> Values:
        """See `Policy`."""
        self.check_horizon(int(state.trial))
        return to_values(self.model.designs, self._propose(state)[0])

    def observe(self, state: Progress, design: Values, outcome: Values | None) -> Progress:
        """See `Policy`."""
        self.check_horizon(int(state.trial))
        return self._observe(state, trial_codes(self.model, design, outcome))

    def check_horizon(self, done: int) -> None:
        """Refuse a trial past the horizon."""
        if done >= self.trials:
            raise past_horizon(self)

    def block_of(self, trial: jax.Array) -> Params:
        """Return a trial's block under its column's name, or nothing if the policy plans no blocks."""
        if self.blocks is None or not self.model.block_column:
            return {}
        return {self.model.block_column: jnp.asarray(narrowed(self.blocks))[trial]}

    def _first_state(self, seed: jax.Array) -> Progress:
        state = Progress(seed, np.int32(0), None)
        return firm(state._replace(memory=self.begin(_key(state, 0))))

    def _next_design(self, state: Progress, given: Any = None) -> tuple[Params, None]:
        return self.choose(_key(state, 1), state.memory, state.trial) | self.block_of(state.trial), None

    def _next_state(self, state: Progress, trial: History, note: None = None) -> Progress:
        memory = self.update(_key(state, 2), state.memory, *trial)
        return firm(Progress(state.seed, state.trial + 1, memory))


def _key(state: Progress, purpose: int) -> jax.Array:
    return jax.random.fold_in(jax.random.key(state.seed), 3 * state.trial + purpose)


def firm(tree: Any) -> Any:
    """With no weak types, which would cost a second compilation when the result is passed back in."""
    return jax.tree.map(lambda leaf: jax.lax.convert_element_type(leaf, leaf.dtype), tree)
