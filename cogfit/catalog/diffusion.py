"""The diffusion model of two-choice decisions (Ratcliff, 1978), with lapses and a deadline.

Evidence has unit noise. The walk and the series are worked out between boundaries at 0 and 1, where time runs in units
of the separation squared.
"""

from collections.abc import Mapping
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpyro.distributions as dist

import cogfit

Values = Mapping[str, Any]

LOWER, UPPER, TIMEOUT = range(3)
STEP = 1 / 256
SWITCH = 0.3
"""Each series for the density (Navarro and Fuss, 2009) is exact to 1e-12 in five terms, on its own side of this."""


def walk(key: jax.Array, drift: jax.Array, start: jax.Array, limit: jax.Array) -> tuple[jax.Array, jax.Array]:
    """The boundary reached, and when. Plain steps would miss the crossings between them, and so be too slow."""

    def step(state: Any) -> Any:
        count, before, _, _ = state
        normal, chance, moment = jax.random.normal(jax.random.fold_in(key, count), (3,), jnp.float32)
        after, luck = before + drift * STEP + normal * STEP**0.5, jax.scipy.special.ndtr(chance)
        # The chance that a Brownian bridge touches a level. It exceeds 1 if the step ends beyond it.
        lower, upper = (jnp.exp(-2 * (before - level) * (after - level) / STEP) for level in (0, 1))
        response = jnp.where(luck <= lower, LOWER, jnp.where(1 - luck <= upper, UPPER, TIMEOUT))
        return count + 1, after, response, (count + jax.scipy.special.ndtr(moment).astype(after.dtype)) * STEP

    first = 0, start, jnp.asarray(TIMEOUT), jnp.zeros_like(start)
    return jax.lax.while_loop(lambda it: (it[2] == TIMEOUT) & (it[3] < limit), step, first)[2:]


def decide(deadline: float, key: jax.Array, params: Values, design: Values) -> dict[str, jax.Array]:
    """One decision. A lapse is either response, at any time up to the deadline."""
    walk_key, lapse_key = jax.random.split(key)
    separation, (lapsed, side, moment) = params["boundary"], jax.random.uniform(lapse_key, (3,))
    response, time = walk(walk_key, params["drift"] * separation, params["bias"], deadline / separation**2)
    rt, lapsed = params["non_decision"] + time * separation**2, lapsed < params["lapse"]
    response = jnp.where(lapsed, side < 0.5, jnp.where(rt < deadline, response, TIMEOUT))
    return {"response": response, "rt": jnp.where(lapsed, moment * deadline, jnp.minimum(rt, deadline))}


def log_density(time: jax.Array, drift: jax.Array, start: jax.Array) -> jax.Array:
    """The log density of reaching the lower boundary at this time. Each series is divided by its largest term."""
    early, late = jnp.minimum(time, SWITCH), jnp.maximum(time, SWITCH)
    images, modes = start + 2 * jnp.arange(-2, 3), jnp.pi * jnp.arange(1, 6)
    small = jnp.log((images * jnp.exp((start**2 - images**2) / (2 * early))).sum())
    small -= start**2 / (2 * early) + jnp.log(2 * jnp.pi * early**3) / 2
    large = jnp.log((modes * jnp.sin(modes * start) * jnp.exp((jnp.pi**2 - modes**2) * late / 2)).sum())
    large -= jnp.pi**2 * late / 2
    return jnp.where(time < SWITCH, small, large) - drift * start - drift**2 * time / 2


def still_to_come(time: jax.Array, drift: jax.Array, start: jax.Array) -> jax.Array:
    """The chance of reaching the lower boundary after this time."""
    modes = jnp.pi * jnp.arange(1, 33)
    rates = (drift**2 + modes**2) / 2
    return (modes * jnp.sin(modes * start) * jnp.exp(-drift * start - rates * time) / rates).sum()


def log_likelihood(deadline: float, outcome: Values, params: Values, design: Values) -> jax.Array:
    """The log density of a response and its time, or the log chance of a time-out."""
    separation, bias, upper = params["boundary"], params["bias"], outcome["response"] == UPPER
    drift, time = params["drift"] * separation, (outcome["rt"] - params["non_decision"]) / separation**2
    density = log_density(jnp.maximum(time, 1e-9), jnp.where(upper, -drift, drift), jnp.where(upper, 1 - bias, bias))
    attentive = jnp.log1p(-params["lapse"])
    answered = jnp.logaddexp(attentive + density - 2 * jnp.log(separation), jnp.log(params["lapse"] / (2 * deadline)))
    left = (deadline - params["non_decision"]) / separation**2
    undecided = still_to_come(jnp.maximum(left, 0), drift, bias) + still_to_come(jnp.maximum(left, 0), -drift, 1 - bias)
    timed_out = attentive + jnp.log(jnp.where(left > 0, jnp.clip(undecided, 1e-30, 1), 1))
    return jnp.where(outcome["response"] == TIMEOUT, timed_out, answered)


def diffusion(deadline: float = 10.0) -> cogfit.Model:
    """Gathering noisy evidence until it reaches one of two boundaries.

    Args:
        deadline: the seconds after which a trial times out, at least 0.5.
    """
    if not deadline >= 0.5:
        raise cogfit.ModelError(f"deadline is in seconds, and must be at least 0.5, not {deadline!r}.")
    return cogfit.Model(
        partial(decide, deadline),
        priors={
            "drift": dist.Normal(0.0, 2.0),
            "boundary": dist.Uniform(0.4, 4.0),
            "non_decision": dist.Uniform(0.05, min(1.0, 0.8 * deadline)),
            "bias": dist.Beta(5.0, 5.0),
            "lapse": dist.Beta(1.0, 30.0),
        },
        units={"non_decision": "s"},
        outcomes={"response": cogfit.Choice(["lower", "upper", "timeout"]), "rt": cogfit.Real(0, deadline, unit="s")},
        log_likelihood=partial(log_likelihood, deadline),
        name="diffusion",
    )
