"""The priors that run in NumPy agree with NumPyro."""

import jax
import numpy as np
import numpyro.distributions as dist
import pytest
from numpyro.distributions import transforms
from scipy import integrate

from cogfit.model.closed_forms import FAMILIES, closed_form
from cogfit.model.prior_programs import Parameter
from cogfit.model.priors import Priors

SINGLE = {
    "normal": dist.Normal(1.0, 2.0),
    "half normal": dist.HalfNormal(2.0),
    "log normal": dist.LogNormal(-1.0, 0.5),
    "t": dist.StudentT(3.0, 1.0, 2.0),
    "cauchy": dist.Cauchy(1.0, 2.0),
    "half cauchy": dist.HalfCauchy(2.0),
    "uniform": dist.Uniform(-1.0, 3.0),
    "log uniform": dist.LogUniform(0.5, 32.0),
    "beta": dist.Beta(0.5, 30.0),
    "gamma": dist.Gamma(2.5, 4.0),
    "exponential": dist.Exponential(2.0),
    "cut on both sides": dist.TruncatedNormal(300.0, 300.0, low=0.0, high=1000.0),
    "cut below": dist.TruncatedNormal(0.0, 1.0, low=3.0),
    "cut above": dist.TruncatedNormal(1.0, 2.0, high=0.5),
}
SEVERAL = {
    "repeated": dist.Beta(np.array([1.0, 2.0]), 3.0).expand([3, 2]).to_event(1),
    "ordered": dist.TransformedDistribution(
        dist.Normal(np.arange(3.0), 0.5).to_event(1), transforms.OrderedTransform()
    ),
    "simplex": dist.Dirichlet(np.array([0.5, 2.0, 4.0, 1.0])),
    "discrete": dist.Categorical(np.array([[0.25, 0.25, 0.5], [0.5, 0.125, 0.375]])),
}


def test_values_and_densities_are_numpyros():
    assert set(FAMILIES) <= set(map(type, SINGLE.values()))
    priors, rng = Priors(SINGLE | SEVERAL), np.random.default_rng(0)
    parameters = {name: Parameter(prior, priors.supports[name].link) for name, prior in priors.items()}
    free = {name: 2 * rng.standard_normal((6, *parameter.free_shape)) for name, parameter in parameters.items()}

    def by_numpyro(point):
        found = {name: parameter.evaluate(point[name]) for name, parameter in parameters.items()}
        return {name: (*found[name], parameter.log_prob(found[name][0])) for name, parameter in parameters.items()}

    with jax.enable_x64(True):
        truths = jax.jit(jax.vmap(by_numpyro), compiler_options={"xla_backend_optimization_level": 0})(free)
    for name, prior in priors.items():
        form = closed_form(prior, priors.supports[name])
        value, density = form.evaluate(free[name])
        for found, truth in zip((value, density, form.log_prob(value)), truths[name], strict=True):
            # NumPyro keeps some of its constants in 32 bits.
            np.testing.assert_allclose(found, truth, rtol=1e-6, atol=1e-5, err_msg=name)


@pytest.mark.parametrize("name", SINGLE)
def test_quantiles_hold_their_share_of_the_density(name):
    form = closed_form(SINGLE[name], Priors({name: SINGLE[name]}).supports[name])
    grid = np.linspace(*np.sort(form.quantile(np.array([0.1, 0.7]))), 401)
    assert integrate.simpson(np.exp(form.evaluate(grid)[1]), x=grid) == pytest.approx(0.6, abs=1e-6)


def test_the_pilot_has_the_moments_of_priors_on_vectors():
    priors = Priors(SEVERAL)
    draws = priors.pilot(4096)
    np.testing.assert_allclose(draws["simplex"].mean(axis=0), np.array([0.5, 2.0, 4.0, 1.0]) / 7.5, atol=0.005)
    np.testing.assert_allclose(draws["repeated"].mean(axis=0), [[0.25, 0.4]] * 3, atol=0.001)
    np.testing.assert_allclose(np.log(np.diff(draws["ordered"])).mean(axis=0), [1.0, 2.0], atol=0.001)
    np.testing.assert_allclose(draws["discrete"].mean(axis=0), [1.25, 0.875], atol=0.001)
    independent = np.corrcoef(priors.pilot_points().T) - np.eye(priors.size)
    assert abs(independent).max() < 5 / 4096**0.5


def test_a_subclass_is_left_to_its_own_density():
    class Tilted(dist.Normal):
        def log_prob(self, value):
            return super().log_prob(value - 1.0)

    priors = Priors({"a": Tilted(0.0, 1.0), "b": dist.Normal(0.0, 1.0)})
    found = priors.log_probs({"a": np.ones(1), "b": np.zeros(1)})
    assert found["a"] == pytest.approx(found["b"])
