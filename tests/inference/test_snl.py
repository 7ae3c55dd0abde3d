"""`Snl`'s parts, and what it does beyond the contract."""

import runpy
import time
from pathlib import Path
from types import SimpleNamespace

import jax
import numpy as np
import numpyro.distributions as dist
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import special

import cogfit
from baselines.benchmarks.calibration.scoring import people_of, posed
from cogfit.inference import fitting
from cogfit.inference.calibration import calibrated
from cogfit.inference.snl import compression, inputs, memory
from cogfit.model.schedule import Schedule
from cogfit.simulation import cost, probe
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


@given(st.lists(st.tuples(st.booleans(), st.booleans(), st.booleans(), st.booleans()), min_size=2, max_size=20))
@settings(max_examples=25, derandomize=True)
def test_the_memory_holds_each_arms_value_under_the_delta_rule(trials):
    arm, paid, new_block, lost = np.array(trials).T
    schedule = Schedule.of({}, len(trials), blocks=np.cumsum(new_block), lost=lost)
    series = [it.astype(np.float32)[:, None] for it in (arm, paid)]
    found = memory.Memory(schedule, {}, ["arm", "paid"], series).before_each_trial(series)
    for trial, averages in enumerate(found):
        if schedule.fresh[trial]:
            values = np.zeros(2)
        for value in (*values, values.max()):
            assert abs(averages - value).min() < 1e-5
        values[int(arm[trial])] += 0.2 * (paid[trial] - paid.mean() - values[int(arm[trial])]) * (not lost[trial])


def test_a_data_sets_own_directions_are_those_of_a_regression_without_it():
    rng = np.random.default_rng(0)
    params = rng.standard_normal((300, 2))
    statistics, targets = (
        params @ rng.standard_normal((2, 30)) + rng.standard_normal((300, 30)),
        targets_of(params, 240),
    )
    found = compression.Directions.of(statistics, targets)
    centred = statistics[:240] - statistics[:240].mean(axis=0)
    # The ridge is whatever makes the slopes solve their own equations.
    penalties = (centred.T @ (targets.linear - centred @ found.slopes) / found.slopes)[:, 0]
    without = np.linalg.solve(centred[1:].T @ centred[1:] + np.diag(penalties), centred[1:].T @ targets.linear[1:])
    np.testing.assert_allclose(found.slopes - np.outer(found.own_slopes[0], found.own_errors[0]), without, atol=1e-8)
    assert not found.own_errors[240:].any()


@pytest.mark.parametrize(
    ("seconds", "method"),
    [(0.001, cogfit.Snl()), (0.1, cogfit.Snl(2000)), (60.0, cogfit.Bolfi(200, up_to=600))],
    ids=str,
)
def test_the_default_goes_by_the_cost_of_a_call_and_not_by_the_number_of_people(monkeypatch, seconds, method):
    monkeypatch.setattr(probe, "timed", lambda call, may_wait: (call(), seconds))
    model = toys.box()
    for people in (1, 50):
        table = DATA.assign(participant=np.arange(50) % people)
        assert fitting.choose_method(model, cogfit.read(model, table))[0] == method


def test_a_few_slow_timings_near_a_limit_do_not_change_the_method(monkeypatch):
    timings = iter([0.03] * 5 + [0.015] * 20)
    monkeypatch.setattr(probe, "timed", lambda call, may_wait: (call(), next(timings)))
    assert fitting.choose_method(toys.box(), cogfit.read(toys.box(), DATA))[0] == cogfit.Snl()


def test_a_simulator_that_waits_is_charged_for_it_but_not_for_queueing(monkeypatch):
    monkeypatch.setattr(cost, "_seconds_queued", lambda: 0.0)
    assert cost.timed(lambda: time.sleep(0.03), may_wait=True)[1] >= 0.029
    clock, queued = iter([0.0, 500.0]), iter([10.0, 410.0])
    monkeypatch.setattr(cost, "time", SimpleNamespace(perf_counter=clock.__next__, process_time=lambda: 0.0))
    monkeypatch.setattr(cost, "_seconds_queued", queued.__next__)
    assert cost.timed(lambda: time.sleep(0.03), may_wait=True)[1] == 100


def test_a_default_fit_probes_once_and_its_recorded_call_repeats_it(monkeypatch):
    monkeypatch.setattr(probe, "timed", lambda call, may_wait: (call(), 60.0))
    calls = []
    model = toys.box(lambda *given: calls.append(1) or toys.noisy_mean(*given))
    fit = toys.fit(model, DATA, workers=1)
    assert len(calls) == fit.tree.attrs["simulations"]
    again = eval(
        fit.tree.attrs["call"].replace("seed=", "workers=1, seed="), {"cogfit": cogfit, "model": model, "data": DATA}
    )
    np.testing.assert_array_equal(toys.draws(fit, "mu"), toys.draws(again, "mu"))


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
def test_a_learners_posterior_is_nearly_as_narrow_as_the_exact_one():
    table = people_of("learner", range(1), seed=0)
    exact, found = (toys.fit(posed("learner", form), table).summary() for form in ("likelihood", "compiled"))
    assert 0.75 < (found["sd"] / exact["sd"]).median() < 1.4
    assert (abs(found["mean"] - exact["mean"]) / exact["sd"]).median() < 0.8


@pytest.mark.slow
@pytest.mark.parametrize("method", [cogfit.Snl(), cogfit.SmcAbc(), cogfit.Bolfi()], ids=str)
def test_rival_models_get_the_probabilities_that_quadrature_gives(method):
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
    model = cogfit.one_of({name: rival(curve) for name, curve in curves.items()})
    fits = [toys.fit(model, pd.DataFrame({"x": x, "y": y}), method, seed=seed) for seed in range(3)]
    assert 0.1 < exact[0] < 0.9
    assert np.mean([fit.probabilities()["probability"] for fit in fits], axis=0) == pytest.approx(exact, abs=0.15)
    sd = np.mean([fit.summary().loc["line.size", "sd"] for fit in fits])
    assert sd == pytest.approx((x @ x + 1 / 4) ** -0.5, rel=0.25)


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


@pytest.mark.slow
def test_the_worked_example_goes_from_raw_files_to_a_paper(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = runpy.run_path(str(Path(__file__).parents[2] / "examples/likelihood_free.py"), run_name="__main__")
    found = names["fit"].summary()
    for person, params in names["PEOPLE"].items():
        assert (abs(found.loc[person, "mean"] - pd.Series(params)) < 4 * found.loc[person, "sd"]).all()
        assert found.loc[(person, "non_decision"), "sd"] < 0.05
    assert "sequential neural likelihood" in (tmp_path / "results/methods.txt").read_text("utf-8")
    assert all((tmp_path / "results" / name).stat().st_size > 5000 for name in ("report.html", "quantiles.pdf"))
