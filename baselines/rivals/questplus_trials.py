"""QUEST+ on a four-parameter psychometric function: `OUT.json`. The grid is as coarse as such tests use."""

import sys

import numpy as np
import observers
from questplus import QuestPlus

POINTS = {"mean": 41, "sd": 10, "lower_asymptote": 5, "lapse_rate": 5}
LEVELS = 41


def middles(name: str, count: int) -> np.ndarray:
    """Return the middles of so many equal parts of a parameter's range."""
    low, high = observers.RANGES[name]
    return low + (high - low) * (np.arange(count) + 0.5) / count


def start(observer: int) -> observers.Session:
    """Return a new observer's session."""
    quest = QuestPlus(
        stim_domain={"intensity": np.linspace(0, 1, LEVELS)},
        param_domain={name: middles(name, count) for name, count in POINTS.items()},
        outcome_domain={"response": ["yes", "no"]},
        func="norm_cdf",
        stim_scale="linear",
    )

    def tell(level: float, answer: bool) -> None:
        quest.update(stim={"intensity": level}, outcome={"response": "yes" if answer else "no"})

    return lambda: quest.next_stim["intensity"], tell


observers.run(start, sys.argv[1])
