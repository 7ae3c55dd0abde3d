"""Times each feature as a whole cold process, in import units and peak memory, and prints a Markdown table.

With `--against FOLDER`, each small job also runs on the source in that folder, such as an earlier release's.
"""

import argparse
import shlex
import subprocess
import tempfile
from pathlib import Path
from typing import NamedTuple

import cogfit
from baselines.processes import ROOT, Cost, import_unit, run_cold

SCRIPTS = Path(__file__).with_name("scripts.py")


class Job(NamedTuple):
    """A feature, what grows tenfold in it and from what size, and its command. With none, it is in `scripts.py`.

    A command's `{people}` is a file of that many people's trials, and `{lags}` one of designs. `before` is not timed.
    """

    feature: str
    grows: str
    size: int
    command: str = ""
    before: str = ""


FIT = "fit retention {people} --out first"
JOBS = {
    "exact_trials": Job("`Exact`", "trials", 1000),
    "exact_people": Job("`Exact`", "people", 40),
    "latents": Job("a learner, with `latents` and `methods`", "trials", 200),
    "one_of": Job("`one_of`", "people", 5),
    "group": Job("`Group`", "people", 20),
    "table": Job("a table with standard errors", "rows", 3),
    "black_box": Job("a `BlackBox`, by the default method", "trials", 100),
    "bolfi": Job("`Bolfi`", "simulations", 200),
    "smc_abc": Job("`SmcAbc`", "simulations", 20_000),
    "amortised": Job("`Amortised(budget=5000)`", "people", 20),
    "pretrained": Job("`Pretrained`", "people", 20),
    "greedy": Job("a `Greedy` session, with a log", "trials", 50),
    "analyst": Job("training an `Analyst`, and a session", "simulated people", 10_000),
    "dad": Job("training `Dad`", "simulated people", 10_000),
    "compare": Job("`compare`, of `Greedy` and `Random`", "people", 100),
    "item_bank": Job("`calibrate`, of 30 items", "people", 1000),
    "simulate": Job("`simulate`", "trials", 10_000, "simulate diffusion --trials {size} --out trials.csv"),
    "fit": Job("`fit`, to the report", "people", 10, "fit retention {people} --out results"),
    "fit_group": Job("`fit --group`, to the report", "people", 10, "fit retention {people} --group --out results"),
    "predict": Job("`predict`", "people", 10, "predict first retention {lags} --out means.csv", FIT),
    "plot": Job("`plot`", "people", 10, "plot first psychometric --out curve.png", FIT),
    "train": Job("`train --method greedy`", "trials", 20, "train rasch --method greedy --trials {size} --out p.cogfit"),
    "server": Job("ten `Greedy` trials and an estimate each", "people", 20),
}


def cost_of(name: str, size: int, source: Path, inputs: Path) -> Cost:
    """Run one job in a new folder inside `inputs`."""
    job, people = JOBS[name], inputs / f"people-{size}.csv"
    if "{people}" in job.command + job.before and not people.exists():
        cogfit.catalog.retention().simulate(trials=200, participants=size).to_csv(people, index=False)

    lags = inputs / "lags.csv"
    lags.write_text("lag\n1\n3\n10\n30\n")

    def arguments(command: str) -> list[str]:
        return ["-m", "cogfit", *(word.format(size=size, people=people, lags=lags) for word in shlex.split(command))]

    with tempfile.TemporaryDirectory(dir=inputs) as folder:
        if name == "server":
            policy = "train rasch --method greedy --trials 10 --out ../rasch.cogfit"
            (inputs / "rasch.cogfit").unlink(missing_ok=True)
            run_cold(arguments(policy), source, cwd=Path(folder))
        if job.before:
            run_cold(arguments(job.before), source, cwd=Path(folder))
        timed = arguments(job.command) if job.command else [str(SCRIPTS), name, str(size)]
        return run_cold(timed, source, cwd=Path(folder))


def main() -> None:
    """Print a row for each job as it ends."""
    parser = argparse.ArgumentParser("python -m baselines.benchmarks.features", description=__doc__)
    parser.add_argument("jobs", nargs="*", metavar="JOB", help=", ".join(JOBS))
    parser.add_argument("--against", type=Path, metavar="FOLDER")
    parser.add_argument("--small", action="store_true", help="leave out the large inputs")
    given = parser.parse_args()
    unit = sorted(import_unit() for _ in range(3))[1]
    print(f"One import unit is {unit:.2f} CPU s.\n")
    titles = ["interface", "feature", "what grows tenfold, and from", "import units", "peak MB"]
    titles += ["the other source's units"] if given.against else []
    print(f"| {' | '.join(titles)} |\n{'|---' * len(titles)}|")
    with tempfile.TemporaryDirectory() as folder:
        for name in given.jobs or JOBS:
            job = JOBS[name]
            sizes = [job.size] if given.small else [job.size, 10 * job.size]
            costs = [cost_of(name, size, ROOT, Path(folder)) for size in sizes]
            cells = [
                "server" if name == "server" else "command" if job.command else "Python",
                job.feature,
                f"{job.size:,} {job.grows}",
                " to ".join(f"{cost.cpu_seconds / unit:.1f}" for cost in costs),
                " to ".join(f"{cost.megabytes:.0f}" for cost in costs),
            ]
            if given.against:
                try:
                    other = cost_of(name, job.size, given.against.resolve(), Path(folder))
                    cells.append(f"{other.cpu_seconds / unit:.1f}")
                except subprocess.CalledProcessError:
                    cells.append("it cannot")
            print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
