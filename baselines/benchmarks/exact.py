"""How right and how quick the default `Exact` is on hard posteriors, and whether other people change a person's.

`hard` fits each target of `hard_posteriors.py` for three people with the same data, and gives the worst of their
results. `people` fits one simulated person alone and among others.
"""

import sys
import time
import warnings
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd

import cogfit
from baselines.benchmarks.hard_posteriors import TARGETS, Target
from cogfit.model.priors import scalars
from cogfit.report import tables

REPEATS = 3
STUDIES = 11, 41, 500


def quietly(model: cogfit.Model, table: pd.DataFrame) -> cogfit.Fit:
    """Return the default fit."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", cogfit.CogfitWarning)
        return cogfit.fit(model, table, verbose=False, checkpoint=False)


def scored(target: Target) -> dict[str, Any]:
    """Return the worst errors over the parameters and the repeats, and the CPU time of a repeat with its compiling."""
    model = cogfit.Model(
        lambda key, params, design: {"y": jax.random.normal(key)},
        log_likelihood=lambda outcome, params, design: target.log_likelihood(params, jnp),
        priors=target.priors,
        outcomes={"y": cogfit.Real()},
    )
    started = time.process_time()
    tree = quietly(model, pd.DataFrame({"participant": range(REPEATS), "y": 0.0})).tree
    seconds = (time.process_time() - started) / REPEATS
    reference, evidence = target.truth()
    shifts, coverages = [], []
    for name, _, draws in tables.everyone(tree, "posterior"):
        truth = np.sort(scalars(reference)[name])
        low, median, high = np.searchsorted(truth, np.quantile(draws, [0.05, 0.5, 0.95], axis=(1, 2))) / len(truth)
        shifts += list(abs(median - 0.5))
        coverages += list(high - low)
    return {
        "samplers": "/".join(sorted({found["Sampler"].split(",")[0] for found in tables.about(tree, "diagnostics")})),
        "median's quantile off by": max(shifts),
        "90% holds, least": min(coverages),
        "most": max(coverages),
        "log evidence off by": abs(tree["person_log_likelihood"].dataset["person_data"].values - evidence).max(),
        "CPU s": seconds,
    }


def hard() -> None:
    """Print a row for each target."""
    print(pd.DataFrame([scored(target) for target in TARGETS.values()], list(TARGETS)).round(3).to_string())


def people() -> None:
    """Print how far the first person's means and SDs are from those of a fit to that person alone."""
    model = cogfit.catalog.psychometric()
    study = model.simulate(trials=60, participants=max(STUDIES))
    alone = quietly(model, study[study["participant"] == 1].drop(columns="participant")).summary()
    for count in STUDIES:
        among = quietly(model, study[study["participant"] <= count]).summary().loc[1]
        shift, ratio = abs(among["mean"] - alone["mean"]) / alone["sd"], among["sd"] / alone["sd"]
        print(f"Among {count}: means within {shift.max():.2f} SD, SDs {ratio.min():.2f} to {ratio.max():.2f} times")


if __name__ == "__main__":
    for part in sys.argv[1:] or ["hard", "people"]:
        {"hard": hard, "people": people}[part]()
