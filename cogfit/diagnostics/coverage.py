"""Coverage: how often 90% intervals hold the truth, and whether that is often enough."""

from collections.abc import Iterable

import numpy as np
from scipy import special

TOLERATED, CHANCE = 0.86, 0.005
"""Intervals are doubted if their coverage is under `TOLERATED`, by more than this chance allows."""


def coverage(ranks: np.ndarray) -> float:
    """Return the share of truths inside their central 90% interval.

    `ranks` is shaped (people,), and has the share of each person's draws that lie below their true value.
    """
    return float((abs(ranks - 0.5) <= 0.45).mean())


def undercovers(share: float, people: int) -> bool:
    """Return whether 90% intervals that held this share of people's truths are too narrow, or off centre."""
    return bool(special.bdtr(round(share * people), people, TOLERATED) < CHANCE)


def span(shares: Iterable[float]) -> str:
    """Return the range of some coverages, as in `88% to 92%`."""
    ordered = sorted(shares)
    low, high = f"{ordered[0]:.0%}", f"{ordered[-1]:.0%}"
    return low if low == high else f"{low} to {high}"
