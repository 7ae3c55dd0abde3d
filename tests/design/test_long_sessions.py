"""The widening of a session that is dealt into parts, with a filter whose error is known."""

import jax
import jax.numpy as jnp
import numpyro.distributions as dist
import pytest

import cogfit
from cogfit.design.filter import Filter
from cogfit.design.long_sessions import _temperature

HORIZON, PARTS = 4, 5
MODEL = cogfit.Model(
    lambda key, params, design: {"y": params["mean"] + jax.random.normal(key)},
    priors={"mean": dist.Normal(0.0, 1.0)},
    outcomes={"y": cogfit.Real()},
)


class Conjugate(Filter):
    """It takes the noise's variance to be `1 / precision`, and so is right if that is 1."""

    def __init__(self, precision):
        super().__init__(MODEL)
        self.precision = precision
        self.centre, self.scale = (it.item() for it in MODEL.priors.standardisation)

    def begin(self, key):
        return jnp.zeros(())

    def update(self, key, belief, design, outcome, seen):
        return belief + outcome["y"]

    def sample(self, key, belief, count):
        precision = 1 + HORIZON * self.precision
        means = self.precision * belief / precision + jax.random.normal(key, (count, 1)) / precision**0.5
        return (means - self.centre) / self.scale

    def log_likelihoods(self, histories):
        def each(points):
            means = points[:, :, None] * self.scale + self.centre
            return -self.precision * ((histories.outcomes["y"] - means) ** 2).sum(axis=2) / 2

        return each


@pytest.mark.parametrize(("precision", "low", "high"), [(1.0, 1.0, 1.4), (2.5, 1.8, 3.6)])
def test_the_widening_is_the_filters_own_overconfidence(precision, low, high):
    policy = cogfit.train(MODEL, cogfit.Random(), trials=HORIZON, verbose=False)
    policy.own_filter = Conjugate(precision)
    assert low <= _temperature(policy, PARTS) <= high
