"""`Annealing`: how PPO's learning rate falls, and when training has levelled off."""

import math
from typing import NamedTuple

import numpy as np

from cogfit.learning.loop import Metrics

LEAST_GAIN = 0.01
"""Training has levelled off when its last third gained less than this share of the `yardstick`, and enough episodes
have ended for such a gain to show."""
FEWEST_ITERATIONS, BETWEEN_LOOKS = 150, 6
FEWEST_EPISODES = 100


class Tally(NamedTuple):
    """The discounted return so far in each environment, and the weight of its next reward."""

    total: np.ndarray
    weight: np.ndarray

    @classmethod
    def empty(cls, environments: int) -> "Tally":
        """Return the tally of new episodes."""
        return cls(np.zeros(environments, np.float32), np.ones(environments, np.float32))

    def after(self, rewards: np.ndarray, ended: np.ndarray, discount: float) -> tuple["Tally", Metrics]:
        """Return the tally after steps shaped (steps, environments), and sums over the episodes that they ended."""
        total, weight, finished = np.asarray(self.total), np.asarray(self.weight), []
        for reward, last in zip(rewards, ended, strict=True):
            total = total + weight * reward
            finished.append(total[last])
            total, weight = np.where(last, 0, total), np.where(last, 1, weight * discount)
        returns = np.concatenate(finished).astype(float)
        return Tally(total, weight), {"episodes": len(returns), "sum": returns.sum(), "squares": returns @ returns}


class Returns(NamedTuple):
    """The returns of the episodes that ended in some iterations."""

    episodes: float
    mean: float
    sd: float

    @classmethod
    def of(cls, history: list[Metrics]) -> "Returns":
        """Return them from `Tally`'s sums."""
        count, total, squares = (sum(row[name] for row in history) for name in ("episodes", "sum", "squares"))
        mean = total / max(count, 1)
        return cls(count, mean, math.sqrt(max(squares / max(count, 1) - mean**2, 0)))


def yardstick(untrained: float, mean: float, sd: float) -> float:
    """Return the size against which a difference in return is small or large.

    It is the return's own size or spread. The gain over an untrained policy takes its place if that is less, as when
    every reward has a constant added.
    """
    return min(mean - untrained, max(abs(mean), sd))


class Annealing:
    """The rate falls steadily to zero over all the iterations. If the return levels off, it falls from there to zero
    over half as many again as were made.

    It follows from the history alone, so a run that resumes ends as one that never stopped.

    Attributes:
        turn: the iteration at which the return had levelled off, if it has.
    """

    def __init__(self, iterations: int, untrained: float, stop_early: bool) -> None:
        self.turn: int | None = None
        self._most, self._end, self._untrained = iterations, iterations, untrained
        self._next_look = FEWEST_ITERATIONS if stop_early else iterations

    def remaining(self, iteration: int) -> float:
        """Return the share of the full learning rate for this iteration."""
        if self.turn is None:
            return 1 - iteration / self._most
        return (1 - self.turn / self._most) * (self._end - iteration) / (self._end - self.turn)

    def done(self, history: list[Metrics]) -> float:
        """Return the share of training that is done."""
        while self.turn is None and self._next_look <= min(len(history), 2 * self._most // 3 - 1):
            if self._is_level(history[: self._next_look]):
                self.turn, self._end = self._next_look, 3 * self._next_look // 2
            self._next_look += max(BETWEEN_LOOKS, self._next_look // 20)
        return len(history) / self._end

    def _is_level(self, history: list[Metrics]) -> bool:
        third = len(history) // 3
        middle, last = Returns.of(history[-2 * third : -third]), Returns.of(history[-third:])
        if min(middle.episodes, last.episodes) < FEWEST_EPISODES:
            return False
        error = math.sqrt(middle.sd**2 / middle.episodes + last.sd**2 / last.episodes)
        # A policy that has learned nothing yet has no yardstick, and so is never level.
        return max(last.mean - middle.mean, error) < LEAST_GAIN * yardstick(self._untrained, last.mean, last.sd)
