import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
import pandas as pd
import pytest
from scipy import stats

import cogfit
from tests import toys


def model_of(simulator, **declared):
    return cogfit.Model(
        simulator, **{"priors": {"mu": dist.Normal(0.0, 1.0)}, "outcomes": {"y": cogfit.Real()}} | declared
    )


def test_simulated_trials_follow_the_model_and_the_seed(retention):
    table = retention.simulate({"a": 0.9, "b": 0.4}, trials=20_000, seed=1)
    chance = 0.9 * (table["lag"] + 1) ** -0.4
    assert list(table) == ["lag", "recalled"]
    assert abs((table["recalled"] - chance).sum()) < 4 * np.sqrt((chance * (1 - chance)).sum())
    assert stats.kstest(table["lag"], stats.uniform(0, 100).cdf).pvalue > 0.001
    assert table.equals(retention.simulate({"a": 0.9, "b": 0.4}, trials=20_000, seed=1))
    assert not table.equals(retention.simulate({"a": 0.9, "b": 0.4}, trials=20_000, seed=2))


def test_unset_parameters_are_drawn_for_each_participant_and_recorded():
    table = toys.normal().simulate(trials=400, participants=5)
    people = table.groupby("participant").mean()
    assert people["true_mu"].nunique() == 5
    np.testing.assert_allclose(people["y"], people["true_mu"], atol=4 / 20)


def test_padding_changes_nothing():
    short, long = (toys.learner().simulate({"rate": 0.3}, trials=trials) for trials in (17, 60))
    assert short.equals(long.head(17))


def test_each_kind_of_design_is_drawn_as_declared():
    designs = {
        "level": cogfit.Real(0.01, 100, log=True),
        "near": cogfit.Real(-9, 9, distribution=dist.Normal(0.0, 1.0)),
        "count": cogfit.Integer(2, 4),
        "side": cogfit.Choice(["left", "right"], probabilities=[0.2, 0.8]),
        "size": cogfit.Choice([0.1, 0.5]),
    }
    model = model_of(lambda key, params, design: {"y": design["side"] + design["size"]}, designs=designs)
    table = model.simulate(trials=4000)
    assert stats.kstest(table["level"], stats.loguniform(0.01, 100).cdf).pvalue > 0.001
    assert stats.kstest(table["near"], stats.norm.cdf).pvalue > 0.001
    assert stats.binomtest((table["side"] == "left").sum(), 4000, 0.2).pvalue > 0.001
    assert set(table["count"]) == {2, 3, 4}
    np.testing.assert_allclose(table["y"], (table["side"] == "right") + table["size"])


def test_each_block_has_its_own_state_and_one_that_comes_back_resumes_it():
    model = model_of(
        lambda key, params, design, state: {"y": state},
        state=cogfit.State(lambda params: 0, lambda state, params, design, outcome: state + params["mu"], "block"),
    )
    table = model.simulate({"mu": 0.5}, designs={"block": ["a", "a", "a", "b", "b", "a"]})
    assert table["y"].tolist() == [0, 0.5, 1, 0, 0.5, 1.5] and not model.independent_trials


def test_set_up_runs_once_for_each_parameter_set():
    calls = []

    def start(params):
        jax.debug.callback(calls.append, params["mu"])
        return 2 * params["mu"]

    model = model_of(lambda key, params, design, state: {"y": state}, state=cogfit.State(start))
    assert model.simulate({"mu": 1.5}, trials=50)["y"].tolist() == [3.0] * 50
    assert len(calls) == 1 and model.independent_trials


def test_variants_are_new_models_and_share_compiled_code():
    traces = []

    def simulator(key, params, design):
        traces.append(1)
        return {"y": params["mu"] + params["shift"]}

    model = model_of(simulator, fixed={"shift": 1.0})
    assert model.fix(mu=2.0).simulate(trials=3)["y"].tolist() == [3.0] * 3
    freed = model.with_priors(shift=dist.Uniform(10.0, 11.0)).simulate({"mu": 0.0}, trials=5)
    assert freed["y"].between(10, 11).all() and list(model.priors) == ["mu"] and len(traces) == 1
    with pytest.raises(cogfit.ModelError, match="Did you mean 'shift'"):
        model.fix(shfit=1.0)


def test_a_black_box_sees_labels_and_cannot_change_the_next_call():
    def simulator(rng, params, designs):
        said = designs["side"].copy()
        designs["side"][:] = "left"
        return {"said": said, "y": designs["trial"]}

    sides = cogfit.Choice(["left", "right"])
    model = toys.box(simulator, designs={"side": sides}, outcomes={"said": sides, "y": cogfit.Integer()})
    table = model.simulate(designs=pd.DataFrame({"side": ["right", "left"]}), participants=2)
    assert table["said"].tolist() == table["side"].tolist() == ["right", "left"] * 2
    assert table["y"].tolist() == [0, 1, 0, 1]


@pytest.mark.parametrize(
    ("simulator", "phrase"),
    [
        (lambda key, params, design: {"y": 1.0 if params["mu"] > 0 else 0.0}, "jnp.where"),
        (lambda key, params, design: {"y": np.exp(params["mu"])}, "cogfit.BlackBox"),
        (lambda key, params, design: {"y": params["nu"]}, r"'nu' \(test_models.py, line \d+\)"),
        (lambda key, params, design: params["mu"], "must return a dict"),
        (lambda key, params, design: {"z": 1.0}, "declares the outcome y"),
        (lambda key, params, design: {"y": jnp.zeros(3)}, r"one number for one trial, but it has shape \(3,\)"),
        (lambda key, params: {"y": 1.0}, r"simulator\(key, params, design\)"),
        (lambda key, params, design: {"y": jnp.nan}, "y = NaN"),
    ],
)
def test_a_mistake_in_a_simulator_is_explained(simulator, phrase):
    with pytest.raises(cogfit.ModelError, match=phrase):
        model_of(simulator).simulate(trials=5)
    with pytest.raises(cogfit.ModelError, match=phrase):
        toys.fit(model_of(simulator), pd.DataFrame({"y": [0.1, 0.2]}))


@pytest.mark.parametrize(
    ("declared", "phrase"),
    [
        ({"outcomes": {"y": cogfit.Real}}, "with the brackets"),
        ({"outcomes": {}}, "at least one outcome"),
        ({"designs": {"x": cogfit.Real()}}, "needs a low and a high"),
        ({"designs": {"y": cogfit.Binary()}}, "declared twice"),
        ({"summaries": ["mode"]}, "summaries must be"),
        ({"units": {"nu": "s"}}, "no parameter 'nu'"),
        ({"priorz": {}}, "Did you mean 'priors'"),
    ],
)
def test_a_mistake_in_a_declaration_is_explained(declared, phrase):
    with pytest.raises(cogfit.ModelError, match=phrase):
        model_of(print, **declared)


def test_simulate_refuses_what_it_cannot_do(retention):
    with pytest.raises(cogfit.CogfitError, match="from 1 to 5,000,000"):
        retention.simulate(trials=10**9)
    with pytest.raises(cogfit.ModelError, match="Row 2 of designs has lag = nan"):
        retention.simulate(designs={"lag": [1.0, np.nan]})
    with pytest.raises(cogfit.ModelError, match="a = 7 is outside its prior"):
        retention.simulate({"a": 7}, trials=3)


@pytest.mark.filterwarnings("error::UserWarning")
def test_a_users_numpy_constant_works_before_and_after_cogfit_uses_it_in_64_bits():
    constant = np.array([1.0, 2.0])

    def shifted(x):
        return jax.vmap(lambda it: (it * constant).sum())(x[None])[0]

    before = jax.jit(shifted)
    assert before(jnp.float32(1)) == 3
    model = model_of(lambda key, params, design: {"y": shifted(params["mu"])})
    assert model.simulate({"mu": 0.1}, trials=1)["y"][0] == pytest.approx(0.3, rel=1e-12)
    assert jax.jit(lambda x: shifted(x))(jnp.float32(1)).dtype == jnp.float32


def test_random_trials_keep_to_a_rule_that_ties_a_design_to_its_block():
    model = cogfit.Model(
        lambda key, params, design, state: {"y": params["mu"] + jax.random.normal(key)},
        priors={"mu": dist.Normal()},
        designs={"block": cogfit.Integer(1, 2), "level": cogfit.Real(-1, 1)},
        outcomes={"y": cogfit.Real()},
        state=cogfit.State(lambda params: 0.0, lambda state, *_: state, reset_on="block"),
        allowed=lambda design: (design["block"] == 1) == (design["level"] > 0),
    )
    trials = model.random_designs(60)
    assert trials["block"].is_monotonic_increasing and ((trials["block"] == 1) == (trials["level"] > 0)).all()
