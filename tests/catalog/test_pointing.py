"""The pointing models, and the policies that come with them."""

from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
import pandas as pd
import pytest
from scipy import stats

import cogfit
from cogfit.catalog.pointing import studies, task
from cogfit.cli.study import read_study
from tests import toys

PERSON = {"motor_noise": 0.07, "perceptual_noise": 0.09, "intercept": 175.0}
STUDIES = Path(__file__).parents[2] / "examples" / "studies"


@pytest.fixture(scope="module")
def tradeoff():
    return cogfit.catalog.gaze_tradeoff()


def exceeds(more, fewer):
    return more.mean() - fewer.mean() > 4 * np.hypot(more.sem(), fewer.sem())


def test_the_parts_follow_their_equations():
    normals, start = np.random.default_rng(0).normal(size=(4000, 2)), jnp.array([-0.6, -0.8])
    landings = jax.vmap(lambda it: task.motor(start, jnp.zeros(2), it, PERSON))(normals)
    toys.assert_close(np.asarray(landings) @ [0.6, 0.8], 0, 0.07, 4000)
    toys.assert_close(np.asarray(landings) @ [-0.8, 0.6], 0, 0.4 * 0.07, 4000)
    looks = jax.vmap(lambda it: task.perception(start / 2, it, PERSON))(normals)
    toys.assert_close(np.ravel(looks.mean), 0, 0.09 / 2, 8000)
    fused = task.memory(task.Belief(jnp.array([1.0, 0.0]), 1.0), task.Belief(jnp.array([0.0, 2.0]), 3.0))
    assert fused.mean.tolist() == [0.25, 1.5] and fused.precision == 4
    assert task.detection(start, {"width": 0.05}) == pytest.approx(0.5 + 0.5 / np.e)
    assert task.utility(250.0, True, {"preference": 2.0}) == -2.25


def test_times_are_linear_in_amplitude_and_a_hit_is_a_landing_on_the_target(tradeoff):
    table = tradeoff.simulate(PERSON | {"preference": 0.3}, trials=4000)
    last = np.hypot(table["fixation_along"].str[-1], table["fixation_across"].str[-1])
    assert ((last < table["width"] / 2) == table["hit"]).all() and 0 < table["hit"].mean() < 1
    np.testing.assert_allclose(table["fixation_time"].map(sum), table["time"])
    degrees = 23.36 * np.hypot(table["fixation_along"].str[0] + table["distance"], table["fixation_across"].str[0])
    toys.assert_close(np.log(table["fixation_time"].str[0] / (2.7 * degrees + 175)), 0, 0.05, 4000)


def test_corrections_undershoot_and_misses_emerge(tradeoff):
    def simulate(**changes):
        table = tradeoff.simulate(PERSON | {"preference": 1.5} | changes, trials=4000)
        short = -table["fixation_along"].str[0] / table["distance"]
        return table.assign(undershoot=short.where(short < 0.9))

    steady, shaky = simulate(motor_noise=0.02), simulate(motor_noise=0.19)
    assert exceeds(shaky["submovements"], steady["submovements"]) and exceeds(shaky["undershoot"], steady["undershoot"])
    assert exceeds(simulate(motor_noise=0.02, perceptual_noise=0.19)["submovements"], steady["submovements"])
    assert exceeds(steady["hit"], simulate(motor_noise=0.02, preference=0.25)["hit"])


def test_gaze_follows_fitts_law():
    grid = pd.MultiIndex.from_product([[2.5, 5, 10, 20], [0.3, 0.6, 1.2, 2.4]], names=["distance", "width"])
    table = cogfit.catalog.gaze_pointing(unit="deg").simulate(PERSON, designs=pd.concat([grid.to_frame()] * 250))
    means = table.groupby(["distance", "width"], as_index=False)["time"].mean()
    assert stats.linregress(np.log2(means["distance"] / means["width"] + 1), means["time"]).rvalue ** 2 > 0.95


def test_everything_shipped_is_small_and_is_for_its_model():
    assert sum(path.stat().st_size for path in studies.TRAINED.iterdir()) < 5_000_000
    models = [cogfit.catalog.mouse_pointing(level) for level in ("low", "high")] + [cogfit.catalog.gaze_pointing()]
    for model in models:
        methods = [cogfit.load(role, model).training.method for role in ("analyst", "estimator")]
        assert methods == ["Analyst", "RandomAnalyst"]
    with pytest.raises(cogfit.StorageError, match="another model"):
        cogfit.load(models[0].policies["analyst"], models[1])


@pytest.mark.slow
def test_a_study_file_finds_the_analyst_calibrated_and_better_than_random_designs(tmp_path):
    study = read_study(STUDIES / "gaze-tradeoff.toml")
    assert list(study["contestants"]) == ["analyst", "random", "fixed"]
    del study["contestants"]["fixed"]
    result = cogfit.compare(**study, verbose=False)
    assert (abs(result.summary().loc["coverage"] - 0.9) < 4 * np.sqrt(0.09 / 500)).all(axis=None)
    gap = result.table.query("metric == 'relative_error_difference' and contestant == 'analyst' and trial == 10")
    assert gap["value"].item() < -3 * gap["se"].item()
    hits = result.behaviour.query("parameter == 'preference' and outcome == 'hit'")
    assert hits["value"].iloc[-1] - hits["value"].iloc[0] > 4 * hits["se"].iloc[0]
    assert "Behaviour against each parameter" in result.save(tmp_path).read_text("utf-8")


@pytest.mark.slow
def test_an_experiment_in_pixels_logs_its_fixations_resumes_and_is_fitted_from_its_log(tmp_path):
    model = cogfit.catalog.gaze_pointing(unit="px", scale=1000)
    policy, log, told = cogfit.load("analyst", model), tmp_path / "p01.jsonl", []
    for trial in range(10):
        if trial in (0, 6):
            experiment = cogfit.Experiment(policy, log=log, seed=1)
        design = experiment.ask()
        assert 100 <= design["distance"] <= 900 and 10 <= design["width"] <= 300
        row = model.simulate(PERSON, designs=pd.DataFrame([design]), seed=trial).iloc[0]
        told.append(row["fixation_along"])
        experiment.tell(row.filter(like="fixation").to_dict())
    assert experiment.table()["fixation_along"].tolist() == told
    fit = toys.fit(model, log)
    found = fit.summary()
    assert fit.method == "Analyst" and found.loc["intercept", "sd"] < 6
    assert (abs(found["mean"] - pd.Series(PERSON)) < 3.5 * found["sd"]).all()


def test_fit_takes_the_shipped_estimator_only_where_it_was_trained():
    model = cogfit.catalog.mouse_pointing()
    table = model.simulate({"motor_noise": 0.15}, trials=50)
    fit = toys.fit(model, table)
    assert fit.method == "Pretrained" and toys.draws(fit, "motor_noise").std() < 0.03
    assert abs(fit.estimate["motor_noise"] - 0.15) < 3.5 * toys.draws(fit, "motor_noise").std()
    for changed, data, message in [
        (model.with_priors(motor_noise=dist.Uniform(0.1, 0.2)), table, "prior of motor_noise"),
        (model, table.drop(columns="along"), "each with"),
        (model, table.assign(distance=0.95), "trained"),
    ]:
        with pytest.raises(cogfit.CogfitError, match=message):
            toys.fit(changed, data, cogfit.Pretrained())


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"unit": "px"}, "together"),
        ({"scale": 900}, "together"),
        ({"unit": "cm"}, "px or deg"),
        ({"perception": 1}, "low"),
    ],
)
def test_a_wrong_option_is_named(options, message):
    with pytest.raises(cogfit.ModelError, match=message):
        cogfit.catalog.mouse_pointing(**options)


def test_a_person_whom_the_model_cannot_be_is_flagged():
    model = cogfit.catalog.mouse_pointing()
    slow = model.fix(intercept=260.0).simulate({"motor_noise": 0.05}, trials=30, participants=4)
    missing = model.simulate({"motor_noise": 0.05}, trials=30).assign(participant=5)
    missing.loc[0, "along"] = missing.loc[0, "width"]
    checks = toys.fit(model, pd.concat([slow, missing]).drop(columns="submovements")).predictions().query("missed")
    assert set(checks.query("summary == 'times_unlike_the_intercept_and_slope'")["participant"]) == {1, 2, 3, 4}
    assert set(checks.query("summary == 'misses'")["participant"]) == {5}


def test_a_design_may_be_rounded_past_its_bound_and_a_time_in_seconds_is_doubted_at_once():
    model = cogfit.catalog.mouse_pointing(free=True, unit="px", scale=1024)
    experiment, outcome = cogfit.Experiment(cogfit.load("analyst", model)), {"time": 0.6, "along": 1.0, "across": 0.0}
    experiment.ask()
    with pytest.raises(cogfit.DataError, match="trained on nothing else"):
        experiment.tell(outcome, design={"width": 9})
    with toys.warns("suspect_unit"):
        experiment.tell(outcome, design={"width": 10, "distance": 922})
    assert cogfit.read(model, experiment.table()).datasets[0].schedule.designs["width"].tolist() == [10]


def test_a_gap_in_an_optional_outcome_loses_no_trial():
    model = cogfit.catalog.mouse_pointing()
    table = pd.DataFrame(
        {"distance": 0.5, "width": 0.1, "time": 400, "along": 0, "across": 0, "submovements": [1, None]}
    )
    for source in (table, [table[:1], table[1:].drop(columns="submovements")]):
        data = cogfit.read(model, source, constants={"participant": "p"})
        assert data.datasets[0].scored.sum() == 2 and "submovements" not in data.datasets[0].outcomes
        assert "submovements" in " ".join(data.notes)
