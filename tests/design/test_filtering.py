import jax
import numpy as np
import numpyro.distributions as dist
import pandas as pd
import pytest

import cogfit
from cogfit.design.filtering import ParticleFilter
from cogfit.model.symmetry import Symmetry
from cogfit.simulation.stepping import History
from tests import toys


def history(designs, outcomes, seen):
    narrow = {"f": np.float32, "i": np.int32}
    codes = jax.tree.map(lambda it: it.astype(narrow[it.dtype.kind]), (designs, outcomes))
    return History(*codes, np.asarray(seen))


def test_a_long_session_does_not_collapse_the_particles():
    table = toys.line().simulate({"a": 2.5, "b": -1.0}, trials=150, seed=0)
    trials = history({"x": table["x"].to_numpy()}, {"y": table["y"].to_numpy()}, [True] * 150)
    draws, _ = ParticleFilter(toys.line(), 150).posterior(trials, 0)
    mean, covariance = toys.line_posterior(table["x"], table["y"])
    for index, name in enumerate("ab"):
        toys.assert_close(draws[name], mean[index], covariance[index, index] ** 0.5, effective=500)


def test_a_learners_state_resets_by_block_and_passes_over_a_lost_trial():
    table = toys.learner().simulate({"rate": 0.4}, designs=pd.DataFrame({"block": np.repeat([1, 2, 3], 12)}), seed=1)
    seen = ~np.isin(np.arange(36), [5, 12])
    trials = history({"block": table["block"].to_numpy()}, {n: table[n].to_numpy() for n in ("choice", "reward")}, seen)
    draws, _ = ParticleFilter(toys.learner(), 36).posterior(trials, 0)
    rates = np.linspace(0.0005, 0.9995, 1000)
    scores = toys.learner_scores(table.assign(choice=table["choice"].where(seen)), rates)
    toys.assert_close(draws["rate"], *toys.moments(rates, scores.sum(axis=0)), effective=500)


def two_bumps(exchangeable):
    return toys.gaussian(
        lambda params, design: (
            jax.numpy.exp(-((params["at"] - design["x"]) ** 2)) * np.array([1, exchangeable])
        ).sum(),
        lambda design: 0.1,
        priors={"at": dist.Normal(0.0, 1.0).expand([2])},
        designs={"x": cogfit.Real(-3, 3)},
        exchangeable=["at"],
    )


def test_a_declared_symmetry_keeps_the_posterior_right_and_a_false_one_is_refused():
    model = two_bumps(1)
    table = model.simulate({"at": [0.5, -0.2]}, trials=8, seed=0)
    trials = history({"x": table["x"].to_numpy()}, {"y": table["y"].to_numpy()}, [True] * 8)
    draws = ParticleFilter(model, 8).posterior(trials, 0)[0]["at"]
    grid = np.stack(np.meshgrid(*[np.linspace(-4, 4, 400)] * 2), axis=-1).reshape(-1, 2)
    predicted = np.exp(-((grid[:, :, None] - table["x"].to_numpy()) ** 2)).sum(axis=1)
    log_density = -((predicted - table["y"].to_numpy()) ** 2).sum(axis=1) / 0.02 - (grid**2).sum(axis=1) / 2
    for view in (lambda it: it[:, 0], lambda it: it.max(axis=1)):
        toys.assert_close(view(draws), *toys.moments(view(grid), log_density), effective=400)
    with pytest.raises(cogfit.ModelError, match="declared exchangeable"):
        Symmetry.of(two_bumps(2))
