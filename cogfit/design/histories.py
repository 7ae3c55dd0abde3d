"""Between a session as a policy sees it, a `History`, and as a fitting method does, a `Dataset`.

A policy needs trials in the order run, in 32 bits and of one length. A fit needs them block by block, in 64 bits.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import jax
import numpy as np

from cogfit.data.dataset import Dataset
from cogfit.design.values import trial_codes, widened
from cogfit.errors import DataError
from cogfit.model.base import BaseModel
from cogfit.model.batching import padded
from cogfit.model.schedule import Schedule, block_by_block
from cogfit.simulation.stepping import History, narrowed, stacked


def history_of(model: BaseModel, dataset: Dataset, length: int) -> History:
    """Return a whole session's trials, followed by unseen ones up to a length."""
    designs = {name: dataset.schedule.designs[name] for name in model.designs}
    if model.block_column:
        designs[model.block_column] = np.cumsum(dataset.schedule.fresh)
    dataset = replace(dataset, schedule=dataset.schedule._replace(designs=designs)).as_run()
    outcomes = {name: dataset.outcomes[name] for name in model.recorded}
    designs, outcomes = jax.tree.map(narrowed, (dataset.schedule.designs, outcomes))
    return _lengthened(History(designs, outcomes, dataset.scored), length)


def logged_history(model: BaseModel, records: Sequence[Mapping[str, Any]], length: int) -> History:
    """Return the trials that a log records, followed by unseen ones up to a length."""
    trials = [trial_codes(model, shown_in(record), record["outcome"]) for record in records]
    return _lengthened(stacked(trials), length)


def shown_in(record: Mapping[str, Any]) -> dict[str, Any]:
    """Return the design that a log's record says was shown, with any block."""
    return record["design"] | record.get("block", {})


def dataset_of(model: BaseModel, history: History, participant: int | None = None) -> Dataset:
    """Return one person's session, as `read` would give it from their log."""
    if not history.seen.any():
        raise DataError("Every trial was lost, which leaves nothing to fit.")
    # A lost trial stays only where a learner's state has to pass through it.
    rows = np.flatnonzero(history.seen) if model.independent_trials else np.arange(len(history.seen))
    blocks = history.designs.get(model.reset_on or "")
    order = None if blocks is None else block_by_block(blocks[rows])
    if order is not None:
        rows = rows[order]
    seen = history.seen[rows]
    # Compiled code sees a lost trial too, so it holds a valid outcome, which nothing counts.
    filled = np.where(seen, rows, rows[seen][0])
    designs = {name: widened(space, history.designs[name][rows]) for name, space in model.designs.items()}
    outcomes = {name: widened(space, history.outcomes[name][filled]) for name, space in model.recorded.items()}
    schedule = Schedule.of(designs, len(rows), blocks=None if blocks is None else blocks[rows], lost=~seen)
    if model.trained_range:
        model.trained_range.check_schedule(schedule)
    return Dataset(participant, schedule, outcomes, seen, rows + 1, order=order)


def _lengthened(history: History, length: int) -> History:
    designs, outcomes = padded((history.designs, history.outcomes), length)
    return History(designs, outcomes, np.pad(history.seen, (0, length - len(history.seen))))
