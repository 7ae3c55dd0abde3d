"""Fit simulated people from each problem's prior, and compare with the exact posterior.

`held` is the share of 90% intervals that hold the truth. `mass` is the exact posterior's probability of those
intervals, which has the same mean and far less noise. `width` is the median ratio of posterior SDs, and `error` the
median distance between posterior means, in exact SDs.
"""

import argparse
import json
import warnings
from pathlib import Path
from typing import Any

import numpy as np

import cogfit
from baselines.benchmarks.calibration.scoring import EVERY_PROBLEM, FORMS, METHODS, measured


def described(found: dict[str, Any]) -> str:
    """Return one problem's figures as a line."""
    text = f"held {np.nanmean(found['held']):.0%} of {np.isfinite(found['held']).sum()}"
    if "mass" in found:
        width, error = (np.nanmedian(found[name]) for name in ("width", "error"))
        text += f", mass {np.nanmean(found['mass']):.1%}, width {width:.2f}, error {error:.2f}"
    cost = f"{found['simulations']:,} simulations and {found['seconds']:.1f} CPU s a person"
    return f"{text}; {cost}; warnings: {', '.join(sorted(set(found['codes']))) or 'none'}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("problems", nargs="*", default=[*EVERY_PROBLEM])
    parser.add_argument("--method", choices=METHODS, nargs="+", default=["default"])
    parser.add_argument("--form", choices=FORMS, default="compiled")
    parser.add_argument("--people", type=int, default=20)
    parser.add_argument("--skip", type=int, default=0, help="how many of the first people to pass over")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--truth-only", action="store_true", help="spare the exact fits")
    parser.add_argument("--references", type=Path, help="a folder in which the exact fits are kept for the next run")
    parser.add_argument("--out", help="a file to which each problem's figures are added, as a line of JSON")
    given = parser.parse_args()
    warnings.simplefilter("ignore", cogfit.CogfitWarning)
    warnings.simplefilter("ignore", RuntimeWarning)
    if given.references:
        given.references.mkdir(parents=True, exist_ok=True)
    for name in given.problems:
        for method in given.method:
            asked = {"problem": name, "asked": method, "form": given.form, "first": given.skip}
            try:
                people = range(given.skip, given.skip + given.people)
                found = measured(name, method, given.form, people, given.seed, not given.truth_only, given.references)
            except cogfit.CogfitError as error:
                print(f"{name}, {method}: refused: {error}", flush=True)
                continue
            print(f"{name}, {found['method']}: {described(found)}", flush=True)
            if given.out:
                with open(given.out, "a") as file:
                    print(json.dumps(asked | found), file=file)


if __name__ == "__main__":
    main()
