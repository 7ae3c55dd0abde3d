"""`Outcome`: what a comparison of helpers or teammates found."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import permutations
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from cogfit.assist.population import LEVELS, Population
from cogfit.assist.scoring import Results, levels_of
from cogfit.diagnostics.diagnostic import Diagnostic, as_lines
from cogfit.errors import listed
from cogfit.evaluation.metrics import estimate
from cogfit.storage.archive import Arrays, part_of
from cogfit.storage.atomic import PathLike
from cogfit.storage.folder import replacing_results
from cogfit.storage.kinds import ASSIST_FILES, ASSIST_TABLE
from cogfit.storage.spreadsheet import write_table

COLUMNS = ["contestant", "metric", "value", "se", "condition", "partner", "versus", "towards"]


@dataclass(frozen=True, repr=False)
class Outcome:
    """The results of `cogfit.assist.compare`.

    Attributes:
        table: one row a number, with the columns contestant, metric, value, se, condition and partner. A difference
            or ratio names the other contestant in versus, and a share of a gap its two ends in versus and towards.
        curves: each training's mean return as it went.
        warnings: reasons to distrust a contestant, as sentences that have a `code`.
    """

    table: pd.DataFrame
    curves: pd.DataFrame
    warnings: list[Diagnostic]
    about: dict[str, Any]
    tasks: Mapping[str, Any]
    results: Mapping[str, Results]

    def summary(self, metric: str = "return") -> pd.DataFrame:
        """Return one row a contestant, with the metric's value and standard error."""
        rows = self.table[self.table["metric"] == metric]
        labels = [name for name in COLUMNS[4:] if rows[name].any()]
        return rows.set_index([*labels, "contestant"])[["value", "se"]]

    def report(self, path: PathLike) -> Path:
        """Write a self-contained HTML report, and return its path."""
        from cogfit.assist.reporting import write_report  # Plotting is slow to import.

        write_report(path, self.table, self.curves, self.warnings, self.about, self.tasks, self.results)
        return Path(path)

    def save(self, folder: PathLike) -> Path:
        """Write `results.csv`, `curves.csv` and `report.html` together, and return the report's path."""
        with replacing_results(folder, ASSIST_FILES):
            write_table(Path(folder) / "results.csv", self.table, ASSIST_TABLE)
            write_table(Path(folder) / "curves.csv", self.curves, ASSIST_TABLE)
            return self.report(Path(folder) / "report.html")

    def __repr__(self) -> str:
        tables = [(metric, self.summary(metric)) for metric in ("return", "length", "gap_closed")]
        texts = [f"{name}\n{it.to_string(float_format='{:.4f}'.format)}\n" for name, it in tables if len(it)]
        return "\n".join(texts + as_lines(self.warnings)).strip()


def gathered(
    tasks: Mapping[str, Any],
    results: Mapping[str, Results],
    populations: Mapping[str, list[Population]],
    gaps: list[tuple[str, str]],
    about: dict[str, Any],
) -> Outcome:
    """Turn each episode's scores into means with standard errors, over episodes and training seeds."""
    rows, curves = [], []
    for condition, found in results.items():
        trainings = {name: runs for name, runs in found.items() if "curve" in runs[0]}
        own: list[dict[str, Any]] = []
        for index, level in enumerate(levels_of(tasks[condition])):
            scores = {
                name: {
                    key: np.array([run[f"score/{key}"][index] for run in runs], float)
                    for key in part_of(runs[0], "score/")
                }
                for name, runs in found.items()
            }
            own += [row | {"partner": level} for row in _scores(scores, gaps, getattr(tasks[condition], "bounds", {}))]
        if condition in populations:
            trainings["self-play"] = [it.training for it in populations[condition]]
            own += _skills(populations[condition])
        for name, runs in trainings.items():
            own.append({"contestant": name, "metric": "training_seconds"} | _over_seeds([it["seconds"] for it in runs]))
            for seed, run in enumerate(runs, about["seed"]):
                curves += [(condition, name, seed, *point) for point in run["curve"]]
        rows += [row | {"condition": condition} for row in own]
    table = pd.DataFrame([dict.fromkeys(COLUMNS[4:], "") | row for row in rows], columns=COLUMNS)
    frame = pd.DataFrame(curves, columns=["condition", "contestant", "seed", "steps", "return"])
    return Outcome(table, frame, _doubts(table, about["seeds"]), about, tasks, results)


def _scores(scores: Mapping[str, Arrays], gaps: list[tuple[str, str]], bounds: Any) -> Iterator[dict[str, Any]]:
    """Each array is shaped (seeds, episodes). Where every episode is as long, its last reward says more than that."""
    lengths = np.concatenate([it.get("length", np.zeros(1)).ravel() for it in scores.values()])
    idle = {"last_reward"} if np.ptp(lengths) else {"length"}
    for name, own in scores.items():
        yield from ({"contestant": name, "metric": key} | estimate(it) for key, it in own.items() if key not in idle)
        for low, high in gaps:
            share = ratio(own["return"] - scores[low]["return"], scores[high]["return"] - scores[low]["return"])
            yield {"contestant": name, "metric": "gap_closed", "versus": low, "towards": high} | share
    for first, second in permutations(scores, 2):
        who = {"contestant": first, "versus": second}
        for key in ("return", "length") if np.ptp(lengths) else ("return",):
            yield who | {"metric": f"{key}_difference"} | estimate(scores[first][key] - scores[second][key])
        if second in bounds and first not in bounds and np.ptp(lengths):
            yield who | {"metric": "length_ratio"} | ratio(scores[first]["length"], scores[second]["length"])


def ratio(top: np.ndarray, bottom: np.ndarray) -> dict[str, Any]:
    """A ratio of means, with the delta method's standard error. It is NaN if the bottom may be zero."""
    below = estimate(bottom)
    if abs(below["value"]) <= 3 * below["se"]:
        return {"value": np.nan, "se": np.nan}
    value = top.mean() / below["value"]
    return {"value": value, "se": estimate(top - value * bottom)["se"] / abs(below["value"])}


def _over_seeds(values: Any) -> dict[str, Any]:
    return estimate(np.array(values, float)[:, None]) | ({} if len(values) > 1 else {"se": np.nan})


def _skills(populations: list[Population]) -> Iterator[dict[str, Any]]:
    for level in LEVELS:
        for column in ("steps", "return", "length"):
            who = {"contestant": "self-play", "metric": f"partner_{column}", "partner": level}
            yield who | _over_seeds([it.table.loc[level, column] for it in populations])


def _doubts(table: pd.DataFrame, seeds: int) -> list[Diagnostic]:
    doubts = []
    for _, row in table[(table["metric"] == "finished") & (table["value"] < 0.98)].iterrows():
        who = listed(filter(None, row[["contestant", "condition", "partner"]]))
        doubts.append(Diagnostic("episodes_cut", contestant=who, share=1 - row["value"]))
    level = table[(table["metric"] == "gap_closed") & table["value"].isna()]
    doubts += [
        Diagnostic("no_gap", low=low, high=high)
        for low, high in dict.fromkeys(zip(level["versus"], level["towards"], strict=True))
    ]
    if seeds == 1 and (table["metric"] == "training_seconds").any():
        doubts.append(Diagnostic("one_seed"))
    return doubts
