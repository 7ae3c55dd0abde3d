import numpy as np
import numpyro.distributions as dist
import pandas as pd
import pytest
from scipy import optimize, stats

import cogfit
from baselines.diffusion import diffusion
from cogfit.diagnostics.diagnostic import Diagnostic
from cogfit.inference.bolfi.geometry import sample_surrogate
from cogfit.inference.bolfi.gp import Kernel, Processes, negative_evidence
from cogfit.inference.bolfi.noise import correlation_of
from cogfit.inference.bolfi.summaries import SummariesSurrogate
from cogfit.inference.proposal import Proposal
from cogfit.inference.surrogate_draws import drawn
from tests import toys

RNG = np.random.default_rng(0)
INPUTS = RNG.normal(size=(40, 2))
OUTPUTS = np.column_stack([np.sin(2 * INPUTS[:, 0]), INPUTS[:, 1] ** 2]) + 0.2 * RNG.normal(size=(40, 2))


@pytest.mark.parametrize("smooth", [True, False])
def test_the_evidence_has_the_gradient_that_it_reports(smooth):
    def evidence(both):
        return negative_evidence(Kernel(smooth, both[:3], both[3:]), INPUTS, OUTPUTS, INPUTS)

    at = np.array([0.3, 0.6, -1.0, 0.2, -0.1])
    np.testing.assert_allclose(evidence(at)[1], optimize.approx_fprime(at, lambda it: evidence(it)[0], 1e-6), atol=1e-3)


def test_predictions_and_held_out_pairs_equal_the_textbook_formulas():
    fitted = Processes.fit(INPUTS, OUTPUTS, INPUTS)
    kernel = fitted.kernels[0]

    def textbook(rows, at):
        covariance = fitted.amplitude[1] * kernel(INPUTS[rows], INPUTS[rows]) + np.diag(
            fitted.noise[1] * np.exp(INPUTS[rows] @ kernel.noise_slopes)
        )
        cross = fitted.amplitude[1] * kernel(at, INPUTS[rows])[0]
        solved = np.linalg.solve(covariance, cross)
        return fitted.centre[1] + solved @ (OUTPUTS[rows, 1] - fitted.centre[1]), fitted.amplitude[1] * kernel(at, at)[
            0, 0
        ] - solved @ cross

    new = np.array([[0.3, -0.4]])
    assert [part[0, 1] for part in fitted.predict(new)] == pytest.approx(textbook(np.arange(40), new))
    errors, variance = fitted.held_out(np.array([0, 1]))
    assert (OUTPUTS[1, 1] - errors[0, 1, 1], variance[0, 1, 1]) == pytest.approx(
        textbook(np.arange(2, 40), INPUTS[1:2])
    )
    assert (OUTPUTS[0, 1] - errors[0, 0, 1], variance[0, 0, 1]) == pytest.approx(textbook(np.arange(1, 40), INPUTS[:1]))


def test_a_real_correlation_is_kept_and_chance_ones_are_not():
    residuals = np.random.default_rng(1).normal(size=(100, 30))
    residuals[:, 1] = 0.9 * residuals[:, 0] + 0.19**0.5 * residuals[:, 1]
    found = correlation_of(residuals, np.ones(100), np.full(30, 1e-9))
    assert found[0, 1] == pytest.approx(0.9, abs=0.1) and np.count_nonzero(np.triu(found, 1)) <= 3


def test_a_speck_in_a_wide_prior_is_resolved():
    y = np.random.default_rng(0).normal(3.0, 1, 20_000)
    result = toys.fit(toys.normal(), pd.DataFrame({"y": y}), cogfit.Bolfi())
    toys.assert_close(toys.draws(result, "mu"), *toys.normal_posterior(y), 80)


@pytest.mark.slow
def test_the_diffusion_posterior_matches_a_long_reference_run():
    ratios, errors = [], []
    for seed in range(3):
        data = diffusion().simulate(trials=100, seed=seed)
        found, reference = (
            toys.fit(diffusion(), data, method, workers=1).summary()
            for method in (cogfit.Bolfi(), cogfit.SmcAbc(30_000))
        )
        ratios += list(found["sd"] / reference["sd"])
        errors += list(abs(found["mean"] - reference["mean"]) / reference["sd"])
    assert 0.8 < np.median(ratios) < 1.3 and np.median(errors) < 0.4


@pytest.mark.slow
def test_intervals_from_default_summaries_are_calibrated_and_keep_the_design(retention):
    data = retention.simulate(trials=200, participants=20, seed=7)
    truth = data.groupby("participant")[["true_a", "true_b"]].first().to_numpy().ravel()
    found = toys.fit(retention, data, cogfit.Bolfi()).summary()
    z = (found["mean"] - truth) / found["sd"]
    # The two parameters of one person err together, so there are 20 independent cases.
    assert abs(z.mean()) < 3 / 20**0.5 and abs(np.log(z.std())) < 3 / 40**0.5
    exact = toys.fit(retention, data, cogfit.Exact(sampler="particles", draws=1000)).summary()
    assert (found["sd"] / exact["sd"]).median() < 1.2


def test_algorithm_2_minimises_the_models_own_discrepancy_and_says_not_to_trust_its_width():
    model = toys.box(
        summaries=lambda outcomes, designs: {"mean": outcomes["y"].mean()},
        discrepancy=lambda simulated, observed: abs(simulated["mean"] - observed["mean"] - 0.3),
    )
    table = pd.DataFrame({"y": np.linspace(-1, 1, 400) + 0.3})
    result = toys.fit(model, table, cogfit.Bolfi(surrogate="discrepancy"))
    assert result.estimate["mu"] == pytest.approx(0.6, abs=0.05) and toys.warned(result, "arbitrary_width")
    assert toys.fit(model, table, cogfit.Bolfi()).estimate["mu"] == pytest.approx(0.3, abs=0.025)


@pytest.mark.slow
def test_priors_a_thousand_times_wider_than_the_posterior():
    model = toys.box(
        lambda rng, params, designs: {"y": rng.normal(params["a"] + params["b"] * designs["x"], params["s"])},
        priors={"a": dist.Normal(0.0, 10.0), "b": dist.Normal(0.0, 10.0), "s": dist.HalfCauchy(5.0)},
        designs={"x": cogfit.Integer(1, 4)},
    )
    errors, widths = [], []
    for seed in range(5):
        table = model.simulate({"a": 0.4, "b": 0.05, "s": 0.1}, trials=400, seed=seed)
        found = toys.fit(model, table, seed=seed).summary().loc[["a", "b"]]
        line = stats.linregress(table["x"], table["y"])
        exact_sd = np.array([line.intercept_stderr, line.stderr])
        errors.append((found["mean"] - [line.intercept, line.slope]) / exact_sd)
        widths.append(found["sd"] / exact_sd)
    # With 200 simulations, one fit's error has a standard deviation of 0.45 exact SDs.
    assert np.abs(errors).max() < 5 * 0.45
    assert np.abs(np.median(errors, axis=0)).max() < 0.8
    assert np.abs(np.log(np.median(widths, axis=0))).max() < 0.5


def test_a_narrow_peak_that_one_simulation_touches_is_not_lost_to_a_broad_hill():
    priors, rng = toys.line().priors, np.random.default_rng(0)
    peak = np.array([1.5, -1.5])

    def log_likelihood(points):
        on_peak = 100 - 0.5 * (((points - peak) / 1e-4) ** 2).sum(axis=1)
        return np.logaddexp(on_peak, -0.5 * (points**2).sum(axis=1))

    earlier, simulated = priors.sample_points(rng, 400), peak + np.array([[1e-3, 0.0]])
    draws = sample_surrogate(priors, log_likelihood, earlier, simulated, rng, 400, 2000)
    toys.assert_close(draws[:, 0], peak[0], 1e-4, 200)


@pytest.mark.parametrize(("up_to", "failures", "calls"), [(None, 9, 60), (150, 0, 60), (150, 1, 120), (150, 9, 150)])
def test_more_is_spent_only_while_the_test_fails_and_only_where_that_is_allowed(monkeypatch, up_to, failures, calls):
    verdicts = iter([[Diagnostic("sparse_simulations")]] * failures + [[]])
    monkeypatch.setattr(SummariesSurrogate, "warnings", lambda self, draws: next(verdicts))
    table = pd.DataFrame({"y": np.linspace(-1, 1, 30)})
    result = toys.fit(toys.box(), table, cogfit.Bolfi(60, up_to=up_to), workers=1)
    assert result.tree.attrs["simulations"] == calls
    assert toys.warned(result, "sparse_simulations") == (failures == 9)


@pytest.mark.parametrize("modes", [1, 40])
def test_a_surrogates_draws_are_right_whether_or_not_a_mixture_can_follow_it(modes):
    """Forty sharp stripes defeat importance sampling, so the particles have to take over."""
    centres = np.linspace(-1, 1, modes) + 0.5
    start = Proposal(np.ones(1), np.zeros((1, 2)), np.eye(2)[None])

    def log_posterior(points):
        return -0.5 * (abs(points[:, :1] - centres).min(axis=1) / 1e-3) ** 2 - 0.5 * ((points[:, 1] - 1) / 0.1) ** 2

    draws = drawn(start, log_posterior, np.random.default_rng(0), 1000, 2000, 1000)
    toys.assert_close(draws[:, 1], 1.0, 0.1, 200)
    toys.assert_close(draws[:, 0] - centres[abs(draws[:, :1] - centres).argmin(axis=1)], 0.0, 1e-3, 200)
    toys.assert_close(draws[:, 0], centres.mean(), np.hypot(centres.std(), 1e-3), 50)
