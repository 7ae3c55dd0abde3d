"""What a missing value means: a time-out, a value that such a trial does not have, or a lost trial."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import scipy

from cogfit.data.cells import Cells, code_of
from cogfit.data.recoding import is_for_missing
from cogfit.data.units import TIME_UNITS
from cogfit.errors import DataError, counted, flag
from cogfit.model.base import BaseModel
from cogfit.model.schedule import Columns
from cogfit.model.sequences import firsts
from cogfit.model.spaces import Binary, Choice, Real, decoded

BY_CHANCE = 0.001
"""Trials that were lost at random are refused as if they were not, at most this often."""
NO_RESPONSE = ("timeout", "time-out", "time_out", "none", "miss", "missed", "withheld", "omission", "no_response")

Place = Callable[[int, str], str]
"""Says where a row's value of a design or outcome stands."""


def derivable(model: BaseModel) -> dict[str, str]:
    """The outcomes with two values that follow from whether another is absent, each with that other's name."""
    found: dict[str, str] = {}
    for name, absence in model.absences.items():
        space = model.outcomes.get(absence.cause)
        if isinstance(space, Binary) or (isinstance(space, Choice) and len(space.options) == 2):
            found.setdefault(absence.cause, name)
    return found


def fill_gaps(cells: Cells, model: BaseModel, outcomes: Columns) -> None:
    """Set the outcomes that follow from another's being missing, by `if_missing` and by the model's `absent`."""
    for name, consequences in _rules(cells, model).items():
        if name not in outcomes:
            raise DataError(f"--if-missing names {name}, but {cells.table.source} has no column for it.")
        gaps = np.isnan(firsts(outcomes[name])) | cells.were_missing(name, model.outcomes[name])
        for other, value in consequences.items():
            codes = outcomes.get(other, np.full(len(gaps), np.nan))
            outcomes[other] = np.where(gaps, code_of(other, model.outcomes[other], value), codes)
            cells.notes.append(f"A trial with no {name} has {other} {value}.")
    for cause, name in derivable(model).items():
        if name in outcomes and cause not in outcomes:
            space, absence = model.outcomes[cause], model.absences[name]
            levels = space.codes if isinstance(space, Choice) else np.array([0, 1])
            other = levels[levels != absence.codes[0]][0]
            outcomes[cause] = np.where(np.isnan(outcomes[name]), absence.codes[0], other).astype(float)
            cells.notes.append(f"There is no column for {cause}, so {absence} wherever {name} is missing.")


def _rules(cells: Cells, model: BaseModel) -> Mapping[str, Mapping[str, Any]]:
    """The rules that were given. Maps that fill in both a missing time and a missing response describe one event too.

    A time-out has no time, but its program may still have scored it as an error.
    """
    fills = {
        name: value
        for name, pairs in cells.options.maps.items()
        for key, value in pairs.items()
        if name in cells.positions and name in model.outcomes and is_for_missing(key) and value not in ("", None)
    }
    spaces = model.outcomes
    labels = {name: it for name, it in fills.items() if isinstance(spaces[name], Choice)}
    times = [name for name in fills if isinstance(spaces[name], Real) and spaces[name].unit in TIME_UNITS]
    implied = {times[0]: labels} if len(times) == len(labels) == 1 else {}
    return implied | dict(cells.options.if_missing)


def check_absent(model: BaseModel, codes: Columns, wanted: np.ndarray, place: Place, notes: list[str]) -> None:
    """Refuse outcomes where the model has none, unless they are one placeholder, such as 0 or -1."""
    for name, absence in model.absences.items():
        if name in model.outcomes and name in codes:
            absent = wanted & absence.holds(codes)
            written = np.flatnonzero(absent & ~np.isnan(codes[name]))
            if len(np.unique(codes[name][written])) > 1:
                raise DataError(
                    f"{place(written[0], name)}: the model has no {name} where {absence}, but "
                    f"{counted(len(written), 'such trial')} have one. Check the coding of {absence.cause}."
                )
            placeholder = f" The file's {codes[name][written[0]]:g} there is ignored." if len(written) else ""
            notes.append(f"Trials with no {name}, since {absence}: {int(absent.sum()):,}.{placeholder}")


def refuse_missing(model: BaseModel, name: str, rows: np.ndarray, place: Place) -> DataError:
    """The error for an outcome that is missing on these rows, with the flags for what that may mean."""
    count = f" ({len(rows):,} rows have no {name}.)" if len(rows) > 1 else ""
    return DataError(
        f"{place(rows[0], name)}: {name} is missing, and must be {model.outcomes[name]}.{count}"
        f"{_time_out_advice(model, name)} If the trials were lost for a reason that has nothing to do with the "
        "response, add --allow-lost (allow_lost=True)."
    )


def refuse_telling_loss(model: BaseModel, outcomes: Columns, wanted: np.ndarray) -> None:
    """Refuse to treat trials as lost if which ones are lost depends on an outcome that they do have."""
    for name, codes in outcomes.items():
        gaps = np.isnan(firsts(codes))
        for other, responses in outcomes.items() if name not in model.optional else ():
            space = model.outcomes[other]
            known = wanted & ~np.isnan(firsts(responses))
            if not isinstance(space, Binary | Choice) or not (gaps & known).any():
                continue
            levels, which = np.unique(responses[known], return_inverse=True)
            trials, lost = np.bincount(which), np.bincount(which, gaps[known]).astype(int)
            chances = scipy.stats.hypergeom.sf(lost - 1, trials.sum(), trials, lost.sum())
            if chances[level := chances.argmin()] * len(levels) < BY_CHANCE:
                value = decoded(space, levels[level]).item()
                raise DataError(
                    f"{name} is missing on {lost[level]:,} of the {trials[level]:,} trials whose {other} is {value}, "
                    f"and on {lost.sum() - lost[level]:,} of the {trials.sum() - trials[level]:,} others. So those "
                    f"trials were not lost by chance, and a fit without them would be biased."
                    f"{_time_out_advice(model, name)} If such a trial has no {name} by its nature, give the model "
                    f"absent={{{name!r}: {{{other!r}: {value!r}}}}}."
                )


def _time_out_advice(model: BaseModel, name: str) -> str:
    """The flag that makes trials with no response into data, if the model has a value for them."""
    times = [it for it, space in model.outcomes.items() if isinstance(space, Real) and space.unit in TIME_UNITS]
    found = [(it, absence.cause, absence.values[0]) for it, absence in model.absences.items() if it in model.outcomes]
    for other, space in model.outcomes.items():
        labels = [it for it in getattr(space, "options", ()) if str(it).casefold() in NO_RESPONSE]
        found += [(times[0] if times else other, other, label) for label in labels]
    for missing, other, value in found:
        if name in (missing, other) and other in model.outcomes:
            rule = flag("--if-missing", f"{missing}:{other}={value}")
            return f" If the person did not respond, add {rule} (if_missing={{{missing!r}: {{{other!r}: {value!r}}}}})."
    return ""
