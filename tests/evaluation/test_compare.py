import copy
from functools import partial

import numpy as np
import numpyro.distributions as dist
import pandas as pd
import pytest
from scipy import stats

import cogfit
from cogfit.cli import main
from cogfit.design.sessions import Sessions
from cogfit.evaluation.inferring import by_method
from cogfit.evaluation.information import Bounds
from cogfit.evaluation.metrics import estimate
from cogfit.evaluation.people import SimulatedPeople
from cogfit.model.settings import identity
from tests import toys

ENDS, MIDDLE = {"x": [-1, 1, -1, 1]}, {"x": [0.0, 0.2, 0.0, 0.2]}


def compare(*arguments, **options):
    return cogfit.compare(*arguments, **{"verbose": False, "trials": 4, **options})


def row(result, contestant, metric, **where):
    rows = result.table.query("contestant == @contestant and metric == @metric")
    for name, value in where.items():
        rows = rows[(rows[name] == value).fillna(False)]
    (value, se), *others = rows[["value", "se"]].to_numpy()
    assert not others
    return value, se


def information(x):
    return -np.linalg.slogdet(toys.line_posterior(x, np.zeros(len(x)))[1])[1] / 2


class Broken:
    def train(self, model, trials, run):
        raise ZeroDivisionError("no <b>luck</b>")


class Counted:
    """Gives the prior, narrowed tenfold. It counts its fits, and can be interrupted."""

    fits, stop_at = 0, None

    def fit(self, model, data, run):
        Counted.fits += 1
        if Counted.fits == Counted.stop_at:
            raise KeyboardInterrupt

        def infer(problem):
            return cogfit.Posterior({name: it / 10 for name, it in model.priors.sample(problem.rng, 200).items()})

        return cogfit.fit_each(self, model, data, run, infer)


@pytest.fixture(scope="module")
def line():
    contestants = {"ends": cogfit.Fixed(ENDS, lapses=0), "=broken<": Broken(), "middle": cogfit.Fixed(MIDDLE)}
    return compare(toys.line(), contestants, participants=256, precision={"b": 0.3}, checkpoint=False)


def test_errors_coverage_and_differences_match_the_conjugate_posterior(line):
    variances = {
        name: np.diag(toys.line_posterior(x["x"], np.zeros(4))[1]) for name, x in (("ends", ENDS), ("middle", MIDDLE))
    }
    for name, expected in variances.items():
        for parameter, variance in zip("ab", expected, strict=True):
            for metric, truth in (("mse", variance), ("coverage", 0.9), ("r2", 1 - variance), ("bias", 0)):
                value, se = row(line, name, metric, parameter=parameter, trial=4)
                assert abs(value - truth) < 3.5 * se < 0.3
            assert row(line, name, "posterior_variance", parameter=parameter, trial=4)[0] == pytest.approx(
                variance, rel=0.03
            )
    value, se = row(line, "ends", "mse_difference", parameter="b", versus="middle")
    assert abs(value - (variances["ends"] - variances["middle"])[1]) < 3.5 * se
    assert line.estimates.groupby(["participant", "parameter"])["truth"].nunique().max() == 1


def test_the_bounds_bracket_the_exact_information(line):
    (lower, se), (upper, _) = (row(line, "ends", f"information_{end}") for end in ("lower", "upper"))
    assert lower - 3 * se < information(ENDS["x"]) < upper + 3 * se and 0 <= upper - lower < 0.02
    params, histories = toys.sessions(toys.train(toys.line(), cogfit.Fixed(ENDS), trials=4), 1024)
    lower, upper = Bounds(toys.line(), 4, contrastive=30)(params, histories, np.arange(1024))
    errors = [3 * terms.std() / 32 for terms in (lower, upper)]
    assert (
        lower.mean() + errors[0] < information(ENDS["x"]) < upper.mean() - errors[1]
        and lower.max() <= np.log(31) + 1e-6
    )


def test_planning_counts_the_trials_that_reach_a_precision(line):
    # The SD of b is 0.33 after two trials at the ends, 0.29 after three, and never near that in the middle.
    assert row(line, "ends", "trials_to_precision")[0] == 3 and np.isnan(row(line, "middle", "trials_to_precision")[0])


def test_one_failure_loses_nothing_else_and_names_stay_text(line, tmp_path):
    assert list(line.failures) == ["=broken<"] and list(line.summary()) == ["ends", "middle"]
    page = line.save(tmp_path).read_text("utf-8")
    assert "=broken&lt; failed: ZeroDivisionError: no &lt;b&gt;luck" in page and page.count("<img") == 4
    assert list(pd.read_csv(tmp_path / "results.csv"))[:4] == ["contestant", "metric", "value", "se"]


def test_a_standard_error_counts_people_and_training_seeds():
    rng = np.random.default_rng(0)
    found = [estimate(rng.normal(0, 1, (1, 100)) + rng.normal(0, 0.3, (3, 1))) for _ in range(2000)]
    values, errors = np.array([[it["value"], it["se"]] for it in found]).T
    assert np.mean(errors**2) == pytest.approx(values.var(), rel=0.1)


class Constant(cogfit.Policy):
    def __init__(self, model, plan):
        super().__init__(model, 4)
        self.plan = plan

    def start(self, seed):
        return 0

    def propose(self, state):
        return {"x": self.plan[state]}

    def observe(self, state, design, outcome):
        return state + 1


@pytest.mark.slow
def test_contestants_and_models_that_look_alike_are_told_apart(tmp_path):
    def line_with(sd):
        model = toys.line()
        return cogfit.Model(
            model.simulator,
            priors=model.priors,
            designs=model.designs,
            outcomes=model.outcomes,
            log_likelihood=lambda outcome, *given: model.log_likelihood(outcome, *given) * (0.5 / sd) ** 2,
        )

    wrong, right = line_with(0.1), line_with(0.5)
    compare(wrong, {"ends": Constant(wrong, ENDS["x"]), "broken": Broken()}, participants=4, checkpoint=tmp_path)
    policies = {
        "ends": Constant(right, ENDS["x"]),
        "middle": Constant(right, MIDDLE["x"]),
        "old": Constant(wrong, [0] * 4),
    }
    result = compare(right, policies, participants=4, checkpoint=tmp_path)
    variances = [row(result, name, "posterior_variance", parameter="b", trial=4)[0] for name in ("ends", "middle")]
    assert variances == pytest.approx([1 / 17, 0.854], rel=0.15) and "its likelihood gives" in result.failures["old"]


def test_a_rerun_resumes_and_an_overconfident_method_is_named(tmp_path, monkeypatch):
    def run(**options):
        return compare(toys.line(False), {"narrow": (cogfit.Random(), Counted())}, participants=12, **options)

    monkeypatch.setattr(Counted, "fits", 0)
    monkeypatch.setattr(Counted, "stop_at", 8)
    with pytest.raises(KeyboardInterrupt):
        run(checkpoint=tmp_path)
    resumed = run(checkpoint=tmp_path)
    assert Counted.fits == 13 and not list(tmp_path.iterdir())
    pd.testing.assert_frame_equal(resumed.estimates, run(checkpoint=False).estimates)
    warning = resumed.warnings[0]
    assert (warning.code, warning.details["contestant"], warning.parameter) == ("contestant_coverage", "narrow", "a")


def test_a_sweep_counts_calls_and_measures_distance_to_a_reference():
    contestants = {"abc": (cogfit.Fixed(ENDS), cogfit.SmcAbc())}
    result = compare(
        toys.line(False), contestants, participants=3, budgets=[300, 8000], reference=cogfit.SmcAbc(20_000)
    )
    distances = [row(result, "abc", "reference_distance", parameter="b", budget=it)[0] for it in (300, 8000)]
    assert distances[1] < min(distances[0], 0.25)
    assert 7000 < row(result, "abc", "simulations_a_person", budget=8000)[0] < 8300


def test_people_can_come_from_another_model_or_a_pilot():
    shifted = toys.line().with_priors(a=dist.Normal(9.0, 0.01))
    result = compare(toys.line(), {"ends": cogfit.Fixed(ENDS)}, participants=32, people=shifted)
    # The prior pulls a seventeenth of the way back to 0.
    value, se = row(result, "ends", "bias", parameter="a")
    assert abs(value + 9 / 17) < 3.5 * se and "information_lower" not in set(result.table["metric"])
    data = toys.line().simulate({"b": 1.5}, trials=60, participants=2)
    pilot = toys.fit(toys.line(), data, cogfit.Exact(sampler="particles", draws=400))
    truth = compare(toys.line(), {"ends": cogfit.Fixed(ENDS)}, participants=32, people=pilot).estimates.groupby(
        "parameter"
    )["truth"]
    assert abs(truth.mean()["b"] - 1.5) < 0.3 and truth.std()["b"] < 0.3
    with pytest.raises(cogfit.CogfitError, match="same designs and outcomes"):
        compare(toys.line(), {"ends": cogfit.Fixed(ENDS)}, people=toys.rasch())


def test_a_black_box_whose_trials_depend_on_each_other_takes_fixed_designs():
    def drifting(rng, params, designs):
        return {"y": params["mu"] * designs["x"] + 0.01 * np.cumsum(rng.normal(size=len(designs["x"])))}

    model = toys.box(drifting, designs={"x": cogfit.Real(0.5, 1)}, independent_trials=False)
    result = compare(model, {"random": (cogfit.Random(), cogfit.SmcAbc(1000))}, participants=3)
    assert row(result, "random", "mae", trial=4)[0] < 0.08


STUDY = """
model = "rasch"
trials = 3
participants = 16
seeds = 2
[contestants]
mine = { method = "fixed", table = "plan.csv" }
saved = "random.cogfit"
stairs = { design = { method = "stairs.py:Staircase", step = 2 } }
"""


@pytest.mark.slow
def test_the_commands_train_and_compare_methods_from_inside_and_outside(tmp_path, monkeypatch, capsys):
    (lab := tmp_path / "lab").mkdir()
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(lab)
    (lab / "stairs.py").write_text("from tests.toys import Staircase")
    (lab / "plan.csv").write_text("difficulty\n-1\n0\n1\n")
    (lab / "study.toml").write_text(STUDY)
    main(["train", "rasch", "--method", "random", "--trials", "3", "--out", "lab/random.cogfit"])
    main(["compare", "lab/study.toml", "--out", "out"])
    table = pd.read_csv("out/results.csv").query("metric == 'training_seeds'")
    assert dict(zip(table["contestant"], table["value"], strict=True)) == {"mine": 1, "saved": 1, "stairs": 2}
    written = sorted(path.name for path in (tmp_path / "out").iterdir())
    assert written == [".cogfit-files", "estimates.csv", "report.html", "results.csv"]
    for old, new, message in [
        ("trials", "trails", "Did you mean 'trials'"),
        ('"rasch"', "rasch", "not valid TOML"),
        ("step = 2", "steps = 2", "Did you mean 'step'"),
        ('"fixed"', '"fixd"', "no built-in method 'fixd'"),
    ]:
        (lab / "study.toml").write_text(STUDY.replace(old, new))
        with pytest.raises(SystemExit):
            main(["compare", "lab/study.toml", "--out", "out"])
        assert message in capsys.readouterr().err


@pytest.mark.parametrize(
    "pair", [(partial(round, ndigits=1), partial(round, ndigits=2)), (min, max), (Counted().fit, Broken().train)]
)
def test_methods_that_differ_in_a_function_are_told_apart(pair):
    first, again, second = (identity(toys.Staircase(it)) for it in (pair[0], *pair))
    assert first == again != second


def test_two_policies_with_one_label_each_get_their_own_sessions():
    def policy(low):
        model = copy.copy(toys.line())
        model.designs = {"x": cogfit.Real(-1, 1, distribution=dist.Uniform(low, low + 0.1))}
        return toys.train(model, cogfit.Random(), trials=4)

    result = compare(toys.line(), {"middle": policy(0.0), "end": policy(0.9)}, participants=8)
    middle, end = (row(result, it, "posterior_variance", parameter="b", trial=4)[0] for it in ("middle", "end"))
    assert end < 0.7 < middle


@pytest.mark.slow
def test_rival_models_are_scored_by_their_probability_and_their_own_peoples_parameters():
    """Four answers' mean has an SD of 0.25, and mu one of 0.25 around -0.3 or 0.3."""
    members = {
        name: toys.gaussian(
            lambda params, design: params["mu"], lambda design: 0.5, priors={"mu": dist.Normal(at, 0.25)}
        )
        for name, at in (("low", -0.3), ("high", 0.3))
    }
    model, accuracy = cogfit.one_of(members), stats.norm.cdf(0.3 / np.hypot(0.25, 0.25))
    result = compare(model, {"any": cogfit.Random()}, participants=256, precision={"model": {"probability": 0.9}})
    means = np.linspace(-3, 3, 2001)
    joint = stats.norm.pdf(means, [[-0.3], [0.3]], np.hypot(0.25, 0.25)) / 2 * (means[1] - means[0])
    posterior = joint / joint.sum(axis=0)
    expected = {
        ("accuracy", "model"): accuracy,
        ("true_probability", "model"): (joint * posterior).sum(),
        ("entropy_fall", "model"): (joint * np.log(2 * posterior)).sum(),
        ("mse", "low.mu"): 0.25**2 / 2,
        ("coverage", "high.mu"): 0.9,
    }
    for (metric, parameter), truth in expected.items():
        value, se = row(result, "any", metric, parameter=parameter, trial=4)
        assert abs(value - truth) < 4 * se + 0.002
    lower, se = row(result, "any", "information_lower")
    assert (
        abs(lower - (-(joint.sum(axis=0) @ np.log(joint.sum(axis=0) / 0.003)) - stats.norm.entropy(0, 0.25))) < 4 * se
    )
    assert row(result, "any", "reached_precision", trial=4)[0] > joint[posterior > 0.9].sum() - 0.12
    assert result.estimates.query("parameter != 'model'")["truth"].count() == 256

    table = cogfit.checks.recovery(model, trials=4, participants=40, verbose=False).table
    assert abs(table["accuracy"]["model"] - accuracy) < 4 * 0.4 / np.sqrt(40)


def test_people_who_share_a_call_get_the_fits_that_they_would_alone():
    policy = toys.train(toys.line(), cogfit.Fixed(ENDS), trials=4)
    _, histories = toys.sessions(policy, 3)

    def fitted(rows):
        return by_method(policy, cogfit.Exact(), None, 1, histories.take(rows), rows, np.zeros((len(rows), 2)), 5)

    together, alone = fitted(np.arange(3))[2], fitted(np.array([2]))[0]
    np.testing.assert_array_equal(together["digest"], alone["digest"])
    mean, _ = toys.line_posterior(ENDS["x"], histories.outcomes["y"][2])
    assert together["digest"][:, 0] == pytest.approx(mean, abs=4 * 0.25 / np.sqrt(1000))


def test_contestants_that_share_their_designs_keep_their_own_posteriors():
    lapsing, plain = cogfit.Fixed(ENDS), (cogfit.Fixed(ENDS), cogfit.Exact())
    both, alone = (
        compare(toys.line(), contestants, participants=8, lapses=0.3).table.query("contestant == 'lapsing'")
        for contestants in ({"plain": plain, "lapsing": lapsing}, {"lapsing": lapsing})
    )
    both, alone = (table.query("metric == 'mse'")["value"].to_numpy() for table in (both, alone))
    assert len(both) and np.allclose(both, alone)


def test_people_from_another_one_of_keep_their_member_by_name():
    forms = {form: cogfit.catalog.retention(form=form) for form in ("power", "exponential")}
    model, reverse = cogfit.one_of(forms), cogfit.one_of(dict(reversed(forms.items())), [0.999, 0.001])
    truth = SimulatedPeople.drawn(model, reverse, 8, 0).truth(model)
    assert (truth[:, 0] == 1).all() and np.isnan(truth[:, 1:3]).all() and np.isfinite(truth[:, 3:]).all()


@pytest.mark.slow
def test_a_comparison_stops_where_an_experiment_would():
    policy, precision = toys.train(toys.rasch(), cogfit.Random(), trials=30), {"ability": 0.9}
    found = cogfit.compare(
        toys.rasch(), {"random": policy}, trials=30, participants=7, precision=precision, verbose=False
    )
    people, counts = SimulatedPeople.drawn(toys.rasch(), None, 7, 0), []
    histories = Sessions(policy).run(people.params, people.seeds)
    for seed, answers in zip(people.seeds, histories.outcomes["correct"], strict=True):
        experiment = cogfit.Experiment(policy, seed=int(seed), precision=precision)
        while not experiment.done:
            experiment.ask()
            experiment.tell({"correct": bool(answers[experiment.trials])})
        counts.append(experiment.trials)
    assert max(counts) < 30
    assert row(found, "random", "trials_to_precision")[0] == np.median(counts)
    assert row(found, "random", "trials_to_precision_90")[0] == max(counts)
