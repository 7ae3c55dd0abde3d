"""The shipped pointing Analysts and estimators, on simulated people."""

import argparse
import sys
import tempfile
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import cogfit
from baselines.processes import ROOT, run_cold

STUDIES = ("mouse-pointing", "gaze-pointing", "gaze-tradeoff")
MICE: list[dict[str, Any]] = [{"perception": "low"}, {"perception": "medium"}, {"perception": "high"}, {"free": True}]
VARIANTS = [(STUDIES[0], options) for options in MICE] + [(name, {}) for name in STUDIES[1:]]
TRIALS = 10


def recovery() -> None:
    """Print recovery and coverage, and what the Analyst's designs gain over random ones."""
    for name, options in VARIANTS:
        model = cogfit.catalog.MODELS[name](**options)
        policies = {role: cogfit.load(role, model) for role in ("analyst", "estimator")}
        result = cogfit.compare(model, policies, trials=TRIALS, participants=1000, verbose=False)
        print(name, options, result.summary().loc[["r2", "coverage", "training_seconds"]].round(3), sep="\n")
        errors = result.table.query("metric == 'relative_error'").pivot_table("value", "trial", "contestant")
        gap = result.table.query(
            f"metric == 'relative_error_difference' and contestant == 'analyst' and trial == {TRIALS}"
        ).iloc[0]
        needed = np.interp(-errors["estimator"].iloc[-1], -errors["analyst"].cummin(), errors.index.to_numpy(float))
        print(
            f"relative error {errors['analyst'].iloc[-1]:.4f} and {errors['estimator'].iloc[-1]:.4f}, a difference "
            f"of {gap['value']:.4f} ± {gap['se']:.4f}; {needed:.1f} trials do as well as {TRIALS} random ones",
            flush=True,
        )


def reference() -> None:
    """Print the estimator's errors beside a long `SmcAbc` run's, on the same random designs."""
    for name in STUDIES:
        model = cogfit.catalog.MODELS[name]()
        policy = cogfit.load("estimator", model)
        contestants = {"estimator": policy, "abc": (policy, cogfit.SmcAbc())}
        summary = cogfit.compare(model, contestants, trials=TRIALS, participants=50, verbose=False).summary()
        errors = summary.loc[["mse", "relative_error"]] ** 0.5
        print(name, errors.assign(ratio=errors["estimator"] / errors["abc"]).round(4), sep="\n", flush=True)


def sessions() -> None:
    """Print coverage on what the estimator was not trained on: long sessions, and a grid of conditions."""
    grid = pd.MultiIndex.from_product([[0.2, 0.4, 0.8], [0.02, 0.06, 0.2]], names=["distance", "width"])
    for name in STUDIES:
        model = cogfit.catalog.MODELS[name]()
        for trials, design in (
            (50, cogfit.Random()),
            (45, cogfit.Fixed(pd.concat([grid.to_frame(index=False)] * 5))),
        ):
            contestants = {type(design).__name__: (design, cogfit.Pretrained())}
            summary = cogfit.compare(
                model, contestants, trials=trials, participants=150, seed=1, verbose=False
            ).summary()
            print(name, trials, summary.loc[["r2", "coverage", "seconds_a_person"]].round(3), sep="\n", flush=True)


def command() -> None:
    """Print the CPU time of `cogfit fit` over 200 people, from a cold start to the written report."""
    for name in STUDIES[1:]:
        with tempfile.TemporaryDirectory() as folder:
            people = Path(folder, "people.csv")
            cogfit.catalog.MODELS[name]().simulate(trials=TRIALS, participants=200).to_csv(people, index=False)
            for source in (ROOT, *map(Path, sys.argv[2:])):
                cost = run_cold(["-m", "cogfit", "fit", name, people, "--out", "fit"], source.resolve())
                print(f"{name}, {source.name}: {cost.cpu_seconds:.0f} CPU s", flush=True)


def main() -> None:
    """Print one part."""
    parts = {part.__name__: part for part in (recovery, reference, sessions, command)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=parts)
    parser.add_argument("source", nargs="?", help="for command, the folder of an earlier release to time as well")
    warnings.simplefilter("ignore", cogfit.CogfitWarning)
    parts[parser.parse_args().part]()


if __name__ == "__main__":
    main()
