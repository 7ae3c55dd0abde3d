import os
import pickle
import subprocess
import sys

import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
import pytest
from hypothesis import given
from hypothesis.extra import numpy as hnp
from hypothesis.strategies import floats
from numpyro.distributions import transforms
from scipy import stats

import cogfit
from cogfit.model.priors import Priors, describe_prior, scalars

MIXED = Priors(
    {
        "z": dist.Beta(2.0, 5.0),
        "cut": dist.TruncatedNormal(300.0, 100.0, low=0.0, high=600.0),
        "rate": dist.Gamma(2.0, 3.0),
        "shares": dist.Dirichlet(jnp.array([1.0, 2.0, 3.0])),
        "pair": dist.MultivariateNormal(jnp.zeros(2), jnp.array([[1.0, 0.8], [0.8, 1.0]])),
        "a": dist.Uniform(-1.0, 0.0).expand([2]),
    }
)


@given(hnp.arrays(float, (3, MIXED.size), elements=floats(-5, 5)))
def test_every_point_is_inside_the_prior_and_maps_back(points):
    params = MIXED.from_points(points)
    assert list(params) == ["z", "cut", "rate", "shares", "pair", "a"]
    for name, values in params.items():
        low, high = MIXED.bounds(name)
        assert ((values > low) & (values < high)).all()
    np.testing.assert_allclose(params["shares"].sum(axis=1), 1)
    np.testing.assert_allclose(MIXED.to_points(params), points, atol=1e-5)


def test_draws_follow_the_prior():
    found = scalars(MIXED.sample(np.random.default_rng(0), 10_000))
    truths = {
        "z": stats.beta(2, 5),
        "cut": stats.truncnorm(-3, 3, 300, 100),
        "rate": stats.gamma(2, scale=1 / 3),
        "shares[2]": stats.beta(3, 3),
    }
    for name, truth in truths.items():
        assert stats.kstest(found[name], truth.cdf).pvalue > 0.001
    assert np.corrcoef(found["pair[0]"], found["pair[1]"])[0, 1] == pytest.approx(0.8, abs=4 * 0.36 / 100)


@pytest.mark.parametrize(
    ("prior", "mean"),
    [(dist.Beta(2.0, 5.0), 2 / 7), (dist.Gamma(2.0, 3.0), 2 / 3), (dist.LogUniform(1.0, 100.0), 99 / np.log(100))],
)
def test_the_density_of_points_integrates_to_the_prior(prior, mean):
    priors, grid = Priors({"x": prior}), np.linspace(-20, 20, 4001)
    density = np.exp(priors.log_density(grid[:, None]))
    assert np.trapezoid(density, grid) == pytest.approx(1, rel=1e-4)
    assert np.trapezoid(density * priors.from_points(grid[:, None])["x"], grid) == pytest.approx(mean, rel=1e-4)


@pytest.mark.parametrize(
    ("prior", "phrase"),
    [
        (0.5, "use fixed="),
        (stats.norm(), "NumPyro distribution"),
        (dist.Uniform(1.0, 0.0, validate_args=False), "lower bound first"),
        (dist.TransformedDistribution(dist.Normal(), transforms.PowerTransform(0.5)), "not defined for all"),
        (dist.TruncatedNormal(jnp.zeros(2), low=0.0, high=jnp.array([1.0, jnp.inf])), "only some of its elements"),
        (dist.ImproperUniform(dist.constraints.real, (), ()), "drawn from"),
    ],
)
def test_an_unusable_prior_is_explained(prior, phrase):
    with pytest.raises(cogfit.ModelError, match=phrase):
        Priors({"x": prior})


def test_priors_are_described_with_their_arguments_in_order():
    assert [describe_prior(MIXED[name]) for name in ("z", "cut", "a")] == [
        "Beta(2, 5)",
        "Normal(300, 100) cut to [0, 600]",
        "Uniform(-1, 0) each",
    ]
    assert describe_prior(dist.LogNormal(1.0, 2.0)) == "LogNormal(1, 2)"
    assert describe_prior(MIXED["pair"]).startswith("MultivariateNormal(0, ")


WEIGHTS = dist.Categorical(np.array([0.25, 0.75]))


def transformed(base, *steps):
    return dist.TransformedDistribution(base, list(steps))


APART = dist.MixtureSameFamily(
    WEIGHTS, transformed(dist.Uniform(), transforms.AffineTransform(np.array([0.0, 2.0]), np.array([1.0, 2.0])))
)
ODD = {
    "shifted": (
        transformed(dist.Beta(2.0, 3.0), transforms.AffineTransform(0.5, 0.5)),
        [(1, stats.beta(2, 3, 0.5, 0.5))],
        "0.5 + 0.5 * Beta(2, 3)",
    ),
    "mirrored": (
        transformed(dist.Exponential(1.0), transforms.AffineTransform(3.0, -1.0)),
        [(1, stats.weibull_max(1, 3))],
        "3 + -1 * Exponential(1)",
    ),
    "chained": (
        transformed(dist.Uniform(0.0, 1.0), transforms.ExpTransform(), transforms.PowerTransform(2.0)),
        [(1, stats.loguniform(1, np.exp(2)))],
        "(exp(Uniform(0, 1))) ** 2",
    ),
    "folded": (dist.FoldedDistribution(dist.Uniform(-2.0, 2.0)), [(1, stats.uniform(0, 2))], "abs(Uniform(-2, 2))"),
    "cut": (dist.TruncatedNormal(low=0.0, high=np.inf), [(1, stats.halfnorm())], "Normal(0, 1) cut to [0, inf]"),
    "overlapping": (
        dist.MixtureGeneral(WEIGHTS, [dist.Uniform(0.0, 1.0), dist.LogNormal(0.0, 1.0)], support=dist.constraints.real),
        [(0.25, stats.uniform()), (0.75, stats.lognorm(1))],
        "Mixture(Uniform(0, 1), LogNormal(0, 1), weights=[0.25, 0.75])",
    ),
    "apart": (
        transformed(APART, transforms.AffineTransform(1.0, 2.0)),
        [(0.25, stats.uniform(1, 2)), (0.75, stats.uniform(5, 4))],
        "1 + 2 * Mixture([0, 2] + [1, 2] * (Uniform(0, 1) each), weights=[0.25, 0.75])",
    ),
}


def test_points_span_the_true_support_of_a_transformed_truncated_or_mixed_prior():
    priors = Priors({name: prior for name, (prior, _, _) in ODD.items()})
    points = np.random.default_rng(0).normal(0, 0.7, (500, priors.size))
    params, step = priors.from_points(points), 1e-6
    moved, expected = priors.from_points(points + step), np.zeros(len(points))
    for name, (prior, parts, text) in ODD.items():
        ends = np.array([truth.support() for _, truth in parts])
        assert priors.bounds(name) == pytest.approx((ends.min(), ends.max())) and describe_prior(prior) == text
        density = sum(weight * truth.pdf(params[name]) for weight, truth in parts)
        assert (density > 0).all()
        expected += np.log(density * abs(moved[name] - params[name]) / step)
    np.testing.assert_allclose(priors.log_density(points), expected, atol=1e-3)
    np.testing.assert_allclose(priors.to_points(params), points, atol=1e-5)


def test_a_transform_of_several_elements_keeps_the_bounds_of_its_base():
    sheared = transforms.LowerCholeskyAffine(jnp.zeros(2), jnp.array([[1.0, 0.0], [1.0, 1.0]]))
    priors = Priors({"pair": transformed(dist.Uniform(0.0, 1.0).expand([2]), sheared)})
    first, second = priors.from_points(np.random.default_rng(0).normal(0, 3, (100, 2)))["pair"].T
    assert (abs(first - 0.5) < 0.5).all() and (abs(second - first - 0.5) < 0.5).all()


@pytest.mark.slow
@pytest.mark.parametrize("hash_seed", ["1", "2", "3"])
def test_priors_mean_the_same_in_a_process_that_orders_sets_differently(hash_seed):
    sent = pickle.dumps(Priors({"a": dist.Normal(5.0, 1.0)}))
    code = "import pickle, sys; print(pickle.load(sys.stdin.buffer).pilot(1000)['a'].mean())"
    environment = os.environ | {"PYTHONHASHSEED": hash_seed}
    done = subprocess.run([sys.executable, "-c", code], input=sent, env=environment, capture_output=True, check=True)
    assert abs(float(done.stdout) - 5) < 4 / np.sqrt(1000)
