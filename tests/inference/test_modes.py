"""`Exact` gives each mode its mass, for any number of people, and starts quickly."""

import json
import subprocess
import sys

import jax
import numpy as np
import numpyro.distributions as dist
import pandas as pd
import pytest
from arviz_stats.base import array_stats
from scipy import special, stats

import cogfit
from cogfit.inference import exact, gradient_free, importance, modes
from cogfit.model.priors import Priors
from tests import toys


def normal_prior(size):
    return Priors({"w": dist.Normal(0.0, 1.0).expand([size])})


def weighted(size, log_likelihood, seed):
    priors = normal_prior(size)
    rng = np.random.default_rng(seed)

    def at_points(points):
        return log_likelihood(priors.from_points(points)["w"])

    found = importance.extended(importance.survey(priors, at_points, rng), priors, at_points, rng, 2000)
    assert importance.is_sound(found)
    return priors.from_points(found.points)["w"], special.softmax(found.log_weights), found


def narrow_and_broad(w, xp=np):
    """Two normal modes, mirrored in the prior and of equal mass, one ten times as narrow on each axis."""
    narrow = -0.5 * (((w + 0.6) / 0.01) ** 2).sum(axis=-1) + w.shape[-1] * np.log(10)
    return xp.where(w[..., 0] < 0, narrow, -0.5 * (((w - 0.6) / 0.1) ** 2).sum(axis=-1))


def assert_share(found, expected, effective=1500):
    assert np.all(abs(found - expected) < 4.5 * np.sqrt(expected * (1 - expected) / effective))


def test_sixteen_mirrored_modes_have_equal_mass():
    w, weights, _ = weighted(4, lambda w: -1250 * ((w**2 - 1) ** 2).sum(axis=1), 0)
    assert_share(np.bincount((w > 0) @ 2 ** np.arange(4), weights, 16), 1 / 16)


@pytest.mark.parametrize("size", [1, 3, 6])
def test_a_narrow_mode_has_its_mass(size):
    w, weights, found = weighted(size, narrow_and_broad, size)
    # Each mode's mass is its width times the prior's density, widened by the mode's own variance.
    masses = [np.exp(size * (-0.18 / (1 + sd**2) - np.log1p(sd**2) / 2)) * 0.1**size for sd in (0.01, 0.1)]
    assert_share(weights @ (w[:, 0] < 0), masses[0] / sum(masses))
    assert found.log_evidence == pytest.approx(np.log(sum(masses)), abs=0.1)


def test_a_mode_at_a_hard_edge_keeps_its_tail():
    w, weights, _ = weighted(2, lambda w: np.where(w > 1, -100 * (w - 1), -np.inf).sum(axis=1), 0)
    assert_share(weights @ (w > 1 + np.log(10) / 101), 0.1, 1000)


@pytest.mark.parametrize("seed", range(3))
def test_a_hard_edge_leaves_the_other_widths_of_each_mode_alone(seed):
    def log_density(w):
        edge = np.where(w[:, 0] < 0.5, 100 * w[:, 0], -np.inf)
        return edge - 50 * (w[:, 1] ** 2 - 1) ** 2 - 2 * (w[:, 2:] ** 2).sum(axis=1)

    points = np.random.default_rng(seed).normal(size=(512, 8))
    points = points[points[:, 0] < 0.5]
    found = modes.find_modes(log_density, points, log_density(points))
    for sign in (-1, 1):
        assert np.linalg.norm(found.roots[sign * found.centres[:, 1] > 0, 2:], axis=2).max() > 0.1


def test_the_ends_of_curved_ridges_are_reached_among_many_parameters():
    def log_likelihood(w):
        return -50 * (((w[:, 1:4:2] - w[:, 0:4:2] ** 2) ** 2).sum(axis=1) + (w[:, 4:] ** 2).sum(axis=1))

    priors = normal_prior(8)
    target = gradient_free.Target(
        priors, lambda at: log_likelihood(priors.from_points(at)["w"]), np.random.default_rng(0)
    )
    found = target.by_ensemble(target.survey(), 4000).weighted
    # Given the first of a pair, the second integrates out in closed form.
    grid = np.linspace(-4, 4, 8001)
    density = stats.norm.pdf(grid) * stats.norm.pdf(grid**2, 0, np.sqrt(1.01)) * 0.1 * np.sqrt(2 * np.pi)
    far = density[abs(grid) > 1.2].sum() / density.sum()
    assert_share((abs(priors.from_points(found.points)["w"][:, [0, 2]]) > 1.2).mean(axis=0), far, 800)
    assert found.log_evidence == pytest.approx(2 * np.log(density.sum() / 1000) - 2 * np.log(101), abs=0.2)


@pytest.mark.parametrize("tail", [0.1, 0.5, 1.0])
def test_pareto_k_is_arvizs(tail):
    log_weights = -tail * np.log(np.random.default_rng(0).random(5000))
    assert importance.pareto_k(log_weights) == pytest.approx(array_stats.psislw(-log_weights)[1], abs=0.01)


def test_a_few_great_weights_are_not_sound_whatever_the_effective_size():
    log_weights = np.log(1 + 0.003 * np.random.default_rng(0).random(5000) ** -1.0)
    found = importance.Weighted(np.zeros((5000, 1)), log_weights)
    assert found.effective_size > importance.EFFICIENT * 5000 and not importance.is_sound(found)


def model_with(size, log_likelihood):
    """A model whose one trial has this likelihood."""
    return cogfit.Model(
        lambda key, params, design: {"y": jax.random.normal(key)},
        priors=normal_prior(size),
        outcomes={"y": cogfit.Real()},
        log_likelihood=lambda outcome, params, design: log_likelihood(params["w"]),
    )


TWO_MODES = model_with(2, lambda w: narrow_and_broad(w, jax.numpy))
ONE_TRIAL = pd.DataFrame({"participant": "a", "y": [0.0]})


def test_a_person_has_the_same_draws_alone_and_among_others():
    def among(people):
        table = pd.DataFrame({"participant": list("abcdefghijkl"[:people]), "y": 0.0})
        return toys.draws(toys.fit(TWO_MODES, table), "w", participant="a")

    np.testing.assert_array_equal(among(2), among(12))
    assert_share((toys.draws(toys.fit(TWO_MODES, ONE_TRIAL), "w")[:, 0] < 0).mean(), 0.5, 1000)


@pytest.mark.parametrize("fewest", [100, np.inf], ids=["from weighted draws", "from tempered particles"])
def test_an_ensemble_that_takes_over_keeps_a_narrow_mode(monkeypatch, fewest):
    monkeypatch.setattr(importance, "is_sound", lambda found, margin=1: False)
    monkeypatch.setattr(gradient_free, "FEWEST_TO_START", fewest)
    fit = toys.fit(TWO_MODES, ONE_TRIAL)
    assert toys.sampler_of(fit) == "ensemble"
    assert_share((toys.draws(fit, "w")[:, 0] < 0).mean(), 0.5, 150)


def test_nuts_takes_over_for_one_mode_with_many_parameters(monkeypatch):
    monkeypatch.setattr(importance, "is_sound", lambda found, margin=1: False)
    monkeypatch.setattr(exact, "FEW_PARAMETERS", 8)
    fit = toys.fit(model_with(9, lambda w: -1.5 * ((w - 1) ** 2).sum()), ONE_TRIAL)
    assert toys.sampler_of(fit) == "NUTS"
    toys.assert_close(toys.draws(fit, "w")[:, 0], 0.75, 0.5, 1000)


def test_a_search_that_does_not_finish_is_named(monkeypatch):
    assert not toys.warned(toys.fit(TWO_MODES, ONE_TRIAL), "many_modes")
    monkeypatch.setattr(modes, "MOST_STARTS", 2)
    assert toys.warned(toys.fit(TWO_MODES, ONE_TRIAL), "many_modes")


COLD_START = """
import json, sys, jax, cogfit, pandas
compiled = []
jax.monitoring.register_event_duration_secs_listener(lambda event, seconds, **about: compiled.append(event))
model = cogfit.catalog.retention()
before = len(compiled)
cogfit.fit(model, pandas.DataFrame({"lag": range(1, 101), "recalled": [1, 0] * 50})).report(sys.argv[1])
print(json.dumps([sum("backend_compile" in event for event in compiled[before:]), list(sys.modules)]))
"""


def test_a_default_fit_compiles_two_programs_and_imports_no_other_method(tmp_path):
    done = subprocess.run([sys.executable, "-c", COLD_START, tmp_path / "a.html"], capture_output=True, check=True)
    programs, modules = json.loads(done.stdout)
    # The simulator and the likelihood.
    assert 0 < programs <= 2
    assert not {"equinox", "optax", "arviz_stats", "scipy.stats", "matplotlib.pyplot"} & set(modules)
