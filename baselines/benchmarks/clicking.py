"""`catalog.clicking()` on real recordings and on scripted people, and the buttons that it recommends."""

import argparse
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import special, stats

import cogfit
from cogfit.live.debrief import DISTANCE, HIT_RATE, WIDTHS

BARS = cogfit.catalog.clicking("bar")


def recordings(path: Path) -> pd.DataFrame:
    """Return the BMEP trials. Their targets are bars on either side of the screen's middle, taken in turn."""
    raw = pd.read_csv(path).rename(columns=lambda name: name.split("(")[0])
    middle = raw.groupby(["session", "IDTest"])["XTarget"].transform(lambda places: (places.min() + places.max()) / 2)
    along = (raw["X"] - raw["XTarget"]) * np.sign(raw["XTarget"] - middle)
    columns = {"participant": raw["session"], "distance": raw["A"], "width": raw["W"], "time": raw["MT"]}
    return pd.DataFrame(columns | {"along": along})


def on_the_disc(rng: np.random.Generator, distance: float, width: float) -> np.ndarray:
    """Return a point anywhere inside the target."""
    angle = rng.uniform(0, 2 * np.pi)
    return width / 2 * np.sqrt(rng.random()) * np.array([np.cos(angle), np.sin(angle)])


def until_inside(rng: np.random.Generator, distance: float, width: float) -> np.ndarray:
    """Return the first of some normal points that is inside the target."""
    points = rng.normal(0, width / 4, (50, 2))
    return points[np.argmax(np.hypot(*points.T) < width / 2)]


Scatter = Callable[[np.random.Generator, float, float], np.ndarray]
SCATTERS: dict[str, Scatter] = {
    "SD of width / 4.133": lambda rng, distance, width: rng.normal(0, width / 4.133, 2),
    "SD of width / 8": lambda rng, distance, width: rng.normal(0, width / 8, 2),
    "uniform on the target": on_the_disc,
    "normal, cut at the edge": until_inside,
    "long tails": lambda rng, distance, width: rng.standard_t(3, 2) * width / 7,
    "oval, and short": lambda rng, distance, width: rng.normal([-0.1 * width, 0], [width / 5, width / 8]),
    "3 px and width / 10": lambda rng, distance, width: rng.normal(0, np.hypot(3, width / 10), 2),
    "1% of distance and width / 6": lambda rng, distance, width: rng.normal(0, np.hypot(distance / 100, width / 6), 2),
}
RANDOM_PLACES: dict[str, Scatter] = {
    "anywhere in the window": lambda rng, distance, width: rng.uniform([-600, -400], [600, 400]) - [distance, 0],
    "within 150 px": lambda rng, distance, width: rng.uniform(-150, 150, 2),
    "on the target, at random times": on_the_disc,
}


def scripted_session(policy: cogfit.Policy, scatter: Scatter, obeys_fitts: bool, seed: int) -> pd.DataFrame:
    """Return the trials of a scripted person, whose times follow Fitts's law with a rare pause, or are random."""
    rng, experiment = np.random.default_rng(seed), cogfit.Experiment(policy, seed=seed)
    intercept, slope, noise = rng.uniform([150, 80, 0.05], [500, 220, 0.25])
    while not experiment.done:
        distance, width = experiment.ask().values()
        time = (intercept + slope * np.log2(distance / width + 1)) * rng.lognormal(0, noise)
        time = time + (rng.random() < 0.02) * rng.uniform(500, 2500) if obeys_fitts else rng.uniform(100, 3000)
        along, across = scatter(rng, distance, width)
        experiment.tell({"time": time, "along": along, "across": across})
    return experiment.table()


def fitted(sessions: list[pd.DataFrame], model: cogfit.Model) -> cogfit.Fit:
    """Return each session's exact posterior, as the pointing page finds it."""
    table = pd.concat([session.assign(participant=number) for number, session in enumerate(sessions)])
    return cogfit.fit(model, table, verbose=False, checkpoint=False)


def flagged(fit: cogfit.Fit) -> set[int]:
    """Return the people who have a misfit."""
    return set(fit.diagnostics().query("code == 'misfit'")["participant"].dropna())


def scripted(people: int) -> None:
    """Print how many scripted people of each kind are flagged after the Analyst's ten trials."""
    policy = cogfit.load("analyst", cogfit.catalog.clicking())
    for group, (kinds, obeys_fitts) in enumerate([(SCATTERS, True), (RANDOM_PLACES, False)]):
        for number, (kind, scatter) in enumerate(kinds.items()):
            first = 10_000 * (100 * group + number)
            sessions = [scripted_session(policy, scatter, obeys_fitts, first + seed) for seed in range(people)]
            count = len(flagged(fitted(sessions, policy.model)))
            print(f"{'Fitts' if obeys_fitts else 'random'}, {kind}: {count} of {people} flagged", flush=True)


def real(path: Path) -> None:
    """Print the estimates and misfits of the recordings."""
    fit = cogfit.fit(cogfit.catalog.clicking(), recordings(path), verbose=False, checkpoint=False)
    print(pd.DataFrame(fit.estimate).describe().round(3), *fit.warnings, sep="\n")
    print(f"{len(flagged(fit))} of 17 recordings flagged")


def replayed(policy: cogfit.Policy, pool: pd.DataFrame, seed: int) -> pd.DataFrame:
    """Return the session that answers each request with an unused trial of the nearest condition.

    The recordings have no place across the movement, so the Analyst is given that of another trial along it.
    """
    rng, experiment = np.random.default_rng(seed), cogfit.Experiment(policy, seed=seed)
    pool = pool.sample(frac=1, random_state=rng)
    rows: list[Any] = []
    while not experiment.done:
        asked = pd.Series(experiment.ask())
        row = (np.log(pool[asked.index] / asked) ** 2).sum(axis=1).drop(rows).idxmin()
        trial, rows = pool.loc[row], [*rows, row]
        across = rng.choice([-1, 1]) * rng.choice(pool["along"][pool["width"] == trial["width"]])
        outcome = {"time": float(trial["time"]), "along": float(trial["along"]), "across": float(across)}
        experiment.tell(outcome, design={name: float(trial[name]) for name in asked.index})
    return pool.loc[rows]


def held_out_error(session: pd.DataFrame, held_out: pd.DataFrame, prior: dict[str, np.ndarray]) -> float:
    """Return the mean squared error of the log times that a session's posterior predicts, by importance sampling."""
    own = cogfit.read(BARS, session).datasets[0]
    weights = special.softmax(BARS.score(prior, own.schedule, own.outcomes).sum(axis=1))
    rows = np.random.default_rng(0).choice(len(weights), 256, p=weights)
    draws = {name: values[rows] for name, values in prior.items()}
    predicted = np.log(BARS.run(draws, BARS.schedule(held_out), 0, np.arange(256))["time"]).mean(axis=0)
    by_condition = pd.Series(predicted, held_out.index).groupby([held_out["distance"], held_out["width"]])
    return float(((np.log(held_out["time"]) - by_condition.transform("mean")) ** 2).mean())


def replay(path: Path, splits: int) -> None:
    """Print the error on a third of each recording, after ten of its other trials."""
    policy = cogfit.load("analyst", cogfit.catalog.clicking())
    prior, rows = BARS.priors.sample(np.random.default_rng(0), 40_000), []
    for person, (_, trials) in enumerate(recordings(path).groupby("participant"), 1):
        for split in range(splits):
            seed = 1000 * person + split
            held_out = trials.groupby(["distance", "width"]).sample(5, random_state=seed)
            pool = trials.drop(held_out.index)
            sessions = {"analyst": replayed(policy, pool, seed), "random": pool.sample(10, random_state=seed)}
            rows.append({"person": person} | {n: held_out_error(it, held_out, prior) for n, it in sessions.items()})
    errors = pd.DataFrame(rows).groupby("person").mean()
    gain = errors["random"] - errors["analyst"]
    print(f"RMSE of log time: {np.sqrt(errors.mean()).round(4).to_dict()}")
    print(
        f"The Analyst's MSE is lower by {gain.mean():.5f} ± {stats.sem(gain):.5f}, and in {int((gain > 0).sum())} of 17"
    )


def buttons(people: int) -> None:
    """Print how often simulated people from the prior hit the button that ten of the Analyst's trials recommend."""
    policy = cogfit.load("analyst", cogfit.catalog.clicking())
    model, sessions = policy.model, []
    truths = pd.DataFrame(model.priors.sample(np.random.default_rng(0), people)).to_dict("records")
    for number, truth in enumerate(truths):
        experiment = cogfit.Experiment(policy, seed=number)
        while not experiment.done:
            design = pd.DataFrame([experiment.ask()])
            trial = model.simulate(truth, designs=design, seed=100 * number + experiment.trials)
            experiment.tell(trial[list(model.outcomes)].iloc[0].to_dict())
        sessions.append(experiment.table())
    candidates = {"distance": DISTANCE, "width": WIDTHS}
    best = fitted(sessions, model).best_design(
        candidates, minimise="width", at_least={"hit": HIT_RATE}, simulations=256 * 64
    )
    rates: list[Any] = []
    covered: list[bool] = []
    for truth, row in zip(truths, best.to_dict("records"), strict=True):
        clicks = model.simulate(truth, designs=pd.DataFrame(candidates | {"width": np.repeat(WIDTHS, 2000)}))
        hits = (np.hypot(clicks["along"], clicks["across"]) < clicks["width"] / 2).groupby(clicks["width"]).mean()
        rates.append(hits.get(row["width"], np.nan))
        covered.append(row["width_low"] <= min(hits.index[hits >= HIT_RATE], default=np.inf) <= row["width_high"])
    rate = pd.Series(rates)
    print(
        f"{int(rate.count())} of {people} get a button, and hit it on "
        f"{rate.mean():.2%} ± {stats.sem(rate.dropna()):.2%} of clicks"
    )
    print("Their own rates' quantiles:", rate.quantile([0.1, 0.5, 0.9]).round(3).to_dict())
    print(f"The 90% interval holds the true smallest button for {np.mean(covered):.0%}")


def main() -> None:
    """Print one part."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=["real", "replay", "scripted", "buttons"])
    parser.add_argument("data", type=Path, nargs="?", help="for `real` and `replay`, bmep_1d_trials.csv")
    parser.add_argument("--count", type=int, help="people of each kind, or splits of each recording")
    given = parser.parse_args()
    warnings.simplefilter("ignore", cogfit.CogfitWarning)
    if given.part == "real":
        real(given.data)
    elif given.part == "replay":
        replay(given.data, given.count or 6)
    elif given.part == "scripted":
        scripted(given.count or 10)
    else:
        buttons(given.count or 60)


if __name__ == "__main__":
    main()
