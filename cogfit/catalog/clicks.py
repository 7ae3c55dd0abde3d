"""A rational model of clicking on a target with a real hand, in pixels and milliseconds. Every constant is ours.

A more precise movement takes longer, by Fitts's law on its effective width. The person picks the precision at which the
time, plus the cost of the misses that they expect before a hit, is least. Tremor adds scatter that no care removes.
"""

from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
import pandas as pd
from jax.scipy.special import erf, logsumexp
from jax.scipy.stats import norm

import cogfit

ANALYST = Path(__file__).with_name("clicking-analyst.cogfit")
TARGETS = ("disc", "bar")
EFFECTIVE_WIDTH = 4.133
"""The effective width of Fitts's law, in SDs of the scatter: the square root of 2 pi e."""
NEWTON_STEPS = 6
PAUSE_SHIFT, PAUSE_NOISE = 0.8, 0.6
SLIP_SHIFT, SLIP_NOISE = -0.2, 0.5
"""What a pause or a slip adds to the mean of the log time, and the SD of what it adds."""
SLIP_SCATTER = 0.3
"""The SD that a slip adds to the click's position, as a share of the distance."""

# Without their bounds, someone who clicks at random would pass for a very noisy or careless person who aims.
PRIORS = {
    "intercept": dist.LogNormal(np.log(280.0), 0.7),
    "slope": dist.LogNormal(np.log(140.0), 0.5),
    "miss_cost": dist.LogUniform(0.15, 200.0),
    "tremor": dist.TruncatedNormal(2.5, 2.0, low=0.0, high=12.0),
    "undershoot": dist.Normal(0.1, 0.15),
    "across_ratio": dist.LogNormal(np.log(0.9), 0.25),
    "time_noise": dist.TruncatedNormal(0.15, 0.08, low=0.0, high=0.45),
    "pause": dist.Beta(1.0, 40.0),
    "slip": dist.Beta(1.0, 120.0),
}
# The widest target at the shortest distance ends 20 pixels from the start.
DESIGNS = {
    "distance": cogfit.Real(120, 1024, log=True, unit="px"),
    "width": cogfit.Real(8, 200, log=True, unit="px"),
}

Values = Mapping[str, Any]


class Click(NamedTuple):
    """The normal distributions of a click's log time and place, for an ordinary trial, a pause and a slip."""

    chance: jax.Array
    log_time: jax.Array
    log_time_sd: jax.Array
    along: jax.Array
    along_sd: jax.Array
    across_sd: jax.Array


def movement_time(scatter: jax.Array, params: Values, design: Values) -> jax.Array:
    """Return the median time in ms of a movement whose own scatter has this SD."""
    difficulty = jnp.log2(1 + design["distance"] / (EFFECTIVE_WIDTH * scatter))
    return params["intercept"] + params["slope"] * difficulty


def chosen_scatter(target: str, params: Values, design: Values) -> jax.Array:
    """Return the movement's SD that minimises `movement_time` + `miss_cost` times the odds of a miss.

    The person plans as if their clicks scattered evenly around the centre. There is one minimum, where the time that
    a little more scatter saves equals the cost that it adds.
    """
    radius, cost = design["width"] / 2, 1000 * params["miss_cost"]
    slope = params["slope"] / np.log(2)

    def log_cost_over_saving(log_scatter: jax.Array) -> jax.Array:
        scatter = jnp.exp(log_scatter)
        variance = scatter**2 + params["tremor"] ** 2
        room = radius**2 / (2 * variance)
        if target == "disc":
            hit, growth = -jnp.expm1(-room), 2 * room
        else:
            hit, growth = erf(jnp.sqrt(room)), 2 * jnp.sqrt(room / np.pi)
        # The chance of a miss grows by growth * exp(-room) for each unit of the log of the total SD.
        added = cost * growth / hit**2 * scatter**2 / variance
        saved = slope * design["distance"] / (design["distance"] + EFFECTIVE_WIDTH * scatter)
        return jnp.log(added / saved) - room

    def newton_step(log_scatter: jax.Array) -> jax.Array:
        value, gradient = jax.jvp(log_cost_over_saving, (log_scatter,), (jnp.ones_like(log_scatter),))
        return log_scatter - jnp.clip(value / jax.lax.stop_gradient(gradient), -1.0, 1.0)

    with_no_tremor = jnp.log(radius) - jnp.log(2.5 * jnp.log(3 + 4 * cost / slope)) / 2
    start = with_no_tremor + 0.0 * params["tremor"] * design["distance"]
    root = jax.lax.fori_loop(0, NEWTON_STEPS - 1, lambda _, guess: newton_step(guess), start)
    # One step from the root has the root's own derivatives, so gradients need not go through the loop.
    return jnp.exp(newton_step(jax.lax.stop_gradient(root)))


def planned_click(target: str, params: Values, design: Values) -> Click:
    """Return the distribution of this person's click on this target."""
    scatter = chosen_scatter(target, params, design)
    along_sd = jnp.hypot(scatter, params["tremor"])
    astray = SLIP_SCATTER * design["distance"] * jnp.array([0.0, 0.0, 1.0])
    # Stopping short saves the most where the target is a large part of the way.
    short_by = design["width"] * jnp.sqrt(design["width"] / (design["distance"] + design["width"]))
    paused = (1 - params["slip"]) * params["pause"]
    return Click(
        chance=jnp.stack([1 - params["slip"] - paused, paused, params["slip"]]),
        log_time=jnp.log(movement_time(scatter, params, design)) + jnp.array([0.0, PAUSE_SHIFT, SLIP_SHIFT]),
        log_time_sd=jnp.sqrt(params["time_noise"] ** 2 + jnp.array([0.0, PAUSE_NOISE, SLIP_NOISE]) ** 2),
        along=-params["undershoot"] * short_by,
        along_sd=jnp.sqrt(along_sd**2 + astray**2),
        across_sd=jnp.sqrt((params["across_ratio"] * along_sd) ** 2 + astray**2),
    )


def simulate(target: str, key: jax.Array, params: Values, design: Values) -> dict[str, jax.Array]:
    """Return one click. On a bar, only its place along the movement counts, and `across` is 0."""
    click = planned_click(target, params, design)
    kind_key, noise_key = jax.random.split(key)
    kind = (jax.random.uniform(kind_key) > jnp.cumsum(click.chance)[:-1]).sum()
    normals = jax.random.normal(noise_key, (3,), jnp.float32)
    return {
        "time": jnp.exp(click.log_time[kind] + click.log_time_sd[kind] * normals[0]),
        "along": click.along + click.along_sd[kind] * normals[1],
        "across": click.across_sd[kind] * normals[2] * (target == "disc"),
    }


def log_likelihood(target: str, outcome: Values, params: Values, design: Values) -> jax.Array:
    """Return the log density of one click."""
    click, log_time = planned_click(target, params, design), jnp.log(outcome["time"])
    densities = norm.logpdf(log_time, click.log_time, click.log_time_sd) - log_time
    densities += norm.logpdf(outcome["along"], click.along, click.along_sd)
    if target == "disc":
        densities += norm.logpdf(outcome["across"], 0.0, click.across_sd)
    return jnp.where(outcome["time"] > 0, logsumexp(densities + jnp.log(click.chance)), -jnp.inf)


def latents(outcome: Values, params: Values, design: Values) -> dict[str, jax.Array]:
    """Return whether the click is inside its target."""
    return {"hit": jnp.hypot(outcome["along"], outcome["across"]) < design["width"] / 2}


def summaries(outcomes: Values, designs: Values) -> dict[str, jax.Array] | None:
    """Return what a fit is checked against. Data that lack an outcome get the default summaries.

    Errors are taken as shares of the width, and on scales that one slip cannot dominate.
    """
    if not {"time", "along", "across"} <= set(outcomes):
        return None
    width, log_time = designs["width"], jnp.log(outcomes["time"])
    difficulty = jnp.log2(1 + designs["distance"] / width)
    error = jnp.hypot(outcomes["along"], outcomes["across"]) / width
    log_error = jnp.log(error + 0.05)
    around_the_line = _residuals(log_time, difficulty)
    return {
        "log_time_mean": log_time.mean(),
        "log_time_by_difficulty": _covariance(log_time, difficulty),
        "log_time_by_distance_at_one_difficulty": _covariance(around_the_line, jnp.log(designs["distance"])),
        "log_time_around_fitts_law": abs(around_the_line).mean(),
        "misses": (error >= 0.5).mean(),
        "log_error_mean": log_error.mean(),
        "log_error_by_width": _covariance(log_error, jnp.log(width)),
        "undershoot": -jnp.tanh(2 * outcomes["along"] / width).mean() / 2,
    }


def _covariance(first: jax.Array, second: jax.Array) -> jax.Array:
    return (first * (second - second.mean())).mean()


def _residuals(values: jax.Array, predictor: jax.Array) -> jax.Array:
    slope = _covariance(values, predictor) / (predictor.var() + 1e-9)
    return values - values.mean() - slope * (predictor - predictor.mean())


def _infer_target(given: str | None, trials: pd.DataFrame, others: list[str]) -> dict[str, str]:
    """The targets are bars if `across` was not recorded, or if it is often off a target that `along` is on."""
    if given is not None or "along" not in trials:
        return {}
    if "across" not in trials or (len(trials) > 1 and (trials["across"].dropna() == 0).all()):
        return {"target": "bar"}
    on_along, on_across = ((trials[name].abs() < trials["width"] / 2).mean() for name in ("along", "across"))
    return {"target": "bar"} if on_along > 0.8 and on_across < 0.6 and len(trials) >= 30 else {}


def _on_a_bar(trials: pd.DataFrame) -> dict[str, Any]:
    return {"across": 0 * trials["along"]} if "along" in trials else {}


def clicking(target: str | None = None) -> cogfit.Model:
    """Clicking on a target with a mouse, trackpad or finger, as quickly as the cost of a miss allows.

    Args:
        target: disc; or bar, for a one-dimensional task, in which `across` is ignored. By default it is a disc, unless
            the data show otherwise.

    Returns:
        The `Model`. Its `describe()` lists its parameters, priors, designs and outcomes.
    """
    if target not in (None, *TARGETS):
        raise cogfit.ModelError(f"target must be disc or bar, not {target!r}.")
    shape = target or "disc"
    return cogfit.Model(
        partial(simulate, shape),
        log_likelihood=partial(log_likelihood, shape),
        latents=latents,
        name="clicking",
        priors=PRIORS,
        units={"intercept": "ms", "slope": "ms per bit", "miss_cost": "s", "tremor": "px"},
        designs=DESIGNS,
        outcomes={"time": cogfit.Real(0, unit="ms"), "along": cogfit.Real(unit="px"), "across": cogfit.Real(unit="px")},
        summaries=summaries,
        from_data=cogfit.FromData(
            options={"target": target},
            remake=clicking,
            infer=partial(_infer_target, target),
            complete=_on_a_bar if shape == "bar" else None,
        ),
        policies={"analyst": ANALYST} if shape == "disc" else {},
    )
