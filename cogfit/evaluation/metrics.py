"""From results to the tidy table.

A value is a mean over simulated people and training seeds. Its standard error counts both.
"""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd

from cogfit.evaluation.contestants import Contestant
from cogfit.evaluation.inferring import HIGH, LOW, MEAN, SD
from cogfit.evaluation.study import Result
from cogfit.storage.archive import Arrays

COLUMNS = ["contestant", "metric", "value", "se", "parameter", "trial", "budget", "versus", "versus_budget"]
PAIRED = ("mse", "posterior_variance", "relative_error", "information_lower")
RESAMPLES = 200

Row = dict[str, Any]


class Scorer:
    """`truth` is shaped (people, numbers), `prior` is the prior's digest, and `targets` are SDs by number."""

    def __init__(self, names: list[str], truth: np.ndarray, prior: np.ndarray, targets: Mapping[int, float]) -> None:
        self.names, self.truth, self.prior, self.targets = names, truth, prior, targets
        self.known = np.isfinite(truth).all(axis=0)

    def table(self, results: Mapping[int, list[Result]], contestants: list[Contestant]) -> pd.DataFrame:
        """Every metric of the contestants that finished, by their position."""
        rows = []
        finals: dict[int, dict[tuple[str, str, int], np.ndarray]] = {}
        for index, runs in results.items():
            who = {"contestant": contestants[index].name, "budget": contestants[index].budget}
            finals[index] = {}
            for metric, parameter, trial, values in self._means(runs):
                rows.append(who | {"metric": metric, "parameter": parameter, "trial": trial} | estimate(values))
                if metric in PAIRED and trial == runs[0].digests.shape[1]:
                    finals[index][metric, parameter, trial] = values
            rows += [who | row for row in (*self._resampled(runs), *_costs(runs))]
        for first, ours in finals.items():
            for second, theirs in ((index, it) for index, it in finals.items() if index != first):
                a, b = contestants[first], contestants[second]
                pair = {"contestant": a.name, "budget": a.budget, "versus": b.name, "versus_budget": b.budget}
                for key in (key for key in ours if key in theirs):
                    what = {"metric": f"{key[0]}_difference", "parameter": key[1], "trial": key[2]}
                    rows.append(pair | what | estimate(ours[key], theirs[key]))
        table = pd.DataFrame([{"parameter": "", "versus": ""} | row for row in rows], columns=COLUMNS)
        return table.astype(
            {"trial": "Int64", "budget": "Int64", "versus_budget": "Int64", "value": float, "se": float}
        )

    def _means(self, runs: list[Result]) -> Iterator[tuple[str, str, int, np.ndarray]]:
        """Each metric that is a mean, with its parameter, trial and values shaped (seeds, people)."""
        trials, reached = runs[0].digests.shape[1], np.zeros((len(runs), len(self.truth)), bool)
        for trial in range(trials + 1):
            if trial and np.isnan(runs[0].digests[0, trial - 1, 0, MEAN]):
                continue
            digests = np.stack([run.digests[:, trial - 1] for run in runs]).astype(float)
            digests = digests if trial else np.broadcast_to(self.prior, digests.shape)
            error = digests[..., MEAN] - self.truth
            inside = (digests[..., LOW] <= self.truth) & (self.truth <= digests[..., HIGH])
            measures = {
                "mse": error**2,
                "mae": abs(error),
                "coverage": inside,
                "posterior_variance": digests[..., SD] ** 2,
            }
            if trial == trials:
                measures |= {"bias": error} | _against_reference(runs, digests)
            for metric, values in measures.items():
                for column, name in enumerate(self.names):
                    if self.known[column] or metric.startswith(("posterior", "reference")):
                        yield metric, name, trial, values[..., column]
            if self.known.any():
                yield "relative_error", "", trial, (error**2 / self.prior[:, SD] ** 2)[..., self.known].mean(axis=-1)
            if self.targets:
                reached = reached | self._precise(digests)
                yield "reached_precision", "", trial, reached
        for metric in runs[0].each:
            yield metric, "", trials, np.stack([run.each.get(metric, np.zeros(len(self.truth))) for run in runs])

    def _precise(self, digests: np.ndarray) -> np.ndarray:
        return np.all([digests[..., column, SD] <= target for column, target in self.targets.items()], axis=0)

    def _resampled(self, runs: list[Result]) -> Iterator[Row]:
        """Metrics that are not means get their error from resampling people."""
        people, trials = runs[0].digests.shape[:2]
        samples = [np.arange(people), *np.random.default_rng(0).integers(people, size=(RESAMPLES, people))]
        means = np.stack([run.digests[:, -1, :, MEAN] for run in runs]).astype(float)
        for column in np.flatnonzero(self.known & (np.ptp(self.truth, axis=0) > 0)):
            truth, squared = self.truth[:, column], (means[..., column] - self.truth[:, column]) ** 2
            with np.errstate(divide="ignore", invalid="ignore"):
                values = np.array([1 - squared[:, rows].mean(axis=1) / truth[rows].var() for rows in samples])
            yield {"metric": "r2", "parameter": self.names[column], "trial": trials} | _from_resamples(values)
        if self.targets:
            precise = np.stack([self._precise(run.digests) for run in runs])
            needed = np.where(precise.any(axis=-1), precise.argmax(axis=-1) + 1, np.inf)
            for metric, share in (("trials_to_precision", 0.5), ("trials_to_precision_90", 0.9)):
                values = np.array([np.quantile(needed[:, rows], share, axis=1, method="higher") for rows in samples])
                yield {"metric": metric} | _from_resamples(values)


def estimate(values: np.ndarray, minus: np.ndarray | None = None) -> Row:
    """The mean of values shaped (seeds, people), or their paired difference from others, with its standard error."""
    parts = [values.astype(float)] + ([] if minus is None else [-minus.astype(float)])
    by_person = np.sum([part.mean(axis=0) for part in parts], axis=0)
    variance = _variance_of_mean(by_person) + sum(_variance_of_mean(part.mean(axis=1)) for part in parts)
    return {"value": by_person.mean(), "se": np.sqrt(variance)}


def _variance_of_mean(values: np.ndarray) -> float:
    with np.errstate(invalid="ignore"):
        return float(values.var(ddof=1) / len(values)) if len(values) > 1 else 0.0


def _from_resamples(values: np.ndarray) -> Row:
    """Values are shaped (samples, seeds), the real sample first. One that is infinite was never reached."""
    if not np.isfinite(values[0]).all():
        return {"value": np.nan, "se": np.nan}
    others = values[1:].mean(axis=1)
    return {"value": values[0].mean(), "se": np.sqrt(others[np.isfinite(others)].var() + _variance_of_mean(values[0]))}


def _against_reference(runs: list[Result], digests: np.ndarray) -> Arrays:
    if runs[0].reference is None:
        return {}
    reference = np.array([run.reference for run in runs])
    return {
        "reference_distance": abs(digests[..., LOW:] - reference[..., LOW:]).mean(axis=-1) / reference[..., SD],
        "reference_sd_ratio": digests[..., SD] / reference[..., SD],
    }


def _costs(runs: list[Result]) -> Iterator[Row]:
    by_seed: dict[str, Any] = {
        "training_seconds": [run.training.seconds for run in runs],
        "training_simulations": [run.training.sessions for run in runs],
        "latency_ms": [1000 * np.median(run.latencies) for run in runs],
        "latency_p99_ms": [1000 * np.quantile(run.latencies, 0.99) for run in runs],
    }
    for metric, values in by_seed.items():
        error = np.sqrt(_variance_of_mean(np.array(values, float))) if len(runs) > 1 else np.nan
        yield {"metric": metric, "value": np.mean(values), "se": error}
    yield {"metric": "training_seeds", "value": len(runs), "se": 0.0}
