"""The worked example of a hierarchical fit."""

import runpy
from pathlib import Path

import pandas as pd
import pytest


@pytest.mark.slow
def test_the_example_finds_the_slower_learning_of_its_simulated_patients(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    found = runpy.run_path(str(Path(__file__).parents[2] / "examples/hierarchical_learner.py"), run_name="__main__")
    effect = found["fit"].population().loc[("rate", "diagnosis patient vs control", "typical")]
    assert abs(effect["mean"] + 0.25) < 4 * effect["sd"] and effect["p_positive"] < 0.05
    latents = pd.read_csv(found["RESULTS"] / "latents.csv")
    assert latents["scored"].sum() > 4500 and latents["prediction_error"].abs().max() <= 1
    assert {"report.html", "participants.png", "methods.txt"} < {path.name for path in found["RESULTS"].iterdir()}
