"""`Bolfi(budget=200)` on the black-box diffusion model, against a long `SmcAbc` run on the same summaries."""

import time
import warnings

import pandas as pd

import cogfit
from baselines.diffusion import diffusion

DATA_SETS, TRIALS, REFERENCE_BUDGET = 10, 100, 200_000


def main() -> None:
    """Print each method's posterior SD and error of the mean, in reference SDs."""
    warnings.simplefilter("ignore", cogfit.CogfitWarning)
    methods: dict[str, cogfit.FittingMethod] = {
        "Bolfi": cogfit.Bolfi(),
        "Algorithm 2": cogfit.Bolfi(surrogate="discrepancy"),
    }
    rows = []
    for seed in range(DATA_SETS):
        data = diffusion().simulate(trials=TRIALS, seed=1000 + seed)
        reference = cogfit.fit(diffusion(), data, cogfit.SmcAbc(REFERENCE_BUDGET), workers=1, verbose=False).summary()
        for name, method in methods.items():
            started = time.perf_counter()
            found = cogfit.fit(diffusion(), data, method, verbose=False).summary()
            scores = {
                "sd": found["sd"] / reference["sd"],
                "error": (found["mean"] - reference["mean"]).abs() / reference["sd"],
            }
            rows.append(pd.DataFrame(scores).assign(method=name, seconds=time.perf_counter() - started))
    table = pd.concat(rows).groupby(["method", "parameter"], sort=False)
    print(
        table.agg({"sd": ["median", "min", "max"], "error": ["median", "max"], "seconds": ["median", "max"]}).round(2)
    )


if __name__ == "__main__":
    main()
