"""Sessions with people who lapse, or who only guess."""

import json
from functools import cache
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
import pytest
from scipy import stats
from scipy.spatial import distance

import cogfit
from cogfit.design import catch_trials
from cogfit.design.guessing import log_bayes_factor
from cogfit.design.particle_filter import ParticleFilter
from cogfit.design.replaying import as_begun
from cogfit.live.estimates import Estimates
from cogfit.live.sessions import Sessions
from cogfit.simulation.guesses import Guesses
from cogfit.simulation.lapses import ONE_IN, USUAL_RATE, usable_rate
from cogfit.simulation.stepping import History
from tests import toys

NOISE, GRID = 0.3, np.linspace(-5, 5, 4001)


@cache
def rating():
    """A rating from -10 to 10 that follows a level. A guess is nearly uniform, so that quadrature can check it."""
    return cogfit.Model(
        lambda key, params, design: {
            "rating": jnp.clip(params["bias"] + design["level"] + NOISE * jax.random.normal(key), -10, 10)
        },
        priors={"bias": dist.Normal(0.0, 1.0)},
        designs={"level": cogfit.Real(-2, 2)},
        outcomes={"rating": cogfit.Real(-10, 10)},
        log_likelihood=lambda outcome, params, design: dist.Normal(params["bias"] + design["level"], NOISE).log_prob(
            outcome["rating"]
        ),
    )


@cache
def policy_of(method):
    return toys.train(rating(), method, trials=8)


class Extreme(cogfit.Policy):
    def start(self, seed):
        return None

    def propose(self, state):
        return {"level": 2.0}

    def observe(self, state, design, outcome):
        return None


def by_quadrature(levels, ratings):
    """The posterior's mean and SD, the log Bayes factor for guessing, and the probability of being one who lapses."""
    guesses = np.exp([Guesses.of(rating()).log_density({}, {"rating": np.float32(it)}) for it in ratings])[:, None]
    own = stats.norm.pdf(ratings[:, None], GRID + levels[:, None], NOISE)
    never = (1 - 1 / ONE_IN) * own.prod(axis=0) * stats.norm.pdf(GRID)
    sometimes = ((1 - USUAL_RATE) * own + USUAL_RATE * guesses).prod(axis=0) * stats.norm.pdf(GRID) / ONE_IN
    evidence = np.trapezoid(never + sometimes, GRID)
    moments = toys.moments(GRID, np.log(never + sometimes))
    return *moments, np.log(guesses.prod() / evidence), np.trapezoid(sometimes, GRID) / evidence


def answered(experiment, answer):
    while not experiment.done:
        experiment.tell({"rating": answer(experiment.ask()["level"], experiment.trials)})
    return experiment


def assert_goes_on_as_released(policy, folder):
    """Release 0.3.0 wrote the whole log. Its first trial alone must lead to the same designs."""
    lines = Path(__file__).with_name("random_money.jsonl").read_text("utf-8").splitlines(keepends=True)
    (folder / "cut.jsonl").write_text("".join(lines[:3]), "utf-8")
    experiment = cogfit.Experiment(policy, folder / "cut.jsonl")
    for record in map(json.loads, lines[4::2]):
        assert experiment.ask() == pytest.approx(record["design"], rel=1e-4)
        experiment.tell(record["outcome"])


def guesser(level, trial):
    return [7.0, -8.5, 0.4, 9.0, -3.0, 5.5, -6.0, 2.5][trial]


def careful(level, trial):
    return 0.5 + level + 0.2 * (-1) ** trial


@pytest.mark.parametrize("slips", [[], [0], [2, 5]])
def test_the_filter_matches_quadrature_with_and_without_slips(slips):
    levels = np.linspace(-2, 2, 8)
    ratings = np.array([(guesser if trial in slips else careful)(it, trial) for trial, it in enumerate(levels)])
    history = History({"level": levels.astype("f")}, {"rating": ratings.astype("f")}, np.ones(8, bool))
    draws, doubts = cogfit.Experiment(Extreme(rating(), 8))._filter.posterior(history, 0)
    mean, sd, guessing, lapsing = by_quadrature(levels, ratings)
    toys.assert_close(draws["bias"], mean, sd, effective=400)
    assert doubts.guessing == pytest.approx(guessing, abs=0.5) and doubts.lapsing == pytest.approx(lapsing, abs=0.03)


def test_a_guesser_is_flagged_and_gets_other_questions_and_a_careful_person_does_not(tmp_path):
    policy = Extreme(rating(), 8)
    good = answered(cogfit.Experiment(policy, tmp_path / "good.jsonl", seed=0), careful)
    bad = answered(cogfit.Experiment(policy, tmp_path / "bad.jsonl", seed=0), guesser)
    assert good.flag is None and (good.table()["level"] == 2).all()
    assert bad.flag.code == "guessing" and (bad.table()["level"] == 2).tolist() == [True] * 3 + [False] * 5
    ends = [json.loads((tmp_path / f"{it}.jsonl").read_text("utf-8").splitlines()[-1]) for it in ("good", "bad")]
    assert "flag" not in ends[0] and ends[1]["flag"]["code"] == "guessing"
    resumed = cogfit.Experiment(policy, tmp_path / "bad.jsonl")
    assert resumed.done and resumed.table().equals(bad.table())


@pytest.mark.slow
def test_the_posterior_of_a_policy_with_no_estimator_allows_for_lapses_once_they_show():
    policy = policy_of(cogfit.Random())
    assert answered(cogfit.Experiment(policy, seed=0), careful).posterior().tree.attrs["method"] == "Exact"
    slipped = answered(cogfit.Experiment(policy, seed=0), lambda *trial: 9.0 if trial[1] == 3 else careful(*trial))
    table, fit = slipped.table(), slipped.posterior()
    mean, sd, *_ = by_quadrature(table["level"].to_numpy(), table["rating"].to_numpy())
    toys.assert_close(toys.draws(fit, "bias"), mean, sd, effective=400)
    assert not toys.warned(fit, "guessing") and "lapses" in fit.methods()
    assert toys.warned(answered(cogfit.Experiment(policy, seed=0), guesser).posterior(), "guessing")


@pytest.mark.slow
def test_the_server_flags_a_guesser(tmp_path):
    sessions = Sessions(policy_of(cogfit.Random()), tmp_path, None, 10)
    found = []
    for answer in (careful, guesser):
        token, person = sessions.enrol("", None)
        while person.pending:
            outcome = {"rating": answer(person.pending["level"], person.trials)}
            person = sessions.tell(token, person.trials + 1, outcome, None)
        estimates = Estimates(sessions)
        found.append(((estimates.flag(person) or {}).get("code"), estimates.estimate(person)["guessing"]))
    sessions.store.close()
    assert found == [(None, False), ("guessing", True)]


@pytest.mark.slow
def test_a_greedy_log_of_release_0_3_goes_on_without_lapses_or_the_money_tasks_rule():
    model = cogfit.catalog.intertemporal_choice()
    policy = toys.train(model, cogfit.Greedy(), trials=8)
    old = as_begun(policy, {})
    assert (old.label, old.own_filter.lapses, old.coding.rules.allowed) == (policy.label, 0, None)
    assert as_begun(policy, {"lapses": USUAL_RATE}) is policy and policy.own_filter.lapses == USUAL_RATE


@pytest.mark.slow
def test_simulation_alone_tells_a_guesser_from_a_careful_person():
    source, levels = ParticleFilter(rating(), 8), np.linspace(-2, 2, 8, dtype="f")
    found = []
    for answer in (careful, guesser):
        ratings = np.float32([answer(level, trial) for trial, level in enumerate(levels)])
        found.append(log_bayes_factor(source, History({"level": levels}, {"rating": ratings}, np.ones(8, bool)), 0))
    assert found[0] < -5 and found[1] > 5


def test_a_likelihood_without_its_binomial_coefficient_does_not_make_every_answer_a_lapse():
    def log_likelihood(outcome, params, design):
        return outcome["hits"] * jnp.log(params["p"]) + (100 - outcome["hits"]) * jnp.log1p(-params["p"])

    model = cogfit.Model(
        lambda key, params, design: {"hits": jax.random.bernoulli(key, params["p"], (100,)).sum()},
        priors={"p": dist.Uniform(0.2, 0.8)},
        outcomes={"hits": cogfit.Integer(0, 100)},
        log_likelihood=log_likelihood,
    )
    assert usable_rate(model, 0.1) == 0 and usable_rate(rating(), 0.1) == 0.1


@pytest.mark.slow
def test_guesses_are_valid_answers_and_follow_their_own_density():
    def simulator(key, params, design):
        go, time, count = jax.random.uniform(key, (3,))
        steps = {"steps": 1 + (3 * count).astype(int), "path": jnp.full(4, time)}
        return {"go": go < 0.7, "rt": jnp.minimum(0.3 + time, 1.0), "side": 2 * (go < 0.2)} | steps

    outcomes = {"go": cogfit.Binary(), "rt": cogfit.Real(0), "side": cogfit.Choice([0, 2, 5])}
    outcomes |= {"steps": cogfit.Integer(1, 4), "path": cogfit.Sequence(0, 1, length="steps")}
    model = cogfit.Model(simulator, priors={"a": dist.Normal()}, outcomes=outcomes, absent={"rt": {"go": 0}})
    guesses, given = Guesses(model), {"go": 1, "rt": 0.5, "side": 0, "steps": 1, "path": np.zeros(4, "f")}
    keys = jax.random.split(jax.random.key(0), 4000)
    drawn = jax.tree.map(np.asarray, jax.vmap(lambda key: guesses.now_and_then(key, 1.0, {}, given))(keys))
    assert not model.faults({name: codes[None] for name, codes in drawn.items()})
    assert len(set(drawn["rt"][drawn["go"] == 0])) == 1 and not drawn["path"][drawn["steps"] < 4, 3].any()
    at_deadline = (drawn["rt"][drawn["go"] == 1] == 1).mean()
    assert at_deadline == pytest.approx(1 / 3, abs=4 * (2 / 9 / 2000) ** 0.5)
    parts = guesses._parts
    times = np.linspace(*parts["rt"].widest, 10_001, dtype="f")
    assert np.trapezoid(np.exp(parts["rt"].log_density(times)), times) == pytest.approx(2 / 3, abs=0.01)
    shares = np.bincount(drawn["steps"])[1:] / 4000
    assert shares == pytest.approx(np.exp(parts["steps"].log_density(np.arange(1, 5))), abs=4 * (0.25 / 4000) ** 0.5)


def test_the_money_task_offers_no_dominated_choice_but_in_old_logs_and_your_own_table(tmp_path):
    policy = toys.train(model := cogfit.catalog.intertemporal_choice(), cogfit.Random(), trials=8)
    assert_goes_on_as_released(policy, tmp_path)
    offers = cogfit.catalog.intertemporal_choice(both_delayed=True).random_designs(500)
    assert offers.eval("1 <= amount_now <= amount_later - 0.99 and delay_sooner < delay").all()
    catch = cogfit.Fixed({"amount_now": [50.0], "amount_later": [10.0], "delay": [30.0]})
    assert cogfit.Experiment(toys.train(model, catch, trials=1)).ask()["amount_later"] == 10


def test_a_catch_trial_is_an_easy_one_late_in_a_session_whose_person_is_in_doubt():
    due = [bool(catch_trials.is_due(*it)) for it in ((14, 20, 0.0), (15, 20, 0.0), (15, 20, -3.0), (15, 20, 5.0))]
    chances = np.array([0.5, 0.8, 0.99, 0.999, 0.001])
    worths = [catch_trials.worth(np.log([[p], [1 - p]]), np.log([0.5, 0.5])) for p in chances]
    assert due == [False, True, False, False] and 1e-6 + worths[0] < worths[1] < worths[2]
    assert worths[2:] == pytest.approx([distance.jensenshannon([0.97, 0.03], [0.5, 0.5]) ** 2] * 3, rel=1e-4)


@pytest.mark.parametrize("rate", [-0.1, 0.9, True, "0.1"])
def test_a_lapse_rate_must_be_a_share(rate):
    for method in (cogfit.Greedy, cogfit.Analyst):
        with pytest.raises(cogfit.CogfitError, match="lapses must be a share"):
            method(lapses=rate)
