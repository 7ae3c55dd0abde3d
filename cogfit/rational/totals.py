"""The exact likelihood of summaries that add up along a path of an `Mdp`.

Kangasrääsiö and Kaski (2017) sum over every path, which takes exponential time. But a total is a weighted sum of a few
whole-number counters, such as the moves of each kind. Stepping back from the ends gives the chance of every value of
those counters, in states x steps x values. Measurement noise makes the likelihood a mixture over them.
"""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from fractions import Fraction
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.special import logsumexp
from numpyro.distributions import Distribution

from cogfit.errors import ModelError
from cogfit.model.priors import Params
from cogfit.model.spaces import Integer, Real
from cogfit.model.tracing import explained

FINEST_STEP = 10**6
"""The largest denominator of a step that fixed amounts may all be multiples of."""


@dataclass(frozen=True, eq=False)
class Total:
    """An outcome of an `Mdp` that adds up over an episode's moves, such as a time or a count of visits.

    Attributes:
        amounts: what each move adds: an array or a JAX function of the parameters, shaped as the `Mdp`'s rewards may
            be. Fixed amounts should be multiples of one step, such as 0.05. Others may take only a few values.
        noise: `f(total, params)`, the NumPyro distribution of what is recorded. By default the total itself is.
            Amounts that depend on the parameters need it.
        unit: the outcome's.
    """

    amounts: Any
    noise: Callable[..., Distribution] | None = None
    unit: str = ""

    def __post_init__(self) -> None:
        if self.noise is None and callable(self.amounts):
            raise ModelError(
                "A Total whose amounts depend on the parameters needs noise=, since no recorded value would equal it "
                "exactly. For example: noise=lambda total, params: dist.Normal(total, params['sd'])."
            )
        if self.noise is not None and not callable(self.noise):
            raise ModelError(f"A Total's noise must be a function of the total and the parameters, not {self.noise!r}.")

    def distribution(self, total: Any, params: Params) -> Distribution:
        """Return the distribution of what is recorded, if there is noise."""
        assert self.noise
        with explained("noise(total, params)", self.noise):
            found = self.noise(total, params)
        if not isinstance(found, Distribution) or found.shape():
            raise ModelError(f"A Total's noise must return a NumPyro distribution of one number, not {found!r}.")
        return found


class Counters(NamedTuple):
    """A total as a weighted sum of whole numbers.

    Attributes:
        increments: what each move adds to each counter, shaped (states, actions, successors, counters).
        step: the one counter's weight, if the amounts are fixed multiples of that. Otherwise there is a counter for
            each kind of move, whose weight is that kind's amount.
    """

    increments: np.ndarray
    step: float | None

    @classmethod
    def of(cls, examples: np.ndarray, fixed: bool, max_steps: int) -> "Counters":
        """Return those with the fewest values, for amounts shaped (states, actions, successors, parameter sets)."""
        kinds, which = np.unique(examples.reshape(-1, examples.shape[-1]), axis=0, return_inverse=True)
        adding = np.flatnonzero(kinds.any(axis=1))
        if fixed and (step := _common_step(kinds.ravel())):
            by_steps = cls(np.rint(examples / step).astype(np.int64), step)
            if math.log(by_steps.size(max_steps)) <= len(adding) * math.log(max_steps + 1):
                return by_steps
        # So many counters would be refused in any case, and the rest might not fit in memory.
        return cls((which.reshape(*examples.shape[:-1], 1) == adding[:64]).astype(np.int64), None)

    def ranges(self, max_steps: int) -> list[range]:
        """Return the values that each counter can reach."""
        columns = self.increments.reshape(-1, self.increments.shape[-1]).T
        return [range(max_steps * int(it.min(initial=0)), max_steps * int(it.max(initial=0)) + 1) for it in columns]

    def size(self, max_steps: int) -> int:
        """Return how many values they can have together."""
        return math.prod(reach.stop - reach.start for reach in self.ranges(max_steps))

    def weights(self, amounts: jax.Array, possible: np.ndarray) -> jax.Array:
        """Return each counter's weight. They are NaN if moves that seemed to be of one kind turn out to differ."""
        if self.step is not None:
            return jnp.array([self.step])
        flat = self.increments.reshape(-1, self.increments.shape[-1])
        weights = amounts.ravel()[flat.argmax(axis=0)]
        agree = jnp.isclose((self.increments * weights).sum(axis=-1), amounts) | ~possible
        return jnp.where(agree.all(), weights, jnp.nan)


class Sums:
    """Some totals' counters together, whose joint value is one number: a *cell*.

    No counter can leave its range within `max_steps`, so a move adds the same offset to any cell that can be reached.

    Attributes:
        size: how many cells there are.
        origin: the cell in which every counter is 0.
        offsets: what each move adds, shaped (states, actions, successors).
    """

    def __init__(self, counters: Mapping[str, Counters], shape: tuple[int, ...], max_steps: int) -> None:
        self.size, self.origin, self.offsets = 1, 0, np.zeros(shape, int)
        self._digits: dict[str, list[tuple[int, range]]] = {name: [] for name in counters}
        for name, own in counters.items():
            for increments, reach in zip(np.moveaxis(own.increments, -1, 0), own.ranges(max_steps), strict=True):
                self._digits[name].append((self.size, reach))
                self.offsets = self.offsets + self.size * increments
                self.origin -= self.size * reach.start
                self.size *= len(reach)

    def total(self, name: str, cells: jax.Array, weights: jax.Array) -> jax.Array:
        """Return a total's value in these cells."""
        counts = [cells // stride % len(reach) + reach.start for stride, reach in self._digits[name]]
        return sum((count * weight for count, weight in zip(counts, weights, strict=True)), jnp.zeros(cells.shape))


def space_of(total: Total, examples: np.ndarray, params: Params) -> Real | Integer:
    """Return the values that a total can be recorded as."""
    if total.noise is None:
        whole, positive = bool((examples == np.rint(examples)).all()), bool((examples >= 0).all())
    else:
        recorded = total.distribution(abs(examples).max() or 1.0, params)
        whole, positive = recorded.is_discrete, getattr(recorded.support, "lower_bound", None) == 0
    return (Integer if whole else Real)(0 if positive else -math.inf, unit=total.unit)


def drawn(total: Total, key: jax.Array, value: jax.Array, params: Params) -> jax.Array:
    """Return what is recorded of a total with this value."""
    return value if total.noise is None else total.distribution(value, params).sample(key)


def log_recording(total: Total, recorded: jax.Array, values: jax.Array, params: Params) -> jax.Array:
    """Return the log probability or density of what was recorded, for each of the values that the total may have."""
    if total.noise is None:
        # The tolerance is for rounding in 32 bits, and is less than half of any step.
        matches = abs(values - recorded) <= 0.4 / FINEST_STEP * abs(values).max()
        return jnp.where(matches, 0.0, -jnp.inf)

    def at(value: jax.Array) -> jax.Array:
        noise: Any = total.distribution(value, params)
        return jnp.where(noise.support.check(recorded), noise.log_prob(recorded), -jnp.inf)

    return jax.vmap(at)(values)


def log_mixture(chances: jax.Array, log_recordings: jax.Array) -> jax.Array:
    """Return the log likelihood from each cell's chance. A cell that cannot be reached may have any density."""
    return logsumexp(jnp.where(chances > 0, jnp.log(chances) + log_recordings, -jnp.inf))


def _common_step(amounts: np.ndarray) -> float | None:
    """The largest number that they are all multiples of, if it is a simple fraction, to within 32 bits' rounding."""
    fractions = [Fraction(amount).limit_denominator(FINEST_STEP) for amount in amounts.tolist()]
    denominator = math.lcm(*(fraction.denominator for fraction in fractions))
    if denominator > FINEST_STEP or not np.allclose(np.array(fractions, float), amounts, rtol=2e-7, atol=0):
        return None
    return (math.gcd(*(int(fraction * denominator) for fraction in fractions)) or 1) / denominator
