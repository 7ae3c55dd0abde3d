"""The rational model of clicking, against brute force and real recordings."""

import jax
import numpy as np
import pandas as pd
import pytest
from scipy import stats

import cogfit
from baselines.benchmarks import clicking as benchmark
from cogfit.catalog import clicks
from tests.catalog.test_likelihoods import score_statistics

PERSON = {
    "intercept": 300.0,
    "slope": 130.0,
    "miss_cost": 1.0,
    "tremor": 2.0,
    "undershoot": 0.0,
    "across_ratio": 1.0,
    "time_noise": 0.15,
    "pause": 0.02,
    "slip": 0.01,
}


@pytest.mark.parametrize("target", clicks.TARGETS)
def test_no_other_scatter_costs_less_than_the_chosen_one(target):
    rng = np.random.default_rng(0)
    params = {"intercept": 0.0, "slope": rng.uniform(30, 500, 200), "tremor": rng.uniform(0, 12, 200)}
    params |= {"miss_cost": np.exp(rng.uniform(-4, 7, 200))}
    design = {"distance": np.exp(rng.uniform(3, 8, 200)), "width": np.exp(rng.uniform(1, 6, 200))}
    chosen = np.asarray(jax.jit(clicks.chosen_scatter, static_argnums=0)(target, params, design), float)
    scatter = chosen * np.exp(np.linspace(-3, 3, 601))[:, None]
    miss = stats.chi2.sf(design["width"] ** 2 / 4 / (scatter**2 + params["tremor"] ** 2), 2 if target == "disc" else 1)
    time = params["slope"] * np.log2(1 + design["distance"] / (4.133 * scatter))
    assert ((time + 1000 * params["miss_cost"] * miss / (1 - miss)).argmin(axis=0) == 300).all()


def test_no_target_covers_the_start():
    designs = cogfit.catalog.clicking().designs
    assert designs["distance"].low - designs["width"].high / 2 >= 20


def test_a_one_dimensional_task_is_known_by_its_data():
    model, rng = cogfit.catalog.clicking(), np.random.default_rng(0)
    table = pd.DataFrame({"distance": 300, "width": 30, "time": 700, "along": rng.normal(0, 6, 100)})
    for across in ({}, {"across": 0}, {"across": rng.normal(0, 80, 100)}):
        data = cogfit.read(model, table.assign(**across))
        assert data.model_options == {"target": "bar"} and not data.datasets[0].outcomes["across"].any()
    assert cogfit.read(model, table.assign(across=rng.normal(0, 6, 100))).model_options == {}
    with pytest.raises(cogfit.ModelError, match="disc or bar"):
        cogfit.catalog.clicking("square")


@pytest.mark.slow
def test_clicks_on_a_bar_have_their_likelihood():
    assert (abs(score_statistics(cogfit.catalog.clicking("bar").fix(across_ratio=1.0))) < 4.5).all()


@pytest.mark.slow
def test_a_dearer_miss_makes_clicks_slower_and_surer():
    model, designs = cogfit.catalog.clicking(), {"distance": [400] * 20_000, "width": [30] * 20_000}
    hasty, careful = (model.simulate(PERSON | {"miss_cost": cost}, designs=designs) for cost in (0.3, 10))
    misses = [(np.hypot(it["along"], it["across"]) > 15).mean() for it in (hasty, careful)]
    assert misses[0] > 3 * misses[1] > 0 and careful["time"].median() > hasty["time"].median() + 50


@pytest.mark.slow
def test_people_who_aim_pass_and_those_who_click_anywhere_are_flagged():
    policy = cogfit.load("analyst", cogfit.catalog.clicking())
    aimed = [benchmark.scripted_session(policy, it, True, seed) for seed, it in enumerate(benchmark.SCATTERS.values())]
    anywhere = benchmark.RANDOM_PLACES["anywhere in the window"]
    flagged = benchmark.flagged(
        benchmark.fitted(
            [*aimed, *(benchmark.scripted_session(policy, anywhere, False, it) for it in (0, 1))], policy.model
        )
    )
    assert flagged >= {8, 9} and len(flagged) <= 5


@pytest.mark.slow
def test_a_real_recording_is_predicted_as_well_as_by_its_own_regression(real_data):
    trials = benchmark.recordings(real_data / "pointing/bmep_1d_trials.csv").query("participant == 2")
    fit = cogfit.fit(cogfit.catalog.clicking(), trials, verbose=False)
    means = trials.groupby(["distance", "width"], as_index=False)["time"].mean()
    line = stats.linregress(np.log2(means["distance"] / means["width"] + 1), means["time"])
    errors = fit.predict(means[["distance", "width"]], simulations=500_000)["time"] - means["time"]
    assert (errors**2).mean() < 1.25 * (1 - line.rvalue**2) * means["time"].var(ddof=0)
