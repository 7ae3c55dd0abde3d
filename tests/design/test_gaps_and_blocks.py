"""Design methods on models with absent values, and on sessions of several blocks."""

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
import pytest

import cogfit
from tests import toys

SKILL = {"skill": dist.Normal(0.0, 1.0)}


def answers_or_passes():
    """Half of the `sharp` trials are passed, with no answer. That of a `plain` one is a little more telling."""

    def chances(params, design):
        passes = jnp.where(design["kind"] == 0, 0.5, 1e-6)
        return passes, jax.nn.sigmoid(params["skill"] * jnp.where(design["kind"] == 0, 1.2, 1.0))

    def simulate(key, params, design):
        passed, right = jax.random.bernoulli(key, jnp.array(chances(params, design)))
        return {"passed": passed, "right": right}

    def log_likelihood(outcome, params, design):
        passes, right = map(dist.Bernoulli, chances(params, design))
        return passes.log_prob(outcome["passed"]) + jnp.where(outcome["passed"], 0, right.log_prob(outcome["right"]))

    return cogfit.Model(
        simulate,
        log_likelihood=log_likelihood,
        priors=SKILL,
        designs={"kind": cogfit.Choice(["sharp", "plain"])},
        outcomes={"passed": cogfit.Binary(), "right": cogfit.Binary()},
        absent={"right": {"passed": 1}},
    )


def test_greedy_counts_an_absent_answer_once():
    policy = toys.train(answers_or_passes(), cogfit.Greedy(lapses=0), trials=2)
    belief = policy.start(0).memory[0]
    gain = policy._gain_from_listed(jax.random.key(0), belief, jnp.array(0))
    right = 1 / (1 + np.exp(-1.2 * np.random.default_rng(0).normal(size=100_000)))
    answered = np.log(2) + np.mean(right * np.log(right) + (1 - right) * np.log1p(-right))
    # 512 particles give it to about 6%.
    assert gain({"kind": jnp.array(0)}) == pytest.approx(answered / 2, rel=0.2)


def test_a_policy_in_plain_python_is_told_none_for_an_absent_outcome():
    told = []

    class Listening(cogfit.Policy):
        def start(self, seed):
            return None

        def propose(self, state):
            return {"kind": "sharp"}

        def observe(self, state, design, outcome):
            told.append(outcome)

    toys.sessions(Listening(answers_or_passes(), 20), 1)
    assert {(bool(it["passed"]), it["right"] is None) for it in told} == {(True, True), (False, False)}


def test_an_absent_design_may_be_told_as_none():
    model = toys.gaussian(
        lambda params, design: params["skill"],
        lambda design: 1.0,
        priors=SKILL,
        designs={"stop": cogfit.Binary(), "delay": cogfit.Real(0.1, 0.6)},
        absent={"delay": {"stop": 0}},
    )
    experiment = cogfit.Experiment(toys.train(model, cogfit.Random(), trials=2), seed=0)
    experiment.ask()
    with pytest.raises(cogfit.DataError, match="delay must be"):
        experiment.tell({"y": 0.0}, design={"stop": 1, "delay": None})
    for _ in range(2):
        experiment.tell({"y": 0.0}, design={"stop": 0, "delay": None}, trial=1)
    assert experiment.trials == 1 and experiment.table()["delay"].isna().all()


def warming(designs=None, **declared):
    """A probe tells much, but only after the first trial of a block."""
    return toys.gaussian(
        lambda params, design, warm: params["skill"] * jnp.where(design["probe"], 3.0 * warm, 1.0),
        lambda design, warm: 1.0,
        priors=SKILL,
        designs={"probe": cogfit.Binary()} | (designs or {}),
        state=cogfit.State(lambda params: 0.0, lambda *given: 1.0, reset_on="block"),
        **declared,
    )


def test_greedy_knows_that_a_block_starts_afresh_and_other_blocks_are_not_simulated_through_it():
    policy = toys.train(warming(), cogfit.Greedy(lapses=0, blocks=2), trials=4)
    experiment = cogfit.Experiment(policy, seed=0)
    for block in (1, 1, 2, 3):
        experiment.ask()
        experiment.tell({"y": 0.1}, design={"block": block})
    assert experiment.table()["probe"].tolist() == [0, 1, 0, 1]
    with pytest.raises(cogfit.CogfitError, match="have sessions of blocks of 2 trials"):
        experiment.posterior(cogfit.SmcAbc())


def test_random_sessions_keep_a_rule_that_ties_a_design_to_its_block():
    model = warming({"block": cogfit.Integer(0, 1)}, allowed=lambda design: design["probe"] == design["block"])
    designs = toys.sessions(toys.train(model, cogfit.Random(), trials=12), 4)[1].designs
    assert (designs["probe"] == designs["block"]).all() and (np.diff(designs["block"]) >= 0).all()
