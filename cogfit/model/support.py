"""A prior's true support, and the map onto it from unconstrained values.

NumPyro takes a transformed distribution's support from its last transform, and a mixture's from one component. So a
shifted Beta is said to cover every number.
"""

from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
from numpyro.distributions import Distribution, biject_to, constraints, transforms
from numpyro.distributions.util import sum_rightmost

Interval = tuple[np.ndarray, np.ndarray]
"""The lowest and the highest value of each element."""

REPEATED = dist.ExpandedDistribution, dist.Independent
MIXTURES = dist.MixtureSameFamily, dist.MixtureGeneral
_INTERVALS = type(constraints.real), constraints.greater_than, constraints.less_than, constraints.interval


@dataclass(frozen=True)
class Support:
    """`link` maps unconstrained values onto the support. `low` and `high` are infinite where there is no bound.

    It is `corrected` if it is not the one that NumPyro declares.
    """

    link: transforms.Transform
    low: np.ndarray
    high: np.ndarray
    corrected: bool = True


def declared_support(prior: Distribution) -> Support:
    """Return the support that NumPyro gives the prior, be it right or wrong."""
    constraint = _of_one_element(prior.support)
    simplex = isinstance(constraint, type(constraints.simplex))
    low = getattr(constraint, "lower_bound", 0.0 if simplex else -np.inf)
    high = getattr(constraint, "upper_bound", 1.0 if simplex else np.inf)
    return Support(biject_to(prior.support), np.asarray(low, float), np.asarray(high, float), corrected=False)


def true_support(prior: Distribution) -> Support:
    """Return the values that the prior can give. Raises ValueError if no one link reaches just those."""
    intervals = _intervals(prior)
    if intervals is None:
        return _joint_support(prior)
    intervals = _merged(intervals)
    low, high = intervals[0][0], intervals[-1][1]
    declared = declared_support(prior)
    # A mixture's declared bounds may have an axis for its components.
    usable = not (isinstance(unrepeated(prior), MIXTURES) and (declared.low.ndim or declared.high.ndim))
    if len(intervals) == 1 and usable and _same_bounds(declared, low, high) and _has_finite_ends(prior.support):
        return declared
    gaps = [(float(before[1]), float(after[0])) for before, after in pairwise(intervals)]
    link = biject_to(_constraint(low, high - sum(end - start for start, end in gaps)))
    return Support(transforms.ComposeTransform([link, _SkipGaps(gaps)]) if gaps else link, low, high)


def log_density(prior: Distribution, value: jax.Array) -> jax.Array:
    """Return `prior.log_prob(value)`, with each of a mixture's components counted only on its own support."""
    if not _has_mixture(prior):
        return prior.log_prob(value)
    if isinstance(prior, dist.ExpandedDistribution):
        return log_density(prior.base_dist, value)
    if isinstance(prior, dist.Independent):
        return sum_rightmost(log_density(prior.base_dist, value), prior.reinterpreted_batch_ndims)
    if isinstance(prior, MIXTURES):
        terms = jnp.stack([_density_or_zero(component, value) for component in components(prior)], axis=-1)
        return jax.nn.logsumexp(jnp.log(prior.mixing_distribution.probs) + terms, axis=-1)
    transform = transforms.ComposeTransform(prior.transforms)
    before = transform.inv(value)
    stretch = sum_rightmost(transform.log_abs_det_jacobian(before, value), prior.event_dim - transform.domain.event_dim)
    return log_density(prior.base_dist, before) - stretch


def components(mixture: Distribution) -> list[Distribution]:
    """Return each of a mixture's components as a distribution of its own."""
    if isinstance(mixture, dist.MixtureGeneral):
        return list(mixture.component_distributions)
    return [Component(mixture.component_distribution, index) for index in range(mixture.mixture_size)]


def is_uniform(prior: Distribution) -> bool:
    """Return whether each element's prior is a `Uniform`."""
    return type(unrepeated(prior)) is dist.Uniform


class Component(Distribution):
    """One of the distributions along the last batch axis of `family`."""

    def __init__(self, family: Distribution, index: int) -> None:
        self.family, self.index, self.axis = family, index, -1 - family.event_dim
        super().__init__(family.batch_shape[:-1], family.event_shape, validate_args=False)

    def log_prob(self, value: Any, intermediates: Any = None) -> jax.Array:
        """The others are given a value inside their supports, so that they put no NaN into a gradient."""
        inside = self.family.sample(jax.random.key(0))
        own = (jnp.arange(self.family.batch_shape[-1]) == self.index).reshape(-1, *[1] * self.event_dim)
        return log_density(self.family, jnp.where(own, jnp.expand_dims(value, self.axis), inside))[..., self.index]

    def sample(self, key: Any, sample_shape: tuple[int, ...] = ()) -> jax.Array:
        return jnp.take(self.family.sample(key, sample_shape), self.index, self.axis)

    def part(self, bound: np.ndarray) -> np.ndarray:
        """Its share of one of the family's bounds."""
        return np.take(np.broadcast_to(bound, self.family.shape()), self.index, self.axis)


class _SkipGaps(transforms.Transform):
    """Moves each value past the gaps that lie below it. It keeps volume."""

    def __init__(self, gaps: list[tuple[float, float]]) -> None:
        self.gaps = gaps

    def __call__(self, value: Any) -> Any:
        for start, end in self.gaps:
            value = jnp.where(value > start, value + (end - start), value)
        return value

    def _inverse(self, value: Any) -> Any:
        return value - sum(jnp.clip(value - start, 0, end - start) for start, end in self.gaps)

    def log_abs_det_jacobian(self, before: Any, after: Any, intermediates: Any = None) -> jax.Array:
        return jnp.zeros_like(before)

    def tree_flatten(self) -> Any:
        return (), ((), {"gaps": self.gaps})


def _intervals(prior: Distribution) -> list[Interval] | None:
    """Intervals whose union is each element's support, or None if the elements limit each other."""
    prior = unrepeated(prior)
    if isinstance(prior, Component):
        family = _intervals(prior.family)
        return family and [(prior.part(low), prior.part(high)) for low, high in family]
    if isinstance(prior, MIXTURES):
        weights = np.moveaxis(np.asarray(prior.mixing_distribution.probs), -1, 0)
        each = [_intervals(part) for part, weight in zip(components(prior), weights, strict=True) if weight.any()]
        return None if None in each else [interval for intervals in each for interval in intervals or ()]
    if type(prior) in (dist.TransformedDistribution, dist.FoldedDistribution):
        intervals = _intervals(prior.base_dist)
        for transform in steps(prior.transforms):
            if intervals is None or transform.domain.event_dim or transform.codomain.event_dim:
                return None
            intervals = [_image(transform, *interval) for interval in intervals]
        return intervals
    constraint = _of_one_element(prior.support)
    if not isinstance(constraint, _INTERVALS):
        return None
    low, high = getattr(constraint, "lower_bound", -np.inf), getattr(constraint, "upper_bound", np.inf)
    return [(np.asarray(low, float), np.asarray(high, float))]


def steps(chain: list[transforms.Transform]) -> list[transforms.Transform]:
    """Return the transforms in the order applied, with composed ones taken apart."""
    found = []
    for transform in chain:
        found += steps(transform.parts) if isinstance(transform, transforms.ComposeTransform) else [transform]
    return found


def _image(transform: transforms.Transform, low: np.ndarray, high: np.ndarray) -> Interval:
    """Every transform of single numbers is monotonic, but for the absolute value."""
    if isinstance(transform, transforms.AbsTransform):
        return np.maximum(np.maximum(low, -high), 0), np.maximum(-low, high)
    # NumPyro's sigmoid stops just short of 0 and 1.
    function = jax.nn.sigmoid if isinstance(transform, transforms.SigmoidTransform) else transform
    with jax.enable_x64(True):
        first, second = (np.asarray(function(jnp.asarray(end)), float) for end in (low, high))
    least, most = getattr(transform.domain, "lower_bound", -np.inf), getattr(transform.domain, "upper_bound", np.inf)
    takes_any = isinstance(transform, transforms.AffineTransform | transforms.ExpTransform)
    if not takes_any and (np.any(low < least) or np.any(high > most)):
        raise ValueError(f"its {type(transform).__name__} is not defined for all the values that it is given")
    return np.minimum(first, second), np.maximum(first, second)


def _merged(intervals: list[Interval]) -> list[Interval]:
    """The same union as intervals that do not touch, the lowest first."""
    ordered = sorted(intervals, key=lambda interval: interval[0].min())
    found = ordered[:1]
    for low, high in ordered[1:]:
        last_low, last_high = found[-1]
        if (low <= last_high).all() and (last_low <= high).all():
            found[-1] = np.minimum(last_low, low), np.maximum(last_high, high)
        else:
            found.append((low, high))
    if len(found) == 1:
        return found
    if any((end != end.flat[0]).any() for interval in found for end in interval):
        raise ValueError("its support has gaps that differ between its elements, so give each a prior of its own")
    return [(np.asarray(low.flat[0]), np.asarray(high.flat[0])) for low, high in found]


def _constraint(low: np.ndarray, high: np.ndarray) -> constraints.Constraint:
    has_low, has_high = np.isfinite(low), np.isfinite(high)
    if has_low.any() != has_low.all() or has_high.any() != has_high.all():
        raise ValueError("only some of its elements are bounded, so give those a prior of their own")
    # A plain number takes the precision of the code that meets it.
    lower, upper = (end if end.ndim else float(end) for end in (low, high))
    if has_low.all():
        return constraints.interval(lower, upper) if has_high.all() else constraints.greater_than(lower)
    return constraints.less_than(upper) if has_high.all() else constraints.real


def _joint_support(prior: Distribution) -> Support:
    """The support of a prior whose elements limit each other, as a Dirichlet's do."""
    inner = unrepeated(prior)
    if type(inner) is not dist.TransformedDistribution:
        return declared_support(prior)
    base, declared = true_support(inner.base_dist), declared_support(prior)
    unbounded = _intervals(inner.base_dist) is not None and _same_bounds(base, -np.inf, np.inf)
    if unbounded and len(steps(inner.transforms)) == 1:
        return declared
    return Support(transforms.ComposeTransform([base.link, *inner.transforms]), declared.low, declared.high)


def _density_or_zero(component: Distribution, value: jax.Array) -> jax.Array:
    with jax.ensure_compile_time_eval():
        intervals = _intervals(component)
    if intervals is None:
        return log_density(component, value)
    inside = jnp.any(jnp.stack([(value >= low) & (value <= high) for low, high in intervals]), axis=0)
    safe = jnp.where(inside, value, component.sample(jax.random.key(0)))
    whole = jnp.all(inside, axis=tuple(range(-component.event_dim, 0)))
    return jnp.where(whole, log_density(component, safe), -jnp.inf)


def _has_mixture(prior: Distribution) -> bool:
    inner = unrepeated(prior)
    return isinstance(inner, MIXTURES) or (
        type(inner) is dist.TransformedDistribution and _has_mixture(inner.base_dist)
    )


def _has_finite_ends(constraint: constraints.Constraint) -> bool:
    """Not so for a distribution that was truncated at infinity, whose link NumPyro makes NaN."""
    constraint = _of_one_element(constraint)
    return all(np.isfinite(getattr(constraint, end, 0.0)).all() for end in ("lower_bound", "upper_bound"))


def _same_bounds(support: Support, low: Any, high: Any) -> bool:
    return np.allclose(support.low, low, rtol=1e-6, atol=0) and np.allclose(support.high, high, rtol=1e-6, atol=0)


def unrepeated(prior: Distribution) -> Distribution:
    """Return the distribution inside any `expand` and `to_event`."""
    return unrepeated(prior.base_dist) if isinstance(prior, REPEATED) else prior


def _of_one_element(constraint: Any) -> Any:
    return _of_one_element(constraint.base_constraint) if hasattr(constraint, "base_constraint") else constraint
