import signal
import subprocess
import sys
import time

import numpyro.distributions as dist
import pandas as pd
import pytest

import cogfit
from cogfit.cli import main

LAB = """
import pathlib, time
import numpyro.distributions as dist
import cogfit

def simulate(rng, params, designs):
    with open(pathlib.Path(__file__).with_name("calls"), "a") as file:
        file.write(".")
    time.sleep(0.02)
    return {"y": rng.normal(params["mu"], 1, len(designs["trial"]))}

model = cogfit.BlackBox(simulate, priors={"mu": dist.Uniform(0, 1)}, outcomes={"y": cogfit.Real()})

class Guess:
    def fit(self, model, data, run):
        infer = lambda problem: cogfit.Posterior(model.priors.sample(problem.rng, 100))
        return cogfit.fit_each(self, model, data, run, infer, budget=40)
"""


@pytest.fixture(autouse=True)
def in_a_lab(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    (tmp_path / "lab.py").write_text(LAB)
    (tmp_path / "y.csv").write_text("y\n" + "\n".join(str(value / 10) for value in range(-10, 20)))
    (tmp_path / "r.csv").write_text("lag,recalled\n1,1\n5,0\n")


@pytest.mark.slow
def test_the_demo_predicts_the_peoples_mean_times(tmp_path, capsys):
    main(["demo", "--out", "demo"])
    assert sorted(path.name for path in (tmp_path / "demo").iterdir()) == [
        ".cogfit-files",
        "diagnostics.csv",
        "methods.txt",
        "posterior.nc",
        "report.html",
        "summary.csv",
    ]
    result = cogfit.Fit.load("demo/posterior.nc")
    times = result.predictions().set_index("summary")["predicted"]
    assert abs(times["time_mean[present=1]"] - 967.1) < 37 and abs(times["time_mean[present=0]"] - 484.8) < 52
    assert result.method == "Bolfi" and "Bailly" in " ".join(result.notes)
    said = capsys.readouterr()
    assert "f_dur" in said.out and len(result.warnings) <= 1 and not result.predictions()["missed"].any()
    assert times["time_sd[present=1]"] == pytest.approx(357.6, abs=24)
    assert pd.read_csv("demo/diagnostics.csv")["code"].tolist() == [warning.code for warning in result.warnings]


@pytest.mark.slow
def test_each_real_menu_user_is_fitted(real_data):
    main(
        [
            "fit",
            "menu-search",
            str(real_data / "menu/bailly2014_trials.csv"),
            "--column",
            "participant=user",
            "--column",
            "time=tct_ms",
            "--budget",
            "100",
            "--out",
            "fit",
        ]
    )
    assert pd.read_csv("fit/summary.csv").groupby("participant").size().tolist() == [4] * 18
    means = cogfit.Fit.load("fit/posterior.nc").predictions().query("summary == 'time_mean[present=1]'")
    assert (means["predicted"] / means["observed"] - 1).abs().median() < 0.05


@pytest.mark.parametrize("ending", ["csv", "tsv", "xlsx"])
def test_what_simulate_writes_fit_reads(retention, ending):
    main(
        [
            "simulate",
            "retention",
            "--set",
            "a=0.9",
            "--trials",
            "30",
            "--participants",
            "2",
            "--seed",
            "3",
            "--out",
            f"data.{ending}",
        ]
    )
    expected = cogfit.read(retention, retention.simulate({"a": 0.9}, trials=30, participants=2, seed=3))
    found = cogfit.read(retention, f"data.{ending}")
    extra = set(found.notes) - set(expected.notes)
    assert len(extra) == (ending != "xlsx") and all("utf-8" in note for note in extra)
    assert set(expected.notes) <= set(found.notes) and "true_b" in " ".join(found.notes)
    assert found.datasets[1].schedule.designs["lag"] == pytest.approx(
        expected.datasets[1].schedule.designs["lag"], rel=1e-14
    )


def test_the_flags_give_what_python_gives(retention, tmp_path):
    (tmp_path / "lab.csv").write_text(
        "subject;said;phase\n" + "a;Y;test\na;N;test\nb;Y;test\nb;Y;test\nb;?;practice\n" * 5
    )
    flags = [
        "--column",
        "recalled=said",
        "--map",
        "recalled:Y=1",
        "--map",
        "recalled:N=0",
        "--constant",
        "lag=3000",
        "--unit",
        "lag=ms",
    ]
    flags += [
        "--where",
        "phase == 'test'",
        "--pool",
        "--fix",
        "a=0.95",
        "--prior",
        "b=Uniform(0, 2)",
        "--method",
        "Bolfi",
        "--budget",
        "50",
        "--seed",
        "4",
    ]
    main(["fit", "retention", "lab.csv", "--out", "fit", *flags])
    table = pd.DataFrame({"participant": list("aabb") * 5, "lag": 3.0, "recalled": [1, 0, 1, 1] * 5})
    expected = cogfit.fit(
        retention.fix(a=0.95).with_priors(b=dist.Uniform(0.0, 2.0)), table, cogfit.Bolfi(50), pool=True, seed=4
    )
    pd.testing.assert_frame_equal(cogfit.Fit.load("fit/posterior.nc").summary(), expected.summary())


def test_a_model_and_a_method_from_a_file(capsys):
    main(["models", "lab.py:model"])
    assert "mu ~ Uniform(0, 1)" in capsys.readouterr().out
    main(["fit", "lab.py:model", "y.csv", "--method", "lab.py:Guess", "--out", "fit"])
    assert cogfit.Fit.load("fit/posterior.nc").method == "Guess"


def test_models_describes_a_built_in_one_that_an_option_renames(capsys):
    pd.DataFrame({"item": ["a", "b"], "difficulty": [0.0, 1.0]}).to_csv("bank.csv", index=False)
    main(["models", "rasch", "--option", "bank=bank.csv"])
    assert "ability ~ Normal(0, 1)" in capsys.readouterr().out


def test_models_lists_and_describes_the_built_in_ones(capsys):
    main(["models"])
    assert [line.split()[0] for line in capsys.readouterr().out.splitlines()] == sorted(cogfit.catalog.MODELS)
    main(["models", "grid-world", "--option", "size=5"])
    assert "from 1 to 15 steps" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("command", "phrase"),
    [
        ("fit retension r.csv --out o", "Did you mean 'retention'"),
        ("fit lab.py r.csv --out o", "lab.py:model"),
        ("fit lab.py:time r.csv --out o", "not a cogfit.Model"),
        ("fit retention --out o", "at least one data file"),
        ("fit retention none.csv --out o", "No such file"),
        ("fit retention r.csv --out r.csv", "Cannot write into r.csv"),
        ("fit retention r.csv --out o --method exact --budget 9", "takes no --budget"),
        ("fit retention r.csv --out o --budget 0", "budget"),
        ("fit retention r.csv --out o --workers 0", "workers must be"),
        ("fit retention r.csv --out o --fix a", "takes name=value"),
        ("fit retention r.csv --out o --fix a=high", "finite number"),
        ("fit retention r.csv --out o --prior a=Uniform(1,0)", "prior"),
        ("fit retention r.csv --out o --prior a=open('x','w')", "plain numbers"),
        ("simulate grid-world --trials 5 --option width=3 --out o.csv", "It takes: size, features, layout"),
        ("simulate retention --trials 5 --seed=-1 --out o.csv", "seed must be"),
    ],
)
def test_a_mistake_gives_a_message_and_an_exit_code(capsys, command, phrase):
    with pytest.raises(SystemExit) as stopped:
        main(command.split())
    assert stopped.value.code == 1 and phrase in capsys.readouterr().err


def test_the_fit_is_saved_before_its_report_is_made(monkeypatch):
    monkeypatch.setattr(cogfit.Fit, "report", lambda self, path: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        main(["fit", "retention", "r.csv", "--budget", "40", "--out", "fit"])
    assert cogfit.Fit.load("fit/posterior.nc").method == "Bolfi"


@pytest.mark.skipif(sys.platform == "win32", reason="sends a POSIX signal")
@pytest.mark.slow
def test_ctrl_c_keeps_the_work_of_worker_processes(tmp_path):
    # A shell's background jobs inherit an ignored SIGINT.
    start = "import signal, cogfit.cli; signal.signal(signal.SIGINT, signal.default_int_handler); cogfit.cli.main()"
    fit = ["fit", "lab.py:model", "y.csv", "--budget", "200"]
    command = [sys.executable, "-c", start, *fit, "--workers", "2", "--out", "fit"]
    calls = tmp_path / "calls"
    calls.touch()
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        while calls.stat().st_size < 100 and process.poll() is None:
            time.sleep(0.01)
        process.send_signal(signal.SIGINT)
        said = process.communicate()[1]
    assert process.returncode == 130 and "run the same command again" in said and "Traceback" not in said
    calls.write_text("")
    assert "Resuming" in subprocess.run(command, capture_output=True, text=True, check=True).stderr
    resumed = calls.stat().st_size
    calls.write_text("")
    main([*fit, "--workers", "1", "--out", "whole"])
    assert resumed < calls.stat().st_size - 20
    assert (tmp_path / "fit/summary.csv").read_text() == (tmp_path / "whole/summary.csv").read_text()


def test_help_needs_no_jax_and_the_package_changes_no_global_state():
    script = """
import sys
from cogfit.cli import main
main(["fit", "--help"])
assert "jax" not in sys.modules and "pandas" not in sys.modules
import cogfit, jax, numpy
before = numpy.random.get_state()[1].copy()
for name in cogfit.__all__:
    getattr(cogfit, name)
assert not jax.config.jax_enable_x64 and "matplotlib.pyplot" not in sys.modules
assert (numpy.random.get_state()[1] == before).all()
"""
    assert "--pool" in subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout
