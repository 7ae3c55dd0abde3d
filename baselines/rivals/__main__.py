"""Races cogfit against each job's strongest rival, as whole cold processes, and prints a Markdown table.

Each rival is installed from its requirements file, by uv, into a folder of `--environments` that is kept.
"""

import argparse
import json
import subprocess
import sys
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import numpy as np
import numpyro.distributions as dist
import pandas as pd
from scipy import stats

import cogfit
from baselines.benchmarks import sbibm_tasks
from baselines.processes import ROOT, run_cold
from baselines.rivals import race_model

HERE = Path(__file__).parent
PEOPLE, TRIALS, STUDIES = 5, 300, 5
TRUTHS = {"drift": (-2.0, 2.0), "boundary": (1.0, 2.0), "non_decision": (0.2, 0.5), "bias": (0.35, 0.65)}

Row = tuple[str, str, str, str, str, str]
Runner = Callable[..., tuple[float, Any]]
"""Takes a toolkit, a script and its inputs, and returns the CPU seconds and what the script wrote."""


class Folders(NamedTuple):
    """Where a race may write, and where the published data sets are."""

    scratch: Path
    published: Path

    @property
    def trials(self) -> Path:
        """The file through which each toolkit gets the trials."""
        return self.scratch / "trials.csv"


def one_person(run: Runner, rivals: list[str], folders: Folders) -> Iterator[Row]:
    """Fit each of some simulated people's diffusion model. An error is in SDs of the people's true values."""
    model, results = cogfit.catalog.diffusion(deadline=4).fix(lapse=0.02), []
    for person in range(PEOPLE):
        rng = np.random.default_rng([2, person])
        truth = {name: rng.uniform(*ends) for name, ends in TRUTHS.items()}
        trials = model.simulate(truth, trials=TRIALS, seed=person).query("response != 'timeout'")
        trials[["response", "rt"]].to_csv(folders.trials, index=False)
        for toolkit in ["cogfit", *rivals]:
            seconds, estimate = run(toolkit, f"{toolkit}_person.py", folders.trials)
            errors = [(estimate[name] - truth[name]) / (np.ptp(ends) / 12**0.5) for name, ends in TRUTHS.items()]
            results.append((toolkit, seconds, np.mean(np.square(errors))))
    means = pd.DataFrame(results, columns=["toolkit", "seconds", "squared"]).groupby("toolkit").mean()
    cost, error = means["seconds"].to_dict(), np.sqrt(means["squared"]).to_dict()
    for rival in rivals:
        times = f"{cost[rival]:.1f} s", f"{cost['cogfit']:.1f} s", f"{cost[rival] / cost['cogfit']:.2f}"
        quality = f"error {error[rival]:.2f}, {error['cogfit']:.2f}"
        yield f"one person's diffusion model, {TRIALS} trials", rival, *times, quality


def one_trial(run: Runner, rivals: list[str], folders: Folders) -> Iterator[Row]:
    """Test simulated observers adaptively. A trial's time is that from an answer to the next level."""
    ours = pd.DataFrame(run("cogfit", "cogfit_trials.py")[1])
    for rival in rivals:
        theirs = pd.DataFrame(run(rival, f"{rival}_trials.py")[1])
        slow, fast = (float(np.mean(trials["seconds"].to_numpy())) for trials in (theirs, ours))
        lead = ours["nats"] - theirs["nats"]
        error = np.std(lead.to_numpy(), ddof=1) / np.sqrt(len(lead))
        quality = f"{theirs['nats'].mean():.2f}, {ours['nats'].mean():.2f} nats ({lead.mean():+.2f} ± {error:.2f})"
        times = f"{1000 * slow:.1f} ms", f"{1000 * fast:.1f} ms", f"{slow / fast:.1f}"
        yield "one trial of a four-parameter psychometric test", rival, *times, quality


def group_diffusion(run: Runner, rivals: list[str], folders: Folders) -> Iterator[Row]:
    """Fit a hierarchical diffusion model to the 14 people of Cavanagh et al. (2011), and to simulated studies."""
    people = {"drift": dist.Normal(0.8, 0.4), "boundary": dist.LogNormal(0.4, 0.2)}
    people |= {"non_decision": dist.LogNormal(-1.1, 0.2), "bias": dist.Beta(50.0, 50.0)}
    model, results = cogfit.catalog.diffusion().fix(lapse=0.05).with_priors(people), []
    for study in range(STUDIES):
        if study or not (path := folders.published / "diffusion/cavanagh_theta_nn.csv").exists():
            trials = model.simulate(trials=200, participants=16, seed=study)
            trials = trials.assign(subj_idx=trials["participant"], response=(trials["response"] == "upper").astype(int))
            trials[["subj_idx", "response", "rt"]].to_csv(path := folders.trials, index=False)
        else:
            print("The first diffusion study is Cavanagh et al.'s.", file=sys.stderr)
        results.append((run("hssm", "hssm_group.py", path), run("cogfit", "cogfit_group.py", "diffusion", path)))
    yield by_effective_draws("diffusion model", "hssm", results)


def group_learner(run: Runner, rivals: list[str], folders: Folders) -> Iterator[Row]:
    """Fit a hierarchical Q-learner to studies of 40 simulated people, with 10 blocks of 20 trials each."""
    people = {"rate": dist.Beta(4.0, 6.0), "sensitivity": dist.LogNormal(0.7, 0.4)}
    designs = {"block": np.arange(200) // 20, "mean_1": np.full(200, 0.5), "mean_2": np.full(200, -0.5)}
    model, results = cogfit.catalog.bandit(sticky=False).with_priors(people), []
    for study in range(STUDIES):
        trials = model.simulate(designs=designs, participants=40, seed=study)
        trials[["participant", "block", "choice", "reward"]].to_csv(path := folders.trials, index=False)
        results.append((run("cogfit", "numpyro_group.py", path), run("cogfit", "cogfit_group.py", "learner", path)))
    yield by_effective_draws("learner", "numpyro", results)


def by_effective_draws(model: str, rival: str, results: Sequence[Sequence[tuple[float, Any]]]) -> Row:
    """Compare whole processes' times for 100 effective draws of the population's slowest parameter.

    `results` has the rival's and cogfit's for each study. Means are geometric, so no slow study outweighs the rest.
    """
    seconds = np.array([[spent for spent, _ in study] for study in results])
    effective = np.array([[min(written["effective"].values()) for _, written in study] for study in results])
    costs = 100 * seconds / effective
    (slow, fast), ratios = stats.gmean(costs), ", ".join(f"{ratio:.1f}" for ratio in costs[:, 0] / costs[:, 1])
    usual = zip(stats.gmean(effective), stats.gmean(seconds), strict=True)
    quality = ", ".join(f"{draws:,.0f} effective draws in {spent:.0f} s" for draws, spent in usual)
    work = f"100 effective draws of a hierarchical {model}"
    return work, rival, f"{slow:.1f} s", f"{fast:.2f} s", f"{slow / fast:.1f} ({ratios})", quality


def many_people(run: Runner, rivals: list[str], folders: Folders) -> Iterator[Row]:
    """Train on a simulator alone, and fit 100 simulated people. An error is of a posterior mean, in exact SDs."""
    rng, people, path = np.random.default_rng(3), race_model.PEOPLE, folders.trials
    params = {name: rng.uniform(low, high, (people, 1)) for name, (low, high) in race_model.RANGES.items()}
    designs = {"evidence": rng.uniform(-1, 1, (people, race_model.TRIALS))}
    columns = {name: values.ravel() for name, values in (designs | race_model.session(rng, params, designs)).items()}
    pd.DataFrame({"participant": np.repeat(np.arange(people), race_model.TRIALS)} | columns).to_csv(path, index=False)
    exact_means, exact_sds = np.array(run("cogfit", "cogfit_people.py", "exact", path)[1])

    def accuracy(moments: Any) -> str:
        means, sds = np.array(moments)
        return f"error {np.median(abs(means - exact_means) / exact_sds):.2f} and width {np.median(sds / exact_sds):.2f}"

    fast, ours = run("cogfit", "cogfit_people.py", "simulator", path)
    slow, theirs = run("bayesflow", "bayesflow_people.py", path)
    times = f"{slow:.0f} s", f"{fast:.0f} s", f"{slow / fast:.1f}"
    yield f"training, then fitting {people} people", "bayesflow", *times, f"{accuracy(theirs)}; {accuracy(ours)}"


def benchmark_tasks(run: Runner, rivals: list[str], folders: Folders) -> Iterator[Row]:
    """Fit the first observation of each sbibm task, with 10,000 simulations."""
    if not (files := folders.published / "sbibm").exists():
        print(f"The race with sbi needs {files}, from the sbibm repository.", file=sys.stderr)
        return
    for task in sbibm_tasks.NAMED:
        fast, ours = run("cogfit", "cogfit_task.py", files, task)
        slow, theirs = run("sbi", "sbi_task.py", files, task)
        slow -= theirs["untimed"]
        scores = []
        for written in theirs, ours:
            np.save(folders.scratch / "draws.npy", written["draws"])
            scores.append(run("sbi", "sbibm_score.py", files, task, folders.scratch / "draws.npy")[1])
        times = f"{slow:.0f} s", f"{fast:.1f} s", f"{slow / fast:.1f}"
        yield task, f"sbi's {theirs['method']}", *times, "two-sample score {:.3f}, {:.3f}".format(*scores)


RACES = {
    group_diffusion: ["hssm"],
    group_learner: ["numpyro"],
    one_person: ["hssm", "pyddm"],
    many_people: ["bayesflow"],
    benchmark_tasks: ["sbi"],
    one_trial: ["questplus"],
}


def python_of(toolkit: str, environments: Path) -> Path:
    """Return the Python that has a toolkit, which is installed if need be."""
    python = environments / toolkit / "bin" / "python"
    if toolkit == "cogfit":
        return Path(sys.executable)
    if not python.exists():
        subprocess.run(["uv", "venv", "--quiet", "--python", "3.12", environments / toolkit], check=True)
        install = ["uv", "pip", "install", "--quiet", "--compile-bytecode", "--python", str(python)]
        subprocess.run([*install, "-r", HERE / f"requirements-{toolkit}.txt"], check=True, cwd=ROOT)
    return python


def main() -> None:
    """Print a row for each rival as its race ends."""
    known = list(dict.fromkeys(rival for rivals in RACES.values() for rival in rivals))
    parser = argparse.ArgumentParser("python -m baselines.rivals", description=__doc__)
    parser.add_argument("rivals", nargs="*", metavar="RIVAL", help=", ".join(known))
    parser.add_argument("--environments", type=Path, default=ROOT / ".venv-rivals")
    parser.add_argument("--data", type=Path, default=Path("data"), help="the folder of the published data sets")
    given = parser.parse_args()
    if unknown := set(given.rivals) - set(known):
        parser.error(f"There is no {', '.join(unknown)}. Choose from {', '.join(known)}.")
    print("| work | rival | its time | cogfit's | cogfit is faster by | quality: rival, cogfit |\n" + "|---" * 6 + "|")
    with TemporaryDirectory() as name:
        folder = Path(name)

        def run(toolkit: str, script: str, *inputs: Path | str) -> tuple[float, Any]:
            python = python_of(toolkit, given.environments.resolve())
            cost = run_cold([HERE / script, *inputs, folder / "out.json"], python=python)
            return cost.cpu_seconds, json.loads((folder / "out.json").read_text())

        for race, rivals in RACES.items():
            if chosen := [rival for rival in rivals if rival in (given.rivals or known)]:
                for row in race(run, chosen, Folders(folder, given.data.resolve())):
                    print(f"| {' | '.join(row)} |", flush=True)


if __name__ == "__main__":
    main()
