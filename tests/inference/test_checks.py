"""Each check on a case that it should pass and one that it should fail."""

import numpy as np
import numpyro.distributions as dist
import pandas as pd
import pytest

import cogfit
from cogfit.inference.checks import PriorView
from cogfit.inference.nuts import Chains
from cogfit.model.priors import Priors
from tests import toys

METHODS = [cogfit.Bolfi(), cogfit.SmcAbc(4000), cogfit.Exact()]


def log_likelihood(outcomes, params, designs):
    return -0.5 * (outcomes["y"] - params["mu"]) ** 2


@pytest.mark.parametrize("method", METHODS, ids=str)
def test_data_that_the_model_cannot_produce_are_named(method):
    table = pd.DataFrame(
        {
            "participant": np.repeat(["fine", "odd"], 30),
            "y": np.random.default_rng(0).normal(np.repeat([0.5, 50], 30), 1),
        }
    )
    with pytest.warns(cogfit.CogfitWarning) as raised:
        result = toys.fit(toys.box(log_likelihood=log_likelihood), table, method)
    (misfit,) = toys.warnings(result, "misfit")
    too_low = [summary["measure"] for summary in misfit.details["worst"] if summary["z"] > 0]
    assert misfit.participant == "odd" and "mean y" in too_low
    assert [str(item.message) for item in raised] == result.warnings


def two_readings(rng, params, designs):
    return {"y": rng.normal(params["mu"] * np.where(designs["which"] == 2, 0.3, 1), 0.2)}


@pytest.mark.parametrize("method", METHODS[:2], ids=str)
def test_an_unreachable_summary_does_not_drag_the_others(method):
    model = toys.box(two_readings, designs={"which": cogfit.Integer(0, 2)})
    result = toys.fit(model, pd.DataFrame({"which": [0, 1, 2], "n": 20, "y_mean": [0.4, 0.4, 3.0]}), method)
    toys.assert_close(toys.draws(result, "mu"), 0.4, 0.2 / 40**0.5, 50)
    assert result.predictions()["missed"].tolist() == [False, False, True]


def test_where_either_of_two_summaries_could_be_at_fault_bolfi_picks_neither():
    model = toys.box(two_readings, designs={"which": cogfit.Integer(0, 2)})
    result = toys.fit(model, pd.DataFrame({"which": [0, 1], "n": 100, "y_mean": [0.25, 0.75]}), cogfit.Bolfi())
    low, high = np.quantile(toys.draws(result, "mu"), [0.05, 0.95])
    assert low < 0.25 and high > 0.75
    named = toys.missed(result, "condition")
    for warning in toys.warnings(result, "summaries_downweighted"):
        named += warning.details["summaries"]
    assert all(condition in " ".join(named) for condition in ("which=0", "which=1"))


def test_the_checks_on_draws():
    rng = np.random.default_rng(0)
    priors = Priors({"a": dist.Uniform(0.0, 1.0), "b": dist.Normal(0.0, 1.0)})
    prior, a, b = priors.sample(rng, 4000), rng.normal(0.5, 0.05, 4000), rng.normal(0, 0.2, 4000)

    def warnings(**draws):
        found = PriorView(priors, prior).warnings({"a": a, "b": b} | draws)
        return {(warning.code, warning.parameter): warning.details for warning in found}

    assert warnings() == {}
    piled = warnings(a=1 - rng.exponential(0.01, 4000))["prior_bound", "a"]
    assert (piled["end"], piled["bound"]) == ("upper", 1)
    assert warnings(b=b - 4)["prior_tail", "b"]["end"] == "lower"
    assert ("prior_unchanged", "b") in warnings(b=5 * b)
    assert warnings(b=4 * a - 2 + 0.05 * b)["trade_off", "a"]["other"] == "b"
    # Both have a correlation of 0.9. It matters only where it leaves a parameter unknown.
    assert warnings(b=4 * a - 2 + 0.5 * b) == {}
    assert warnings(a=4 * a - 1.5, b=4 * a - 2 + 0.5 * b)["trade_off", "a"]["other"] == "b"


def test_a_posterior_in_a_priors_thin_tail_is_not_said_to_be_at_its_bound():
    rng, priors = np.random.default_rng(0), Priors({"a": dist.Beta(6.0, 4.0)})
    view = PriorView(priors, priors.sample(rng, 4000))
    for shapes, codes in {(8, 18): [], (60, 200): ["prior_tail"], (6, 200): ["prior_bound"]}.items():
        assert [warning.code for warning in view.warnings({"a": rng.beta(*shapes, 4000)})] == codes


def test_only_a_prior_that_ties_two_parameters_tightly_excuses_their_correlation():
    rng = np.random.default_rng(0)
    priors = Priors({"a": dist.Normal(0.0, 1.0), "b": dist.Normal(0.0, 1.0)})
    a, noise = rng.normal(size=(2, 4000))
    for tie, warned in ((0.87, True), (0.95, False)):
        prior = {"a": a, "b": tie * a + (1 - tie**2) ** 0.5 * noise}
        found = PriorView(priors, prior).warnings({"a": a / 10, "b": a / 10 + noise / 100})
        assert any(warning.code == "trade_off" for warning in found) == warned


def test_chains_that_disagree_are_reported(monkeypatch):
    model = cogfit.Model(
        toys.normal().simulator,
        priors={"mu": dist.Uniform(-3.0, 3.0)},
        outcomes={"y": cogfit.Real()},
        log_likelihood=lambda outcome, params, design: -50 * (params["mu"] ** 2 - 2) ** 2,
    )
    run, starts = Chains.run, model.priors.to_points({"mu": np.array([-1.4, -1.4, 1.4, 1.4])})
    # Left to chance, all four chains start in the same mode one time in eight.
    monkeypatch.setattr(Chains, "run", lambda chains, _, *rest: run(chains, starts, *rest))
    result = toys.fit(model, pd.DataFrame({"y": [0.1, 0.5]}), cogfit.Exact(sampler="nuts"))
    assert toys.warned(result, "not_converged") and result.summary().loc["mu", "r_hat"] > 1.1
