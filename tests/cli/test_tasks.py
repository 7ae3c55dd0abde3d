"""`cogfit fit-tasks`."""

import shlex

import numpy as np
import pandas as pd
import pytest

import cogfit
from cogfit.cli import main


@pytest.mark.parametrize(
    ("tasks", "words"),
    [
        (["a retention {}"], "two times or more"),
        (["a retention {}", "A retention {}"], "a name of its own"),
        (["../a retention {}", "b retention {}"], "letters and digits"),
        (["retention {}", "b retention {}"], "a model and its data"),
        (["a retention {} --fixx a=1", "b retention {}"], "Cannot read --task"),
        (["a retention '{}", "b retention {}"], "Cannot read --task"),
    ],
)
def test_a_bad_task_is_explained(tasks, words, tmp_path, capsys):
    (path := tmp_path / "trials.csv").write_text("lag,recalled\n1,1\n")
    with pytest.raises(SystemExit):
        main(["fit-tasks", *(f"--task={it.format(path.as_posix())}" for it in tasks), "--out", str(tmp_path / "out")])
    assert words in capsys.readouterr().err and not (tmp_path / "out").exists()


@pytest.mark.slow
def test_each_task_has_its_own_flags_and_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model, rates = cogfit.catalog.retention(), np.linspace(0.05, 0.8, 10)
    for number, (name, column) in enumerate({"words.csv": "participant", "some faces.csv": "who"}.items()):
        people = [model.simulate({"a": 0.9, "b": b}, trials=150, seed=10 * number + at) for at, b in enumerate(rates)]
        pd.concat(people, keys=range(10), names=[column]).reset_index(0).to_csv(name, index=False)
    faces = "faces retention 'some faces.csv' --fix a=0.9 --column participant=who"
    main(["fit-tasks", "--task", "words retention words.csv --fix a=0.9", "--task", faces, "--out", "both"])
    ((_, row),) = pd.read_csv("both/faces/correlations.csv").iterrows()
    assert (row["first"], row["second"]) == ("words: b", "faces: b") and row["mean"] > 0.4
    assert faces in shlex.split(cogfit.Fit.load("both/words/posterior.nc").tree.attrs["command"])
