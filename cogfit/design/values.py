"""One trial's designs and outcomes, between the values that a person writes and the codes that compiled code takes."""

import math
import numbers
import re
from collections.abc import Mapping
from typing import Any

import numpy as np

from cogfit.errors import DataError, listed, suggestion
from cogfit.model.base import BaseModel
from cogfit.model.priors import Params
from cogfit.model.sequences import as_columns, filled, sequences
from cogfit.model.spaces import Choice, Circular, Real, Sequence, Space, Spaces, typed
from cogfit.model.vectors import vectors_among
from cogfit.simulation.stepping import History, blanks, narrowed

Values = dict[str, Any]
"""Plain numbers and labels by name, as in `{"lag": 12.7}`."""
MOST_FACTS, LONGEST_FACT = 20, 100


def checked(role: str, spaces: Spaces, values: object) -> Values:
    """Exactly the declared names, each with a valid value. Nothing is coerced."""
    if not isinstance(values, Mapping):
        raise DataError(f"The {role} must be a dict with {listed(spaces)}, not {values!r}.")
    values = _by_element(spaces, values)
    for name in values:
        if name not in spaces:
            raise DataError(f"There is no {role} {name!r}. The model has: {listed(spaces)}.{suggestion(name, spaces)}")
    if missing := [name for name in spaces if name not in values]:
        raise DataError(f"The {role} lacks {listed(missing)}.")
    return {name: _checked(name, space, values[name]) for name, space in spaces.items()}


def checked_context(context: object) -> Values:
    """Return a trial's further facts as plain numbers and texts, if they are few and short."""
    if not isinstance(context, Mapping) or len(context) > MOST_FACTS:
        raise DataError(f"context must be a dict of up to {MOST_FACTS} numbers or texts.")
    facts = {name: value.item() if isinstance(value, np.generic) else value for name, value in context.items()}
    for name, value in facts.items():
        if not (isinstance(name, str) and re.fullmatch(r"\w{1,40}", name)):
            raise DataError("Each name in context must be up to 40 letters, digits and underscores.")
        is_text = isinstance(value, str) and len(value) <= LONGEST_FACT and value.isprintable()
        if not (is_text or (isinstance(value, int | float) and abs(value) < 1e300)):
            raise DataError(
                f"In context, {name} must be a finite number, or one line of up to {LONGEST_FACT} characters."
            )
    return facts


def checked_outcome(model: BaseModel, values: object) -> Values:
    """Like `checked`, but an optional outcome may be left out, as may the length of a sequence.

    An outcome that may be absent is None if it was left out.
    """
    if not isinstance(values, Mapping):
        return checked("outcome", model.recorded, values)
    values = _by_element(model.outcomes, values)
    lists = {
        n: (it.length, len(_checked(n, it, values[n]))) for n, it in sequences(model.outcomes).items() if n in values
    }
    given = dict(lists.values()) | dict(values)
    lacking = [name for name in model.outcomes if name in model.absences and _is_nothing(given.get(name))]
    spaces = {n: it for n, it in model.outcomes.items() if (n in given or n in model.recorded) and n not in lacking}
    outcome = checked("outcome", spaces, {name: value for name, value in given.items() if name not in lacking})
    outcome |= dict.fromkeys(lacking)
    for name, (length, count) in lists.items():
        if count != outcome[length]:
            raise DataError(
                f"{name} has {count} values, but the rest of the outcome has {outcome[length]} {length}. Every "
                "sequence needs one value for each."
            )
    return outcome


def check_absences(model: BaseModel, design: Values, outcome: Values) -> None:
    """Refuse a trial unless its outcomes are absent just where the model says."""
    spaces, values = model.designs | model.outcomes, design | outcome
    for name, absence in model.absences.items():
        absent = absence.holds({absence.cause: _code(spaces[absence.cause], values[absence.cause])})
        if name in outcome and absent != (outcome[name] is None):
            raise DataError(f"{name} is {outcome[name]}, but it must be None where {absence}, and only there.")


def _by_element(spaces: Spaces, values: Mapping[str, Any]) -> Values:
    """A vector may be given as one list."""
    found = dict(values)
    if found.keys() <= spaces.keys():
        return found
    for name, elements in vectors_among(spaces).items():
        if name in found:
            whole = found.pop(name)
            items = whole.tolist() if hasattr(whole, "tolist") else [None] * len(elements) if whole is None else whole
            if not isinstance(items, list | tuple) or len(items) != len(elements):
                raise DataError(f"{whole!r} is not allowed: {name} must be a list of {len(elements)} values.")
            found |= dict(zip(elements, items, strict=True))
    return found


def _is_nothing(value: Any) -> bool:
    return value is None or (isinstance(value, float) and math.isnan(value))


def outcome_codes(model: BaseModel, outcome: Values | None) -> Params:
    """An outcome's codes, with blanks for what was not recorded."""
    given = {name: space for name, space in model.outcomes.items() if name in (outcome or {})}
    absent = {name: space for name, space in model.outcomes.items() if name not in given}
    stand_ins = {name: model.absences[name].stand_in for name in given if outcome and outcome[name] is None}
    codes = {name: narrowed(typed(given.pop(name), np.asarray(code))) for name, code in stand_ins.items()}
    return blanks(absent) | codes | to_codes(given, outcome or {})


def to_codes(spaces: Spaces, values: Values) -> Params:
    """Valid values as 32-bit codes."""
    return {name: narrowed(typed(space, np.asarray(_code(space, values[name])))) for name, space in spaces.items()}


def design_codes(model: BaseModel, design: Values) -> Params:
    """A design's codes, with its block if the model's state resets on a column that is not a design."""
    block = {name: np.int32(design.get(name, 1)) for name in [model.block_column] if name}
    return to_codes(model.designs, design) | block


def trial_codes(model: BaseModel, design: Values, outcome: Values | None) -> History:
    """One trial as compiled code takes it. It was lost if it has no outcome."""
    return History(design_codes(model, design), outcome_codes(model, outcome), np.bool_(outcome is not None))


def trial_values(model: BaseModel, trial: History) -> tuple[Values, Values | None]:
    """One trial's design, without any block, and its outcome, in which an absent value is None."""
    codes = trial.designs | trial.outcomes
    absent = [name for name, absence in model.absences.items() if name in model.recorded and absence.holds(codes)]
    outcome = to_values(model.recorded, trial.outcomes) | dict.fromkeys(absent) if trial.seen else None
    return to_values(model.designs, trial.designs), outcome


def without_gaps(model: BaseModel, design: Values) -> Values:
    """Return a design with a stand-in for each None that is rightly absent."""
    gaps = {name: it for name, it in model.absences.items() if name in model.designs and _is_nothing(design[name])}
    codes = {name: it.stand_in for name, it in gaps.items() if design[it.cause] in it.values}
    return design | to_values({name: model.designs[name] for name in codes}, codes)


def to_values(spaces: Spaces, codes: Params) -> Values:
    """32-bit codes as values, with no digits that 32 bits do not hold."""
    columns = as_columns(spaces, {name: widened(it, np.asarray(codes[name])[None]) for name, it in spaces.items()})
    return {name: column.item() for name, column in columns.items()}


def widened(space: Space, codes: np.ndarray) -> np.ndarray:
    """32-bit codes in 64 bits. One that rounding put past a bound, or off a step, is brought back."""
    if not isinstance(space, Real):
        return typed(space, codes)
    values = codes.astype(str).astype(float)
    nearest = np.minimum(np.maximum(space.snapped(values), space.low), space.high)
    rounding = 1e-6 * (max(abs(space.low), abs(space.high)) if space.step else abs(nearest))
    return np.where(abs(values - nearest) <= rounding, nearest, values)


def _code(space: Space, value: Any) -> Any:
    if isinstance(space, Sequence):
        return filled(space, value)
    return space.options.index(value) if isinstance(space, Choice) and space.labelled else value


def _checked(name: str, space: Space, value: Any) -> Any:
    value = value.tolist() if hasattr(value, "tolist") else value
    if isinstance(space, Sequence):
        if not isinstance(value, list | tuple):
            raise DataError(f"{value!r} is not allowed: {name} must be {space}.")
        if len(value) > space.most:
            raise DataError(f"{name} has {len(value)} values, and the model allows at most {space.most}.")
        return [_checked(f"each value of {name}", Real(space.low, space.high, space.unit), it) for it in value]
    if isinstance(space, Choice) and space.labelled:
        if str(value) in space.options:
            return str(value)
    elif isinstance(value, int | float) and math.inf > abs(value) > (
        most := 1e30 if isinstance(space, Real) else 2**31 - 1
    ):
        raise DataError(f"{name} is beyond ±{most:.3g}, the largest that a policy can take in.")
    elif isinstance(value, numbers.Real) and isinstance(space, Circular):
        if space.contains(angle := space.recorded(np.asarray(float(value)))):
            return angle.item()
    elif isinstance(value, numbers.Real) and space.contains(np.asarray(float(value))):
        return typed(space, np.asarray(float(value))).item()
    raise DataError(f"{value!r} is not allowed: {name} must be {space}.")
