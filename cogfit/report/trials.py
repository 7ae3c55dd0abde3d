"""A fit's observed and predicted trials, and the parts that its designs and outcomes play in a plot."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from cogfit.errors import CogfitError, listed, suggestion
from cogfit.report import tables
from cogfit.report.tables import with_unit

MOST_SETS, FEWEST_SETS, MOST_VALUES = 200, 40, 1_000_000
"""A band rests on up to so many simulated data sets, and on fewer in a large study."""
MOST_CONDITIONS, BINS = 8, 3
TIME_UNITS = ("s", "ms", "sec", "second", "seconds", "msec", "millisecond", "milliseconds", "min")
TIME_NAMES = ("rt", "time", "latency")
CORRECT_NAMES, ERROR_NAMES = ("correct", "accuracy", "acc"), ("error", "incorrect")


class NotApplicable(CogfitError):
    """A plot that these designs and outcomes do not allow. The message completes "it does not apply, since"."""


@dataclass(frozen=True, eq=False)
class Column:
    """A design, shaped (trial,), or an outcome, shaped (set, trial) with the observed set first.

    A label is coded by its position, and an absent value is NaN.
    """

    name: str
    kind: str
    unit: str
    labels: tuple[str, ...]
    ends: tuple[float, float]
    log: bool
    values: np.ndarray

    @classmethod
    def of(cls, array: xr.DataArray, values: np.ndarray) -> "Column":
        """Return the column that a stored variable's attributes describe. Release 0.3.0 stored no kinds."""
        labels = tuple(json.loads(array.attrs.get("labels", "[]")))
        if values.dtype.kind in "OUT":
            labels = labels or tuple(sorted(set(map(str, values))))
            codes = pd.Index(labels).get_indexer(values.astype(str).tolist())
            values = np.where(codes < 0, np.nan, codes)
        whole = "binary" if np.isin(values, (0, 1)).all() else "integer"
        kind = array.attrs.get("kind") or ("choice" if labels else "real" if array.dtype.kind == "f" else whole)
        low, high = array.attrs.get("range", (-np.inf, np.inf))
        unit, log = array.attrs.get("units", ""), array.attrs.get("scale") == "log"
        return cls(str(array.name), kind, unit, labels, (low, high), log, values.astype(float))

    @property
    def title(self) -> str:
        """Its name, with any unit."""
        return with_unit(self.name, self.unit)

    @property
    def is_categorical(self) -> bool:
        """Whether it is one of a few options."""
        return self.kind in ("binary", "choice")

    @cached_property
    def levels(self) -> np.ndarray:
        """The distinct values in the data, and any other that makes up 1% of the predictions."""
        observed = np.atleast_2d(self.values)[0]
        found = np.unique(observed[~np.isnan(observed)])
        if self.values.ndim == 1 or not self.is_categorical:
            return found
        predicted, counts = np.unique(self.values[1:20], return_counts=True)
        return np.union1d(found, predicted[(counts > 0.01 * counts.sum()) & ~np.isnan(predicted)])

    def word(self, code: float) -> str:
        """Return one value as a person reads it."""
        return self.labels[int(code)] if self.labels else f"{code:.6g}"


class Part(NamedTuple):
    """Some trials, such as a condition's or the errors, with their name. The mask may differ between sets."""

    label: str
    mask: np.ndarray


class Accuracy(NamedTuple):
    """1 where a response is the one of interest, and NaN where none is.

    That one is `known` to be correct, or is `best` by some design, or else is just the commonest.
    """

    values: np.ndarray
    words: str
    known: bool = False
    best: bool = False


@dataclass(frozen=True)
class Choices:
    """What a user said of a plot, as `Fit.plot` describes."""

    by: Sequence[str] = ()
    outcome: str | None = None
    design: str | None = None
    correct: Any = None


class Trials:
    """Everyone's scored trials, end to end."""

    def __init__(self, tree: xr.DataTree) -> None:
        if "observed_data" not in tree:
            raise NotApplicable("the fit has no trials")
        constant, observed = tree["constant_data"].dataset, tree["observed_data"].dataset
        self.is_table = "entry" in constant.dims and "simulated_trials" in constant
        self.constant, count = constant, next(iter(constant.sizes.values()))
        whose = constant.attrs.get("pooled_person", "participant")
        self.person = pd.factorize(constant[whose].values)[0] if whose in constant else np.zeros(count)
        names = [str(name) for name, array in constant.data_vars.items() if "kind" in array.attrs]
        if tables.is_from_format_1(tree) and not self.is_table:
            names = [str(name) for name in constant.data_vars if name not in ("source_row", "participant")]
        self.designs = {name: Column.of(constant[name], constant[name].values) for name in names}
        self.outcomes = {}
        for name, array in observed.data_vars.items():
            predicted = tree["posterior_predictive"].dataset[name]
            if array.ndim == 1 and "copied_from_the_data" not in predicted.attrs:
                sets = predicted.values.reshape(-1, count)
                step = -(-len(sets) // int(np.clip(MOST_VALUES // count, FEWEST_SETS, MOST_SETS))) or 1
                # Predictions are stored in 32 bits, and a value must equal its own prediction.
                values = np.vstack([array.values, sets[::step]], dtype=np.float32, casting="unsafe")
                self.outcomes[str(name)] = Column.of(array, values)
        record = tables.about(tree, "regression") if "regression" in tree.attrs else {}
        self._of_formulas = [factor["column"] for effect in record.get("effects", ()) for factor in effect["factors"]]

    @property
    def place_in_block(self) -> np.ndarray | None:
        """Each trial's number since a learner's state last started, if the model has one."""
        name = self.constant.attrs.get("trial_in_block")
        return self.constant[name].values if name else None

    def outcome(self, name: str) -> Column:
        """Return the outcome that a user named."""
        return _named(self.outcomes, name, "predicted outcome")

    def design(self, name: str) -> Column:
        """Return the design that a user named."""
        return _named(self.designs, name, "design", " To use another column of the data, put it in a formula (vary=).")

    def time(self, choices: Choices) -> Column | None:
        """Return the response time: an outcome with a unit or name of time, or else a positive one with no unit."""
        if choices.outcome:
            if (named := self.outcome(choices.outcome)).is_categorical:
                return self.time(Choices())
            return named
        reals = [it for it in self.outcomes.values() if it.kind == "real"]
        timed = [it for it in reals if it.unit in TIME_UNITS]
        named_so = [it for it in reals if set(it.name.lower().split("_")) & set(TIME_NAMES)]
        positive = [it for it in reals if not it.unit and it.ends[0] >= 0 and it.ends[1] == np.inf]
        return next(iter(timed + named_so + positive), None)

    def response(self, choices: Choices) -> Column | None:
        """Return the response: the outcome that says whether it was correct, or else the first with a few options."""
        if choices.outcome and self.outcome(choices.outcome).is_categorical:
            return self.outcome(choices.outcome)
        found = [it for it in self.outcomes.values() if it.is_categorical and len(it.levels) <= MOST_CONDITIONS]
        return next(iter([it for it in found if it.name.lower() in CORRECT_NAMES + ERROR_NAMES] + found), None)

    def accuracy(self, response: Column, choices: Choices) -> Accuracy:
        """Return which responses are correct if anything says so, and otherwise which are the commonest one."""
        absent = np.where(np.isnan(response.values), np.nan, 0.0)
        target = self._correct_codes(response, choices.correct)
        if target is not None:
            return Accuracy((response.values == target) + absent + 0 * target, "correct", known=True)
        for stem, values in self._by_option(response).items():
            # Where options tie, none is the best.
            single = (values == values.max(axis=0)).sum(axis=0) == 1
            best = np.where(single, response.levels[values.argmax(axis=0)], np.nan)
            return Accuracy((response.values == best) + absent + 0 * best, f"choosing the highest {stem}", best=True)
        commonest = max(response.levels, key=lambda code: (response.values[0] == code).sum())
        words = f"with {response.name} = {response.word(commonest)}"
        return Accuracy((response.values == commonest) + absent, words)

    def responses(self, choices: Choices) -> list[Part]:
        """Return the correct responses and the errors, or else each response, or else all trials."""
        if (response := self.response(choices)) is None:
            return [Part("", np.ones(len(self.person), bool))]
        if (accuracy := self.accuracy(response, choices)).known:
            return [Part("correct", accuracy.values == 1), Part("error", accuracy.values == 0)]
        return [Part(f"{response.name} = {response.word(it)}", response.values == it) for it in response.levels]

    def factors(self, choices: Choices, besides: str = "") -> list[Column]:
        """Return the designs whose values make the conditions: those named, or else those that have a few values."""
        if choices.by:
            return [self.design(name) for name in choices.by]
        response = self.response(choices)
        stems = tuple(self._by_option(response)) if response else ()
        varying = [
            design
            for name, design in sorted(self.designs.items(), key=lambda pair: pair[0] not in self._of_formulas)
            if len(design.levels) > 1
            and design.kind not in ("items", "circular")
            and name not in (besides, self.constant.attrs.get("block"))
            and not name.startswith(tuple(f"{stem}{mark}" for stem in stems for mark in "_["))
        ]
        found: list[Column] = []
        for design in varying:
            if np.prod([len(it.levels) for it in (*found, design)]) <= MOST_CONDITIONS:
                found.append(design)
        if found or besides:
            return found
        return [it for it in varying if not it.labels and (len(varying) == 1 or it.name in self._of_formulas)][:1]

    def conditions(self, factors: Sequence[Column]) -> list[Part]:
        """Return each combination of these designs' values that has trials. One with many values is cut into bins."""
        parts = [Part("", np.ones(len(self.person), bool))]
        for design in factors:
            crossed = ((part, level) for part in parts for level in _levels_or_bins(design))
            parts = [Part(", ".join(filter(None, (a.label, b.label))), a.mask & b.mask) for a, b in crossed]
            parts = [part for part in parts if part.mask.any()]
            if len(parts) > MOST_CONDITIONS + 4:
                raise CogfitError(f"by= gives over {MOST_CONDITIONS + 4} conditions, which one plot cannot tell apart.")
        return parts

    def _correct_codes(self, response: Column, correct: Any) -> np.ndarray | None:
        """Each trial's correct response, if the user, the outcome's name or a design with its labels gives it."""
        words = {response.word(code): code for code in response.levels}
        words |= {label: float(code) for code, label in enumerate(response.labels)}
        if correct is None:
            name, labels = response.name.lower(), set(response.labels)
            matching = [it.name for it in self.designs.values() if len(it.labels) > 1 and set(it.labels) <= labels]
            if response.kind == "binary" and name in CORRECT_NAMES + ERROR_NAMES:
                return np.array(float(name in CORRECT_NAMES))
            correct = next(iter([*matching, *(labels & set(CORRECT_NAMES))]), None)
        if correct is None:
            return None
        if isinstance(correct, str) and correct in self.designs:
            design = self.designs[correct]
            known = {code: words.get(design.word(code), np.nan) for code in design.levels}
            if np.isnan(list(known.values())).all():
                raise CogfitError(f"The design {correct} holds none of the values of {response.name}: {listed(words)}.")
            return pd.Series(design.values).map(known).to_numpy(float)
        word = correct if isinstance(correct, str) else f"{correct:.6g}"
        if word not in words:
            raise CogfitError(
                f"correct must be a value of {response.name} ({listed(words)}), or a design that holds each trial's "
                f"({listed(self.designs)}), not {correct!r}."
            )
        return np.array(words[word])

    def _by_option(self, response: Column) -> dict[str, np.ndarray]:
        """The designs that have a number for each response, as mean_1 and mean_2 do, shaped (option, trial)."""
        found, words = {}, [response.word(code) for code in response.levels]
        for name in self.designs if len(words) > 1 else ():
            for endings in ([f"_{word}" for word in words], [f"[{place}]" for place in range(len(words))]):
                stem = name.removesuffix(endings[0])
                own = [self.designs.get(stem + ending) for ending in endings]
                if all(it and not it.labels for it in own) and f"{stem}[{len(words)}]" not in self.designs:
                    found[stem] = np.array([it.values for it in own if it])
        return found


def _levels_or_bins(design: Column) -> list[Part]:
    if design.labels or len(design.levels) <= MOST_CONDITIONS:
        return [Part(f"{design.name} = {design.word(code)}", design.values == code) for code in design.levels]
    bins = binned(design.values, BINS)
    masks = [bins == index for index in range(bins.max() + 1)]
    spans = [f"{design.values[mask].min():.3g} to {design.values[mask].max():.3g}" for mask in masks]
    return [Part(f"{design.name} = {span}", mask) for span, mask in zip(spans, masks, strict=True)]


def binned(values: np.ndarray, count: int) -> np.ndarray:
    """Return each value's place among up to `count` bins of about equal size, or -1 for a NaN."""
    present = ~np.isnan(values)
    edges = np.quantile(values[present], np.arange(1, count) / count, method="lower")
    bins = np.full(len(values), -1)
    bins[present] = np.unique(np.searchsorted(edges, values[present]), return_inverse=True)[1]
    return bins


def _named(columns: dict[str, Column], name: str, role: str, advice: str = "") -> Column:
    if name not in columns:
        raise CogfitError(
            f"This fit has no {role} {name!r}.{suggestion(name, columns)} It has: {listed(columns)}.{advice}"
        )
    return columns[name]
