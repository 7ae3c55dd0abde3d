import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import cogfit
from cogfit.data.defaults import conditions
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
