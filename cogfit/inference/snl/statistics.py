"""The simulations of one data set so far, and the statistics that are taken of them."""

import time
from collections.abc import Iterator

import numpy as np
from scipy import spatial

from cogfit.inference.problem import Problem
from cogfit.inference.snl.compression import (
    Targets,
    blurred,
    reduced,
    standardised,
    weighted_sums,
    with_interactions,
    within_reach,
)
from cogfit.inference.snl.history import History, series_of
from cogfit.inference.snl.terms import Terms
from cogfit.model.schedule import Columns
from cogfit.model.spaces import Real
from cogfit.storage.checkpoint import Journal

MOST_VALUES = 12_000
"""A longer session is known by its summary statistics alone, so that its simulations need not be kept whole."""
VALUES_AT_ONCE, SIMULATIONS_AT_ONCE = 2**17, 2048
REFERENCE, MOST_CELLS = 384, 320
FEWEST_FOR_INTERACTIONS = 2500
TIED = 0.01
"""A statistic is discrete if this share of its values are repeats."""
WORTH_KEEPING = 0.005
"""A simulation that takes fewer seconds than this is quicker to run again after an interruption than to store."""


class Simulations:
    """Those that succeeded.

    Attributes:
        points: (simulation, size).
        held_out: (simulation,), those that nothing may be fitted to.
        failed: the points of those that did not succeed.
    """

    def __init__(self, problem: Problem) -> None:
        self._problem, dataset, model = problem, problem.dataset, problem.model
        self._names = [name for name, codes in dataset.outcomes.items() if codes.ndim == 1]
        chosen = model.summaries is not None or problem.summaries.stated_covariance.any() or dataset.entries
        if chosen or len(self._names) * dataset.schedule.trials > MOST_VALUES:
            self._names = []
        self.points = self.failed = np.zeros((0, model.priors.size))
        self.held_out = np.zeros(0, bool)
        self._summaries = np.zeros((0, len(problem.summaries.names)))
        self._trials = {name: np.zeros((0, dataset.schedule.trials), np.float32) for name in self._names}
        self._is_slow, self._is_ordered = True, not model.independent_trials and dataset.schedule.longest > 1

    @property
    def count(self) -> int:
        """How many simulations have been run, failed ones included."""
        return len(self.points) + len(self.failed)

    def add(self, points: np.ndarray, held_out: np.ndarray) -> None:
        """Simulate a data set at each point."""
        summaries, trials = [self._summaries], {name: [codes] for name, codes in self._trials.items()}
        succeeded = []
        for start in range(0, len(points), SIMULATIONS_AT_ONCE):
            found = self._simulated(points[start : start + SIMULATIONS_AT_ONCE])
            succeeded.append(~np.isnan(found[:, 0]))
            own, whole = np.split(found[succeeded[-1]], [self._summaries.shape[1]], axis=1)
            summaries.append(own.copy())
            for name, codes in zip(self._names, np.split(whole, len(self._names) or 1, axis=1), strict=False):
                trials[name].append(_narrowed(codes))
        good = np.concatenate(succeeded)
        self.points, self.failed = np.vstack([self.points, points[good]]), np.vstack([self.failed, points[~good]])
        self.held_out = np.append(self.held_out, held_out[good])
        self._summaries, self._trials = np.vstack(summaries), {name: np.vstack(parts) for name, parts in trials.items()}

    def statistics(self, rows: np.ndarray, targets: Targets) -> np.ndarray:
        """Return up to `targets.most` statistics of these simulations, and in a last row those of the observed data."""
        dataset, summaries = self._problem.dataset, self._problem.summaries
        trials = {
            name: np.vstack([codes[rows], _narrowed(dataset.outcomes[name])]) for name, codes in self._trials.items()
        }
        found = np.vstack([self._with_stated_noise(self._summaries[rows], targets), summaries.observed])
        if self._are_few_numbers(targets.most):
            found = np.hstack([codes[:, dataset.scored] for codes in trials.values()])
        elif trials:
            found = np.hstack([found, *self._of_trials(trials, targets)])
        found = standardised(found)
        kept = within_reach(found, targets)
        if kept.all() and len(kept) <= targets.most:
            tied = (np.diff(np.sort(found, axis=0), axis=0) == 0).mean(axis=0) > TIED
            return blurred(found, targets, self._problem.rng, tied)
        found = found[:, kept]
        if trials and self._is_ordered and len(targets.fitted) >= FEWEST_FOR_INTERACTIONS:
            found = with_interactions(found, targets)
        return blurred(reduced(found, targets), targets, self._problem.rng)

    def _are_few_numbers(self, most: int) -> bool:
        """Whether the data need no reducing."""
        dataset, model = self._problem.dataset, self._problem.model
        numeric = all(type(model.outcomes[name]) is Real and name not in model.absences for name in dataset.outcomes)
        return bool(self._names) and numeric and len(self._names) * dataset.scored.sum() <= most

    def _simulated(self, points: np.ndarray) -> np.ndarray:
        """Each simulation's summaries, and then its trials. A failure's row is NaN."""
        problem, simulator, journal = self._problem, self._problem.simulator, self._problem.simulator.journal
        names = [*problem.summaries.names, *np.repeat(self._names, problem.dataset.schedule.trials)]

        def flattened(outcomes: Columns) -> np.ndarray:
            return np.hstack([problem.summaries.of(outcomes), *(outcomes[name] for name in self._names)])

        started = time.monotonic()
        simulator.journal = journal if self._is_slow or journal.resumed else Journal()
        try:
            return simulator.run(problem.model.priors.from_points(points), flattened, names, problem.simulated)
        finally:
            simulator.journal, self._is_slow = journal, time.monotonic() - started > WORTH_KEEPING * len(points)

    def _with_stated_noise(self, summaries: np.ndarray, targets: Targets) -> np.ndarray:
        if not self._problem.summaries.stated_covariance.any():
            return summaries
        residuals = targets.residuals(summaries)
        noise = residuals.T @ residuals / len(residuals) + np.diag(1e-12 * summaries.var(axis=0) + 1e-200)
        return summaries + self._problem.summaries.missing_noise(noise, self._problem.rng, len(summaries))

    def _of_trials(self, trials: Columns, targets: Targets) -> Iterator[np.ndarray]:
        model, dataset = self._problem.model, self._problem.dataset
        designs = {name: dataset.schedule.designs[name].astype(float) for name in model.designs}
        reference = {name: codes[targets.fitted[-REFERENCE:]] for name, codes in trials.items()}
        terms = Terms(model, dataset, reference)
        example = terms(reference)
        if not (example.indicators or example.numbers):
            return
        order, starts = _cells(designs, dataset.scored, self._is_ordered)
        count, size = len(next(iter(trials.values()))), max(32, VALUES_AT_ONCE // dataset.schedule.trials)
        cells, extremes, in_order = [], [], []
        for start in range(0, count, size):
            found = terms({name: codes[start : start + size] for name, codes in trials.items()})
            series = [*found.indicators, *found.numbers, *found.products, *found.curves]
            series = [values[:, order] for values in series]
            if len(starts) < len(order):
                series = [np.add.reduceat(values, starts, axis=1) for values in series]
            cells.append(np.stack([values.T for values in series], axis=1))
            extremes.append(found.extremes)
            in_order.append(series_of(found) if self._is_ordered else [])
        yield np.vstack(extremes)
        if self._is_ordered:
            whole = [np.hstack(parts, dtype=np.float32) for parts in zip(*in_order, strict=True)]
            yield History(dataset, designs, example).statistics(whole, targets)
        sums = np.concatenate(cells, axis=-1)
        yield sums.reshape(-1, count).T if len(sums) <= targets.most else weighted_sums(sums, targets)


def _cells(designs: Columns, scored: np.ndarray, ordered: bool) -> tuple[np.ndarray, np.ndarray]:
    """The scored trials in an order that brings like ones together, and where each cell of them starts in it."""
    rows = np.flatnonzero(scored)
    traits = np.column_stack([*designs.values(), np.arange(len(scored)) * ordered])[rows]
    distinct, cell = np.unique(traits, axis=0, return_inverse=True)
    if len(distinct) > MOST_CELLS:
        neighbours = spatial.KDTree(traits / np.maximum(traits.std(axis=0), 1e-300), leafsize=2).indices
        return rows[neighbours], np.linspace(0, len(rows), MOST_CELLS, endpoint=False).astype(int)
    order = np.argsort(cell.ravel(), kind="stable")
    return rows[order], np.searchsorted(cell.ravel()[order], np.arange(len(distinct)))


def _narrowed(codes: np.ndarray) -> np.ndarray:
    """In 32 bits. A lost trial's outcome, which nothing uses, becomes 0."""
    return np.clip(np.nan_to_num(codes), -1e30, 1e30).astype(np.float32)
