"""The diffusion model for conflict tasks (Ulrich, Schröter, Leuthold and Birngruber, 2015).

It has no closed-form likelihood. Time is in milliseconds, as in the paper.
"""

from collections.abc import Mapping
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
import pandas as pd

import cogfit
from cogfit import parts
from cogfit.catalog import accuracy, deadlines

Values = Mapping[str, Any]
NOISE, LONGEST, STEPS = 4.0, 3000.0, 48
OVERSHOOT = 0.5826 * NOISE
"""The published model looks at its bounds once a millisecond. A continuous process that is watched all the time
behaves alike if its bounds are further out by this much (Siegmund, 1979)."""
FIRST_STEPS = np.arange(1.0, 5.0)


def pulse(params: Values, time: jax.Array | np.ndarray) -> jax.Array:
    """The automatic activation: it rises to `amplitude`, after (shape - 1) time constants, and dies away."""
    power, scaled = params["shape"] - 1, time / params["time_constant"]
    return params["amplitude"] * jnp.exp(power * (1 + jnp.log(scaled / power)) - scaled)


def activation(params: Values, time: jax.Array) -> jax.Array:
    """The sum of the pulse's slopes at each millisecond so far, which is what the published steps add up.

    After the first few milliseconds, in which the pulse may be very steep, that sum is an integral.
    """
    slopes = pulse(params, FIRST_STEPS) * ((params["shape"] - 1) / FIRST_STEPS - 1 / params["time_constant"])
    summed = slopes.sum() + pulse(params, time + 0.5) - pulse(params, FIRST_STEPS[-1] + 0.5)
    return jnp.where(time > 0, summed, 0)


def respond(longest: float, key: jax.Array, params: Values, design: Values) -> Values:
    """One trial. The automatic activation is taken from both bounds, which is the same as adding it to the evidence."""
    own_key, path_key = jax.random.split(key)
    radius, angle, residual = jax.random.uniform(own_key, (3,), jnp.float32, minval=2**-24)
    # This is twice a symmetric Beta draw, less 1 (Ulrich, 1984), with no rejection loop.
    start = jnp.sqrt(1 - radius ** (2 / (2 * params["start_shape"] - 1))) * jnp.cos(2 * jnp.pi * angle)
    non_decision = params["non_decision"] + params["non_decision_sd"] * jax.scipy.special.ndtri(residual)

    def bounds(time: jax.Array) -> tuple[jax.Array, jax.Array]:
        automatic = (2 * design["compatible"] - 1) * activation(params, time)
        return -params["bound"] - OVERSHOOT - automatic, params["bound"] + OVERSHOOT - automatic

    decision = parts.Stepper(
        params["drift"],
        bounds,
        non_decision,
        start=params["bound"] * start,
        noise=NOISE,
        steps=STEPS,
        deadline=longest,
        lapse=params["lapse"],
        lapse_window=design.get("lapse_window", longest),
    )
    choice, rt = decision.sample(path_key)
    return {"correct": choice == 1, "rt": jnp.maximum(rt, 1.0)}


def infer(longest: float | None, trials: pd.DataFrame, others: list[str]) -> dict[str, Any]:
    """A later end for a trial, if some times are slower than the default one."""
    slowest = trials["rt"].max() if "rt" in trials else 0.0
    return {"longest": float(1000 * np.ceil(slowest / 1000))} if longest is None and slowest > LONGEST else {}


def complete(trials: pd.DataFrame) -> dict[str, Any]:
    """Whether each answer was correct, where the table records errors, and the time up to which lapses fall."""
    found = {"correct": accuracy.correct(trials)} if "error" in trials and "correct" not in trials else {}
    return found | deadlines.lapse_windows(trials)


def conflict_diffusion(longest: float | None = None) -> cogfit.Model:
    """Deciding by diffusion while a distractor's brief pulse helps or hinders, as in flanker, Simon and Stroop tasks.

    Args:
        longest: the milliseconds after which a trial ends as an error, by default 3,000 or the data's slowest.

    Returns:
        The `Model`. Its `describe()` lists its parameters, priors, designs and outcomes.
    """
    if not (longest is None or longest >= 500):
        raise cogfit.ModelError(f"longest is in milliseconds, and must be at least 500, not {longest!r}.")
    limit = LONGEST if longest is None else float(longest)
    return cogfit.Model(
        partial(respond, limit),
        priors={
            "amplitude": dist.Uniform(0.0, 40.0),
            "time_constant": dist.LogUniform(15.0, 400.0),
            "shape": dist.Uniform(1.2, 3.0),
            "drift": dist.Uniform(0.1, 1.2),
            "bound": dist.Uniform(25.0, 130.0),
            "start_shape": dist.Uniform(1.5, 4.0),
            "non_decision": dist.Uniform(200.0, 600.0),
            "non_decision_sd": dist.Uniform(5.0, 80.0),
            "lapse": dist.Beta(1.0, 30.0),
        },
        units={"time_constant": "ms", "drift": "per ms", "non_decision": "ms", "non_decision_sd": "ms"},
        designs={"compatible": cogfit.Binary()},
        outcomes={"correct": cogfit.Binary(), "rt": cogfit.Real(0, limit, unit="ms")},
        from_data=cogfit.FromData(
            options={"longest": longest},
            remake=conflict_diffusion,
            infer=partial(infer, longest),
            complete=complete,
            columns={"error": accuracy.COLUMNS["error"]},
        ),
        name="conflict-diffusion",
    )
