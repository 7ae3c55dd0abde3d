"""The demo's time, estimates and predictions, and hierarchical fits of the people behind it."""

import argparse
import resource
import subprocess
import sys
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import stats
from scipy.spatial.distance import cdist

import cogfit

DRAWS, TRIALS_A_DRAW = 100, 10


def show(fit: cogfit.Fit) -> None:
    """Print the estimates and predictions."""
    predictions = fit.predictions()[["summary", "observed", "se", "predicted"]].round(2)
    print(fit, predictions, sep="\n", flush=True)


def command() -> None:
    """Run the command as a user would, with three seeds."""
    for seed in range(3):
        with tempfile.TemporaryDirectory() as folder:
            started = time.perf_counter()
            words = [sys.executable, "-m", "cogfit", "demo", "--out", folder, "--seed", str(seed)]
            subprocess.run(words, check=True, capture_output=True)
            megabytes = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1000
            print(f"\nSeed {seed}: {time.perf_counter() - started:.0f} s, at most {megabytes:.0f} MB")
            show(cogfit.Fit.load(f"{folder}/posterior.nc"))


def variants() -> None:
    """Fit the same table with the published prior, and with the published model."""
    for published in (False, True):
        model = cogfit.catalog.menu_search(published=published)
        print(f"\nThe published prior of f_dur, with published={published}")
        show(cogfit.fit(model, cogfit.catalog.menu_times(model), cogfit.Bolfi(), verbose=False))


def scored(model: cogfit.Model, fit: cogfit.Fit, trials: pd.DataFrame) -> pd.DataFrame:
    """Return each trial with its person's predicted mean and SD, and the continuous ranked probability score."""
    schedule, parts = model.schedule(pd.DataFrame({"present": np.repeat([0, 1], TRIALS_A_DRAW)})), []
    for person, own in trials.groupby("participant"):
        posterior = fit.tree.children["posterior"].dataset.sel(participant=person)
        rows = np.linspace(0, posterior["f_dur"].size - 1, DRAWS).astype(int)
        draws = {name: posterior[name].values.ravel()[rows] for name in model.priors}
        times = model.run(draws, schedule, 0, np.arange(DRAWS))["time"].reshape(DRAWS, 2, TRIALS_A_DRAW)
        for _, part in own.groupby("present"):
            predicted = times[:, part["present"].iloc[0]].reshape(-1, 1)
            crps = cdist(part[["time"]], predicted).mean(axis=1) - cdist(predicted, predicted).mean() / 2
            parts.append(part.assign(mean=predicted.mean(), sd=predicted.std(), crps=crps))
    return pd.concat(parts)


def people(path: Path) -> None:
    """Fit two trials in three of each person's times, with each model, and predict the third."""
    trials = pd.read_csv(path).rename(columns={"user": "participant", "tct_ms": "time"})
    trials = trials[["participant", "present", "time"]].assign(
        held_out=trials.groupby("participant").cumcount() % 3 == 2
    )
    scores = {}
    for published in (False, True):
        # One person's times cannot tell p_rec from the durations, so it is held at the demo's estimate.
        model = cogfit.catalog.menu_search(published=published).fix(p_rec=0.38)
        method = cogfit.Group(budget=1000, correlated=False, draws=400, sweeps=200)
        fit = cogfit.fit(model, trials[~trials["held_out"]], method, verbose=False)
        print(f"\npublished={published}", fit, sep="\n")
        table = scored(model, fit, trials)
        measures = {"observed_mean": ("time", "mean"), "observed_sd": ("time", "std")}
        each = table.groupby(["present", "participant"]).agg(**measures, mean=("mean", "first"), sd=("sd", "first"))
        for name in ("mean", "sd"):
            for present, own in each[[f"observed_{name}", name]].groupby("present"):
                observed, predicted = own.to_numpy().T
                print(
                    f"{name}, present={present!s}: people {observed.mean():.0f} (SD {observed.std(ddof=1):.0f}), model "
                    f"{predicted.mean():.0f} (SD {predicted.std(ddof=1):.0f}), "
                    f"r {np.corrcoef(observed, predicted)[0, 1]:.2f}, median "
                    f"error {np.median(abs(predicted / observed - 1)):.1%}",
                    flush=True,
                )
        scores[published] = table[table["held_out"]].groupby("participant")["crps"].mean()
    gain = scores[True] - scores[False]
    print(f"Held-out CRPS: {scores[False].mean():.1f} ms, and {scores[True].mean():.1f} for the published model")
    print(
        f"It is lower by {gain.mean():.1f} ± {stats.sem(gain):.1f} ms, "
        f"and for {int((gain > 0).sum())} of {len(gain)} people"
    )


def main() -> None:
    """Print one part."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=["command", "variants", "people"], nargs="?", default="command")
    parser.add_argument("data", type=Path, nargs="?", help="for `people`, bailly2014_trials.csv")
    given = parser.parse_args()
    warnings.simplefilter("ignore", cogfit.CogfitWarning)
    if given.part == "people":
        people(given.data)
    elif given.part == "variants":
        variants()
    else:
        command()


if __name__ == "__main__":
    main()
