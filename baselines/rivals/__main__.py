"""Races cogfit against each job's strongest rival, as whole cold processes, and prints a Markdown table.

Each rival is installed from its requirements file, by uv, into a folder of `--environments` that is kept.
"""

import argparse
import json
import subprocess
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import numpyro.distributions as dist
import pandas as pd

import cogfit
from baselines.benchmarks import sbibm_tasks
from baselines.processes import ROOT, run_cold
from baselines.rivals import race_model

HERE = Path(__file__).parent
CAVANAGH = ROOT.parent / "shared/data/diffusion/cavanagh_theta_nn.csv"
SBIBM = ROOT.parent / "shared/data/sbibm"
PEOPLE, TRIALS = 5, 300
TRUTHS = {"drift": (-2.0, 2.0), "boundary": (1.0, 2.0), "non_decision": (0.2, 0.5), "bias": (0.35, 0.65)}

Row = tuple[str, str, str, str, str, str]
Runner = Callable[..., tuple[float, Any]]
"""Takes a toolkit, a script and its inputs, and returns the CPU seconds and what the script wrote."""


def one_person(run: Runner, rivals: list[str], folder: Path) -> Iterator[Row]:
    """Fit each of some simulated people's diffusion model. An error is in SDs of the people's true values."""
    model, results = cogfit.catalog.diffusion(deadline=4).fix(lapse=0.02), []
    for person in range(PEOPLE):
        rng = np.random.default_rng([2, person])
        truth = {name: rng.uniform(*ends) for name, ends in TRUTHS.items()}
        trials = model.simulate(truth, trials=TRIALS, seed=person).query("response != 'timeout'")
        trials[["response", "rt"]].to_csv(folder / "trials.csv", index=False)
        for toolkit in ["cogfit", *rivals]:
            seconds, estimate = run(toolkit, f"{toolkit}_person.py", folder / "trials.csv")
            errors = [(estimate[name] - truth[name]) / (np.ptp(ends) / 12**0.5) for name, ends in TRUTHS.items()]
            results.append((toolkit, seconds, np.mean(np.square(errors))))
    means = pd.DataFrame(results, columns=["toolkit", "seconds", "squared"]).groupby("toolkit").mean()
    cost, error = means["seconds"].to_dict(), np.sqrt(means["squared"]).to_dict()
    for rival in rivals:
        times = f"{cost[rival]:.1f} s", f"{cost['cogfit']:.1f} s", f"{cost[rival] / cost['cogfit']:.2f}"
        quality = f"error {error[rival]:.2f}, {error['cogfit']:.2f}"
        yield f"one person's diffusion model, {TRIALS} trials", rival, *times, quality


def one_trial(run: Runner, rivals: list[str], folder: Path) -> Iterator[Row]:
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


def group_diffusion(run: Runner, rivals: list[str], folder: Path) -> Iterator[Row]:
    """Fit a hierarchical diffusion model to the 14 people of Cavanagh et al. (2011), whose file is in `CAVANAGH`."""
    if not CAVANAGH.exists():
        print(f"The hierarchical race needs {CAVANAGH}, from HDDM's examples.", file=sys.stderr)
        return
    ours = run("cogfit", "cogfit_group.py", "diffusion", CAVANAGH)
    yield by_effective_draws("Cavanagh's 14 people", "hssm", run("hssm", "hssm_group.py", CAVANAGH), ours)


def group_learner(run: Runner, rivals: list[str], folder: Path) -> Iterator[Row]:
    """Fit a hierarchical Q-learner to 40 simulated people, with 10 blocks of 20 trials each."""
    people = {"rate": dist.Beta(4.0, 6.0), "sensitivity": dist.LogNormal(0.7, 0.4)}
    designs = {"block": np.arange(200) // 20, "mean_1": np.full(200, 0.5), "mean_2": np.full(200, -0.5)}
    trials = cogfit.catalog.bandit(sticky=False).with_priors(people).simulate(designs=designs, participants=40)
    trials[["participant", "block", "choice", "reward"]].to_csv(path := folder / "trials.csv", index=False)
    ours, theirs = run("cogfit", "cogfit_group.py", "learner", path), run("cogfit", "numpyro_group.py", path)
    yield by_effective_draws("40 simulated learners", "numpyro", theirs, ours)


def by_effective_draws(study: str, rival: str, theirs: tuple[float, Any], ours: tuple[float, Any]) -> Row:
    """Compare whole processes' times for 100 effective draws of the population's slowest parameter."""
    their_least, our_least = (min(written["effective"].values()) for _, written in (theirs, ours))
    slow, fast = 100 * theirs[0] / their_least, 100 * ours[0] / our_least
    quality = f"{their_least:.0f} effective draws in {theirs[0]:.0f} s ({theirs[1]['sampling']:.0f} s sampling), "
    quality += f"{our_least:.0f} in {ours[0]:.0f} s"
    work = f"100 effective draws of a hierarchical fit, {study}"
    return work, rival, f"{slow:.1f} s", f"{fast:.2f} s", f"{slow / fast:.1f}", quality


def many_people(run: Runner, rivals: list[str], folder: Path) -> Iterator[Row]:
    """Train on a simulator alone, and fit 100 simulated people. An error is of a posterior mean, in exact SDs."""
    rng, people, path = np.random.default_rng(3), race_model.PEOPLE, folder / "trials.csv"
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


def benchmark_tasks(run: Runner, rivals: list[str], folder: Path) -> Iterator[Row]:
    """Fit the first observation of each sbibm task, whose files are in `SBIBM`, with 10,000 simulations."""
    if not SBIBM.exists():
        print(f"The race with sbi needs {SBIBM}, from the sbibm repository.", file=sys.stderr)
        return
    for task in sbibm_tasks.NAMED:
        fast, ours = run("cogfit", "cogfit_task.py", SBIBM, task)
        slow, theirs = run("sbi", "sbi_task.py", SBIBM, task)
        slow -= theirs["untimed"]
        scores = []
        for written in theirs, ours:
            np.save(folder / "draws.npy", written["draws"])
            scores.append(run("sbi", "sbibm_score.py", SBIBM, task, folder / "draws.npy")[1])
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
                for row in race(run, chosen, folder):
                    print(f"| {' | '.join(row)} |", flush=True)


if __name__ == "__main__":
    main()
