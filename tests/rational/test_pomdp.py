from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
import pandas as pd
import pytest

import cogfit
from tests import toys


def throw(key, state, action, params, design):
    landing = action * (1 + params["noise"] * jax.random.normal(key))
    return {"aim": action, "landing": landing}, -((landing - design["distance"]) ** 2), True


# With noise in proportion to the throw, the best aim is distance / (1 + noise^2).
TASK = cogfit.Pomdp(
    reset=lambda key, params, design: {"aim": 0, "landing": 0},
    step=throw,
    observe=lambda state, params, design: design["distance"],
    outcome=lambda state, params, design: state,
    actions=cogfit.Real(0, 1.5),
    max_steps=1,
    priors={"noise": dist.Uniform(0.1, 1.0)},
    designs={"distance": cogfit.Real(0.5, 1)},
    outcomes={"aim": cogfit.Real(), "landing": cogfit.Real()},
)


@pytest.fixture(scope="module")
def policy():
    return TASK.train(cogfit.Ppo(steps=1_500_000, hidden=(32, 32)), checkpoint=False, verbose=False)


@pytest.fixture(scope="module")
def model(policy):
    return TASK.model(policy)


@pytest.mark.parametrize("noise", [0.2, 0.5, 0.9])
def test_one_continuous_policy_is_optimal_across_the_prior(model, noise):
    table = model.simulate({"noise": noise}, trials=2000)
    assert np.sqrt(np.mean((table["aim"] - table["distance"] / (1 + noise**2)) ** 2)) < 0.04


def test_the_model_can_be_fitted(model, policy):
    table = model.simulate({"noise": 0.6}, trials=300).drop(columns="aim")
    found = (fit := toys.fit(model, table)).summary().loc["noise"]
    assert abs(found["mean"] - 0.6) < 3 * found["sd"] < 0.2
    assert f"for {policy.training['steps']:,} steps. It sampled its actions. At 3 parameter sets" in fit.methods()


def test_a_saved_policy_behaves_the_same(policy, model, tmp_path):
    policy.save(tmp_path / "throw.policy")
    assert TASK.model(tmp_path / "throw.policy").simulate(trials=20).equals(model.simulate(trials=20))
    (tmp_path / "short.policy").write_bytes((tmp_path / "throw.policy").read_bytes()[:-100])
    with pytest.raises(cogfit.StorageError, match="cut short"):
        TASK.model(tmp_path / "short.policy")


def test_a_model_whose_task_is_edited_in_place_is_refused(policy):
    gain = [1.0]
    model = replace(TASK, step=lambda key, state, action, *given: throw(key, state, gain[0] * action, *given)).model(
        policy
    )
    gain[0] = 1.6
    with pytest.raises(cogfit.StorageError, match="task"):
        model.simulate(trials=1)


def test_use_beyond_training_is_refused(model):
    beyond = pd.DataFrame({"distance": [0.7, 1.2], "landing": 0.5})
    for use in (
        lambda: model.fix(noise=1.5),
        lambda: model.with_priors(noise=dist.Uniform(0.0, 1.0)),
        lambda: model.simulate(designs=beyond),
        lambda: toys.fit(model, beyond),
    ):
        with pytest.raises(cogfit.ModelError, match="trained on"):
            use()
    assert list(model.with_priors(noise=dist.Uniform(0.1, 0.5)).priors) == ["noise"]


@pytest.mark.parametrize("jax_then", [jax.__version__, "another"])
def test_a_changed_task_is_refused(policy, jax_then):
    stored = replace(policy, training=policy.training | {"jax": jax_then})
    TASK.model(stored)
    for changes in (
        {"step": lambda key, state, action, params, design: throw(key, state, 1.6 * action, params, design)},
        {"observe": lambda state, params, design: jnp.ones(2)},
        {"discount": 0.5},
    ):
        with pytest.raises(cogfit.StorageError, match="task"):
            replace(TASK, **changes).model(stored)


@pytest.mark.parametrize(
    ("changes", "phrase"),
    [
        ({"step": lambda key, state, action, params, design: (state, 0.0)}, r"\(state, reward, done\)"),
        ({"step": lambda key, state, action, params, design: (0.0, 0.0, True)}, "a state like reset's"),
        ({"step": lambda key, state, action, params, design: (state, jnp.nan, True)}, "NaN"),
        ({"outcome": lambda state, params, design: {"aim": 0.0}}, "declares the outcome landing"),
        ({"actions": cogfit.Real()}, "actions must be"),
    ],
)
def test_a_mistake_in_a_task_is_explained_before_training(changes, phrase):
    with pytest.raises(cogfit.ModelError, match=phrase):
        replace(TASK, **changes).train(cogfit.Ppo(steps=10**10), verbose=False)


def test_a_policy_that_learned_nothing_is_reported():
    idle = replace(TASK, step=lambda key, state, action, params, design: (state, 1.0, True))
    with toys.warns("actions_no_better"):
        idle.train(cogfit.Ppo(steps=1, hidden=(8,)), verbose=False)


def test_episodes_have_only_the_designs_that_are_allowed():
    def throw_near(key, state, action, params, design):
        state, reward, done = throw(key, state, action, params, design)
        return state, jnp.where(design["distance"] < 0.6, reward, jnp.nan), done

    task = replace(TASK, step=throw_near, allowed=lambda design: design["distance"] < 0.6)
    policy = task.train(cogfit.Ppo(steps=20_000, hidden=(8,)), points=0, checkpoint=False, verbose=False)
    assert task.episodes(policy, {"noise": 0.5}, count=200)["distance"].max() < 0.6
