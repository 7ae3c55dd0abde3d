"""`Kernel`: one person's trial, as the pure functions that all compiled code calls."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from cogfit.errors import ModelError
from cogfit.model.absence import Absences, with_stand_ins
from cogfit.model.calling import check_outcome_names
from cogfit.model.edits import Edits
from cogfit.model.priors import Params
from cogfit.model.spaces import Choice, Circular, Real, Sequence, Space, Spaces
from cogfit.model.tracing import explained
from cogfit.model.unknown import given_outcomes, history, unmarked
from cogfit.model.vectors import Vectors, with_arrays, with_elements


@dataclass(frozen=True)
class State:
    """What a person carries from trial to trial.

    `start(params)` gives the first state, as any nest of arrays, and `update(state, params, design,
    outcome)` the next. Each value of the column `reset_on` has a state of its own, which resumes if the value comes
    back. With no `update` the state is set-up, done once for each parameter set, and trials stay independent.
    """

    start: Callable[..., Any]
    update: Callable[..., Any] | None = None
    reset_on: str | None = None

    def __post_init__(self) -> None:
        if not callable(self.start) or not (self.update is None or callable(self.update)):
            raise ModelError("State takes functions: start(params) and update(state, params, design, outcome).")
        if self.reset_on and self.update is None:
            raise ModelError("A State with no update never changes, so it cannot take reset_on.")


@dataclass(frozen=True, eq=False)
class Kernel:
    """A model's functions, with one signature each whether or not the model has a state.

    `params` includes the fixed parameters. A design or an outcome is a dict of codes, with a vector as its elements.
    A model with no state has the state None. Each method explains a mistake in the user's function, and checks its
    answer. A model that is made from another calls that one's kernel: see `adapted`.
    """

    simulator: Callable[..., Any]
    log_likelihood: Callable[..., Any] | None
    latent_function: Callable[..., Any] | None
    state: State | None
    outcomes: Spaces
    absences: Absences
    vectors: Vectors
    edits: Edits

    def init(self, params: Params) -> Any:
        """Return the state at the start of a block."""
        if self.state is None:
            return None
        return jax.tree.map(jnp.asarray, self._call("State's start(params)", self.state.start, params))

    def sample(self, key: jax.Array, params: Params, design: Params, state: Any = None) -> Params:
        """Return one trial's outcome codes."""
        answer = self._call_on_state("simulator(key, params, design", self.simulator, key, params, design, state)
        outcome = with_elements(self.vectors, answer, xp=jnp)
        check_outcome_names(outcome, list(self.outcomes))
        codes = {name: _code(name, space, outcome) for name, space in self.outcomes.items()}
        return with_stand_ins(self.absences, codes | given_outcomes(design), design, jnp)

    def log_prob(self, outcome: Params, params: Params, design: Params, state: Any = None) -> jax.Array:
        """Return one trial's log likelihood."""
        if self.log_likelihood is None:
            raise ModelError("The model has no log_likelihood.")
        call = "log_likelihood(outcome, params, design"
        answer = self._call_on_state(call, self.log_likelihood, self._as_written(outcome), params, design, state)
        return _scalar("The log likelihood", answer)

    def update(self, state: Any, params: Params, design: Params, outcome: Params) -> Any:
        """Return the state after a trial."""
        if self.state is None or self.state.update is None:
            return state
        call = "State's update(state, params, design, outcome)"
        outcome = outcome | history(design)
        following = self._call(
            call, self.state.update, state, params, self._as_written(design), self._as_written(outcome)
        )
        return jax.tree.map(jnp.asarray, following)

    def latents(self, outcome: Params, params: Params, design: Params, state: Any = None) -> dict[str, jax.Array]:
        """Return one trial's latent variables, which may be arrays. `state` is the one before the trial."""
        if self.latent_function is None:
            return {}
        call = "latents(outcome, params, design"
        answer = self._call_on_state(call, self.latent_function, self._as_written(outcome), params, design, state)
        if not isinstance(answer, Mapping) or not all(isinstance(name, str) for name in answer):
            raise ModelError(f"latents must return a dict such as {{'error': ...}}, not {type(answer).__name__}.")
        return {name: _numbers(f"The latent {name!r}", value) for name, value in answer.items()}

    def adapted(
        self,
        inputs: Callable[[Params, Params], tuple[Params, Params]],
        *,
        start: Callable[[Params], Any] | None = None,
        outcome_in: Callable[[Params], Params] = dict,
        outcome_out: Callable[[Params], Params] = dict,
        log_jacobian: Callable[[Params, Params], Any] | None = None,
    ) -> dict[str, Any]:
        """Return the simulator, log_likelihood, latents and state of a `Model` that runs this trial on other values.

        Args:
            inputs: takes the new model's parameters and design, and returns this one's.
            start: takes the new model's parameters, and returns the first state. By default it is `init`.
            outcome_in, outcome_out: turn the new model's outcome into this one's, and back.
            log_jacobian: takes the new model's outcome and design, and returns what to add to the log likelihood.
        """

        def simulator(key: jax.Array, params: Params, design: Params, state: Any = None) -> Params:
            return outcome_out(self.sample(key, *inputs(params, design), state))

        def log_likelihood(outcome: Params, params: Params, design: Params, state: Any = None) -> jax.Array:
            log_prob = self.log_prob(outcome_in(outcome), *inputs(params, design), state)
            return log_prob + log_jacobian(outcome, design) if log_jacobian else log_prob

        def latents(outcome: Params, params: Params, design: Params, state: Any = None) -> dict[str, jax.Array]:
            return self.latents(outcome_in(outcome), *inputs(params, design), state)

        def update(state: Any, params: Params, design: Params, outcome: Params) -> Any:
            return self.update(state, *inputs(params, design), outcome_in(outcome))

        own = self.state
        return {
            "simulator": simulator,
            "log_likelihood": log_likelihood if self.log_likelihood else None,
            "latents": latents if self.latent_function else None,
            "state": own and State(start or self.init, update if own.update else None, own.reset_on),
        }

    def _as_written(self, values: Params) -> Params:
        """A design or an outcome as the user's functions take it, with each vector as an array."""
        return with_arrays(self.vectors, unmarked(values), jnp)

    def _call_on_state(
        self, opening: str, function: Callable[..., Any], first: Any, params: Params, design: Params, state: Any
    ) -> Any:
        """The function gets the state as a last argument only if the model has one."""
        if self.state is None:
            return self._call(f"{opening})", function, first, params, self._as_written(design))
        return self._call(f"{opening}, state)", function, first, params, self._as_written(design), state)

    def _call(self, call: str, function: Callable[..., Any], *arguments: Any) -> Any:
        self.edits.note_trace()
        with explained(call, function):
            return function(*arguments)


def as_recorded(space: Space, code: Any) -> jax.Array:
    """A simulated outcome in the type that a recorded one has, so that `update` sees no difference."""
    fractions = isinstance(space, Real) or (isinstance(space, Choice) and space.codes.dtype.kind == "f")
    return code.astype(float if fractions else int)


def _code(name: str, space: Space, outcome: Params) -> jax.Array:
    if not isinstance(space, Sequence):
        value = _scalar(f"The outcome {name!r}", outcome[name])
        return space.wrapped(value, jnp) if isinstance(space, Circular) else value
    if np.shape(outcome[name]) != (space.most,):
        raise ModelError(
            f"The sequence {name!r} must be an array of {space.most} values, the most that {space.length} can be, "
            f"but it has shape {np.shape(outcome[name])}. Values past the {space.length} are ignored."
        )
    count = _scalar(f"The outcome {space.length!r}", outcome[space.length])
    return jnp.where(jnp.arange(space.most) < count, jnp.asarray(outcome[name], float), space.padding)


def _scalar(what: str, value: Any) -> jax.Array:
    if value is None or isinstance(value, str | Mapping):
        raise ModelError(f"{what} must be a number, not {value!r}. For a Choice of labels, give the position.")
    array = jnp.asarray(value)
    if array.size != 1:
        raise ModelError(f"{what} must be one number for one trial, but it has shape {array.shape}.")
    return array.reshape(())


def _numbers(what: str, value: Any) -> jax.Array:
    try:
        return jnp.asarray(value, float)
    except (TypeError, ValueError) as error:
        raise ModelError(f"{what} must be a number or an array of numbers, not {value!r}.") from error
