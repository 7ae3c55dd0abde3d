import runpy
import shutil
from pathlib import Path

import pandas as pd
import pytest

import cogfit
from cogfit.cli import main

EXAMPLE = Path(__file__).parents[2] / "examples" / "gymnasium_glances.py"


@pytest.mark.slow
def test_the_gymnasium_example_recovers_its_simulated_person_and_the_commands_take_its_task(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    found = runpy.run_path(str(EXAMPLE), run_name="__main__")["fit"].summary()
    for parameter, value in {"noise": 3.5, "penalty": 7.0}.items():
        assert abs(found.loc[parameter, "mean"] - value) < 4 * found.loc[parameter, "sd"]
    assert found.loc["noise", "sd"] < 0.4 and Path("needle.html").exists() and Path("needle.png").exists()

    task = f"{shutil.copy(EXAMPLE, tmp_path)}:task"
    main(["solve", task, "--steps", "4000", "--points", "0", "--setting", "hidden=[8]", "--out", "brief.policy"])
    assert cogfit.UserPolicy.load("brief.policy").training["settings"]["hidden"] == [8]
    main(["episodes", task, "--policy", "needle.policy", "--set", "noise=3", "--count", "2", "--out", "steps.csv"])
    assert pd.read_csv("steps.csv")["end"].dropna().tolist() == ["done", "done"]
    main(["check-port", task, task, "--episodes", "100"])
