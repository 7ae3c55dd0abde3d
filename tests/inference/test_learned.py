"""Learned likelihoods against the exact ones."""

from functools import cache
from pathlib import Path

import jax
import numpy as np
import numpyro.distributions as dist
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import special, stats

import cogfit
from cogfit.inference.learned import training
from cogfit.inference.learned.numbers import Number
from tests import toys

STORED = Path(__file__).with_name("likelihood_1.cogfit")


@cache
def stored():
    """Made by cogfit.learn_likelihood(toys.racer()), in version 1 of the format."""
    return cogfit.load(STORED, toys.racer())


def exact_posterior(table):
    skill, pace = np.meshgrid(np.linspace(0, 3, 301), np.linspace(-1.2, 1.2, 301))
    logs = stats.norm.logpdf(pace, 0, 0.3)
    for row in table.itertuples():
        z = (np.log(row.time) - pace + 0.4 * row.right) / 0.5
        logs += special.log_expit((2 * row.right - 1) * skill * row.ease) + stats.poisson.logpmf(row.blinks, 1 + skill)
        logs += special.log_ndtr(-z) if row.time == 2 else -(z**2) / 2
    return {"skill": toys.moments(skill, logs), "pace": toys.moments(pace, logs)}


@pytest.mark.slow
def test_exact_on_a_black_boxs_learned_likelihood_matches_quadrature():
    table = toys.racer().simulate({"skill": 1.5, "pace": 0.4}, trials=60)
    assert (table["time"] == 2).sum() > 3
    fit = toys.fit(stored(), table, cogfit.Exact(sampler="importance"))
    for name, (mean, sd) in exact_posterior(table).items():
        toys.assert_close(toys.draws(fit, name), mean, sd, 200)


def test_its_sampler_matches_the_original():
    ours, theirs = (it.simulate({"skill": 1.5, "pace": 0.4}, trials=2000, seed=1) for it in (stored(), toys.racer()))
    for name in ("right", "time", "blinks"):
        assert stats.ks_2samp(ours[name], theirs[name], method="asymp").pvalue > 0.001
    gaps = [it.groupby("right")["time"].mean().diff().iloc[1] for it in (ours, theirs)]
    assert gaps[0] == pytest.approx(gaps[1], abs=0.08) and "90% intervals held" in stored().training.verdict


def test_it_refuses_what_it_cannot_learn_and_what_it_has_not():
    with pytest.raises(cogfit.CogfitError, match="may depend on each other"):
        cogfit.learn_likelihood(toys.box(independent_trials=False))
    with pytest.raises(cogfit.CogfitError, match="takes no sequence"):
        outcomes = {"n": cogfit.Integer(0, 3), "y": cogfit.Sequence(length="n")}
        cogfit.learn_likelihood(toys.box(outcomes=outcomes))
    with pytest.raises(cogfit.ModelError, match="likelihood was trained on"):
        stored().with_priors(skill=dist.Uniform(0.0, 6.0))
    with pytest.raises(cogfit.ModelError, match="ease = 5"):
        cogfit.read(stored(), toys.racer().simulate(designs={"ease": [5.0]}))
    with pytest.raises(cogfit.StorageError, match="for another model"):
        cogfit.load(STORED, toys.racer().fix(pace=0.0))


@settings(max_examples=8)
@given(
    st.sampled_from(
        [cogfit.Real(), cogfit.Real(1, None), cogfit.Real(None, 3), cogfit.Real(-1, 2), cogfit.Integer(0, 40)]
    ),
    st.integers(0, 100),
)
def test_a_numbers_probabilities_add_to_one_and_are_those_of_its_draws(space, seed):
    rng = np.random.default_rng(seed)
    whole = isinstance(space, cogfit.Integer)
    number = Number(space, () if whole else (1.5,), 1.0, 0.2, 0.5)
    with jax.enable_x64(True):
        output = number.mixture(0.3 * rng.standard_normal(number.outputs))
        draws = np.asarray(jax.jit(jax.vmap(lambda it: number.sample(output, it)))(rng.random((4000, 2))))
        density = jax.jit(jax.vmap(lambda it: number.log_probability(output, it)))
        edges = np.arange(-0.5, 41) if whole else np.linspace(max(space.low, -40), min(space.high, 40), 200_001)
        values = np.append((edges[1:] + edges[:-1]) / 2, number.atoms)
        masses = np.exp(density(values)) * np.append(np.diff(edges), [1.0] * len(number.atoms))
    assert masses.sum() == pytest.approx(1, abs=0.01)
    for cut in np.quantile(draws, [0.2, 0.5, 0.8], method="lower"):
        assert masses[values <= cut].sum() == pytest.approx((draws <= cut).mean(), abs=0.035)


@pytest.mark.slow
def test_it_follows_a_declared_state_and_its_report_can_fail(tmp_path, monkeypatch):
    original = toys.learner()
    table = original.simulate({"rate": 0.3}, designs={"block": np.arange(40) // 10})
    monkeypatch.setattr(training, "UPDATES", 700)
    learned = cogfit.learn_likelihood(original, table, verbose=False)
    assert learned.training.warnings == [] and not learned.independent_trials
    learned.save(tmp_path / "learner.cogfit")
    fit = toys.fit(cogfit.load(tmp_path / "learner.cogfit", original), table, cogfit.Exact(sampler="importance"))
    with pytest.raises(cogfit.ModelError, match="blocks of up to 10 trials"):
        cogfit.read(learned, table.assign(block=0))
    grid = np.linspace(0, 1, 1001)
    toys.assert_close(toys.draws(fit, "rate"), *toys.moments(grid, toys.learner_scores(table, grid).sum(axis=0)), 150)

    monkeypatch.setattr(training, "UPDATES", 1)
    hasty = cogfit.learn_likelihood(toys.normal(), verbose=False)
    assert toys.warned(
        toys.fit(hasty, toys.normal().simulate(trials=20), cogfit.Exact(sampler="importance")), "likelihood_mismatch"
    )
    assert not cogfit.checks.calibration(hasty, trials=20, participants=30, verbose=False).passed


@pytest.mark.slow
@pytest.mark.parametrize(
    "method",
    [cogfit.Greedy(particles=128), cogfit.Dad(budget=10_000, contrastive=8), cogfit.Analyst(budget=10_000)],
    ids=["greedy", "dad", "analyst"],
)
def test_design_methods_take_it_unchanged(method):
    experiment = cogfit.Experiment(toys.train(stored(), method, trials=1), seed=0)
    assert 0 <= experiment.ask()["ease"] <= 1
    experiment.tell({"right": 1, "time": 0.7, "blinks": 6})
    assert experiment.done
