"""Each check on a case that it should pass, and on one that it should fail."""

from dataclasses import dataclass

import numpy as np
import numpyro.distributions as dist
import pandas as pd
import pytest

import cogfit
from cogfit import checks
from cogfit.checks.refits import RECOVERED
from tests import toys

QUICK = cogfit.Exact(sampler="importance")


@dataclass
class Conjugate:
    """The normal model's posterior, made so many times as wide and moved by so many SDs."""

    width: float = 1.0
    shift: float = 0.0

    def fit(self, model, data, run):
        return cogfit.fit_each(self, model, data, run, self.infer)

    def infer(self, problem):
        mean, sd = toys.normal_posterior(problem.dataset.outcomes["y"])
        return cogfit.Posterior({"mu": problem.rng.normal(mean + self.shift * sd, self.width * sd, 1000)})


@pytest.mark.parametrize(
    ("method", "fault"),
    [
        (Conjugate(), ""),
        (Conjugate(0.7), "narrow"),
        (Conjugate(1.5), "wide"),
        (Conjugate(1, 0.4), "high"),
    ],
)
def test_calibration_passes_the_exact_posterior_alone(method, fault):
    found = checks.calibration(toys.normal(), method=method, trials=10, verbose=False)
    assert found.table["fault"].tolist() == [fault] and found.passed == (not fault)


def test_recovery_finds_the_parameter_that_these_trials_cannot_show():
    table = toys.line().simulate(designs={"x": np.zeros(16)})
    found = checks.recovery(toys.line(), table, participants=40, verbose=False)
    assert not found.passed and found.table["correlation"]["b"] < RECOVERED and found.table["correlation"]["a"] > 0.95
    assert found.table["rmse"]["a"] == pytest.approx(65**-0.5, rel=4 / 80**0.5)


def test_the_prior_predictive_check_fails_data_beyond_the_priors():
    table = toys.normal().simulate({"mu": 1.0}, trials=30)
    assert checks.prior_predictive(toys.normal(), table).passed
    found = checks.prior_predictive(toys.normal(), table + 20)
    assert not found.passed and found.table["beyond"]["mean y"] and "mean y" in found.verdict


@pytest.mark.parametrize(("trials", "passed"), [(400, True), (1, False)])
def test_prior_sensitivity_matches_the_conjugate_slope(trials, passed):
    table = pd.DataFrame({"y": np.random.default_rng(0).normal(6, 1, trials)})
    found = checks.prior_sensitivity(toys.normal(), toys.fit(toys.normal(), table, QUICK))
    mean, sd = toys.normal_posterior(table["y"])
    assert found.passed == passed and found.table["shift"]["mu"] == pytest.approx(-np.log(2) * mean * sd / 4, rel=0.1)


def test_small_errors_that_people_share_add_up():
    rng, people = np.random.default_rng(0), np.repeat(range(480), 20)
    for sd, passed in ((1.0, True), (1.2, False)):
        fit = toys.fit(toys.normal(), pd.DataFrame({"participant": people, "y": rng.normal(0, sd, 9600)}), Conjugate())
        assert checks.posterior_predictive(fit).passed == passed and checks.misfit(fit).table["flagged"].mean() < 0.1


def test_the_shape_is_checked_and_rounding_is_no_misfit():
    rng = np.random.default_rng(0)
    tables = [np.round(rng.normal(0, 1, 600) * 2) / 2, rng.choice([-0.95, 0.95], 600) + rng.normal(0, 0.3, 600)]
    rounded, split = (toys.fit(toys.normal(), pd.DataFrame({"y": y}), Conjugate()) for y in tables)
    assert "y" in toys.missed(split, "shape_of") and "y" not in toys.missed(rounded, "shape_of")


@pytest.mark.slow
def test_fast_guessers_are_flagged_and_genuine_people_are_not():
    model, rng = cogfit.catalog.diffusion(), np.random.default_rng(0)
    table = model.simulate(trials=128, participants=80, seed=1)
    guessed = (table["participant"] > 60) & (rng.random(len(table)) < 0.3)
    table.loc[guessed, "rt"] = rng.uniform(0.1, 0.3, guessed.sum())
    table.loc[guessed, "response"] = rng.choice(["lower", "upper"], guessed.sum())
    flagged = checks.misfit(toys.fit(model, table)).table["flagged"]
    assert flagged[:60].mean() <= 0.05 and flagged[60:].mean() >= 0.85


def test_every_check_becomes_a_section_in_which_names_stay_text(tmp_path):
    model = toys.normal().with_priors(mu=dist.Normal(0.0, 2.0))
    table = model.simulate(trials=12, participants=2).replace({"participant": {1: "<b>x</b>", 2: "y"}})
    fit = toys.fit(model, table, Conjugate())
    with pytest.raises(cogfit.CogfitError, match="Give the method"):
        checks.every(model, table, fit)
    found = checks.every(model, table, fit, Conjugate(), participants=20, verbose=False)
    page = fit.report(tmp_path / "report.html", found).read_text("utf-8")
    assert page.count('<h2 id="check-') == 6 and "<b>x" not in page and "&lt;b&gt;x" in page
