"""What commands do to the files around them."""

import io
import os
import shlex
import shutil
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import cogfit
from cogfit.cli import cache, main
from cogfit.cli.paths import expanded

HERE = Path(__file__).parent
TRIALS = "lag,recalled\n1,1\n5,0\n"
STUDY = 'model = "retention"\ntrials = 2\n[contestants]\nRandom = "random"\n'
LAB = """
import cogfit

class Guess:
    def fit(self, model, data, run):
        def infer(problem):
            with open("calls", "a") as file:
                file.write(".")
            return cogfit.Posterior(model.priors.sample(problem.rng, 100))

        return cogfit.fit_each(self, model, data, run, infer, budget=40)
"""
FIT = "fit retention --method lab.py:Guess --out out"


@pytest.fixture(autouse=True)
def in_a_lab(tmp_path, monkeypatch):
    (tmp_path / "lab").mkdir()
    monkeypatch.chdir(tmp_path / "lab")
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setattr("cogfit.report.page._images", lambda *arguments: {})
    for name, text in {"r.csv": TRIALS, "study.toml": STUDY, "lab.py": LAB}.items():
        Path(name).write_text(text)


def run(command):
    main(shlex.split(command))


def refused(command, capsys):
    with pytest.raises(SystemExit) as stopped:
        run(command)
    assert stopped.value.code == 1
    return capsys.readouterr()


def contents(folder):
    return {path.name: path.read_bytes() for path in Path(folder).iterdir() if path.is_file()}


@pytest.mark.parametrize(
    ("command", "name"),
    [
        *((f"{FIT} r.csv", name) for name in ("posterior.nc", "summary.csv", "population.csv", "contrasts.csv")),
        ("fit retention r.csv --learn --out out", "likelihood.cogfit"),
        ("fit retention r.csv --method amortised --out out", "estimator.cogfit"),
        ("demo --out out", "report.html"),
        ("simulate retention --trials 5 --out out/people.csv", "people.csv"),
        ("train retention --trials 5 --out out/a.cogfit", "a.cogfit"),
        ("amortise retention --out out/a.cogfit", "a.cogfit"),
        ("learn retention --out out/a.cogfit", "a.cogfit"),
        ("compare study.toml --out out", "estimates.csv"),
        ("compare-models a b --out out", "models.csv"),
        ("recover-models --model retention --model rasch --out out", "confusion.html"),
        ("plan retention --effect a=0.1 --out out", "plan.csv"),
    ],
)
def test_a_users_file_is_refused_before_any_work(command, name, capsys, monkeypatch):
    for work in ("fit", "train", "amortise", "learn_likelihood", "compare", "recover_models", "plan_group"):
        monkeypatch.setattr(cogfit, work, None)
    Path("out").mkdir()
    Path("out", name).write_text("mine")
    assert f"{name} is not a cogfit" in refused(command, capsys).err
    assert os.listdir("out") == [name] and Path("out", name).read_text() == "mine"


def test_simulate_replaces_its_own_table_until_that_is_edited_or_an_input(capsys):
    run("simulate retention --trials 5 --out s.csv")
    run("simulate retention --trials 6 --out s.csv")
    assert len(pd.read_csv("s.csv")) == 6
    assert "inputs" in refused("simulate rasch --option bank=s.csv --trials 6 --out ./s.csv", capsys).err
    Path("s.csv").write_text(Path("s.csv").read_text() + "\n")
    assert "changed since" in refused("simulate retention --trials 6 --out s.csv", capsys).err


def test_a_folder_of_release_0_3_is_replaced_only_as_far_as_it_is_cogfits(capsys):
    """The stored report has had its pictures taken out."""
    shutil.copytree(HERE / "results_1", "out", copy_function=shutil.copyfile)
    shutil.copyfile(HERE.parent / "inference" / "format_1.nc", "out/posterior.nc")
    old = contents("out")
    Path("out/summary.csv").write_bytes(old["summary.csv"] + b"my note\n")
    assert "summary.csv is not" in refused(f"{FIT} r.csv", capsys).err
    Path("out/summary.csv").write_bytes(old["summary.csv"])
    assert "inputs" in refused(f"{FIT} out/summary.csv", capsys).err
    run(f"{FIT} r.csv")
    assert cogfit.Fit.load("out/posterior.nc").method == "Guess"
    assert {old["report.html"], old["posterior.nc"]} < set(contents("out").values())


def test_a_full_disk_prints_the_estimates_keeps_the_old_results_and_resumes(capsys):
    resource = pytest.importorskip("resource")
    run(f"{FIT} r.csv")
    before, limits = contents("out"), resource.getrlimit(resource.RLIMIT_FSIZE)
    capsys.readouterr()
    resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, limits[1]))
    try:
        said = refused(f"{FIT} r.csv --seed 1", capsys)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert f"Cannot write {Path('out/posterior.nc')}" in said.err and "estimate" in said.out
    assert contents("out") == before and Path("calls").read_text() == ".."
    run(f"{FIT} r.csv --seed 1")
    assert Path("calls").read_text() == ".." and cogfit.Fit.load("out/posterior.nc").tree.attrs["seed"] == 1
    assert sorted(os.listdir("out")) == [
        ".cogfit-files",
        "diagnostics.csv",
        "methods.txt",
        "posterior.nc",
        "report.html",
        "summary.csv",
    ]


def test_a_pattern_is_expanded_in_order_unless_it_is_a_files_name():
    Path("data [1]").mkdir()
    names = ["p2.csv", "p1.csv", "p[1].csv", "data [1]/p3.csv"]
    for name in names:
        Path(name).touch()
    found = expanded(map(Path, ["p?.csv", "p[1].csv", "data [1]/*.csv", "p[2-9].csv", "absent.csv"]))
    assert found == list(map(Path, ["p1.csv", "p2.csv", "p[1].csv", "data [1]/p3.csv", "p2.csv", "absent.csv"]))


@pytest.mark.parametrize(
    "command",
    [
        "fit retention",
        "amortise retention",
        "learn retention",
        "plan retention --effect a=0.1",
        "recover-models --model retention",
        "compare-models",
    ],
)
def test_every_command_with_files_takes_a_pattern(command, capsys):
    assert "No file matches q*.csv" in refused(f"{command} q*.csv --out o.cogfit", capsys).err


def test_a_console_in_cp1252_survives_any_name_and_the_files_are_in_utf_8(monkeypatch):
    for name in ("Łukasz", "Zoë"):
        Path(f"p {name}.csv").write_text(f"participant,lag,recalled\n{name},1,1\n{name},5,0\n", encoding="utf-8")
    for stream in ("stdout", "stderr"):
        monkeypatch.setattr(sys, stream, io.TextIOWrapper(io.BytesIO(), "cp1252"))
    run(f"{FIT} p*.csv")
    printed = sys.stdout.buffer.getvalue().decode("cp1252")
    assert "\\u0141ukasz" in printed and "Zoë" in printed
    assert all("Łukasz" in Path("out", name).read_text("utf-8") for name in ("summary.csv", "report.html"))


def test_the_cache_of_compiled_code_is_trimmed_now_and_then_and_not_by_jax(tmp_path, monkeypatch):
    monkeypatch.setattr(cache, "MOST_BYTES", 25)
    monkeypatch.setattr(os, "environ", {})
    cache.keep_compiled_code()
    assert "JAX_COMPILATION_CACHE_MAX_SIZE" not in os.environ
    folder = Path(os.environ["JAX_COMPILATION_CACHE_DIR"])
    folder.mkdir(parents=True)
    for left in (["3-cache", "4-cache"], [f"{age}-cache" for age in range(5)]):
        for age in np.random.default_rng(0).permutation(5):
            (folder / f"{age}-cache").write_bytes(bytes(10))
            os.utime(folder / f"{age}-cache", (age, age))
        os.environ.clear()
        cache.keep_compiled_code()
        assert sorted(path.name for path in folder.glob("*-cache")) == left
