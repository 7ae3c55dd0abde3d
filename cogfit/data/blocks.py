"""Which block a learner's trial belongs to, where a block's label comes back after others."""

import re

import numpy as np
import pandas as pd

from cogfit.data.tables import Table, plain
from cogfit.errors import DataError

OCCASION = re.compile(r"(run|session|sess|ses|day|visit|part|phase)_?(n|nr|no|num|number|id)?")


def occasions_of(table: Table, block: int) -> np.ndarray:
    """A number for each row, which differs between the runs or sessions that a table's other columns tell apart."""
    found = np.zeros(len(table.numbers), int)
    for position, name in enumerate(table.header):
        if position != block and OCCASION.fullmatch(plain(name)):
            codes = pd.factorize(table.columns[position], use_na_sentinel=False)[0]
            found = pd.factorize(found * (codes.max(initial=0) + 1) + codes)[0]
    return found


def numbered_blocks(
    name: str, people: np.ndarray, labels: np.ndarray, occasions: np.ndarray, returning: str | None
) -> tuple[np.ndarray, int]:
    """A number for each trial that it shares with those of its block, and how often a block was resumed.

    A label that comes back is the same block, unless `returning` is "restart". One that comes back only in another
    run or file may have been counted from 1 again, so that needs `returning`.
    """
    trials = pd.DataFrame({"person": people, "label": pd.factorize(labels)[0], "occasion": occasions})
    changes = trials["label"] != trials.groupby("person")["label"].shift()
    starts = trials[changes]
    resumed = starts.duplicated(["person", "label"])
    if returning == "restart":
        return changes.groupby(trials["person"]).cumsum().to_numpy(), 0
    if returning is None and resumed.any() and not starts.duplicated().any():
        row = starts.index[resumed][0]
        raise DataError(
            f"{name} {labels[row]} comes back in a later run, session or file. If it is the same problem, which the "
            "person goes on learning, add --blocks resume (blocks='resume'). If the blocks were only counted from the "
            "start again, add --blocks restart."
        )
    return trials["label"].to_numpy(), int(resumed.sum())
