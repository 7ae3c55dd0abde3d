"""Each design method against an enumerated or analytic optimum."""

from itertools import product

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
import pytest

import cogfit
from cogfit.design.optimising import Trainer
from cogfit.design.pathwise import has_pathwise_gradient
from tests import toys

ACTIONS = ["glance", "prepare", "probe"]


def precision_of(action, ready):
    """A glance tells a little. Preparing tells nothing, but every later probe then tells much."""
    return (action == 0) * 1.0 + (action == 2) * ready * 9.0


def primed(likelihood):
    return toys.gaussian(
        lambda params, design, ready: params["mu"] * jnp.sqrt(precision_of(design["action"], ready)),
        lambda design, ready: 1.0,
        likelihood,
        priors={"mu": dist.Normal(0.0, 1.0)},
        designs={"action": cogfit.Choice(ACTIONS)},
        state=cogfit.State(lambda params: 0, lambda ready, params, design, outcome: ready | (design["action"] == 1)),
    )


@pytest.mark.slow
def test_the_analyst_plans_ahead_and_greedy_does_not():
    def total(plan):
        return sum(precision_of(action, 1 in plan[:trial]) for trial, action in enumerate(plan))

    best = max(product(range(3), repeat=3), key=total)
    assert best == (1, 2, 2)
    analyst = toys.train(primed(likelihood=False), cogfit.Analyst(budget=100_000), trials=3)
    assert (toys.sessions(analyst, 256)[1].designs["action"] == best).all(axis=1).mean() > 0.98
    greedy = toys.train(primed(likelihood=True), cogfit.Greedy(), trials=3)
    assert (toys.sessions(greedy, 8)[1].designs["action"] == 0).all()
    # The state must reach the particles too: after preparing, a probe is best.
    experiment = cogfit.Experiment(greedy)
    experiment.ask()
    experiment.tell({"y": 0.3}, design={"action": "prepare"})
    assert experiment.ask() == {"action": "probe"}


@pytest.mark.parametrize(("kind", "people", "most"), [("greedy", 128, 0.456), ("analyst", 2048, 0.49)])
def test_rasch_designs_come_near_the_optimum_of_0_451(kind, people, most):
    _, histories = toys.sessions(toys.rasch_policy(kind), people)
    variances = toys.rasch_moments(histories.designs["difficulty"], histories.outcomes["correct"])[1]
    error = variances.std() / np.sqrt(people)
    assert 0.451 - 3 * error < variances.mean() < most + 3 * error


@pytest.mark.parametrize("kind", ["analyst", "greedy"])
def test_own_posteriors_match_quadrature_after_every_trial_and_do_not_collapse(kind):
    policy = toys.rasch_policy(kind)
    truth, histories = toys.sessions(policy, 128, seed=1)
    draws = policy.own_filter.courses(histories, np.arange(128, dtype=np.uint32), 400).draws["ability"]
    for trials in (1, 4, 10):
        mean, variance = toys.rasch_moments(
            *(it[:, :trials] for it in (*histories.designs.values(), *histories.outcomes.values()))
        )
        found = draws[:, trials - 1]
        assert np.sqrt(np.mean((found.mean(axis=1) - mean) ** 2 / variance)) < 0.12
        assert abs(np.log(found.var(axis=1) / variance).mean()) < 0.05
    ranks = (draws[:, -1] < truth["ability"][:, None]).mean(axis=1)
    assert abs((abs(ranks - 0.5) < 0.45).mean() - 0.9) < 3 * np.sqrt(0.09 / 128)


def test_training_says_that_it_beat_random_designs():
    training = toys.rasch_policy("analyst").training
    assert training.beat_random and not training.warnings and training.sessions <= 250_000


@pytest.mark.slow
def test_interrupted_training_resumes_and_ends_the_same(monkeypatch):
    def label():
        return toys.train(toys.rasch(), cogfit.Analyst(budget=10_000), trials=10).label

    whole, iterate, done = label(), Trainer._iterate, []

    def interrupted(self, state, iteration, *rest):
        done.append(iteration)
        if done == [0, 1, 2]:
            raise KeyboardInterrupt
        return iterate(self, state, iteration, *rest)

    monkeypatch.setattr(Trainer, "_iterate", interrupted)
    with pytest.raises(KeyboardInterrupt):
        label()
    assert label() == whole and done[:5] == [0, 1, 2, 2, 3]


@pytest.mark.slow
def test_the_analyst_takes_mixed_designs_and_a_pool_and_serves_the_parameter_of_interest():
    sharpness = np.array([0.2, 1.0, 0.1, 0.9, 0.3, 1.1, 0.2, 0.1])

    def mean(params, design):
        gain = (
            jnp.exp(-(((design["level"] - 30) / 12) ** 2)) * design["contrast"] * jnp.asarray(sharpness)[design["item"]]
        )
        return 3 * gain * jnp.where(design["topic"] == 0, 2 * params["nuisance"], params["wanted"])

    designs = {
        "topic": cogfit.Choice(["nuisance", "wanted"]),
        "level": cogfit.Integer(0, 40),
        "contrast": cogfit.Real(0.01, 1, log=True),
        "item": cogfit.Items(list("abcdefgh")),
    }
    priors = {"nuisance": dist.Normal(0.0, 1.0), "wanted": dist.Normal(0.0, 1.0)}
    model = toys.gaussian(mean, lambda design: 1.0, False, priors=priors, designs=designs)
    policy = toys.train(model, cogfit.Analyst(interest=["wanted"], budget=150_000), trials=3)
    chosen = toys.sessions(policy, 128)[1].designs
    assert (np.diff(np.sort(chosen["item"]), axis=1) > 0).all()
    assert np.isin(chosen["item"], [1, 3, 5]).mean() > 0.9 and (chosen["topic"] == 1).mean() > 0.97
    assert abs(chosen["level"] - 30).mean() < 3 and 0.9 < chosen["contrast"].mean() <= 1

    experiment = cogfit.Experiment(policy, seed=0)
    while not experiment.done:
        design = experiment.ask()
        experiment.tell({"y": 2.0})
    assert [type(value) for value in design.values()] == [str, int, float, str]
    result = experiment.posterior().summary()
    assert result.loc["wanted", "sd"] < 0.3 and abs(result.loc["nuisance", "sd"] - 1) < 0.15


@pytest.mark.parametrize("likelihood", [True, False])
@pytest.mark.slow
def test_a_fixed_design_for_a_line_puts_half_the_trials_at_each_end(likelihood, tmp_path):
    policy = toys.train(toys.line(likelihood), cogfit.Fixed(budget=40_000 if likelihood else 150_000), trials=4)
    assert np.allclose(np.sort(policy.table["x"]), [-1, -1, 1, 1], atol=0.1) and policy.training.beat_random
    policy.save(tmp_path / "fixed.cogfit")
    again = cogfit.load(tmp_path / "fixed.cogfit", toys.line(likelihood))
    assert again.table.equals(policy.table) and (again.own_filter is None) == likelihood


@pytest.mark.slow
def test_dad_adapts_by_score_gradients():
    policy = toys.train(toys.rasch(), cogfit.Dad(budget=30_000, contrastive=127), trials=10)
    _, histories = toys.sessions(policy, 512)
    # No fixed design gets below 0.70.
    assert toys.rasch_moments(histories.designs["difficulty"], histories.outcomes["correct"])[1].mean() < 0.6
    assert not policy.policy_network.pathwise


def test_a_pathwise_gradient_is_used_only_where_it_is_right():
    def jumpy(key, params, design):
        first, second = jax.random.split(key)
        return {"y": params["a"] + 3.0 * jax.random.bernoulli(first, design["x"]) + jax.random.normal(second)}

    def log_likelihood(outcome, params, design):
        low, high = (jax.scipy.stats.norm.pdf(outcome["y"], params["a"] + shift) for shift in (0, 3))
        return jnp.log((1 - design["x"]) * low + design["x"] * high)

    declared = {
        "priors": {"a": dist.Normal()},
        "designs": {"x": cogfit.Real(0.1, 0.9)},
        "outcomes": {"y": cogfit.Real()},
    }
    assert not has_pathwise_gradient(cogfit.Model(jumpy, log_likelihood=log_likelihood, **declared))
    assert has_pathwise_gradient(toys.line()) and not has_pathwise_gradient(toys.rasch())


@pytest.mark.slow
def test_a_black_box_trains_with_the_l1_reward_and_a_useless_design_is_owned_up_to():
    def flaky(rng, params, designs):
        return {"y": np.full(1, np.nan) if rng.random() < 0.01 else rng.normal(params["mu"], 0.3, 1)}

    def simulator(rng, params, designs):
        return {"y": np.concatenate([flaky(rng, params, None)["y"] for _ in designs["trial"]])}

    model = toys.box(simulator, designs={"x": cogfit.Real(0, 1)})
    with toys.warns("designs_no_better", "sessions_failed"):
        policy = toys.train(model, cogfit.Analyst(reward="l1", budget=30_000, width=16), trials=2)
    assert policy.training.beat_random is False


@pytest.mark.parametrize(
    ("model", "method", "trials", "message"),
    [
        (lambda: toys.line(False), cogfit.Greedy(), 5, "needs a cogfit.Model with a log_likelihood.*Use Analyst"),
        (lambda: toys.line(False), cogfit.Dad(), 5, "needs a cogfit.Model with a log_likelihood"),
        (toys.normal, cogfit.Analyst(), 5, "no designs"),
        (toys.line, cogfit.Analyst(interest="c"), 5, "interest must name free parameters"),
        (toys.line, cogfit.Analyst, 5, "with the brackets"),
        (toys.line, cogfit.Bolfi(), 5, "must be a design method"),
        (toys.line, cogfit.Random(), 10**6, "trials must be"),
        (toys.line, cogfit.Fixed({"x": [0, 1]}), 5, "has 2 trials"),
        (toys.line, cogfit.Fixed({"x": [0, "wide"]}), 2, "row 2, column 'x'"),
        (lambda: toys.box(designs={"x": cogfit.Binary()}, independent_trials=False), cogfit.Analyst(), 5, "Use Random"),
        (lambda: toys.box(designs={"x": cogfit.Items(["a", "b"])}), cogfit.Random(), 3, "none may repeat"),
    ],
)
def test_a_method_that_cannot_apply_says_why(model, method, trials, message):
    with pytest.raises(cogfit.CogfitError, match=message):
        toys.train(model(), method, trials=trials)


@pytest.mark.slow
def test_a_fixed_table_for_some_parameters_opens_with_its_estimator(tmp_path):
    model = toys.line(likelihood=False)
    policy = toys.train(model, cogfit.Fixed(interest=list(model.priors)[-1:], budget=10_000), trials=4)
    policy.save(tmp_path / "fixed.cogfit")
    table = model.simulate(designs=policy.table)
    before, after = (own.fit(table, verbose=False) for own in (policy, cogfit.load(tmp_path / "fixed.cogfit", model)))
    assert after.estimate == before.estimate
