import jax
import numpy as np
import numpyro.distributions as dist
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import cogfit
from cogfit.data.defaults import conditions, fitted_statistics, regression_statistics
from cogfit.data.statistics import compute
from cogfit.data.summaries import summaries_of
from tests import toys


def observed(model, table, **options):
    summaries = summaries_of(model, cogfit.read(model, table, **options).datasets[0])
    return dict(zip(summaries.names, summaries.observed, strict=True))


def test_default_summaries_are_by_condition():
    model = toys.box(designs={"side": cogfit.Choice(["left", "right"])})
    table = model.simulate(trials=100)
    found, left = observed(model, table), table.query("side == 'left'")["y"]
    assert [found[f"y_{kind}[side=left]"] for kind in ("mean", "sd", "median")] == pytest.approx(
        [left.mean(), left.std(), left.median()]
    )


@given(st.lists(st.floats(0, 100) | st.sampled_from([0.0, 1.0, 100.0]), min_size=1, max_size=200))
def test_the_conditions_of_one_design_hold_each_trial_once(retention, lags):
    dataset = cogfit.read(retention, pd.DataFrame({"lag": lags, "recalled": 1})).datasets[0]
    found = conditions(retention, dataset)
    assert sorted(np.concatenate([condition.rows for condition in found])) == list(range(len(lags)))
    assert len({condition.label for condition in found}) == len(found) >= min(2, len(set(lags)))


def test_dependent_trials_get_lagged_summaries_within_blocks():
    table = pd.DataFrame({"block": np.repeat([1, 2], 10), "choice": np.repeat([0, 1], 10), "reward": [0, 1] * 10})
    found = observed(toys.learner(), table)
    assert found["tendency_to_repeat_choice"] == 0.5 and found["tendency_to_repeat_reward"] == -0.5


def test_a_design_is_lagged_only_if_it_changes_from_trial_to_trial():
    designs = {"block": cogfit.Integer(1, 4), "side": cogfit.Binary()}
    model, rng = toys.box(designs=designs, independent_trials=False), np.random.default_rng(0)
    table = pd.DataFrame(
        {"block": np.repeat([1, 2, 3, 4], 25), "side": rng.integers(2, size=100), "y": rng.random(100)}
    )
    found = observed(model, table)
    assert "link_of_y_with_the_last_side" in found and "link_of_y_with_the_last_block" not in found


def test_a_fit_has_the_interquartile_range_however_many_data_sets_come_at_once():
    values = np.random.default_rng(0).standard_cauchy((3000, 50))
    statistics = fitted_statistics(toys.box(), cogfit.read(toys.box(), pd.DataFrame({"y": values[0]})).datasets[0])
    found = compute([it for it in statistics if it.name == "y_iqr"], {"y": values})[:, 0]
    np.testing.assert_allclose(found, np.subtract(*np.quantile(values, [0.75, 0.25], axis=1)))


def test_a_short_tailed_outcome_needs_no_interquartile_range():
    table = pd.DataFrame({"y": np.random.default_rng(0).normal(size=200)})
    assert fitted_statistics(toys.box(), cogfit.read(toys.box(), table).datasets[0]) is None


def test_resampling_people_gives_the_published_standard_errors(real_data, menu):
    data = cogfit.read(menu, real_data / "menu/bailly2014_trials.csv", columns={"time": "tct_ms"}, pool=True)
    summaries = summaries_of(menu, data.datasets[0])
    demo = {entry.statistic.name: entry for entry in cogfit.catalog.menu_times(menu).datasets[0].entries}
    assert summaries.observed == pytest.approx([demo[name].value for name in summaries.names], rel=0.003)
    assert np.sqrt(np.diag(summaries.stated_covariance)) == pytest.approx(
        [demo[name].se for name in summaries.names], rel=0.15
    )


@pytest.mark.parametrize(
    ("function", "phrase"),
    [
        (lambda outcomes, designs: outcomes["y"].mean(), "must return a dict"),
        (lambda outcomes, designs: {"all": outcomes["y"]}, "must be one number"),
        (lambda outcomes, designs: {"mean": outcomes["rt"].mean()}, "KeyError: 'rt'"),
        (lambda outcomes, designs: {"log": np.log(outcomes["y"].min())}, "log is not finite"),
    ],
)
def test_a_mistake_in_summaries_is_explained(function, phrase):
    with pytest.raises(cogfit.ModelError, match=phrase):
        observed(toys.box(summaries=function), pd.DataFrame({"y": [-1.0, 1.0]}))


def regression(trials=120, **declared):
    """y ~ N(w . x, 0.5^2), with three designs and w ~ N(0, 1)."""
    model = toys.box(
        lambda rng, params, designs: {"y": rng.normal(params["w"] @ [designs[name] for name in "abc"], 0.5)},
        priors={"w": dist.Normal(0.0, 1.0).expand([3])},
        designs=dict.fromkeys("abc", cogfit.Real(-1, 1)),
        **declared,
    )
    return model, model.simulate({"w": [1.0, -0.5, 0.3]}, trials=trials)


def test_regression_summaries_share_no_noise_and_leave_the_residual_sd():
    model, table = regression()
    (dataset,) = cogfit.read(model, table).datasets
    statistics = regression_statistics(model, dataset)
    signal = 50 * table["a"] * table["b"] - 20 * table["c"]
    values = compute(statistics, {"y": signal.to_numpy() + np.random.default_rng(0).normal(0, 2, (4000, 120))})
    columns = pd.DataFrame(values, columns=[statistic.name for statistic in statistics])
    linear = columns.filter(like="y_mean").drop(columns=columns.filter(like="spread"))
    np.testing.assert_allclose(linear.cov() * 120 / 4, np.eye(linear.shape[1]), atol=0.1)
    assert (columns["y_residual_sd"] ** 2).mean() == pytest.approx(4 * (120 - linear.shape[1]) / 119, rel=0.01)


def test_one_design_or_a_models_own_choice_keeps_the_statistics_by_condition(retention):
    for model, table in (regression(summaries=["median"]), (retention, retention.simulate(trials=100))):
        assert regression_statistics(model, cogfit.read(model, table).datasets[0]) is None


def test_bolfi_gives_the_conjugate_posterior_of_a_regression():
    model, table = regression()
    fit, designs = toys.fit(model, table, cogfit.Bolfi()), table[list("abc")].to_numpy()
    covariance = np.linalg.inv(designs.T @ designs / 0.25 + np.eye(3))
    means = covariance @ designs.T @ table["y"] / 0.25
    for draws, mean, variance in zip(toys.draws(fit, "w").T, means, np.diag(covariance), strict=True):
        toys.assert_close(draws, mean, variance**0.5, 80)
    names = fit.predictions()["summary"]
    assert {"y_residual_sd", "y_mean"} < set(names) and any(name.startswith("y_sd[a=") for name in names)


def test_everyone_shares_one_compilation_of_a_models_own_summaries_however_few_their_data_sets():
    def summaries(outcomes, designs):
        assert isinstance(outcomes["y"], jax.core.Tracer)
        return {"top": outcomes["y"].max(), "mean": outcomes["y"].mean()}

    normal = toys.normal()
    model = cogfit.Model(normal.simulator, priors=normal.priors, outcomes=normal.outcomes, summaries=summaries)
    table = pd.DataFrame({"participant": [1, 1, 2, 2], "y": [0.0, 2.0, 3.0, 5.0]})
    first, second = (summaries_of(model, dataset) for dataset in cogfit.read(model, table).datasets)
    assert first.names == ("top", "mean") and second.observed.tolist() == [5, 4]
    assert second.of({"y": np.ones((3, 2))}).tolist() == [[1, 1]] * 3
    assert len(model.compiled) == 1
