"""Spaces: the values that a design or an outcome can take.

Inside cogfit every value is a number, its *code*. A code is the value itself, except that a `Choice` of
labels is coded by position, and a `Sequence` is padded to its greatest length.
"""

import math
import numbers
from collections import abc
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
from numpyro.distributions import Distribution

from cogfit.errors import ModelError, listed, whole_number
from cogfit.model import angles

MOST_STEPS, MOST_ELEMENTS = 500, 100


@dataclass(frozen=True)
class Real:
    """A number from `low` to `high`. An outcome may leave out either bound.

    Random designs are uniform, or uniform in the logarithm with `log=True`, or drawn from
    `distribution` and clipped to the bounds. A design with a `step` is always `low` plus a whole number of steps.
    """

    low: float = -math.inf
    high: float = math.inf
    unit: str = ""
    log: bool = field(default=False, kw_only=True)
    step: float | None = field(default=None, kw_only=True, repr=False)
    distribution: Distribution | None = field(default=None, kw_only=True, repr=False)

    def __post_init__(self) -> None:
        for name, open_end in (("low", -math.inf), ("high", math.inf)):
            value = getattr(self, name)
            if value is not None and not isinstance(value, numbers.Real):
                raise ModelError(f"Real's {name} must be a number, not {value!r}. Give a unit as unit=.")
            object.__setattr__(self, name, open_end if value is None else float(value))
        object.__setattr__(self, "unit", self.unit or "")
        if not self.low < self.high:
            raise ModelError(f"Real needs low below high, not {self.low:g} and {self.high:g}.")
        if self.log and self.low <= 0:
            raise ModelError(f"A Real on a log scale needs low above 0, not {self.low:g}.")
        if self.step is not None:
            if not isinstance(self.step, numbers.Real) or not 0 < float(self.step) <= self.high - self.low < math.inf:
                raise ModelError(
                    f"A step needs both bounds, and must be above 0 and fit between them, not {self.step!r}."
                )
            object.__setattr__(self, "step", float(self.step))

    def snapped(self, values: Any, xp: Any = np) -> Any:
        """Return the nearest values that are on the steps, if there are any. `xp` is NumPy or jax.numpy."""
        if self.step is None:
            return values
        nearest = self.low + self.step * xp.clip(xp.round((values - self.low) / self.step), 0, self._steps)
        # Three steps of 0.1 are 0.3, and not 0.30000000000000004.
        nearest = np.round(nearest, 9 - math.floor(math.log10(self.step))) if xp is np else nearest
        return xp.clip(nearest, self.low, self.high)

    @property
    def _steps(self) -> int:
        return math.floor((self.high - self.low) / (self.step or math.inf) + 1e-9)

    def contains(self, codes: np.ndarray) -> np.ndarray:
        """Return which codes belong to the space."""
        return np.isfinite(codes) & (codes >= self.low) & (codes <= self.high)

    def sample(self, key: jax.Array) -> jax.Array:
        """Return one random design."""
        if self.distribution is not None:
            return self.snapped(jnp.clip(self.distribution.sample(key), self.low, self.high), jnp)
        if self.log:
            exponent = jax.random.uniform(key, minval=math.log(self.low), maxval=math.log(self.high))
            return self.snapped(jnp.clip(jnp.exp(exponent), self.low, self.high), jnp)
        if self.step is not None:
            return self.snapped(self.low + self.step * jax.random.randint(key, (), 0, self._steps + 1), jnp)
        return jax.random.uniform(key, minval=self.low, maxval=self.high)

    def __str__(self) -> str:
        return "a number" + _bounds(self.low, self.high, self.unit)


@dataclass(frozen=True)
class Sequence(Real):
    """An outcome that is a list of numbers, such as each fixation's duration.

    `length` names the `Integer` outcome that counts them, whose upper bound is the most that there can be. Sequences
    with the same `length` describe the same steps. A JAX simulator returns an array as long as that bound, and
    whatever follows the real values in it is ignored.
    """

    length: str = field(default="", kw_only=True)
    most: int = field(default=0, kw_only=True, repr=False)

    @property
    def padding(self) -> float:
        """What stands after a sequence's end."""
        return min(max(0.0, self.low), self.high)

    def __str__(self) -> str:
        return f"a list of numbers{_bounds(self.low, self.high, self.unit)}, one for each of the {self.length}"


@dataclass(frozen=True)
class Circular(Real):
    """An angle: a number on a circle, on which `high` is the same point as `low`.

    `Circular()` is in radians, from -pi to pi. `Circular(0, 360, "deg")` is a direction or a hue, and
    `Circular(0, 180, "deg")` an orientation. A simulated or recorded value past either end is wrapped round.
    """

    low: float = -math.pi
    high: float = math.pi

    def __post_init__(self) -> None:
        super().__post_init__()
        if not math.isfinite(self.period) or self.log:
            raise ModelError("Circular needs both ends of one turn, as in Circular(0, 360, 'deg'), and no log scale.")
        if not self.unit and math.isclose(self.period, 2 * math.pi, rel_tol=1e-6):
            object.__setattr__(self, "unit", "rad")

    @property
    def period(self) -> float:
        """The length of one turn."""
        return self.high - self.low

    def wrapped(self, values: Any, xp: Any = np) -> Any:
        """Return the same points, from `low` to `high`. `xp` is NumPy or jax.numpy."""
        return angles.wrapped(values, self.low, self.high, xp)

    def recorded(self, values: Any) -> np.ndarray:
        """Return `wrapped` for a table's values. One over a turn past either end is no angle, and stays invalid."""
        # Converting a whole turn from another unit may round it up.
        reach = self.period * (1 + 1e-6)
        near = (values >= self.low - reach) & (values <= self.high + reach)
        return np.where(near, self.wrapped(values), values)

    def mean(self, values: np.ndarray, axis: int | None = None) -> np.ndarray:
        """Return the mean direction. NaN is passed over."""
        return self.wrapped(np.angle(self._resultant(values, axis)) * self.period / (2 * math.pi))

    def sd(self, values: np.ndarray, axis: int | None = None) -> np.ndarray:
        """Return the circular standard deviation, in the space's unit. NaN is passed over."""
        length = np.clip(abs(self._resultant(values, axis)), 1e-300, 1)
        return np.sqrt(-2 * np.log(length)) * self.period / (2 * math.pi)

    def _resultant(self, values: np.ndarray, axis: int | None) -> np.ndarray:
        return np.nanmean(np.exp(1j * self.radians(np.asarray(values, float))), axis=axis)

    def radians(self, values: Any) -> Any:
        """Return the values as angles, with 2 pi to one turn."""
        return values * (2 * math.pi / self.period)

    def difference(self, first: Any, second: Any) -> Any:
        """Return `first - second` the short way round, within half a turn of 0."""
        return (first - second + self.period / 2) % self.period - self.period / 2

    def contains(self, codes: np.ndarray) -> np.ndarray:
        """Return which codes belong to the space, allowing for pi's passage through 32 bits."""
        margin = 1e-6 * self.period
        return np.isfinite(codes) & (codes >= self.low - margin) & (codes <= self.high + margin)

    def sample(self, key: jax.Array) -> jax.Array:
        """Return one random design."""
        if self.distribution is not None:
            return self.snapped(self.wrapped(self.distribution.sample(key), jnp), jnp)
        if self.step and math.isclose(self._steps * self.step, self.period):
            # The last step is the first again.
            return self.snapped(self.low + self.step * jax.random.randint(key, (), 0, self._steps), jnp)
        return super().sample(key)

    def __str__(self) -> str:
        return "an angle" + _bounds(self.low, self.high, self.unit)


@dataclass(frozen=True)
class Integer:
    """A whole number from `low` to `high`, both included. An outcome may leave out either bound."""

    low: float = -math.inf
    high: float = math.inf
    unit: str = ""
    distribution: Distribution | None = field(default=None, kw_only=True, repr=False)

    def __post_init__(self) -> None:
        whole = all(isinstance(b, numbers.Real) and float(b) == np.floor(b) for b in (self.low, self.high))
        if not whole or self.low > self.high:
            raise ModelError(f"Integer needs whole numbers, low first, not {self.low!r} and {self.high!r}.")

    def contains(self, codes: np.ndarray) -> np.ndarray:
        """Return which codes belong to the space."""
        return np.isfinite(codes) & (codes >= self.low) & (codes <= self.high) & (codes == np.floor(codes))

    def sample(self, key: jax.Array) -> jax.Array:
        """Return one random design."""
        if self.distribution is not None:
            return jnp.clip(jnp.round(self.distribution.sample(key)), self.low, self.high).astype(int)
        return jax.random.randint(key, (), int(self.low), int(self.high) + 1)

    def __str__(self) -> str:
        return "a whole number" + _bounds(self.low, self.high, self.unit)


@dataclass(frozen=True)
class Binary:
    """0 or 1. A random design is 1 with this `probability`."""

    probability: float = 0.5
    low = 0
    high = 1
    unit = ""

    def __post_init__(self) -> None:
        if not isinstance(self.probability, numbers.Real) or not 0 <= float(self.probability) <= 1:
            raise ModelError(f"Binary's probability must be from 0 to 1, not {self.probability!r}.")

    def contains(self, codes: np.ndarray) -> np.ndarray:
        """Return which codes belong to the space."""
        return (codes == 0) | (codes == 1)

    def sample(self, key: jax.Array) -> jax.Array:
        """Return one random design."""
        return jax.random.bernoulli(key, self.probability).astype(int)

    def __str__(self) -> str:
        return "0 or 1"


@dataclass(frozen=True)
class Choice:
    """One of a list of numbers, or of labels. Random designs follow `probabilities`, or are uniform.

    A JAX simulator sees a number as itself and a label as its position in the list. A `BlackBox` sees
    the label.
    """

    options: abc.Sequence[Any]
    unit: str = ""
    probabilities: abc.Sequence[float] | None = field(default=None, kw_only=True)

    def __post_init__(self) -> None:
        if isinstance(self.options, str) or not np.iterable(self.options):
            raise ModelError(f"Choice takes a list, such as Choice(['left', 'right']), not {self.options!r}.")
        options = tuple(o.item() if isinstance(o, np.generic | jax.Array) else o for o in self.options)
        if not all(isinstance(option, numbers.Real) for option in options):
            options = tuple(str(option) for option in options)
        if not options or len(set(options)) < len(options):
            raise ModelError(f"A Choice needs options that all differ, not [{listed(options)}].")
        object.__setattr__(self, "options", options)
        if self.probabilities is not None:
            shares = np.asarray(self.probabilities, float)
            if shares.shape != (len(options),) or (shares < 0).any() or not np.isclose(shares.sum(), 1):
                raise ModelError("A Choice needs one probability for each option, and they must sum to 1.")
            object.__setattr__(self, "probabilities", tuple(shares.tolist()))

    @property
    def labelled(self) -> bool:
        """Whether the options are text."""
        return isinstance(self.options[0], str)

    @property
    def codes(self) -> np.ndarray:
        """The code of each option."""
        return np.arange(len(self.options)) if self.labelled else np.asarray(self.options) + 0

    @property
    def low(self) -> float:
        """The smallest code."""
        return float(self.codes.min())

    @property
    def high(self) -> float:
        """The largest code."""
        return float(self.codes.max())

    def contains(self, codes: np.ndarray) -> np.ndarray:
        """Return which codes belong to the space, allowing for a number's passage through 32 bits."""
        if self.labelled:
            return (codes >= 0) & (codes < len(self.options)) & (codes == np.floor(codes))
        nearest = self.nearest(codes)
        return abs(codes - nearest) <= 1e-6 * abs(nearest)

    def nearest(self, codes: np.ndarray) -> np.ndarray:
        """Return the closest option's code."""
        if self.labelled:
            return np.clip(np.nan_to_num(np.rint(codes)), 0, len(self.options) - 1).astype(int)
        ordered = np.sort(self.codes)
        return ordered[np.searchsorted((ordered[1:] + ordered[:-1]) / 2, codes)]

    def sample(self, key: jax.Array) -> jax.Array:
        """Return one random design."""
        shares = None if self.probabilities is None else jnp.asarray(self.probabilities)
        return jax.random.choice(key, jnp.asarray(self.codes), p=shares)

    def __str__(self) -> str:
        return f"one of {listed(self.options)}" + (f" {self.unit}" if self.unit else "")


@dataclass(frozen=True)
class Items(Choice):
    """A pool of items, such as questions, of which a person gets each at most once.

    Labels are always text, so a JAX simulator sees an item's position. `features` holds a number for each
    item under any names, such as its difficulty. A trained policy tells items apart by those, if there are any.
    """

    features: Mapping[str, abc.Sequence[float]] = field(default_factory=dict, kw_only=True, repr=False)

    def __post_init__(self) -> None:
        if np.iterable(self.options) and not isinstance(self.options, str):
            object.__setattr__(self, "options", [str(label) for label in self.options])
        super().__post_init__()
        features = {name: pd.to_numeric(np.ravel(values), errors="coerce") for name, values in self.features.items()}
        for name, values in features.items():
            if len(values) != len(self.options) or not np.isfinite(values).all():
                raise ModelError(f"The feature {name!r} needs one number for each of the {len(self.options)} items.")
        object.__setattr__(self, "features", {name: tuple(map(float, values)) for name, values in features.items()})


Space = Real | Integer | Binary | Choice
Spaces = Mapping[str, Space]


@dataclass(frozen=True)
class Vector:
    """A design or outcome that is `length` values from one space, such as each arm's chance of a reward.

    The model's functions take and return it as an array. Everywhere else `x` is `x[0]`, `x[1]` and so on.
    """

    space: Space
    length: int

    def __post_init__(self) -> None:
        if not isinstance(self.space, Space) or isinstance(self.space, Sequence | Items):
            raise ModelError(
                "Vector takes a Real, Circular, Integer, Binary or Choice and then a length, as in "
                f"Vector(cogfit.Real(0, 1), 3), not {self.space!r}."
            )
        whole_number("A Vector's length", self.length, 1, MOST_ELEMENTS)


def typed(space: Space, codes: np.ndarray) -> np.ndarray:
    """Valid codes in the type that a simulator expects: integers, unless the space holds fractions."""
    if isinstance(space, Choice):
        return space.nearest(codes)
    return np.asarray(codes).astype(float if isinstance(space, Real) else np.int64)


def decoded(space: Space, codes: np.ndarray) -> np.ndarray:
    """Valid codes as a person reads them."""
    values = typed(space, codes)
    return np.asarray(space.options)[values] if isinstance(space, Choice) and space.labelled else values


def without_range(space: Space) -> Space:
    """The values that a recorded design may take. A range only limits what is proposed."""
    if isinstance(space, Circular):
        return replace(space, step=None)
    return type(space)(unit=space.unit) if type(space) in (Real, Integer) else space  # type: ignore[call-arg]


def sample_design(spaces: Spaces, key: jax.Array) -> dict[str, jax.Array]:
    """One trial's random design."""
    return {name: space.sample(jax.random.fold_in(key, i)) for i, (name, space) in enumerate(spaces.items())}


def sample_designs(spaces: Spaces, key: jax.Array, count: int) -> dict[str, jax.Array]:
    """Random designs that are drawn independently."""
    return jax.vmap(lambda key: sample_design(spaces, key))(jax.random.split(key, count))


def sample_session(spaces: Spaces, key: jax.Array, trials: int) -> dict[str, jax.Array]:
    """Random designs for one person's trials, in which no item comes twice."""
    check_pools(spaces, trials)
    codes = sample_designs(spaces, key, trials)
    for index, (name, space) in enumerate(spaces.items()):
        if isinstance(space, Items):
            shares = None if space.probabilities is None else jnp.asarray(space.probabilities)
            pool_key = jax.random.fold_in(key, trials + index)
            codes[name] = jax.random.choice(pool_key, len(space.options), (trials,), replace=False, p=shares)
    return codes


def check_pools(spaces: Spaces, trials: int) -> None:
    """Refuse more trials than a pool has items."""
    for name, space in spaces.items():
        if isinstance(space, Items) and trials > len(space.options):
            raise ModelError(f"{name} has {len(space.options)} items and none may repeat, so not {trials} trials.")


def stand_in(space: Space, is_design: bool) -> float:
    """Return a valid code. A real outcome's is off the bounds, where a density may be 0, and is no round number."""
    if isinstance(space, Choice):
        return space.codes[0].item()
    if not isinstance(space, Real):
        return int(np.clip(0, space.low, space.high))
    if is_design:
        return space.low
    golden = (math.sqrt(5) - 1) / 2
    if math.isfinite(space.high):
        return space.high - (1 - golden) * (space.high - space.low if math.isfinite(space.low) else 1)
    return golden + (space.low if math.isfinite(space.low) else 0)


def _bounds(low: float, high: float, unit: str) -> str:
    suffix = f" {unit}" if unit else ""
    if math.isfinite(low) and math.isfinite(high):
        return f" from {low:g} to {high:g}{suffix}"
    if math.isfinite(low):
        return f" of at least {low:g}{suffix}"
    if math.isfinite(high):
        return f" of at most {high:g}{suffix}"
    return f" in {unit}" if unit else ""
