"""The link functions that a formula can name, and the prior that a parameter has under each."""

import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
from numpyro.distributions import Distribution, biject_to, constraints, transforms

from cogfit.errors import ModelError
from cogfit.model.priors import Priors
from cogfit.model.varied_calls import Link

LINKS = {
    "identity": Link(-math.inf, math.inf),
    "log": Link(0.0, math.inf),
    "logit": Link(0.0, 1.0),
    "probit": Link(0.0, 1.0, probit=True),
}


class _Probability(constraints.interval):  # type: ignore[misc]
    """From 0 to 1. NumPyro finds a prior's unconstrained scale by the type of its support."""


class PhiTransform(transforms.ParameterFreeTransform):
    """The standard normal distribution function, which is the inverse of the probit link."""

    codomain = _Probability(0.0, 1.0)
    sign = 1

    def __call__(self, value: Any) -> Any:
        chance = jax.scipy.special.ndtr(1.0 * value)
        limits = jnp.finfo(chance.dtype)
        # Only an infinite value reaches a bound.
        return jnp.where(jnp.isinf(value), chance, chance.clip(limits.tiny, 1 - limits.eps))

    def _inverse(self, value: Any) -> Any:
        return jax.scipy.special.ndtri(value)

    def log_abs_det_jacobian(self, before: Any, after: Any, intermediates: Any = None) -> jax.Array:
        """Return the log slope."""
        return jax.scipy.stats.norm.logpdf(before)


biject_to.register(_Probability, lambda _: PhiTransform())


def link_of(priors: Priors, name: str) -> Link:
    """Return the link whose scale is a parameter's unconstrained one."""
    low, high = map(float, priors.bounds(name))
    return Link(low, high, probit=isinstance(priors.supports[name].link, PhiTransform))


def under_link(priors: Priors, name: str, link: str) -> Distribution:
    """Return a normal prior on the link's scale, with the median and the central 68% of the parameter's own."""
    low, high, _ = LINKS[link]
    if priors.bounds(name)[0] < low or priors.bounds(name)[1] > high:
        raise ModelError(f"{link}({name}) needs a prior from {low:g} to {high:g}, and that of {name} reaches further.")
    below, middle, above = LINKS[link].linear(np.quantile(priors.pilot(4096)[name], [0.1587, 0.5, 0.8413]))
    centre, scale = float(f"{middle:.3g}"), float(f"{(above - below) / 2:.3g}")
    if high == 1:
        squash = PhiTransform() if link == "probit" else transforms.SigmoidTransform()
        return dist.TransformedDistribution(dist.Normal(centre, scale), squash)
    return dist.LogNormal(centre, scale) if link == "log" else dist.Normal(centre, scale)
