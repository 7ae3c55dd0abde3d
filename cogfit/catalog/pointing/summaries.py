"""What `Bolfi` and `SmcAbc` compare. Errors are taken relative to their cause, so that any designs can be pooled.

Every fit is also checked against them, so some are there to catch a person whom the model cannot be.
"""

import jax.numpy as jnp

from cogfit.catalog.pointing.task import MOST_SUBMOVEMENTS, SACCADE_SLOPE, TIME_NOISE, Values

SLACK = 0.05
"""A landing this near the target's edge, in widths, may have been recorded on either side of it."""


def mouse_summaries(timing: Values | None, outcomes: Values, designs: Values) -> Values | None:
    """The times and last landing points. Data that lack either get the default summaries.

    `timing` has the intercept and slope, if they are fixed.
    """
    if not {"time", "along", "across"} <= set(outcomes):
        return None
    found = _trends("log_time", jnp.log(outcomes["time"]), designs)
    # A first submovement that hits shows the noise. Its error is cut at the target's edge.
    room = jnp.minimum(designs["width"] / designs["distance"], 0.5) ** 2
    for name in ("along", "across"):
        found[f"{name}_scatter"] = jnp.log(_mean((outcomes[name] / designs["distance"]) ** 2, room) + 1e-6)
    found["undershoot"] = _mean(-outcomes["along"] / designs["distance"], room)
    found["misses"] = (jnp.hypot(outcomes["along"], outcomes["across"]) > (0.5 + SLACK) * designs["width"]).mean()
    if timing:
        # A slower hand would otherwise pass for a noisier one. Its times are too long for one move and short for two.
        way = jnp.hypot(designs["distance"] + outcomes["along"], outcomes["across"])
        one, two = (jnp.log(outcomes["time"] / (n * timing["intercept"] + timing["slope"] * way)) for n in (1, 2))
        neither = (abs(one) > 2.5 * TIME_NOISE) & (two < -2 * TIME_NOISE)
        found["times_unlike_the_intercept_and_slope"] = neither.mean()
    return found


def gaze_summaries(may_miss: bool, outcomes: Values, designs: Values) -> Values | None:
    """Each saccade's error along and across its way to the target, as a share of that way, and each latency."""
    if not {"fixation_along", "fixation_across", "fixation_time"} <= set(outcomes):
        return None
    after = outcomes["fixation_along"] + 1j * outcomes["fixation_across"]
    before = jnp.concatenate([-designs["distance"][:, None], after[:, :-1]], axis=1)
    real, amplitude = jnp.arange(MOST_SUBMOVEMENTS) < outcomes["submovements"][:, None], abs(after - before)
    # Having seen nothing new, the person stays about where they are.
    aimed = real & (amplitude > 0.4 * abs(before))
    errors = -after / jnp.where(aimed & (before != 0), before, 1.0)
    latency = outcomes["fixation_time"] - SACCADE_SLOPE * amplitude
    found = {
        "along_scatter": jnp.log(_mean(abs(errors.real), aimed) + 1e-4),
        "across_scatter": jnp.log(_mean(abs(errors.imag), aimed) + 1e-4),
        "undershoot": _mean(-errors.real, aimed),
        "latency": _mean(latency, real),
    }
    found |= _trends("log_submovements", jnp.log(outcomes["submovements"]), designs)
    edge = abs(after) / designs["width"][:, None] - 0.5
    last = jnp.arange(1, MOST_SUBMOVEMENTS + 1) == outcomes["submovements"][:, None]
    inside, outside = real & (edge < -SLACK), real & (edge > SLACK)
    if not may_miss:
        found["fixations_after_landing_on_target"] = (inside & ~last).sum(axis=1).mean()
        found["misses"] = (outside & last)[:, :-1].sum(axis=1).mean()
    elif "hit" in outcomes:
        found["hits"] = outcomes["hit"].mean()
        found["hits_unlike_the_landing"] = (last & jnp.where(outcomes["hit"][:, None], outside, inside)).sum(1).mean()
    return found


def _trends(name: str, values: jnp.ndarray, designs: Values) -> dict[str, jnp.ndarray]:
    """The mean, the SD, and the covariance with Fitts's index of difficulty."""
    difficulty = jnp.log2(designs["distance"] / designs["width"] + 1)
    return {
        f"{name}_mean": values.mean(),
        f"{name}_sd": values.std(),
        f"{name}_by_difficulty": (values * (difficulty - difficulty.mean())).mean(),
    }


def _mean(values: jnp.ndarray, weights: jnp.ndarray) -> jnp.ndarray:
    return (values * weights).sum() / jnp.maximum(weights.sum(), 1e-12)
