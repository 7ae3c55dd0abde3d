"""Fitting one problem's simulated people, and comparing the result with the truth and the exact posterior."""

import time
from functools import cache
from pathlib import Path
from typing import Any

import jax
import numpy as np
import pandas as pd

import cogfit
from baselines.benchmarks.calibration.problems import PROBLEMS
from baselines.benchmarks.calibration.unseen import UNSEEN
from cogfit.inference.practice.people import BLACK_BOX_BUDGET
from cogfit.model.batching import ONE_THREAD, compiled
from cogfit.model.members import in_use
from cogfit.model.priors import Priors
from cogfit.model.schedule import Schedule
from cogfit.storage.checkpoint import fingerprint

EVERY_PROBLEM = PROBLEMS | UNSEEN
METHODS: dict[str, Any] = {
    "default": lambda: None,
    "snl": cogfit.Snl,
    "bolfi": cogfit.Bolfi,
    "smc-abc": cogfit.SmcAbc,
    "amortised": cogfit.Amortised,
    "amortised-budget": lambda: cogfit.Amortised(BLACK_BOX_BUDGET),
}
FORMS = "likelihood", "compiled", "black-box"
QUIET: dict[str, Any] = {"verbose": False, "checkpoint": False, "workers": 1}
POOL = 100
"""So many people are simulated and the first are fitted, so that every run has the same ones."""


@cache
def posed(name: str, form: str) -> Any:
    """Return a problem's model as it is, without its likelihood, or as a black box that hides its state too."""
    if form == "likelihood":
        return EVERY_PROBLEM[name].model()
    model = posed(name, "likelihood")
    declared = model.declaration.arguments(from_data=None, method=None, policies={})
    if form == "compiled":
        return cogfit.Model(model.simulator, state=model.state, **declared)
    session = compiled(lambda seed, *given: model.run_one(jax.random.key(seed), *given), ONE_THREAD)

    def simulator(rng: np.random.Generator, params: Any, designs: Any) -> Any:
        schedule = Schedule.of({name: designs[name] for name in model.designs}, len(designs["trial"]))
        with jax.enable_x64(True):
            found = session(rng.integers(2**32), {name: np.asarray(value) for name, value in params.items()}, schedule)
        return {name: np.asarray(codes) for name, codes in found.items()}

    declared.update(allowed=None, cost=None)
    return cogfit.BlackBox(simulator, **declared)


def people_of(name: str, people: range, seed: int) -> pd.DataFrame:
    """Return the trials of simulated people from a problem's prior."""
    trials = EVERY_PROBLEM[name].trials
    table = posed(name, "likelihood").simulate(
        trials=trials, participants=max(people.stop, POOL if trials < 1000 else 8), seed=seed
    )
    return table[table["participant"].isin(table["participant"].unique()[people])]


def draws_of(fit: cogfit.Fit, priors: Priors) -> np.ndarray:
    """Return the draws, shaped (draw, participant, scalar parameter). A `one_of` has NaN for a member not chosen."""
    posterior, people = fit.tree["posterior"], fit.tree["posterior"].sizes.get("participant", 1)
    count = posterior.sizes["chain"] * posterior.sizes["draw"]
    draws = {name: np.asarray(posterior[name], float).reshape(count, people, -1) for name in priors}
    used = in_use(priors, draws)
    return np.concatenate([np.where(used.get(name, True), values, np.nan) for name, values in draws.items()], axis=-1)


def inside(draws: np.ndarray, values: np.ndarray, rng: np.random.Generator) -> float:
    """Return the share of values whose rank among the draws is in their central 90%. Ties are broken at random."""
    ordered, values = np.sort(draws[~np.isnan(draws)]), values[~np.isnan(values)]
    if len(ordered) < 100 or not len(values):
        return np.nan
    below, up_to = np.searchsorted(ordered, values, "left"), np.searchsorted(ordered, values, "right")
    return float(np.mean(abs((below + rng.random(len(values)) * (up_to - below)) / len(ordered) - 0.5) <= 0.45))


def _reference(folder: Path, name: str, seed: int) -> Path:
    """The file of a problem's exact draws. It is named for its people's data too, since a built-in model may change."""
    first = people_of(name, range(1), seed).select_dtypes("number").to_numpy(float)
    return folder / f"{name}-{fingerprint(first)}.npy"


def exact_draws(name: str, people: range, seed: int, folder: Path | None) -> np.ndarray:
    """Return the draws of `Exact`, which are kept in the `folder` for the next method."""
    file = folder and _reference(folder, name, seed)
    if file and file.exists() and (kept := np.load(file)).shape[1] >= people.stop:
        return kept[:, people]
    model = posed(name, "likelihood")
    draws = draws_of(cogfit.fit(model, people_of(name, people, seed), cogfit.Exact(), **QUIET), model.priors)
    if file and not people.start:
        np.save(file, draws)
    return draws


def measured(name: str, method: str, form: str, people: range, seed: int, exactly: bool, folder: Path | None) -> Any:
    """Return the figures, each as a list with a row for each person and a column for each parameter."""
    model, table, rng = posed(name, form), people_of(name, people, seed), np.random.default_rng(0)
    started = time.process_time()
    fit = cogfit.fit(model, table, METHODS[method](), **QUIET)
    seconds, draws = (time.process_time() - started) / len(people), draws_of(fit, model.priors)
    truth = table.groupby("participant").first().filter(like="true_").to_numpy(float)
    if (members := model.priors.get("model")) is not None:
        # A member's parameters have a true value only for those who follow it.
        owners = np.concatenate([np.full(np.prod(shape, dtype=int), it) for it, shape in model.priors.shapes.items()])
        for code, member in enumerate(members.names):
            truth[np.ix_(truth[:, owners == "model"][:, 0] != code, np.char.startswith(owners, f"{member}."))] = np.nan

    def each(reference: np.ndarray) -> np.ndarray:
        shares = [inside(draws[:, *cell], reference[:, *cell], rng) for cell in np.ndindex(truth.shape)]
        return np.reshape(shares, truth.shape)

    found = {"held": each(truth[None])}
    if fit.method == "Exact":
        if folder and not people.start:
            np.save(_reference(folder, name, seed), draws)
    elif exactly and posed(name, "likelihood").log_likelihood:
        exact = exact_draws(name, people, seed, folder)
        spread = np.nanstd(exact, axis=0)
        spread = np.where((spread > 1e-9) & (np.isfinite(exact).sum(axis=0) >= 100), spread, np.nan)
        found |= {"mass": each(exact), "width": np.nanstd(draws, axis=0) / spread}
        found |= {"error": abs(np.nanmean(draws, axis=0) - np.nanmean(exact, axis=0)) / spread}
    about = {"method": fit.method, "seconds": seconds, "simulations": fit.tree.attrs["simulations"] // len(people)}
    return {name: values.tolist() for name, values in found.items()} | about | {"codes": [*fit.diagnostics()["code"]]}
