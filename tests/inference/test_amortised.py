"""`Amortised` against posteriors that are known exactly."""

from functools import cache
from pathlib import Path

import jax
import numpy as np
import numpyro.distributions as dist
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import cogfit
from cogfit.inference.amortised import locating
from cogfit.inference.amortised.flattening import Flattening
from tests import toys

MODEL = toys.line(likelihood=False)
STORED = Path(__file__).with_name("estimator_1.cogfit")


@cache
def stored():
    """Made by cogfit.amortise(MODEL, trials=(10, 40)), in version 1 of the format."""
    return cogfit.load(STORED, MODEL)


def people(count, seed=0, designs=lambda rng, trials: rng.uniform(-1, 1, trials)):
    rng, tables = np.random.default_rng(seed), []
    for person in range(count):
        x = designs(rng, rng.integers(10, 41))
        tables.append(
            pd.DataFrame(
                {"participant": person, "x": x, "y": rng.normal() + rng.normal() * x + rng.normal(0, 0.5, len(x))}
            )
        )
    return pd.concat(tables)


def against_the_truth(fit, table):
    """Each mean's error in exact SDs, and each SD over the exact one."""
    found, errors, widths = fit.summary(), [], []
    for person, rows in table.groupby("participant"):
        mean, covariance = toys.line_posterior(rows["x"], rows["y"])
        errors.append((found.loc[person, "mean"] - mean) / np.sqrt(np.diag(covariance)))
        widths.append(found.loc[person, "sd"] / np.sqrt(np.diag(covariance)))
    return np.median(np.abs(errors), axis=0), np.median(widths, axis=0)


def test_a_stored_estimator_matches_the_conjugate_posterior_at_any_count_in_its_range():
    table = people(40)
    errors, widths = against_the_truth(toys.fit(MODEL, table, stored()), table)
    assert (errors < 0.2).all() and (abs(widths - 1) < 0.1).all()


@pytest.mark.slow
def test_it_learns_the_designs_that_people_really_had(tmp_path):
    table = people(40, designs=lambda rng, trials: rng.choice([2.0, 3.0], trials))
    estimator = cogfit.amortise(MODEL, table, trials=(25, 30), budget=4000, verbose=False)
    table = table.groupby("participant").head(30).groupby("participant").filter(lambda it: len(it) >= 25)
    fit = toys.fit(MODEL, table, estimator)
    errors, widths = against_the_truth(fit, table)
    assert (errors < 0.45).all() and (widths > 0.85).all() and (widths < 1.35).all()
    assert estimator.training.simulations == 4000 and "90% intervals held" in " ".join(fit.notes)
    estimator.save(tmp_path / "line.cogfit")
    again = toys.fit(MODEL, table, cogfit.load(tmp_path / "line.cogfit", MODEL))
    pd.testing.assert_frame_equal(again.summary(), fit.summary())


def test_neither_padding_nor_company_nor_order_changes_a_person():
    table = people(5)
    together = toys.fit(MODEL, table, stored()).summary().loc[3]
    others = pd.concat([people(3, seed=1), table.query("participant == 3").iloc[::-1]])
    pd.testing.assert_frame_equal(toys.fit(MODEL, others, stored()).summary().loc[3], together, atol=1e-4)


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda it: it.head(5), "there are 5 trials, and it takes 10 to 40"),
        (lambda it: it.assign(x=it["x"] * 3), "is outside -1 to 1"),
        (lambda it: it.assign(x=0.0), "the SD of x is 0"),
    ],
)
def test_it_refuses_trials_unlike_those_of_training(change, words):
    with pytest.raises(cogfit.DataError, match=words):
        toys.fit(MODEL, change(people(1)), stored())


def test_it_refuses_another_model_and_data_that_are_not_single_peoples():
    other = MODEL.with_priors(a=dist.Normal(0.0, 3.0))
    with pytest.raises(cogfit.StorageError, match="the prior of a was Normal"):
        cogfit.load(STORED, other)
    with pytest.raises(cogfit.CogfitError, match="for another model"):
        toys.fit(other, people(1), stored())
    with pytest.raises(cogfit.CogfitError, match="use Bolfi"):
        toys.fit(MODEL, people(3), cogfit.Amortised(), pool=True)
    with pytest.raises(cogfit.AdaptiveDataError):
        toys.fit(MODEL, people(3).assign(design_policy="Analyst 1"), cogfit.Amortised())


@given(st.lists(st.floats(-6, 6), min_size=2, max_size=2))
def test_flattening_can_be_undone(point):
    flattening = _flattening()
    assert flattening.inverse(flattening.forward(np.array([point]), np))[0] == pytest.approx(point, abs=1e-3)


@cache
def _flattening():
    return Flattening(MODEL.with_priors(a=dist.Uniform(3.0, 9.0)).priors)


@pytest.mark.slow
def test_a_black_box_that_sometimes_fails_keeps_both_of_its_modes():
    def squared(rng, params, designs):
        if rng.random() < 0.1:
            raise ValueError("unlucky")
        return {"y": rng.normal(params["mu"] ** 2, 1.0, len(designs["trial"]))}

    y, grid = np.random.default_rng(0).normal(3.0, 1, 8), np.linspace(0, 3, 3000)
    fit = toys.fit(
        toys.box(squared, priors={"mu": dist.Uniform(-3.0, 3.0)}), pd.DataFrame({"y": y}), cogfit.Amortised(4000)
    )
    sample = toys.draws(fit, "mu")
    assert 0.35 < (sample > 0).mean() < 0.65 and toys.warned(fit, "simulations_failed")
    between = abs(sample) < 1
    assert between.mean() < 0.015
    toys.assert_close(abs(sample[~between]), *toys.moments(grid, -4 * (grid**2 - y.mean()) ** 2), 80)


@pytest.mark.slow
def test_it_reads_a_learners_trials_in_order():
    """Every `carry` gives the same values, and only their order tells them apart."""

    def drift(key, params, design, last):
        return {"y": params["carry"] * last + (1 - params["carry"] ** 2) ** 0.5 * jax.random.normal(key)}

    state = cogfit.State(lambda params: 0.0, lambda last, params, design, outcome: outcome["y"], "block")
    model = cogfit.Model(drift, priors={"carry": dist.Uniform(-0.9, 0.9)}, outcomes={"y": cogfit.Real()}, state=state)
    table = model.simulate(designs={"block": np.arange(24) // 12}, participants=30)
    found, grid = toys.fit(model, table, cogfit.Amortised(5000)).summary(), np.linspace(-0.9, 0.9, 901)
    errors, widths = [], []
    for person, rows in table.groupby("participant"):
        y, last = rows["y"].to_numpy()[:, None], rows.groupby("block")["y"].shift(fill_value=0.0).to_numpy()[:, None]
        mean, sd = toys.moments(
            grid, (-((y - grid * last) ** 2) / (2 - 2 * grid**2) - np.log1p(-(grid**2)) / 2).sum(axis=0)
        )
        errors.append(abs(found.loc[(person, "carry"), "mean"] - mean) / sd)
        widths.append(found.loc[(person, "carry"), "sd"] / sd)
    assert np.median(errors) < 0.4 and 0.85 < np.median(widths) < 1.3


def test_a_study_in_a_corner_of_the_prior_is_located_and_reweighted_to_the_prior():
    model = toys.normal().with_priors(mu=dist.Normal(0.0, 200.0))
    table = pd.DataFrame({"participant": np.repeat(range(20), 25)})
    table["y"] = np.random.default_rng(0).normal(np.repeat(np.linspace(49, 51, 20), 25), 1)
    narrowed, _ = locating.where_people_lie(model, cogfit.read(model, table), None, cogfit.Run())
    low, high = np.quantile(narrowed.priors.pilot(2000)["mu"], [0.02, 0.98])
    assert 30 < low < 49 and 51 < high < 70
    # Under a prior that is flat here, draws near the centre are spread evenly.
    rng = np.random.default_rng(0)
    points = narrowed.priors.sample_points(rng, 20_000)
    points = points[abs(points[:, 0]) < 1.5]
    found = model.priors.from_points(locating.reweighted(narrowed.priors, model.priors, points, rng, 8000))["mu"]
    assert found.std() == pytest.approx(np.ptp(found) / 12**0.5, rel=0.04)


def test_people_who_fill_the_prior_leave_it_as_it_is():
    model = toys.normal()
    data = cogfit.read(model, model.simulate(trials=25, participants=30))
    assert locating.where_people_lie(model, data, None, cogfit.Run())[0] is model


@pytest.mark.slow
def test_an_estimator_that_is_sure_of_a_discrete_parameter_covers_it():
    model = toys.normal().with_priors(mu=dist.DiscreteUniform(0, 1))
    estimator = cogfit.amortise(model, trials=30, budget=3000, checkpoint=False, verbose=False)
    assert not estimator.training.warnings, estimator.training.verdict
