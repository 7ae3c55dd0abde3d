"""`Snl`'s parts, and what it does beyond the contract."""

import time

import jax
import numpy as np
import numpyro.distributions as dist
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import special

import cogfit
from cogfit.inference import fitting
from cogfit.inference.calibration import calibrated
from cogfit.inference.snl import compression, history, inputs
from cogfit.simulation.probe import seconds_a_session
from tests import toys

DATA = pd.DataFrame({"y": np.random.default_rng(0).normal(0.4, 1, 50)})


def calibration_of(claimed_sd, shift=0.0):
    """The data have an SD of 1 about the parameters."""
    rng = np.random.default_rng(0)
    truths = rng.normal(0, 1.7, (1500, 2))
    data = truths[:300] + rng.standard_normal((300, 2))
    scores = -0.5 * ((data[:, None] + shift - truths) ** 2).sum(axis=2) / claimed_sd**2
    return calibrated(scores, {"first": truths[:, 0], "second": truths[:, 1]}, rng)


def test_a_right_likelihood_passes_its_test_unchanged():
    found = calibration_of(1.0)
    assert found.passed and found.warnings == []
    assert list(found.coverage.values()) == pytest.approx([0.9, 0.9], abs=4 * (0.09 / 300) ** 0.5)


def test_an_overconfident_likelihood_is_widened_by_what_it_lacks():
    found = calibration_of(0.5)
    assert found.temperature == pytest.approx(4, rel=0.35) and [it.code for it in found.warnings] == ["widened"]


def test_a_biased_likelihood_is_widened_too():
    assert calibration_of(1.0, shift=1.0).temperature > 1.4


def test_a_discrete_parameter_that_the_data_fix_passes():
    values = np.arange(900) % 3
    assert calibrated(
        np.where(values[:300, None] == values, 0.0, -50.0), {"k": values}, np.random.default_rng(0)
    ).passed


def targets_of(params, fitted):
    return compression.Targets.of(np.arange(fitted), params, np.column_stack(inputs.products(params)))


def test_many_statistics_are_reduced_with_no_more_confidence_than_new_data_bear_out():
    """With 200 statistics and 1,000 simulations, a plain regression's own errors are 20% smaller than on new data."""
    rng = np.random.default_rng(0)
    params = rng.standard_normal((5000, 1))
    statistics = 0.15 * params + rng.standard_normal((5000, 200))
    found = compression.reduced(statistics, targets_of(params, 1000))[:, 0]
    errors = found - np.polyval(np.polyfit(params[1000:, 0], found[1000:], 1), params[:, 0])
    slopes = [np.polyfit(params[rows, 0], found[rows], 1)[0] for rows in (slice(1000), slice(1000, None))]
    assert slopes[0] / errors[:1000].std() == pytest.approx(slopes[1] / errors[1000:].std(), rel=0.09)


def test_a_statistic_that_follows_only_a_square_is_kept():
    rng = np.random.default_rng(0)
    params = rng.standard_normal((2000, 1))
    statistics = np.hstack([params**2, np.zeros((2000, 20))]) + 0.1 * rng.standard_normal((2000, 21))
    found = compression.reduced(statistics, targets_of(params, 1700))
    assert abs(np.corrcoef(found[1700:, 0], params[1700:, 0] ** 2)[0, 1]) > 0.99


def test_only_a_statistic_that_no_parameters_reach_is_set_aside():
    rng = np.random.default_rng(0)
    params = rng.standard_normal((2000, 1))
    statistics, targets = params + 0.5 * rng.standard_normal((2000, 6)), targets_of(params, 1700)
    statistics[-1] = 6.0
    assert compression.within_reach(statistics, targets).all()
    statistics[-1] = [1, 1, 1, 7, 1, 1]
    assert compression.within_reach(statistics, targets).tolist() == [True, True, True, False, True, True]


@given(st.lists(st.integers(0, 3), min_size=1, max_size=30))
def test_each_trial_finds_the_last_one_like_it(labels):
    expected = [max((at for at in range(now) if labels[at] == label), default=-1) for now, label in enumerate(labels)]
    assert history._earlier_alike(np.array(labels)[:, None]).tolist() == expected


@pytest.mark.parametrize(
    ("seconds", "method"), [(0.001, cogfit.Snl()), (0.1, cogfit.Snl(2000)), (60.0, cogfit.Bolfi(200))], ids=str
)
def test_the_default_goes_by_the_cost_of_a_call_and_not_by_the_number_of_people(monkeypatch, seconds, method):
    monkeypatch.setattr(fitting, "seconds_a_session", lambda model, data: seconds)
    model = toys.box()
    for people in (1, 50):
        table = DATA.assign(participant=np.arange(50) % people)
        assert fitting.choose_method(model, cogfit.read(model, table))[0] == method


def test_a_simulator_that_waits_is_charged_for_it():
    model = toys.box(lambda *given: time.sleep(0.03) or toys.noisy_mean(*given))
    assert seconds_a_session(model, cogfit.read(model, DATA)) >= 0.029


@pytest.mark.slow
def test_a_black_box_is_called_no_more_than_its_budget_and_the_call_repeats_the_fit():
    calls = []
    model = toys.box(lambda *given: calls.append(1) or toys.noisy_mean(*given))
    fit = toys.fit(model, DATA, cogfit.Amortised(1000, draws=500), workers=1)
    assert len(calls) == 1000 and toys.draws(fit, "mu").shape == (500,)
    again = eval(fit.tree.attrs["call"], {"cogfit": cogfit, "model": model, "data": DATA})
    np.testing.assert_array_equal(toys.draws(fit, "mu"), toys.draws(again, "mu"))


@pytest.mark.slow
def test_where_the_simulator_always_fails_there_is_no_posterior():
    def simulator(rng, params, designs):
        return {"y": rng.normal(params["mu"] if params["mu"] > 0.1 else np.nan, 1.0, len(designs["trial"]))}

    fit = toys.fit(toys.box(simulator), DATA - DATA.mean() + 0.15, cogfit.Snl(4000))
    assert (toys.draws(fit, "mu") < 0.09).mean() < 0.01 and toys.warned(fit, "failures_not_random")


@pytest.mark.slow
def test_rival_models_get_the_probabilities_that_quadrature_gives():
    def rival(curve):
        return cogfit.Model(
            lambda key, params, design: {"y": params["size"] * curve(design["x"]) + jax.random.normal(key)},
            priors={"size": dist.Normal(0.0, 2.0)},
            designs={"x": cogfit.Real(0, 2)},
            outcomes={"y": cogfit.Real()},
        )

    curves = {"line": lambda x: x, "square": lambda x: x**2 / 1.5}
    x, grid = np.linspace(0, 2, 40), np.linspace(-8, 8, 4001)
    y = 0.8 * x + 0.2 * x**2 / 1.5 + np.random.default_rng(0).standard_normal(40)
    heights = [-0.5 * ((y - grid[:, None] * curve(x)) ** 2).sum(axis=1) - grid**2 / 8 for curve in curves.values()]
    exact = special.softmax(special.logsumexp(heights, axis=1))
    fit = toys.fit(
        cogfit.one_of({name: rival(curve) for name, curve in curves.items()}), pd.DataFrame({"x": x, "y": y})
    )
    assert fit.method == "Snl" and 0.1 < exact[0] < 0.9
    assert fit.probabilities()["probability"].tolist() == pytest.approx(exact, abs=0.15)


@pytest.mark.slow
def test_a_speck_in_a_vague_prior_is_found():
    model = cogfit.Model(
        lambda key, params, design: {"y": params["mean"] + params["sd"] * jax.random.normal(key)},
        priors={"mean": dist.Normal(0.0, 1000.0), "sd": dist.HalfNormal(100.0)},
        outcomes={"y": cogfit.Real()},
    )
    y = np.random.default_rng(0).normal(3.0, 0.1, 100)
    fit = toys.fit(model, pd.DataFrame({"y": y}))
    toys.assert_close(toys.draws(fit, "mean"), y.mean(), y.std(ddof=1) / 10, 60)
    toys.assert_close(toys.draws(fit, "sd"), 1.013 * y.std(ddof=1), y.std() / 194**0.5, 30)
