"""`Model`: a simulator of one trial, written in JAX, that cogfit batches and compiles."""

from collections.abc import Callable, Collection
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from cogfit.errors import ModelError
from cogfit.model.base import BaseModel
from cogfit.model.batching import ONE_THREAD, TRIALS_A_CALL, compiled, in_chunks, in_tiles, padded, padded_length
from cogfit.model.conversion import converted
from cogfit.model.edits import Edits
from cogfit.model.kernel import Kernel, State, as_recorded
from cogfit.model.priors import Params
from cogfit.model.schedule import Columns, Schedule
from cogfit.model.sites import check_signature, functions_of

PIECE = 128


class Model(BaseModel):
    """A person doing one trial: `simulator(key, params, design) -> outcomes`, all dicts but the key.

    Args:
        priors: a NumPyro distribution for each free parameter.
        outcomes, designs: a space for each name.
        log_likelihood: `f(outcome, params, design)`, one number for one trial.
        latents: `f(outcome, params, design) -> dict`, the hidden quantities of one trial that `Fit.latents` reports.
        summaries: `f(outcomes, designs) -> dict of numbers` for one data set, or the names of the
            statistics to take in each condition, such as `["mean", "sd"]`.
        discrepancy: `f(simulated_summaries, observed_summaries)`, one number.
        state: a `State`. The simulator, likelihood and latents then take the state as a last argument.
        fixed: values for parameters that have no prior.
        units: a unit for any parameter, shown in results.
        name: shown in messages and reports.
        optional: outcomes that the model predicts but an experiment need not record. No policy sees them.
        absent: when a design or outcome has no value, as in `{"rt": {"response": "withheld"}}`.
        allowed: `f(design)`, True for a design that may be shown. Random and chosen designs obey it.
        cost: `f(design)`, a number above 0 such as seconds. A policy then seeks information for each unit of it.
        from_data: a `FromData`, if some of the model's options or columns follow from the data.
        policies: the files of trained policies that come with the model, by the names that `load` then takes.
        method: a `Pretrained` estimator, for `fit` to choose wherever it applies.
        exchangeable: parameters whose first axis has arbitrary labels, as a mixture's components do.
            Reordering that axis of them all together must change nothing.

    Example:
        >>> import jax
        >>> import numpyro.distributions as dist
        >>> def simulator(key, params, design):
        ...     chance = jax.nn.sigmoid(design["level"] - params["threshold"])
        ...     return {"seen": jax.random.bernoulli(key, chance)}
        >>> model = cogfit.Model(
        ...     simulator,
        ...     priors={"threshold": dist.Normal(0.0, 1.0)},
        ...     designs={"level": cogfit.Real(-3, 3)},
        ...     outcomes={"seen": cogfit.Binary()},
        ... )
        >>> model.simulate({"threshold": 0.5}, trials=20).shape
        (20, 2)
    """

    costly_designs = False
    """Whether most of the likelihood's work depends on the design alone, so that trials should share it."""

    def __init__(self, simulator: Callable[..., Any], *, state: State | None = None, **declared: Any) -> None:
        super().__init__(simulator, **declared)
        if state is not None and not isinstance(state, State):
            raise ModelError(f"state must be a cogfit.State(start, update), not {state!r}.")
        self.state = state
        self.reset_on = state.reset_on if state else None
        self.independent_trials = state is None or state.update is None
        if self.optional and not self.independent_trials:
            raise ModelError("A State's update needs every outcome, so a model that has one cannot have optional ones.")
        # Variants share these: fixed values arrive as arguments, so nothing compiled depends on them.
        self._run, self._run_few = self._batched(self._run_indexed), self._batched(self._run_indexed, ONE_THREAD)
        # A learner's trials run in turn, and only a wide tile hides the cost of each step. Set-up takes turns too.
        tile = 64 if not self.independent_trials else 1 if state else 16
        self._score, self._score_alike = in_tiles(self.score_one, tile), in_tiles(self.score_alike, tile)
        self.edits, self._edits_seen = Edits(self.functions), 0
        if self.after_edit:
            self.edits.look()

    @staticmethod
    def from_numpyro(trial: Callable[..., Any], *, state: State | None = None, **declared: Any) -> "Model":
        """Make a model from one NumPyro program, which gives its simulator, its likelihood and its latents.

        `trial(params, design)` is one trial, and takes the state as a third argument if there is a `state`.

        - `numpyro.sample` under an outcome's name draws that outcome. Under `"choice, rt"` it draws both, from one
          distribution of pairs. One with `.mask(False)`, such as a reward's, is simulated but is not in the likelihood.
        - `numpyro.deterministic` is a latent, or an outcome if it has the name of one.
        - Any other sample site is hidden noise, and the model then has no likelihood.

        It takes `Model`'s other arguments, but for `log_likelihood` and `latents`.

        Returns:
            The `Model`. The last line of its `describe()` says whether it has a likelihood, and if not, why.

        Example:
            >>> import numpyro
            >>> import numpyro.distributions as dist
            >>> def trial(params, design):
            ...     evidence = numpyro.deterministic("evidence", design["level"] - params["threshold"])
            ...     numpyro.sample("seen", dist.Bernoulli(logits=evidence))
            >>> model = cogfit.Model.from_numpyro(
            ...     trial,
            ...     priors={"threshold": dist.Normal(0.0, 1.0)},
            ...     designs={"level": cogfit.Real(-3, 3)},
            ...     outcomes={"seen": cogfit.Binary()},
            ... )
            >>> model.describe().splitlines()[-1]
            'Likelihood: yes'
        """
        check_signature(trial, state is not None)
        if given := [name for name in ("simulator", "log_likelihood", "latents") if name in declared]:
            raise ModelError(f"from_numpyro takes no {given[0]}, since the trial's sites give it.")
        plain = Model(trial, state=state, **declared)
        functions, reason = functions_of(plain, plain.kernel)
        model = Model(state=state, **functions, **plain.declaration.arguments())
        model.why_no_likelihood = reason
        return model

    @property
    def kernel(self) -> Kernel:
        """One person's trial, as pure functions."""
        functions = self.simulator, self.log_likelihood, self.latents, self.state
        return Kernel(*functions, self.outcomes, self.absences, self.vectors, self.edits)

    @property
    def findings(self) -> dict[Any, Any]:
        """See `BaseModel.findings`."""
        return self.edits.cache

    def functions(self) -> list[Any]:
        """Return the model's functions, as `BaseModel.functions` does."""
        return [*super().functions(), *((self.state.start, self.state.update) if self.state else ())]

    def refresh(self) -> None:
        """See `BaseModel.refresh`."""
        self.edits.look()
        if self._edits_seen != (count := self.edits.count):
            self.compiled.clear()
            if self.after_edit:
                self.after_edit()
            self._edits_seen = count

    def in_units(self, unit: str, factor: float, names: Collection[str]) -> "Model":
        """Return a copy in which these designs and outcomes are `factor` times as large, and in `unit`.

        The parameters stay as they are, and an Analyst trained on this model can be loaded for the copy.
        """
        if self.discrepancy or self.conversion or self.regression:
            raise ModelError("in_units takes a model as it was written, with no discrepancy, other units or formula.")
        self.refresh()
        arguments, factors = converted(self, self.kernel, unit, factor, names)
        copy = Model(**arguments)
        copy.conversion = self, factors
        return copy

    def run(self, params: Params, schedule: Schedule, seed: int, indices: np.ndarray) -> Columns:
        """Return outcome codes, as `BaseModel.run` does."""
        pieced, length, size = self._shapes(len(indices), schedule.trials)
        rows = self.with_fixed(params, len(indices)), np.asarray(indices, np.uint32)
        pieces = []
        for start in range(0, schedule.trials, length):
            piece = schedule.take(np.minimum(start + np.arange(length), schedule.trials - 1))
            pieces.append(
                in_chunks(
                    self._run_few if pieced and size <= 32 else self._run,
                    rows,
                    size,
                    np.array([seed, start], np.uint32),
                    piece,
                )
            )
        return {n: np.concatenate([it[n] for it in pieces], axis=1)[:, : schedule.trials] for n in self.outcomes}

    def sets_simulated(self, count: int, trials: int) -> int:
        """Return how many data sets `run` works through for `count`, which is a whole number of batches."""
        _, _, size = self._shapes(count, trials)
        return -(-count // size) * size

    def _shapes(self, count: int, trials: int) -> tuple[bool, int, int]:
        """Whether sessions run in pieces, and the numbers of trials and of data sets in one call."""
        # With no state, sessions run in pieces of one length, so that uneven people share one compilation.
        pieced = self.state is None and PIECE / 2 < trials <= 16 * PIECE
        length = PIECE if pieced else padded_length(trials)
        return pieced, length, chunk_size(count, length, 8 if self.state else 32)

    def score(self, params: Params, schedule: Schedule, outcomes: Columns) -> np.ndarray:
        """Return each trial's log likelihood, as `BaseModel.score` does."""
        length, count = padded_length(schedule.trials), len(next(iter(params.values())))
        if (
            self.costly_designs
            and self.designs
            and not self.state
            and 16 * len(cells := schedule.cells()) <= schedule.trials
        ):
            return self._score_cells(self.with_fixed(params, count), schedule, outcomes, cells)
        shared = padded((schedule, outcomes), length)
        scores = self._score(self.with_fixed(params, count), *shared)
        return scores[:, : schedule.trials]

    def run_one(self, key: jax.Array, params: Params, schedule: Schedule, start: Any = 0) -> dict[str, jax.Array]:
        """Return one data set from trial number `start` on, as a pure function. `params` includes the fixed ones."""

        def trial(index: jax.Array, design: Params, state: Any) -> tuple[Any, Any]:
            codes = self.kernel.sample(jax.random.fold_in(key, index), params, design, state)
            return {name: as_recorded(self.outcomes[name], code) for name, code in codes.items()}, codes

        return self.over_trials(trial, start + jnp.arange(len(schedule.fresh)), params, schedule)

    def score_one(self, params: Params, schedule: Schedule, outcomes: Columns) -> jax.Array:
        """Return each trial's log likelihood, as a pure function. `params` includes the fixed ones."""

        def trial(outcome: Params, design: Params, state: Any) -> tuple[Any, Any]:
            return outcome, self.kernel.log_prob(outcome, params, design, state)

        return self.over_trials(trial, outcomes, params, schedule)

    def score_alike(self, params: Params, design: Params, outcomes: Columns) -> jax.Array:
        """Return `score_one` for trials with one design and no state. Work that needs no outcome is then done once."""
        return jax.vmap(lambda outcome: self.kernel.log_prob(outcome, params, design))(outcomes)

    def states(self, params: Params, schedule: Schedule, outcomes: Columns) -> Any:
        """Return the state before each trial, as a pure function. `params` includes the fixed ones."""
        return self.over_trials(lambda outcome, design, state: (outcome, state), outcomes, params, schedule)

    def _score_cells(
        self, params: Params, schedule: Schedule, outcomes: Columns, cells: list[np.ndarray]
    ) -> np.ndarray:
        scores = np.empty((len(next(iter(params.values()))), schedule.trials))
        for rows in cells:
            length, design = padded_length(len(rows)), {name: it[rows[0]] for name, it in schedule.designs.items()}
            own = padded({name: codes[rows] for name, codes in outcomes.items()}, length)
            scores[:, rows] = self._score_alike(params, design, own)[:, : len(rows)]
        return scores

    def _batched(self, function: Callable[..., Any], options: Any = ()) -> Callable[..., Any]:
        """Compile `function(row, *shared)` for many rows.

        Set-up tends to loop until it converges, and in step every row would wait for the slowest, so those
        rows take turns.
        """
        if self.state and self.independent_trials:
            return compiled(lambda rows, *shared: jax.lax.map(lambda row: function(row, *shared), rows))
        return compiled(jax.vmap(function, in_axes=(0, None, None)), options)

    def _run_indexed(self, row: tuple[Params, jax.Array], place: jax.Array, schedule: Schedule) -> Any:
        seed, start = place
        return self.run_one(jax.random.fold_in(jax.random.key(seed), row[1]), row[0], schedule, start)

    def over_trials(self, trial: Callable[..., Any], inputs: Any, params: Params, schedule: Schedule) -> Any:
        """Return the results of `trial(input, design, state) -> (outcome, result)`, carrying any state."""
        first = self.kernel.init(params)
        if self.independent_trials:
            return jax.vmap(lambda item, design: trial(item, design, first)[1])(inputs, schedule.designs)

        def step(state: Any, row: tuple[Any, Schedule]) -> tuple[Any, Any]:
            item, now = row
            state = jax.tree.map(lambda new, old: jnp.where(now.fresh, new, old), first, state)
            outcome, result = trial(item, now.designs, state)
            following = self.kernel.update(state, params, now.designs, outcome)
            if jax.tree.map(jnp.shape, following) != jax.tree.map(jnp.shape, state):
                raise ModelError(
                    f"State's update must return what start does, with shapes {jax.tree.map(jnp.shape, state)}, "
                    f"but it returned {jax.tree.map(jnp.shape, following)}."
                )
            return jax.tree.map(lambda old, new: jnp.where(now.lost, old, new), state, following), result

        # A state that starts as 0 and becomes a fraction must be carried in the wider type.
        later, _ = jax.eval_shape(step, first, jax.tree.map(lambda column: column[0], (inputs, schedule)))
        first = jax.tree.map(lambda value, like: value.astype(like.dtype), first, later)
        return jax.lax.scan(step, first, (inputs, schedule))[1]


def chunk_size(count: int, trials: int, few: int = 8) -> int:
    """How many data sets to compile for: one, a `few`, or many, within a bound on memory."""
    return min(1 if count == 1 else few if count < 256 else 128, max(1, TRIALS_A_CALL // trials))
