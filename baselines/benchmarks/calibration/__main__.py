"""Fit simulated people from each problem's prior, and compare with the exact posterior.

`held` is the share of 90% intervals that hold the truth. `mass` is the exact posterior's probability of those
intervals, which has the same mean and far less noise. `width` is the median ratio of posterior SDs, and `error` the
median distance between posterior means, in exact SDs.
"""

import argparse
import json
import time
import warnings
from typing import Any

import numpy as np

import cogfit
from baselines.benchmarks.calibration.problems import PROBLEMS, Problem
from baselines.benchmarks.calibration.unseen import UNSEEN
from cogfit.model.schedule import Schedule

METHODS: dict[str, Any] = {"default": lambda: None, "snl": cogfit.Snl, "bolfi": cogfit.Bolfi, "smc-abc": cogfit.SmcAbc}
METHODS |= {"amortised": cogfit.Amortised}
QUIET: dict[str, Any] = {"verbose": False, "checkpoint": False, "workers": 1}


def posed(model: cogfit.Model, form: str) -> Any:
    """Return the model as it is, without its likelihood, or as a black box that hides its state too."""
    if form == "likelihood":
        return model
    declared = model.declaration.arguments(from_data=None, method=None, policies={})
    if form == "compiled":
        return cogfit.Model(model.simulator, state=model.state, **declared)

    def simulator(rng: np.random.Generator, params: Any, designs: Any) -> Any:
        schedule = Schedule.of({name: designs[name] for name in model.designs}, len(designs["trial"]))
        batch = {name: np.asarray(params[name])[None] for name in model.priors}
        return {name: codes[0] for name, codes in model.run(batch, schedule, 0, rng.integers(2**32, size=1)).items()}

    declared.update(allowed=None, cost=None)
    return cogfit.BlackBox(simulator, **declared)


def draws_of(fit: cogfit.Fit) -> np.ndarray:
    """Return the draws, shaped (draw, participant, scalar parameter)."""
    arrays = [values.values for values in fit.tree["posterior"].data_vars.values()]
    return np.concatenate([array.reshape(array.shape[0] * array.shape[1], array.shape[2], -1) for array in arrays], -1)


def inside(draws: np.ndarray, values: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return whether each value's rank among the draws is in their central 90%. Ties are broken at random."""
    ordered = np.sort(draws)
    below, up_to = np.searchsorted(ordered, values, "left"), np.searchsorted(ordered, values, "right")
    return abs((below + rng.random(np.shape(values)) * (up_to - below)) / len(ordered) - 0.5) <= 0.45


def measured(problem: Problem, method: str, form: str, people: int, seed: int, exactly: bool) -> dict[str, Any]:
    """Return the figures, each as a list with a row for each person and a column for each parameter."""
    model, rng = problem.model(), np.random.default_rng(0)
    data = model.simulate(trials=problem.trials, participants=people, seed=seed)
    truth = data.groupby("participant").first().filter(like="true_").to_numpy(float)
    started = time.process_time()
    fit = cogfit.fit(posed(model, form), data, METHODS[method](), **QUIET)
    seconds, draws = (time.process_time() - started) / people, draws_of(fit)
    cells = list(np.ndindex(truth.shape))
    found = {"held": np.reshape([inside(draws[:, *cell], truth[cell], rng) for cell in cells], truth.shape)}
    if model.log_likelihood and exactly:
        exact = draws_of(cogfit.fit(model, data, cogfit.Exact(), seed=1, **QUIET))
        spread = np.where(np.ptp(exact, axis=0) > 0, exact.std(axis=0), np.nan)
        masses = [inside(draws[:, *cell], exact[:, *cell], rng).mean() for cell in cells]
        found |= {"mass": np.reshape(masses, truth.shape), "width": draws.std(axis=0) / spread}
        found |= {"error": abs(draws.mean(axis=0) - exact.mean(axis=0)) / spread}
    about = {"method": fit.method, "seconds": seconds, "simulations": fit.tree.attrs["simulations"] // people}
    return {name: values.tolist() for name, values in found.items()} | about | {"codes": [*fit.diagnostics()["code"]]}


def described(found: dict[str, Any]) -> str:
    """Return one problem's figures as a line."""
    text = f"held {np.mean(found['held']):.0%} of {np.size(found['held'])}"
    if "mass" in found:
        width, error = (np.nanmedian(found[name]) for name in ("width", "error"))
        text += f", mass {np.mean(found['mass']):.1%}, width {width:.2f}, error {error:.2f}"
    cost = f"{found['simulations']:,} simulations and {found['seconds']:.1f} CPU s a person"
    return f"{text}; {cost}; warnings: {', '.join(sorted(set(found['codes']))) or 'none'}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("problems", nargs="*", default=[*PROBLEMS, *UNSEEN])
    parser.add_argument("--method", choices=METHODS, default="default")
    parser.add_argument("--form", choices=["likelihood", "compiled", "black-box"], default="compiled")
    parser.add_argument("--people", type=int, default=20)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--truth-only", action="store_true", help="spare the exact fits")
    parser.add_argument("--out", help="a file to which each problem's figures are added, as a line of JSON")
    given = parser.parse_args()
    warnings.simplefilter("ignore", cogfit.CogfitWarning)
    for name in given.problems:
        found = measured(
            (PROBLEMS | UNSEEN)[name], given.method, given.form, given.people, given.seed, not given.truth_only
        )
        print(f"{name}, {found['method']}: {described(found)}", flush=True)
        if given.out:
            with open(given.out, "a") as file:
                print(json.dumps({"problem": name, "asked": given.method, "form": given.form} | found), file=file)


if __name__ == "__main__":
    main()
