"""Wrapping angles into one turn. Worker processes import this, so it must not import JAX."""

from typing import Any

import numpy as np


def wrapped(values: Any, low: float, high: float, xp: Any = np) -> Any:
    """Return the same points on the circle, from `low` to `high`. Those that are there already keep every digit."""
    inside = (values >= low) & (values <= high)
    with np.errstate(invalid="ignore"):
        return xp.where(inside, values, xp.minimum(low + (values - low) % (high - low), high))
