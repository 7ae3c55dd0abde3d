"""Designs that are allowed, on their steps, and worth their cost."""

from functools import cache

import jax
import numpy as np
import numpyro.distributions as dist
import pytest
from scipy import stats

import cogfit
from cogfit.design.coding import Action
from cogfit.design.optimising import PilotSimulations
from tests import toys

SPACES = {"gain": cogfit.Real(0.1, 1, step=0.1), "gap": cogfit.Real(0, 1)}


def gap_is_wider(design):
    return design["gap"] > design["gain"]


@cache
def gauge(**rules):
    """An answer tells ln(1 + gain^2) / 2, which is 0.35 nats at most."""
    return toys.gaussian(
        lambda params, design: params["mu"] * design["gain"],
        lambda design: 1.0,
        priors={"mu": dist.Normal(0.0, 1.0)},
        designs=SPACES,
        **rules,
    )


def steep_cost(design):
    """The information for each unit of it is highest at a gain of 0.3."""
    return 0.01 + design["gain"] ** 4


def test_random_designs_are_even_over_what_is_allowed():
    table = gauge(allowed=gap_is_wider).random_designs(2000)
    assert set(table["gain"]) == {0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9} and gap_is_wider(table).all()
    shares = np.arange(9, 0, -1) / 45
    assert stats.chisquare(table["gain"].value_counts().sort_index(), 2000 * shares).pvalue > 1e-6


def test_an_action_that_is_not_allowed_becomes_a_near_design_that_is():
    coding = PilotSimulations(gauge(allowed=gap_is_wider), 2, "test").coding
    wanted = {"gain": np.float32([0.2, 0.5, 0.6, 1.0]), "gap": np.float32([0.9, 0.45, 0.2, 1.0])}
    shown = jax.jit(lambda: coding.design(Action(*coding.action(wanted))))()
    assert gap_is_wider(shown).all()
    assert np.hypot(*(shown[name] - wanted[name] for name in SPACES)) == pytest.approx([0, 0.05, 0.28, 0.1], abs=0.07)


def test_a_table_or_a_users_policy_may_not_break_the_rules():
    model = gauge(allowed=gap_is_wider)
    for gain, message in (([0.3, 0.35], "Trial 2 .* in steps of 0.1"), ([0.3, 0.8], "not allow gain = 0.8")):
        with pytest.raises(cogfit.DataError, match=message):
            toys.train(model, cogfit.Fixed({"gain": gain, "gap": [0.5, 0.5]}), trials=2)
    policy = toys.Stairs(model, 2, 1.0)
    policy.propose = lambda state: {"gain": 0.8, "gap": 0.5}
    with pytest.raises(cogfit.ModelError, match="does not allow"):
        cogfit.Experiment(policy).ask()


@pytest.mark.parametrize(
    ("rules", "message"),
    [
        ({"allowed": lambda design: design["kind"] == "c"}, "accepts 0 of"),
        ({"allowed": lambda design: 1.0}, "True or False"),
        ({"allowed": lambda design: design["knid"]}, "KeyError"),
        ({"cost": lambda design: 1 if design["kind"] == "a" else 0}, "is 0 at kind = b"),
    ],
)
def test_a_black_boxs_rules_see_labels_and_their_mistakes_are_named(rules, message):
    with pytest.raises(cogfit.ModelError, match=message):
        toys.box(designs={"kind": cogfit.Choice(["a", "b"])}, **rules).random_designs(2)


@pytest.mark.slow
def test_a_session_ends_within_its_total_cost_in_an_experiment_and_in_the_harness(tmp_path):
    model = gauge(cost=lambda design: 10 * design["gain"])
    policy = toys.train(model, cogfit.Fixed({"gain": [1, 0.5, 0.5, 0.1], "gap": [0] * 4}), trials=4)
    experiment = cogfit.Experiment(policy, tmp_path / "p.jsonl", total_cost=19)
    while not experiment.done:
        experiment.tell({"y": experiment.ask()["gain"]})
    assert experiment.trials == 2 and cogfit.Experiment(policy, tmp_path / "p.jsonl", total_cost=19).done
    result = cogfit.compare(model, {"it": policy}, trials=4, participants=16, total_cost=19, verbose=False)
    found = result.summary()["it"]
    assert (found["session_cost", ""], found["session_trials", ""]) == (15, 2) and "lost_trials" not in found
    assert found["posterior_variance", "mu"] == pytest.approx(1 / 2.25, rel=0.08)


@pytest.mark.slow
@pytest.mark.parametrize(
    "method",
    [
        cogfit.Greedy(),
        cogfit.Analyst(budget=100_000),
        cogfit.Fixed(budget=60_000, objective="information"),
        cogfit.Dad(budget=60_000, contrastive=63),
    ],
    ids=["greedy", "analyst", "fixed", "dad"],
)
def test_a_method_keeps_to_the_rules_and_seeks_information_for_its_cost(method):
    """Random designs gain about 0.9 nats for each unit of cost, the best 2.29, and the most telling 0.36."""
    policy = toys.train(gauge(allowed=gap_is_wider, cost=steep_cost), method, trials=2, checkpoint=False)
    designs = toys.sessions(policy, 64)[1].designs
    assert gap_is_wider(designs).all() and np.allclose(designs["gain"], designs["gain"].round(1), atol=1e-6)
    rate = np.log1p((designs["gain"] ** 2).sum(axis=1)).sum() / 2 / steep_cost(designs).sum()
    assert rate > 1.5
