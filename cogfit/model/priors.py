"""Priors, and the one map between named parameters and flat vectors."""

import math
from collections.abc import Callable, Iterator, Mapping
from functools import cached_property
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
from numpyro.distributions import Distribution, transforms

from cogfit.errors import ModelError, cause
from cogfit.model.batching import RUN_ONCE, compiled, in_chunks
from cogfit.model.discrete import Discrete, discrete_support, is_discrete, standard_normal_density
from cogfit.model.support import MIXTURES, REPEATED, Support, declared_support, log_density, steps, true_support

Params = dict[str, Any]
"""Parameter values by name, in natural units. A batch has one more leading axis on each."""

DRAWS_A_CALL = 4096
POINTS_A_CALL = 1024
ARGUMENT_ORDERS = {"Beta": ["concentration1", "concentration0"], "Binomial": ["total_count", "probs"]}


class Priors(Mapping[str, Distribution]):
    """Independent priors by name, in the order declared.

    Methods work on unconstrained parameters, here called *points*: flat vectors, scaled so that each coordinate's prior
    has median 0 and an SD near 1. No point lies outside the prior, and no point depends on a parameter's
    unit. `from_points` turns them back into named parameters.

    A discrete parameter has a coordinate too, with a standard normal prior. Its value is an integer, and a step
    function of that coordinate, so no gradient says how it should change. `to_points` gives the middle of the step.

    Attributes:
        supports: the values that each parameter can take.
        discrete: each discrete parameter's values, their probabilities, and the cut points between them.
        leaky: whether points span the support that NumPyro declares, as those of some networks in version 1 files do.
            A point outside the true support then stands for the nearest value inside it.
    """

    def __init__(self, priors: Mapping[str, Distribution], leaky: bool = False) -> None:
        if not isinstance(priors, Mapping):
            raise ModelError("priors must be a dict from names to NumPyro distributions.")
        self._priors = dict(priors)
        self.supports = {name: _checked_support(name, prior) for name, prior in priors.items()}
        self.discrete = {
            name: support.link for name, support in self.supports.items() if isinstance(support.link, Discrete)
        }
        self.leaky = leaky and any(support.corrected for support in self.supports.values())
        self._links = {
            name: (declared_support(self[name]) if self.leaky and support.corrected else support).link
            for name, support in self.supports.items()
        }
        self.shapes: dict[str, tuple[int, ...]] = {name: prior.shape() for name, prior in priors.items()}
        self._free_shapes = {name: tuple(link.inverse_shape(self.shapes[name])) for name, link in self._links.items()}
        self.size = sum(math.prod(shape) for shape in self._free_shapes.values())
        self._draw = compiled(self._draw_unbounded)
        self._draw_once = compiled(self._draw_unbounded, RUN_ONCE)
        self._evaluate = compiled(jax.vmap(self._natural_and_density))

    def __getitem__(self, name: str) -> Distribution:
        return self._priors[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._priors)

    def __len__(self) -> int:
        return len(self._priors)

    def watched_parts(self) -> dict[str, Any]:
        """What a `Snapshot` follows: the priors, and nothing that is worked out from them."""
        return self._priors

    def sample(self, rng: np.random.Generator, count: int) -> Params:
        """Draws from the prior, with a leading axis of `count`."""
        return self.from_points(self.sample_points(rng, count)) if self else {}

    def sample_points(self, rng: np.random.Generator, count: int) -> np.ndarray:
        """Draws from the prior as points, shaped (count, size)."""
        centre, scale = self.standardisation
        return (_unbounded(self._draw, rng, count) - centre) / scale

    def pilot_points(self) -> np.ndarray:
        """`DRAWS_A_CALL` draws from the prior as points, which are always the same and cost almost nothing."""
        centre, scale = self.standardisation
        return (self._pilot - centre) / scale

    def pilot(self, count: int) -> Params:
        """The first of the `pilot_points` as parameters, with a leading axis of `count`."""
        return self.from_points(self.pilot_points()[:count]) if self else {}

    def from_points(self, points: np.ndarray) -> Params:
        """Named parameters for points shaped (count, size)."""
        params, _ = in_chunks(self._evaluate, self._unscaled(points), POINTS_A_CALL)
        return {name: params[name] for name in self}

    def to_points(self, params: Params) -> np.ndarray:
        """The inverse of `from_points`."""
        centre, scale = self.standardisation
        with jax.enable_x64(True):
            free = self._flatten({name: jnp.asarray(params[name], float) for name in self})
            return (np.asarray(free) - centre) / scale

    def log_density(self, points: np.ndarray) -> np.ndarray:
        """The log prior density of each point."""
        _, density = in_chunks(self._evaluate, self._unscaled(points), POINTS_A_CALL)
        return np.where(np.isfinite(density), density + np.log(self.standardisation[1]).sum(), -np.inf)

    def traceable(self) -> Callable[[jax.Array], tuple[Params, jax.Array]]:
        """A function for compiled code, from one point to its parameters and unnormalised log density."""
        centre, scale = self.standardisation
        return lambda point: self._natural_and_density(point * scale + centre)

    def traceable_inverse(self) -> Callable[[Params], jax.Array]:
        """A function for compiled code, from one parameter set to its point."""
        centre, scale = self.standardisation
        return lambda params: (
            (self._flatten({n: jnp.asarray(params[n], float)[None] for n in self})[0] - centre) / scale
        )

    def coordinates(self, name: str) -> np.ndarray:
        """Where a parameter lies in a point: positions, in the shape of its unbounded values."""
        names, shapes = list(self._free_shapes), list(self._free_shapes.values())
        start, shape = sum(map(math.prod, shapes[: names.index(name)])), self._free_shapes[name]
        return start + np.arange(math.prod(shape)).reshape(shape)

    def bounds(self, name: str) -> tuple[np.ndarray, np.ndarray]:
        """The lowest and highest value of each element of a parameter; infinite where there is none."""
        support, shape = self.supports[name], self.shapes[name]
        return np.broadcast_to(support.low, shape), np.broadcast_to(support.high, shape)

    @cached_property
    def bounded(self) -> np.ndarray:
        """For each coordinate of a point, whether its parameter is continuous and has both bounds."""
        flags = [
            np.full(math.prod(shape), np.isfinite(self.bounds(name)).all()) for name, shape in self._free_shapes.items()
        ]
        return np.concatenate(flags) & ~self.is_discrete

    @cached_property
    def is_discrete(self) -> np.ndarray:
        """For each coordinate of a point, whether its parameter is discrete."""
        flags = np.zeros(self.size, bool)
        for name in self.discrete:
            flags[self.coordinates(name)] = True
        return flags

    @cached_property
    def standardisation(self) -> tuple[np.ndarray, np.ndarray]:
        """The centre and scale that turn NumPyro's unconstrained values into points."""
        low, centre, high = np.quantile(self._pilot, [0.1587, 0.5, 0.8413], axis=0)
        if not (high > low).all():
            priors = "; ".join(f"{name} ~ {describe_prior(prior)}" for name, prior in self.items())
            raise ModelError(f"A prior's draws are NaN or all the same. Check the arguments of: {priors}.")
        return np.where(self.is_discrete, 0.0, centre), np.where(self.is_discrete, 1.0, (high - low) / 2)

    @cached_property
    def _pilot(self) -> np.ndarray:
        return _unbounded(self._draw_once, np.random.default_rng(0), DRAWS_A_CALL)

    def _unscaled(self, points: np.ndarray) -> np.ndarray:
        centre, scale = self.standardisation
        return points * scale + centre

    def _draw_unbounded(self, seed: jax.Array) -> jax.Array:
        keys = jax.random.split(jax.random.key(seed), len(self))
        free = [
            jax.random.normal(key, (DRAWS_A_CALL, *self.shapes[name]))
            if name in self.discrete
            else self._links[name].inv(self[name].sample(key, (DRAWS_A_CALL,)))
            for name, key in zip(self, keys, strict=True)
        ]
        return _side_by_side(free)

    def _flatten(self, params: Params) -> jax.Array:
        return _side_by_side([link.inv(params[name]) for name, link in self._links.items()])

    def _natural_and_density(self, vector: jax.Array) -> tuple[Params, jax.Array]:
        params, density, start = {}, jnp.zeros(()), 0
        for name, shape in self._free_shapes.items():
            free = vector[start : start + math.prod(shape)].reshape(shape)
            start += math.prod(shape)
            link, support = self._links[name], self.supports[name]
            value = link(free)
            if name in self.discrete:
                params[name], density = value, density + standard_normal_density(free).sum()
                continue
            density += log_density(self[name], value).sum()
            density += link.log_abs_det_jacobian(free, value).sum()
            params[name] = jnp.clip(value, support.low, support.high) if self.leaky else value
        return params, density


def _side_by_side(batches: list[jax.Array]) -> jax.Array:
    return jnp.concatenate([values.reshape(len(values), -1) for values in batches], axis=1)


def _unbounded(draw: Callable[..., Any], rng: np.random.Generator, count: int) -> np.ndarray:
    with jax.enable_x64(True):
        seeds = rng.integers(2**32, size=-(-count // DRAWS_A_CALL), dtype=np.uint32)
        draws = np.concatenate([np.asarray(draw(seed), float) for seed in seeds])[:count]
    # A draw that rounds to a bound has no finite image; 36 is the logit of the last float before 1.
    return np.nan_to_num(draws, nan=0.0, posinf=36.0, neginf=-36.0)


def scalars(params: Params) -> dict[str, np.ndarray]:
    """Split a batch of parameters into one column for each element: `a`, `w[0]`, `w[1]`."""
    return {
        f"{name}[{', '.join(map(str, index))}]" if index else name: np.asarray(values)[(slice(None), *index)]
        for name, values in params.items()
        for index in np.ndindex(np.shape(values)[1:])
    }


def describe_values(params: Params) -> str:
    """One parameter set, for a message."""
    columns = scalars({name: np.asarray(value)[None] for name, value in params.items()})
    return ", ".join(f"{name}={float(column[0]):.4g}" for name, column in columns.items())


def describe_prior(prior: Distribution) -> str:
    """A prior as one would write it."""
    family, inner = type(prior).__name__.removesuffix("Probs"), getattr(prior, "base_dist", None)
    if isinstance(prior, REPEATED):
        return describe_prior(inner) + (" each" if prior.base_dist.shape() != prior.shape() else "")
    if "Truncated" in family and inner is not None:
        low, high = (_number(getattr(prior, end, edge)) for end, edge in (("low", -np.inf), ("high", np.inf)))
        return f"{describe_prior(inner)} cut to [{low}, {high}]"
    if type(prior) in (dist.TransformedDistribution, dist.FoldedDistribution):
        text = describe_prior(inner)
        for position, transform in enumerate(steps(prior.transforms)):
            text = _transformed(transform, text, compound=position > 0 or not text.endswith(")"))
        return text
    if isinstance(prior, MIXTURES):
        general = isinstance(prior, dist.MixtureGeneral)
        parts = prior.component_distributions if general else [prior.component_distribution]
        weights = ", ".join(f"{weight:g}" for weight in np.ravel(prior.mixing_distribution.probs))
        return f"Mixture({', '.join(map(describe_prior, parts))}, weights=[{weights}])"
    if family == "Categorical":
        return f"Categorical([{', '.join(f'{weight:.3g}' for weight in np.ravel(prior.probs))}])"
    names = ARGUMENT_ORDERS.get(family, prior.arg_constraints)
    return f"{family}({', '.join(_number(getattr(prior, name)) for name in names)})"


def _transformed(transform: transforms.Transform, text: str, compound: bool) -> str:
    operand = f"({text})" if compound else text
    if isinstance(transform, transforms.AffineTransform):
        return f"{_number(transform.loc)} + {_number(transform.scale)} * {operand}"
    if isinstance(transform, transforms.PowerTransform):
        return f"{operand} ** {_number(transform.exponent)}"
    inverse = isinstance(transform, type(transforms.ExpTransform().inv))
    name = type(transform.inv if inverse else transform).__name__.removesuffix("Transform").lower()
    numbers = [leaf for leaf in jax.tree.leaves(transform) if np.asarray(leaf).dtype.kind in "iuf"]
    return f"{'inverse_' if inverse else ''}{name}({', '.join([text, *map(_number, numbers)])})"


def _number(value: Any) -> str:
    values = np.asarray(value, float)
    if (values == values.flat[0]).all():
        return f"{values.flat[0]:g}"
    return f"[{', '.join(f'{item:g}' for item in values.flat)}]"


def _checked_support(name: str, prior: object) -> Support:
    if not isinstance(prior, Distribution):
        raise ModelError(
            f"The prior of {name!r} must be a NumPyro distribution, such as dist.Uniform(0, 1), not "
            f"{prior!r}. To hold a parameter at one value, use fixed= or model.fix."
        )
    try:
        discrete = is_discrete(prior)
        if not discrete:
            declared_support(prior)
            with jax.enable_x64(True):
                jax.eval_shape(lambda: prior.log_prob(prior.sample(jax.random.key(0))))
    except Exception as error:
        raise ModelError(
            f"The prior of {name!r} must be one that can be drawn from and has a density: {cause(error)}."
        ) from error
    try:
        support = discrete_support(prior) if discrete else true_support(prior)
    except ValueError as error:
        raise ModelError(f"The prior of {name!r} cannot be used: {error}.") from error
    if not np.all(support.low < support.high):
        raise ModelError(f"The prior of {name!r} needs its lower bound first, and below the upper one.")
    return support
