"""Priors, and the one map between named parameters and flat vectors."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
from numpyro.distributions import Distribution, transforms

from cogfit.errors import ModelError, cause, listed
from cogfit.model.batching import in_chunks
from cogfit.model.closed_forms import ClosedForm, closed_form
from cogfit.model.correlated import Correlated, Joint, joints_of
from cogfit.model.discrete import Discrete, discrete_support, is_discrete
from cogfit.model.members import ModelChoice
from cogfit.model.prior_programs import DRAWS_A_CALL, Parameter, evaluate_all, programs_for, taken_apart
from cogfit.model.support import MIXTURES, REPEATED, Support, declared_support, steps, true_support

Params = dict[str, Any]
"""Parameter values by name, in natural units. A batch has one more leading axis on each."""

POINTS_A_CALL = 1024
ARGUMENT_ORDERS = {"Beta": ["concentration1", "concentration0"], "Binomial": ["total_count", "probs"]}


class Priors(Mapping[str, Distribution]):
    """Priors by name, in the order declared. They are independent, but for any from `correlated_priors`.

    Methods work on unconstrained parameters, here called *points*: flat vectors, scaled so that each coordinate's prior
    has median 0 and an SD near 1. No point lies outside the prior, and no point depends on a parameter's
    unit. `from_points` turns them back into named parameters.

    A discrete parameter has a coordinate too, with a standard normal prior. Its value is an integer, and a step
    function of that coordinate, so no gradient says how it should change. `to_points` gives the middle of the step.

    Args:
        like: the priors that these were made from, whose compiled code they share as far as they can.

    Attributes:
        supports: the values that each parameter can take.
        discrete: each discrete parameter's values, their probabilities, and the cut points between them.
        leaky: whether points span the support that NumPyro declares, as those of some networks in version 1 files do.
            A point outside the true support then stands for the nearest value inside it.
    """

    def __init__(self, priors: Mapping[str, Distribution], leaky: bool = False, like: "Priors | None" = None) -> None:
        if not isinstance(priors, Mapping):
            raise ModelError("priors must be a dict from names to NumPyro distributions.")
        self._priors = dict(priors)
        # A parameter that has been fixed keeps its place in the compiled code.
        self._parameters: dict[str, Parameter] = {} if like is None or like.leaky or leaky else dict(like._parameters)
        for name, prior in priors.items():
            if name not in self._parameters or self._parameters[name].prior is not prior:
                self._parameters[name] = _checked(name, prior, leaky)
        own = {name: self._parameters[name] for name in priors}
        self.supports = {name: parameter.support for name, parameter in own.items() if parameter.support}
        self.discrete = {name: it.link for name, it in own.items() if isinstance(it.link, Discrete)}
        self.leaky: bool = any(parameter.leaky for parameter in own.values())
        self.shapes: dict[str, tuple[int, ...]] = {name: prior.shape() for name, prior in priors.items()}
        self._free_shapes = {name: parameter.free_shape for name, parameter in own.items()}
        self.size = sum(math.prod(shape) for shape in self._free_shapes.values())
        self._layout, self._numbers = taken_apart(list(self._parameters.values()))
        try:
            self._joints = [(self._places(names), joint) for names, joint in joints_of(priors)]
        except ValueError as error:
            raise ModelError(f"{error}.") from error

    def __getstate__(self) -> dict[str, Any]:
        # NumPyro lists a distribution's arguments in an order that differs between processes, and so does the layout.
        return {name: value for name, value in vars(self).items() if name not in ("_layout", "_numbers", "_closed")}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._layout, self._numbers = taken_apart(list(self._parameters.values()))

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
        return (self._unbounded(programs_for(self._layout).draw, rng, count) - centre) / scale

    def pilot_points(self) -> np.ndarray:
        """`DRAWS_A_CALL` draws from the prior as points, which are always the same and cost almost nothing."""
        centre, scale = self.standardisation
        return (self._pilot - centre) / scale

    def pilot(self, count: int) -> Params:
        """The first of the `pilot_points` as parameters, with a leading axis of `count`."""
        return self.from_points(self.pilot_points()[:count]) if self else {}

    def from_points(self, points: np.ndarray) -> Params:
        """Named parameters for points shaped (count, size)."""
        return self.evaluate(points)[0]

    def evaluate(self, points: np.ndarray) -> tuple[Params, np.ndarray]:
        """Return both `from_points` and `log_density`, for the cost of one."""
        centre, scale = self.standardisation
        free = points * scale + centre
        with np.errstate(all="ignore"):
            params, density = self._evaluate_closed(free) if self._closed else self._evaluate_compiled(free)
        density += np.log(scale).sum() + sum(joint.log_density(free[:, places]) for places, joint in self._joints)
        return params, np.where(np.isfinite(density), density, -np.inf)

    def to_points(self, params: Params) -> np.ndarray:
        """The inverse of `from_points`."""
        centre, scale = self.standardisation
        with jax.enable_x64(True):
            free = self._flatten({name: jnp.asarray(params[name], float) for name in self})
            return (np.asarray(free) - centre) / scale

    def log_density(self, points: np.ndarray) -> np.ndarray:
        """The log prior density of each point."""
        return self.evaluate(points)[1]

    def log_probs(self, params: Params) -> Params:
        """Return each parameter's log prior density at a batch of values in natural units, summed over its elements.

        For a part of a joint prior it is the marginal density.
        """
        if self._closed:
            with np.errstate(all="ignore"):
                return {name: form.log_prob(np.asarray(params[name], float)) for name, form in self._closed.items()}
        count = len(params[next(iter(self))])
        values = [
            np.asarray(params[name], float) if name in self else np.zeros((count, *parameter.prior.shape()))
            for name, parameter in self._parameters.items()
        ]
        found = in_chunks(programs_for(self._layout).log_probs, values, DRAWS_A_CALL, self._numbers)
        return {name: part for name, part in zip(self._parameters, found, strict=True) if name in self}

    def traceable(self) -> Callable[[jax.Array], tuple[Params, jax.Array]]:
        """A function for compiled code, from one point to its parameters and unnormalised log density."""
        centre, scale = self.standardisation

        def at(point: jax.Array) -> tuple[Params, jax.Array]:
            free = point * scale + centre
            values, densities = evaluate_all([self._parameters[name] for name in self], free)
            shared = sum(joint.log_density(free[places.tolist(),], jnp) for places, joint in self._joints)
            return dict(zip(self, values, strict=True)), densities.sum() + shared

        return at

    def traceable_inverse(self) -> Callable[[Params], jax.Array]:
        """A function for compiled code, from one parameter set to its point."""
        centre, scale = self.standardisation
        return lambda params: (
            (self._flatten({n: jnp.asarray(params[n], float)[None] for n in self})[0] - centre) / scale
        )

    def coordinates(self, name: str) -> np.ndarray:
        """Where a parameter lies in a point: positions, in the shape of its unbounded values."""
        return _positions(self._free_shapes, name)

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
    def medians(self) -> Params:
        """A batch of one parameter set, from the middle of each prior."""
        return self.from_points(np.zeros((1, self.size)))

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
        rng = np.random.default_rng(0)
        if not self._closed:
            return self._unbounded(programs_for(self._layout).draw_once, rng, DRAWS_A_CALL)
        # A Latin hypercube: each coordinate's draws are its prior's quantiles, in a random order.
        evenly = (np.arange(DRAWS_A_CALL) + 0.5) / DRAWS_A_CALL
        shares = np.column_stack([rng.permutation(evenly) for _ in range(self.size)])
        with np.errstate(all="ignore"):
            parts = [self._closed[name].quantile(part) for name, part in self._split(shares).items()]
        return _finite(np.column_stack([part.reshape(DRAWS_A_CALL, -1) for part in parts]))

    @cached_property
    def _closed(self) -> dict[str, ClosedForm]:
        """Each prior in NumPy, if they all have such a form, and otherwise none."""
        forms = {}
        for name, prior in self.items():
            if (form := closed_form(prior, self.supports[name])) is None:
                return {}
            forms[name] = form
        return forms

    def _evaluate_closed(self, free: np.ndarray) -> tuple[Params, np.ndarray]:
        params, density = {}, np.zeros(len(free))
        for name, part in self._split(free).items():
            params[name], own = self._closed[name].evaluate(part)
            density += own
        return params, density

    def _evaluate_compiled(self, free: np.ndarray) -> tuple[Params, np.ndarray]:
        columns, width = self._columns
        everything = np.zeros((len(free), width))
        everything[:, columns] = free
        values, densities = in_chunks(programs_for(self._layout).evaluate, everything, POINTS_A_CALL, self._numbers)
        params = dict(zip(self._parameters, values, strict=True))
        return {name: params[name] for name in self}, densities[:, [name in self for name in params]].sum(axis=1)

    def _split(self, flat: np.ndarray) -> dict[str, np.ndarray]:
        """Each parameter's columns of an array shaped (batch, size), in the shape of its unbounded values."""
        parts, start = {}, 0
        for name, shape in self._free_shapes.items():
            end = start + math.prod(shape)
            parts[name], start = np.ascontiguousarray(flat[:, start:end]).reshape(len(flat), *shape), end
        return parts

    @cached_property
    def _columns(self) -> tuple[np.ndarray, int]:
        """Where a point's coordinates lie among those of the compiled code, and how many that has."""
        shapes = {name: parameter.free_shape for name, parameter in self._parameters.items()}
        columns = np.concatenate([_positions(shapes, name).ravel() for name in self])
        return columns, sum(map(math.prod, shapes.values()))

    def _places(self, names: Sequence[str]) -> np.ndarray:
        return np.concatenate([self.coordinates(name).ravel() for name in names])

    def _unbounded(self, draw: Callable[..., Any], rng: np.random.Generator, count: int) -> np.ndarray:
        # A parameter's random key follows from its position among the free ones.
        positions = np.array([list(self).index(name) if name in self else 0 for name in self._parameters])
        with jax.enable_x64(True):
            seeds = rng.integers(2**32, size=-(-count // DRAWS_A_CALL), dtype=np.uint32)
            batches = [np.asarray(draw(seed, positions, self._numbers), float) for seed in seeds]
        draws = np.concatenate(batches)[:count].take(self._columns[0], axis=1)
        for places, joint in self._joints:
            chi_square = 1.0 if math.isinf(joint.df) else rng.chisquare(joint.df, (count, 1))
            draws[:, places] = joint.from_standard(draws[:, places], chi_square)
        return _finite(draws)

    def _flatten(self, params: Params) -> jax.Array:
        free = [self._parameters[name].link.inv(params[name]) for name in self]
        return jnp.concatenate([values.reshape(len(values), -1) for values in free], axis=1)


def correlated_priors(
    priors: Priors,
    names: Sequence[str],
    mean: np.ndarray,
    covariance: np.ndarray,
    df: float = math.inf,
    standardised: bool = True,
) -> dict[str, Distribution]:
    """Return a joint prior for these parameters, as a dict that `with_priors` takes. Each keeps its support.

    Args:
        mean, covariance: of a multivariate normal over the coordinates of `names` in turn.
        df: if finite, it is a multivariate t, and `covariance` is its scale matrix.
        standardised: whether those coordinates are points of `priors`, or else NumPyro's unconstrained values.
    """
    if discrete := [name for name in names if name in priors.discrete]:
        raise ModelError(f"A joint prior is for continuous parameters, and {listed(discrete)} is discrete.")
    mean, covariance, places = np.asarray(mean, float), np.asarray(covariance, float), priors._places(names)
    shaped = mean.shape == places.shape and covariance.shape == 2 * places.shape
    if not (shaped and np.isfinite(mean + covariance).all() and np.linalg.eigvalsh(covariance)[0] > 0 and df > 0):
        raise ModelError(
            f"A joint prior of {listed(names)} needs {len(places)} means, a positive definite covariance matrix to "
            "match, and positive degrees of freedom."
        )
    if standardised:
        centre, scale = (part[places] for part in priors.standardisation)
        mean, covariance = centre + scale * mean, covariance * np.outer(scale, scale)
    joint, shapes = Joint(mean, covariance, float(df)), {name: priors.coordinates(name).shape for name in names}
    return {name: Correlated(joint, _positions(shapes, name), priors[name], priors.supports[name]) for name in names}


def _finite(free: np.ndarray) -> np.ndarray:
    """A draw that rounds to a bound has no finite image; 36 is the logit of the last float before 1."""
    return np.nan_to_num(free, nan=0.0, posinf=36.0, neginf=-36.0)


def _positions(shapes: Mapping[str, tuple[int, ...]], name: str) -> np.ndarray:
    """Where one of several arrays lies, once they are flattened and laid end to end."""
    start = sum(map(math.prod, list(shapes.values())[: list(shapes).index(name)]))
    return start + np.arange(math.prod(shapes[name])).reshape(shapes[name])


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
    if isinstance(prior, Correlated | ModelChoice):
        return prior.described()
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


def _checked(name: str, prior: Any, leaky: bool) -> Parameter:
    support = prior.true_support if isinstance(prior, Correlated) else _checked_support(name, prior)
    leaky = leaky and support.corrected
    return Parameter(prior, (declared_support(prior) if leaky else support).link, support, leaky)


def _checked_support(name: str, prior: object) -> Support:
    if not isinstance(prior, Distribution):
        raise ModelError(
            f"The prior of {name!r} must be a NumPyro distribution, such as dist.Uniform(0, 1), not "
            f"{prior!r}. To hold a parameter at one value, use fixed= or model.fix."
        )
    try:
        discrete = is_discrete(prior)
        if not discrete and closed_form(prior, declared_support(prior)) is None:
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
