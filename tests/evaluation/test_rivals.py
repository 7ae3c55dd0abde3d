"""Model comparison against exact leave-one-out, and the two simulations that plan a study."""

from functools import cache

import arviz_stats
import numpy as np
import numpyro.distributions as dist
import pandas as pd
import pytest
from scipy import special, stats

import cogfit
from cogfit.diagnostics.stored import warning_attributes
from cogfit.evaluation.rivals import held_out
from tests import toys

QUICK = cogfit.Exact(sampler="importance")


def test_leaving_out_trials_matches_the_conjugate_answer_and_arviz():
    table = toys.line().simulate({"a": 0.3, "b": 1.0}, trials=40)
    fits = {"flat": toys.fit(toys.normal(), table, QUICK), "line": toys.fit(toys.line(), table, QUICK)}
    found, exact = cogfit.compare_models(fits), 0.0
    for row in table.itertuples():
        mean, covariance = toys.line_posterior(*table.drop(row.Index)[["x", "y"]].to_numpy().T)
        exact += stats.norm.logpdf(row.y, mean @ [1, row.x], np.sqrt(0.25 + covariance @ [1, row.x] @ [1, row.x]))
    assert (
        found.passed and found.table.index[0] == "line" and found.table["elpd"]["line"] == pytest.approx(exact, abs=0.3)
    )
    theirs = {name: arviz_stats.loo(fit.to_arviz(), pointwise=True) for name, fit in fits.items()}
    assert found.table["elpd"]["flat"] == pytest.approx(theirs["flat"].elpd, abs=0.02)
    gaps = (theirs["line"].elpd_i - theirs["flat"].elpd_i).values
    assert found.table["se"]["flat"] == pytest.approx(gaps.std(ddof=1) * 40**0.5, rel=0.01)


@cache
def short_fit():
    return toys.fit(toys.line(), toys.line().simulate(trials=40), QUICK)


@pytest.mark.parametrize(("code", "doubted"), [("missed_mode", True), ("other", True), ("prior_unchanged", False)])
def test_a_fit_is_doubted_by_its_codes_whatever_their_words(code, doubted):
    fit = short_fit()
    warning = cogfit.Diagnostic("other", text="The chains disagree.").replace_fields(code=code)
    warned = cogfit.Fit(fit.to_arviz())
    warned.tree.attrs |= warning_attributes([warning])
    found = cogfit.compare_models({"sound": fit, "warned": warned})
    unsound = [warning.details["model"] for warning in toys.warnings(found, "unsound_fit")]
    assert unsound == (["warned"] if doubted else [])
    assert ("unsound_fit" in found.diagnostics()["code"].tolist()) == doubted


def test_a_learner_is_judged_on_whole_blocks_or_else_whole_people():
    model, grid = toys.learner(), np.linspace(0, 1, 1001)
    table = model.simulate({"rate": 0.4}, designs={"block": np.arange(60) // 10})
    rival = model.with_priors(rate=dist.Uniform(0.0, 0.02))
    fits = {"quick": toys.fit(model, table, QUICK), "slow": toys.fit(rival, table, QUICK)}
    blocks = toys.learner_scores(table, grid).reshape(6, 10, -1).sum(axis=1)
    exact = (special.logsumexp(blocks.sum(axis=0)) - special.logsumexp(blocks.sum(axis=0) - blocks, axis=1)).sum()
    found = cogfit.compare_models(fits)
    assert held_out(fits, "auto")[0] == "blocks"
    assert found.table["elpd"]["quick"] == pytest.approx(exact, abs=0.25)
    with pytest.raises(cogfit.CogfitError, match="leave out blocks or people"):
        cogfit.compare_models(fits, "trials")
    whole = table.assign(block=0)
    fits = {"quick": toys.fit(model, whole, QUICK), "slow": toys.fit(rival, whole, QUICK)}
    found = cogfit.compare_models(fits)
    evidence = special.logsumexp(toys.learner_scores(whole, grid).sum(axis=0)) - np.log(len(grid))
    assert held_out(fits, "auto")[0] == "people"
    assert found.table["elpd"]["quick"] == pytest.approx(evidence, abs=0.1)
    assert found.passed == (found.table["behind"].max() > 4)


def test_counts_are_compared_as_their_trials_are():
    models = {"open": toys.coin(), "fair": toys.coin().with_priors(p=dist.Beta(500.0, 500.0))}
    exact = 7 * np.log(7 / 31) + 23 * np.log(23 / 31)
    for table in ({"heads": [1] * 7 + [0] * 23}, {"heads_count": [7], "n": [30]}):
        found = cogfit.compare_models({name: toys.fit(it, pd.DataFrame(table), QUICK) for name, it in models.items()})
        assert found.table["elpd"]["open"] == pytest.approx(exact, abs=0.15) and not found.passed


def test_murdocks_data_favour_the_exponential(real_data):
    options = {"columns": {"lag": "interval_s", "recalled_mean": "p_recall"}, "constants": {"n": 100}}
    models = {form: cogfit.catalog.retention(form=form) for form in ("power", "exponential")}
    fits = {name: toys.fit(it, real_data / "memory/murdock1961.csv", QUICK, **options) for name, it in models.items()}
    assert (found := cogfit.compare_models(fits)).passed and found.table.index[0] == "exponential"


def test_fits_that_cannot_be_compared_are_refused():
    table = pd.DataFrame({"participant": np.arange(40) // 4, "y": np.random.default_rng(0).normal(size=40)})
    one = table[["y"]]
    first = toys.fit(toys.normal(), one, QUICK)
    for other, words in (
        (toys.fit(toys.normal(), one + 1, QUICK), "their y differs"),
        (toys.fit(toys.normal(), one[1:], QUICK), "different numbers of trials"),
        (toys.fit(toys.normal(), table, QUICK, pool=True), "pools people"),
        (toys.fit(toys.normal(), one, cogfit.SmcAbc(1000)), "holds no likelihood"),
    ):
        with pytest.raises(cogfit.CogfitError, match=words):
            cogfit.compare_models({"first": first, "other": other})


def test_the_confusion_matrix_tells_distinct_models_apart_and_not_twins(tmp_path):
    low, high = (toys.coin().with_priors(p=it) for it in (dist.Beta(2.0, 30.0), dist.Beta(30.0, 2.0)))
    found = cogfit.recover_models(
        {"low": low, "high": high, "twin": high.with_priors()}, trials=20, participants=12, verbose=False
    )
    assert found.table.loc["low", "low"] == 1 and (found.table.loc[["high", "twin"], "low"] == 0).all()
    assert not found.passed and found.table.sum(axis=1).tolist() == pytest.approx([1, 1, 1])
    assert "Model recovery" in found.report(tmp_path / "page.html").read_text("utf-8")


@pytest.mark.parametrize(("paired", "sd"), [(False, (2 * (0.5**2 + 1 / 16)) ** 0.5), (True, (2 / 16 + 0.2**2) ** 0.5)])
@pytest.mark.slow
def test_a_plan_matches_the_textbooks_sample_size(paired, sd, tmp_path):
    options = {"people": {"mu": dist.Normal(0.0, 0.5)}, "paired": paired, "effect_sd": 0.2 * paired, "verbose": False}
    plan = cogfit.plan_group(toys.normal(), {"mu": 0.15}, trials=16, participants=80, **options)
    needed, low, high = plan.details["participants"]
    # The variance of 80 people has a standard error of 16%, and so has the number needed.
    assert abs(np.log(needed / ((1.96 + 0.8416) * sd / 0.15) ** 2)) < 3 * 0.16 and 1.3 < high / low < 2.3
    assert plan.table["power"][needed] >= 0.8 and f"{needed} people" in plan.report(tmp_path / "plan.html").read_text(
        "utf-8"
    )
