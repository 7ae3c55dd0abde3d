"""`Fit.best_design`, against a conjugate posterior."""

import jax
import numpy as np
import numpyro.distributions as dist
import pandas as pd
import pytest
from scipy import stats

import cogfit
from cogfit.cli import main

TRIALS = 16


def reach(key, params, design):
    return {"error": params["bias"] + jax.random.normal(key)}


MODEL = cogfit.Model(
    reach,
    log_likelihood=lambda outcome, params, design: jax.scipy.stats.norm.logpdf(outcome["error"], params["bias"]),
    latents=lambda outcome, params, design: {"inside": outcome["error"] < design["margin"]},
    priors={"bias": dist.Normal(0.0, 1.0)},
    designs={"margin": cogfit.Real(0, 4), "colour": cogfit.Choice(["red", "blue"])},
    outcomes={"error": cogfit.Real()},
)
SD = (TRIALS + 1) ** -0.5
MARGINS = {"margin": np.arange(0, 4, 0.05), "colour": "red"}


@pytest.fixture(scope="module")
def fit():
    """Two people, whose posterior means are 0 and 0.8."""
    errors = np.linspace(-1, 1, TRIALS)
    table = pd.DataFrame({"participant": np.repeat([1, 2], TRIALS), "error": [*errors, *errors + 0.85]})
    return cogfit.fit(MODEL, table.assign(margin=1.0, colour="red"), verbose=False)


@pytest.mark.slow
def test_the_smallest_margin_and_its_interval_are_the_conjugate_ones(fit):
    best = fit.best_design(MARGINS, minimise="margin", at_least={"inside": 0.9})
    needed = np.array([0, 0.8]) + stats.norm.ppf(0.9)
    # The grid adds 0.025 on average. With 256 draws, the mean has an SE of 0.016 and each end one of 0.033.
    assert best["margin"].tolist() == pytest.approx(needed + 0.025 + 1.2816 * (np.hypot(1, SD) - 1), abs=0.09)
    assert best["margin_low"].tolist() == pytest.approx(needed + 0.025 - 1.645 * SD, abs=0.17)
    assert best["margin_high"].tolist() == pytest.approx(needed + 0.025 + 1.645 * SD, abs=0.17)
    assert best["inside"].between(0.9, 0.91).all() and best["p_limits"].between(0.45, 0.75).all()
    assert best["participant"].tolist() == [1, 2] and (best["colour"] == "red").all()


@pytest.mark.slow
def test_a_measure_of_ones_own_can_be_the_objective(fit):
    def reward(trials):
        return (trials["error"] < trials["margin"]) - trials["margin"] / 5 + 0.1 * (trials["colour"] == "blue")

    candidates = {"margin": np.arange(0.5, 2, 0.1)}
    best = fit.best_design(candidates, maximise="reward", measures={"reward": reward}, participant=1).iloc[0]
    # The predictive density of the error falls to 1 / 5 here.
    assert best["margin"] == pytest.approx(1.18, abs=0.15) and best["colour"] == "blue"


@pytest.mark.slow
def test_no_design_is_named_if_none_keeps_the_limits(fit):
    limits = {"at_least": {"inside": 0.9}, "at_most": {"margin": 1.0}}
    best = fit.best_design({"colour": "red"}, minimise="margin", participant=2, simulations=50_000, **limits).iloc[0]
    assert np.isnan(best["margin"]) and best["margin_high"] == np.inf and best["p_any"] < 0.01


@pytest.mark.slow
@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({}, "either minimise or maximise"),
        ({"minimise": "margin", "at_least": {"insid": 0.9}}, "inside"),
        ({"minimise": "margin", "at_least": {"inside": "most"}}, "dict of numbers"),
        ({"minimise": "colour"}, "no number"),
        ({"minimise": "margin", "designs": {"margins": 1}}, "no design 'margins'"),
        ({"minimise": "margin", "designs": {"margin": np.arange(2000)}}, "4,000 candidates"),
        ({"minimise": "x", "measures": {"x": lambda trials: trials["rt"]}}, "measure 'x' failed"),
    ],
)
def test_a_mistake_is_named(fit, arguments, message):
    with pytest.raises(cogfit.CogfitError, match=message):
        fit.best_design(**arguments)


@pytest.mark.slow
def test_a_learner_keeps_each_design_for_so_many_trials():
    model = cogfit.Model(
        lambda key, params, design, done: {"score": done * design["pace"] + params["skill"] + jax.random.normal(key)},
        log_likelihood=lambda outcome, params, design, done: jax.scipy.stats.norm.logpdf(
            outcome["score"], done * design["pace"] + params["skill"]
        ),
        state=cogfit.State(lambda params: 0.0, lambda done, params, design, outcome: done + 1),
        priors={"skill": dist.Normal(0.0, 0.01)},
        designs={"pace": cogfit.Integer(0, 9)},
        outcomes={"score": cogfit.Real()},
        allowed=lambda design: design["pace"] != 4,
    )
    fit = cogfit.fit(model, model.simulate(trials=5), verbose=False)
    with pytest.raises(cogfit.CogfitError, match="trials="):
        fit.best_design(maximise="score")
    # Over five trials the mean score is twice the pace, so 4 would do if it were allowed.
    best = fit.best_design(minimise="pace", at_least={"score": 7}, trials=5, simulations=5000).iloc[0]
    assert best["pace"] == 5 and best["score"] == pytest.approx(10, abs=0.1)


@pytest.mark.slow
def test_the_command_reads_a_saved_fit(tmp_path):
    model = cogfit.catalog.rasch()
    fit = cogfit.fit(model, model.simulate({"ability": 1.0}, trials=400), verbose=False)
    fit.save(tmp_path / "fit.nc")
    flags = ["--maximise", "difficulty", "--at-least", "correct=0.5", "--out", str(tmp_path / "best.csv")]
    main(["best-design", str(tmp_path / "fit.nc"), "rasch", *flags])
    assert -0.05 < fit.estimate["ability"] - pd.read_csv(tmp_path / "best.csv")["difficulty"][0] < 12 / 31 + 0.05
