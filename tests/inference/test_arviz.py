"""ArviZ's own functions on a fit."""

import pickle

import arviz_plots
import arviz_stats
import matplotlib.pyplot as plt
import numpy as np
import numpyro.distributions as dist
import pandas as pd
import pytest
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

import cogfit
from cogfit.inference import matching, thinning
from cogfit.inference.implied import implied_log_likelihood
from tests import known, toys


def assert_arviz_works(tree):
    assert np.isfinite(arviz_stats.summary(tree, round_to="none")["mean"].astype(float)).all()
    assert np.isfinite(arviz_stats.loo(tree).elpd)
    assert set(arviz_stats.loo_pit(tree).data_vars) == set(tree["observed_data"].data_vars)
    assert np.isfinite(arviz_stats.psense_summary(tree)[["prior", "likelihood"]].to_numpy(float)).all()


def test_every_group_has_the_posteriors_draws_and_each_outcome_its_likelihood():
    fit = known.conflict_fit()
    tree = fit.to_arviz()
    assert_arviz_works(tree)
    assert stats.kstest(arviz_stats.loo_pit(tree)["wait"].values, "uniform").pvalue > 1e-4
    np.testing.assert_allclose(tree["log_prior"]["skill"], stats.norm(1).logpdf(tree["posterior"]["skill"]), rtol=1e-5)
    own = fit.to_arviz(participant=2)
    assert dict(own["log_likelihood"].sizes) == {"chain": 4, "draw": 100, "trial": 128}
    np.testing.assert_array_equal(
        own["observed_data"]["wait"], known.conflict_table().query("participant == 2")["wait"]
    )


class Uneven:
    """A vague posterior, with a number of draws that differs between people."""

    def __init__(self, chains):
        self.chains = chains

    def fit(self, model, data, run):
        return cogfit.fit_each(self, model, data, run, self.infer, likelihood=True)

    def infer(self, problem):
        count = 1200 if self.chains > 1 else 900 + 37 * problem.dataset.participant
        return cogfit.Posterior({"mu": problem.rng.normal(0, 50, count)}, self.chains)


@pytest.mark.parametrize(("chains", "large"), [(4, False), (4, True), (1, False), (1, True)])
def test_a_prediction_and_a_likelihood_are_of_the_draw_with_their_labels(chains, large, monkeypatch):
    if large:
        monkeypatch.setattr(matching, "MOST_TRIALS", 0)
        monkeypatch.setattr(thinning, "MOST_SCORED", 3000)
    fit = known.fit(toys.normal(), pd.DataFrame({"participant": np.repeat([1, 2], 3), "y": 0.5}), Uneven(chains))
    tree = fit.to_arviz(participant=2)
    mu, scores, predicted = tree["posterior"]["mu"], tree["log_likelihood"]["y"], tree["posterior_predictive"]["y"]
    assert predicted.sizes["draw"] == scores.sizes["draw"] and (scores.sizes["draw"] < mu.sizes["draw"]) == large
    assert abs(predicted - mu.sel(draw=predicted["draw"])).max() < 6
    np.testing.assert_allclose(scores[..., 0], stats.norm.logpdf(0.5, mu.sel(draw=scores["draw"])), rtol=1e-4)
    matched = fit.to_arviz(matched=True)
    assert len({matched[name].sizes["draw"] for name in ("posterior", "log_likelihood", "posterior_predictive")}) == 1


def test_a_large_fit_has_loo_pit_values_like_a_small_ones(monkeypatch):
    table = pd.DataFrame({"y": np.linspace(-1, 2, 12)})
    whole = arviz_stats.loo_pit(toys.fit(toys.normal(), table).to_arviz())["y"]
    monkeypatch.setattr(matching, "MOST_TRIALS", 0)
    monkeypatch.setattr(thinning, "MOST_SCORED", 24_000)
    # A share of 1,000 draws has a standard error of at most 0.016.
    np.testing.assert_allclose(arviz_stats.loo_pit(toys.fit(toys.normal(), table).to_arviz())["y"], whole, atol=0.09)


def test_a_black_box_is_simulated_at_every_draw_only_once_its_predictions_are_read():
    calls = []

    def simulator(rng, params, designs):
        calls.append(params["mu"])
        return {"y": rng.normal(params["mu"], 1, len(designs["trial"]))}

    box = toys.box(simulator, log_likelihood=lambda outcomes, params, _: -((outcomes["y"] - params["mu"]) ** 2) / 2)
    fit = toys.fit(box, pd.DataFrame({"y": np.linspace(-1, 2, 12)}), cogfit.Exact(draws=400))
    before, tree = len(calls), fit.to_arviz()
    assert len(calls) - before < 10
    assert_arviz_works(tree)
    assert 400 <= len(calls) - before < 420
    copied = pickle.loads(pickle.dumps(fit.to_arviz()))
    np.testing.assert_array_equal(copied["posterior_predictive"]["y"], tree["posterior_predictive"]["y"])


def test_a_table_of_counts_has_each_rows_binomial_likelihood():
    table = pd.DataFrame({"participant": [1, 2, 2], "lag": [1, 3, 20], "n": 50, "recalled_mean": [0.5, 0.7, 0.2]})
    tree = toys.fit(cogfit.catalog.retention(), table).to_arviz(participant=2)
    a, b = (tree["posterior"][name].values[..., None] for name in "ab")
    expected = stats.binom.logpmf([35, 10], 50, a * np.array([4.0, 21.0]) ** -b)
    np.testing.assert_allclose(tree["log_likelihood"]["counts"], expected, atol=1e-3)
    assert np.isfinite(arviz_stats.psense_summary(tree)[["prior", "likelihood"]].to_numpy(float)).all()


@pytest.mark.slow
@pytest.mark.parametrize(
    "method", [cogfit.Snl(2000), cogfit.Bolfi(100), cogfit.SmcAbc()], ids=["Snl", "Bolfi", "SmcAbc"]
)
def test_a_learned_likelihood_gives_the_exact_ones_sensitivity_and_no_loo(method):
    table = pd.DataFrame({"y": stats.norm.ppf(np.linspace(0.1, 0.9, 9), loc=0.5)})
    learned, exact = (toys.fit(toys.normal(), table, it).to_arviz() for it in (method, None))
    found, truth = (arviz_stats.psense(it, group="likelihood")["mu"].item() for it in (learned, exact))
    assert found == pytest.approx(truth, rel=0.4)
    with pytest.raises(TypeError, match="loo needs a likelihood for each trial"):
        arviz_stats.loo(learned)


def test_a_posterior_and_its_prior_imply_the_log_likelihood():
    rng, dims = np.random.default_rng(0), ("chain", "draw")
    first, noise = rng.standard_normal((2, 1, 4000))
    rate, kind = np.exp(0.8 * first + 0.6 * noise), rng.binomial(1, 0.2, first.shape)
    posterior = xr.Dataset({"mean": (dims, first), "rate": (dims, rate), "kind": (dims, kind)})
    log_prior = xr.Dataset({"mean": (dims, -(first**2) / 8), "rate": (dims, -rate), "kind": (dims, 0.0 * kind)})
    truth = -(first**2 + noise**2) / 2 - np.log(rate) + np.log(np.where(kind, 0.2, 0.8)) + first**2 / 8 + rate
    assert np.std(implied_log_likelihood(posterior, log_prior).values - truth) < 0.15 * truth.std()


@settings(max_examples=40, derandomize=True)
@given(st.integers(1, 4), st.integers(1, 50), st.integers(1, 300))
def test_thinning_keeps_the_same_distinct_draws_of_each_chain(chains, length, most):
    rows = thinning.spaced_rows(chains * length, chains, most)
    assert len(set(rows)) == len(rows) <= max(most, chains)
    assert (rows.reshape(chains, -1) % length == thinning.coordinates(rows, chains * length, chains)["draw"]).all()
    assert len(thinning.common_rows([rows, rows[1:]], chains * length, chains)) == len(rows) - chains


def discrete():
    priors = {"level": dist.DiscreteUniform(0, 2)}
    model = toys.gaussian(lambda params, design: 0.1 * params["level"], lambda design: 1.0, priors=priors)
    return toys.fit(model, model.simulate(trials=30))


FITS = {
    "default": lambda: toys.fit(toys.line(), toys.line().simulate(trials=40)),
    "learner": lambda: toys.fit(toys.learner(), toys.learner().simulate(trials=40, participants=2)),
    "group": lambda: toys.fit(toys.line(), known.line_study(5, 20), cogfit.Group(draws=400)),
    "discrete": discrete,
    "chains": known.conflict_fit,
}


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("kind", FITS)
def test_arviz_summarises_and_plots_a_saved_fit(kind, tmp_path):
    FITS[kind]().save(tmp_path / "fit.nc")
    tree = cogfit.Fit.load(tmp_path / "fit.nc").to_arviz()
    assert_arviz_works(tree)
    names = "dist", "forest", "trace", "ppc_dist", "loo_pit"
    for name in names if kind in ("group", "chains") else names[3:]:
        getattr(arviz_plots, f"plot_{name}")(tree, backend="matplotlib")
        plt.close("all")
