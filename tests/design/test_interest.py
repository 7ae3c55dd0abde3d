"""Designs for some parameters alone, and for telling models apart."""

import jax
import numpy as np
import numpyro.distributions as dist
import pytest

import cogfit
from baselines.benchmarks import discrimination
from cogfit.design.interest import cells_of
from tests import toys


def test_cells_keep_discrete_values_apart_and_halve_the_rest_evenly():
    model = toys.line().with_priors(a=dist.DiscreteUniform(1, 3))
    params = model.priors.sample(np.random.default_rng(0), 2048)
    cells = np.asarray(jax.jit(lambda params: cells_of(jax.random.key(0), model, ["a", "b"], params))(params)).argmax(
        axis=1
    )
    assert (cells // 16 + 1 == params["a"]).all()
    own = params["a"] == 2
    assert (np.diff(cells[own][np.argsort(params["b"][own])]) >= 0).all() and np.ptp(np.bincount(cells[own])[16:]) <= 1


@pytest.mark.parametrize("interest", [["c"], [], 3])
def test_an_interest_must_name_parameters(interest):
    with pytest.raises(cogfit.CogfitError, match="interest must"):
        toys.train(toys.line(), cogfit.Greedy(interest=interest), trials=2)


@pytest.mark.slow
def test_greedy_passes_over_a_design_that_pins_down_only_a_nuisance(tmp_path):
    """At x = 0 an answer tells 4.6 nats about b. At x = 1 it tells 0.8 about a, which nothing else gives it."""
    model = toys.gaussian(
        lambda params, design: params["a"] * design["x"] + 50 * params["b"] * (1 - design["x"]),
        lambda design: 0.5,
        priors={"a": dist.Normal(0.0, 1.0), "b": dist.Normal(0.0, 1.0)},
        designs={"x": cogfit.Choice([0.0, 0.5, 1.0])},
    )
    toys.train(model, cogfit.Greedy(interest="a"), trials=2).save(tmp_path / "a.cogfit")
    policy = cogfit.load(tmp_path / "a.cogfit", model)
    assert {cogfit.Experiment(policy, seed=seed).ask()["x"] for seed in range(20)} == {1.0}


@pytest.mark.slow
def test_greedy_tells_models_apart_as_an_exact_grid_does_and_their_probability_is_live():
    model, grid = discrimination.forgetting(), discrimination.Grid()
    policy, rng, found = toys.train(model, cogfit.Greedy(interest=["model"]), trials=10), np.random.default_rng(0), []
    for seed, (form, b) in enumerate([("power", 0.4), ("exponential", 0.03)] * 2):
        experiment = cogfit.Experiment(policy, seed=seed)
        assert experiment.probabilities()["probability"].tolist() == pytest.approx([0.5, 0.5], abs=0.02)
        while not experiment.done:
            experiment.tell(
                {"recalled": rng.binomial(10, discrimination.recall(form, 0.9, b, experiment.ask()["lag"]))}
            )
        found.append(grid.judged(*experiment.table()[["lag", "recalled"]].to_dict("list").values()))
        live = experiment.probabilities().set_index("value")["probability"]
        assert abs(live["power"] - found[-1][2]) < 4 * 0.5 / np.sqrt(500)
    own, best, _ = np.sum(found, axis=0)
    assert own > 0.9 * best
