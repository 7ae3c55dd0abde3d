"""One simulated person's default posterior, fitted alone and among others."""

import argparse
import warnings

import numpy as np

import cogfit
from baselines.benchmarks.calibration.scoring import FORMS, QUIET, draws_of, people_of, posed


def main() -> None:
    """Print how far the last person's means and SDs move, for each size of study."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("problem")
    parser.add_argument("--form", choices=FORMS, default="compiled")
    parser.add_argument("--people", type=int, nargs="+", default=[11, 41, 500])
    given = parser.parse_args()
    warnings.simplefilter("ignore", cogfit.CogfitWarning)
    model, everyone = posed(given.problem, given.form), people_of(given.problem, range(max(given.people)), 0)

    def last_among(count: int) -> np.ndarray:
        table = everyone[everyone["participant"].isin(everyone["participant"].unique()[-count:])]
        return draws_of(cogfit.fit(model, table, **QUIET), model.priors)[:, -1]

    alone = last_among(1)
    for count in given.people:
        draws = last_among(count)
        shift = (abs(draws.mean(axis=0) - alone.mean(axis=0)) / alone.std(axis=0)).max()
        low, high = np.quantile(draws.std(axis=0) / alone.std(axis=0), [0, 1])
        print(f"Among {count}: means within {shift:.2f} SD, SDs {low:.2f} to {high:.2f} times as large", flush=True)


if __name__ == "__main__":
    main()
