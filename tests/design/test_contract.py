"""What every design method's policy must do: on ten Rasch items, between rival models, and from a pilot's prior."""

from functools import cache
from pathlib import Path

import numpy as np
import numpyro.distributions as dist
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


@cache
def rivals():
    """An answer at x = 1 tells the two apart. One at x = 0 tells far more, but only about the nuisances."""

    def member(sign):
        return toys.gaussian(
            lambda params, design: sign * design["x"] + (5 * params["b"] + params["steps"]) * (1 - design["x"]),
            lambda design: 1.0,
            priors={"b": dist.Normal(0.0, 1.0), "steps": dist.DiscreteUniform(1, 3)},
            designs={"x": cogfit.Choice([0.0, 1.0])},
        )

    return cogfit.one_of({"up": member(1), "down": member(-1)})


@pytest.mark.slow
@pytest.mark.parametrize(
    ("method", "settings"),
    [
        (cogfit.Random, {}),
        (cogfit.Fixed, {"budget": 30_000}),
        (cogfit.Dad, {"budget": 60_000, "contrastive": 128}),
    ],
    ids=lambda it: getattr(it, "__name__", ""),
)
def test_with_an_interest_in_the_model_it_tells_rivals_apart_and_the_harness_scores_that(method, settings, tmp_path):
    policy = toys.train(rivals(), method(interest="model", **settings), trials=2, checkpoint=False)
    policy.save(tmp_path / "p.cogfit")
    contestants = {"it": cogfit.load(tmp_path / "p.cogfit", rivals())}
    result = cogfit.compare(rivals(), contestants, trials=2, participants=64, checkpoint=False, verbose=False)
    assert result.designs["x"].mean() == pytest.approx(0.5 if method is cogfit.Random else 1.0, abs=0.2)
    # Two answers at x = 1 give the true model a probability of 0.885 on average, one 0.775, and none 0.5.
    expected = (0.885 + 2 * 0.775 + 0.5) / 4 if method is cogfit.Random else 0.885
    assert result.summary()["it"]["true_probability", "model"] == pytest.approx(expected, abs=4 * 0.25 / 8)


@pytest.mark.slow
def test_a_policy_starts_from_a_pilots_population(tmp_path):
    """The pilot's abilities are near 3, far from the model's own prior."""
    pilot = toys.rasch().with_priors(ability=dist.Normal(3.0, 0.5)).simulate(trials=60, participants=24)
    group = cogfit.fit(toys.rasch(), pilot, cogfit.Group(), verbose=False, checkpoint=False)
    group.save(tmp_path / "pilot.nc")
    toys.train(toys.rasch().with_priors(group.population_prior()), cogfit.Greedy(), trials=4).save(
        tmp_path / "p.cogfit"
    )
    with pytest.raises(cogfit.CogfitError, match="another prior for ability"):
        cogfit.Fit.load(tmp_path / "pilot.nc", toys.rasch().with_priors(ability=dist.Uniform(0, 5))).population_prior()
    model = toys.rasch().with_priors(cogfit.Fit.load(tmp_path / "pilot.nc", toys.rasch()).population_prior())
    experiment = cogfit.Experiment(cogfit.load(tmp_path / "p.cogfit", model), seed=0)
    assert experiment.ask()["difficulty"] == pytest.approx(3.0, abs=1.0)
    experiment.tell({"correct": 0})
    found = toys.draws(experiment.posterior(), "ability")
    assert found.mean() == pytest.approx(2.8, abs=0.7) and found.std() < 1
