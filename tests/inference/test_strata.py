"""Fits with discrete parameters, against enumeration and quadrature."""

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
import pandas as pd
import pytest
from scipy import special, stats

import cogfit
from cogfit.inference import strata
from tests import toys

SLOTS, LAPSES = np.arange(1, 8), (np.arange(2000) + 0.5) / 4000


def chance(params, design, xp=jnp):
    stored = xp.minimum(1, params["slots"] / design["items"]) * (1 - params["lapse"])
    return 0.5 + 0.49 * stored


def simulator(key, params, design):
    assert params["slots"].dtype.kind == "i"
    return {"correct": jax.random.bernoulli(key, chance(params, design))}


MEMORY = cogfit.Model(
    simulator,
    log_likelihood=lambda outcome, params, design: dist.Bernoulli(chance(params, design)).log_prob(outcome["correct"]),
    priors={"slots": dist.DiscreteUniform(1, 7), "lapse": dist.Uniform(0.0, 0.5)},
    designs={"items": cogfit.Integer(1, 8)},
    outcomes={"correct": cogfit.Binary()},
)


def log_likelihoods(trials, lapses=LAPSES):
    """Shaped (slots, lapse)."""
    counts = trials.groupby("items")["correct"].agg(["sum", "size"]).reset_index().to_numpy()
    params = {"slots": SLOTS[:, None], "lapse": lapses}
    chances = [chance(params, {"items": items}, np) for items in counts[:, 0]]
    return sum(k * np.log(p) + (n - k) * np.log1p(-p) for p, (_, k, n) in zip(chances, counts, strict=True))


def assert_right(fit, trials, effective=2000, **person):
    joint = special.softmax(log_likelihoods(trials))
    found = fit.probabilities()
    found = found[found["participant"] == person["participant"]] if person else found
    assert found["value"].tolist() == SLOTS.tolist()
    np.testing.assert_allclose(found["probability"], joint.sum(axis=1), atol=5 * 0.5 / np.sqrt(effective))
    mean = joint.sum(axis=0) @ LAPSES
    sd = np.sqrt(joint.sum(axis=0) @ (LAPSES - mean) ** 2)
    toys.assert_close(toys.draws(fit, "lapse", **person), mean, sd, min(effective, 600))


def test_each_value_has_its_probability_and_survives_saving(tmp_path):
    trials = MEMORY.simulate({"slots": 3, "lapse": 0.1}, trials=120)
    fit = toys.fit(MEMORY, trials)
    assert_right(fit, trials)
    truth = special.logsumexp(log_likelihoods(trials), axis=1) - np.log(7 * len(LAPSES))
    probabilities = fit.probabilities()
    assert list(probabilities) == ["parameter", "value", "probability"]
    # Even the least probable value is right, which no count of draws could be.
    np.testing.assert_allclose(np.log(probabilities["probability"]), special.log_softmax(truth), atol=0.25)
    assert fit.tree["person_log_likelihood"]["person_data"].item() == pytest.approx(special.logsumexp(truth), abs=0.1)
    assert fit.estimate["slots"] == SLOTS[probabilities["probability"].argmax()]
    assert set(fit.summary().loc["slots", ["median", "5%", "95%"]]) <= set(SLOTS)
    fit.save(tmp_path / "fit.nc")
    loaded = cogfit.Fit.load(tmp_path / "fit.nc")
    assert toys.draws(loaded, "slots").dtype.kind == "i"
    pd.testing.assert_frame_equal(loaded.probabilities(), probabilities)


def test_with_no_continuous_parameter_the_posterior_is_exact():
    trials = MEMORY.simulate({"slots": 4, "lapse": 0.1}, trials=120)
    model = MEMORY.fix(lapse=0.1).with_priors(slots=dist.Binomial(7, 0.5))
    fit = toys.fit(model, trials)
    none = stats.bernoulli.logpmf(trials["correct"], 0.5).sum()
    scores = np.append(none, log_likelihoods(trials, np.array([0.1])))
    truth = special.softmax(scores + stats.binom.logpmf(np.arange(8), 7, 0.5))
    np.testing.assert_allclose(fit.probabilities()["probability"], truth, rtol=1e-4)


def test_a_fixed_discrete_parameter_is_an_integer():
    assert len(MEMORY.fix(slots=3.0).simulate(trials=120)) == 120
    with pytest.raises(cogfit.ModelError, match="whole number"):
        MEMORY.fix(slots=2.5)


@pytest.mark.slow
def test_too_many_combinations_are_sampled_together(monkeypatch):
    monkeypatch.setattr(strata, "MOST_STRATA", 2)
    trials = MEMORY.simulate({"slots": 3, "lapse": 0.1}, trials=120)
    fit = toys.fit(MEMORY.with_priors(), trials)
    assert toys.sampler_of(fit) == "ensemble"
    assert_right(fit, trials, 500)


def test_nuts_refuses_a_discrete_parameter():
    with pytest.raises(cogfit.CogfitError, match="slots is discrete"):
        toys.fit(MEMORY, MEMORY.simulate(trials=120), cogfit.Exact(sampler="nuts"))


@pytest.mark.slow
def test_forty_people_each_have_their_own_probabilities(tmp_path):
    study = MEMORY.simulate(trials=120, participants=40)
    fit = toys.fit(MEMORY, study)
    for person, trials in study.groupby("participant"):
        assert_right(fit, trials, participant=person)
    assert "The value of slots" in fit.report(tmp_path / "report.html").read_text()
