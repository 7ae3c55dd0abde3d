"""`Fit.latents` against NumPy's replay of a learner, and tables that lack the designs which only the simulator uses."""

import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pandas as pd
import pytest

import cogfit
from cogfit.cli import main
from cogfit.model.latents import Replay

pytestmark = pytest.mark.filterwarnings("ignore::cogfit.CogfitWarning")
CHANCES = ["chance[0]", "chance[1]"]


def trial(params, design, values):
    numpyro.deterministic("value", values)
    choice = numpyro.sample("choice", dist.Categorical(logits=params["sensitivity"] * values))
    reward = numpyro.sample("reward", dist.Bernoulli(design["chance"][choice]).mask(False))
    numpyro.deterministic("error", reward - values[choice])
    numpyro.deterministic("regret", design["chance"].max() - design["chance"][choice])


def learn(values, params, design, outcome):
    return values.at[outcome["choice"]].add(params["rate"] * (outcome["reward"] - values[outcome["choice"]]))


def bandit():
    return cogfit.Model.from_numpyro(
        trial,
        priors={"rate": dist.Uniform(0.0, 1.0), "sensitivity": dist.Uniform(0.0, 10.0)},
        designs={"chance": cogfit.Vector(cogfit.Real(0, 1), 2)},
        outcomes={"choice": cogfit.Choice(["left", "right"]), "reward": cogfit.Binary()},
        state=cogfit.State(lambda params: jnp.zeros(2), learn, reset_on="block"),
    )


@pytest.fixture(scope="module")
def model():
    return bandit()


def study(model, people):
    """Two blocks that take turns, and people whose rows take turns too."""
    designs = {"block": np.tile(["a", "b"], 45), "chance": np.tile([[0.8, 0.2], [0.3, 0.7]], (45, 1))}
    table = model.simulate({"rate": 0.3, "sensitivity": 4.0}, designs=designs, participants=people)
    return table.assign(step=np.tile(np.arange(90), people)).sort_values("step", kind="stable", ignore_index=True)


def replayed(rows, rates):
    """Each row's values and prediction error at each draw. `rates` is shaped (draw,), or (row, draw)."""
    rates = np.broadcast_to(rates, (len(rows), np.shape(rates)[-1]))
    values, found = {block: np.zeros((2, rates.shape[1])) for block in rows["block"]}, []
    for rate, (_, row) in zip(rates, rows.iterrows(), strict=True):
        own = values[row["block"]]
        arm = int(row["choice"] == "right")
        error = row["reward"] - own[arm]
        found.append([own[0].copy(), own[1].copy(), error])
        own[arm] += rate * np.nan_to_num(error)
    return np.array(found)


def check_against_replay(fit, table):
    latents, names = fit.latents(), ["value[0]", "value[1]", "error"]
    for person, rows in table.groupby("participant"):
        own = latents[latents["participant"] == person]
        assert own["source_row"].tolist() == (rows.index + 1).tolist()
        assert own["trial"].tolist() == list(range(1, len(rows) + 1))
        expected = replayed(rows, fit.tree["posterior"]["rate"].sel(participant=person).values.ravel())
        np.testing.assert_allclose(own[names], expected.mean(axis=-1), atol=1e-9)
        np.testing.assert_allclose(own[[f"{n}_sd" for n in names]], expected.std(axis=-1, ddof=1), atol=1e-7)


def test_latents_are_a_replay_of_the_learner_with_unscored_and_lost_trials(model, tmp_path):
    table = study(model, 2)
    table.loc[41, ["choice", "reward"]] = np.nan
    fit = cogfit.fit(model, table, where="step >= 5", allow_lost=True, verbose=False)
    check_against_replay(fit, table)
    latents = fit.latents().set_index("source_row").sort_index()
    assert np.flatnonzero(~latents["scored"]).tolist() == [*range(10), 41]
    assert latents["regret_sd"].max() == 0 and latents["regret"].max() == pytest.approx(0.6)
    fit.save(tmp_path / "fit.nc")
    pd.testing.assert_frame_equal(cogfit.Fit.load(tmp_path / "fit.nc").latents(), fit.latents())


def test_a_table_without_the_designs_that_only_the_simulator_uses_gives_the_same_posterior(model):
    table = study(model, 2)
    whole, spare = (cogfit.fit(model, it, verbose=False) for it in (table, table.drop(columns=CHANCES)))
    pd.testing.assert_frame_equal(whole.summary(), spare.summary())
    assert "regret" not in spare.latents() and "chance[0]" not in spare.tree["constant_data"]
    assert not spare.predictions()["summary"].str.contains("reward|repeat").any()
    assert "misfit" not in set(spare.diagnostics()["code"])
    with pytest.raises(cogfit.CogfitError, match=r"needs chance\[0\], chance\[1\]"):
        cogfit.fit(model, table.drop(columns=CHANCES), cogfit.SmcAbc(), verbose=False)


def test_each_row_names_its_file(model, tmp_path):
    table = study(model, 1)
    paths = [tmp_path / "a.csv", tmp_path / "b.csv"]
    table[:50].to_csv(paths[0], index=False)
    table[50:].to_csv(paths[1], index=False)
    cogfit.fit(model, paths, blocks="resume", verbose=False).save(tmp_path / "fit.nc")
    latents = cogfit.Fit.load(tmp_path / "fit.nc").latents()
    assert latents["file"].tolist() == [str(paths[0])] * 50 + [str(paths[1])] * 40
    assert latents["source_row"].tolist() == [*range(2, 52), *range(2, 42)]


def test_without_them_each_trial_is_simulated_from_the_real_history(model):
    table = study(model, 1)
    (dataset,) = cogfit.read(model, table.drop(columns=CHANCES)).datasets
    count = 2048
    params = {"rate": np.full(count, 0.3), "sensitivity": np.full(count, 4.0)}
    simulated = model.run(params, dataset.schedule, 0, np.arange(count))
    values = replayed(table, [0.3])[dataset.places - 1, :, 0]
    chance = 1 / (1 + np.exp(4 * (values[:, 0] - values[:, 1])))
    assert (abs(simulated["choice"].mean(axis=0) - chance) < 5.5 * np.sqrt(chance * (1 - chance) / count)).all()
    assert (simulated["reward"] == dataset.outcomes["reward"]).all()


@pytest.mark.slow
def test_a_rival_models_latents_are_given_that_model(model):
    table = study(model, 1).drop(columns=CHANCES)
    fit = cogfit.fit(cogfit.one_of({"free": model, "held": model.fix(rate=0.3)}), table, verbose=False)
    rates = fit.tree["posterior"]["free.rate"].values.ravel()
    np.testing.assert_allclose(fit.latents()["free.error"], replayed(table, rates)[:, 2].mean(axis=-1), atol=1e-9)
    unvisited = fit.to_arviz()
    unvisited["point_estimate"]["free.rate"].values[...] = np.nan
    blank = cogfit.Fit(unvisited).latents().isna().all()
    assert blank["free.error"] and blank["free.value[0]_sd"] and not blank["held.error"]


def shifted(**functions):
    return cogfit.Model(
        lambda key, params, design: {"go": 1, "y": dist.Normal(params["mean"] + design["x"]).sample(key)},
        priors={"mean": dist.Normal()},
        designs={"x": cogfit.Real(0, 1)},
        outcomes={"go": cogfit.Binary(), "y": cogfit.Real()},
        **functions,
    )


def test_a_design_that_the_likelihood_uses_or_forgot_is_demanded():
    table = pd.DataFrame({"go": [1, 1], "y": [0.1, 0.2]})
    for mean in (lambda params, design: params["mean"] + design["x"], lambda params, design: params["mean"]):
        model = shifted(log_likelihood=lambda outcome, *given, mean=mean: -((outcome["y"] - mean(*given)) ** 2))
        with pytest.raises(cogfit.DataError, match="no column for the design 'x'"):
            cogfit.read(model, table)


def test_a_latent_of_an_absent_value_is_missing_unless_it_allows_for_that():
    def latents(outcome, params, design):
        return {"plain": outcome["y"] - params["mean"], "masked": outcome["go"] * outcome["y"]}

    model = shifted(latents=latents, absent={"y": {"go": 0}})
    (dataset,) = cogfit.read(model, pd.DataFrame({"x": 0.5, "go": [1, 0], "y": [3.0, np.nan]})).datasets
    trials = dataset.schedule, dataset.outcomes
    found = Replay(model, *trials).values({"mean": np.ones(1)}, *trials)
    np.testing.assert_array_equal([found["plain"][0], found["masked"][0]], [[2, np.nan], [3, 0]])


@pytest.mark.parametrize(
    ("latents", "words"),
    [
        (lambda outcome, params, design: outcome["y"], "must return a dict"),
        (lambda outcome, params, design: {"trial": 1}, "rename that latent"),
        (lambda outcome, params, design: {"a": params["maen"]}, r"Your latents\(outcome, params, design\) failed"),
    ],
)
def test_a_mistake_in_the_latents_is_named(latents, words):
    model = shifted(latents=latents)
    (dataset,) = cogfit.read(model, pd.DataFrame({"x": [0.5], "go": 1, "y": 3.0})).datasets
    with pytest.raises(cogfit.ModelError, match=words):
        Replay(model, dataset.schedule, dataset.outcomes)


def test_a_black_box_has_latents_vectors_and_angles():
    def simulator(rng, params, designs):
        return {"aim": designs["lures"] + params["bias"] + rng.normal(0, 1, designs["lures"].shape)}

    angles = cogfit.Vector(cogfit.Circular(0, 360), 2)
    model = cogfit.BlackBox(
        simulator,
        priors={"bias": dist.Uniform(0.0, 90.0)},
        designs={"lures": angles},
        outcomes={"aim": angles},
        latents=lambda outcomes, params, designs: {"expected": designs["lures"] + params["bias"]},
    )
    table = model.simulate({"bias": 40.0}, designs={"lures": [[350, 10], [0, 100]]})
    np.testing.assert_allclose(table[["aim[0]", "aim[1]"]], [[30, 50], [40, 140]], atol=6)
    (dataset,) = cogfit.read(model, table).datasets
    trials = dataset.schedule, dataset.outcomes
    assert Replay(model, *trials).values({"bias": np.ones(1)}, *trials)["expected[1]"].tolist() == [[11, 101]]


@pytest.mark.slow
def test_latents_follow_fixed_values_and_formulas(model):
    table = study(model, 1)
    fit = cogfit.fit(
        model.fix(sensitivity=4.0), table.assign(late=table["step"] >= 40), vary="rate ~ late", verbose=False
    )
    posterior = {name: it.values.ravel() for name, it in fit.tree["posterior"].data_vars.items()}
    base = posterior.pop("rate")
    (effect,) = posterior.values()
    odds = base / (1 - base) * np.exp(effect * (table["step"].to_numpy() >= 40)[:, None])
    expected = replayed(table, odds / (1 + odds))
    np.testing.assert_allclose(fit.latents()["error"], expected[:, 2].mean(axis=-1), atol=1e-9)


@pytest.mark.slow
def test_a_group_fit_has_each_persons_latents(model):
    table = study(model, 4)
    check_against_replay(cogfit.fit(model, table.drop(columns=CHANCES), cogfit.Group(draws=400), verbose=False), table)


@pytest.mark.slow
def test_the_command_line_writes_them_beside_the_files_rows(model, tmp_path):
    study(model, 2).drop(columns=CHANCES).to_csv(tmp_path / "people.csv", index=False)
    main(["fit", f"{__file__}:bandit", str(tmp_path / "people.csv"), "--out", str(tmp_path / "out")])
    latents = pd.read_csv(tmp_path / "out" / "latents.csv").sort_values("source_row")
    table = pd.read_csv(tmp_path / "people.csv")
    assert (latents["source_row"] - 2).tolist() == table.index.tolist()
    chosen = np.where(table["choice"] == "left", latents["value[0]"], latents["value[1]"])
    np.testing.assert_allclose(latents["error"] + chosen, table["reward"], atol=1e-5)


@pytest.mark.slow
def test_a_group_fits_latents_have_the_effects_of_items_and_of_groups_of_people():
    def rating(params, design):
        numpyro.sample("y", dist.Normal(numpyro.deterministic("expected", params["mean"]), 0.1))

    model = cogfit.Model.from_numpyro(rating, priors={"mean": dist.Normal(0.0, 2.0)}, outcomes={"y": cogfit.Real()})
    person, item = (index.ravel() for index in np.indices((6, 24)))
    truth = 0.2 * person + 1.5 * (person % 2) + (item % 6 - 2.5) / 2
    table = pd.DataFrame({"participant": person, "item": item % 6, "patient": person % 2})
    table["y"] = np.random.default_rng(0).normal(truth, 0.1)
    latents = cogfit.fit(model, table, vary="mean ~ patient + (1 | participant) + (1 | item)", verbose=False).latents()
    # Each is a person's mean plus an item's, of 24 trials each, so its standard error is 0.028.
    assert abs(latents["expected"] - truth).max() < 5 * 0.028
    assert latents["expected_sd"].between(0.02, 0.04).all()
