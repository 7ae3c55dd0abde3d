"""`BlackBox`: the simulator that a lab already has."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np

from cogfit.errors import ModelError, cause
from cogfit.model.absence import with_gaps
from cogfit.model.base import BaseModel
from cogfit.model.calling import Call, private
from cogfit.model.priors import Params, describe_values
from cogfit.model.schedule import Columns, Schedule
from cogfit.model.sequences import as_columns, code_shape, sequences
from cogfit.model.spaces import Choice, Circular, decoded
from cogfit.model.vectors import with_arrays


class BlackBox(BaseModel):
    """A whole session in plain Python: `simulator(rng, params, designs) -> outcomes`.

    `rng` is a NumPy `Generator`. `designs` and `outcomes` are dicts of arrays with one entry a trial.
    A `Sequence` has a list for each trial, and a `Vector` a row.
    Unless the model declares a design of that name, `designs["trial"]` counts the trials from 0, so a
    model with no designs still knows how many to run. The simulator may be slow, fail, or call a program.

    It takes `Model`'s arguments, but for these:
        log_likelihood: `f(outcomes, params, designs)`, one value a trial.
        latents: `f(outcomes, params, designs)`, a dict of arrays with one entry a trial.
        independent_trials: True if no trial depends on an earlier one.

    Example:
        >>> import numpyro.distributions as dist
        >>> def simulator(rng, params, designs):
        ...     return {"rt": rng.exponential(params["mean"], len(designs["trial"]))}
        >>> model = cogfit.BlackBox(simulator, priors={"mean": dist.Uniform(0.2, 2.0)}, outcomes={"rt": cogfit.Real()})
        >>> model.simulate({"mean": 0.5}, trials=20).shape
        (20, 1)
    """

    noise_source = "the rng"
    call_advice = " It is called as simulator(rng, params, designs)."

    def __init__(self, simulator: Callable[..., Any], *, independent_trials: bool = False, **declared: Any) -> None:
        super().__init__(simulator, **declared)
        self.independent_trials = independent_trials

    def call(self, schedule: Schedule, seed: int) -> Call:
        """Return the simulator bound to a schedule, in a form that can be sent to another process."""
        labels = {
            name: space.options if isinstance(space, Choice) and space.labelled else ()
            for name, space in self.outcomes.items()
        }
        runs = [(self._designs(schedule, rows), len(rows)) for rows in self._runs(schedule)]
        lists = {name: (it.length, it.most, it.padding) for name, it in sequences(self.outcomes).items()}
        turns = {name: (it.low, it.high) for name, it in self.outcomes.items() if isinstance(it, Circular)}
        codes = schedule.designs if self.absences else {}
        return Call(self.simulator, runs, labels, lists, seed, self.absences, codes, self.vectors, turns)

    def values(self, params: Params, row: int) -> Params:
        """Return one parameter set of a batch, with the fixed parameters."""
        free = {name: values[row] for name, values in params.items()}
        return free | {name: value for name, value in self.fixed.items() if name not in free}

    def run(self, params: Params, schedule: Schedule, seed: int, indices: np.ndarray) -> Columns:
        """Return outcome codes, as `BaseModel.run` does. Any failure is an error here; a fit tolerates a few."""
        call, results = self.call(schedule, seed), []
        for row, index in enumerate(indices):
            result = call(self.values(params, row), int(index))
            if isinstance(result, str):
                raise ModelError(f"The simulator failed at {describe_values(self.values(params, row))}: {result}.")
            results.append(result)
        return {name: np.stack([result[name] for result in results]) for name in self.outcomes}

    def run_or_nan(self, params: Params, schedule: Schedule, seed: int, indices: np.ndarray) -> Columns:
        """Return what `run` does, but with NaN for a simulation that raised."""
        call = self.call(schedule, seed)
        failed = {name: np.full((schedule.trials, *code_shape(space)), np.nan) for name, space in self.outcomes.items()}
        answers = [call(self.values(params, row), int(index)) for row, index in enumerate(indices)]
        results = [failed if isinstance(answer, str) else answer for answer in answers]
        return {name: np.stack([result[name] for result in results]) for name in failed}

    def score(self, params: Params, schedule: Schedule, outcomes: Columns) -> np.ndarray:
        """Return each trial's log likelihood, as `BaseModel.score` does."""
        if self.log_likelihood is None:
            raise ModelError(f"{self.name} has no log_likelihood.")
        scores = np.zeros((len(next(iter(params.values()))), schedule.trials))
        for row, rows, score in self._on_recorded("log_likelihood", self.log_likelihood, params, schedule, outcomes):
            scores[row, rows] = _each_trial("log_likelihood", score, len(rows), vectors=False)
        return scores

    def latent_values(self, params: Params, schedule: Schedule, outcomes: Columns) -> Columns:
        """Return each latent under a batch of parameter sets, shaped (batch, trials, ...), and NaN on a lost trial."""
        assert self.latents
        batch, found = len(next(iter(params.values()))), {}
        for row, rows, latents in self._on_recorded("latents", self.latents, params, schedule, outcomes):
            if not isinstance(latents, Mapping):
                raise ModelError(f"latents must return a dict such as {{'error': ...}}, not {type(latents).__name__}.")
            for name, answer in latents.items():
                values = _each_trial(f"The latent {name!r}", answer, len(rows), vectors=True)
                if name not in found:
                    found[name] = np.full((batch, schedule.trials, *values.shape[1:]), np.nan)
                found[name][row, rows] = values
        return found

    def _on_recorded(
        self, role: str, function: Callable[..., Any], params: Params, schedule: Schedule, outcomes: Columns
    ) -> Iterator[tuple[int, np.ndarray, Any]]:
        """Call `function(outcomes, params, designs)`. Yield the parameter set's row, the trials, and its answer."""
        for run in self._runs(schedule):
            rows = run[~schedule.lost[run]]
            designs = self._designs(schedule, rows)
            codes = {name: column[rows] for name, column in (schedule.designs | outcomes).items()}
            recorded = with_arrays(self.vectors, with_gaps(self.absences, as_columns(self.outcomes, codes), codes))
            for row in range(len(next(iter(params.values()))) if len(rows) else 0):
                values = self.values(params, row)
                try:
                    answer = function(*map(private, (recorded, values, designs)))
                except Exception as error:
                    raise ModelError(
                        f"Your {role}(outcomes, params, designs) failed at {describe_values(values)}: {cause(error)}."
                    ) from error
                yield row, rows, answer

    def _runs(self, schedule: Schedule) -> list[np.ndarray]:
        """The rows of each call. Pooled people must not learn from each other's trials."""
        starts = np.flatnonzero(np.diff(schedule.person) * (not self.independent_trials)) + 1
        return np.split(np.arange(schedule.trials), starts)

    def _designs(self, schedule: Schedule, rows: np.ndarray) -> Columns:
        codes = schedule.take(rows).designs
        designs = codes | {name: decoded(space, codes[name]) for name, space in self.designs.items()}
        designs = with_arrays(self.vectors, with_gaps(self.absences, designs, codes))
        return designs | {"trial": designs.get("trial", np.arange(len(rows)))}


def _each_trial(what: str, answer: Any, trials: int, vectors: bool) -> np.ndarray:
    try:
        values = np.atleast_1d(np.asarray(answer, float))
    except (TypeError, ValueError) as error:
        raise ModelError(f"{what} must give numbers: {error}.") from error
    if len(values) != trials or (values.ndim > 1 and not vectors):
        raise ModelError(
            f"{what} must return one value for each of the {trials} trials, but it returned shape {np.shape(answer)}."
        )
    return values
