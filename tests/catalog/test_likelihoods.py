"""Each built-in model's likelihood is that of its simulator, and follows the published equations."""

import jax
import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import cogfit
from baselines.benchmarks.published import published_steps
from cogfit import catalog, parts
from cogfit.catalog import inhibition, working_memory

TRIALS = 12_288
QUICK = ("signal-detection",)
NO_LIKELIHOOD = ("conflict-diffusion", "gaze-pointing", "gaze-tradeoff", "menu-search", "mouse-pointing")
VARIANTS = [
    ("bandit", {"arms": 4, "rule": "two-rates", "decay": True, "rewards": [0, 1]}),
    ("bandit", {"arms": 3, "rule": "kalman", "decay": True}),
    ("continuous-report", {"swaps": True, "slots": True, "degrees": 180}),
    ("learning-diffusion", {"form": "fontanesi"}),
    ("learning-diffusion", {"two_rates": True, "spread": 0.3, "deadline": 1.5}),
    ("linear-ballistic", {"responses": "a,b,c", "deadline": 1.0}),
    ("prospect-theory", {"weighting": "prelec"}),
    ("psychometric", {"sigmoid": "weibull"}),
    ("signal-detection", {"visibility": True, "lowest": 0}),
]
# The grid's likelihood is a step function, and has its own test.
DEFAULTS = [(name, {}) for name in catalog.MODELS if name not in (*NO_LIKELIHOOD, *dict(VARIANTS), "grid-world")]


def trial_scores(model, params, table):
    own = cogfit.read(model, table).datasets[0]
    found = model.score({name: np.array([value]) for name, value in params.items()}, own.schedule, own.outcomes)[0]
    return found if own.order is None else found[np.argsort(own.order)]


def score_statistics(model, error=0.0):
    """Each continuous parameter's summed gradient of the log likelihood, over its standard error.

    The gradient has mean 0 on every trial, if the trials come from that likelihood.
    """
    priors, designs = model.priors, model.random_designs(TRIALS)
    schedule = model.schedule(designs.assign(**{model.reset_on: np.arange(TRIALS) // 24} if model.reset_on else {}))
    point = 0.3 * np.cos(np.arange(priors.size))[None]
    outcomes = model.run(priors.from_points(point + error), schedule, 0, np.zeros(1, int))
    assert not model.faults(outcomes)
    steps = 1e-4 * np.eye(priors.size)[~priors.is_discrete]
    nearby = priors.from_points(np.vstack([point + steps, point - steps]))
    ahead, behind = np.split(model.score(nearby, schedule, {name: codes[0] for name, codes in outcomes.items()}), 2)
    return (ahead - behind).sum(axis=1) / np.sqrt(((ahead - behind) ** 2).sum(axis=1))


@pytest.mark.parametrize(
    ("name", "options"),
    [pytest.param(*case, marks=() if case[0] in QUICK else pytest.mark.slow) for case in DEFAULTS + VARIANTS],
    ids=str,
)
def test_the_simulator_agrees_with_the_likelihood(name, options):
    model = catalog.MODELS[name](**options)
    assert (abs(score_statistics(model)) < 4.5).all()
    assert (abs(score_statistics(model, error=0.5)) > 4.5).any()


def test_a_report_has_the_density_of_a_mixture_of_von_mises_distributions():
    table = pd.DataFrame({"set_size": [1, 3], "error": [0.2, 3.0], "lure1": [None, -3.0], "lure2": [None, 1.0]})
    params = {"precision": 8.0, "memory": 0.9, "swap": 0.2, "capacity": 2}
    near = stats.vonmises(8.0).pdf
    expected = [0.9 * near(0.2) + 0.1 / (2 * np.pi), 0.48 * near(3) + 0.06 * (near(6) + near(2)) + 0.4 / (2 * np.pi)]
    found = trial_scores(catalog.continuous_report(swaps=True, slots=True, items=3), params, table)
    np.testing.assert_allclose(np.exp(found), expected)


def test_a_remembered_report_is_von_mises_at_any_precision():
    draws = np.random.default_rng(0).random((20_000, 2 * working_memory.TRIES), np.float32)
    angles = jax.jit(jax.vmap(working_memory.von_mises, (None, 0)))
    for precision in (0.01, 2.0, 5000.0):
        assert stats.kstest(angles(precision, draws), stats.vonmises(precision).cdf).pvalue > 1e-5


def test_an_ex_gaussian_density_keeps_its_digits_far_into_the_fast_tail():
    times = np.linspace(-1.0, 3.0, 81)
    with jax.enable_x64(True):
        found = jax.jit(inhibition.ExGaussian(0.4, 0.06, 0.02).density)(times)
    np.testing.assert_allclose(found, stats.exponnorm(0.02 / 0.06, 0.4, 0.06).pdf(times), rtol=1e-6)


@pytest.mark.parametrize("noise", [0.05, 1.2])
def test_a_rating_has_the_chance_of_its_strip_of_a_bivariate_normal(noise):
    table = pd.DataFrame({"stimulus": 0, "correct": np.repeat([1, 0], 4), "rating": [1, 2, 3, 4] * 2})
    criteria = {"criteria_0": [0.8, 1.0, 2.0], "criteria_1": [0.7, 1.2, 1.5]}
    params = {"sensitivity": 1.5, "criterion": 0.2, "noise": noise, "visibility": 0.4, **criteria}
    found = np.exp(trial_scores(catalog.signal_detection(visibility=True), params, table))
    expected = []
    for response, cuts in zip([-1, 1], criteria.values(), strict=True):
        evidence = 0.2 + response * (np.arange(20_000) + 0.5) / 2000
        confidence = stats.norm(response * 0.6 * evidence[:, None] + 0.4 * 1.5, noise)
        expected += list(stats.norm.pdf(evidence, -0.75) @ np.diff(confidence.cdf([-99, *cuts, 99])) / 2000)
    np.testing.assert_allclose(found, expected, atol=1e-5)


@pytest.mark.slow
def test_a_precise_persons_ratings_close_to_1_stay_likely_in_32_bits():
    params = {"rho": 0.02, "alpha": [0.43, 0.34, 0.23], "log_u": -0.55}
    baskets = {f"{basket}[{good}]": 100.0 for basket in ("first", "second") for good in (0, 1)}
    designs = pd.DataFrame(baskets | {"first[2]": np.linspace(0.1, 0.4, 200), "second[2]": 0.0})
    table = catalog.ces().simulate(params, designs=designs)[[*designs, "rating"]]
    assert (table["rating"] > 1 - 1e-6).mean() > 0.2
    assert trial_scores(catalog.ces(), params, table.astype("float32").astype(float)).min() > -10


@pytest.mark.slow
def test_the_stop_signal_race_has_the_chances_of_two_ex_gaussians():
    times = {"go_centre": 0.4, "go_sd": 0.05, "go_tail": 0.1, "stop_time": 0.24, "stop_sd": 0.03, "stop_tail": 0.06}
    params = times | {"trigger_failure": 0.1, "omission": 0.05, "lapse": 0.0}
    table = pd.DataFrame({"stop": [0, 0, 1, 1], "delay": [None, None, 0.2, 0.2], "rt": [0.5, None, 0.5, None]})
    go, stop, grid = stats.exponnorm(2, 0.4, 0.05), stats.exponnorm(2, 0.38, 0.03), np.arange(0, 3, 0.001)
    stopping = stop.pdf(grid) @ go.sf(grid) * 0.001
    expected = [0.95 * go.pdf(0.5), 0.05, 0.95 * go.pdf(0.5) * (0.1 + 0.9 * stop.sf(0.5)), 0.05 + 0.95 * 0.9 * stopping]
    np.testing.assert_allclose(np.exp(trial_scores(catalog.stop_signal(), params, table)), expected, rtol=1e-6)


@pytest.mark.slow
def test_the_two_step_likelihood_equals_a_replay_with_crossed_transitions():
    params = {"model_based": 3.0, "model_free": 2.0, "sensitivity": 4.0, "rate": 0.4, "trace": 0.6, "stickiness": 0.5}
    model = catalog.two_step()
    table = model.simulate(params, designs=model.random_designs(200).assign(crossed=1))
    table = table[["choice_1", "state", "choice_2", "reward"]]
    first, second, last, expected = np.full(2, 0.5), np.full((2, 2), 0.5), np.zeros(2), []
    for action, state, choice, reward in table.to_numpy() - [1, 1, 1, 0]:
        planned = np.array([[0.3, 0.7], [0.7, 0.3]]) @ second.max(axis=1)
        stage_1 = special.log_softmax(2 * first + 3 * planned + 0.5 * last)[action]
        expected.append(stage_1 + special.log_softmax(4 * second[state])[choice])
        first[action] += 0.4 * (second[state, choice] - first[action] + 0.6 * (reward - second[state, choice]))
        second[state, choice] += 0.4 * (reward - second[state, choice])
        last = np.eye(2)[action]
    np.testing.assert_allclose(trial_scores(model, params, table), expected)


def test_the_pavlovian_likelihood_equals_a_replay_of_interleaved_cues():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({name: rng.integers(0, 2, 60) for name in ("go", "better_outcome")})
    table = table.assign(cue=np.arange(60) % 4, win=np.arange(60) % 2)
    person = {"sensitivity": (5.0, 9.0), "go_bias": (-0.4, 1.5), "rate": (0.1, 0.3)}
    params = {
        f"{name}_{valence}": pair[win] for name, pair in person.items() for win, valence in enumerate(["loss", "win"])
    }
    values, expected = np.full((4, 2), 0.5), []
    for go, better, cue, win in table.to_numpy():
        sensitivity, bias, rate = (pair[win] for pair in person.values())
        chance = 0.05 + 0.9 * special.expit(sensitivity * (values[cue, 1] - values[cue, 0]) + bias)
        expected.append(chance if go else 1 - chance)
        values[cue, go] += rate * (better - values[cue, go])
    found = trial_scores(catalog.pavlovian_go_no_go(), params | {"lapse": 0.1}, table)
    np.testing.assert_allclose(np.exp(found), expected)


@pytest.mark.slow
def test_fontanesis_drift_equals_a_replay_across_blocks():
    params = {"scale": 0.2, "asymptote": 3.0, "rate": 0.2, "boundary": 1.8, "non_decision": 0.4, "lapse": 0.0}
    model = catalog.learning_diffusion("fontanesi")
    table = model.simulate(params, designs=model.random_designs(45).assign(block=np.arange(45) // 15 + 1))
    values, drifts = np.full(4, 27.5), []
    for number, trial in enumerate(table.itertuples()):
        values = np.full(4, values.mean()) if number % 15 == 0 else values
        shown = [trial.better - 1, trial.worse - 1]
        drifts.append(3 * (special.expit(0.2 * np.subtract(*values[shown])) - 0.5))
        values[shown] += 0.2 * ([trial.feedback_better, trial.feedback_worse] - values[shown])
    answers = np.column_stack([table["response"] == "correct", table["rt"]])
    expected = parts.Diffusion(np.array(drifts), 1.8, 0.4).log_prob(answers)
    np.testing.assert_allclose(trial_scores(model, params, table), expected, atol=1e-4)


@pytest.mark.slow
def test_the_ballistic_likelihood_of_forstmanns_data_is_that_of_the_reference(real_data):
    """The reference floors each density at 1e-10."""
    model, total = catalog.linear_ballistic("left,right"), 0.0
    params = {"drift_correct": 4.0, "drift_error": 2.0, "start_range": 2.0, "non_decision": 0.18, "lapse": 0.0}
    table = pd.read_csv(real_data / "race/forstmann2008.csv").drop(columns="id")
    for emphasis, threshold in {"accuracy": 2.0, "neutral": 1.0, "speed": 0.5}.items():
        scores = trial_scores(model, params | {"threshold": threshold}, table[table["emphasis"] == emphasis])
        total += np.maximum(scores, np.log(1e-10)).sum()
    assert total == pytest.approx(-44505.89, abs=0.01)


@pytest.mark.slow
def test_the_conflict_models_few_steps_give_the_distribution_of_the_published_ones():
    """A steep, brief pulse is the hardest case. The bound on the distance allows for 1 ms and for sampling."""
    params = {"amplitude": 30.0, "time_constant": 25.0, "shape": 1.4, "drift": 0.5, "bound": 55.0}
    params |= {"start_shape": 2.0, "non_decision": 300.0, "non_decision_sd": 20.0, "lapse": 0.0}
    ours = catalog.conflict_diffusion().simulate(params, designs={"compatible": [0, 1] * 30_000})
    for compatible, published in published_steps(params).groupby("compatible"):
        pair = published, ours[ours["compatible"] == compatible]
        signed = [own["rt"] * (2 * own["correct"] - 1) for own in pair]
        assert stats.ks_2samp(*signed).statistic < 0.005 + 2.5 * np.sqrt(sum(1 / len(own) for own in pair))
