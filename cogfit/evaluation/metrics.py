"""From results to the tidy table.

A value is a mean over simulated people and training seeds. Its standard error counts both.
"""

from collections.abc import Iterator, Mapping
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from cogfit.design.stopping import StoppingRule
from cogfit.evaluation.contestants import Contestant
from cogfit.evaluation.digests import (
    ENTROPY,
    HIGH,
    LOW,
    MEAN,
    MODE,
    SD,
    TRUE_PROBABILITY,
    digest,
    discrete_numbers,
    is_choice_of_model,
    numbers_of,
)
from cogfit.evaluation.study import Result
from cogfit.model.base import BaseModel
from cogfit.model.priors import scalars
from cogfit.model.symmetry import in_order
from cogfit.storage.archive import Arrays

COLUMNS = ["contestant", "metric", "value", "se", "parameter", "trial", "budget", "versus", "versus_budget"]
PAIRED = ("mse", "posterior_variance", "relative_error", "information_lower", "true_probability", "entropy_fall")
NEED_NO_TRUTH = ("posterior_variance", "reference_distance", "reference_sd_ratio", "entropy_fall")
RESAMPLES, PRIOR_DRAWS = 200, 20_000

Row = dict[str, Any]


class Scorer:
    """Scores digests against the `truth`, which is shaped (people, numbers) and is NaN where a person has none.

    Attributes:
        prior: each person's digest before any trial.
        known: the people for whom each number has a true value, shaped as `truth`. It takes at least two.
    """

    def __init__(self, model: BaseModel, truth: np.ndarray, rule: StoppingRule | None) -> None:
        self.names, self.truth, self.rule = numbers_of(model), truth, rule
        self.known = np.isfinite(truth) & (np.isfinite(truth).sum(axis=0) > 1)
        self._discrete = discrete_numbers(model)
        self._has_size = np.array([not is_choice_of_model(model, name) for name in self.names])
        draws = in_order(model, model.priors.sample(np.random.default_rng(0), PRIOR_DRAWS))
        self._reached_at_once = bool(rule and rule.is_met(draws))
        self.prior = np.repeat(digest(model, draws, np.full(1, np.nan))[None], len(truth), axis=0)
        for column, values in enumerate(scalars(draws).values()):
            if self._discrete[column]:
                levels, places = np.unique(truth[:, column], return_inverse=True)
                self.prior[:, column, TRUE_PROBABILITY] = (values == levels[:, None]).mean(axis=1)[places]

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
        trials = runs[0].digests.shape[1]
        for trial in range(trials + 1):
            if trial and np.isnan(runs[0].digests[0, trial - 1, 0, MEAN]):
                continue
            digests = np.stack([run.digests[:, trial - 1] if trial else self.prior for run in runs]).astype(float)
            for metric, parameter, values in self._by_number(runs, digests, trial == trials):
                yield metric, parameter, trial, values
            if self.rule:
                at_once = np.full(len(self.truth), self._reached_at_once)
                reached = np.stack([run.reached[:, trial - 1] if trial else at_once for run in runs])
                yield "reached_precision", "", trial, reached
        for metric in runs[0].each:
            yield metric, "", trials, np.stack([run.each.get(metric, np.zeros(len(self.truth))) for run in runs])

    def _by_number(self, runs: list[Result], digests: np.ndarray, last: bool) -> Iterator[tuple[str, str, np.ndarray]]:
        """The metrics of digests shaped (seeds, people, numbers, digest). A number counts those who have it."""
        error = digests[..., MEAN] - self.truth
        sized = {
            "mse": error**2,
            "mae": abs(error),
            "coverage": (digests[..., LOW] <= self.truth) & (self.truth <= digests[..., HIGH]),
            "posterior_variance": digests[..., SD] ** 2,
        }
        if last:
            sized |= {"bias": error} | _against_reference(runs, digests)
        discrete = {
            "accuracy": digests[..., MODE] == self.truth,
            "true_probability": digests[..., TRUE_PROBABILITY],
            "entropy_fall": self.prior[..., ENTROPY] - digests[..., ENTROPY],
        }
        for measures, columns in ((sized, self._has_size), (discrete, self._discrete)):
            for (metric, values), column in product(measures.items(), np.flatnonzero(columns)):
                if (people := self.known[:, column]).any():
                    yield metric, self.names[column], values[:, people, column]
                elif metric in NEED_NO_TRUTH:
                    yield metric, self.names[column], values[..., column]
        counted = self.known & self._has_size
        if (people := counted.any(axis=1)).any():
            relative = np.where(counted, error**2 / self.prior[..., SD] ** 2, 0.0).sum(axis=-1)
            yield "relative_error", "", relative[:, people] / counted[people].sum(axis=1)

    def _resampled(self, runs: list[Result]) -> Iterator[Row]:
        """Metrics that are not means get their error from resampling people."""
        trials = runs[0].digests.shape[1]
        means = np.stack([run.digests[:, -1, :, MEAN] for run in runs]).astype(float)
        for column in np.flatnonzero(self.known.any(axis=0) & self._has_size):
            people = self.known[:, column]
            truth = self.truth[people, column]
            if not np.ptp(truth):
                continue
            squared = (means[:, people, column] - truth) ** 2
            with np.errstate(divide="ignore", invalid="ignore"):
                values = [1 - squared[:, rows].mean(axis=1) / truth[rows].var() for rows in _resamples(len(truth))]
            yield {"metric": "r2", "parameter": self.names[column], "trial": trials} | _from_resamples(np.array(values))
        if self.rule:
            reached = np.stack([run.reached for run in runs])
            needed = np.where(reached.any(axis=-1), reached.argmax(axis=-1) + 1, np.inf)
            samples = _resamples(len(self.truth))
            for metric, share in (("trials_to_precision", 0.5), ("trials_to_precision_90", 0.9)):
                values = [np.quantile(needed[:, rows], share, axis=1, method="higher") for rows in samples]
                yield {"metric": metric} | _from_resamples(np.array(values))


def _resamples(people: int) -> list[np.ndarray]:
    """The real sample of people, and then bootstrap samples of it."""
    return [np.arange(people), *np.random.default_rng(0).integers(people, size=(RESAMPLES, people))]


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
    # A discrete parameter's posterior may be all at one value.
    spread = np.where(reference[..., SD] > 0, reference[..., SD], 1.0)
    return {
        "reference_distance": abs(digests[..., LOW:] - reference[..., LOW:]).mean(axis=-1) / spread,
        "reference_sd_ratio": np.where(digests[..., SD] == reference[..., SD], 1.0, digests[..., SD] / spread),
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
