"""Races between independent accumulators, one for each choice."""

import copy
import math
from functools import cache
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.special import erfc, log_ndtr, ndtri
from numpy.polynomial import chebyshev
from scipy import special

from cogfit.errors import ModelError
from cogfit.parts.shapes import Draws, Number, PerOption
from cogfit.parts.timed import SOONEST, TimedChoice, shape_of, wald_ratio

MILLS_CENTRE = 4.0


class Race(TimedChoice):
    """The accumulator that finishes first gives the choice. A subclass describes each one's finishing time."""

    pytree_data_fields: tuple[str, ...] = ("drifts", "threshold")
    per_accumulator: tuple[str, ...] = ("drifts", "threshold")
    draws_each: int

    def __init__(
        self, drifts: PerOption, threshold: PerOption, non_decision: Number, *others: PerOption, **timing: Number | None
    ) -> None:
        self.drifts, self.threshold = jnp.asarray(drifts), jnp.asarray(threshold)
        if self.drifts.ndim == 0:
            raise ModelError(f"{type(self).__name__} takes a drift for each choice, as in jnp.array([first, second]).")
        shape = shape_of(self.drifts, self.threshold, *others)
        super().__init__(shape[-1], shape[:-1], non_decision, **timing)

    @property
    def draws(self) -> int:
        """How many uniform numbers `decide` takes."""
        return self.draws_each * self.choices

    def decide(self, key: jax.Array, draws: Draws) -> tuple[Number, Number]:
        """Return the first accumulator to finish, and its time."""
        times = self._times(draws.reshape(*draws.shape[:-1], self.choices, self.draws_each).astype(float))
        return times.argmin(axis=-1), times.min(axis=-1)

    def log_density(self, choice: Number, time: Number) -> Number:
        """Return the log density that this accumulator finishes at this time, and that no other has."""

        def accumulator(number: int) -> "Race":
            own = copy.copy(self)
            for name in self.per_accumulator:
                values = getattr(self, name)
                setattr(own, name, jnp.broadcast_to(values, (*values.shape[:-1], self.choices))[..., number])
            return own

        # With a short last axis for the accumulators, a CPU could not work on several trials at once.
        time = jnp.maximum(time, SOONEST)
        return sum(accumulator(number)._log_state(time, choice == number) for number in range(self.choices))

    def log_undecided(self, time: Number) -> Number:
        """Return the log probability that no accumulator has finished by this time."""
        return self._log_state(jnp.maximum(time, SOONEST)[..., None], False).sum(axis=-1)

    def _times(self, draws: Draws) -> PerOption:
        raise NotImplementedError

    def _log_state(self, time: Number, finishes: Number) -> Number:
        """The log density of finishing now where it `finishes`, and elsewhere the log chance of still running."""
        raise NotImplementedError


class Ballistic(Race):
    """The linear ballistic accumulator (Brown and Heathcote, 2008), with any number of choices.

    Each accumulator starts anywhere from 0 to `start_range`, and rises at a steady rate, which is drawn from a normal
    distribution cut at 0. `threshold`, `start_range` and `drift_sd` are one number, or one for each accumulator.

    Args:
        drifts: each rate's mean, before the cut. One more than 8 SDs below 0 counts as 8 below.
        threshold: how far the threshold lies above the highest start: B, which is b - A.
        non_decision: the time that perceiving and moving add.
        start_range: A.
        drift_sd: each rate's SD, before the cut.
        timing: `deadline`, `lapse` and `lapse_window`, as in `TimedChoice`.
    """

    pytree_data_fields = ("start_range", "drift_sd", "rarer_sign")
    per_accumulator = ("drifts", "threshold", "start_range", "drift_sd", "rarer_sign")
    draws_each = 2

    def __init__(
        self,
        drifts: PerOption,
        threshold: PerOption,
        non_decision: Number,
        start_range: PerOption = 0.5,
        drift_sd: PerOption = 1.0,
        **timing: Number | None,
    ) -> None:
        # The density is a difference across the range of starts, which rounding would swamp in a narrower one.
        self.start_range = jnp.maximum(jnp.asarray(start_range), 1e-4 * jnp.asarray(threshold))
        self.drift_sd = jnp.asarray(drift_sd)
        # Any lower, and the chance of a positive rate would underflow in a gradient.
        if jnp.asarray(drifts).ndim:
            drifts = jnp.maximum(jnp.asarray(drifts), -8 * self.drift_sd)
        super().__init__(drifts, threshold, non_decision, self.start_range, self.drift_sd, **timing)
        self.rarer_sign = erfc(abs(self.drifts) / self.drift_sd / 2**0.5) / 2

    @property
    def _positive(self) -> PerOption:
        """The chance of a positive rate, before the cut."""
        return jnp.where(self.drifts >= 0, 1 - self.rarer_sign, self.rarer_sign)

    def _times(self, draws: Draws) -> PerOption:
        rates = self.drifts - self.drift_sd * ndtri(draws[..., 0] * self._positive)
        return (self.threshold + self.start_range * draws[..., 1]) / jnp.maximum(rates, 1e-9)

    def _log_state(self, time: Number, finishes: Number) -> Number:
        # These are the standard scores of the rates that finish now, from the highest start and from the lowest.
        near = (self.threshold / time - self.drifts) / self.drift_sd
        far = ((self.threshold + self.start_range) / time - self.drifts) / self.drift_sd
        near_height, far_height = _height(near), _height(far)
        near_tail, far_tail = near_height * _mills_ratio(abs(near)), far_height * _mills_ratio(abs(far))

        # Each difference is taken between tails, so that it keeps its digits where it is small.
        straddling = jnp.where(far < 0, far_tail - near_tail, 1 - near_tail - far_tail)
        between = jnp.where(near >= 0, near_tail - far_tail, straddling)
        finishing = (self.drifts * between + self.drift_sd * (near_height - far_height)) / self.start_range

        # The mean over starts of the chance that a rate is below, or above, the one that finishes now.
        excess = (far_height - abs(far) * far_tail) - (near_height - abs(near) * near_tail)
        width = self.start_range / (time * self.drift_sd)
        slower = (jnp.where(near >= 0, width, jnp.maximum(far, 0)) + excess) / width
        faster = (jnp.where(far < 0, width, jnp.maximum(-near, 0)) - excess) / width
        running = jnp.where(self.drifts >= 0, slower - self.rarer_sign, self.rarer_sign - faster)
        return _log(jnp.where(finishes, finishing, running) / self._positive)


class Racing(Race):
    """Racing diffusions (Tillman et al., 2020): each accumulator drifts from 0 with unit noise, up to `threshold`.

    One whose drift is negative may never finish, so give a `deadline` if all may be.

    Args:
        drifts: each accumulator's drift.
        threshold: one number, or one for each accumulator.
        non_decision: the time that perceiving and moving add.
        timing: `deadline`, `lapse` and `lapse_window`, as in `TimedChoice`.
    """

    draws_each = 3

    def __init__(self, drifts: PerOption, threshold: PerOption, non_decision: Number, **timing: Number | None) -> None:
        super().__init__(drifts, threshold, non_decision, **timing)

    def _times(self, draws: Draws) -> PerOption:
        speed = jnp.maximum(abs(self.drifts), 1e-6)
        times = self.threshold / speed * wald_ratio(1 / (self.threshold * speed), draws)
        return jnp.where(jnp.log(draws[..., 2]) < 2 * self.drifts * self.threshold, times, jnp.inf)

    def _log_state(self, time: Number, finishes: Number) -> Number:
        # Dividing by a square root would make XLA take the trials one at a time.
        scale = jnp.sqrt(1 / time)
        direct, mirrored = ((side * self.threshold - self.drifts * time) * scale for side in (1, -1))
        finishing = jnp.log(self.threshold * scale**3 / (2 * math.pi) ** 0.5) - direct**2 / 2
        below = log_ndtr(direct)
        came_back = 2 * self.drifts * self.threshold + log_ndtr(mirrored) - below
        return jnp.where(finishes, finishing, below + _log(-jnp.expm1(came_back)))


def _mills_ratio(z: PerOption) -> PerOption:
    """The normal upper tail over the density, from 0 up. It is several times as quick as `erfc` on a CPU."""
    rate = 1 / (z + MILLS_CENTRE)
    place, total = 1 - 2 * MILLS_CENTRE * rate, 0.0
    for coefficient in _mills_polynomial(9 if z.dtype == jnp.float32 else 21):
        total = total * place + coefficient
    return total * rate


@cache
def _mills_polynomial(degree: int) -> list[float]:
    """On this scale the ratio is smooth from 0 to infinity (Shepherd and Laframboise, 1981). Highest power first."""

    def scaled(place: Any) -> Any:
        shifted = 2 * MILLS_CENTRE / (1 - place)
        return shifted * np.sqrt(np.pi / 2) * special.erfcx((shifted - MILLS_CENTRE) / 2**0.5)

    return chebyshev.cheb2poly(chebyshev.chebinterpolate(scaled, degree))[::-1].tolist()


def _height(z: PerOption) -> PerOption:
    return jnp.exp(-(z**2) / 2) / jnp.sqrt(2 * jnp.pi)


def _log(chance: PerOption) -> PerOption:
    """A logarithm that stays finite, as does its gradient, where the chance has underflowed."""
    return jnp.log(jnp.maximum(chance, float(jnp.finfo(chance.dtype).tiny) ** 0.5))
