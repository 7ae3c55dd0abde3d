import jax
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

PRIORS = Priors(
    {
        "slots": dist.DiscreteUniform(1, 7),
        "noise": dist.LogNormal(0.0, 1.0),
        "used": dist.Bernoulli(np.array([0.1, 0.6])),
        "rule": dist.Categorical(np.array([0.2, 0.0, 0.8])),
        "depth": dist.TransformedDistribution(dist.Poisson(2.0), transforms.AffineTransform(1, 1)),
    }
)


def test_draws_are_integers_with_the_priors_probabilities():
    count = 8192
    draws = scalars(PRIORS.sample(np.random.default_rng(0), count))
    truths = {
        "slots": stats.randint(1, 8).pmf,
        "used[0]": stats.bernoulli(0.1).pmf,
        "used[1]": stats.bernoulli(0.6).pmf,
        "rule": lambda values: 0.2 * (values == 0) + 0.8 * (values == 2),
        "depth": stats.poisson(2, loc=1).pmf,
    }
    for name, truth in truths.items():
        expected = truth(np.arange(9))
        found = np.bincount(draws[name], minlength=9)[:9] / count
        assert (abs(found - expected) <= 5 * np.sqrt(expected * (1 - expected) / count)).all(), name
    assert PRIORS.is_discrete.tolist() == [True, False, True, True, True, True]
    assert PRIORS.discrete["rule"].values.tolist() == [0, 2]


@given(hnp.arrays(float, (3, PRIORS.size), elements=floats(-8, 8)))
def test_a_value_maps_to_a_point_in_its_own_cell(points):
    params = PRIORS.from_points(points)
    again = PRIORS.from_points(PRIORS.to_points(params))
    for name in PRIORS.discrete:
        np.testing.assert_array_equal(again[name], params[name])


def test_the_coordinate_is_standard_normal_and_traces_in_32_bits():
    priors, points = Priors({"slots": dist.DiscreteUniform(1, 4)}), np.array([[-1.0], [-0.1], [0.1], [3.0]])
    np.testing.assert_allclose(priors.log_density(points), stats.norm.logpdf(points[:, 0]))
    values = jax.vmap(priors.traceable())(jnp.asarray(points))[0]["slots"]
    assert values.dtype == jnp.int32
    assert values.tolist() == [1, 2, 3, 4]
    assert describe_prior(dist.Bernoulli(0.3)) == "Bernoulli(0.3)"


@pytest.mark.parametrize(
    ("prior", "phrase"),
    [
        (dist.DiscreteUniform(3, 3), "only one value"),
        (dist.Poisson(1e5), "continuous prior"),
        (dist.Multinomial(3, np.array([0.5, 0.5])), "limit each other"),
        (dist.Categorical(np.array([1.0, 3.0]), validate_args=False), "add up to 1"),
        (dist.TransformedDistribution(dist.Bernoulli(0.5), transforms.AffineTransform(0.0, 0.5)), "whole numbers"),
    ],
)
def test_a_discrete_prior_that_cannot_be_used_is_refused(prior, phrase):
    with pytest.raises(cogfit.ModelError, match=phrase):
        Priors({"x": prior})
