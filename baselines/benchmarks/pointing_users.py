"""The simulated pointing users: against specialists, what they do unasked, and against real people."""

import argparse
import warnings
from dataclasses import replace
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import numpyro.distributions as dist
import pandas as pd
from scipy import stats

import cogfit
from cogfit.catalog.pointing.task import TASKS, TRAINING

TYPICAL = {"motor_noise": 0.07, "perceptual_noise": 0.09, "intercept": 175.0, "slope": 300.0, "preference": 1.5}
CORNERS = [
    {},
    {"motor_noise": 0.19, "perceptual_noise": 0.02, "intercept": 60.0, "slope": 550.0, "preference": 2.8},
    {"motor_noise": 0.03, "perceptual_noise": 0.19, "intercept": 280.0, "slope": 50.0, "preference": 0.5},
]
BMEP_PIXELS = {"distance": [128, 256, 512, 1024], "width": [16, 32, 64, 128]}
TRIALS = 100_000
HOLDS = [184, 64, 52, 50, 50, 50]
"""Milliseconds that Schuetz et al.'s people held their gaze on the target, by rising width."""


def person(name: str, **changes: float) -> dict[str, float]:
    """The typical person of a task, with some changes."""
    return {key: value for key, value in (TYPICAL | changes).items() if key in TASKS[name].priors}


def general(name: str) -> cogfit.Model:
    """The shipped user, with every parameter free."""
    model = cogfit.catalog.MODELS[name]()
    return model.with_priors(**TASKS[name].priors)


def specialists() -> None:
    """Print the mean time of the shipped policy and of one trained for that person alone."""
    for name in TASKS:
        for corner in CORNERS:
            values = person(name, **corner)
            task = TASKS[name].fix(**values)
            settings = replace(TRAINING[name], steps=TRAINING[name].steps // 3)
            models = general(name), task.model(task.train(settings, verbose=False))
            tables = [model.simulate(values, trials=TRIALS) for model in models]
            ours, theirs = (table["time"].mean() for table in tables)
            hits = "; hits " + " and ".join(f"{it['hit'].mean():.3f}" for it in tables) if "hit" in tables[0] else ""
            print(f"{name} {values}: {ours:.1f} and {theirs:.1f} ms ({ours / theirs - 1:+.2%}){hits}", flush=True)


def behaviour() -> None:
    """Print how behaviour changes with each parameter, and how well it follows Fitts's law."""
    conditions = pd.DataFrame(product(*BMEP_PIXELS.values()), columns=list(BMEP_PIXELS)) / 1280
    noises = (0.01, 0.07, 0.13, 0.2)
    for name in TASKS:
        model = general(name)
        for parameter, values in {"motor_noise": noises, "perceptual_noise": noises, "preference": (0.2, 1, 3)}.items():
            for value in values if parameter in model.priors else ():
                table = model.simulate(person(name, **{parameter: value}), trials=TRIALS // 2)
                if "fixation_along" in table:
                    # Someone who has not seen the target yet stays where they are.
                    short = -table["fixation_along"].map(lambda it: it[0]) / table["distance"]
                    table["undershoot"] = short.where(short < 0.9)
                shown = table.filter(["submovements", "undershoot", "hit"])
                print(name, parameter, value, shown.agg(["mean", "sem"]).round(4).to_dict("list"))
        table = model.simulate(person(name), designs=pd.concat([conditions] * 3000))
        means = table.groupby(["distance", "width"], as_index=False)["time"].mean()
        line = stats.linregress(np.log2(means["distance"] / means["width"] + 1), means["time"])
        print(f"{name}: time = {line.intercept:.0f} + {line.slope:.0f} ID, R² {line.rvalue**2:.3f}", flush=True)


def information(model: cogfit.Model, distance: float, width: float) -> float:
    """Return the mutual information in nats between one trial and the motor noise, from a table of binned outcomes."""
    noises = np.linspace(0.01, 0.2, 13)[1::2]
    schedule = model.schedule(pd.DataFrame({"distance": [distance] * 1000, "width": width}))
    outcomes = model.run({"motor_noise": np.repeat(noises, 10)}, schedule, 0, np.arange(60))
    parts = (outcomes["time"], 8), (outcomes["along"], 8), (abs(outcomes["across"]), 4)
    cells = np.ravel_multi_index([pd.qcut(it.ravel(), bins, labels=False) for it, bins in parts], (8, 8, 4))
    counts = stats.contingency.crosstab(np.repeat(noises, 10_000), cells).count
    found = stats.chi2_contingency(counts, lambda_="log-likelihood")
    # Chance alone gives the G statistic its degrees of freedom.
    return (found.statistic - found.dof) / (2 * counts.sum())


def distances() -> None:
    """Print what a near and a far target tell of the motor noise in study 1, and which targets the Analyst picks."""
    for level in ("low", "medium", "high"):
        model = cogfit.catalog.mouse_pointing(level)
        grid = pd.DataFrame(product([0.1, 0.3, 0.9], [0.011, 0.033, 0.1, 0.3]), columns=["distance", "width"])
        grid["nats"] = [information(model, *design) for design in grid.to_numpy()]
        policy, chosen = cogfit.load("analyst", model), []
        for seed, noise in enumerate(np.linspace(0.01, 0.2, 20)):
            experiment = cogfit.Experiment(policy, seed=seed)
            while not experiment.done:
                chosen.append(experiment.ask())
                trial = model.simulate({"motor_noise": noise}, designs=pd.DataFrame(chosen[-1:]), seed=len(chosen))
                experiment.tell({name: trial[name][0] for name in model.recorded})
        means = pd.DataFrame(chosen).mean().round(2).to_dict()
        print(level, grid.pivot_table("nats", "distance", "width").round(3), f"Analyst: {means}", sep="\n", flush=True)


def explained(observed: pd.Series, predicted: pd.Series) -> float:
    """R² of predictions taken as they are, with no line fitted to them."""
    return 1 - float(((observed - predicted) ** 2).mean() / observed.var(ddof=0))


def bmep(path: Path) -> dict[str, cogfit.Fit]:
    """Fit the times in three ways, and print what each predicts beside Fitts's regression."""
    model = cogfit.catalog.mouse_pointing(unit="px", scale=1280)
    model = model.with_priors(intercept=dist.Uniform(50, 800), slope=dist.Uniform(0, 600))
    columns = {"A(pixels)": "distance", "W(pixels)": "width", "MT(ms)": "time", "session": "participant"}
    people = pd.read_csv(path)[list(columns)].rename(columns=columns)
    recordings = people.groupby(["distance", "width", "participant"])["time"].mean().groupby(["distance", "width"])
    means = recordings.agg(time_mean="mean", time_mean_se="sem")
    fits = {
        "each": cogfit.fit(model, people, verbose=False),
        "pooled": cogfit.fit(model, people, pool=True, verbose=False),
        "means": cogfit.fit(model, means.reset_index(), verbose=False),
    }
    designs = pd.concat([means.index.to_frame(index=False)] * 2000)
    for name, fit in fits.items():
        estimates = pd.DataFrame({key: np.atleast_1d(it) for key, it in fit.estimate.items()})
        rows: list[Any] = estimates.to_dict("records")
        simulated = pd.concat([model.simulate(row, designs=designs, seed=seed) for seed, row in enumerate(rows)])
        means[name] = simulated.groupby(["distance", "width"])["time"].mean()
        print(name, estimates.mean().round(3).to_dict(), *fit.warnings, sep="\n  ")
    difficulty = np.log2(means.eval("distance / width") + 1)
    line = stats.linregress(difficulty, means["time_mean"])
    means["Fitts"] = line.intercept + line.slope * difficulty
    print(means.round(), f"Fitts: {line.intercept:.1f} + {line.slope:.1f} ID", sep="\n")
    print("R²:", {name: round(explained(means["time_mean"], means[name]), 3) for name in (*fits, "Fitts")})
    return fits


def schuetz(path: Path) -> cogfit.Fit:
    """Fit the selection times, and print the saccade counts that they predict."""
    model, people = cogfit.catalog.gaze_pointing(unit="deg"), pd.read_csv(path)
    times = people["selection_time_ms"] - HOLDS
    table = pd.DataFrame({"distance": "5|10", "width": people["width_deg"], "n": 100, "time_mean": times})
    fit = cogfit.fit(model, table, verbose=False)
    print(fit, fit.predictions().round(2).to_string(), people[["width_deg", "saccades_per_trial"]], sep="\n")
    return fit


def main() -> None:
    """Print one part."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=["specialists", "behaviour", "distances", "real"])
    parser.add_argument("data", type=Path, nargs="?", help="for `real`, the folder of the two data files")
    given = parser.parse_args()
    warnings.simplefilter("ignore", cogfit.CogfitWarning)
    if given.part == "real":
        for name, fit in bmep(given.data / "bmep_1d_trials.csv").items():
            fit.report(f"bmep-{name}.html")
        schuetz(given.data / "schuetz2019_gaze_digitised.csv").report("schuetz.html")
    elif given.part == "specialists":
        specialists()
    elif given.part == "distances":
        distances()
    else:
        behaviour()


if __name__ == "__main__":
    main()
