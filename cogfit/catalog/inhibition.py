"""The stop-signal race (Logan and Cowan, 1984), with ex-Gaussian runners and trigger failures (Matzke et al., 2017)."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpyro.distributions as dist
import pandas as pd
from jax.scipy.special import erfc, erfinv

import cogfit
from cogfit.catalog import deadlines
from cogfit.catalog.timing import LAPSE_WINDOW

Values = Mapping[str, Any]
SOONEST, RAREST = 0.001, 1e-30
FAR = 10.0
"""So many SDs out, the normal tail is its asymptotic series to seven digits."""


class ExGaussian(NamedTuple):
    """A normal time plus an exponential one, whose mean is `tail`."""

    centre: Any
    sd: Any
    tail: Any

    def sample(self, draws: jax.Array) -> jax.Array:
        """Return a random time, from two uniform numbers."""
        return self.centre + self.sd * 2**0.5 * erfinv(2 * draws[0] - 1) - self.tail * jnp.log(draws[1])

    def density(self, time: Any) -> jax.Array:
        """Return the density of this time."""
        z, ratio = (time - self.centre) / self.sd, self.sd / self.tail
        near, far = jnp.minimum(ratio - z, FAR), 1 / jnp.maximum(ratio - z, FAR)
        series = far * (1 - far**2 * (1 - 3 * far**2 * (1 - 5 * far**2 * (1 - 7 * far**2)))) / (2 * jnp.pi) ** 0.5
        exponent = jnp.where(near < FAR, ratio * (ratio / 2 - z), -(z**2) / 2)
        return jnp.exp(exponent) * jnp.where(near < FAR, erfc(near / 2**0.5) / 2, series) / self.tail

    def later_than(self, time: Any) -> jax.Array:
        """Return the chance of a time after this one."""
        return erfc((time - self.centre) / (self.sd * 2**0.5)) / 2 + self.tail * self.density(time)

    def beats(self, other: "ExGaussian") -> jax.Array:
        """Return the chance of finishing first. A difference of two exponentials is either one, with its sign."""
        lead, sd = other.centre - self.centre, jnp.hypot(self.sd, other.sd)
        if_other_lags = ExGaussian(lead, sd, other.tail).later_than(0.0)
        if_own_lags = 1 - ExGaussian(-lead, sd, self.tail).later_than(0.0)
        return (other.tail * if_other_lags + self.tail * if_own_lags) / (self.tail + other.tail)


def runners(params: Values, design: Values) -> tuple[ExGaussian, ExGaussian]:
    """When going finishes, and when stopping does, both from the go stimulus."""
    go = ExGaussian(params["go_centre"], params["go_sd"], params["go_tail"])
    stop_centre = design["delay"] + params["stop_time"] - params["stop_tail"]
    return go, ExGaussian(stop_centre, params["stop_sd"], params["stop_tail"])


def race(key: jax.Array, params: Values, design: Values) -> Values:
    """There is a press unless going never starts, or stopping starts and wins. A lapse is always a press."""
    draws = jax.random.uniform(key, (8,), jnp.float32, minval=2**-24)
    go, stop = runners(params, design)
    go_time, stop_time = go.sample(draws[:2]), stop.sample(draws[2:4])
    trigger, attention, lapse, moment = draws[4:]
    stopped = (design["stop"] == 1) & (trigger >= params["trigger_failure"]) & (stop_time < go_time)
    lapsed = lapse < params["lapse"]
    rt = jnp.where(lapsed, moment * design.get("lapse_window", LAPSE_WINDOW), go_time)
    return {"pressed": lapsed | ((attention >= params["omission"]) & ~stopped), "rt": jnp.maximum(rt, SOONEST)}


def log_likelihood(outcome: Values, params: Values, design: Values) -> jax.Array:
    """The log density of a press at its time, or the log chance of no press."""
    go, stop = runners(params, design)
    triggered, going = design["stop"] * (1 - params["trigger_failure"]), 1 - params["omission"]
    press = going * go.density(outcome["rt"]) * (1 - triggered + triggered * stop.later_than(outcome["rt"]))
    no_press = params["omission"] + going * triggered * stop.beats(go)
    window = design.get("lapse_window", LAPSE_WINDOW)
    lapsing = params["lapse"] * (outcome["rt"] <= window) / window
    attentive = (1 - params["lapse"]) * jnp.where(outcome["pressed"] == 1, press, no_press)
    return jnp.log(jnp.maximum(attentive + outcome["pressed"] * lapsing, RAREST))


def complete(trials: pd.DataFrame) -> dict[str, Any]:
    """The time up to which each person's lapses fall."""
    if "rt" in trials and "pressed" in trials and (zeros := ((trials["rt"] <= 0) & (trials["pressed"] == 1)).sum()):
        marker = trials["rt"].min()
        raise cogfit.DataError(
            f"rt is {marker:g} or 0 on {zeros:,} of the presses. If that marks a trial with no press, add --map "
            f"rt:{marker:g}= (maps=), with the value as the file writes it."
        )
    return deadlines.lapse_windows(trials)


def stop_signal() -> cogfit.Model:
    """A race between going and stopping, which gives the time that a person needs to cancel a response.

    Returns:
        The `Model`. Its `describe()` lists its parameters, priors, designs and outcomes.
    """
    times = {
        "go_centre": dist.LogNormal(-0.8, 0.35),
        "go_sd": dist.LogNormal(-2.9, 0.5),
        "go_tail": dist.LogNormal(-2.5, 0.6),
        "stop_time": dist.LogNormal(-1.45, 0.4),
        "stop_sd": dist.LogNormal(-3.4, 0.5),
        "stop_tail": dist.LogNormal(-3.2, 0.6),
    }
    failures = {
        "trigger_failure": dist.Beta(1.0, 12.0),
        "omission": dist.Beta(1.0, 30.0),
        "lapse": dist.Beta(1.0, 100.0),
    }
    return cogfit.Model(
        race,
        priors=times | failures,
        units=dict.fromkeys(times, "s"),
        designs={"stop": cogfit.Binary(probability=0.3), "delay": cogfit.Real(0, 0.6, unit="s")},
        outcomes={"pressed": cogfit.Binary(), "rt": cogfit.Real(0, unit="s")},
        absent={"rt": {"pressed": 0}, "delay": {"stop": 0}},
        log_likelihood=log_likelihood,
        from_data=cogfit.FromData(complete=complete),
        name="stop-signal",
    )
