import jax
import numpy as np
import numpyro.distributions as dist
import pandas as pd
import pytest
from scipy import stats

import cogfit
from cogfit.design.particle_filter import ParticleFilter
from cogfit.inference import particles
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


def either_slope():
    """Which of two slopes is in use, each with its own prior. The other slope follows its prior."""
    return toys.gaussian(
        lambda params, design: params["slopes"][params["which"]] * design["x"],
        lambda design: 0.5,
        priors={"slopes": dist.Normal(np.array([0.0, 1.5]), np.array([1.0, 0.2])), "which": dist.Bernoulli(0.3)},
        designs={"x": cogfit.Real(-1, 1)},
    )


@pytest.mark.parametrize("sampler", [pytest.param("filter", marks=pytest.mark.slow), "numpy"])
def test_a_posterior_with_a_step_in_it_has_the_conjugate_shares_and_moments(sampler):
    rng, model = np.random.default_rng(0), either_slope()
    x = rng.uniform(-1, 1, 30)
    y = 1.1 * x + rng.normal(0, 0.5, 30)
    if sampler == "filter":
        draws, _ = ParticleFilter(model, 30).posterior(history({"x": x}, {"y": y}, [True] * 30), 0)
    else:

        def log_likelihood(points):
            params = model.priors.from_points(points)
            slope = np.take_along_axis(params["slopes"], params["which"][:, None], axis=1)
            return -((y - slope * x) ** 2).sum(axis=1) / 0.5

        draws = model.priors.from_points(particles.sample(model.priors, log_likelihood, rng, 1024, 4096).points)
    estimate, error = x @ y / (x @ x), 0.5 / np.sqrt(x @ x)
    evidence = np.array([0.7, 0.3]) * stats.norm.pdf(estimate, [0, 1.5], np.hypot([1, 0.2], error))
    share = evidence[1] / evidence.sum()
    assert 0.1 < share < 0.9 and abs(draws["which"].mean() - share) < 4 * np.sqrt(share * (1 - share) / 500)
    first = draws["slopes"][draws["which"] == 0]
    toys.assert_close(first[:, 0], estimate / (1 + error**2), error / np.hypot(1, error), effective=200)
    toys.assert_close(first[:, 1], 1.5, 0.2, effective=200)
