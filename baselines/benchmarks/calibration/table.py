"""The calibration table, from a file that `python -m baselines.benchmarks.calibration --out FILE` wrote.

A person's parameters err together, so each person is one case. Every problem has the same weight. A problem has too few
people to show its own noise, so that comes from the spread between people within all the problems of its row.
"""

import argparse
import json

import numpy as np
import pandas as pd

from baselines.benchmarks.calibration.unseen import UNSEEN


def people_in(path: str) -> pd.DataFrame:
    """Return a row for each person of each run. A later run of the same people replaces an earlier one."""
    rows = []
    with open(path) as file:
        for run in map(json.loads, file):
            about = {name: run[name] for name in ("asked", "form", "problem")} | {"unseen": run["problem"] in UNSEEN}
            for person, held in enumerate(run["held"]):
                found = {"person": run.get("first", 0) + person, "held": np.nanmean(held)}
                if "mass" in run:
                    found |= {"mass": np.nanmean(run["mass"][person]), "widths": run["width"][person]}
                rows.append(about | found)
    return pd.DataFrame(rows).drop_duplicates(["asked", "form", "problem", "person"], keep="last")


def coverage(people: pd.DataFrame, score: str) -> tuple[str, str]:
    """Return the mean over problems with its standard error, and the problem that is most standard errors under 90%."""
    if score not in people or (people := people.dropna(subset=score)).empty:
        return "", ""
    each = people.groupby("problem")[score].agg(["mean", "size"])
    residuals, free = people[score] - people["problem"].map(each["mean"]), len(people) - len(each)
    spread = np.sqrt((residuals**2).sum() / free) if free >= len(each) / 2 else people[score].std()
    if not spread > 0:
        return f"{each['mean'].mean():.1%}", ""
    errors = spread / np.sqrt(each["size"])
    worst = ((each["mean"] - 0.9) / errors).idxmin()
    overall = f"{each['mean'].mean():.1%} ± {100 * np.sqrt((errors**2).sum()) / len(each):.1f}"
    return overall, f"{worst}, {each['mean'][worst]:.0%} ± {100 * errors[worst]:.0f}"


def row(people: pd.DataFrame) -> dict[str, object]:
    """Return the figures for one method, form and set of problems."""
    (held, lowest_held), (mass, lowest_mass) = coverage(people, "held"), coverage(people, "mass")
    found = {"problems": people["problem"].nunique(), "people": len(people), "held": held, "mass": mass}
    found["lowest"] = lowest_mass or lowest_held
    if mass:
        widths = people.dropna(subset="mass").groupby("problem")["widths"].agg(lambda it: np.nanmedian([*it]))
        found["width"] = f"{widths.median():.2f}, {widths.max():.2f} ({widths.idxmax()})"
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file")
    groups = people_in(parser.parse_args().file).groupby(["asked", "form", "unseen"])
    print(pd.DataFrame({name: row(people) for name, people in groups}).T.fillna("").to_string())


if __name__ == "__main__":
    main()
