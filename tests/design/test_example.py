"""The worked example of an adaptive experiment that tells two models apart."""

import runpy
from pathlib import Path

import pytest


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::cogfit.CogfitWarning")
def test_it_finds_each_simulated_participants_model_and_leaves_out_the_guesser(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    found = runpy.run_path(str(Path(__file__).parents[2] / "examples/model_discrimination.py"), run_name="__main__")
    power = found["fit"].probabilities().query("value == 'power'").set_index("participant")["probability"]
    assert "p6" in found["excluded"]
    assert power.filter(["p1", "p2", "p3"]).mean() > 0.5 > power.filter(["p4", "p5"]).mean()
    assert "expected information gain about which model holds" in capsys.readouterr().out
    assert (tmp_path / "forgetting.png").exists() and (tmp_path / "forgetting.html").exists()
