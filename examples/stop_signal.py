"""A race between going and stopping (Logan and Cowan, 1984). A stopped trial has no time, and a go trial no delay.

From the command line: cogfit fit examples/stop_signal.py:model DATA.csv --out results
"""

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
from jax.scipy.stats import norm

import cogfit

NODES, WEIGHTS = np.polynomial.hermite_e.hermegauss(24)


def race(key, params, design):
    """The key is pressed unless the person misses the trial, or the stop process finishes first."""
    timing, attention = jax.random.split(key)
    go_noise, stop_noise = jax.random.normal(timing, (2,))
    go_time = params["go_time"] * jnp.exp(params["go_spread"] * go_noise)
    stop_time = design["delay"] + params["stop_time"] + params["stop_sd"] * stop_noise
    stopped = (design["stop"] == 1) & (stop_time < go_time)
    return {"pressed": ~stopped & ~jax.random.bernoulli(attention, params["omission"]), "rt": go_time}


def log_likelihood(outcome, params, design):
    """The log density of a press at its time, or the log chance of no press."""
    stop_mean = design["delay"] + params["stop_time"]
    go = dist.LogNormal(jnp.log(params["go_time"]), params["go_spread"])
    unstopped = design["stop"] * norm.logsf(outcome["rt"], stop_mean, params["stop_sd"])
    press = jnp.log1p(-params["omission"]) + go.log_prob(outcome["rt"]) + unstopped

    stop_times = jnp.maximum(stop_mean + params["stop_sd"] * NODES, 1e-6)
    stopping = design["stop"] * ((1 - go.cdf(stop_times)) * WEIGHTS).sum() / WEIGHTS.sum()
    no_press = jnp.log(params["omission"] + (1 - params["omission"]) * stopping)
    return jnp.where(outcome["pressed"] == 1, press, no_press)


model = cogfit.Model(
    race,
    priors={
        "go_time": dist.LogNormal(-0.7, 0.5),
        "go_spread": dist.LogNormal(-1.5, 0.5),
        "stop_time": dist.Uniform(0.05, 0.7),
        "stop_sd": dist.LogNormal(-2.8, 0.5),
        "omission": dist.Beta(1, 30),
    },
    units={"go_time": "s", "stop_time": "s", "stop_sd": "s"},
    designs={"stop": cogfit.Binary(probability=0.3), "delay": cogfit.Real(0, 0.6, unit="s")},
    outcomes={"pressed": cogfit.Binary(), "rt": cogfit.Real(0, unit="s")},
    absent={"rt": {"pressed": 0}, "delay": {"stop": 0}},
    log_likelihood=log_likelihood,
)

if __name__ == "__main__":
    truth = {"go_time": 0.5, "go_spread": 0.2, "stop_time": 0.25, "stop_sd": 0.05, "omission": 0.02}
    trials = model.simulate(truth, trials=600)
    fit = cogfit.fit(model, trials[["stop", "delay", "rt"]])
    print(trials.head(), fit, sep="\n")
