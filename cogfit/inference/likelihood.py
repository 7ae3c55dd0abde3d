"""The likelihood of a whole data set: of its trials, or of an aggregate table's counts."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from cogfit.data.dataset import Dataset
from cogfit.errors import CogfitError, listed
from cogfit.model.base import BaseModel
from cogfit.model.batching import padded, padded_length
from cogfit.model.compiled import Model
from cogfit.model.priors import Params
from cogfit.model.schedule import Columns, Schedule
from cogfit.model.spaces import Binary, Choice, typed

VALUES_AT_ONCE = 2**22
FEWEST_TO_SHARE = 64
"""With fewer trials, scoring repeated ones once saves less than finding them takes."""


class Terms(NamedTuple):
    """Trials to score, and how their scores become the terms of the log likelihood.

    In a trial table each trial is a term, weighted 1 or 0. In an aggregate table a term is a count times
    the log of a probability, and `mixing` sums that probability from the trials'. `rows` has each such term's row.
    """

    schedule: Schedule
    outcomes: Columns
    weights: np.ndarray
    mixing: np.ndarray | None = None
    rows: np.ndarray | None = None

    def combine(self, scores: Any, xp: Any = np) -> Any:
        """The terms, from the trials' scores along the last axis. `xp` is NumPy or jax.numpy."""
        counted = self.weights > 0
        if self.mixing is not None:
            scores = xp.log(xp.where(counted, xp.exp(scores) @ self.mixing.T, 1.0))
        return xp.where(counted, scores, 0.0) * self.weights

    def padded(self) -> "Terms":
        """The same sum in a shape that other participants share."""
        if self.mixing is not None:
            return self
        length = padded_length(self.schedule.trials)
        schedule, outcomes = padded((self.schedule, self.outcomes), length)
        return Terms(schedule, outcomes, np.pad(self.weights, (0, length - len(self.weights))))

    def total(self, model: Model, params: Params) -> jax.Array:
        """The log likelihood of one parameter set, for compiled code."""
        return self.combine(model.score_one(model.fixed | params, self.schedule, self.outcomes), jnp).sum()


def obstacle(model: BaseModel, dataset: Dataset) -> str | None:
    """Why these data have no likelihood under this model, if they have none."""
    if model.log_likelihood is None:
        return f"{model.name} has no log_likelihood"
    if not dataset.entries:
        if absent := [name for name in model.outcomes if name not in dataset.outcomes]:
            return f"the likelihood needs every outcome, and the data have no {listed(absent)}"
        if not isinstance(model, Model) and not model.independent_trials and dataset.schedule.lost.any():
            return "a black box's likelihood cannot step over a lost trial"
        return None
    if not model.independent_trials:
        return "an aggregate table has a likelihood only if trials are independent, and this model's may not be"
    if len(model.outcomes) > 1 or any(entry.statistic.level is None for entry in dataset.entries):
        return "an aggregate table has a likelihood only for the counts or proportions of a single outcome"
    return None


def check_likelihood(model: BaseModel, dataset: Dataset) -> None:
    """Refuse data that have no likelihood, and name a method which needs none."""
    if reason := obstacle(model, dataset):
        raise CogfitError(
            f"This method needs a likelihood, but {reason}. Use Bolfi or SmcAbc, which need only the simulator."
        )


def terms_of(model: BaseModel, dataset: Dataset) -> Terms:
    """The data set's likelihood. Raises if there is none."""
    check_likelihood(model, dataset)
    if dataset.entries:
        return _counts(model, dataset)
    return Terms(dataset.schedule, dataset.outcomes, dataset.scored.astype(float))


def evaluate(model: BaseModel, terms: Terms, params: Params, groups: np.ndarray | None = None) -> np.ndarray:
    """Each term for a batch of parameter sets; or, given each term's group, their sums by group."""
    count, size = len(next(iter(params.values()))), max(1, VALUES_AT_ONCE // terms.schedule.trials)
    rows, copy_of = _distinct_trials(model, terms)
    schedule, outcomes = terms.schedule, terms.outcomes
    if rows is not None:
        schedule, outcomes = schedule.take(rows), {name: codes[rows] for name, codes in outcomes.items()}
        if groups is not None and not groups.any():
            terms, copy_of, groups = Terms(schedule, outcomes, np.bincount(copy_of, terms.weights)), None, groups[rows]
    pieces = []
    for start in range(0, count, size):
        scores = model.score({n: v[start : start + size] for n, v in params.items()}, schedule, outcomes)
        with np.errstate(divide="ignore", invalid="ignore"):
            values = terms.combine(scores if copy_of is None else scores[:, copy_of])
            pieces.append(
                values if groups is None else np.add.reduceat(values, np.unique(groups, return_index=True)[1], axis=1)
            )
    return np.concatenate(pieces)


def _distinct_trials(model: BaseModel, terms: Terms) -> tuple[Any, Any]:
    """A row for each distinct trial, and which of those each trial is. Both are None unless most are repeats."""
    trials = terms.schedule.trials
    if (
        trials < FEWEST_TO_SHARE
        or terms.mixing is not None
        or not (isinstance(model, Model) and model.independent_trials)
    ):
        return None, None
    columns = [*terms.schedule.designs.values(), *terms.outcomes.values()]
    table = np.column_stack([np.reshape(column, (trials, -1)) for column in columns]).astype(float, order="C")
    _, rows, copy_of = np.unique(table.view(f"V{table[0].nbytes}").ravel(), return_index=True, return_inverse=True)
    return (rows, copy_of) if 4 * len(rows) <= trials else (None, None)


def _counts(model: BaseModel, dataset: Dataset) -> Terms:
    """A multinomial for each row, over the levels that it reports and one class for all the others."""
    ((name, space),) = model.outcomes.items()
    assert isinstance(space, Binary | Choice) and dataset.conditions is not None
    levels = space.codes if isinstance(space, Choice) else np.array([0, 1])
    table = np.column_stack([dataset.conditions, *dataset.schedule.designs.values()])
    _, first, repeats = np.unique(table, axis=0, return_index=True, return_counts=True)
    weights, mixing, rows = [], [], []
    for row in np.unique(dataset.conditions):
        entries = [entry for entry in dataset.entries if entry.row == row]
        trials = repeats * (dataset.conditions[first] == row)
        # A standard error stands for the number of trials that would give it.
        implied = [max(e.value * (1 - e.value), e.se) / e.se**2 for e in entries if not np.isnan(e.se)]
        n = np.mean(implied) if implied else trials.sum()
        classes = [(levels == entry.statistic.level, entry.value) for entry in entries]
        rest = ~np.any([members for members, _ in classes], axis=0), 1 - sum(share for _, share in classes)
        for members, share in [*classes, rest]:
            if members.any():
                weights.append(n * max(share, 0.0))
                mixing.append(np.outer(trials / trials.sum(), members).ravel())
                rows.append(row)
    schedule = dataset.schedule.take(np.repeat(first, len(levels)))
    outcomes = {name: typed(space, np.tile(levels, len(first)))}
    return Terms(schedule, outcomes, np.array(weights), np.array(mixing), np.array(rows))
