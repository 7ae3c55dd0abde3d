"""Parameters whose labels are arbitrary, in the fits that do more than sort their draws."""

import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
import pandas as pd

import cogfit
from cogfit.model.symmetry import in_order
from tests import toys


def pair(prior):
    """The lower of two values is seen where `upper` is 0, and the higher where it is 1."""
    return toys.gaussian(
        lambda params, design: jnp.sort(params["at"])[design["upper"]],
        lambda design: 0.3,
        priors={"at": prior.expand([2])},
        designs={"upper": cogfit.Binary()},
        exchangeable=["at"],
    )


def test_pooled_people_widen_each_value_and_not_the_gap_between_labellings():
    rng, upper = np.random.default_rng(0), np.tile([0, 1], 10)
    y = 3 * upper - 1.5 + rng.normal(0, 0.3, (16, 1)) + rng.normal(0, 0.3, (16, 20))
    table = pd.DataFrame({"participant": np.repeat(np.arange(16), 20), "upper": np.tile(upper, 16), "y": y.ravel()})
    found = toys.fit(pair(dist.Normal(0.0, 2.0)), table, pool=True).summary()
    errors = [y[:, upper == side].mean(axis=1).std(ddof=1) / 4 for side in (0, 1)]
    np.testing.assert_allclose(found["sd"], errors, rtol=0.25)


def test_discrete_values_have_the_probabilities_of_their_sorted_draws():
    model = pair(dist.DiscreteUniform(0, 3))
    fit = toys.fit(model, pd.DataFrame({"upper": [0, 1] * 5, "y": [1.0, 3.0] * 5}))
    found = fit.probabilities().set_index(["parameter", "value"])["probability"]
    assert found["at[0]", 1] > 0.99 and found["at[1]", 3] > 0.99


def test_a_member_that_has_been_fixed_is_still_sorted():
    member = pair(dist.Normal(0.0, 2.0))
    model = cogfit.one_of({"a": member, "b": member}).fix(model="b")
    assert in_order(model, {"b.at": np.array([[2.0, 1.0]])})["b.at"].tolist() == [[1.0, 2.0]]
