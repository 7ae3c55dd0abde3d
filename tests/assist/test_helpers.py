import runpy
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import cogfit
from cogfit import assist
from cogfit.assist import comparing
from cogfit.assist.outcome import ratio
from cogfit.assist.scoring import read_off, score_helper
from cogfit.cli import main

EXAMPLE = Path(__file__).parents[2] / "examples" / "toolbar.py"


def test_a_ratios_standard_error_is_its_spread_over_repeats():
    rng, found = np.random.default_rng(0), []
    for _ in range(500):
        bottom = rng.exponential(1, (1, 400))
        found.append(ratio(bottom * (0.7 + 0.05 * rng.normal(size=(5, 1))) + rng.normal(0, 0.3, 400), bottom))
    found = pd.DataFrame(found)
    assert found["value"].mean() == pytest.approx(0.7, abs=3.5 * found["value"].sem())
    assert (found["se"] ** 2).mean() ** 0.5 == pytest.approx(found["value"].std(), rel=0.12)
    assert np.isnan(ratio(bottom, bottom - bottom.mean())["value"])


def test_the_classifier_reads_clusters_and_not_noise():
    rng = np.random.default_rng(0)
    goals, noise = rng.integers(4, size=2000), rng.normal(size=(2000, 2))
    assert read_off(noise + 10 * goals[:, None], goals).mean() > 0.999
    assert read_off(noise, goals).mean() == pytest.approx(0.25, abs=0.04)


def test_an_interrupted_comparison_does_only_what_is_missing(toolbar, monkeypatch):
    calls, task = [], replace(toolbar, name="<b>=1")

    def scored(task, who, *rest):
        calls.append(who)
        if len(calls) == 2:
            raise KeyboardInterrupt
        return score_helper(task, who, *rest)

    monkeypatch.setattr(comparing, "score_helper", scored)
    with pytest.raises(KeyboardInterrupt):
        assist.compare(task, ["pin text", "optimal"], episodes=500, workers=1)
    found = assist.compare(task, ["pin text", "optimal"], episodes=500, workers=1)
    assert calls == ["pin text", "optimal", "optimal"]
    assert found.summary("best_choice")["value"].tolist() == [pytest.approx(1 / 3, abs=0.08), 1]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"contestants": ["goal"]}, "Did you mean 'goals'"),
        ({"contestants": {"a": {"method": "bayes", "steps": 5}}}, "a takes no steps"),
        ({"contestants": {"goals": {"trajectories": "absent.csv"}}}, "absent.csv"),
        ({"gaps": ["bayes", "optimal"]}, "pair of contestants"),
        ({"contestants": [{"method": "goals"}]}, "list of methods' names"),
        ({"contestants": {"told": {"hidden": 64}}}, "hidden lists"),
        ({"episodes": 10**7}, "episodes must be"),
    ],
)
def test_a_mistake_in_a_study_is_named_before_training(toolbar, arguments, message):
    with pytest.raises(cogfit.CogfitError, match=message):
        assist.compare(toolbar, **arguments)


@pytest.mark.slow
def test_the_example_helps_nearly_as_well_as_bayes_and_its_file_knows_its_task(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("cogfit.assist.pretraining.UPDATES", {"actions": 480})
    task = runpy.run_path(str(EXAMPLE), run_name="__main__")["task"]
    helper = assist.load("toolbar.cogfit", task)
    own, bayes = (score_helper(task, who, 0, 5000) for who in (helper, "bayes"))
    cases = task.cases(5000, np.random.default_rng([0, 3, 0]))
    blind = cases.payoffs[np.arange(5000), np.argmax([cases.state[it] for it in task.actions], axis=0)].mean()
    assert 0.9 < (own["score/return"].mean() - blind) / (bayes["score/return"].mean() - blind) < 1.03

    even = {"text": 0.34, "tables": 0.33, "figures": 0.33}
    for tool in task.actions:
        # Only the last three episodes count.
        rows = [
            even | {"agent": 1, "episode": i // 2, "step": i, "action": tool if i > 9 else "text"} for i in range(16)
        ]
        assert helper.choose(even, pd.DataFrame(rows)) == f"pin {tool}"
    with pytest.raises(cogfit.DataError, match="one agent"):
        helper.choose(even, "logs.csv")
    for change in ({"payoff": lambda *given: 2 * task.payoff(*given)}, {"goals": task.goals[::-1]}):
        with pytest.raises(cogfit.StorageError, match="another task"):
            assist.load("toolbar.cogfit", replace(task, **change))


@pytest.mark.slow
def test_a_study_file_trains_and_reports(tmp_path):
    (tmp_path / "study.toml").write_text(
        f"task = '{EXAMPLE}:task'\nseeds = 1\ngaps = [['<b>blind', 'bayes']]\n[contestants]\n"
        "'<b>blind' = 'no-inference'\nbayes = 'bayes'\nend-to-end = { steps = 150_000 }\n"
    )
    main(["compare", str(tmp_path / "study.toml"), "--out", str(tmp_path / "out"), "--workers", "1"])
    table = pd.read_csv(tmp_path / "out/results.csv").set_index(["metric", "contestant"]).sort_index()["value"]
    assert 0.85 < table["gap_closed", "end-to-end"].item() < 1.03
    assert abs(table["goal_accuracy", "end-to-end"].item() - table["goal_accuracy", "bayes"].item()) < 0.06
    page = (tmp_path / "out/report.html").read_text("utf-8")
    assert page.count("<img") == 2 and "&lt;b&gt;blind" in page and "<b>" not in page
