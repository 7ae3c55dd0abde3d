"""What `Bolfi` and `SmcAbc` compare. Errors are taken relative to their cause, so that any designs can be pooled."""

import jax.numpy as jnp

from cogfit.catalog.pointing.task import MOST_SUBMOVEMENTS, SACCADE_SLOPE, Values


def mouse_summaries(outcomes: Values, designs: Values) -> Values | None:
    """The times and last landing points. Data that lack either get the default summaries."""
    if not {"time", "along", "across"} <= set(outcomes):
        return None
    found = _trends("log_time", jnp.log(outcomes["time"]), designs)
    # A first submovement that hits shows the noise. Its error is cut at the target's edge.
    room = jnp.minimum(designs["width"] / designs["distance"], 0.5) ** 2
    for name in ("along", "across"):
        found[f"{name}_scatter"] = jnp.log(_mean((outcomes[name] / designs["distance"]) ** 2, room) + 1e-6)
    found["undershoot"] = _mean(-outcomes["along"] / designs["distance"], room)
    return found


def gaze_summaries(outcomes: Values, designs: Values) -> Values | None:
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
    return found | ({"hits": outcomes["hit"].mean()} if "hit" in outcomes else {})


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
