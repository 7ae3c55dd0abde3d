import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
import pytest
from hypothesis import given
from hypothesis.extra import numpy as hnp
from hypothesis.strategies import floats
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
        (dist.Poisson(1.0), "discrete"),
        (dist.Uniform(1.0, 0.0, validate_args=False), "lower bound first"),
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
