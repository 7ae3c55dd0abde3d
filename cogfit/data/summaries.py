"""The numbers by which a simulated data set is compared with the observed one."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from cogfit.data.dataset import Dataset
from cogfit.data.defaults import default_statistics
from cogfit.data.statistics import MOST_SUMMARIES, Statistic, compute
from cogfit.errors import DataError, ModelError, cause, listed
from cogfit.model.absence import with_gaps
from cogfit.model.base import BaseModel
from cogfit.model.batching import compiled, in_chunks
from cogfit.model.compiled import Model, chunk_size
from cogfit.model.schedule import Columns
from cogfit.model.spaces import decoded, typed
from cogfit.model.unknown import unknown_designs
from cogfit.model.vectors import with_arrays

RESAMPLES = 500
WORTH_COMPILING = 100
"""So many data sets repay a compilation of the summaries that serves only one person."""


class UndefinedSummary(ModelError):
    """A model's own summary has no value for an observed data set, as a logit has none for a perfect score."""


@dataclass(frozen=True)
class Summaries:
    """A data set's summaries.

    Attributes:
        names, observed: one entry a summary.
        of: takes outcomes shaped (batch, trials), and optionally how often each trial counts, to
            summaries shaped (batch, summaries).
        statistics: what each summary is, unless a model's own function made them.
    """

    dataset: Dataset
    names: tuple[str, ...]
    observed: np.ndarray
    of: Callable[..., np.ndarray]
    statistics: Sequence[Statistic] | None = None

    @cached_property
    def stated_covariance(self) -> np.ndarray:
        """The observed summaries' uncertainty where the data say what it is, and otherwise zeros.

        It comes from a table's standard errors, or from resampling the people who were pooled.
        """
        dataset = self.dataset
        if dataset.entries:
            return np.diag(np.nan_to_num([entry.se for entry in dataset.entries]) ** 2)
        if dataset.people == 1:
            return np.zeros((len(self.names),) * 2)
        counts = np.random.default_rng(0).multinomial(
            dataset.people, np.full(dataset.people, 1 / dataset.people), RESAMPLES
        )
        outcomes = {name: codes[None] for name, codes in dataset.outcomes.items()}
        values = np.concatenate([self.of(outcomes, count[dataset.schedule.person]) for count in counts])
        errors = np.where(np.isfinite(values), values - self.observed, 0.0)
        return np.atleast_2d(np.cov(errors.T)) * dataset.people / (dataset.people - 1)

    def covariance(self, simulated: np.ndarray, slope: np.ndarray | float = 1.0) -> np.ndarray:
        """The observed summaries' covariance, given that of simulated ones. `slope` is of any transform."""
        stated = self.stated_covariance * np.outer(slope, slope)
        if self.dataset.entries:
            own = np.diag(stated) == 0
            return stated + simulated * np.outer(own, own)
        if not stated.any():
            return simulated
        # People can only add to the trials' own noise. A few people can seem to take away, by chance.
        root = np.linalg.cholesky(simulated)
        values, vectors = np.linalg.eigh(np.linalg.solve(root, np.linalg.solve(root, stated).T))
        return root @ (vectors * np.maximum(values, 1)) @ vectors.T @ root.T

    def missing_noise(self, noise: np.ndarray, rng: np.random.Generator, count: int) -> np.ndarray:
        """Draws that make simulated summaries, whose covariance is `noise`, as uncertain as the observed ones are."""
        scale = np.sqrt(np.diag(noise))
        values, vectors = np.linalg.eigh((self.covariance(noise) - noise) / np.outer(scale, scale))
        return scale * (rng.standard_normal((count, len(scale))) @ (vectors * np.sqrt(np.maximum(values, 0))).T)

    def steps(self, simulated: np.ndarray) -> np.ndarray:
        """The least by which each summary changes, if it is discrete by nature or repeats its values; otherwise 0."""
        steps = np.array([s.step for s in self.statistics]) if self.statistics else np.zeros(len(self.names))
        for index, column in enumerate(simulated.T):
            gaps = np.diff(np.sort(column))
            tied = gaps <= 1e-9 * abs(column).max()
            if 0.1 < tied.mean() < 1:
                steps[index] = max(steps[index], gaps[~tied].min())
        return steps

    def words(self, index: int) -> str:
        """One summary, for a reader."""
        if self.statistics is None:
            return self.names[index]
        statistic = self.statistics[index]
        return statistic.words + (f" at {statistic.condition.label}" if statistic.condition.label else "")


def summaries_of(model: BaseModel, dataset: Dataset) -> Summaries:
    """What a method fits: an aggregate table's numbers, the model's own summaries, or the default ones."""
    if dataset.entries:
        statistics = [entry.statistic for entry in dataset.entries]
        return from_statistics(dataset, statistics, np.array([entry.value for entry in dataset.entries]))
    whole = not unknown_designs(dataset.schedule.designs)
    if callable(model.summaries) and whole and (own := _Own(model, dataset, model.summaries).summaries()):
        return own
    return from_statistics(dataset, default_statistics(model, dataset))


def from_statistics(dataset: Dataset, statistics: Sequence[Statistic], observed: np.ndarray | None = None) -> Summaries:
    """Summaries made of these statistics."""
    if not 0 < len(statistics) <= MOST_SUMMARIES:
        raise DataError(
            f"These data give {len(statistics):,} summaries, and a fit takes from 1 to {MOST_SUMMARIES:,}. "
            "Give the model a summaries= function."
        )
    if observed is None:
        observed = compute(statistics, {name: codes[None] for name, codes in dataset.outcomes.items()})[0]
    names = tuple(statistic.name for statistic in statistics)
    return Summaries(dataset, names, observed, lambda *given: compute(statistics, *given), statistics)


class _Compiled(NamedTuple):
    """A model's own summaries, and the function that gives them shaped (batch, summaries)."""

    names: list[str]
    function: Callable[..., jax.Array]


def _traced(
    function: Callable[..., Any], model: BaseModel, outcomes: Columns, designs: Columns
) -> dict[str, jax.Array]:
    """One data set's summaries. It raises unless each is one real number."""
    codes = jax.tree.map(jnp.asarray, designs) | outcomes
    given = with_gaps(model.absences, codes, codes, jnp)
    values = function(*(with_arrays(model.vectors, {n: given[n] for n in part}, jnp) for part in (outcomes, designs)))
    if any(jnp.iscomplexobj(value) for value in values.values()):
        raise TypeError("A summary is complex.")
    return {name: jnp.asarray(value, float).reshape(()) for name, value in values.items()}


def _compiled(function: Callable[..., dict[str, jax.Array]], outcomes: Columns, *shared: Columns) -> _Compiled | None:
    """The function batched over its first argument, if JAX can trace it. If not, a plain call explains any fault."""
    names: list[str] = []

    def vector(*arguments: Columns) -> jax.Array:
        values = function(*arguments)
        names[:] = values
        return jnp.stack(list(values.values()))

    try:
        with jax.enable_x64(True):
            jax.eval_shape(vector, outcomes, *shared)
    except Exception:
        return None
    if len(names) > MOST_SUMMARIES:
        return None
    return _Compiled(list(names), compiled(jax.vmap(vector, (0, *[None] * len(shared)))))


class _Own:
    """A model's own `summaries(outcomes, designs)`, applied to the scored trials of each data set.

    It may return None to ask for the default summaries, as for data that lack an outcome which it needs.
    """

    def __init__(self, model: BaseModel, dataset: Dataset, function: Callable[..., Mapping[str, Any]]) -> None:
        self.model, self.dataset, self.function = model, dataset, function
        self.rows = np.flatnonzero(dataset.scored)
        self.names: list[str] = []

    def summaries(self) -> Summaries | None:
        if not (observed := self._observed()):
            return None
        self.names = list(observed)
        if bad := [name for name, value in observed.items() if not np.isfinite(value)]:
            raise UndefinedSummary(
                f"The summary {listed(bad)} is not finite for the observed data. Make summaries give a "
                "number for any data set, such as one with no errors."
            )
        return Summaries(self.dataset, tuple(map(str, observed)), np.array(list(observed.values())), self.of)

    def of(self, outcomes: Columns, weights: np.ndarray | None = None) -> np.ndarray:
        outcomes = {name: outcomes[name] for name in self.dataset.outcomes}
        count = len(next(iter(outcomes.values())))
        if weights is None and (batched := self._batched(count)):
            codes = {name: typed(self.model.outcomes[name], values[:, self.rows]) for name, values in outcomes.items()}
            # One data set is run as a few are, so that both share a compilation.
            return in_chunks(batched, codes, chunk_size(max(count, 2), len(self.rows)))
        rows = self.rows if weights is None else np.repeat(self.rows, weights[self.rows])
        results = np.full((count, len(self.names)), np.nan)
        for index in range(count):
            try:
                values = self._one({name: codes[index] for name, codes in outcomes.items()}, rows)
            except ModelError:
                continue  # The observed data passed, so this is one failed simulation and not a mistake.
            results[index] = [values.get(name, np.nan) for name in self.names]
        return results

    def _observed(self) -> dict[str, float]:
        """Outside compiled code, JAX would compile each of the function's steps anew for each number of trials."""
        if self._shared is None:
            return self._one(self.dataset.outcomes, self.rows)
        values = self.of({name: codes[None] for name, codes in self.dataset.outcomes.items()})[0]
        return dict(zip(self._shared.names, values.tolist(), strict=True))

    def _batched(self, count: int) -> Callable[[Columns], jax.Array] | None:
        """The function for `count` data sets at once. One written with NumPy has to run in a loop."""
        if shared := self._shared:
            _, designs = self._trials
            return lambda outcomes: shared.function(outcomes, designs)
        return self._for_these_designs if count >= WORTH_COMPILING else None

    @cached_property
    def _trials(self) -> tuple[Columns, Columns]:
        """The outcomes and designs of the scored trials."""
        return jax.tree.map(lambda codes: codes[self.rows], (self.dataset.outcomes, self.dataset.schedule.designs))

    @cached_property
    def _shared(self) -> _Compiled | None:
        """The compilation that serves everyone with this many trials, unless the function reads the designs' values."""
        if not isinstance(self.model, Model):
            return None
        outcomes, designs = self._trials
        key = f"summaries of {len(self.rows)} trials of {list(outcomes)} at {list(designs)}"
        if key not in self.model.compiled:
            given = partial(_traced, self.function, self.model)
            self.model.compiled[key] = _compiled(given, outcomes, designs)
        return self.model.compiled[key]

    @cached_property
    def _for_these_designs(self) -> Callable[[Columns], jax.Array] | None:
        if not isinstance(self.model, Model):
            return None
        outcomes, designs = self._trials
        own = _compiled(partial(_traced, self.function, self.model, designs=designs), outcomes)
        return own.function if own and own.names == self.names else None

    def _one(self, outcomes: Columns, rows: np.ndarray) -> dict[str, float]:
        model = self.model
        view = (lambda space, codes: jnp.asarray(typed(space, codes))) if isinstance(model, Model) else decoded
        try:
            with jax.enable_x64(True), np.errstate(all="ignore"):
                codes = {name: it[rows] for name, it in (self.dataset.schedule.designs | outcomes).items()}
                spaces = model.designs | model.outcomes
                given = {name: view(spaces[name], codes[name]) for name in (*model.designs, *outcomes)}
                given = with_gaps(model.absences, given, codes)
                designs = {name: given[name] for name in model.designs}
                if not isinstance(model, Model):
                    designs.setdefault("trial", rows)
                parts = {name: given[name] for name in outcomes}, designs
                xp = jnp if isinstance(model, Model) else np
                values = self.function(*(with_arrays(model.vectors, part, xp) for part in parts))
        except Exception as error:
            absent = [name for name in model.outcomes if name not in outcomes]
            hint = f" The data have no {listed(absent)}." if absent else ""
            raise ModelError(f"Your summaries(outcomes, designs) failed: {cause(error)}.{hint}") from error
        if values is None:
            return {}
        if not isinstance(values, Mapping) or not 0 < len(values) <= MOST_SUMMARIES:
            raise ModelError(
                f"summaries must return a dict of 1 to {MOST_SUMMARIES:,} numbers, not {type(values).__name__}."
            )
        for name, value in values.items():
            if np.size(value) != 1 or np.asarray(value).dtype.kind not in "biuf":
                raise ModelError(
                    f"The summary {name!r} must be one number, but it is {np.asarray(value).dtype} with shape "
                    f"{np.shape(value)}."
                )
        return {name: float(np.asarray(value).item()) for name, value in values.items()}
