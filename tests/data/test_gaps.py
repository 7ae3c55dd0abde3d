"""Time-outs, absent values and lost trials are told apart.

The files in `exports` hold the 400 trials of one simulated person, 63 of which timed out at 2 s. jsPsych 8.3 wrote its
two in Chromium, from key presses at those times, and PsychoPy 2026.2's `ExperimentHandler` wrote its one.
"""

import re
import shlex
from pathlib import Path

import jax
import numpy as np
import numpyro.distributions as dist
import pandas as pd
import pytest

import cogfit
from cogfit.cli import app
from cogfit.data.reading import with_data
from tests import toys

EXPORTS = Path(__file__).parent / "exports"
CLEAN = pd.read_csv(EXPORTS / "clean.csv.gz")
MANUAL = (Path(__file__).parents[2] / "docs/data.md").read_text("utf-8").replace("\\\n", " ")


def as_fitted(model, table, **options):
    """What a fit depends on: the model's options, and each person's designs and outcomes."""
    model, data = with_data(model, table, options)
    columns = [dataset.schedule.designs | dataset.outcomes for dataset in data.datasets]
    return model.from_data.settled, [{name: it.round(9).tolist() for name, it in own.items()} for own in columns]


@pytest.mark.parametrize("name", ["psychopy.csv", "jspsych.csv", "jspsych.json"])
def test_the_manuals_recipes_give_the_clean_table(name):
    command = re.search(f"^cogfit (fit diffusion {name.split('.')[0]}.*)", MANUAL, re.MULTILINE)[1]
    flags = app.parse_args(shlex.split(command))[1].arguments
    found = as_fitted(flags["variant"].of("diffusion"), EXPORTS / f"{name}.gz", **flags["reading"].options())
    assert found == as_fitted(cogfit.catalog.diffusion(), CLEAN)
    assert found[0] == {"deadline": 2} and found[1][0]["response"].count(2) == 63


def test_mapping_both_missing_cells_makes_a_time_out_of_a_trial_that_was_scored_wrong():
    options = {"where": "task == 'response'", "columns": {"response": "correct"}, "units": {"rt": "ms"}}
    maps = {"response": {"true": "upper", "false": "lower", "": "timeout"}, "rt": {"": 2}}
    found = as_fitted(cogfit.catalog.diffusion(2), EXPORTS / "jspsych.csv.gz", maps=maps, **options)
    assert found == as_fitted(cogfit.catalog.diffusion(), CLEAN)


@pytest.mark.parametrize(
    ("deadline", "options", "advice"),
    [
        (2, {}, "--if-missing rt:response=timeout"),
        (2, {"allow_lost": True}, "--if-missing rt:response=timeout"),
        (None, {"if_missing": {"rt": {"response": "timeout"}}}, "--option deadline="),
        (2, {"if_missing": {"rt": {"response": "timeout"}}, "where": "rt > 0.2"}, r"rt\.isna\(\)"),
    ],
)
def test_time_outs_are_never_dropped_or_given_a_guessed_deadline(deadline, options, advice):
    timed_out = CLEAN["response"] == "timeout"
    table = CLEAN.assign(response=CLEAN["response"].mask(timed_out, "lower"), rt=CLEAN["rt"].mask(timed_out))
    with pytest.raises(cogfit.DataError, match=advice):
        cogfit.read(cogfit.catalog.diffusion(deadline), table, **options)


def test_trials_lost_by_chance_are_counted():
    table = CLEAN.assign(rt=CLEAN["rt"].mask(CLEAN.index % 20 == 0))
    (dataset,) = cogfit.read(cogfit.catalog.diffusion(2), table, allow_lost=True).datasets
    # A time-out needs no time.
    assert len(dataset.outcomes["rt"]) == 400 - ((CLEAN.index % 20 == 0) & (CLEAN["response"] != "timeout")).sum()


def pressing(simulator, kind=cogfit.Model, **declared):
    """A press with chance p, whose log time is N(mu, 1). Nothing else has a time."""
    return kind(
        simulator,
        priors={"p": dist.Uniform(0.0, 1.0), "mu": dist.Normal(0.0, 2.0)},
        outcomes={"pressed": cogfit.Binary(), "log_rt": cogfit.Real()},
        absent={"log_rt": {"pressed": 0}},
        **declared,
    )


def press(key, params, design):
    first, second = jax.random.split(key)
    pressed = jax.random.bernoulli(first, params["p"])
    return {"pressed": pressed, "log_rt": jax.numpy.where(pressed, params["mu"] + jax.random.normal(second), np.nan)}


def press_all(rng, params, designs):
    pressed = rng.random(len(designs["trial"])) < params["p"]
    return {"pressed": pressed, "log_rt": np.where(pressed, rng.normal(params["mu"], 1, len(pressed)), np.nan)}


def log_likelihood(outcome, params, design):
    timing = outcome["pressed"] * dist.Normal(params["mu"], 1.0).log_prob(outcome["log_rt"])
    return dist.Bernoulli(params["p"]).log_prob(outcome["pressed"]) + timing


COMPILED = pressing(press, log_likelihood=log_likelihood)
BOX = pressing(press_all, cogfit.BlackBox, independent_trials=True)
PRESSES = pd.DataFrame(press_all(np.random.default_rng(0), {"p": 0.6, "mu": 1.5}, {"trial": range(120)}))
slow = pytest.mark.slow


@pytest.mark.parametrize(
    ("model", "method", "effective"),
    [
        pytest.param(COMPILED, cogfit.Exact(sampler="importance"), 1000, id="Exact"),
        pytest.param(BOX, cogfit.Bolfi(), 40, id="Bolfi"),
        pytest.param(COMPILED, cogfit.SmcAbc(), 40, id="SmcAbc", marks=slow),
        pytest.param(BOX, cogfit.Amortised(budget=5000), 40, id="Amortised", marks=slow),
    ],
)
def test_absent_times_give_the_conjugate_posterior(model, method, effective):
    fit = toys.fit(model, PRESSES[["log_rt"]].assign(trial=1), method)
    times = PRESSES["log_rt"].dropna()
    chance = dist.Beta(len(times) + 1.0, len(PRESSES) - len(times) + 1.0)
    toys.assert_close(toys.draws(fit, "mu"), *toys.normal_posterior(times), effective)
    toys.assert_close(toys.draws(fit, "p"), float(chance.mean), float(chance.variance) ** 0.5, effective)
    assert np.isnan(fit.to_arviz()["observed_data"]["log_rt"]).sum() == len(PRESSES) - len(times)


@pytest.mark.parametrize("model", [COMPILED, BOX], ids=["Model", "BlackBox"])
def test_a_simulated_table_has_gaps_just_where_values_are_absent(model):
    table = model.simulate({"p": 0.5, "mu": 0.0}, trials=50)
    assert (table["log_rt"].isna() == (table["pressed"] == 0)).all() and 0 < table["pressed"].sum() < 50


def test_a_placeholder_is_ignored_but_real_times_where_there_are_none_are_refused():
    def outcomes(table):
        return cogfit.read(COMPILED, table).datasets[0].outcomes["log_rt"].tolist()

    assert outcomes(PRESSES.fillna(-1)) == outcomes(PRESSES)
    with pytest.raises(cogfit.DataError, match="pressed"):
        outcomes(PRESSES.assign(log_rt=np.arange(120)))


def test_an_experiment_logs_and_resumes_an_absent_time(tmp_path):
    policy = toys.train(COMPILED, cogfit.Random(), trials=3)
    for outcome in ({"pressed": 0}, {"pressed": 1, "log_rt": 0.5}, {"pressed": 0, "log_rt": None}):
        experiment = cogfit.Experiment(policy, log=tmp_path / "p.jsonl")
        experiment.ask()
        experiment.tell(outcome)
    (dataset,) = cogfit.read(COMPILED, tmp_path / "p.jsonl").datasets
    assert experiment.done and dataset.outcomes["pressed"].tolist() == [0, 1, 0]
    assert dataset.outcomes["log_rt"][1] == 0.5
