"""`Site`: a NumPyro distribution that draws some of a trial's outcomes, checked against their spaces."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
from numpyro.distributions import constraints

from cogfit.errors import ModelError
from cogfit.model.absence import Absences
from cogfit.model.priors import Params
from cogfit.model.sequences import code_shape
from cogfit.model.spaces import Choice, Circular, Real, Sequence, Space, Spaces

TURN = 2 * math.pi
MOST_CHECKED = 10_000


class NoDensity(ModelError):
    """A trial can be simulated, but the probability of its outcomes cannot be worked out from its sites."""

    def __init__(self, reason: str) -> None:
        super().__init__(f"The trial has no likelihood, since {reason}. If it has been edited, make the model again.")
        self.reason = reason


@dataclass(frozen=True, eq=False)
class Site:
    """A sample site that is named after one outcome, after a vector, or after several outcomes between commas.

    Its *value* is what the program sees: the outcomes' codes along the last axis if there are several, and an angle
    in the distribution's own turn.
    """

    name: str
    distribution: dist.Distribution
    spaces: Spaces
    scale: Any = None

    def __post_init__(self) -> None:
        expected = (len(self.spaces),) if self._stacked else code_shape(self.spaces[self.name])
        if self._stacked and any(map(code_shape, self.spaces.values())):
            raise ModelError(f"The site {self.name!r} includes a Sequence, which needs a site of its own.")
        if (shape := tuple(self.distribution.shape())) != expected:
            wanted = f"an array of shape {expected}" if expected else "one number"
            raise ModelError(f"The site {self.name!r} must draw {wanted} for one trial, but it draws shape {shape}.")
        if len(set(map(str, self.spaces.values()))) == 1:
            self._check_support(next(iter(self.spaces.values())))

    def value(self, codes: Params) -> jax.Array:
        """Return the site's value, given the outcomes' codes."""
        parts = [self._in_own_turn(space, jnp.asarray(codes[name])) for name, space in self.spaces.items()]
        value = jnp.stack(parts, axis=-1) if self._stacked else parts[0]
        return value.astype(int if self._discrete else float)

    def codes(self, value: Any) -> Params:
        """Return the outcomes' codes, given the site's value."""
        parts = list(jnp.asarray(value)) if self._stacked else [value]
        pairs = zip(self.spaces.items(), parts, strict=True)
        return {name: part * self._stretch(space) for (name, space), part in pairs}

    def log_prob(self, outcome: Params, design: Params, absences: Absences) -> jax.Array:
        """Return the log density of the recorded outcomes, in their own units. An absent one adds nothing."""
        distribution, counted = _unwrapped(self.distribution)
        if counted is False:
            return jnp.zeros(())
        value, present = self.value(outcome), self._present(outcome, design, absences)
        stretches = np.log([self._stretch(space) for space in self.spaces.values()])
        log_jacobian = jnp.where(present, -stretches if self._stacked else -stretches[0], 0.0)
        possible = self._possible(outcome)
        if distribution.event_shape:
            self._check_whole(distribution, absences)
            present, possible, log_jacobian = present.any(), possible.all(), log_jacobian.sum()
        counted = counted & present
        try:
            inside, feasible = _against_support(distribution, value)
            possible = possible & inside
            # A value that does not count must still give a finite gradient.
            usable = (counted & possible)[..., None] if distribution.event_shape else counted & possible
            log_density = distribution.log_prob(jnp.where(usable, value, feasible))
        except NotImplementedError:
            raise NoDensity(f"the distribution of {self.name} has no log_prob") from None
        terms = jnp.where(counted, jnp.where(possible, log_density + log_jacobian, -jnp.inf), 0.0)
        return jnp.sum(terms if self.scale is None else self.scale * terms)

    @property
    def _stacked(self) -> bool:
        return self.name not in self.spaces

    @cached_property
    def _discrete(self) -> bool:
        support = _unwrapped(self.distribution)[0].support
        return _is_definite(support) and bool(support.is_discrete)

    @cached_property
    def _ends(self) -> tuple[float, float] | None:
        return _ends(self.distribution)

    def _stretch(self, space: Space) -> Any:
        """An outcome's unit, in the site's: a von Mises distribution is in radians, whatever the outcome is in."""
        if isinstance(space, Circular) and _is_turn(self._ends, TURN) and not _is_turn(self._ends, space.period):
            return space.period / TURN
        return 1

    def _in_own_turn(self, space: Space, code: jax.Array) -> jax.Array:
        if not (self._ends and isinstance(space, Circular) and self._is_one_turn(space)):
            return code
        return Circular(*self._ends).wrapped(code / self._stretch(space), jnp)

    def _is_one_turn(self, space: Circular) -> bool:
        return _is_turn(self._ends, TURN) or _is_turn(self._ends, space.period)

    def _present(self, outcome: Params, design: Params, absences: Absences) -> jax.Array:
        """Which of the value's elements the trial has."""
        parts = []
        for name, space in self.spaces.items():
            if isinstance(space, Sequence):
                parts.append(jnp.arange(space.most) < outcome[space.length])
            else:
                parts.append(~absences[name].holds(design | outcome, jnp) if name in absences else jnp.asarray(True))
        return jnp.stack(parts) if self._stacked else parts[0]

    def _possible(self, outcome: Params) -> jax.Array:
        """A discrete distribution cannot give the fraction that a `Real` outcome may hold."""
        parts = [jnp.asarray(outcome[name]) for name in self.spaces]
        codes = jnp.stack(parts) if self._stacked else parts[0]
        return codes == jnp.floor(codes) if self._discrete else jnp.ones(codes.shape, bool)

    def _check_whole(self, distribution: dist.Distribution, absences: Absences) -> None:
        """A joint distribution of the user's own may know what an absent part means. NumPyro's do not."""
        rules = {absences[name][:2] if name in absences else None for name in self.spaces}
        ragged = len(rules) > 1 or any(map(code_shape, self.spaces.values()))
        if ragged and type(distribution).__module__.startswith("numpyro."):
            raise NoDensity(f"the values of {self.name} are drawn jointly, and a trial may lack some of them")

    def _check_support(self, space: Space) -> None:
        base = _unwrapped(self.distribution)[0]
        family = type(base).__name__.removesuffix("Probs").removesuffix("Logits")
        start = f"The site {self.name!r} draws from {family}, but the outcome must be {space}."
        if isinstance(base, dist.Delta) or not _is_definite(base.support):
            return
        if isinstance(space, Circular):
            if not self._is_one_turn(space):
                raise ModelError(
                    f"{start} Use a distribution over one turn, such as dist.VonMises, in radians: cogfit converts "
                    "them. Any other angle can be a numpyro.deterministic, in a model with no likelihood."
                )
        elif not isinstance(space, Real) and not self._discrete and not base.event_shape:
            raise ModelError(f"{start} Use a discrete distribution, or declare the outcome as a cogfit.Real.")
        elif self._ends and (self._ends[1] < space.low or self._ends[0] > space.high):
            raise ModelError(f"{start} It gives only values from {self._ends[0]:g} to {self._ends[1]:g}.")
        elif self._discrete and self._ends and self._ends[1] - self._ends[0] < MOST_CHECKED:
            low, high = self._ends
            if not space.contains(np.arange(low, high + 1)).all():
                raise ModelError(f"{start} It gives whole numbers from {low:g} to {high:g}.{_advice(space)}")


def _unwrapped(distribution: dist.Distribution) -> tuple[dist.Distribution, Any]:
    """The distribution of each independent element, and which elements count: False itself if none does."""
    if isinstance(distribution, dist.MaskedDistribution):
        base, inner = _unwrapped(distribution.base_dist)
        mask = distribution._mask
        if mask is False or inner is False:
            return base, False
        own_axes = len(distribution.event_shape) - len(base.event_shape)
        return base, inner & jnp.reshape(mask, jnp.shape(mask) + (1,) * own_axes)
    if isinstance(distribution, dist.Independent | dist.ExpandedDistribution):
        return _unwrapped(distribution.base_dist)
    return distribution, True


def _against_support(distribution: dist.Distribution, value: jax.Array) -> tuple[Any, jax.Array]:
    """Whether the distribution can give the value, and one that it can give."""
    if type(distribution) is dist.TransformedDistribution and not distribution.event_shape:
        # NumPyro takes a shifted distribution, such as a time after a delay, to reach everywhere.
        transform = dist.transforms.ComposeTransform(distribution.transforms)
        original = jax.lax.stop_gradient(transform.inv(value))
        inside, feasible = _against_support(distribution.base_dist, jnp.nan_to_num(original))
        return inside & jnp.isfinite(original), transform(feasible)
    support = distribution.support
    if not _is_definite(support):
        return True, value
    return support(value), jnp.asarray(support.feasible_like(value)).astype(value.dtype)


def _is_definite(support: Any) -> bool:
    return isinstance(support, constraints.Constraint) and not constraints.is_dependent(support)


def _ends(distribution: dist.Distribution) -> tuple[float, float] | None:
    """The lowest and highest value that a distribution can give, if no parameter moves them."""
    base = _unwrapped(distribution)[0]
    if isinstance(base, dist.MixtureGeneral):
        known = [ends for ends in map(_ends, base.component_distributions) if ends]
        return (min(low for low, _ in known), max(high for _, high in known)) if known else None
    support = getattr(base.support, "base_constraint", base.support)
    if support is constraints.boolean:
        return 0.0, 1.0
    ends = getattr(support, "lower_bound", -math.inf), getattr(support, "upper_bound", math.inf)
    if any(isinstance(end, jax.core.Tracer) for end in ends):
        return None
    return float(np.min(ends[0])), float(np.max(ends[1]))


def _is_turn(ends: tuple[float, float] | None, period: float) -> bool:
    return ends is not None and math.isclose(ends[1] - ends[0], period, rel_tol=1e-6)


def _advice(space: Space) -> str:
    if not isinstance(space, Choice) or space.labelled:
        return ""
    labels = [f"{option:g}" for option in space.options]
    return f" Declare labels, cogfit.Choice({labels}): the trial then sees positions from 0, and tables the labels."
