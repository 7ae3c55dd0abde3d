"""The grid world: recovery over 30 layouts, the likelihood's speed, and a large board."""

import sys
import time
import timeit
import warnings

import numpy as np
import pandas as pd
from scipy import special, stats

import cogfit

TRUTHS = {2: [-0.33, -0.67], 3: [-0.25, -0.5, -0.75]}
LAYOUTS, PATHS = 30, 1000


def recovery(methods: dict[str, cogfit.FittingMethod], size: int, features: int, layouts: int) -> None:
    """Print each method's mean L2 error with its standard error, and how often its 90% intervals hold the truth."""
    rows, truth = [], np.array(TRUTHS[features])
    for layout in range(layouts):
        model = cogfit.catalog.grid_world(size, features, layout)
        data = model.simulate({"weights": truth}, trials=PATHS, seed=layout)
        for name, method in methods.items():
            started = time.perf_counter()
            found = cogfit.fit(model, data, method, seed=layout, verbose=False).summary()
            covered = ((found["5%"] <= truth) & (truth <= found["95%"])).mean()
            rows.append((name, np.linalg.norm(found["estimate"] - truth), covered, time.perf_counter() - started))
    table = pd.DataFrame(rows, columns=["method", "error", "covered", "seconds"]).groupby("method", sort=False)
    print(f"\n{size} x {size}, {features} features; always answering -0.5 gives {np.linalg.norm(truth + 0.5):.3f}")
    print(table.agg({"error": ["mean", "sem"], "covered": "mean", "seconds": ["median", "max"]}).round(3), flush=True)


def quadrature() -> None:
    """Print the error of the posterior mean with no sampler, on the same data."""
    cells, errors = -(np.indices((100, 100)).reshape(2, -1).T + 0.5) / 100, []
    for layout in range(LAYOUTS):
        model = cogfit.catalog.grid_world(layout=layout)
        data = cogfit.read(model, model.simulate({"weights": TRUTHS[2]}, trials=PATHS, seed=layout)).datasets[0]
        weights = special.softmax(model.score({"weights": cells}, data.schedule, data.outcomes).sum(axis=1))
        errors.append(np.linalg.norm(weights @ cells - TRUTHS[2]))
    print(f"By quadrature, 2 features: {np.mean(errors):.3f}, standard error {stats.sem(errors):.3f}")


def likelihood_speed() -> None:
    """Print the time of one evaluation, value iteration included."""
    model = cogfit.catalog.grid_world()
    data = cogfit.read(model, model.simulate({"weights": TRUTHS[2]}, trials=PATHS)).datasets[0]
    draws = iter(model.priors.sample(np.random.default_rng(0), 200)["weights"])
    seconds = timeit.repeat(
        lambda: model.score({"weights": next(draws)[None]}, data.schedule, data.outcomes), number=1, repeat=200
    )
    print(f"One likelihood at 9 x 9: median {1000 * np.median(seconds):.2f} ms", flush=True)


def main() -> None:
    """The two algorithms get the paper's 200 evaluations for each feature, and the rest their defaults."""
    warnings.simplefilter("ignore", cogfit.CogfitWarning)
    if "--quadrature" in sys.argv:
        quadrature()
    elif "--speed" in sys.argv:
        likelihood_speed()
        for features in TRUTHS:
            recovery({"Exact": cogfit.Exact(), "Bolfi": cogfit.Bolfi()}, 31, features, 2)
    else:
        for features in TRUTHS:
            paper = {
                "Algorithm 1": cogfit.Bolfi(200 * features, "likelihood"),
                "Algorithm 2": cogfit.Bolfi(200 * features, "discrepancy"),
            }
            recovery({"Exact": cogfit.Exact(), "Bolfi": cogfit.Bolfi(), **paper}, 9, features, LAYOUTS)


if __name__ == "__main__":
    main()
