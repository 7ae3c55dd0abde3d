"""The range over which a model's policy or likelihood was trained, outside which its answers cannot be trusted."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from cogfit.diagnostics.diagnostic import Diagnostic
from cogfit.errors import ModelError
from cogfit.model.priors import Priors
from cogfit.model.schedule import Schedule
from cogfit.model.spaces import Circular, Real, Space

TOLERATED_PRIOR_MASS = 0.002


def with_leeway(low: Any, high: Any) -> tuple[Any, Any]:
    """A trained range, widened by enough that a design at its end may be rounded, say to a whole pixel."""
    return low - np.minimum((high - low) / 200, abs(low) / 10), high + np.minimum((high - low) / 200, abs(high) / 10)


def covered(priors: Priors, name: str, draws: np.ndarray, near: float) -> np.ndarray:
    """The ends of the draws that training had. One within this share of their range of a prior's bound becomes it."""
    seen = np.array([draws.min(axis=0), draws.max(axis=0)])
    bounds = np.array(priors.bounds(name)) if name in priors else seen
    return np.where(abs(bounds - seen) < near * (seen[1] - seen[0]), bounds, seen)


def as_shown(space: Space) -> Space:
    """A design's space, with that leeway."""
    if not isinstance(space, Real) or isinstance(space, Circular):
        return space
    low, high = with_leeway(space.low, space.high)
    return replace(space, low=float(low), high=float(high))


@dataclass(frozen=True)
class TrainedRange:
    """The lowest and highest value seen in training, by parameter or design name."""

    limits: Mapping[str, tuple[Any, Any]]
    trained: str = "policy"
    longest: int | None = None
    """The most trials that a state went through without starting again."""

    def check_schedule(self, schedule: Schedule) -> None:
        """Refuse trials that training did not cover."""
        self.check_designs(schedule.designs)
        if self.longest is not None and schedule.longest > self.longest:
            raise ModelError(
                f"This model's {self.trained} was trained on blocks of up to {self.longest:,} trials, and here "
                "is one of "
                f"{schedule.longest:,}. Train it on such data, or with a larger trials=."
            )

    def check_designs(self, designs: Mapping[str, Any]) -> None:
        """Refuse a design that training did not cover."""
        wider = TrainedRange({name: with_leeway(*np.asarray(ends, float)) for name, ends in self.limits.items()})
        for name, codes in designs.items():
            if (outside := wider._outside(name, codes)).any():
                self._refuse(name, f"If it is in the model's unit, {name} = {np.asarray(codes)[outside].flat[0]:g} is")

    def check_values(self, values: Mapping[str, Any]) -> None:
        """Refuse a parameter value that training did not cover."""
        for name, value in values.items():
            outside = self._outside(name, value)
            if outside.any():
                self._refuse(name, f"{name} = {np.asarray(value)[outside].flat[0]:g} is")

    def check_priors(self, priors: Priors) -> None:
        """Refuse a prior with real mass where training did not reach."""
        for name, draws in priors.sample(np.random.default_rng(0), 4096).items():
            share = self._outside(name, draws).mean()
            if share > TOLERATED_PRIOR_MASS:
                self._refuse(name, f"{share:.1%} of the prior of {name} is")

    def strays(self, draws: Mapping[str, Any]) -> list[Diagnostic]:
        """A warning for each parameter whose posterior has real mass where training did not reach."""
        return [
            Diagnostic("beyond_training", parameter=name, trained=self.trained)
            for name, values in draws.items()
            if self._outside(name, values).mean() > 0.02
        ]

    def _outside(self, name: str, value: Any) -> np.ndarray:
        low, high = (np.asarray(end, float) for end in self.limits.get(name, (-np.inf, np.inf)))
        margin = 1e-6 * np.maximum(abs(low), abs(high))
        return np.asarray((value < low - margin) | (value > high + margin))

    def _refuse(self, name: str, what: str) -> None:
        low, high = self.limits[name]
        raise ModelError(
            f"{what} outside {np.min(low):g} to {np.max(high):g}, the range that this model's {self.trained} was "
            f"trained on. Stay inside it, or train a {self.trained} over a wider range."
        )
