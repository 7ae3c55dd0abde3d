"""`Stepper`: simulating a diffusion with any drift and any bounds."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from cogfit.errors import whole_number
from cogfit.parts.shapes import Draws, Number
from cogfit.parts.timed import TimedChoice, shape_of, standard_normal, wald_ratio

MOST_STEPS = 10_000


class Stepper(TimedChoice):
    """Noisy evidence drifts until it reaches the lower bound, which is choice 0, or the upper one, which is choice 1.

    It has no likelihood. Steps are few and long, and yet accurate: a crossing within a step is found, and timed, from
    the Brownian bridge between the step's ends. That is exact for a steady drift and straight bounds. Steps lengthen
    steadily, so that the early part of a trial has the most.

    Args:
        drift: a number, or a function of the time and the evidence.
        bound: a number b for bounds at -b and b, or a pair (lower, upper); or a function of the time that gives either.
        non_decision: the time that perceiving and moving add.
        start: the first evidence.
        noise: the SD of the evidence's change in a unit of time.
        steps: how many steps span the deadline. Double it to see whether it is enough.
        deadline, lapse, lapse_window: as in `TimedChoice`.

    Example:
        >>> import jax
        >>> leaky = cogfit.parts.Stepper(lambda time, evidence: 1.0 - 2.0 * evidence, 0.7, 0.3, deadline=3.0)
        >>> leaky.sample(jax.random.key(0), (10,)).shape
        (10, 2)
    """

    pytree_data_fields = ("drift", "bound", "start", "noise")
    pytree_aux_fields = ("steps",)

    def __init__(
        self,
        drift: Number | Callable[[Number, Number], Number],
        bound: Any,
        non_decision: Number,
        *,
        deadline: Number,
        start: Number = 0.0,
        noise: Number = 1.0,
        steps: int = 100,
        lapse: Number | None = None,
        lapse_window: Number | None = None,
    ) -> None:
        self.drift = jax.tree_util.Partial(drift) if callable(drift) else drift
        self.bound = jax.tree_util.Partial(bound) if callable(bound) else bound
        self.start, self.noise = start, noise
        self.steps = whole_number("steps", steps, 1, MOST_STEPS)
        shape = shape_of(self._drift(deadline, start), *self._bounds(deadline), start, noise)
        super().__init__(2, shape, non_decision, deadline=deadline, lapse=lapse, lapse_window=lapse_window)

    def decide(self, key: jax.Array, draws: Draws) -> tuple[Number, Number]:
        """Return the bound that is reached first, and when. The time is infinite if that is after the deadline."""
        shape = draws.shape[:-1]
        numbers = np.arange(self.steps + 1).reshape(-1, *[1] * len(shape))

        def time_at(number: Number) -> Number:
            return self.deadline * (number / self.steps) ** 2

        def whole(value: Number) -> Number:
            return jnp.broadcast_to(value, shape).astype(jnp.float32)

        noise, chances = _two_uniforms(key, numbers[:-1], shape)
        lengths = time_at(numbers[1:]) - time_at(numbers[:-1])
        variances = jnp.asarray(self.noise**2 * lengths, jnp.float32)

        def step(evidence: Number, now: tuple[Number, ...]) -> tuple[Number, Number]:
            middle, length, kick = now
            halfway = evidence + (whole(self._drift(middle, evidence) * length) + kick) / 2
            return evidence + whole(self._drift(middle, halfway) * length) + kick, evidence

        middles = jnp.broadcast_to(time_at(numbers[:-1] + 0.5), (self.steps, *shape))
        rows = middles, jnp.broadcast_to(lengths, middles.shape), jnp.sqrt(variances) * standard_normal(noise)
        last, path = jax.lax.scan(step, whole(self.start), rows)
        path = jnp.concatenate([path, last[None]])

        times = jnp.broadcast_to(time_at(numbers), path.shape)
        lower, upper = jax.vmap(lambda time: tuple(map(whole, self._bounds(time))))(times)
        above, below = path - lower, upper - path
        hits_upper = chances < jnp.exp(-2 * jnp.maximum(below[:-1], 0) * jnp.maximum(below[1:], 0) / variances)
        hits_lower = 1 - chances < jnp.exp(-2 * jnp.maximum(above[:-1], 0) * jnp.maximum(above[1:], 0) / variances)
        # One number says which step is the first with a crossing, and of which bound. If of both, the nearer counts.
        is_upper = hits_upper & (~hits_lower | (below[:-1] < above[:-1]))
        codes = 2 * numbers[:-1].astype(np.int32) + is_upper
        first, chose_upper = jnp.divmod(jnp.where(hits_upper | hits_lower, codes, 2 * self.steps).min(axis=0), 2)

        def gap(number: Number) -> Number:
            evidence = jnp.take_along_axis(path, number[None], axis=0, mode="clip")[0]
            lowest, highest = (
                jnp.take_along_axis(side, number[None], axis=0, mode="clip")[0] for side in (lower, upper)
            )
            return jnp.maximum(abs(jnp.where(chose_upper, highest, lowest) - evidence), 1e-9)

        # The odds of the crossing's place within the step are inverse Gaussian.
        before, after, length = gap(first), gap(first + 1), time_at(first + 1) - time_at(first)
        odds = before / after * wald_ratio(self.noise**2 * length / (before * after), draws)
        return chose_upper, jnp.where(first < self.steps, time_at(first) + length / (1 + 1 / odds), jnp.inf)

    def _drift(self, time: Number, evidence: Number) -> Number:
        return self.drift(time, evidence) if callable(self.drift) else self.drift

    def _bounds(self, time: Number) -> tuple[Number, Number]:
        bound = self.bound(time) if callable(self.bound) else self.bound
        return (bound[0], bound[1]) if isinstance(bound, tuple | list) else (-bound, bound)


def _two_uniforms(key: jax.Array, steps: np.ndarray, shape: tuple[int, ...]) -> tuple[Number, Number]:
    """Each step's two uniform numbers, of 16 bits each, from a hash of its number and of the trial's two seeds.

    JAX's own generator would take as long as all the rest of the step. The mixer is Wellons's lowbias32.
    """
    word: Number = steps.astype(np.uint32)
    for seed in jax.random.bits(key, (2, *shape), jnp.uint32):
        word = word + seed
        word = (word ^ (word >> 16)) * np.uint32(0x7FEB352D)
        word = (word ^ (word >> 15)) * np.uint32(0x846CA68B)
        word = word ^ (word >> 16)
    high, low = ((half.astype(jnp.float32) + 0.5) / 2**16 for half in (word >> 16, word & 0xFFFF))
    return high, low
