"""The classic models with a likelihood, against closed forms and published fits."""

import jax
import numpy as np
import pandas as pd
import pytest
from scipy import integrate, special, stats

import cogfit
from tests import toys

HURRIED = cogfit.catalog.diffusion(deadline=1.5)


def scores(model, params, outcomes):
    with jax.enable_x64(True):
        return np.asarray(jax.jit(jax.vmap(lambda it: model.log_likelihood(it, params, {})))(outcomes))


@pytest.mark.parametrize(
    ("drift", "boundary", "bias"), [(1.0, 1.5, 0.4), (-3.5, 0.6, 0.7), (0.2, 3.5, 0.5), (0.0, 1.0, 0.15)]
)
def test_the_diffusions_sampler_and_series_agree(drift, boundary, bias):
    model = HURRIED
    params = {"drift": drift, "boundary": boundary, "non_decision": 0.3, "bias": bias, "lapse": 0.03}
    times, table = np.linspace(0, 1.5, 6001), model.simulate(params, trials=20_000)
    chances = []
    for code, label in enumerate(["lower", "upper"]):
        density = np.exp(scores(model, params, {"response": np.full(len(times), code), "rt": times}))
        cumulative = integrate.cumulative_trapezoid(density, times, initial=0)
        places = np.interp(table.loc[table["response"] == label, "rt"], times, cumulative / cumulative[-1])
        assert stats.kstest(places, "uniform").pvalue > 0.001
        chances.append(cumulative[-1])
    chances.append(np.exp(scores(model, params, {"response": np.array([2]), "rt": np.array([1.5])})).item())
    assert sum(chances) == pytest.approx(1, abs=1e-4)
    for label, chance in zip(["lower", "upper", "timeout"], chances, strict=True):
        assert stats.binomtest(int((table["response"] == label).sum()), len(table), chance).pvalue > 0.001


def test_the_wiener_likelihood_is_that_of_rtdists(real_data):
    trials = pd.read_csv(real_data / "diffusion/rr98_s1.csv").query("not outlier")
    for fit in pd.read_csv(real_data / "diffusion/rr98_ref_wiener_s1.csv").to_dict("records"):
        rows, total = trials[trials["instruction"] == fit["instruction"]], 0
        for level, part in rows.groupby(np.digitize(rows["strength"], [10.5, 13.5, 16.5, 19.5]) + 1):
            params = {"drift": fit[f"v_{level}"], "boundary": fit["a"], "non_decision": fit["t0"], "bias": fit["z"]}
            outcomes = {"response": (part["response"] == "light").to_numpy(int), "rt": part["rt"].to_numpy()}
            total += scores(cogfit.catalog.diffusion(), params | {"lapse": 0.0}, outcomes).sum()
        assert -total == pytest.approx(fit["objective"], abs=0.01)


def test_the_bandits_likelihood_is_q_learning_that_starts_again_in_each_block():
    model, designs = (
        cogfit.catalog.bandit(1.0, 0.0, sticky=False),
        {"block": np.arange(60) // 10, "mean_1": 0.4, "mean_2": 0.0},
    )
    table = model.simulate({"rate": 0.4, "sensitivity": 2.0}, designs=pd.DataFrame(designs))
    assert (table.query("choice == 2")["reward"] == 0).all()
    tree = toys.fit(model, table, cogfit.Exact(sampler="particles")).to_arviz()
    rate, sensitivity = np.meshgrid(
        np.arange(0.5, 100) / 100, stats.lognorm.ppf(np.arange(0.5, 400) / 400, 1.5, 0, np.e**0.5)
    )
    logs = 0
    for _, block in table.groupby("block"):
        values = np.zeros((2, *rate.shape))
        for arm, reward in zip(block["choice"] - 1, block["reward"], strict=True):
            logs += special.log_softmax(sensitivity * values, axis=0)[arm]
            values[arm] += rate * (reward - values[arm])
    weights = special.softmax(logs)
    mean = (weights * rate).sum()
    toys.assert_close(tree["posterior"]["rate"].values, mean, (weights * (rate - mean) ** 2).sum() ** 0.5, 300)


def test_a_sticky_bandit_is_pulled_toward_its_last_choice_and_toward_one_side():
    model, params = cogfit.catalog.bandit(), {"rate": 0.5, "sensitivity": 2.0, "stickiness": 1.5, "side": 0.3}
    table = pd.DataFrame(
        {"block": [1, 1, 1, 2], "mean_1": 0, "mean_2": 0, "choice": [2, 1, 1, 2], "reward": [1.0, -1, 0, 0]}
    )
    own = cogfit.read(model, table).datasets[0]
    found = model.score({name: np.array([it]) for name, it in params.items()}, own.schedule, own.outcomes)[0]
    np.testing.assert_allclose(found, special.log_expit([-0.3, 0.3 - 1 - 1.5, 0.3 - 2 + 1.5, -0.3]))


def holds(fit, **references):
    found = fit.summary()
    return all(found.loc[name, "5%"] < value < found.loc[name, "95%"] for name, value in references.items())


def test_published_fits_lie_inside_the_intervals(real_data):
    columns, particles = {"correct_count": "n_correct", "n": "n_total"}, cogfit.Exact(sampler="particles")
    path = real_data / "psychometric/psignifit_demo_2afc.csv"
    fit = toys.fit(cogfit.catalog.psychometric(high=0.01), path, particles, columns=columns)
    assert holds(fit, threshold=0.004645, width=0.004684)
    columns = {"amount_now": "val_imm", "amount_later": "val_del", "delay": "del", "waited": "imm_chosen"}
    options = {"columns": columns, "where": "id == 1", "maps": {"waited": {"True": 0, "False": 1}}}
    path = real_data / "discounting/tempodisco_study.csv"
    assert holds(
        toys.fit(cogfit.catalog.intertemporal_choice(), path, particles, **options), k=0.01728, sensitivity=0.06758
    )


def test_the_exponential_forms_follow_their_equations():
    recall = cogfit.catalog.retention(form="exponential").log_likelihood
    assert np.exp(recall({"recalled": 1}, {"a": 0.8, "b": 0.1}, {"lag": 10.0})) == pytest.approx(0.8 / np.e)
    wait = cogfit.catalog.intertemporal_choice("exponential").log_likelihood
    design = {"amount_now": 30.0, "amount_later": 100.0, "delay": 100.0}
    chance = np.exp(wait({"waited": 0}, {"k": 0.01, "sensitivity": 0.1}, design))
    assert chance == pytest.approx(special.expit(3 - 10 / np.e), rel=1e-5)
