"""Fits that cost next to nothing, since their posteriors are known, for the tests of what a fit gives."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
import pandas as pd

import cogfit
from tests import toys


@dataclass(frozen=True)
class Known:
    """`posterior` takes a problem, and gives the mean and covariance of a normal posterior."""

    posterior: Callable
    draws: int = 400
    chains: int = 1
    likelihood: bool = False

    def fit(self, model, data, run):
        return cogfit.fit_each(self, model, data, run, self.infer, likelihood=self.likelihood)

    def infer(self, problem):
        values = problem.rng.multivariate_normal(*self.posterior(problem), self.draws)
        return cogfit.Posterior(dict(zip(problem.model.priors, values.T, strict=True)), self.chains)


def of_line(problem):
    return toys.line_posterior(problem.dataset.schedule.designs["x"], problem.dataset.outcomes["y"])


def near(*means, sd=0.02):
    return lambda problem: (means, sd**2 * np.eye(len(means)))


def line_study(people, trials, noise=0.5, bend=0.0, seed=0):
    """Simulated people for `toys.line`, which is right if the noise is 0.5 and there is no bend."""
    rng = np.random.default_rng(seed)
    a, b = rng.standard_normal((2, people, 1))
    x = rng.uniform(-1, 1, (people, trials))
    y = a + b * x + bend * x**2 + noise * rng.standard_normal(x.shape)
    return pd.DataFrame({"participant": np.repeat(np.arange(people) + 1, trials), "x": x.ravel(), "y": y.ravel()})


def fit(model, table, method, **options):
    return toys.fit(model, table, method, checkpoint=False, **options)


@cache
def conflict(conditions=("same", "opposite")):
    """A user's own model of a choice and its time. The second condition is slower, and errors are faster."""

    def parts(params, design, right):
        chance = jax.nn.sigmoid(params["skill"] - design["flanker"])
        return dist.Bernoulli(chance), dist.LogNormal(params["pace"] + 0.2 * design["flanker"] + 0.2 * right, 0.3)

    def simulate(key, params, design):
        first, second = jax.random.split(key)
        right = parts(params, design, 0)[0].sample(first)
        return {"correct": right, "wait": parts(params, design, right)[1].sample(second)}

    def log_likelihood(outcome, params, design):
        choice, wait = parts(params, design, outcome["correct"])
        return choice.log_prob(jnp.asarray(outcome["correct"])) + wait.log_prob(outcome["wait"])

    return cogfit.Model(
        simulate,
        priors={"skill": dist.Normal(1.0, 1.0), "pace": dist.Normal(0.0, 1.0)},
        designs={"flanker": cogfit.Choice(conditions)},
        outcomes={"correct": cogfit.Binary(), "wait": cogfit.Real(0, unit="s")},
        log_likelihood=log_likelihood,
    )


@cache
def conflict_table():
    return conflict().simulate({"skill": 1.5, "pace": -0.7}, trials=128, participants=3)


@cache
def conflict_fit():
    return fit(conflict(), conflict_table(), Known(near(1.5, -0.7), chains=4, likelihood=True))
