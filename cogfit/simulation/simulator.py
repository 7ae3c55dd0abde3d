"""`Simulator`: one data set's simulations, counted, checked, and kept for resuming."""

import math
import time
from collections.abc import Callable, Generator, Sequence
from contextlib import closing
from functools import cached_property
from itertools import chain, repeat

import numpy as np

from cogfit.errors import SimulationError
from cogfit.model.base import BaseModel
from cogfit.model.blackbox import BlackBox
from cogfit.model.priors import Params
from cogfit.model.schedule import Columns, Schedule
from cogfit.model.sequences import code_shape, values_a_trial
from cogfit.simulation.failures import Failures
from cogfit.simulation.workers import Workers, run_jobs
from cogfit.storage.checkpoint import Journal, fingerprint

VALUES_AT_ONCE = 2**21
MOST_AT_ONCE = 4096
SECONDS_A_BLOCK = 0.25

Reduce = Callable[[Columns], np.ndarray]
Block = tuple[np.ndarray, Columns, dict[int, str]]
"""Some rows of a batch, the outcomes of those that the simulator returned, and the others' causes by row."""


class Simulator:
    """Simulates a schedule under any parameters. Simulation number i always has the same randomness."""

    def __init__(
        self, model: BaseModel, schedule: Schedule, seed: int, workers: Workers = 1, shared: Failures | None = None
    ) -> None:
        """Whoever has a record that is `shared` by many small batches must `check` it after the last."""
        self.model, self.schedule, self.seed, self.workers = model, schedule, seed, workers
        self.journal = Journal()
        self.failures, self._shared = shared or Failures(), shared is not None
        self.calls = 0
        # Told of each block's valid simulations: their parameters, numbers and outcomes.
        self.on_block: Callable[[Params, np.ndarray, Columns], None] | None = None

    @cached_property
    def identity(self) -> str:
        """What names its work in a checkpoint. People who gave the same answers to other trials share a seed."""
        return fingerprint(self.seed, self.schedule)

    def run(
        self, params: Params, reduce: Reduce, names: Sequence[str], done: Callable[[int], None] = lambda count: None
    ) -> np.ndarray:
        """Simulate a batch and `reduce` each data set to numbers, one for each name. A failure's row is NaN.

        `done` is told the number of finished simulations now and then.
        """
        count = len(next(iter(params.values())))
        indices = self.calls + np.arange(count)
        self.calls += count
        results = np.full((count, len(names)), np.nan)
        batch = fingerprint(self.identity, indices[:1], params, len(names)) if self.journal.folder else ""
        kept = self.journal.group(batch)
        for part in kept:
            results[part["rows"]] = part["results"]
        missing = np.flatnonzero(np.isnan(results).any(axis=1))
        recorded = 0
        with closing(self._blocks(params, indices, missing)) as blocks:
            for rows, outcomes, causes in blocks:
                returned = np.array([row for row in rows if row not in causes], int)
                faults = self.model.faults(outcomes) if len(returned) else {}
                causes |= {int(returned[position]): cause for position, cause in faults.items()}
                valid = np.array([row not in causes for row in returned], bool)
                if valid.any():
                    finished, simulated = returned[valid], {name: codes[valid] for name, codes in outcomes.items()}
                    results[finished] = reduce(simulated)
                    if self.on_block:
                        self.on_block({name: it[finished] for name, it in params.items()}, indices[finished], simulated)
                for row in rows[~np.isfinite(results[rows]).all(axis=1)]:
                    causes.setdefault(
                        int(row),
                        f"its summary {names[int(np.argmin(np.isfinite(results[row])))]} could not be computed",
                    )
                    results[row] = np.nan
                # Failures are not kept, so that they are tried again once their cause is mended.
                good = np.array([row for row in rows if row not in causes], int)
                if batch:
                    self.journal.put(f"{batch}-{fingerprint(good)}", {"rows": good, "results": results[good]})
                recorded = self._record(params, indices, recorded, rows[-1] + 1, causes)
                done(int(indices[0]) + recorded)
        self._record(params, indices, recorded, count, {})
        if not self._shared:
            self.failures.check()
        return results

    def outcomes(self, params: Params, fewest: int = 2) -> tuple[Columns, np.ndarray]:
        """Whole simulated data sets, with the rows of `params` that gave them."""
        shapes = {name: (self.schedule.trials, *code_shape(space)) for name, space in self.model.outcomes.items()}
        sizes = [math.prod(shape) for shape in shapes.values()]
        flat = self.run(
            params,
            lambda outcomes: np.hstack([outcomes[n].reshape(-1, size) for n, size in zip(shapes, sizes, strict=True)]),
            list(chain.from_iterable(map(repeat, shapes, sizes))),
        )
        rows = np.flatnonzero(~np.isnan(flat[:, 0]))
        if len(rows) < fewest:
            raise SimulationError(
                f"The simulator fails at the fitted parameters. For example, {self.failures.found[-1]}."
            )
        parts = np.split(flat[rows], np.cumsum(sizes)[:-1], axis=1)
        return {name: part.reshape(-1, *shapes[name]) for name, part in zip(shapes, parts, strict=True)}, rows

    def _record(self, params: Params, indices: np.ndarray, start: int, end: int, causes: dict[int, str]) -> int:
        part = {name: values[start:end] for name, values in params.items()}
        self.failures.record(part, self.seed, indices[start:end], {row - start: cause for row, cause in causes.items()})
        return int(end)

    def _blocks(self, params: Params, indices: np.ndarray, rows: np.ndarray) -> Generator[Block, None, None]:
        size = int(
            np.clip(VALUES_AT_ONCE // (self.schedule.trials * values_a_trial(self.model.outcomes)), 1, MOST_AT_ONCE)
        )
        if isinstance(self.model, BlackBox):
            yield from self._black_box_blocks(self.model, params, indices, rows, size)
            return
        for start in range(0, len(rows), size):
            part = rows[start : start + size]
            yield (
                part,
                self.model.run({n: v[part] for n, v in params.items()}, self.schedule, self.seed, indices[part]),
                {},
            )

    def _black_box_blocks(
        self, model: BlackBox, params: Params, indices: np.ndarray, rows: np.ndarray, size: int
    ) -> Generator[Block, None, None]:
        """Results are handed on several times a second, so an interruption loses next to nothing."""
        waiting: dict[int, Columns | str] = {}
        last = time.monotonic()

        def block() -> Block:
            returned = [result for result in waiting.values() if not isinstance(result, str)]
            outcomes = {name: np.array([result[name] for result in returned]) for name in model.outcomes}
            return (np.array(list(waiting)), outcomes, {row: r for row, r in waiting.items() if isinstance(r, str)})

        jobs = ((model.values(params, row), int(indices[row])) for row in rows)
        with closing(run_jobs(model.call(self.schedule, self.seed), jobs, self.workers)) as results:
            try:
                for row, result in zip(rows, results, strict=True):
                    waiting[int(row)] = result
                    if len(waiting) >= size or row == rows[-1] or time.monotonic() - last > SECONDS_A_BLOCK:
                        ready, waiting, last = block(), {}, time.monotonic()
                        yield ready
            except (KeyboardInterrupt, SimulationError):
                if waiting:
                    yield block()
                raise
