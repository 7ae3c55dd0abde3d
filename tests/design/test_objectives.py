"""The bounds behind the published methods, against information that is known, and the methods that train on them."""

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
import pytest
from scipy import stats

import cogfit
from cogfit.design.contrasts import ContrastiveSamples, info_nce, nwj
from cogfit.model.batching import compiled_32
from cogfit.simulation.stepping import History
from tests import toys


def information(x):
    return -np.linalg.slogdet(toys.line_posterior(x, np.zeros(len(x)))[1])[1] / 2


@pytest.mark.parametrize("bound", [info_nce, nwj])
def test_a_critics_bound_is_tight_for_the_true_ratio_and_lower_for_any_other(bound):
    rng = np.random.default_rng(0)
    truths, samples = rng.normal(size=2000), rng.normal(size=(1000, 2000))
    y = truths + rng.normal(size=2000)
    own, others = (stats.norm.logpdf(y, it) - stats.norm.logpdf(y, 0, 2**0.5) for it in (truths, samples))
    best, blunt = (np.asarray(bound(power * own, power * others)) for power in (1.0, 0.3))
    assert abs(best.mean() - np.log(2) / 2) < 4 * stats.sem(best) < 0.1
    assert (best - blunt).mean() > 4 * stats.sem(best - blunt)


def test_the_spce_reward_adds_up_to_the_information_of_each_first_few_trials():
    model, rng, x = toys.line(), np.random.default_rng(0), np.array([0.0, 1.0, -1.0], "f")
    params = jax.tree.map(np.float32, model.priors.sample(rng, 1000))
    y = (params["a"] + params["b"] * x[:, None] + rng.normal(0, 0.5, (3, 1000))).astype("f")
    sessions = History({"x": x[:, None] + 0 * y}, {"y": y}, np.ones(y.shape, bool))
    terms = np.asarray(
        compiled_32(ContrastiveSamples(model, 8192, 0).information_so_far)(jax.random.key(0), params, sessions)
    )
    assert not terms[0].any()
    for count in (1, 2, 3):
        assert abs(terms[count].mean() - information(x[:count])) < 4 * stats.sem(terms[count]) < 0.15


@pytest.mark.slow
def test_the_analyst_learns_to_adapt_from_the_spce_reward():
    policy = toys.train(toys.rasch(), cogfit.Analyst(reward="spce", budget=40_000), trials=10)
    _, histories = toys.sessions(policy, 512)
    # No fixed design gets below 0.70.
    assert toys.rasch_moments(histories.designs["difficulty"], histories.outcomes["correct"])[1].mean() < 0.56


@pytest.mark.slow
@pytest.mark.parametrize("search", ["gradients", "bayesian"])
def test_a_critic_finds_the_best_fixed_design_for_a_line_with_no_likelihood(search):
    method = cogfit.Fixed(objective="critic", search=search, budget=60_000 if search == "gradients" else 300_000)
    policy = toys.train(toys.line(False), method, trials=4)
    # Random designs are 0.6 nats short, on average.
    assert information(policy.table["x"]) > information([-1, -1, 1, 1]) - 0.1
    assert policy.training.beat_random and policy.training.sessions <= method.budget


@pytest.mark.slow
def test_idad_adapts_through_the_simulators_gradient_and_is_saved_without_its_critic(tmp_path):
    model = toys.gaussian(
        lambda params, design: jnp.tanh(2 * (params["edge"] - design["x"])),
        lambda design: 0.3,
        False,
        priors={"edge": dist.Normal(0.0, 2.0)},
        designs={"x": cogfit.Real(-6, 6)},
    )
    policy = toys.train(model, cogfit.Dad(objective="critic", contrastive=255, budget=120_000), trials=5)
    assert policy.policy_network.pathwise and policy.training.beat_random
    policy.save(tmp_path / "idad.cogfit")
    truth, histories = toys.sessions(cogfit.load(tmp_path / "idad.cogfit", model), 256)
    # No fixed design is nearer than 1.6 on average.
    assert abs(histories.designs["x"][:, -1] - truth["edge"]).mean() < 0.8


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: toys.train(toys.line(False), cogfit.Analyst(reward="spce"), trials=3), "Use the default reward"),
        (lambda: cogfit.Analyst(reward="spce", interest="a"), "counts every parameter"),
        (lambda: cogfit.Fixed(search="bayesian"), "goes with objective='critic'"),
        (lambda: cogfit.Dad(objective="error"), "'information' or 'critic', not 'error'"),
        (lambda: toys.train(toys.line(), cogfit.Fixed(objective="critic", search="bayesian"), trials=201), "up to 200"),
    ],
)
def test_an_objective_that_cannot_apply_says_why(make, message):
    with pytest.raises(cogfit.CogfitError, match=message):
        make()
