"""Live sessions, their logs, and policies' files."""

import json
from pathlib import Path

import jax
import numpy as np
import numpyro.distributions as dist
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import cogfit
from cogfit.design.values import checked, to_codes, to_values
from cogfit.storage.archive import read_archive, write_archive
from cogfit.storage.trained import POLICY
from tests import toys

HERE = Path(__file__).parent


@pytest.fixture(scope="module")
def analyst():
    """Format 1, as released: an Analyst for ten Rasch items."""
    return cogfit.load(HERE / "format_1.cogfit", toys.rasch())


def test_a_released_policy_and_log_still_open(analyst, tmp_path):
    (tmp_path / "p.jsonl").write_bytes((HERE / "format_1.jsonl").read_bytes())
    experiment = cogfit.Experiment(analyst, tmp_path / "p.jsonl")
    assert experiment.trials == 5 and experiment.table()["correct"].isna().sum() == 1
    table = toys.answer_all(experiment).table().dropna()
    mean, variance = toys.rasch_moments(table["difficulty"], table["correct"].astype(int))
    result = experiment.posterior()
    assert result.method == "Analyst" and "1 lost trial" in result.notes[0] and not result.warnings
    toys.assert_close(toys.draws(result, "ability"), mean, variance**0.5, effective=600)


@pytest.mark.parametrize(("shift", "replaced"), [(0.25, False), (2.0, True)])
def test_a_trial_is_on_disk_before_tell_returns_and_nothing_compiles(analyst, tmp_path, caplog, shift, replaced):
    experiment = cogfit.Experiment(analyst, tmp_path / "p.jsonl", participant="P 1", precision={"ability": 0.01})
    with jax.log_compiles():
        asked = experiment.ask()
        shown = {"difficulty": asked["difficulty"] + shift}
        experiment.tell({"correct": True}, design=shown)
        experiment.ask()
        experiment.tell(None)
    assert "Compiling" not in caplog.text
    records = [json.loads(line) for line in (tmp_path / "p.jsonl").read_text().splitlines()]
    assert records[2] | {"time": 0, "checksum": 0} == {
        "checksum": 0,
        "trial": 1,
        "design": shown,
        "outcome": {"correct": 1},
        "asked": asked,
        "replaced": replaced,
        "time": 0,
    }
    assert records[4]["outcome"] is None and experiment.table()["participant"].tolist() == ["P 1"] * 2


@pytest.mark.slow
def test_with_no_log_nothing_compiles_when_an_extreme_design_is_repeated(analyst, tmp_path, caplog, monkeypatch):
    analyst.save(tmp_path / "policy.cogfit")
    experiment = cogfit.Experiment(cogfit.load(tmp_path / "policy.cogfit", analyst.model), seed=0)
    monkeypatch.setattr("cogfit.design.guessing._is_overused", lambda spaces, design, records: bool(records))
    with jax.log_compiles():
        while not experiment.done:
            experiment.ask()
            experiment.tell({"correct": True})
    assert "Compiling" not in caplog.text


def test_people_get_their_own_randomness():
    assert len({cogfit.Experiment(toys.rasch_policy("random")).ask()["difficulty"] for _ in range(3)}) == 3


def test_a_bad_or_repeated_submission_changes_nothing(analyst, tmp_path, monkeypatch):
    experiment = cogfit.Experiment(analyst, tmp_path / "p.jsonl")
    with pytest.raises(cogfit.CogfitError, match="Call ask"):
        experiment.tell({"correct": 1})
    experiment.ask()
    experiment.tell({"correct": 1}, trial=1)
    pending, before = experiment.ask(), (tmp_path / "p.jsonl").read_bytes()
    experiment.tell({"correct": 1}, trial=1)
    for outcome, options, message in [
        ({"correct": 0}, {"trial": 1}, "told already"),
        ({"correct": 0}, {"trial": 5}, "next trial is 2"),
        ({"correct": 7}, {}, "7 is not allowed: correct must be 0 or 1"),
        ({"correct": float("nan")}, {}, "not allowed"),
        ({"correct": "1"}, {}, "not allowed"),
        ({"corect": 1}, {}, "Did you mean 'correct'"),
        ({}, {}, "lacks correct"),
        (1, {}, "must be a dict"),
        ({"correct": 1}, {"design": {"difficulty": 9}}, "trained on nothing else"),
    ]:
        with pytest.raises(cogfit.CogfitError, match=message):
            experiment.tell(outcome, **options)

    def full(descriptor):
        raise OSError(28, "No space left on device")

    with monkeypatch.context() as patch, pytest.raises(cogfit.StorageError, match="No space left"):
        patch.setattr("os.fsync", full)
        experiment.tell({"correct": 1})
    assert (experiment.trials, experiment.ask(), (tmp_path / "p.jsonl").read_bytes()) == (1, pending, before)
    experiment.tell({"correct": 1})
    assert cogfit.Experiment(analyst, tmp_path / "p.jsonl").trials == 2


def test_a_log_is_not_taken_over(analyst, tmp_path):
    log = tmp_path / "p.jsonl"
    first = cogfit.Experiment(analyst, log, participant="a", seed=1)
    for policy, options in [(toys.rasch_policy("random"), {}), (analyst, {"participant": "b"}), (analyst, {"seed": 2})]:
        with pytest.raises(cogfit.StorageError, match="give this person a new log"):
            cogfit.Experiment(policy, log, **options)
    cogfit.Experiment(analyst, log).ask()
    with pytest.raises(cogfit.StorageError, match="changed by something else"):
        first.ask()
    for text in ("my notes", "a,b\n1,2\n", '{"a": 1}\n'):
        (tmp_path / "other.jsonl").write_text(text)
        with pytest.raises(cogfit.StorageError, match="not a cogfit experiment log"):
            cogfit.Experiment(analyst, tmp_path / "other.jsonl")
        assert (tmp_path / "other.jsonl").read_text() == text


def test_a_log_survives_a_change_of_folder_and_is_missed_if_moved(analyst, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    experiment = cogfit.Experiment(analyst, "data/p.jsonl")
    experiment.ask()
    monkeypatch.chdir("data")
    Path("p.jsonl").rename("q.jsonl")
    with pytest.raises(cogfit.StorageError, match="moved or deleted"):
        experiment.tell({"correct": 1})
    Path("q.jsonl").rename("p.jsonl")
    experiment.tell({"correct": 1})
    assert cogfit.Experiment(analyst, "p.jsonl").trials == 1


def test_an_item_shown_early_changes_places_and_blocks_can_be_told(tmp_path):
    model = toys.gaussian(
        lambda params, design, count: params["mu"] * count,
        lambda design, count: 1.0,
        priors={"mu": dist.Normal(0.0, 1.0)},
        designs={"item": cogfit.Items(list("abcd"))},
        state=cogfit.State(lambda params: 1.0, lambda count, *_: count + 1, reset_on="block"),
    )
    policy = toys.train(model, cogfit.Fixed({"item": list("abcd")}), trials=4)
    # The SD is 0.27 after trials 1, 2 and 3 of one block, but 0.38 after 1, 2 and 1.
    experiment = cogfit.Experiment(policy, tmp_path / "p.jsonl", precision={"mu": 0.33})
    for shown in ({"item": "b"}, {}, {"block": 2}, {}):
        assert not experiment.done and experiment.ask()
        experiment.tell({"y": 0.5}, design=shown)
    table = cogfit.Experiment(policy, tmp_path / "p.jsonl").table()
    assert "".join(table["item"]) == "bacd" and table["block"].tolist() == [1, 1, 2, 2]


def test_a_session_stops_at_its_precision(analyst):
    experiment = toys.answer_all(cogfit.Experiment(analyst, seed=0, precision={"ability": 0.9}))
    table = experiment.table()
    sds = [
        toys.rasch_moments(table["difficulty"][:n], table["correct"][:n])[1] ** 0.5
        for n in (len(table) - 1, len(table))
    ]
    assert len(table) < 10 and sds[0] > 0.9 * 0.95 and sds[1] < 0.9 * 1.05


def test_before_any_trial_the_posterior_is_the_prior(analyst, tmp_path):
    result = cogfit.Experiment(analyst, seed=0).posterior()
    toys.assert_close(toys.draws(result, "ability"), 0, 2, effective=4000)
    assert "<code>no_trials</code>" in result.report(tmp_path / "report.html").read_text()


def test_adaptive_trials_are_never_simulated_as_if_fixed(analyst, tmp_path):
    experiment = toys.answer_all(cogfit.Experiment(analyst, tmp_path / "p.jsonl", seed=5), 2.5)
    table = experiment.table()
    table.to_csv(tmp_path / "p.csv", index=False)
    for source in (table, tmp_path / "p.jsonl", tmp_path / "p.csv"):
        with pytest.raises(cogfit.AdaptiveDataError, match="or the policy itself"):
            toys.fit(toys.rasch(), source, cogfit.Bolfi())
    mean, variance = toys.rasch_moments(table["difficulty"], table["correct"])
    for method, effective in ((cogfit.Exact(sampler="particles"), 500), (cogfit.SmcAbc(10_000), 80)):
        result = analyst.fit(tmp_path / "p.jsonl", method, verbose=False)
        toys.assert_close(toys.draws(result, "ability"), mean, variance**0.5, effective)
    for other, where in (
        (table.assign(design_policy="Dad 123"), None),
        (table, "policy_trial > 3"),
        (table[::-1], None),
    ):
        with pytest.raises(cogfit.AdaptiveDataError, match="would not give designs like theirs"):
            analyst.fit(other, cogfit.SmcAbc(), where=where, verbose=False)


def test_an_estimator_refuses_or_doubts_what_it_was_not_trained_on(analyst):
    table = pd.DataFrame({"difficulty": [0.0, 1.0], "correct": [1, 0]})
    assert toys.warned(analyst.fit(table, verbose=False), "other_policy")
    for shift, doubted in ((0.1, False), (3, True)):
        experiment = cogfit.Experiment(analyst, seed=0)
        experiment.tell({"correct": 1}, design={"difficulty": experiment.ask()["difficulty"] + shift})
        assert toys.warned(experiment.posterior(), "other_policy") == doubted
    for changed, message in (
        (table * [9, 1], "difficulty = 9 is outside"),
        (pd.concat([table] * 6), "horizon"),
    ):
        with pytest.raises(cogfit.CogfitError, match=message):
            analyst.fit(changed, verbose=False)


def test_a_users_table_is_given_as_written(tmp_path):
    (tmp_path / "plan.csv").write_text("My plan\n\nX;note\n0,123456789;a\n-0,5;b\n1;c\n")
    policy = toys.train(toys.line(), cogfit.Fixed(tmp_path / "plan.csv"), trials=2)
    experiment = cogfit.Experiment(policy)
    while not experiment.done:
        experiment.ask()
        experiment.tell({"y": 0.5})
    assert experiment.table().to_dict("list") == {"x": [0.123456789, -0.5], "y": [0.5, 0.5]}


def test_saving_keeps_the_trained_policy_that_was_there_and_loading_runs_no_code(analyst, tmp_path):
    for policy in (analyst, toys.rasch_policy("random"), toys.train(toys.rasch(), toys.Staircase(), trials=10)):
        policy.save(tmp_path / "p.cogfit")
    assert len(list(tmp_path.glob(f"p.{analyst.label[-12:]}.cogfit"))) == 1
    with pytest.raises(cogfit.StorageError, match="Name the method"):
        cogfit.load(tmp_path / "p.cogfit", toys.rasch())


def test_a_policy_file_for_something_else_is_refused(tmp_path):
    model, path = toys.rasch(), HERE / "format_1.cogfit"

    def steeper(key, params, design):
        return model.simulator(key, {"ability": 1.1 * params["ability"]}, design)

    for other, message in [
        (toys.line(), "for another model, rasch"),
        (model.with_priors(ability=dist.Normal(0, 3)), r"Normal\(0, 2\).*Normal\(0, 3\)"),
        (cogfit.catalog.rasch(max_difficulty=9), "the design difficulty"),
        (
            cogfit.Model(steeper, priors=model.priors, designs=model.designs, outcomes=model.outcomes),
            "its simulator gives",
        ),
    ]:
        with pytest.raises(cogfit.StorageError, match=message):
            cogfit.load(path, other)
    (tmp_path / "cut.cogfit").write_bytes(path.read_bytes()[:-2000])
    with pytest.raises(cogfit.StorageError, match="cut short"):
        cogfit.load(tmp_path / "cut.cogfit", model)

    header, arrays = read_archive(path, POLICY)
    write_archive(tmp_path / "changed.cogfit", POLICY, header, arrays | {"own/leaf0": arrays["own/leaf0"] + 1})
    with pytest.raises(cogfit.StorageError, match="no longer gives the output"):
        cogfit.load(tmp_path / "changed.cogfit", model)


SPACES = {
    "x": cogfit.Real(0.1, 0.7),
    "n": cogfit.Integer(-5, 10**6),
    "dose": cogfit.Choice([0.1, 0.3]),
    "item": cogfit.Items([3, 1, 2]),
}


@given(st.floats(0.1, 0.7), st.integers(-5, 10**6), st.sampled_from([0.1, 0.3]), st.sampled_from([1, "2", 3]))
def test_values_survive_32_bits_and_stay_in_range(x, n, dose, item):
    values = checked("design", SPACES, {"x": x, "n": n, "dose": dose, "item": item})
    back = checked("design", SPACES, to_values(SPACES, to_codes(SPACES, values)))
    assert back == {"x": pytest.approx(x, rel=2e-7), "n": n, "dose": dose, "item": str(item)}


def test_the_harness_keeps_the_blocks_of_a_policy_from_outside():
    class Blocked(toys.Stairs):
        blocks = np.array([1, 1, 2, 2])

    model = toys.gaussian(
        lambda params, design, count: count,
        lambda design, count: 1e-3,
        priors={"mu": dist.Normal()},
        designs={"difficulty": cogfit.Real(-6, 6)},
        state=cogfit.State(lambda params: 0, lambda count, *_: count + 1, reset_on="block"),
    )
    policy = Blocked(model, 4, 0.0)
    policy.observe = lambda state, design, outcome: state
    assert toys.sessions(policy, 1)[1].outcomes["y"].round().tolist() == [[0, 1, 0, 1]]
