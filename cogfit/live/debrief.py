"""What the last page of `cogfit try pointing` tells a person, beyond their estimates."""

import math
from typing import Any

import numpy as np
from scipy import special

from cogfit.inference.result import Fit

DISTANCE, HIT_RATE = 400, 0.95
WIDTHS = np.unique(np.geomspace(4, 200, 32).round())
SETTLED = 0.5
"""The trials have pinned a parameter down if they leave less than this share of its prior variance."""


def unsettled(fit: Fit) -> list[str]:
    """Return the parameters that one person's trials did not pin down, judged where each prior is a standard normal."""
    names, prior_draws = [], fit.tree.children["prior"].dataset
    for name, draws in fit.tree.children["posterior"].dataset.data_vars.items():
        prior = np.sort(prior_draws[name].values.ravel())
        scores = special.ndtri((np.searchsorted(prior, draws.values.ravel()) + 0.5) / (len(prior) + 1))
        if scores.var() > SETTLED:
            names.append(str(name))
    return names


def pointing_debrief(fit: Fit) -> dict[str, Any]:
    """Return the `unsettled` parameters of a fit of `catalog.clicking()`, and the smallest `button` that suits it.

    A width is None if it is beyond the `widest` that was tried.
    """
    candidates = {"distance": DISTANCE, "width": WIDTHS}
    best = fit.best_design(candidates, minimise="width", at_least={"hit": HIT_RATE}).iloc[0]
    found = {"width": best["width"], "low": best["width_low"], "high": best["width_high"]}
    button = {name: float(width) if math.isfinite(width) else None for name, width in found.items()}
    asked = {"distance": DISTANCE, "hit_rate": HIT_RATE, "narrowest": WIDTHS[0].item(), "widest": WIDTHS[-1].item()}
    return {"unsettled": unsettled(fit), "button": button | asked}
