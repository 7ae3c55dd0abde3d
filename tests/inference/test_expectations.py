"""`Fit.predict`, against closed forms."""

import pickle

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
import pandas as pd
import pytest
from scipy import special

import cogfit
from cogfit.cli import main
from tests import known, toys

Z90 = 1.645


@pytest.fixture(scope="module")
def line():
    table = known.line_study(2, 60)
    return table, known.fit(toys.line(), table, known.Known(known.of_line))


def assert_interval(found, name, means, sds, tolerance=0.3):
    """400 draws give the mean to 0.05 SD and a 90% interval's width to 5%, before any error of simulation."""
    np.testing.assert_array_less(abs(found[name] - means), 0.3 * sds)
    np.testing.assert_allclose((found[f"{name}_high"] - found[f"{name}_low"]) / (2 * Z90), sds, rtol=tolerance)


def test_each_persons_mean_and_interval_and_those_of_their_average(line):
    table, fit = line
    rows, exact = np.array([[1, -1], [1, 0.0], [1, 3]]), []
    found = fit.predict({"x": rows[:, 1]})
    assert list(found) == ["participant", "x", "y", "y_low", "y_high"]
    for person, own in table.groupby("participant"):
        mean, covariance = toys.line_posterior(own["x"], own["y"])
        exact.append((rows @ mean, np.diag(rows @ covariance @ rows.T)))
        assert_interval(found[found["participant"] == person], "y", exact[-1][0], np.sqrt(exact[-1][1]))
    means, variances = np.mean(exact, axis=0)
    assert_interval(fit.predict({"x": rows[:, 1]}, average=True), "y", means, np.sqrt(variances / 2))
    mixed = fit.predict(pd.DataFrame({"participant": [2, 1, 2], "x": [3, 3, -1]}, index=[7, 8, 9]))
    assert mixed.index.tolist() == [7, 8, 9]
    np.testing.assert_allclose(mixed["y"], [exact[1][0][2], exact[0][0][2], exact[1][0][0]], atol=0.1)


def test_too_few_simulations_never_narrow_the_interval(line):
    table, fit = line
    own = table[table["participant"] == 1]
    found = fit.predict({"x": np.zeros(128)}, participant=1, simulations=1)
    exact = 2 * Z90 * toys.line_posterior(own["x"], own["y"])[1][0, 0] ** 0.5
    assert (found["y_high"] - found["y_low"]).between(exact, 4 * exact).all()


def test_a_loaded_fit_needs_its_model_and_refuses_another(line, tmp_path):
    _, fit = line
    fit.save(tmp_path / "fit.nc")
    with pytest.raises(cogfit.CogfitError, match="Fit.load"):
        pickle.loads(pickle.dumps(fit)).predict({"x": 0})
    loaded = cogfit.Fit.load(tmp_path / "fit.nc", toys.line())
    pd.testing.assert_frame_equal(loaded.predict({"x": 0.5}), fit.predict({"x": 0.5}))
    declared = {"priors": dict(toys.line().priors), "designs": toys.line().designs}
    other = toys.gaussian(lambda params, design: params["a"] - params["b"] * design["x"], lambda _: 0.5, **declared)
    for model, phrase in ((other, "does not simulate y"), (toys.normal(), "has the parameters")):
        with pytest.raises(cogfit.ModelError, match=phrase):
            loaded.predict({"x": 0}, model=model)
    for designs, phrase in (({"z": [1]}, "no column 'x'"), ({"x": []}, "row for each"), ({"x": ["a"]}, "must be")):
        with pytest.raises(cogfit.CogfitError, match=phrase):
            fit.predict(designs)


@pytest.mark.slow
def test_labels_angles_and_an_outcome_that_may_be_absent():
    def simulate(key, params, design):
        noise = jax.random.normal(key, (2,))
        pressed = noise[0] < params["eager"]
        return {"act": pressed, "rt": 5 + noise[0], "hue": 355 + 10 * params["eager"] + 30 * noise[1]}

    model = cogfit.Model(
        simulate,
        priors={"eager": dist.Normal(0.0, 1.0)},
        outcomes={"act": cogfit.Choice(["wait", "press"]), "rt": cogfit.Real(), "hue": cogfit.Circular(0, 360)},
        absent={"rt": {"act": "wait"}},
    )
    fit = known.fit(model, model.simulate({"eager": 0.7}, trials=30), known.Known(known.near(0.7, sd=0.1)))
    found, eager = fit.predict(), fit.tree["posterior"]["eager"].values
    below = 5 - np.exp(-(eager**2) / 2) / np.sqrt(2 * np.pi) / special.ndtr(eager)
    assert found["act"].tolist() == ["press"]
    for name, values in {"act=press": special.ndtr(eager), "rt": below, "hue": 10 * eager - 5}.items():
        assert_interval(found, name, values.mean(), values.std())


def test_a_learner_runs_each_block_from_its_first_state():
    model = toys.gaussian(
        lambda params, design, count: params["step"] * count,
        lambda design, count: 0.01,
        priors={"step": dist.Normal(0.0, 1.0)},
        state=cogfit.State(lambda params: jnp.zeros(()), lambda count, *_: count + 1, reset_on="block"),
    )
    fit = known.fit(model, model.simulate({"step": 1.0}, trials=8), known.Known(known.near(1.0, sd=0.05)))
    found = fit.predict({"block": list("abaab")}, simulations=1)
    np.testing.assert_allclose(found["y"], [0, 0, 1, 2, 1], atol=0.05)
    np.testing.assert_allclose(fit.predict(pd.DataFrame(index=range(3)), simulations=1)["y"], [0, 1, 2], atol=0.05)
    assert "learning" in fit.plot_kinds()


def test_the_command_line_predicts_exactly_from_a_likelihood_and_plots(retention, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    fit = known.fit(retention.fix(a=0.9), retention.simulate(trials=60), known.Known(known.near(0.4)))
    fit.save("posterior.nc")
    (tmp_path / "lags.csv").write_text("lag\n2\n50\n")
    main(["predict", ".", "retention", "lags.csv", "--out", "found.csv"])
    chances = 0.9 * np.array([3, 51]) ** -toys.draws(fit, "b")[:, None]
    found = pd.read_csv("found.csv")
    np.testing.assert_allclose(found["recalled"], chances.mean(axis=0), rtol=1e-5)
    np.testing.assert_allclose(found["recalled_low"], np.quantile(chances, 0.05, axis=0), rtol=1e-5)
    main(["plot", ".", "psychometric", "--out", "curve.svg"])
    assert "<svg" in (tmp_path / "curve.svg").read_text()
    with pytest.raises(SystemExit):
        main(["predict", ".", "retention", "lags.csv", "--out", "lags.csv"])
    assert (tmp_path / "lags.csv").read_text() == "lag\n2\n50\n"


@pytest.mark.slow
def test_a_loaded_group_fit_gets_its_formula_back_and_each_persons_own_group(tmp_path):
    rng, person = np.random.default_rng(0), np.repeat(np.arange(6), 40)
    table = pd.DataFrame({"participant": person, "arm": np.where(person < 3, "control", "drug")})
    table["load"] = np.tile(["low", "high"], 120)
    table["y"] = 2.0 * (person >= 3) + (table["load"] == "high") + rng.standard_normal(240)
    toys.fit(toys.normal(), table, cogfit.Group(draws=400), vary="mu ~ load + arm").save(tmp_path / "fit.nc")
    fit = cogfit.Fit.load(tmp_path / "fit.nc", toys.normal())
    found = fit.predict({"load": ["low", "high"]}).set_index(["participant", "load"])["y"]
    # Each cell's own mean has a standard error of 0.22.
    assert (found - table.groupby(["participant", "load"])["y"].mean()).abs().max() < 0.8
    cells = {"load": ["low", "low", "high"], "arm": ["drug", "control", "drug"]}
    expected = [found.xs("low", level=1)[3:].mean(), found.xs("low", level=1)[:3].mean(), found.iloc[7::2].mean()]
    assert fit.predict(cells, average=True)["y"].tolist() == pytest.approx(expected, abs=0.03)
    assert fit.predict({"load": ["low"], "arm": ["drug"]})["participant"].tolist() == [3, 4, 5]
    with pytest.raises(cogfit.CogfitError, match="arm = drug"):
        fit.predict(cells, participant=0)
    assert "mu ~ load + arm" in fit.methods() and {"forest", "trace"} <= set(fit.plot_kinds())


def test_a_level_that_the_formulas_never_met_is_refused_and_is_no_candidate():
    table = toys.line().simulate({"a": 0.0, "b": 1.0}, designs={"x": [-0.5, 0.5] * 10})
    fit = toys.fit(toys.line().fix(b=0.0), table, vary="a ~ C(x)")
    with pytest.raises(cogfit.CogfitError, match="no effect for x = 0.25"):
        fit.predict({"x": [0.5, 0.25]})
    assert fit.best_design(minimise="y", simulations=4000)["x"].tolist() == [-0.5]
