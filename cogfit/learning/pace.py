"""`Pace`: when open-ended training slows down and stops."""

import time
from collections.abc import Callable

import numpy as np

from cogfit.learning.loop import Metrics

FEWEST_ITERATIONS = 3
LEAST_GAIN = 0.025
"""Training has levelled off when its last third gained no more than this, or than this share of a score under 1.
In nats, it narrows one posterior SD by 2.5%."""


class Pace:
    """The learning rate eases off slowly for two thirds of training, and then falls to zero.

    The fall begins when the score levels off, or as late as the limits allow. So a run that ended after n
    iterations is repeated by one limited to n, unless the machine slowed so much that the clock cut in.
    The rate is full for the first `early` iterations, and the score is not judged before `judged` of them.
    `seconds` and `started` are by the `clock`, which is the wall's unless one is given.

    Attributes:
        rate: the share of the full learning rate for the next step.
    """

    def __init__(
        self,
        seconds: float,
        iterations: int,
        started: float,
        early: int,
        judged: int,
        clock: Callable[[], float] | None = None,
    ) -> None:
        self.rate, self._early, self._judged, self._clock = 1.0, early, judged, clock or time.monotonic
        self._seconds, self._end, self._started = seconds, iterations, started
        self._reason = _REASONS.index("its budget")

    @property
    def reason(self) -> str:
        """What ended training."""
        return _REASONS[self._reason]

    @property
    def elapsed(self) -> float:
        """Seconds spent, with those of any interrupted run."""
        return self._clock() - self._started

    def record(self) -> Metrics:
        """What each step's metrics must hold."""
        return {"seconds": self.elapsed, "end": self._end, "reason": self._reason}

    def done(self, history: list[Metrics]) -> float:
        """Set the rate, and give the share of training that is done. Each step's metrics have a `score`."""
        if not (count := len(history)):
            return 0.0
        self._started = min(self._started, self._clock() - history[-1]["seconds"])
        self._end, self._reason = int(history[-1]["end"]), int(history[-1]["reason"])
        left = self._seconds - self.elapsed
        each = float(np.median(np.diff([row["seconds"] for row in history[-50:]]))) if count > 1 else 0.0
        if FEWEST_ITERATIONS <= count < 2 * self._end // 3:
            if count >= self._judged and count % 10 == 0 and _level(history):
                self._end, self._reason = -(-3 * count // 2), _REASONS.index("levelling off")
            elif left <= 0.55 * count * each:
                self._end, self._reason = -(-3 * count // 2), _REASONS.index("its time limit")
        planned = min(1.0, (self._end - count) / (self._end - 2 * self._end // 3))
        self.rate = max(0.0, min(planned, 8 * left / self._seconds)) * min(1.0, self._early / count) ** 0.5
        if count >= FEWEST_ITERATIONS and left <= each:
            self._reason = _REASONS.index("its time limit")
            return 1.0
        return max(count / self._end, min(self.elapsed / self._seconds, 0.999))


_REASONS = ["its budget", "its time limit", "levelling off"]


def _level(history: list[Metrics]) -> bool:
    scores = [row["score"] for row in history]
    middle, last = (np.mean(part) for part in np.array_split(scores, 3)[1:])
    return bool(last - middle <= LEAST_GAIN * np.clip(abs(last), 0.1, 1.0))
