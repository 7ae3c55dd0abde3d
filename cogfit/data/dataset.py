"""Data that have been checked against a model."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from cogfit.data.logs import DesignSource
from cogfit.data.statistics import Statistic
from cogfit.model.schedule import Columns, Schedule


@dataclass(frozen=True)
class Entry:
    """One number in an aggregate table. `se` is NaN where the row's `n` sets its weight."""

    statistic: Statistic
    value: float
    se: float
    row: int


@dataclass(frozen=True)
class Dataset:
    """What one parameter set has to explain: a person's data, or those of several people pooled.

    Attributes:
        participant: the person's label, or None where there is only one data set.
        schedule: the trials to simulate. An aggregate table's rows are expanded into trials.
        outcomes: the recorded outcomes' codes. Empty for an aggregate table.
        scored: the trials that count. The others only update a learner's state.
        places: each trial's row number in its source.
        entries: an aggregate table's numbers. Empty for a trial table.
        conditions: for an aggregate table, the row that each trial belongs to.
        order: where blocks were interleaved, and are here one after another, each trial's position as it was run.
        files: each trial's source, if several were read.
    """

    participant: str | int | None
    schedule: Schedule
    outcomes: Columns
    scored: np.ndarray
    places: np.ndarray
    entries: tuple[Entry, ...] = ()
    conditions: np.ndarray | None = None
    order: np.ndarray | None = None
    files: np.ndarray | None = None

    def as_run(self) -> "Dataset":
        """The data set with its trials in the order run, as a policy saw them."""
        if self.order is None:
            return self
        rows = np.argsort(self.order)
        outcomes = {name: codes[rows] for name, codes in self.outcomes.items()}
        return Dataset(self.participant, self.schedule.take(rows), outcomes, self.scored[rows], self.places[rows])

    @property
    def people(self) -> int:
        """How many people's trials are pooled here."""
        return int(self.schedule.person[-1]) + 1


@dataclass(frozen=True)
class Data:
    """Everything that was read: one `Dataset` for each fit to make, and an account of the reading.

    `stated_units` names the designs and outcomes whose unit the user gave, and so needs no guessing.
    `policies` describes each adaptive or trained policy that chose some of the trials.
    `model_options` has the values of the model's options that depend on the data, such as a deadline.
    """

    datasets: tuple[Dataset, ...]
    notes: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()
    stated_units: frozenset[str] = field(default_factory=frozenset)
    policies: tuple[DesignSource, ...] = ()
    model_options: Mapping[str, Any] = field(default_factory=dict)

    @property
    def adaptive(self) -> bool:
        """Whether some designs depended on earlier outcomes."""
        return any(source.adaptive for source in self.policies)

    @property
    def aggregate(self) -> bool:
        """Whether these are a table of statistics, and not of trials."""
        return bool(self.datasets[0].entries)
