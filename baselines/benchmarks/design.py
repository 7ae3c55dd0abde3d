"""The design methods on the three benchmarks. Policies are kept in a folder, and trained only if absent."""

import argparse
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

import cogfit
from cogfit.design.sessions import Sessions
from cogfit.evaluation.information import Bounds

TRIALS = {"rasch": 10, "location-finding": 30, "discounting": 20}
SEEDS = (0, 1, 2)
METHODS: dict[str, dict[str, Any]] = {
    "rasch": {"analyst": cogfit.Analyst(seconds=60), "fixed": cogfit.Fixed(seconds=60)},
    "location-finding": {
        "analyst": cogfit.Analyst(seconds=180),
        "dad": cogfit.Dad(seconds=100),
        "fixed": cogfit.Fixed(seconds=60, objective="information"),
    },
    "discounting": {"analyst": cogfit.Analyst(seconds=300)},
}
PEOPLE = {"rasch": 20_000, "location-finding": 512, "discounting": 4096}
COVERED = {"rasch": 4096, "location-finding": 1024, "discounting": 1024}
GREEDY_PEOPLE = {"rasch": 3072, "location-finding": 192, "discounting": 1024}


def policies(task: str, names: list[str], folder: Path) -> Iterator[tuple[str, cogfit.Policy]]:
    """Each named method's policy for each training seed."""
    model, trials = cogfit.catalog.MODELS[task](), TRIALS[task]
    for name in names:
        if name in ("random", "greedy"):
            yield name, cogfit.train(model, getattr(cogfit, name.title())(), trials=trials)
            continue
        for seed in SEEDS:
            path = folder / f"{task}-{name}-{seed}.cogfit"
            if not path.exists():
                cogfit.train(model, METHODS[task][name], trials=trials, seed=seed, verbose=False).save(path)
            yield f"{name}, seed {seed}", cogfit.load(path, model)


def rasch_moments(difficulty: np.ndarray, correct: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each person's exact posterior mean and variance. The variances' mean is the squared error of the means."""
    grid = np.linspace(-10, 10, 201)
    logs = -(grid**2) / 8
    for item, answer in zip(difficulty.T, correct.T, strict=True):
        logs = logs - np.logaddexp(0, -(grid - item[:, None]) * (2 * answer[:, None] - 1))
    weights = np.exp(logs) / np.exp(logs).sum(axis=1, keepdims=True)
    return weights @ grid, weights @ grid**2 - (weights @ grid) ** 2


def measure(task: str, name: str, policy: cogfit.Policy, proposal: bool = True) -> dict[str, np.ndarray]:
    """Each simulated person's term of each figure. `proposal` adds the bounds that have no cap."""
    model, count = policy.model, (GREEDY_PEOPLE if name == "greedy" else PEOPLE)[task]
    params, seeds = model.priors.sample(np.random.default_rng(100), count), np.arange(count)
    histories = Sessions(policy).run(params, seeds)
    if task == "rasch":
        return {"MSE": rasch_moments(histories.designs["difficulty"], histories.outcomes["correct"])[1]}
    found = {}
    if task == "location-finding" and name != "greedy":
        found["sPCE"] = Bounds(model, policy.trials, 500_000)(params, histories, seeds)[0]
    if proposal and (task == "discounting" or not name.startswith(("dad", "fixed"))):
        found["lower"], found["upper"] = Bounds(model, policy.trials)(params, histories, seeds)
    return found


def deployed(policy: cogfit.Policy, people: int) -> str:
    """What the harness says of a policy's own estimator and its latency."""
    summary = cogfit.compare(
        policy.model, {"it": policy}, trials=policy.trials, participants=people, contrastive=1, verbose=False
    ).summary()["it"]
    coverage = ", ".join(f"{value:.3f}" for value in summary["coverage"])
    median, slow = summary["latency_ms", ""], summary["latency_p99_ms", ""]
    return f"coverage {coverage} of {people}; latency {median:.2f} ms, 99% {slow:.2f}"


def main() -> None:
    """Print a line for each policy."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("task", choices=TRIALS)
    parser.add_argument("methods", nargs="*", help="by default all of the task's")
    parser.add_argument("--keep", type=Path, default=Path("policies"))
    given = parser.parse_args()
    warnings.simplefilter("ignore", cogfit.CogfitWarning)
    names = given.methods or ["random", "greedy", *METHODS[given.task]]
    for name, policy in policies(given.task, names, given.keep):
        training, figures = policy.training, measure(given.task, name, policy)
        parts = [f"{key} {it.mean():.4f} ± {it.std() / len(it) ** 0.5:.4f}" for key, it in figures.items()]
        parts += [f"{training.seconds:.0f} s, {training.sessions:,} people"] if training.sessions else []
        parts += [deployed(policy, COVERED[given.task] if training.sessions else 64)] if policy.own_filter else []
        print(f"{given.task}, {name}: {'; '.join(parts)}", flush=True)


if __name__ == "__main__":
    main()
