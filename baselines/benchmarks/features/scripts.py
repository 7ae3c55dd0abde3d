"""The Python and server jobs, each as a user's script would do it. Run one as `python scripts.py NAME SIZE`.

This file imports nothing else from `baselines`, so that it also runs against an earlier release.
"""

import subprocess
import sys
import warnings
from typing import Any

import numpy as np
import pandas as pd

import cogfit

QUIET: Any = {"checkpoint": False, "verbose": False}


def _forgetting(rng: np.random.Generator, params: Any, designs: Any) -> dict[str, np.ndarray]:
    chance = params["a"] * (designs["lag"] + 1) ** -params["b"]
    return {"recalled": rng.random(len(chance)) < chance}


def _fit(method: Any, trials: int = 200, people: int | None = None, name: str = "retention") -> cogfit.Fit:
    model = cogfit.catalog.MODELS[name]()
    return cogfit.fit(model, model.simulate(trials=trials, participants=people), method, **QUIET)


def _session(method: Any, trials: int) -> None:
    policy = cogfit.train(cogfit.catalog.rasch(), method, trials=trials, **QUIET)
    experiment, rng = cogfit.Experiment(policy, "log.jsonl", seed=0), np.random.default_rng(0)
    while not experiment.done:
        experiment.tell({"correct": rng.logistic(1) > experiment.ask()["difficulty"]})


def exact_trials(size: int) -> None:
    _fit(cogfit.Exact(), size)


def exact_people(size: int) -> None:
    _fit(cogfit.Exact(), people=size)


def latents(size: int) -> None:
    fit = _fit(None, size, name="bandit")
    fit.latents()
    fit.methods()


def one_of(size: int) -> None:
    model = cogfit.one_of({form: cogfit.catalog.retention(form=form) for form in ("power", "exponential")})
    cogfit.fit(model, model.simulate(trials=200, participants=size), **QUIET).probabilities()


def group(size: int) -> None:
    _fit(cogfit.Group(), trials=100, people=size)


def table(size: int) -> None:
    lags = np.linspace(1, 60, size)
    rows = pd.DataFrame({"lag": lags, "recalled_mean": 0.9 * (lags + 1) ** -0.4, "recalled_mean_se": 0.04})
    cogfit.fit(cogfit.catalog.retention(), rows, **QUIET)


def black_box(size: int) -> None:
    like = cogfit.catalog.retention()
    model = cogfit.BlackBox(
        _forgetting, priors=dict(like.priors), designs=like.designs, outcomes=like.outcomes, independent_trials=True
    )
    cogfit.fit(model, model.simulate(trials=size), **QUIET)


def bolfi(size: int) -> None:
    _fit(cogfit.Bolfi(size))


def smc_abc(size: int) -> None:
    _fit(cogfit.SmcAbc(size))


def amortised(size: int) -> None:
    _fit(cogfit.Amortised(budget=5000), trials=100, people=size)


def pretrained(size: int) -> None:
    _fit(None, trials=10, people=size, name="gaze-pointing")


def greedy(size: int) -> None:
    _session(cogfit.Greedy(), size)


def analyst(size: int) -> None:
    _session(cogfit.Analyst(budget=size), 10)


def dad(size: int) -> None:
    cogfit.train(cogfit.catalog.rasch(), cogfit.Dad(budget=size), trials=10, **QUIET)


def compare(size: int) -> None:
    contestants: Any = {"greedy": cogfit.Greedy(), "random": cogfit.Random()}
    cogfit.compare(cogfit.catalog.rasch(), contestants, trials=10, participants=size, **QUIET)


def item_bank(size: int) -> None:
    rng = np.random.default_rng(0)
    right = rng.logistic(rng.normal(size=(size, 1)), size=(size, 30)) > np.linspace(-3, 3, 30)
    cogfit.calibrate(pd.DataFrame(right).add_prefix("q"))


def server(size: int) -> None:
    """Simulated people take a ten-item test, one after another, on loopback."""
    import socket

    from cogfit.live.client import Session

    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = f"serve ../rasch.cogfit --data-dir study --port {port} --enrolments-a-minute 100000 --show-estimates"
    rng = np.random.default_rng(0)
    with subprocess.Popen([sys.executable, "-m", "cogfit", *command.split()], stdout=subprocess.PIPE) as process:
        try:
            assert process.stdout and process.stdout.readline()
            for person in range(size):
                session = Session(f"http://127.0.0.1:{port}", f"p{person}")
                while not session.done:
                    assert session.design
                    session.tell({"correct": bool(rng.logistic() > session.design["difficulty"])})
                session.estimate()
        finally:
            process.terminate()


if __name__ == "__main__":
    warnings.simplefilter("ignore", cogfit.CogfitWarning)
    globals()[sys.argv[1]](int(sys.argv[2]))
