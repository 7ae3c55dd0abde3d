import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
import pandas as pd
import pytest
from scipy import stats

import cogfit
from cogfit.inference import nuts
from cogfit.simulation.workers import sendable
from tests import toys

DATA = pd.DataFrame({"y": np.random.default_rng(0).normal(0.4, 1, 50)})
RATES = np.linspace(0.0005, 0.9995, 1000)


def log_likelihood(outcomes, params, designs):
    return -0.5 * (outcomes["y"] - params["mu"]) ** 2


def test_with_no_method_named_a_sound_one_is_chosen_and_announced(capsys):
    assert cogfit.fit(toys.box(), DATA).method == "Snl"
    said = capsys.readouterr()
    assert said.out == "" and said.err.startswith("Read 50 trials.") and "Method: Snl" in said.err
    exact = toys.fit(toys.box(log_likelihood=log_likelihood), DATA)
    truth = stats.truncnorm(*((np.array([0, 1]) - DATA["y"].mean()) * 50**0.5), DATA["y"].mean(), 50**-0.5)
    assert exact.method == "Exact"
    toys.assert_close(toys.draws(exact, "mu"), truth.mean(), truth.std(), 600)


def test_a_method_that_cannot_apply_names_one_that_can():
    with pytest.raises(cogfit.CogfitError, match="has no log_likelihood. Use Bolfi"):
        toys.fit(toys.box(), DATA, cogfit.Exact())
    with pytest.raises(cogfit.CogfitError, match="only if trials are independent.*Use Bolfi"):
        toys.fit(toys.learner(), pd.DataFrame({"n": [20], "choice_mean": [0.5]}), cogfit.Exact())
    with pytest.raises(cogfit.CogfitError, match="with the brackets"):
        toys.fit(toys.box(), DATA, cogfit.Bolfi)


@pytest.mark.parametrize("method", [cogfit.Bolfi(60), cogfit.Bolfi(60, "discrepancy"), cogfit.SmcAbc(777)], ids=str)
def test_a_black_box_is_called_no_more_than_the_budget(method):
    calls = []
    result = toys.fit(toys.box(lambda *given: calls.append(1) or toys.noisy_mean(*given)), DATA, method)
    assert len(calls) == method.budget == result.to_arviz().attrs["simulations"]


@pytest.mark.parametrize("method", [cogfit.Bolfi(100), cogfit.SmcAbc(1000)], ids=str)
def test_an_interrupted_fit_resumes_and_ends_the_same(method, tmp_path):
    calls, stop_at = [], [method.budget * 2 // 3]

    def simulator(*given):
        calls.append(1)
        if len(calls) == stop_at[0]:
            raise KeyboardInterrupt
        return toys.noisy_mean(*given)

    model = toys.box(simulator)
    with pytest.raises(KeyboardInterrupt):
        toys.fit(model, DATA, method)
    resumed = toys.fit(model, DATA, method)
    assert len(calls) == method.budget + 1 + 3, "only the interrupted call and the probe are repeated"
    np.testing.assert_array_equal(toys.draws(resumed, "mu"), toys.draws(toys.fit(model, DATA, method), "mu"))
    assert not list((tmp_path / "cache").rglob("*.npz"))


def test_a_changed_simulator_does_not_resume_from_stale_work():
    calls, shift = [], [5.0]

    def simulator(rng, params, designs):
        calls.append(1)
        if len(calls) == 80:
            raise KeyboardInterrupt
        return toys.noisy_mean(rng, {"mu": params["mu"] + shift[0]}, designs)

    with pytest.raises(KeyboardInterrupt):
        toys.fit(toys.box(simulator), DATA, cogfit.Bolfi(100))
    shift[0] = 0.0
    toys.fit(toys.box(simulator), DATA, cogfit.Bolfi(100))
    assert len(calls) == 180


def test_nuts_resumes_and_ends_the_same(monkeypatch):
    pieces, original = [], nuts.to_arrays

    def counting(state):
        pieces.append(1)
        if len(pieces) == 25:
            raise KeyboardInterrupt
        return original(state)

    monkeypatch.setattr(nuts, "to_arrays", counting)
    method = cogfit.Exact(sampler="nuts")
    with pytest.raises(KeyboardInterrupt):
        toys.fit(toys.normal(), DATA, method)
    resumed = toys.fit(toys.normal(), DATA, method)
    assert len(pieces) == 1500 // nuts.PIECE + 1 and toys.sampler_of(resumed) == "NUTS"
    np.testing.assert_array_equal(toys.draws(resumed, "mu"), toys.draws(toys.fit(toys.normal(), DATA, method), "mu"))


def test_a_model_that_nuts_has_fitted_can_still_go_to_a_worker():
    assert toys.sampler_of(toys.fit(toys.normal(), DATA, cogfit.Exact(sampler="nuts", draws=400))) == "NUTS"
    assert sendable(toys.normal())


def test_a_staircase_likelihood_gets_the_gradient_free_sampler():
    model = cogfit.Model(
        lambda key, params, design: {"y": jnp.floor(params["mu"]) + jax.random.normal(key)},
        priors={"mu": dist.Uniform(-3.0, 3.0)},
        outcomes={"y": cogfit.Real()},
        log_likelihood=lambda outcome, params, design: -0.5 * (outcome["y"] - jnp.floor(params["mu"])) ** 2,
    )
    table = model.simulate({"mu": 1.5}, trials=100)
    result = toys.fit(model, table)
    toys.assert_close(toys.draws(result, "mu"), 1.5, 12**-0.5, 600)
    assert toys.sampler_of(result) == "importance" and "r_hat" not in result.summary()
    with pytest.raises(cogfit.CogfitError, match="useful gradient"):
        toys.fit(model, table, cogfit.Exact(sampler="nuts"))


def test_a_row_that_no_parameters_can_produce_is_named():
    model = toys.box(log_likelihood=lambda outcomes, params, designs: np.where(outcomes["y"] < 9, 0.0, -np.inf))
    with pytest.raises(cogfit.DataError, match="cannot produce row 3"):
        toys.fit(model, pd.DataFrame({"y": [0.1, 0.2, 10, 0.3]}))


def test_excluded_rows_teach_a_learner_and_lost_ones_do_not():
    table = toys.learner().simulate({"rate": 0.3}, designs={"block": np.repeat(range(10), 15)}).astype(float)
    table["fast"] = np.arange(150) % 3 == 0
    table.loc[[4, 31, 61], ["choice", "reward"]] = np.nan
    result = toys.fit(toys.learner(), table, where="not fast", allow_lost=True)
    toys.assert_close(
        toys.draws(result, "rate"),
        *toys.moments(RATES, toys.learner_scores(table, RATES)[~table["fast"]].sum(axis=0)),
        600,
    )
    scored = ~table["fast"] & table["choice"].notna()
    expected = toys.learner_scores(table, toys.draws(result, "rate")[:1])[scored, 0]
    np.testing.assert_allclose(result.to_arviz()["log_likelihood"]["choice"][0, 0], expected, rtol=1e-5)


@pytest.mark.parametrize("rate", [0.08, 0.5])
def test_default_summaries_keep_the_learning(rate):
    table = toys.learner().simulate({"rate": rate}, designs={"block": np.repeat(range(40), 20)})
    mean, sd = toys.moments(RATES, toys.learner_scores(table, RATES).sum(axis=0))
    sample = toys.draws(toys.fit(toys.learner(), table, cogfit.Bolfi()), "rate")
    assert abs(sample.mean() - mean) < 3 * sample.std() and 0.7 * sd < sample.std() < 2.5 * sd


def test_a_mix_of_designs_has_the_mixed_likelihood(retention):
    table = pd.DataFrame({"lag": ["0:1|8:3"], "n": [80], "recalled_count": [40]})
    chance = 0.9 * (0.25 + 0.75 * 9**-RATES)
    truth = toys.moments(RATES, stats.binom.logpmf(40, 80, chance) + stats.beta.logpdf(RATES, 1, 4))
    toys.assert_close(
        toys.draws(toys.fit(retention.fix(a=0.9), table, cogfit.Exact(sampler="particles")), "b"), *truth, 600
    )


def test_own_summaries_agree_whether_compiled_or_looped():
    def with_summaries(library):
        def summaries(outcomes, designs):
            return {"mean": library.mean(library.asarray(outcomes["y"]))}

        model = cogfit.Model(
            toys.normal().simulator, priors=toys.normal().priors, outcomes={"y": cogfit.Real()}, summaries=summaries
        )
        return toys.draws(toys.fit(model, DATA, cogfit.SmcAbc(4000)), "mu")

    compiled = with_summaries(jnp)
    np.testing.assert_allclose(compiled, with_summaries(np), atol=1e-8)
    toys.assert_close(compiled, *toys.normal_posterior(DATA["y"]), 100)


def test_a_mode_that_every_chain_missed_is_found(monkeypatch):
    model = cogfit.Model(
        lambda key, params, design: {"y": params["m"] ** 2 + 0.3 * jax.random.normal(key)},
        priors={"m": dist.Normal(0.0, 1.0)},
        outcomes={"y": cogfit.Real()},
        log_likelihood=lambda outcome, params, design: dist.Normal(params["m"] ** 2, 0.3).log_prob(outcome["y"]),
    )
    # One time in eight, all four chains start on one side.
    monkeypatch.setattr(nuts, "resample", lambda rng, weights, count: np.repeat(weights.argmax(), count))
    table = model.simulate({"m": 1.0}, trials=30)
    assert 0.35 < (toys.draws(toys.fit(model, table), "m") > 0).mean() < 0.65
    assert toys.warned(toys.fit(model, table, cogfit.Exact(sampler="nuts")), "missed_mode")


def test_a_nan_likelihood_is_a_failure_and_not_a_zero():
    def undefined_below(edge):
        return toys.box(log_likelihood=lambda *given: log_likelihood(*given) + (np.nan if given[1]["mu"] < edge else 0))

    (warning,) = toys.warnings(toys.fit(undefined_below(0.25), DATA), "failures_not_random")
    assert warning.details["high"] == pytest.approx(0.25, abs=0.0005)
    with pytest.raises(cogfit.SimulationError, match="log likelihood of row 1 was NaN"):
        toys.fit(undefined_below(0.6), DATA)


def test_a_summary_that_one_person_has_no_value_for_stops_nobody():
    coin = toys.coin()

    def summaries(outcomes, designs):
        tails = jnp.sum(1 - outcomes["heads"])
        return {"tails": jnp.where(tails > 0, tails, -jnp.inf)}

    model = cogfit.Model(coin.simulator, priors=coin.priors, outcomes=coin.outcomes, summaries=summaries)
    result = toys.fit(model, pd.DataFrame({"participant": np.repeat([1, 2], 30), "heads": [1] * 45 + [0] * 15}))
    assert result.estimate["p"] == pytest.approx([31 / 32, 0.5], abs=0.04)
    assert toys.warned(result, "default_summaries", participant=1)


def test_a_deterministic_task_is_fitted_by_its_likelihood():
    task = cogfit.Mdp(
        transitions=np.eye(3)[[[1, 2], [2, 2], [2, 2]]],
        rewards=lambda params: jnp.tile(jnp.array([-1.0, -params["effort"]]), (3, 1)),
        starts=[0],
        terminals=[2],
        max_steps=4,
        discount=0.9,
        priors={"effort": dist.Uniform(1.0, 3.0)},
    )
    result = toys.fit(task.model(), task.model().simulate({"effort": 2.5}, trials=40))
    toys.assert_close(toys.draws(result, "effort"), (1.9 + 3) / 2, 1.1 / 12**0.5, 600)


def test_resuming_a_study_skips_the_people_who_were_done():
    started = []

    class Fragile(cogfit.Bolfi):
        def _infer(self, problem):
            started.append(problem.dataset.participant)
            if len(started) == 2:
                raise KeyboardInterrupt
            return super()._infer(problem)

    table = DATA.assign(participant=np.repeat(["a", "b"], 25))
    with pytest.raises(KeyboardInterrupt):
        toys.fit(toys.box(), table, Fragile(60, "discrepancy"))
    resumed, whole = (toys.fit(toys.box(), table, Fragile(60, "discrepancy")).to_arviz() for _ in range(2))
    assert started == list("abbab")
    assert resumed.equals(whole) and resumed.attrs | {"seconds": 0} == whole.attrs | {"seconds": 0}


def test_a_changed_likelihood_does_not_resume_from_stale_work():
    calls, shift = [], [0.3]

    def shifted(outcomes, params, designs):
        calls.append(1)
        if len(calls) == 3000:
            raise KeyboardInterrupt
        return log_likelihood(outcomes, {"mu": params["mu"] + shift[0]}, designs)

    with pytest.raises(KeyboardInterrupt):
        toys.fit(toys.box(log_likelihood=shifted), DATA)
    shift[0] = 0.0
    again, fresh = (toys.fit(toys.box(log_likelihood=it), DATA) for it in (shifted, log_likelihood))
    np.testing.assert_array_equal(toys.draws(again, "mu"), toys.draws(fresh, "mu"))


def test_algorithm_1_evaluates_a_costly_likelihood_about_as_often_as_its_budget():
    calls = []

    def log_likelihood(outcomes, params, designs):
        calls.append(1)
        return -0.5 * (outcomes["y"] - params["mu"]) ** 2

    toys.fit(toys.box(log_likelihood=log_likelihood), pd.DataFrame({"y": [0.2, 0.9]}), cogfit.Bolfi(30, "likelihood"))
    assert 30 <= len(calls) < 40


def test_a_changed_setting_of_any_kind_does_not_resume_from_stale_work():
    class Shifted:
        stop = True

        def __init__(self, shifts):
            self.shifts = shifts

        def fit(self, model, data, run):
            def infer(problem):
                if problem.dataset.participant == "b" and Shifted.stop:
                    raise KeyboardInterrupt
                return cogfit.Posterior({"mu": problem.rng.normal(self.shifts[0], 0.01, 50)})

            return cogfit.fit_each(self, model, data, run, infer)

    table = pd.DataFrame({"participant": list("aabb"), "y": [0.2, 0.9, 0.1, 0.5]})
    with pytest.raises(KeyboardInterrupt):
        toys.fit(toys.box(), table, Shifted((0.2,)))
    Shifted.stop = False
    assert toys.fit(toys.box(), table, Shifted((0.7,))).summary()["mean"].tolist() == pytest.approx([0.7] * 2, abs=0.01)


def test_a_table_of_too_many_statistics_is_refused_as_it_is_read(retention):
    with pytest.raises(cogfit.DataError, match="1,001 statistics"):
        cogfit.read(retention, pd.DataFrame({"lag": np.linspace(1, 50, 1001), "n": 10, "recalled_count": 5}))


def test_people_with_the_same_answers_to_other_trials_resume_their_own_work(capsys):
    calls = []

    def simulator(rng, params, designs):
        calls.append(1)
        if len(calls) == 150:
            raise KeyboardInterrupt
        return {"y": rng.normal(params["mu"] + designs["shift"])}

    model, method = toys.box(simulator, designs={"shift": cogfit.Real(0, 1)}), cogfit.Bolfi(100)
    table = pd.concat([DATA.assign(participant=name, shift=shift) for name, shift in (("a", 0.0), ("b", 0.4))])
    with pytest.raises(KeyboardInterrupt):
        toys.fit(model, table, method)
    resumed = toys.fit(model, table, method)
    assert len(calls) < 220
    np.testing.assert_array_equal(toys.draws(resumed, "mu"), toys.draws(toys.fit(model, table, method), "mu"))
