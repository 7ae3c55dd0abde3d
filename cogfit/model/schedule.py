"""The trials that one simulated person is put through."""

from typing import NamedTuple

import numpy as np

Columns = dict[str, np.ndarray]
"""Codes by design or outcome name, shaped (..., trials). A sequence has one more axis, last."""


class Schedule(NamedTuple):
    """Designs in the order run.

    `fresh` marks the trials before which a learner's state starts again. `lost` marks those whose outcome
    was not recorded, which leave the state as it was. `person` counts up where several people are pooled.
    """

    designs: Columns
    fresh: np.ndarray
    lost: np.ndarray
    person: np.ndarray

    @classmethod
    def of(
        cls,
        designs: Columns,
        trials: int,
        *,
        blocks: np.ndarray | None = None,
        people: np.ndarray | None = None,
        lost: np.ndarray | None = None,
    ) -> "Schedule":
        """Build a schedule from each trial's block and person. Either starts anew when its label changes."""
        new_person = _changes(people, trials)
        lost = np.zeros(trials, bool) if lost is None else lost
        return cls(designs, new_person | _changes(blocks, trials), lost, np.cumsum(new_person) - 1)

    @property
    def trials(self) -> int:
        """How many trials there are."""
        return len(self.fresh)

    @property
    def longest(self) -> int:
        """The most trials in one block."""
        return int(np.bincount(np.cumsum(self.fresh)).max())

    @property
    def places(self) -> np.ndarray:
        """Each trial's place in its block, from 0."""
        index = np.arange(self.trials)
        return index - np.maximum.accumulate(np.where(self.fresh, index, 0))

    def cells(self) -> list[np.ndarray]:
        """The trials of each distinct design."""
        which = np.unique(
            np.column_stack([np.zeros(self.trials), *self.designs.values()]), axis=0, return_inverse=True
        )[1]
        return np.split(np.argsort(which.ravel(), kind="stable"), np.cumsum(np.bincount(which.ravel()))[:-1])

    def take(self, rows: np.ndarray) -> "Schedule":
        """The schedule of these trials alone."""
        designs = {name: codes[rows] for name, codes in self.designs.items()}
        return Schedule(designs, self.fresh[rows], self.lost[rows], self.person[rows])


def block_by_block(blocks: np.ndarray, people: np.ndarray | None = None) -> np.ndarray | None:
    """The order that brings each block's trials together, or None if they are together already.

    Blocks share no state, so running them one after another is the same as resuming each whenever it comes back.
    """
    person = np.cumsum(_changes(people, len(blocks)))
    label = np.unique(np.asarray(blocks).astype(str), return_inverse=True)[1]
    _, first, block = np.unique(person * len(blocks) + label, return_index=True, return_inverse=True)
    order = np.argsort(first[block], kind="stable")
    return order if (np.diff(order) < 0).any() else None


def _changes(labels: np.ndarray | None, trials: int) -> np.ndarray:
    changed = np.arange(trials) == 0
    if labels is not None:
        changed[1:] = labels[1:] != labels[:-1]
    return changed
