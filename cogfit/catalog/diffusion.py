"""The diffusion model of two-choice decisions (Ratcliff, 1978), with lapses and a deadline.

Evidence has unit noise. Everything is worked out between boundaries at 0 and 1, where time runs in units of the
separation squared. What depends on the parameters alone is kept apart from what depends on the trial, so that it is
computed once.
"""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist

import cogfit
from cogfit.catalog import deadlines

Values = Mapping[str, Any]
Windows = Callable[[Values], tuple[Any, Any]]

LOWER, UPPER, TIMEOUT = range(3)
WAITS = 12
NODES, WEIGHTS = np.polynomial.legendre.leggauss(6)
SWITCH = 0.3
"""Each series for the density (Navarro and Fuss, 2009) is exact to 1e-12 in five terms, on its own side of this."""


def passage(draws: jax.Array, drift: jax.Array, start: jax.Array) -> tuple[jax.Array, jax.Array]:
    """Whether the upper boundary is reached first, and when, from `WAITS` + 3 uniform numbers.

    Given the boundary, the time's Laplace transform is a ratio of two sinh. Written as a product, that is the transform
    of a sum of exponential waits, each of which is skipped with some chance. The first waits are drawn, and the many
    short ones after them are one inverse Gaussian with their mean and variance.
    """
    pull = 2 * jnp.maximum(abs(drift), 1e-6)
    near = jnp.where(drift > 0, start, 1 - start)
    upper = (draws[0] < jnp.expm1(-pull * near) / jnp.expm1(-pull)) == (drift > 0)
    # The sum over the later waits is an integral, by Gauss's rule in the reciprocal of their number.
    later, shares = (WAITS + 0.5) * 2 / (NODES + 1), WEIGHTS * (WAITS + 0.5) * 2 / (NODES + 1) ** 2
    modes, other = jnp.pi * np.append(np.arange(1, WAITS + 1), later), jnp.stack([1 - start, start])[:, None]
    means = 2 / (modes**2 + drift**2)
    chances = modes**2 * (1 - other**2) / (modes**2 + (drift * other) ** 2)
    rest = [(it[:, WAITS:] * shares).sum(axis=1) for it in (chances * means, chances * (2 - chances) * means**2)]
    logs, mean, variance = (jnp.where(upper, it[1], it[0]) for it in (jnp.log(chances[:, :WAITS]), *rest))
    waits = (means[:WAITS] * jnp.maximum(logs - jnp.log(draws[3:]), 0)).sum()
    # Michael, Schucany and Haas (1976).
    half = jax.scipy.special.erfinv(2 * draws[1] - 1) ** 2 * variance / mean**2
    ratio = 1 + half + jnp.sqrt(half * (2 + half))
    return upper, waits + mean * jnp.where(draws[2] * (1 + ratio) < 1, ratio, 1 / ratio)


def windows(longest: float, design: Values) -> tuple[Any, Any]:
    """The trial's deadline, and the time up to which lapses fall. `deadlines.complete` gives `lapse_window`."""
    return longest, design.get("lapse_window", longest)


def own_windows(design: Values) -> tuple[Any, Any]:
    """`windows`, where each trial has its own deadline."""
    return design["deadline"], design["deadline"]


def decide(windows: Windows, go_no_go: bool, key: jax.Array, params: Values, design: Values) -> dict[str, jax.Array]:
    """One decision. A lapse is either response, at any time in its window."""
    deadline, lapse_window = windows(design)
    draws, separation = jax.random.uniform(key, (WAITS + 4,), jnp.float32, minval=2**-24), params["boundary"]
    upper, time = passage(draws[1:], params["drift"] * separation, params["bias"])
    rt, lapsed = params["non_decision"] + time * separation**2, draws[0] < params["lapse"]
    response = jnp.where(lapsed, draws[1] < 0.5, jnp.where(rt < deadline, upper, LOWER if go_no_go else TIMEOUT))
    rt = jnp.where(lapsed, draws[2].astype(float) * lapse_window, rt)
    return {"response": response, "rt": jnp.minimum(rt, deadline)}


def log_density(time: jax.Array, drift: jax.Array, bias: jax.Array, upper: jax.Array) -> jax.Array:
    """The log density of reaching a boundary at this time. Each series is divided by its first exponential."""
    start, toward, early = jnp.where(upper, 1 - bias, bias), jnp.where(upper, drift, -drift), time < SWITCH
    fall = jnp.exp(jnp.where(early, -2 * (1 - start) / time, -(jnp.pi**2) * time / 2))
    near = jnp.exp(-4 * start / time)
    small = start + fall * (start - 2 + (start + 2) * near) + fall**4 * near * (start - 4 + (start + 4) * near**2)
    signs = {k: jnp.where(upper, (-1) ** (k + 1), 1) for k in range(1, 6)}
    large = sum(sign * (k * jnp.pi * jnp.sin(k * jnp.pi * bias)) * fall ** (k * k - 1) for k, sign in signs.items())
    series = jnp.log(jnp.where(early, small / jnp.sqrt(2 * jnp.pi * time**3), large))
    return series - jnp.where(early, start**2 / time, jnp.pi**2 * time) / 2 + toward * start - drift**2 * time / 2


def undecided(time: jax.Array, drift: jax.Array, bias: jax.Array) -> tuple[jax.Array, jax.Array]:
    """The chances of reaching the lower boundary only after this time, and the upper one."""
    modes = jnp.pi * jnp.arange(1, 33)
    terms = modes * jnp.sin(modes * bias) * jnp.exp(-(modes**2) * time / 2) / ((drift**2 + modes**2) / 2)
    lower, upper = (jnp.exp(drift * gap - drift**2 * time / 2) for gap in (-bias, 1 - bias))
    return terms.sum() * lower, (terms * (-1.0) ** np.arange(32)).sum() * upper


def chance_of_lower(drift: jax.Array, bias: jax.Array) -> jax.Array:
    """The chance of reaching the lower boundary first, however long that takes."""
    pull = 2 * jnp.maximum(abs(drift), 1e-6)
    against = jnp.expm1(-pull * (1 - bias)) / jnp.expm1(-pull)
    return against * jnp.where(drift > 0, jnp.exp(-pull * bias), 1)


def log_likelihood(windows: Windows, go_no_go: bool, outcome: Values, params: Values, design: Values) -> jax.Array:
    """The log density of a response and its time, or the log chance that there is none by the deadline."""
    deadline, lapse_window = windows(design)
    separation, bias, upper = params["boundary"], params["bias"], outcome["response"] == UPPER
    drift, time = params["drift"] * separation, (outcome["rt"] - params["non_decision"]) / separation**2
    density = log_density(jnp.maximum(time, 1e-9), drift, bias, upper)
    attentive = jnp.log1p(-params["lapse"])
    lapsing = jnp.log(params["lapse"] / (2 * lapse_window))
    answered = jnp.logaddexp(attentive + density - 2 * jnp.log(separation), lapsing)

    left = (deadline - params["non_decision"]) / separation**2
    late_lower, late_upper = undecided(jnp.maximum(left, 0), drift, bias)
    unseen = late_upper + (chance_of_lower(drift, bias) if go_no_go else late_lower)
    silent = jnp.where(left > 0, jnp.clip(unseen, 1e-30, 1), 1)
    if go_no_go:
        return jnp.where(upper, answered, jnp.log((1 - params["lapse"]) * silent + params["lapse"] / 2))
    return jnp.where(outcome["response"] == TIMEOUT, attentive + jnp.log(silent), answered)


def diffusion(
    deadline: float | None = None, deadline_varies: bool | None = None, go_no_go: bool | None = None
) -> cogfit.Model:
    """Gathering noisy evidence until it reaches one of two boundaries. A fit takes any open option from the data.

    Args:
        deadline: the seconds after which a trial times out, at least 0.5. Where nothing shows one, it is 10.
        deadline_varies: whether each trial has its own, up to that, in the design `deadline`.
        go_no_go: whether only `upper` is a press. A trial with no press is then `lower`, and has no `rt`.

    Returns:
        The `Model`. Its `describe()` lists its parameters, priors, designs and outcomes.
    """
    if not (deadline is None or deadline >= 0.5):
        raise cogfit.ModelError(f"deadline is in seconds, and must be at least 0.5, not {deadline!r}.")
    longest = deadlines.LONGEST if deadline is None else deadline
    timing = own_windows if deadline_varies else partial(windows, longest)
    known = longest if deadline_varies or go_no_go else deadline
    return cogfit.Model(
        partial(decide, timing, bool(go_no_go)),
        priors={
            "drift": dist.Normal(0.0, 2.0),
            "boundary": dist.Uniform(0.4, 4.0),
            "non_decision": dist.Uniform(0.05, min(1.0, 0.8 * longest)),
            "bias": dist.Beta(5.0, 5.0),
            "lapse": dist.Beta(1.0, 30.0),
        },
        units={"non_decision": "s"},
        designs={"deadline": cogfit.Real(longest / 4, longest, unit="s")} if deadline_varies else {},
        outcomes={"response": cogfit.Choice(["lower", "upper", "timeout"]), "rt": cogfit.Real(0, longest, unit="s")},
        absent={"rt": {"response": "lower"}} if go_no_go else {},
        log_likelihood=partial(log_likelihood, timing, bool(go_no_go)),
        from_data=cogfit.FromData(
            options={"deadline": deadline, "deadline_varies": deadline_varies, "go_no_go": go_no_go},
            remake=diffusion,
            infer=partial(deadlines.infer, deadline, deadline_varies, go_no_go),
            complete=partial(deadlines.complete, known, bool(deadline_varies), bool(go_no_go)),
            columns={"deadline": cogfit.Real(unit="s")},
        ),
        name="diffusion",
    )
