"""Psychometric functions, with the threshold and width of Schütt et al. (2016)."""

import math
from collections.abc import Callable
from statistics import NormalDist
from typing import NamedTuple

import jax
import jax.numpy as jnp

from cogfit.errors import one_of
from cogfit.parts.shapes import Number


class Sigmoid(NamedTuple):
    """A distribution function and its inverse, and whether it is applied to the level's logarithm."""

    rise: Callable[[Number], Number]
    quantile: Callable[[float], float]
    logarithmic: bool = False


def _gumbel(z: Number) -> Number:
    return -jnp.expm1(-jnp.exp(jnp.minimum(z, 30.0)))


NORMAL = Sigmoid(lambda z: (1 + jax.scipy.special.erf(z / 2**0.5)) / 2, NormalDist().inv_cdf)
LOGISTIC = Sigmoid(jax.nn.sigmoid, lambda p: math.log(p / (1 - p)))
GUMBEL = Sigmoid(_gumbel, lambda p: math.log(-math.log(1 - p)))
SIGMOIDS = {
    "normal": NORMAL,
    "logistic": LOGISTIC,
    "gumbel": GUMBEL,
    "reverse-gumbel": Sigmoid(lambda z: 1 - _gumbel(-z), lambda p: -math.log(-math.log(p))),
    "cauchy": Sigmoid(lambda z: 0.5 + jnp.arctan(z) / jnp.pi, lambda p: math.tan(math.pi * (p - 0.5))),
    "weibull": GUMBEL._replace(logarithmic=True),
    "log-normal": NORMAL._replace(logarithmic=True),
    "log-logistic": LOGISTIC._replace(logarithmic=True),
}
LOWEST_LEVEL = 1e-30
"""A level of 0, as on a blank trial, has no logarithm."""


def psychometric(
    level: Number, threshold: Number, width: Number, guess: Number = 0.0, lapse: Number = 0.0, sigmoid: str = "normal"
) -> Number:
    """Give the chance of a correct answer, or of a yes, which rises from `guess` to 1 - `lapse`.

    Args:
        level: the stimulus's level.
        threshold: the level at which it has risen halfway.
        width: the distance over which it rises from 5% to 95% of the way. If that is negative, it falls.
        guess: the chance at the lowest levels.
        lapse: the chance of an error at the highest levels.
        sigmoid: normal, logistic, gumbel, reverse-gumbel or cauchy; or weibull, log-normal or log-logistic, which take
            levels of at least 0, and whose `width` is a distance in natural logarithms.

    Returns:
        The probability.

    Example:
        >>> round(float(cogfit.parts.psychometric(0.2, threshold=0.2, width=1.0, guess=0.5, sigmoid="weibull")), 3)
        0.75
    """
    one_of("sigmoid", sigmoid, SIGMOIDS)
    rise, quantile, logarithmic = SIGMOIDS[sigmoid]
    distance = jnp.log(jnp.maximum(level, LOWEST_LEVEL)) - jnp.log(threshold) if logarithmic else level - threshold
    z = quantile(0.5) + (quantile(0.95) - quantile(0.05)) * distance / width
    return guess + (1 - guess - lapse) * rise(z)
