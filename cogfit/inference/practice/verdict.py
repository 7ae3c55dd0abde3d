"""How a trained network does on simulated people whom it has not seen."""

from typing import Any

import numpy as np
from scipy import stats

from cogfit.diagnostics.diagnostic import Diagnostic
from cogfit.model.base import BaseModel
from cogfit.model.priors import Params, scalars
from cogfit.model.symmetry import in_order

TOLERATED, CHANCE = 0.86, 0.005
"""Intervals are doubted if their coverage is under `TOLERATED`, by more than this chance allows."""


def ranks(model: BaseModel, truth: Params, draws: list[Params]) -> dict[str, np.ndarray]:
    """For each parameter, the share of each person's draws that lie below their true value."""
    true, found = scalars(in_order(model, truth)), [scalars(in_order(model, it)) for it in draws]
    return {
        name: np.array([(own[name] < value).mean() for own, value in zip(found, values, strict=True)])
        for name, values in true.items()
    }


def coverage(model: BaseModel, truth: Params, draws: list[Params]) -> tuple[str, list[Diagnostic]]:
    """A sentence on how often 90% intervals held the truth, and a warning where that was too seldom."""
    held = {name: (abs(places - 0.5) <= 0.45).mean() for name, places in ranks(model, truth, draws).items()}
    sentence = (
        f"For {len(draws):,} held-out simulated people, 90% intervals held {span(list(held.values()))} of the truths."
    )
    return sentence, [
        Diagnostic("estimator_coverage", parameter=name, coverage=share)
        for name, share in held.items()
        if seldom(share, len(draws))
    ]


def seldom(share: float, people: int) -> bool:
    """Whether 90% intervals that held this share of people's truths are too narrow, or off centre."""
    return bool(stats.binom.cdf(round(share * people), people, TOLERATED) < CHANCE)


def span(shares: Any) -> str:
    """`88% to 92%`."""
    return " to ".join(dict.fromkeys(f"{share:.0%}" for share in (min(shares), max(shares))))
