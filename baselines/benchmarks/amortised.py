"""`Amortised` on the diffusion model, from its simulator alone, against the exact posterior.

With a file's name as its argument, it keeps the estimator there, or uses the one that is there.
"""

import sys
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd

import cogfit


def study(model: cogfit.Model, people: int, seed: int, trials: tuple[int, int] = (50, 500)) -> pd.DataFrame:
    """People from the prior, with uneven numbers of trials."""
    rng = np.random.default_rng(seed)
    counts, params = rng.integers(trials[0], trials[1] + 1, people), model.priors.sample(rng, people)
    codes = model.run(params, model.schedule(model.random_designs(trials[1])), seed, np.arange(people))
    done = np.arange(trials[1]) < counts[:, None]
    responses = np.array(["lower", "upper", "timeout"])[codes["response"][done]]
    return pd.DataFrame({"participant": np.nonzero(done)[0], "response": responses, "rt": codes["rt"][done]})


def simulator_alone() -> cogfit.Model:
    model = cogfit.catalog.diffusion()
    return cogfit.Model(
        model.simulator, priors=model.priors, outcomes=model.outcomes, units=model.units, name=model.name
    )


def against_exact(fit: cogfit.Fit, exact: cogfit.Fit) -> pd.DataFrame | pd.Series:
    found, known = fit.summary(), exact.summary()
    table = pd.DataFrame(
        {"error": abs(found["mean"] - known["mean"]) / known["sd"], "width": found["sd"] / known["sd"]}
    )
    return table.groupby("parameter", sort=False).quantile(np.array([0.5, 0.1, 0.9])).unstack().round(2)


def main(path: Path | None) -> None:
    model = simulator_alone()
    if path and path.exists():
        estimator = cogfit.load(path, model)
    else:
        estimator = cogfit.amortise(model, trials=(50, 500), seconds=300, checkpoint=False)
        if path:
            estimator.save(path)
    print(f"Trained in {estimator.training.seconds:.0f} s. {estimator.training.verdict}")
    people, many = study(model, 100, 1), study(model, 500, 2)
    fit = cogfit.fit(model, people, estimator, verbose=False)
    for _ in range(3):
        started = time.monotonic()
        cogfit.fit(model, many, estimator, verbose=False)
        print(f"500 people: {time.monotonic() - started:.1f} s")
    started = time.monotonic()
    exact = cogfit.fit(cogfit.catalog.diffusion(), people, cogfit.Exact(), verbose=False, checkpoint=False)
    print(f"Exact, 100 people: {time.monotonic() - started:.0f} s\n{against_exact(fit, exact)}")


if __name__ == "__main__":
    warnings.simplefilter("ignore", cogfit.CogfitWarning)
    main(Path(sys.argv[1]) if sys.argv[1:] else None)
