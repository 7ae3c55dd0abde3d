"""A joint prior over several parameters: a multivariate normal or t on the unconstrained scale.

Each parameter gets a distribution of its own, its marginal, which remembers the joint. So the priors are still a dict
by name, and fixing or replacing one leaves the joint prior of the rest.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np
from numpyro.distributions import Distribution, constraints
from scipy import special

from cogfit.model.support import Support


@dataclass(frozen=True, eq=False)
class Joint:
    """A multivariate t distribution, or a normal one if `df` is infinite.

    Attributes:
        mean: (size,).
        covariance: (size, size). For a t, the scale matrix.
    """

    mean: np.ndarray
    covariance: np.ndarray
    df: float = math.inf

    def marginal(self, places: np.ndarray) -> "Joint":
        """Return the distribution of these coordinates."""
        return Joint(self.mean[places], self.covariance[np.ix_(places, places)], self.df)

    def from_standard(self, normal: Any, chi_square: Any, xp: Any = np) -> Any:
        """Return draws, from standard normal ones shaped (..., size) and chi-square ones shaped (..., 1)."""
        steps = normal @ _constant(np.linalg.cholesky(self.covariance).T, xp)
        return _constant(self.mean, xp) + (steps if math.isinf(self.df) else steps / xp.sqrt(chi_square / self.df))

    def log_density(self, values: Any, xp: Any = np) -> Any:
        """Return the log density of values shaped (..., size). `xp` is NumPy or jax.numpy."""
        root, size = np.linalg.cholesky(self.covariance), len(self.mean)
        standard = (values - _constant(self.mean, xp)) @ _constant(np.linalg.inv(root).T, xp)
        distances, log_volume = (standard**2).sum(axis=-1), float(np.log(np.diag(root)).sum())
        if math.isinf(self.df):
            return -(distances + size * math.log(2 * math.pi)) / 2 - log_volume
        power = (self.df + size) / 2
        height = math.lgamma(power) - math.lgamma(self.df / 2) - size / 2 * math.log(self.df * math.pi)
        return height - log_volume - power * xp.log1p(distances / self.df)


class Correlated(Distribution):
    """One parameter's marginal, in natural units, under a `Joint` prior.

    Attributes:
        places: which of the joint's coordinates are its own, in the shape of its unconstrained values.
        true_support: that of the prior which it replaces.
    """

    arg_constraints: ClassVar[dict[str, Any]] = dict.fromkeys(["loc", "covariances", "df"], constraints.real)

    def __init__(self, joint: Joint, places: np.ndarray, replaced: Distribution, true_support: Support) -> None:
        self.joint, self.places, self.true_support = joint, places, true_support
        self.loc, self.covariances, self.df = joint.mean[places], joint.covariance[places], joint.df
        self._support = replaced.support
        super().__init__(event_shape=replaced.shape(), validate_args=False)

    @property
    def support(self) -> constraints.Constraint:
        """The values that it can take."""
        return self._support

    def sample(self, key: Any, sample_shape: tuple[int, ...] = ()) -> jax.Array:
        """Return draws of this parameter alone."""
        first, second = jax.random.split(key)
        normal = jax.random.normal(first, (*sample_shape, self.places.size))
        chi_square = 1.0 if math.isinf(self.df) else jax.random.chisquare(second, self.df, (*sample_shape, 1))
        free = self.joint.marginal(self.places.ravel()).from_standard(normal, chi_square, jnp)
        return self.true_support.link(free.reshape((*sample_shape, *self.places.shape)))

    def log_prob(self, value: Any, intermediates: Any = None) -> jax.Array:
        """Return the marginal log density."""
        link, batch = self.true_support.link, jnp.shape(value)[: jnp.ndim(value) - self.event_dim]
        free = link.inv(jnp.asarray(value))
        stretch = link.log_abs_det_jacobian(free, value).reshape((*batch, -1)).sum(axis=-1)
        return self.joint.marginal(self.places.ravel()).log_density(free.reshape((*batch, -1)), jnp) - stretch

    def __repr__(self) -> str:
        return f"<{self.described()}>"

    def described(self) -> str:
        """Return the prior in words."""
        if self.places.ndim:
            return "a population's joint distribution"
        reach = special.ndtri(0.95) if math.isinf(self.df) else special.stdtrit(self.df, 0.95)
        free = self.loc + np.array([0, -reach, reach]) * np.sqrt(self.joint.covariance[self.places, self.places])
        median, *ends = np.asarray(self.true_support.link(jnp.asarray(free)))
        return f"a population's: median {median:.3g}, 90% from {min(ends):.3g} to {max(ends):.3g}"


def joints_of(priors: Mapping[str, Distribution]) -> list[tuple[list[str], Joint]]:
    """Return each set of parameters that share a joint prior, with that prior over their coordinates in turn."""
    members: dict[Joint, list[str]] = {}
    for name, prior in priors.items():
        if isinstance(prior, Correlated):
            members.setdefault(prior.joint, []).append(name)
    found = []
    for joint, names in members.items():
        places = np.concatenate([priors[name].places.ravel() for name in names])
        if len(set(places)) < len(places):
            raise ValueError(f"{' and '.join(names)} cannot share one parameter's part of a joint prior")
        found.append((names, joint.marginal(places)))
    return found


def _constant(array: np.ndarray, xp: Any) -> Any:
    """A list takes the precision of the compiled code that meets it."""
    return array if xp is np else jnp.array(array.tolist())
