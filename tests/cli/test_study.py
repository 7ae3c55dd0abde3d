"""A whole study on the command line."""

import shlex

import pandas as pd
import pytest

import cogfit
from cogfit.cli import main
from cogfit.cli.arguments import words
from cogfit.cli.loading import load_model
from cogfit.data.designs import read_new_designs
from tests import toys
from tests.inference import test_amortised, test_learned


@pytest.fixture(autouse=True)
def in_a_lab(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "lab.py").write_text("from tests.toys import line, normal, racer\n")


def run(command):
    main(shlex.split(command))


@pytest.mark.slow
def test_two_fits_are_ranked_and_a_formula_gives_contrasts(tmp_path, capsys):
    test_amortised.people(11).assign(y=lambda it: it["y"] + 2 * it["x"]).to_csv("study.csv", index=False)
    run("fit lab.py:normal study.csv --out flat")
    run("fit lab.py:normal study.csv --vary mu~x --out sloped")
    run("compare-models flat sloped --out both")
    assert pd.read_csv("both/models.csv")["model"].tolist() == ["sloped", "flat"]
    assert (
        len(pd.read_csv("sloped/contrasts.csv")) == 11 and "sloped predicts held-out trials" in capsys.readouterr().out
    )


def test_a_saved_network_goes_with_its_own_flag(capsys):
    test_amortised.people(2).to_csv("study.csv", index=False)
    run(f"fit lab.py:line study.csv --option likelihood=False --method {test_amortised.STORED} --out fitted")
    assert cogfit.Fit.load("fitted/posterior.nc").method == "Amortised"
    toys.racer().simulate(trials=5).to_csv("race.csv", index=False)
    with pytest.raises(SystemExit):
        run(f"fit lab.py:racer race.csv --method {test_learned.STORED} --out fitted")
    assert "is not for --method, but for --likelihood" in capsys.readouterr().err


@pytest.mark.slow
def test_a_black_box_goes_from_files_to_a_checked_group_report(tmp_path):
    for person in range(4):
        parts = [
            toys.racer().simulate({"skill": 1.5, "pace": it}, trials=16, seed=person * 2 + (it > 0))
            for it in (-0.3, 0.3)
        ]
        pd.concat(parts).assign(Tired=[0] * 16 + [1] * 16).to_csv(f"p{person}.csv", index=False)
    run(
        "fit lab.py:racer p0.csv p1.csv p2.csv p3.csv --learn --budget 1000 --fix skill=1.5 --vary pace~tired "
        "--group --out all"
    )
    effect = pd.read_csv("all/population.csv").query("contrast == 'tired 1 vs 0' and quantity == 'typical'").iloc[0]
    assert abs(effect["mean"] - 0.6) < 3 * effect["sd"] < 0.9 and (tmp_path / "all/likelihood.cogfit").exists()


@pytest.mark.slow
def test_checks_plans_and_model_recovery(tmp_path):
    toys.normal().simulate(trials=12).to_csv("one.csv", index=False)
    run("fit lab.py:normal one.csv --check --out checked")
    assert "Simulation-based calibration" in (tmp_path / "checked/report.html").read_text("utf-8")
    run("plan lab.py:normal --effect mu=1 --people mu=Normal(0,1) --trials 12 --participants 50 --out plan")
    assert pd.read_csv("plan/plan.csv")["power"].is_monotonic_increasing
    run(
        "recover-models --model retention --model 'retention --option form=exponential' --trials 128 "
        "--participants 12 --out both"
    )
    assert pd.read_csv("both/confusion.csv").iloc[0, 1] > 0.5


def test_a_table_is_not_written_under_another_formats_name(tmp_path, capsys):
    with pytest.raises(SystemExit):
        run("simulate lab.py:normal --trials 5 --out trials.parquet")
    assert ".csv, .tsv or .xlsx" in capsys.readouterr().err and not (tmp_path / "trials.parquet").exists()


def test_designs_to_predict_are_read_as_data_are(tmp_path):
    (tmp_path / "new.csv").write_text("X;note\n0,5;a\n-1;b\n")
    assert read_new_designs(toys.line(), "new.csv").to_dict("list") == {"x": [0.5, -1.0], "note": ["a", "b"]}
    for text, cause in ("x;note\n1.000;a\n", "could be"), ("x,x\n1,0\n", "more than one column"):
        (tmp_path / "new.csv").write_text(text)
        with pytest.raises(cogfit.DataError, match=cause):
            read_new_designs(toys.line(), "new.csv")


def test_each_of_a_studys_rival_models_is_found_beside_the_study(tmp_path):
    (tmp_path / "study").mkdir()
    (tmp_path / "study/own.py").write_text("from cogfit.catalog import retention as mine\n")
    assert list(load_model("retention or own.py:mine", folder=tmp_path / "study").members) == ["retention", "mine"]
    assert words(r'stroop data\p1.csv "a b"') == ["stroop", r"data\p1.csv", "a b"]
