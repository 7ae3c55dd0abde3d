"""First passage of a Wiener process with unit noise, between boundaries at 0 and 1.

Other separations follow by scaling: time runs in units of the separation squared. What depends on the parameters alone
is kept apart from what depends on the trial, so that it is computed once. A `variance` is that of a normal drift
between trials, or None.

Nothing here divides by a square root: XLA would then take the trials one at a time, and so be three times as slow.
"""

from functools import partial

import jax.numpy as jnp
import numpy as np

from cogfit.parts.shapes import Draws, Number
from cogfit.parts.timed import wald_ratio

WAITS = 12
DRAWS = WAITS + 3
NODES, WEIGHTS = np.polynomial.legendre.leggauss(6)
LATE_MODES, DRIFT_NODES = 32, 12
SWITCH = 0.3
"""Each series for the density (Navarro and Fuss, 2009) is exact to 1e-12 in five terms, on its own side of this."""


@partial(jnp.vectorize, signature="(draw),(),()->(),()")
def passage(draws: Draws, drift: Number, start: Number) -> tuple[Number, Number]:
    """Whether the upper boundary is reached first, and when, from `DRAWS` uniform numbers.

    Given the boundary, the time's Laplace transform is a ratio of two sinh. Written as a product, that is the transform
    of a sum of exponential waits, each of which is skipped with some chance. The first waits are drawn, and the many
    short ones after them are one inverse Gaussian with their mean and variance.
    """
    pull = 2 * jnp.maximum(abs(drift), 1e-6)
    near = jnp.where(drift > 0, start, 1 - start)
    upper = (draws[0] < jnp.expm1(-pull * near) / jnp.expm1(-pull)) == (drift > 0)

    # The sum over the later waits is an integral, by Gauss's rule in the reciprocal of their number.
    later = (WAITS + 0.5) * 2 / (NODES + 1)
    shares = WEIGHTS * later / (NODES + 1)
    modes = jnp.pi * np.append(np.arange(1, WAITS + 1), later)
    other = jnp.stack([1 - start, start])[:, None]
    means = 2 / (modes**2 + drift**2)
    chances = modes**2 * (1 - other**2) / (modes**2 + (drift * other) ** 2)

    def of_boundary(both: Number) -> Number:
        return jnp.where(upper, both[1], both[0])

    mean = of_boundary(((chances * means)[:, WAITS:] * shares).sum(axis=1))
    variance = of_boundary(((chances * (2 - chances) * means**2)[:, WAITS:] * shares).sum(axis=1))
    waits = means[:WAITS] * jnp.maximum(of_boundary(jnp.log(chances[:, :WAITS])) - jnp.log(draws[3:]), 0)
    return upper, waits.sum() + mean * wald_ratio(variance / mean**2, draws[1:3])


def density(
    upper: Number, time: Number, drift: Number, variance: Number | None, start: Number
) -> tuple[Number, Number]:
    """The density of reaching a boundary at this time: exp of the first number, times the second.

    The first holds each series' first exponential, so the second never underflows.
    """
    gap, early, rate = jnp.where(upper, 1 - start, start), time < SWITCH, 1 / time
    # Both are below 1 anyway. Saying so stops XLA from making each of their powers another exponential.
    fall = jnp.minimum(jnp.exp(jnp.where(early, -2 * (1 - gap) * rate, -(jnp.pi**2) * time / 2)), 1)
    near = jnp.minimum(jnp.exp(-4 * gap * rate), 1)
    small = gap + fall * (gap - 2 + (gap + 2) * near) + fall**4 * near * (gap - 4 + (gap + 4) * near**2)
    sines = _sines(jnp.pi * start, 5)
    odd, even = (sum(k * sines[k] * fall ** (k * k - 1) for k in terms) for terms in ((1, 3, 5), (2, 4)))
    large = jnp.pi * (odd + jnp.where(upper, -even, even))
    series = jnp.where(early, small * rate * jnp.sqrt(rate / (2 * jnp.pi)), large)
    exponent, scale = _tilt(jnp.where(upper, gap, -gap), time, drift, variance)
    return exponent - jnp.where(early, gap**2 * rate, jnp.pi**2 * time) / 2, series * scale


def late(upper: bool, time: Number, drift: Number, variance: Number | None, start: Number) -> Number:
    """The chance of reaching this boundary first, but only after this time."""
    # These arrays are made afresh, since JAX fails if it meets one array at two precisions.
    modes = np.pi * np.arange(1, LATE_MODES + 1)
    nodes, weights = np.polynomial.hermite_e.hermegauss(DRIFT_NODES)
    distance = 1 - start if upper else -start
    exponent, scale = _tilt(distance, time, drift, variance)
    if variance is None:
        waits = 2 / (jnp.expand_dims(drift, -1) ** 2 + modes**2)
    else:
        # Among the trials that last this long, the drift is still normal.
        centre = (drift + variance * distance) * scale**2
        drifts = jnp.expand_dims(centre, -1) + jnp.expand_dims(jnp.sqrt(variance) * scale, -1) * nodes
        waits = (2 / (drifts[..., None, :] ** 2 + modes[:, None] ** 2)) @ (weights / weights.sum())
    signs = (-1.0) ** np.arange(len(modes)) if upper else 1.0
    waves = signs * modes * jnp.sin(modes * jnp.expand_dims(start, -1))
    terms = waves * jnp.exp(-(modes**2) * jnp.expand_dims(time, -1) / 2) * waits
    return terms.sum(axis=-1) * jnp.exp(exponent) * scale


def chance_of_lower(drift: Number, start: Number) -> Number:
    """The chance of reaching the lower boundary first, however long that takes."""
    pull = 2 * jnp.maximum(abs(drift), 1e-6)
    against = jnp.expm1(-pull * (1 - start)) / jnp.expm1(-pull)
    return against * jnp.where(drift > 0, jnp.exp(-pull * start), 1)


def _sines(angle: Number, most: int) -> list[Number]:
    """The sine of each multiple of an angle, from 0 to `most`.

    XLA takes a sine to be cheap, and would work it out again for every trial. It keeps a quotient.
    """
    tangent = jnp.tan(angle / 2)
    cosine = (1 - tangent**2) / (1 + tangent**2)
    sines: list[Number] = [0.0, 2 * tangent / (1 + tangent**2)]
    while len(sines) <= most:
        sines.append(2 * cosine * sines[-1] - sines[-2])
    return sines


def _tilt(distance: Number, time: Number, drift: Number, variance: Number | None) -> tuple[Number, Number]:
    """How much likelier the drift makes a path that rises so far in this time: exp of the first, times the second."""
    exponent = drift * distance - drift**2 * time / 2
    if variance is None:
        return exponent, 1.0
    shrinking = 1 / (1 + variance * time)
    return (exponent + variance * distance**2 / 2) * shrinking, jnp.sqrt(shrinking)
