"""Testing a learned likelihood on held-out simulations near the posterior, each taken in turn as the observed data.

A simulation's parameters are a draw from the same distribution as the others'. So among them all, weighted by a right
likelihood of its data, its own have a uniform rank. No prior or posterior has to be sampled.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import optimize, special

from cogfit.diagnostics.coverage import coverage, span
from cogfit.diagnostics.diagnostic import Diagnostic
from cogfit.model.priors import Params, scalars

CHANCE, TOLERATED = 0.02, 0.88
"""The test fails if a parameter's coverage is under `TOLERATED`, by more than this chance allows for any of them."""
STEP, HOTTEST = 1.15, 400.0


@dataclass(frozen=True)
class Calibration:
    """The result of the test.

    Attributes:
        coverage: for each parameter, the share of the `tested` simulations whose 90% interval held the truth.
        temperature: 1 if the test passed, and otherwise what the log likelihood must be divided by to cover 90%.
    """

    coverage: dict[str, float]
    tested: int
    temperature: float

    @property
    def passed(self) -> bool:
        """Whether the likelihood needs no widening."""
        return self.temperature == 1

    @property
    def warnings(self) -> list[Diagnostic]:
        """One that says so, if the posterior had to be widened."""
        if self.passed:
            return []
        worst = min(self.coverage, key=self.coverage.__getitem__)
        return [Diagnostic("widened", parameter=worst, coverage=self.coverage[worst], factor=self.temperature**0.5)]

    @property
    def diagnostics(self) -> dict[str, object]:
        """The rows for a report."""
        return {
            "Held-out simulations": self.tested,
            "Their 90% intervals' coverage": span(self.coverage.values()),
            "Variance inflation": round(self.temperature, 2),
        }


def calibrated(scores: np.ndarray, params: Params, rng: np.random.Generator) -> Calibration:
    """Return the test's result.

    `scores[i, j]` is the log likelihood of simulation i's data under parameter set j. Set i is the one that made it.
    """
    tested, columns = len(scores), scalars(params)
    scores, ties = np.nan_to_num(scores, nan=-1e30, neginf=-1e30), rng.random(tested)

    def coverages(temperature: float) -> dict[str, float]:
        weights, found = special.softmax(scores / temperature, axis=1), {}
        for name, values in columns.items():
            below = np.einsum("ij,ij->i", weights, values < values[:tested, None])
            found[name] = coverage(below + ties * np.einsum("ij,ij->i", weights, values == values[:tested, None]))
        return found

    def surprise(log_temperature: float) -> float:
        return -float(np.maximum(np.diag(special.log_softmax(scores / np.exp(log_temperature), axis=1)), -30).mean())

    def guess() -> float:
        """The truth's own probability is the steadier guide, and coverage has the last word."""
        return float(np.exp(optimize.minimize_scalar(surprise, bounds=(0, np.log(HOTTEST))).x))

    return widened_to_cover(coverages, tested, guess)


def widened_to_cover(
    coverages: Callable[[float], dict[str, float]], tested: int, guess: Callable[[], float] = lambda: 1.0
) -> Calibration:
    """Return the test's result, given each parameter's coverage of so many simulations at any temperature.

    If the test fails, the search for a temperature that passes starts at `guess()`.
    """

    def fails(shares: dict[str, float], wanted: float, chance: float) -> bool:
        return bool(special.bdtr(round(min(shares.values()) * tested), tested, wanted) < chance / len(shares))

    found = coverages(1.0)
    if not fails(found, TOLERATED, CHANCE):
        return Calibration(found, tested, 1.0)
    temperature = max(STEP, guess())
    while temperature < HOTTEST and fails(coverages(temperature), 0.9, 0.25):
        temperature *= STEP
    return Calibration(found, tested, temperature)
