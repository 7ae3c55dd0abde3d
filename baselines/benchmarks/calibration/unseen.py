"""The problems that were written after tuning was over. No method has been changed in the light of them."""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpyro.distributions as dist

import cogfit
from baselines.benchmarks.calibration.problems import Problem, Values, inputs, linear, problem, weights


def weibull(params: Values, design: Values) -> Any:
    seen = 1 - jnp.exp(-((design["contrast"] / params["threshold"]) ** params["slope"]))
    return dist.Bernoulli(params["guess"] + (1 - params["guess"] - params["lapse"]) * seen)


def counts(params: Values, design: Values) -> Any:
    rate = jnp.exp(params["level"] + linear(params, design) + params["both"] * design["x1"] * design["x2"])
    return dist.Poisson(rate)


def two_speeds(params: Values, design: Values) -> Any:
    shares = dist.Categorical(jnp.array([1 - params["slow"], params["slow"]]))
    return dist.MixtureSameFamily(shares, dist.Normal(params["fast"] + params["gap"] * jnp.arange(2), params["noise"]))


def three_options(params: Values, design: Values) -> Any:
    traits = jnp.array([1.0, *(design[f"x{index}"] for index in range(5))])
    return dist.Categorical(logits=jnp.append(0.0, params["w"] @ traits))


UNSEEN = {
    "weibull": problem(
        weibull,
        cogfit.Binary(),
        {"contrast": cogfit.Real(0.002, 1, log=True)},
        threshold=dist.LogUniform(0.01, 0.3),
        slope=dist.Uniform(1.0, 6.0),
        guess=dist.Uniform(0.0, 0.3),
        lapse=dist.Uniform(0.001, 0.1),
    ),
    "counts": problem(
        counts,
        cogfit.Integer(0, 10_000),
        inputs(3),
        level=dist.Normal(1.0, 0.7),
        w=weights(3, 0.5),
        both=dist.Normal(0.0, 0.5),
    ),
    "rhythm": problem(
        lambda params, design: dist.Normal(params["size"] * jnp.sin(params["frequency"] * design["x0"]), 1.0),
        cogfit.Real(),
        inputs(1),
        60,
        size=dist.Normal(0.0, 1.0),
        frequency=dist.Uniform(1.0, 20.0),
    ),
    "two-speeds": problem(
        two_speeds,
        cogfit.Real(),
        {},
        fast=dist.Normal(0.0, 1.0),
        gap=dist.Uniform(0.0, 4.0),
        slow=dist.Beta(2.0, 4.0),
        noise=dist.LogNormal(-0.7, 0.4),
    ),
    "insight": problem(
        lambda params, design: dist.Bernoulli(
            jax.nn.sigmoid(params["before"] + params["gain"] * (design["day"] >= params["when"]))
        ),
        cogfit.Binary(),
        {"day": cogfit.Integer(1, 20)},
        when=dist.DiscreteUniform(2, 19),
        before=dist.Normal(-0.5, 0.7),
        gain=dist.Uniform(0.5, 3.0),
    ),
    "three-options": problem(
        three_options, cogfit.Choice([0, 1, 2]), inputs(5), 400, w=dist.Normal(0.0, 1.0).expand([2, 6])
    ),
    "continuous-report": Problem(cogfit.catalog.continuous_report),
    "menu-search": Problem(cogfit.catalog.menu_search),
    "grid-31": Problem(partial(cogfit.catalog.grid_world, 31), 1000),
}
