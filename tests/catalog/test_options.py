"""A built-in model takes an open option from the data, and refuses one that they contradict."""

import jax
import numpy as np
import pandas as pd
import pytest
from scipy import integrate, stats

import cogfit
from cogfit import catalog
from cogfit.catalog.q_learning import complete
from cogfit.data.reading import with_data
from tests import toys

PERSON = {"drift": 0.6, "boundary": 1.8, "non_decision": 0.3, "bias": 0.45, "lapse": 0.04}
RNG = np.random.default_rng(0)


def options(model, table, **reading):
    return dict(cogfit.read(model, pd.DataFrame(table), **reading).model_options)


def levels(low, high, falling=False):
    level = np.linspace(low, high, 200)
    chance = 0.5 + 0.48 * stats.norm.cdf(np.linspace(-3, 3, 200) * (-1 if falling else 1))
    return {"level": level, "correct": RNG.random(200) < chance}


TIMES = {"response": ["upper", "lower", "timeout"], "rt": [0.5, 0.9, 1.6]}
OFFERS = {"amount_now": [20, 50], "amount_later": [80, 100], "delay": [30, 60], "waited": [1, 0]}
PULLS = {"block": 1, "choice": [1, 2] * 100}


@pytest.mark.parametrize(
    ("model", "table", "expected"),
    [
        (catalog.diffusion(), TIMES, {"deadline": 1.6}),
        (catalog.diffusion(), TIMES | {"deadline": [1, 2, 1.6]}, {"deadline": 2, "deadline_varies": True}),
        (
            catalog.diffusion(1),
            {"response": ["upper", "lower"] * 5, "rt": [0.5, None] * 5},
            {"deadline": 1, "go_no_go": True},
        ),
        (catalog.psychometric(), levels(0, 1), {}),
        (catalog.psychometric(), levels(0.5, 3), {"low": 0.5, "high": 3}),
        (catalog.psychometric(), levels(0, 1, falling=True), {"falling": True}),
        (catalog.intertemporal_choice(), OFFERS | {"delay_sooner": 0}, {}),
        (catalog.intertemporal_choice(), OFFERS | {"delay_sooner": [0, 7]}, {"both_delayed": True}),
        (catalog.intertemporal_choice(), OFFERS | {"amount_later": 50_000}, {"max_amount": 50_000}),
        (catalog.bandit(), PULLS | {"reward": RNG.integers(0, 2, 200)}, {"rewards": [0, 1]}),
        (catalog.bandit(), PULLS | {"reward": RNG.normal(size=200)}, {}),
        (catalog.bandit(), PULLS | {"reward": [3, 1, -3, -1] * 50}, {"spread_1": 3}),
    ],
)
def test_an_open_option_comes_from_the_data(model, table, expected):
    assert options(model, table) == expected


@pytest.mark.parametrize(
    ("model", "table", "name"),
    [
        (catalog.diffusion(10), TIMES, "deadline"),
        (catalog.diffusion(), {"response": "timeout", "rt": [1.0, 2.0]}, "deadline"),
        (catalog.diffusion(2), {"response": "upper", "rt": [1.0, 2.5]}, "deadline"),
        (catalog.diffusion(2), {"response": ["upper", "timeout"] * 5, "rt": [0.5, 2] * 5}, "go_no_go"),
        (catalog.psychometric(high=1), levels(0, 3), "high"),
        (catalog.intertemporal_choice(), OFFERS | {"sooner_delay_days": [0, 7]}, "delay_sooner"),
        (catalog.bandit(rewards=[0, 1]), PULLS | {"reward": RNG.normal(size=200)}, "rewards"),
    ],
)
def test_data_that_contradict_an_option_are_refused_with_its_name(model, table, name):
    with pytest.raises(cogfit.DataError, match=name):
        options(model, table)


def test_the_users_own_priors_and_fixed_values_stay():
    own = cogfit.catalog.retention().priors["a"]
    model, _ = with_data(catalog.psychometric().with_priors(width=own).fix(lapse=0.1), pd.DataFrame(levels(0, 3)), {})
    assert model.priors["width"] is own and model.fixed["lapse"] == 0.1 and model.priors.bounds("threshold") == (0, 3)


def test_with_no_deadline_lapses_fall_within_each_persons_own_times():
    table = pd.DataFrame({"participant": [1, 1, 2, 2], "response": "upper", "rt": [0.4, 0.8, 2.5, 0.6]})
    datasets = cogfit.read(catalog.diffusion(), table).datasets
    assert [dataset.schedule.designs["lapse_window"].tolist() for dataset in datasets] == [[0.8, 0.8], [2.5, 2.5]]


def test_an_arms_mean_is_worked_out_for_each_block():
    table = pd.DataFrame({"participant": 1, "block": [1, 1, 2, 2], "choice": [1, 1, 1, 2], "reward": [1, 1, 0, 0]})
    assert complete(table)["mean_1"].tolist() == pytest.approx([2.5 / 3, 2.5 / 3, 0.25, 0.25])


@pytest.mark.parametrize("go_no_go", [False, True])
def test_the_likelihood_sums_to_one_and_gives_the_simulators_shares_at_each_deadline(go_no_go):
    model = catalog.diffusion(2, deadline_varies=True, go_no_go=go_no_go)
    table = model.simulate(PERSON, designs={"deadline": [0.7, 2.0] * 10_000})
    with jax.enable_x64():
        chance = jax.jit(jax.vmap(lambda outcome, design: jax.numpy.exp(model.log_likelihood(outcome, PERSON, design))))
        for deadline, own in table.groupby("deadline"):
            times, shares = np.linspace(1e-4, deadline, 2001), {}
            for code, label in enumerate(["lower", "upper"] if go_no_go else ["lower", "upper", "timeout"]):
                found = chance({"response": np.full(2001, code), "rt": times}, {"deadline": np.full(2001, deadline)})
                timed = label == "upper" or (label == "lower" and not go_no_go)
                shares[label] = integrate.simpson(found, x=times) if timed else float(found[-1])
            assert sum(shares.values()) == pytest.approx(1, abs=1e-4)
            for label, share in shares.items():
                assert abs((own["response"] == label).mean() - share) < 4 * np.sqrt(share * (1 - share) / len(own))


@pytest.mark.slow
def test_go_no_go_data_with_no_time_for_a_withheld_press_recover_the_truth():
    person = {"boundary": 1.4, "non_decision": 0.35, "bias": 0.5, "lapse": 0.01}
    cues = {"go": (2.0, 600), "nogo": (-1.0, 300)}
    model = catalog.diffusion(1.2)
    parts = [model.simulate(person | {"drift": drift}, trials=count, seed=count) for drift, count in cues.values()]
    table = pd.concat(parts, keys=list(cues), names=["cue"]).reset_index(0)[["cue", "response", "rt"]]
    withheld = (table["response"] != "upper").to_numpy()
    table.loc[withheld, ["response", "rt"]] = "lower", np.nan
    found = toys.fit(model, table, vary="drift ~ cue").summary()
    for name, truth in (person | {"drift": 2.0, "drift~cue[nogo]": -3.0}).items():
        assert abs(found.loc[name, "mean"] - truth) < 3.5 * found.loc[name, "sd"], name
    assert found.loc["drift~cue[nogo]", "sd"] < 0.3


@pytest.mark.slow
def test_what_was_trained_for_some_data_keeps_their_options(tmp_path):
    first, second = pd.DataFrame(levels(0.5, 3)), pd.DataFrame(levels(0.5001, 2.9999))
    cogfit.amortise(catalog.psychometric(), first, budget=1000, verbose=False).save(tmp_path / "a.cogfit")
    estimator = cogfit.load(tmp_path / "a.cogfit", catalog.psychometric())
    assert estimator.model.settled_options == {"low": 0.5, "high": 3}
    assert toys.draws(toys.fit(catalog.psychometric(), second, estimator), "threshold").mean() > 1
    with pytest.raises(cogfit.StorageError, match="threshold"):
        cogfit.load(tmp_path / "a.cogfit", catalog.psychometric(high=2))


def test_a_value_of_the_wrong_shape_for_the_data_is_refused():
    model = cogfit.catalog.signal_detection().fix(criteria_0=[0.0, 0.5, 1.0])
    with pytest.raises(cogfit.ModelError, match=r"criteria_0 to have shape \(5,\)"):
        model.with_options({"highest": 6})


def test_a_lowest_level_above_the_default_range_leaves_the_highest_to_the_data():
    table = pd.DataFrame({"level": [5.0, 40.0, 80.0] * 4, "correct": [0, 1, 1] * 4})
    assert with_data(cogfit.catalog.psychometric(low=5), table, {})[0].designs["level"].high == 80
