"""Time and peak memory at a usual size and at ten times that, each in a new process. It takes the names of jobs."""

import multiprocessing
import resource
import sys
import tempfile
import time
import warnings
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np

import cogfit

QUIET: Any = {"checkpoint": False, "verbose": False}


def fit(method: Any, trials: int = 200, people: int | None = None) -> None:
    model = cogfit.catalog.retention()
    cogfit.fit(model, model.simulate(trials=trials, participants=people), method, **QUIET)


def session(method: Any, trials: int) -> None:
    policy, rng = cogfit.train(cogfit.catalog.rasch(), method, trials=trials, **QUIET), np.random.default_rng(0)
    with tempfile.TemporaryDirectory() as folder:
        experiment = cogfit.Experiment(policy, Path(folder) / "log.jsonl", seed=0)
        while not experiment.done:
            experiment.tell({"correct": rng.logistic(1) > experiment.ask()["difficulty"]})


def compare(contestants: int = 3, people: int = 200) -> None:
    tables = np.random.default_rng(0).uniform(-3, 3, (contestants, 10))
    entries: Any = {f"table {index}": cogfit.Fixed({"difficulty": it}) for index, it in enumerate(tables)}
    cogfit.compare(cogfit.catalog.rasch(), entries, trials=10, participants=people, **QUIET)


JOBS: dict[str, tuple[int, Callable[[int], None]]] = {
    "bolfi-budget": (200, lambda size: fit(cogfit.Bolfi(size))),
    "smc-budget": (50_000, lambda size: fit(cogfit.SmcAbc(size))),
    "analyst-budget": (50_000, lambda size: session(cogfit.Analyst(budget=size), 10)),
    "exact-trials": (1000, lambda size: fit(cogfit.Exact(), size)),
    "bolfi-trials": (1000, lambda size: fit(cogfit.Bolfi(), size)),
    "greedy-trials": (50, lambda size: session(cogfit.Greedy(), size)),
    "analyst-trials": (10, lambda size: session(cogfit.Analyst(budget=20_000), size)),
    "exact-participants": (40, lambda size: fit(cogfit.Exact(), people=size)),
    "bolfi-participants": (3, lambda size: fit(cogfit.Bolfi(), people=size)),
    "compare-participants": (200, lambda size: compare(people=size)),
    "compare-contestants": (3, lambda size: compare(contestants=size)),
}


def measured(name: str, size: int) -> str:
    warnings.simplefilter("ignore", cogfit.CogfitWarning)
    started = time.perf_counter()
    JOBS[name][1](size)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    return f"{size:,}: {time.perf_counter() - started:.0f} s, {peak:.0f} MB"


if __name__ == "__main__":
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), max_tasks_per_child=1) as pool:
        for job in sys.argv[1:] or JOBS:
            print(job, *pool.map(measured, [job] * 2, [JOBS[job][0], 10 * JOBS[job][0]]), sep="; ", flush=True)
