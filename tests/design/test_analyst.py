"""The Analyst on discrete parameters, sharp posteriors, and models of every shape."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
import pytest
from scipy import special, stats

import cogfit
from cogfit.design.analyst.guidance import can_be_guided
from cogfit.design.analyst.learning import loss
from cogfit.design.coding import Coding
from cogfit.design.rollout import Mode
from cogfit.learning.pace import Pace
from tests import toys


@pytest.mark.slow
def test_it_asks_where_a_discrete_parameter_shows_and_its_probabilities_are_exact():
    def mean(params, design, xp=jnp):
        """The strategy shows at one end, and the nuisance, more strongly, at the other."""
        return xp.where(design["x"] > 0, (params["strategy"] - 1) * design["x"], 5 * params["bias"] * design["x"])

    prior = np.array([0.2, 0.5, 0.3])
    priors = {"bias": dist.Normal(0.0, 1.0), "strategy": dist.Categorical(jnp.asarray(prior))}
    model = toys.gaussian(mean, lambda design: 1.0, False, priors=priors, designs={"x": cogfit.Real(-1, 1)})
    policy = toys.train(model, cogfit.Analyst(interest=["strategy"], budget=100_000, lapses=0), trials=3)
    _, histories = toys.sessions(policy, 128)
    x, y = histories.designs["x"][..., None], histories.outcomes["y"][..., None]
    assert (x > 0.8).mean() > 0.9
    exact = special.softmax(np.log(prior) + ((x > 0) * stats.norm.logpdf(y, [-1, 0, 1] * x)).sum(axis=1), axis=1)
    draws = policy.own_filter.courses(histories, np.arange(128, dtype=np.uint32), 2000).draws["strategy"][:, -1]
    assert abs((draws[..., None] == np.arange(3)).mean(axis=1) - exact).mean() < 0.03


@pytest.mark.slow
def test_it_homes_in_on_a_sharp_threshold_nearly_as_bisection_does():
    def respond(key, params, design):
        return {"seen": design["level"] + 0.001 * jax.random.normal(key) > params["threshold"]}

    declared = {"designs": {"level": cogfit.Real(0, 1)}, "outcomes": {"seen": cogfit.Binary()}}
    model = cogfit.Model(respond, priors={"threshold": dist.Uniform(0, 1)}, **declared)
    policy = toys.train(model, cogfit.Analyst(budget=100_000, lapses=0), trials=6)
    _, histories = toys.sessions(policy, 256)
    level, seen = histories.designs["level"], histories.outcomes["seen"] == 1
    widths = np.where(seen, level, 1).min(axis=1) - np.where(seen, 0, level).max(axis=1)
    # Bisection gains 6 bits, and random levels 2.3.
    assert -np.log2(np.maximum(widths, 0.002)).mean() > 5.4


@pytest.mark.slow
def test_a_long_training_goes_after_both_of_two_exchangeable_sources(monkeypatch):
    """An actor can settle on the first source early in a long training, so only that part is run."""
    done = Pace.done
    monkeypatch.setattr(Pace, "done", lambda pace, history: 1.0 if len(history) >= 170 else done(pace, history))
    model, method = cogfit.catalog.location_finding(), cogfit.Analyst(budget=2_300_000, seconds=36_000)
    policy = cogfit.train(model, method, trials=30, seed=1, checkpoint=False, verbose=False)
    params, histories = toys.sessions(policy, 256)
    places = np.stack([histories.designs["x"], histories.designs["y"]], axis=-1)
    closest = np.linalg.norm(places[:, :, None] - params["sources"][:, None], axis=-1).min(axis=1)
    # A policy that keeps to one source comes within about 1 of the other.
    assert np.median(closest.max(axis=1)) < 0.5


SHAPES = {
    "only discrete": (dist.Bernoulli(0.5), cogfit.Real(0, 1), cogfit.Choice(["a", "b", "c"]), True),
    "only listed designs": (dist.Normal(), cogfit.Binary(), cogfit.Integer(0), False),
    "only angles": (dist.HalfNormal(), cogfit.Circular(), cogfit.Circular(), False),
}


@pytest.mark.slow
@pytest.mark.parametrize("shape", SHAPES)
def test_a_model_with_no_numbers_of_some_kind_can_be_trained(shape):
    prior, design, outcome, guided = SHAPES[shape]
    declared = {"priors": {"a": prior}, "designs": {"x": design}, "outcomes": {"y": outcome}}
    model = cogfit.Model(lambda key, params, design: {"y": 1 * jax.random.bernoulli(key)}, **declared)
    agent = cogfit.Analyst(width=8).agent(Coding(model, {"x": [0.5, 1.0], "y": [0.5, 1.0]}), 2)
    weights, points = agent.weights(np.random.default_rng(0)), np.zeros((4, 1), "f")
    given = jax.random.key(0), points.T, model.priors.from_points(points), Mode(0.5, 0.0, False, None), 1.0
    gradients, scores = jax.eval_shape(
        lambda weights: jax.grad(partial(loss, agent, "information", None), has_aux=True)(weights, *given), weights
    )
    assert scores.gain.shape == (4,) and jax.tree.structure(gradients) == jax.tree.structure(weights)
    assert can_be_guided(agent) == guided
    draws = jax.eval_shape(lambda it: agent.sample(agent.posterior(agent.begin(it, 1)), given[0], 5), weights)
    assert draws.shape == (5, 1)
