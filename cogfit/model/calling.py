"""Calling a black-box simulator. Worker processes import this, so it must not import JAX."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from cogfit.errors import ModelError, cause, listed
from cogfit.model.absence import Absences, with_stand_ins
from cogfit.model.angles import wrapped
from cogfit.model.schedule import Columns
from cogfit.model.vectors import Vectors, with_elements


@dataclass(frozen=True)
class Call:
    """A simulator bound to its trials: one dict of designs, and one length, for each separate run.

    `labels` has every outcome's name, with its options if it is a `Choice` of labels. `lists` has each sequence's
    length outcome, greatest length and padding. `turns` has the ends of each angle.
    """

    simulator: Callable[..., Any]
    runs: Sequence[tuple[Columns, int]]
    labels: Mapping[str, Sequence[str]]
    lists: Mapping[str, tuple[str, int, float]]
    seed: int
    absences: Absences
    design_codes: Columns
    vectors: Vectors
    turns: Mapping[str, tuple[float, float]]

    def __call__(self, params: Mapping[str, Any], index: int) -> Columns | str:
        """One data set's outcome codes, or why the simulator gave none.

        An answer of the wrong form is a mistake in the model and not a failed simulation, so it raises.
        """
        rng = np.random.default_rng([self.seed, index])
        parts = []
        for designs, trials in self.runs:
            try:
                outcomes = self.simulator(rng, private(params), private(designs))
            except (Exception, SystemExit) as error:
                return f"it raised {cause(error)}"
            outcomes = with_elements(self.vectors, outcomes, (trials,))
            check_outcome_names(outcomes, list(self.labels))
            part = {name: self._codes(name, outcomes[name], trials) for name in self.labels if name not in self.lists}
            parts.append(part | {name: self._padded(name, outcomes[name], part) for name in self.lists})
        codes = {name: np.concatenate([part[name] for part in parts]) for name in self.labels}
        codes |= {name: wrapped(codes[name], *ends) for name, ends in self.turns.items()}
        return with_stand_ins(self.absences, codes, self.design_codes)

    def _padded(self, name: str, lists: Any, numbers: Columns) -> np.ndarray:
        length, most, padding = self.lists[name]
        codes = np.full((len(numbers[length]), most), padding)
        try:
            for row, count, values in zip(codes, numbers[length], lists, strict=True):
                # A count that is out of range fails the simulation, as any invalid outcome does.
                if 0 <= count <= most:
                    row[: int(count)] = np.asarray(values, float).reshape(int(count))
        except (TypeError, ValueError) as error:
            raise ModelError(
                f"The simulator's {name!r} must be a list of numbers for each trial, as long as its {length!r}."
            ) from error
        return codes

    def _codes(self, name: str, values: Any, trials: int) -> np.ndarray:
        array = np.atleast_1d(np.asarray(values))
        if array.shape != (trials,):
            raise ModelError(
                f"The simulator must return one {name!r} for each of the {trials} trials, but it returned "
                f"shape {array.shape}. The number of trials is len(designs['trial'])."
            )
        if array.dtype.kind in "USO" and self.labels[name]:
            position = {label: code for code, label in enumerate(self.labels[name])}
            for label in array:
                if isinstance(label, str) and label not in position:
                    raise ModelError(f"The simulator returned {name} = '{label}', not one of {listed(position)}.")
            array = np.array([position.get(label, np.nan) for label in array])
        try:
            return array.astype(float)
        except (TypeError, ValueError) as error:
            raise ModelError(f"The simulator's {name!r} must be numbers: {error}.") from error


def private(values: Mapping[str, Any]) -> dict[str, Any]:
    """Copies, so that a function which changes its arguments cannot change the next call's."""
    return {name: np.array(value) if np.ndim(value) else np.asarray(value).item() for name, value in values.items()}


def check_outcome_names(outcomes: object, declared: Sequence[str]) -> None:
    """Refuse a simulator's answer unless it has each declared outcome."""
    if not isinstance(outcomes, Mapping):
        raise ModelError(
            f"The simulator must return a dict such as {{{declared[0]!r}: ...}}, not {type(outcomes).__name__}."
        )
    if missing := [name for name in declared if name not in outcomes]:
        raise ModelError(
            f"The simulator returned {listed(outcomes)}, but the model declares the outcome {listed(missing)}."
        )
