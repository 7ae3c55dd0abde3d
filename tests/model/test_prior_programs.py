"""Priors are arguments of compiled code, and may be correlated."""

import pickle

import jax
import numpy as np
import numpyro.distributions as dist
import pytest
from scipy import special, stats

import cogfit
from cogfit.model.priors import Priors, correlated_priors
from tests import toys

DECLARED = {"a": dist.Uniform(0.0, 2.0), "b": dist.LogNormal(0.0, 1.0), "c": dist.Normal(0.0, 1.0).expand([2])}
MEAN = np.array([0.5, -1.0, 0.0, 2.0])
COVARIANCE = 0.25 * (0.4 * np.eye(4) + 0.6)


@pytest.mark.slow
def test_priors_with_one_fixed_draw_what_they_would_if_declared_so():
    rest = {name: DECLARED[name] for name in ("c", "b")}
    shared, alone = Priors(rest, like=Priors(DECLARED)), Priors(rest)
    points = alone.sample_points(np.random.default_rng(1), 5)
    np.testing.assert_allclose(shared.sample_points(np.random.default_rng(1), 5), points, atol=1e-10)
    np.testing.assert_allclose(shared.log_density(points), alone.log_density(points))
    np.testing.assert_allclose(
        pickle.loads(pickle.dumps(shared)).from_points(points)["b"], alone.from_points(points)["b"]
    )


def unconstrained(params):
    return np.column_stack([special.logit(params["a"] / 2), np.log(params["b"]), params["c"]])


@pytest.mark.parametrize("df", [np.inf, 6])
def test_a_joint_prior_has_its_density_and_its_draws(df):
    priors = Priors(correlated_priors(Priors(DECLARED), list(DECLARED), MEAN, COVARIANCE, df, standardised=False))
    points = priors.sample_points(np.random.default_rng(0), 4096)
    free = unconstrained(priors.from_points(points))
    truth = stats.multivariate_t(MEAN, COVARIANCE, df).logpdf(free)
    np.testing.assert_allclose(priors.log_density(points) - np.log(priors.standardisation[1]).sum(), truth, atol=1e-6)
    np.testing.assert_allclose(jax.jit(priors.traceable())(points[0])[1], truth[0], atol=1e-4)
    total = (free - MEAN).sum(axis=1) / np.sqrt(COVARIANCE.sum())
    assert stats.kstest(total, stats.t(min(df, 1e9)).cdf).pvalue > 1e-4


def test_replacing_one_part_of_a_joint_prior_leaves_the_marginal_of_the_rest():
    joint = correlated_priors(Priors(DECLARED), list(DECLARED), MEAN, COVARIANCE, standardised=False)
    priors = Priors(joint | {"b": DECLARED["b"]})
    points = priors.pilot_points()[:8]
    free, kept = unconstrained(priors.from_points(points)), [0, 2, 3]
    truth = stats.multivariate_normal(MEAN[kept], COVARIANCE[np.ix_(kept, kept)]).logpdf(free[:, kept])
    truth += stats.norm.logpdf(free[:, 1]) + np.log(priors.standardisation[1]).sum()
    np.testing.assert_allclose(priors.log_density(points), truth, atol=1e-6)
    assert joint["b"].log_prob(0.5) == pytest.approx(stats.lognorm(0.5, scale=np.exp(-1)).logpdf(0.5), abs=1e-5)
    with pytest.raises(cogfit.ModelError, match="positive definite"):
        correlated_priors(priors, ["a", "b"], np.zeros(2), np.ones((2, 2)) - np.eye(2))


def test_fixing_a_parameter_or_changing_a_priors_numbers_compiles_nothing():
    model, other, events = cogfit.catalog.retention(), dist.Beta(3.0, 2), []
    trials = model.simulate(trials=20)
    toys.fit(model, trials)

    def listener(event, seconds, **about):
        events.append(event)

    jax.monitoring.register_event_duration_secs_listener(listener)
    try:
        for variant in (model.fix(b=0.3), model.with_priors(a=other), model.fix(a=0.9).with_priors(a=other)):
            toys.fit(variant, trials)
    finally:
        jax.monitoring.unregister_event_duration_listener(listener)
    assert not [event for event in events if "backend_compile" in event]
