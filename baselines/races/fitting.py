"""The races of fitting methods. Imports are off the clock for both sides, and compilation is on it."""

import json
import signal
import time
from collections.abc import Callable
from functools import cache, partial
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

import cogfit
from baselines.benchmarks import grid, sbibm, sbibm_tasks
from baselines.diffusion import diffusion
from baselines.peer import OWN_SECONDS, Peer
from baselines.races.record import LIMIT, Race, Result, forget_compiled_code

Case = tuple[Any, pd.DataFrame, Callable[[cogfit.Fit], float]]
"""A model, data, and a fit's score."""
DRAWS = 2000
MOONS = {"x": -0.6396706, "y": 0.16234657}
MOONS_CAVEAT = "sbi has its default flow, which is not its best, and trains once where `Amortised` works in rounds."


def races(quick: bool, folder: Path) -> list[Race]:
    """The three races. Reference posteriors are kept in `folder`."""
    calls, draws, simulations = (40, 100, 1000) if quick else (200, DRAWS, 10_000)

    def race(case: Callable[[int], Case], cases: int, maker: tuple[Any, ...], ours: Any, **about: Any) -> Race:
        job = partial(_fits, case, 1 if quick else cases)
        theirs, mine = partial(job, partial(_peer, *maker)), partial(job, partial(_same, ours))
        return Race(**about, kind="fit", theirs=theirs, ours={type(ours).__name__: [mine]})

    return [
        race(
            partial(_diffusion, folder, 20_000 if quick else 200_000),
            3,
            ("elfi_bolfi", "ElfiBolfi", calls, draws),
            cogfit.Bolfi(calls),
            name="diffusion",
            peer="ELFI",
            work=f"diffusion model, {calls} calls and {draws:,} draws",
            measure="distance to the reference, in its SDs",
        ),
        race(
            _grid,
            5,
            ("skopt_minimize", "GpMinimize", calls, "likelihood"),
            cogfit.Bolfi(calls, "likelihood"),
            name="grid",
            peer="scikit-optimize",
            work=f"grid world, Algorithm 1 with {calls} calls",
            measure="L2 error",
        ),
        race(
            _moons,
            2,
            ("sbi_npe", "SbiNpe", simulations),
            cogfit.Amortised(simulations),
            name="moons",
            peer="sbi",
            work=f"two moons, {simulations:,} simulations",
            measure="two-sample score",
            caveat=MOONS_CAVEAT,
        ),
    ]


def _peer(module: str, name: str, *settings: Any) -> Peer:
    return getattr(import_module(f"baselines.{module}"), name)(*settings)


def _same(method: Any) -> Any:
    return method


class _Stopped(BaseException):
    """Not an `Exception`, which a library might catch."""


def _stop(*_: Any) -> None:
    raise _Stopped


def _fits(case: Callable[[int], Case], count: int, make: Callable[[], Any]) -> list[Result]:
    """Each case in turn, until a peer's time is up. cogfit then repeats the first. Scoring waits until the end."""
    method, fit, left = make(), cogfit.fit, LIMIT
    peer, done = isinstance(method, Peer), []
    signal.signal(signal.SIGALRM, _stop)
    cases = [(index, *case(index)) for index in [*range(count), *([] if peer else [0])]]
    forget_compiled_code()
    for place, (index, model, data, score) in enumerate(cases):
        started = time.perf_counter()
        try:
            signal.setitimer(signal.ITIMER_REAL, max(left, 0.001) * peer)
            found = fit(model, data, method, seed=index, workers=1, checkpoint=False, verbose=False)
            signal.setitimer(signal.ITIMER_REAL, 0)
        except _Stopped:
            break
        seconds = time.perf_counter() - started
        left -= seconds
        if peer:
            seconds = json.loads(found.tree.attrs["diagnostics"])[0][OWN_SECONDS]
        done.append((index, seconds, partial(score, found), place == count))
    results = [Result(index, seconds, float(score()), warm) for index, seconds, score, warm in done]
    return results or [Result(0, LIMIT, np.nan)]


def _draws(fit: cogfit.Fit) -> np.ndarray:
    posterior = fit.tree["posterior"].dataset
    count = posterior.sizes["chain"] * posterior.sizes["draw"]
    return np.hstack([values.to_numpy().reshape(count, -1) for values in posterior.values()])


def _diffusion(folder: Path, budget: int, index: int) -> Case:
    """The score is each parameter's Wasserstein distance from a long `SmcAbc` run on the same summaries, averaged."""
    data, path = diffusion().simulate(trials=100, seed=1000 + index), folder / f"reference-{budget}-{index}.npy"

    def score(fit: cogfit.Fit) -> float:
        if not path.exists():
            long = cogfit.fit(diffusion(), data, cogfit.SmcAbc(budget), workers=1, checkpoint=False, verbose=False)
            np.save(path, _draws(long))
        pairs = zip(_draws(fit).T, np.load(path).T, strict=True)
        return float(np.mean([stats.wasserstein_distance(ours, known) / known.std() for ours, known in pairs]))

    return diffusion(), data, score


def _grid(layout: int) -> Case:
    truth = np.array(grid.TRUTHS[3])
    data = cogfit.catalog.grid_world(9, 3, layout).simulate({"weights": truth}, trials=grid.PATHS, seed=layout)
    return (
        cogfit.catalog.grid_world(9, 3, layout),
        data,
        lambda it: float(np.linalg.norm(it.estimate["weights"] - truth)),
    )


def _moons(seed: int) -> Case:
    def score(fit: cogfit.Fit) -> float:
        return sbibm.two_sample_score(_draws(fit)[:DRAWS], moons_posterior()[:DRAWS])

    # The summaries are for sbi: those of one trial are its two outcomes.
    return sbibm_tasks.model_of(sbibm_tasks.two_moons, summaries=["mean"]), pd.DataFrame([MOONS]), score


@cache
def moons_posterior() -> np.ndarray:
    """Exact draws. Given the simulator's noise, the observation fixes the parameters up to a reflection."""
    rng, count = np.random.default_rng(0), 5 * DRAWS
    angle, radius = rng.uniform(-np.pi / 2, np.pi / 2, count), rng.normal(0.1, 0.01, count)
    reach, across = radius * np.cos(angle) + 0.25 - MOONS["x"], MOONS["y"] - radius * np.sin(angle)
    along = reach * rng.choice([-1, 1], count)
    draws = np.column_stack([along - across, along + across]) / 2**0.5
    return draws[(reach >= 0) & (abs(draws) <= 1).all(axis=1)]
