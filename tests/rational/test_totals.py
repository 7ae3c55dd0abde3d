from collections import Counter

import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
import pandas as pd
import pytest
from scipy import special, stats

import cogfit
from tests import toys
from tests.rational.test_mdp import board, policy_iteration

TRANSITIONS, REWARDS = board(3, [-0.33, -0.67], 0)
STEPS, STARTS = 5, [8, 0, 1]
ON_TOP_ROW = np.arange(9) < 3
SIDEWAYS = np.tile(np.arange(4) >= 2, (9, 1))
POINTS = np.where(SIDEWAYS, 0.25, -0.1)
PERSON = {"temperature": 0.3, "lapse": 0.2, "pace": 0.7}


def task(**changes):
    declared = {
        "transitions": TRANSITIONS,
        "rewards": REWARDS,
        "starts": STARTS,
        "terminals": {"goal": 4},
        "max_steps": STEPS,
        "discount": 0.98,
        "priors": {name: dist.Uniform(0.05, 1.0) for name in PERSON},
        "totals": {
            "visits": ON_TOP_ROW,
            "points": POINTS,
            "time": cogfit.Total(
                lambda params: jnp.where(SIDEWAYS, params["pace"], 0.4),
                noise=lambda total, params: dist.LogNormal(jnp.log(total), 0.1),
                unit="s",
            ),
        },
    }
    return cogfit.Mdp(**declared | changes)


def every_path(temperature=None, lapse=0.0):
    """The chance of each start's summaries, by walking every sequence of actions and states."""
    values, policy = policy_iteration(TRANSITIONS, REWARDS, [4], 0.98)
    if temperature:
        policy = special.softmax(TRANSITIONS @ (REWARDS + 0.98 * values) / temperature, axis=1)
    moves, found = ((1 - lapse) * policy + lapse / 4)[:, :, None] * TRANSITIONS, Counter()
    # Every path of a length is one row.
    start, state, chance = np.array(STARTS), np.array(STARTS), np.ones(3)
    visits, sideways = np.zeros(3, int), np.zeros(3, int)
    for length in range(1, STEPS + 1):
        path, action, following = np.nonzero(moves[state])
        start, chance = start[path], chance[path] * moves[state[path], action, following]
        state, visits, sideways = following, visits[path] + ON_TOP_ROW[following], sideways[path] + (action >= 2)
        ended = (state == 4) | (length == STEPS)
        table = pd.DataFrame({"start": start, "end": state != 4, "visits": visits, "sideways": sideways, "p": chance})
        for (origin, end, *counts), total in table[ended].groupby(list(table)[:-1])["p"].sum().items():
            found[origin, length, int(end), *counts] += total
        start, state, chance, visits, sideways = (it[~ended] for it in (start, state, chance, visits, sideways))
    table = pd.DataFrame(
        [(*key, p) for key, p in found.items()], columns=["start", "length", "end", "visits", "sideways", "p"]
    )
    upright = table["length"] - table["sideways"]
    return table.assign(
        points=(0.25 * table["sideways"] - 0.1 * upright).round(9), time=0.7 * table["sideways"] + 0.4 * upright
    )


def likelihood(model, table):
    outcomes = {name: table[name].to_numpy() for name in model.outcomes}
    params = {name: np.array([value]) for name, value in PERSON.items()}
    return np.exp(model.score(params, model.schedule(table[["start"]]), outcomes)[0])


@pytest.mark.parametrize(
    ("noise", "recorded", "tolerance"),
    [
        ({}, ["visits"], 1e-10),
        # A softmax passes on the error that value iteration leaves.
        ({"temperature": "temperature", "lapse": "lapse"}, ["length", "end", "visits", "points"], 1e-6),
    ],
)
def test_the_likelihood_of_totals_equals_the_sum_over_every_path(noise, recorded, tolerance):
    truth = (
        every_path(**{name: PERSON[name] for name in noise}).groupby(["start", *recorded], as_index=False)["p"].sum()
    )
    found = likelihood(task(**noise).model(recorded=recorded), truth)
    np.testing.assert_allclose(found, truth["p"], rtol=tolerance)
    assert found.sum() == pytest.approx(len(STARTS))


def test_a_noisy_time_is_a_mixture_over_every_path_even_far_in_its_tails():
    paths = every_path(lapse=0.2)
    cases = pd.DataFrame(
        [(start, time) for start in STARTS for time in (0.1, 0.5, 1.3, 3.0, 9.0)], columns=["start", "time"]
    )
    truth = [
        (paths["p"] * stats.lognorm.pdf(time, 0.1, scale=paths["time"]))[paths["start"] == start].sum()
        for start, time in cases.to_numpy()
    ]
    np.testing.assert_allclose(likelihood(task(lapse=0.2).model(recorded=["time"]), cases), truth, rtol=1e-9)


@pytest.mark.slow
def test_simulated_totals_follow_the_likelihood_and_a_fit_finds_the_person():
    noisy = task(temperature="temperature")
    truth = every_path(temperature=0.3).query("start == 0").groupby(["visits", "points"])["p"].sum()
    table = noisy.model(recorded=["visits", "points"]).simulate(PERSON, designs={"start": [0] * 20_000})
    counts = table.round(9).value_counts(["visits", "points"]).reindex(truth.index, fill_value=0)
    assert counts.sum() == 20_000 and (abs(counts - 20_000 * truth) <= 4.5 * stats.binom.std(20_000, truth) + 2).all()
    model = noisy.model(recorded=["time"]).fix(lapse=0.2)
    found = toys.fit(model, model.simulate({"temperature": 0.3, "pace": 0.7}, trials=1000)).summary()
    for name in ("temperature", "pace"):
        # The prior's SD is 0.27.
        assert abs(found.loc[name, "mean"] - PERSON[name]) < 4 * found.loc[name, "sd"] < 4 * 0.27 / 2


@pytest.mark.parametrize(
    ("changes", "phrase"),
    [
        ({"totals": {"visits": np.ones(4)}}, "amounts of visits must be finite, with shape"),
        ({"totals": {"length": ON_TOP_ROW}}, "cannot be called length"),
        ({"totals": {"time": lambda params: ON_TOP_ROW}}, "needs noise="),
        ({"totals": {"time": np.sqrt(np.arange(36).reshape(9, 4))}}, "too many values"),
        ({"temperature": "temperatur"}, "Did you mean"),
        ({"temperature": 0}, "above 0"),
        ({"lapse": lambda params: 2 * params["lapse"]}, "from 0 to 1"),
    ],
)
def test_a_mistake_in_a_total_or_in_the_noise_is_explained(changes, phrase):
    with pytest.raises(cogfit.ModelError, match=phrase):
        task(**changes).model()
