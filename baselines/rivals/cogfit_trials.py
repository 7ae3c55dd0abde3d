"""`Greedy` on a four-parameter psychometric function, on default settings: `OUT.json`."""

import sys
from typing import Any

import numpyro
import numpyro.distributions as dist
import observers
from jax.scipy.special import erf

import cogfit


def trial(params: Any, design: Any) -> None:
    """One yes or no."""
    rise = (1 + erf((design["level"] - params["mean"]) / params["sd"] / 2**0.5)) / 2
    guess, lapse = params["lower_asymptote"], params["lapse_rate"]
    numpyro.sample("yes", dist.Bernoulli(guess + (1 - guess - lapse) * rise))


model = cogfit.Model.from_numpyro(
    trial,
    priors={name: dist.Uniform(low, high) for name, (low, high) in observers.RANGES.items()},
    designs={"level": cogfit.Real(0, 1)},
    outcomes={"yes": cogfit.Binary()},
)
policy = cogfit.train(model, cogfit.Greedy(), trials=observers.TRIALS)


def start(observer: int) -> observers.Session:
    """Return a new observer's session."""
    experiment = cogfit.Experiment(policy, seed=observer)
    return lambda: experiment.ask()["level"], lambda level, answer: experiment.tell({"yes": answer})


observers.run(start, sys.argv[1])
