"""Learning rules, value functions, the softmax and the sigmoids, against their equations."""

import doctest

import jax
import numpy as np
import pytest
from scipy import special, stats

import cogfit
from cogfit import parts
from cogfit.parts.sigmoids import SIGMOIDS


def test_the_delta_rule_has_two_rates_decay_and_feedback_for_several_options():
    values, rates = np.array([0.2, 0.8, 0.6]), {"rate": 0.5, "negative_rate": 0.25}
    np.testing.assert_allclose(parts.delta_rule(values, 1, 0.0, **rates, decay=0.5, baseline=1.0), [0.6, 0.6, 0.8])
    shown = np.array([True, True, False])
    np.testing.assert_allclose(parts.delta_rule(values, shown, np.array([1.0, 0.0, 9.0]), **rates), [0.6, 0.6, 0.6])
    np.testing.assert_allclose(parts.delta_rule(values, 3, 1.0, 0.5), values)


def test_the_kalman_rule_gives_the_normal_posterior_of_a_mean_that_wanders():
    rewards, keep, belief = np.array([1.0, 3.0, 2.5]), 0.8, parts.Belief(np.zeros(2), np.full(2, 4.0))
    for reward in rewards:
        belief = parts.kalman_rule(belief, 0, reward, 1.5, change_sd=0.7, decay=1 - keep)
    lags = np.subtract.outer(np.arange(4), np.arange(4))
    loadings = np.tril(keep ** abs(lags)) * [2.0, 0.7, 0.7, 0.7]
    covariance = loadings @ loadings.T
    gains = np.linalg.solve(covariance[:3, :3] + 1.5**2 * np.eye(3), covariance[:3, 3])
    np.testing.assert_allclose(belief.mean, [gains @ rewards, 0], rtol=1e-5)
    np.testing.assert_allclose(belief.variance, covariance[3, 3] - [gains @ covariance[:3, 3], 0], rtol=1e-5)


@pytest.mark.parametrize(
    ("form", "weight"),
    [
        ("tversky-kahneman", lambda p: p**0.6 / (p**0.6 + (1 - p) ** 0.6) ** (1 / 0.6)),
        ("prelec", lambda p: np.exp(-((-np.log(p)) ** 0.6))),
    ],
)
def test_a_gambles_amounts_are_weighted_by_their_rank(form, weight):
    def value(curvature):
        amounts, chances = [9.0, -16.0, 25.0, 0.0, 9.0], [0.1, 0.3, 0.2, 0.2, 0.2]
        return parts.prospect_value(amounts, chances, curvature, 2.0, 0.6, loss_curvature=0.25, form=form)

    found, gradient = jax.jit(jax.value_and_grad(value))(0.5)
    assert found == pytest.approx(5 * weight(0.2) + 3 * (weight(0.5) - weight(0.2)) - 4 * weight(0.3), rel=1e-4)
    assert np.isfinite(gradient)


def test_each_form_of_discounting_follows_its_equation():
    expected = {
        "hyperbolic": 1 / 5,
        "exponential": np.exp(-4),
        "hyperboloid": 5**-0.5,
        "constant-sensitivity": np.exp(-2),
    }
    assert {form: float(parts.discount(40.0, 0.1, form, 0.5)) for form in expected} == pytest.approx(expected, rel=1e-5)
    with pytest.raises(cogfit.CogfitError, match="hyperboloid"):
        parts.discount(1.0, 1.0, "linear")


@pytest.mark.parametrize(("options", "lapse"), [(2, None), (2, 0.2), (3, None), (3, 0.2)])
def test_the_softmax_has_a_bias_stickiness_and_lapses(options, lapse):
    values, bias = np.array([0.5, -0.2, 0.1])[:options], np.array([0.3, 0, 0])[:options]
    rule = parts.Softmax(values, 2.0, bias=bias, stickiness=1.2, previous=2, lapse=lapse, first=1)
    chances = (1 - (lapse or 0)) * special.softmax([1.3, 0.8, 0.2][:options]) + (lapse or 0) / options
    logs, draws = jax.jit(lambda key: (rule.log_prob(np.arange(options) + 1), rule.sample(key, (20_000,))))(
        jax.random.key(0)
    )
    np.testing.assert_allclose(np.exp(logs), chances, rtol=1e-5)
    assert stats.chisquare(np.bincount(draws)[1:], 20_000 * chances).pvalue > 1e-5


@pytest.mark.parametrize(
    ("sigmoid", "curve"),
    {
        "normal": stats.norm(2, 0.5),
        "logistic": stats.logistic(2, 0.5),
        "gumbel": stats.gumbel_l(2, 0.5),
        "reverse-gumbel": stats.gumbel_r(2, 0.5),
        "cauchy": stats.cauchy(2, 0.5),
        "weibull": stats.weibull_min(3, scale=2),
        "log-normal": stats.lognorm(0.5, scale=2),
        "log-logistic": stats.fisk(3, scale=2),
    }.items(),
)
def test_a_sigmoid_is_its_distribution_function(sigmoid, curve):
    ends, levels = curve.ppf([0.05, 0.95]), np.linspace(0, 5, 11)
    width = np.ptp(np.log(ends) if SIGMOIDS[sigmoid].logarithmic else ends)
    found = parts.psychometric(levels, curve.median(), width, 0.25, 0.05, sigmoid)
    np.testing.assert_allclose(found, 0.25 + 0.7 * curve.cdf(levels), rtol=1e-5)


@pytest.mark.slow
def test_the_examples_in_docstrings_run():
    runner = doctest.DocTestRunner(verbose=False)
    for name in parts.__all__:
        example = doctest.DocTestParser().get_doctest(getattr(parts, name).__doc__, {"cogfit": cogfit}, name, None, 0)
        runner.run(example)
    assert runner.tries and not runner.failures
