"""What every design method's policy must do, on ten Rasch items."""

from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import cogfit
from cogfit.design.sessions import Sessions
from tests import toys

QUICK = {
    "analyst": None,
    "random": cogfit.Random(),
    "table": cogfit.Fixed({"difficulty": np.linspace(-2, 2, 10)}),
    "outside": toys.Staircase(0.7),
}
SLOW = {
    "greedy": cogfit.Greedy(),
    "dad": cogfit.Dad(budget=10_000, contrastive=15),
    "fixed": cogfit.Fixed(budget=10_000),
    "random analyst": cogfit.RandomAnalyst(budget=40_000),
}
every_method = pytest.mark.parametrize("kind", [*QUICK, *(pytest.param(kind, marks=pytest.mark.slow) for kind in SLOW)])


@cache
def policy_of(kind):
    if kind == "analyst":
        return cogfit.load(Path(__file__).with_name("format_1.cogfit"), toys.rasch())
    return toys.train(toys.rasch(), (QUICK | SLOW)[kind], trials=10, checkpoint=False)


def session(policy, ability=1.0, seed=1):
    return toys.answer_all(cogfit.Experiment(policy, seed=seed), ability).table()


@every_method
def test_designs_are_in_range_and_end_at_the_horizon(kind):
    experiment = cogfit.Experiment(policy_of(kind), seed=0)
    assert experiment.ask() == experiment.ask()
    experiment.tell(None)
    designs = toys.answer_all(experiment, ability=100).table()["difficulty"].to_numpy()
    assert len(designs) == 10 and toys.rasch().designs["difficulty"].contains(designs).all()
    with pytest.raises(cogfit.CogfitError, match="horizon is 10 trials"):
        experiment.ask()


@every_method
def test_people_are_isolated_and_only_an_adaptive_policy_follows_their_answers(kind):
    policy = policy_of(kind)
    able, weak = cogfit.Experiment(policy, seed=1), cogfit.Experiment(policy, seed=1)
    while not able.done:
        able.tell({"correct": able.ask()["difficulty"] < 100})
        weak.tell({"correct": weak.ask()["difficulty"] < -100})
    pd.testing.assert_frame_equal(able.table(), session(policy, ability=100))
    assert policy.adaptive != able.table()["difficulty"].equals(weak.table()["difficulty"])


@every_method
def test_the_harness_runs_the_designs_that_an_experiment_gives(kind):
    policy = policy_of(kind)
    histories = Sessions(policy).run({"ability": np.array([0.7])}, np.array([42]))
    experiment = cogfit.Experiment(policy, seed=42)
    for difficulty, correct in zip(histories.designs["difficulty"][0], histories.outcomes["correct"][0], strict=True):
        assert experiment.ask()["difficulty"] == pytest.approx(difficulty, abs=1e-3)
        experiment.tell({"correct": correct})


@every_method
def test_a_session_resumes_on_its_pending_trial_wherever_the_log_was_cut(kind, tmp_path):
    policy = policy_of(kind)
    whole = toys.answer_all(cogfit.Experiment(policy, tmp_path / "whole.jsonl", seed=3)).table()
    raw = (tmp_path / "whole.jsonl").read_bytes()
    ends = [index + 1 for index, byte in enumerate(raw) if byte == 10]
    for size in (0, 5, ends[0], ends[3], ends[4] - 1, ends[4], ends[4] + 20, len(raw)):
        (tmp_path / "cut.jsonl").write_bytes(raw[:size])
        resumed = cogfit.Experiment(policy, tmp_path / "cut.jsonl", seed=3)
        assert resumed.trials == raw[: size + 1].count(b':00"}\n')
        pd.testing.assert_frame_equal(toys.answer_all(resumed).table(), whole)
        pd.testing.assert_frame_equal(cogfit.Experiment(policy, tmp_path / "cut.jsonl").table(), whole)


@every_method
def test_a_saved_policy_is_the_same_policy(kind, tmp_path):
    policy = policy_of(kind)
    policy.save(tmp_path / "p.cogfit")
    loaded = cogfit.load(tmp_path / "p.cogfit", toys.rasch(), toys.Staircase() if kind == "outside" else None)
    assert loaded.label == policy.label
    pd.testing.assert_frame_equal(session(loaded), session(policy))


@every_method
def test_the_exact_posterior_of_its_session_matches_quadrature(kind):
    experiment = toys.answer_all(cogfit.Experiment(policy_of(kind), seed=2))
    table = experiment.table()
    mean, variance = toys.rasch_moments(table["difficulty"], table["correct"])
    result = experiment.posterior(cogfit.Exact(sampler="importance"))
    toys.assert_close(toys.draws(result, "ability"), mean, variance**0.5, effective=600)
