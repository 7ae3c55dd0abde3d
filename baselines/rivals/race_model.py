"""A log-normal race between two responses (Rouder et al., 2015), as a NumPy simulator. No default was tuned on it."""

from typing import Any

import numpy as np

PEOPLE, TRIALS, DRAWS = 100, 100, 1000
RANGES = {
    "log_time": (-1.5, -0.3),
    "sensitivity": (0.0, 1.0),
    "bias": (-0.3, 0.3),
    "noise": (0.2, 0.8),
    "non_decision": (0.15, 0.45),
}
"""Each parameter's uniform prior."""


def outcomes(noise: Any, params: Any, designs: Any, xp: Any = np) -> dict[str, Any]:
    """Return the response and its time, given two standard normal draws for each trial."""
    lead = params["bias"] + params["sensitivity"] * designs["evidence"]
    left, right = params["log_time"] + xp.stack([lead, -lead]) + params["noise"] * noise
    return {"right": right < left, "rt": params["non_decision"] + xp.exp(xp.minimum(left, right))}


def session(rng: np.random.Generator, params: Any, designs: Any) -> dict[str, np.ndarray]:
    """Return one person's outcomes, or many people's if the parameters are shaped (person, 1)."""
    return outcomes(rng.normal(size=(2, *designs["evidence"].shape)), params, designs)
