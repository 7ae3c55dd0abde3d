"""Which of a posterior's draws get a simulated data set or a log likelihood, where not all of them can.

A *row* counts draws with the chains laid end to end. ArviZ needs the same draws of every chain and every person.
"""

from collections.abc import Sequence
from functools import reduce

import numpy as np

MOST_SCORED, FEWEST_SCORED = 20_000_000, 20
"""The most that a study's log likelihoods may number. Past it, fewer draws are used, but at least so many."""
ENOUGH_FOR_LOO = 100


def spaced_rows(total: int, chains: int, most: int) -> np.ndarray:
    """Return up to `most` of `total` rows, evenly spaced, and at the same places in each chain."""
    length = total // chains
    each = int(np.clip(most // chains, 1, length))
    return (length * np.arange(chains)[:, None] + np.arange(each) * length // each).ravel()


def scored_rows(total: int, chains: int, trials: int) -> np.ndarray:
    """Return the rows at which a study of so many trials keeps each trial's log likelihood."""
    most = MOST_SCORED // trials
    # Where some draws must go anyway, half as many serve as well, and halve the file.
    most = most if most >= total else max(most // 2, min(most, ENOUGH_FOR_LOO), FEWEST_SCORED)
    return spaced_rows(total, chains, most)


def common_rows(people: Sequence[np.ndarray], total: int, chains: int) -> np.ndarray:
    """Return those of the first `total` rows that everyone has, at the places where every chain has one."""
    rows, length = reduce(np.intersect1d, people), total // chains
    rows = rows[rows < total]
    return rows[np.bincount(rows % length, minlength=length)[rows % length] == chains]


def coordinates(rows: np.ndarray, total: int, chains: int) -> dict[str, np.ndarray]:
    """Return the labels that `common_rows` have in the posterior."""
    return {"chain": np.arange(chains), "draw": rows[rows < total // chains]}
