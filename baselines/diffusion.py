"""A three-parameter diffusion model as a black box: the test problem for simulator-based fitting."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import numpyro.distributions as dist

import cogfit

# The density of the time that driftless noise takes to leave a unit interval from its middle.
TIMES = np.geomspace(0.004, 4.0, 600)
_ODD = np.arange(1, 80, 2)[:, None]
EXIT_DENSITY = (
    (2 * np.pi * _ODD * np.sin(_ODD * np.pi / 2) * np.exp(-((_ODD * np.pi) ** 2) * TIMES / 2)).sum(axis=0).clip(0)
)

Values = Mapping[str, Any]


def decide(rng: np.random.Generator, params: Values, designs: Values) -> dict[str, np.ndarray]:
    """Choices and times from an unbiased start, where the time does not depend on the choice."""
    trials, pull = len(designs["trial"]), params["drift"] * params["boundary"]
    density = EXIT_DENSITY * np.exp(-(pull**2) * TIMES / 2)
    cumulative = np.append(0, np.cumsum((density[1:] + density[:-1]) * np.diff(TIMES)))
    deciding = np.interp(rng.random(trials) * cumulative[-1], cumulative, TIMES) * params["boundary"] ** 2
    return {"correct": rng.random(trials) < 1 / (1 + np.exp(-pull)), "rt": deciding + params["delay"]}


def summaries(outcomes: Values, designs: Values) -> dict[str, float]:
    """Accuracy and three log quantiles of the response time."""
    fast, middle, slow = np.log(np.quantile(outcomes["rt"], [0.1, 0.5, 0.9]))
    return {"accuracy": outcomes["correct"].mean(), "fast": fast, "middle": middle, "slow": slow}


def diffusion(own_summaries: bool = True) -> cogfit.BlackBox:
    """The model, with the summaries above or with cogfit's default ones."""
    return cogfit.BlackBox(
        decide,
        priors={"drift": dist.Uniform(0.0, 3.0), "boundary": dist.Uniform(0.5, 2.5), "delay": dist.Uniform(0.1, 0.6)},
        outcomes={"correct": cogfit.Binary(), "rt": cogfit.Real(0, unit="s")},
        summaries=summaries if own_summaries else None,
        units={"delay": "s"},
        independent_trials=True,
        name="diffusion",
    )
