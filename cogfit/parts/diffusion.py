"""The diffusion model of two-choice decisions (Ratcliff, 1978), as a response rule."""

from collections.abc import Callable
from itertools import product
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from cogfit.parts import wiener
from cogfit.parts.shapes import ChoiceAndTime, Draws, Number
from cogfit.parts.timed import SOONEST, TimedChoice, shape_of, standard_normal

UPPER = 1
DENSITY_NODES, TIME_OUT_NODES = (4, 8), (3, 3)
"""The nodes of Gauss's rule over the start, and over the non-decision time."""
RAREST = 1e-30


class Diffusion(TimedChoice):
    """Evidence with unit noise drifts until it reaches 0, which is choice 0, or `boundary`, which is choice 1.

    Args:
        drift: the evidence gained in a unit of time, on average.
        boundary: the full separation of the two boundaries.
        non_decision: the time that perceiving and moving add, on average.
        bias: the starting point, as a share of the separation.
        drift_sd: the SD of the drift between trials, which is normal.
        bias_range: the full width of the start's uniform range, as a share of the separation. It is cut to fit
            between the boundaries.
        non_decision_range: the full width of the non-decision time's uniform range.
        collapse: the share of their first separation that the boundaries lose in a unit of time. They move in
            straight lines, and meet halfway after 1 / `collapse`.
        timing: `deadline`, `lapse` and `lapse_window`, as in `TimedChoice`.

    Example:
        >>> import jax
        >>> rule = cogfit.parts.Diffusion(drift=1.0, boundary=1.5, non_decision=0.3)
        >>> choice, rt = rule.sample(jax.random.key(0))
        >>> round(float(rule.log_prob([1, 0.8])), 2)
        -0.26
    """

    pytree_data_fields = ("drift", "boundary", "bias", "drift_sd", "bias_range", "non_decision_range", "collapse")

    def __init__(
        self,
        drift: Number,
        boundary: Number,
        non_decision: Number,
        bias: Number = 0.5,
        *,
        drift_sd: Number | None = None,
        bias_range: Number | None = None,
        non_decision_range: Number | None = None,
        collapse: Number | None = None,
        **timing: Number | None,
    ) -> None:
        self.drift, self.boundary, self.bias = drift, boundary, bias
        self.drift_sd, self.collapse = drift_sd, collapse
        self.non_decision_range: Number = non_decision_range
        widest = 1.998 * jnp.minimum(bias, 1 - bias)
        self.bias_range = None if bias_range is None else jnp.minimum(bias_range, widest)
        shape = shape_of(drift, boundary, bias, drift_sd, bias_range, non_decision_range, collapse)
        super().__init__(2, shape, non_decision, **timing)

    @property
    def draws(self) -> int:
        """How many uniform numbers `decide` takes."""
        variations = self.drift_sd, self.bias_range, self.non_decision_range, self.collapse
        return wiener.DRAWS + (3 if any(variation is not None for variation in variations) else 0)

    def decide(self, key: jax.Array, draws: Draws) -> tuple[Number, Number]:
        """Return a choice and its decision time, in a fixed few steps."""
        start = self._start(draws[..., -1])
        drift, variance = self._scaled_drift(start)
        if variance is not None:
            drift = drift + jnp.sqrt(variance) * standard_normal(draws[..., -2])
        upper, time = wiener.passage(draws[..., : wiener.DRAWS], drift, start)
        time = time * self.boundary**2
        if self.collapse is not None:
            time = time / (1 + self.collapse * time)
        if self.non_decision_range is not None:
            time = time + self.non_decision_range * (draws[..., -3] - 0.5)
        return upper, time

    def log_density(self, choice: Number, time: Number) -> Number:
        """Return the log density of making this choice at this decision time."""
        exponent, factor = self._density_in_parts(choice, time)
        return exponent + jnp.log(factor)

    def log_undecided(self, time: Number) -> Number:
        """Return the log probability that neither boundary is reached by this decision time."""
        if self.bias_range is None and self.non_decision_range is None:
            return jnp.log(self._undecided(self.bias, time))
        waiting = 0.0 if self.non_decision_range is None else 1 - self._share_begun(time)
        return jnp.log(waiting + self._average(Diffusion._undecided, time, TIME_OUT_NODES))

    def _density_in_parts(self, choice: Number, time: Number) -> tuple[Number, Number]:
        if self.bias_range is None and self.non_decision_range is None:
            return self._density(choice == UPPER, self.bias, time)

        def at(rule: "Diffusion", start: Number, time: Number) -> Number:
            exponent, factor = rule._density(jnp.expand_dims(choice == UPPER, -1), start, time)
            return jnp.exp(exponent) * factor

        return 0.0, jnp.maximum(self._average(at, time, DENSITY_NODES), RAREST)

    def _density(self, upper: Number, start: Number, time: Number) -> tuple[Number, Number]:
        scaled, stretch = self._scaled_time(time)
        exponent, factor = wiener.density(upper, scaled, *self._scaled_drift(start), start)
        return exponent, factor * (stretch / self.boundary) ** 2

    def _undecided(self, start: Number, time: Number) -> Number:
        given = self._scaled_time(time)[0], *self._scaled_drift(start), start
        return jnp.where(time > 0, jnp.clip(wiener.late(False, *given) + wiener.late(True, *given), RAREST, 1), 1)

    def _start(self, place: Number) -> Number:
        return self.bias if self.bias_range is None else self.bias + self.bias_range * (place - 0.5)

    def _scaled_drift(self, start: Number) -> tuple[Number, Number | None]:
        """The drift's mean and variance between boundaries at 0 and 1.

        A path whose end is known, at the time when the boundaries meet, is a Brownian bridge. On the clock of
        `_scaled_time` that is a Wiener process between fixed boundaries, whose drift is set by the end. The end is
        normal, so a collapse only shifts the drift and adds to its variance.
        """
        drift = self.drift * self.boundary
        variance = None if self.drift_sd is None else (self.drift_sd * self.boundary) ** 2
        if self.collapse is not None:
            rate = self.collapse * self.boundary**2
            drift, variance = drift + rate * (start - 0.5), rate if variance is None else variance + rate
        return drift, variance if variance is None else jnp.maximum(variance, 1e-20)

    def _scaled_time(self, time: Number) -> tuple[Number, Number]:
        """The time between fixed boundaries at 0 and 1, and by what factor the real ones have narrowed."""
        stretch = 1.0 if self.collapse is None else 1 / jnp.maximum(1 - self.collapse * time, 1e-6)
        return jnp.maximum(time * stretch / self.boundary**2, SOONEST), stretch

    def _share_begun(self, time: Number) -> Number:
        """The share of the non-decision time's range that leaves any time to decide."""
        return jnp.clip(0.5 + time / jnp.maximum(self.non_decision_range, SOONEST), 0, 1)

    def _average(self, value: Callable[..., Number], time: Number, counts: tuple[int, int]) -> Number:
        """A value's integral over the starts, and over the non-decision times that leave any time to decide.

        `value(rule, start, time)` gets a last axis of nodes, in 32 bits, which is finer than the rule and far quicker.
        """
        starts = _gauss(1 if self.bias_range is None else counts[0])
        times = _gauss(1 if self.non_decision_range is None else counts[1])
        (start_places, start_weights), (time_places, time_weights) = np.stack(list(product(starts, times)), -1)
        rule, time = jax.tree.map(lambda leaf: jnp.asarray(leaf, jnp.float32)[..., None], (self, time))
        share = 1.0
        if rule.non_decision_range is not None:
            # The density rises sharply from 0, so the nodes are spaced in the square root of time.
            first = jnp.sqrt(jnp.maximum(time - rule.non_decision_range / 2, SOONEST))
            last = jnp.sqrt(jnp.maximum(time + rule.non_decision_range / 2, SOONEST))
            root = first + (last - first) * time_places
            time, share = root**2, rule._share_begun(time) * 2 / (first + last) * root
        values = share * value(rule, rule._start(start_places), time)
        return (values @ (start_weights * time_weights)).astype(float)


class GoNoGoDiffusion(Diffusion):
    """A `Diffusion` in which only the upper boundary is a press.

    Choice 0 is no press by the deadline, whether the lower boundary was reached or neither was. Its time is ignored.
    """

    def __init__(
        self,
        drift: Number,
        boundary: Number,
        non_decision: Number,
        bias: Number = 0.5,
        *,
        deadline: Number,
        lapse: Number | None = None,
        lapse_window: Number | None = None,
    ) -> None:
        super().__init__(drift, boundary, non_decision, bias, deadline=deadline, lapse=lapse, lapse_window=lapse_window)

    def sample(self, key: Any, sample_shape: tuple[int, ...] = ()) -> ChoiceAndTime:
        """Return random presses and their times."""
        value = super().sample(key, sample_shape)
        return value.at[..., 0].set(value[..., 0] == UPPER)

    def log_prob(self, value: ChoiceAndTime, intermediates: Any = None) -> Number:
        """Return the log density of a press at its time, or the log probability of none."""
        left, drift = self.deadline - self.non_decision, self.drift * self.boundary
        too_late = wiener.late(True, self._scaled_time(left)[0], drift, None, self.bias)
        silent = jnp.where(left > 0, jnp.clip(too_late + wiener.chance_of_lower(drift, self.bias), RAREST, 1), 1)
        lapse = 0.0 if self.lapse is None else self.lapse
        pressed = jnp.asarray(value)[..., 0] == UPPER
        return jnp.where(pressed, super().log_prob(value), jnp.log((1 - lapse) * silent + lapse / 2))


def _gauss(count: int) -> np.ndarray:
    """The place and weight of each node of Gauss's rule on the interval from 0 to 1."""
    nodes, weights = np.polynomial.legendre.leggauss(count)
    return np.column_stack([(nodes + 1) / 2, weights / 2]).astype(np.float32)
