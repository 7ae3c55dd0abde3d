"""Simulated observers in a detection task, who answer alike for every toolkit. It needs only NumPy and SciPy."""

import json
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
from scipy import special

OBSERVERS, TRIALS = 20, 50
RANGES = {"mean": (0.0, 1.0), "sd": (0.02, 0.3), "lower_asymptote": (0.0, 0.1), "lapse_rate": (0.0, 0.1)}
"""Each parameter's uniform prior."""

Session = tuple[Callable[[], float], Callable[[float, bool], None]]
"""A function that gives the next level, and one that takes a level and its answer."""


def chance(
    level: np.ndarray | float, mean: np.ndarray, sd: np.ndarray, guess: np.ndarray, lapse: np.ndarray
) -> np.ndarray:
    """Return the probability of a yes."""
    return guess + (1 - guess - lapse) * special.ndtr((level - mean) / sd)


def run(start: Callable[[int], Session], out: str) -> None:
    """Test each observer, and write the mean CPU time of a trial and the information that the session gained."""
    low, high = np.array(list(RANGES.values())).T
    draws, rows = np.random.default_rng(0).uniform(low, high, (100_000, len(RANGES))).T, []
    for observer in range(OBSERVERS):
        rng = np.random.default_rng([1, observer])
        truth, (ask, tell) = rng.uniform(low, high, len(RANGES)), start(observer)
        level, seconds, log_weights = ask(), 0.0, np.zeros(draws.shape[1])
        for trial in range(TRIALS):
            answer = bool(rng.random() < chance(level, *truth))
            yes = chance(level, *draws)
            log_weights += np.log(yes if answer else 1 - yes)
            if trial < TRIALS - 1:
                started = time.process_time()
                tell(level, answer)
                level = ask()
                seconds += time.process_time() - started
        nats = np.log(len(log_weights)) - special.entr(special.softmax(log_weights)).sum()
        rows.append({"seconds": seconds / (TRIALS - 1), "nats": nats})
    Path(out).write_text(json.dumps(rows))
