"""Calling a black box for one trial each of many people. Worker processes import this, so it must not import JAX."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from cogfit.errors import ModelError
from cogfit.model.calling import Call, check_outcome_names
from cogfit.model.schedule import Columns


def one_by_one(call: Call, designs: Columns, codes: Columns, params: Columns, seeds: np.ndarray) -> Columns | None:
    """Return the outcome codes of a call for each person, with NaN where one raised, or None if all did.

    The answers are checked and converted together, which costs less than most simulators' own work.

    Args:
        call: the simulator, on any trials.
        designs, codes: each person's design, as the simulator sees it and as codes.
        params: each parameter, with people along the first axis.
    """
    values = {name: column.tolist() if column.ndim == 1 else column.copy() for name, column in params.items()}
    shown = {name: column.copy() for name, column in designs.items()}
    answers = {}
    for row, seed in enumerate(seeds.tolist()):
        own = {name: column[row] for name, column in values.items()}
        design = {name: column[row : row + 1] for name, column in shown.items()}
        try:
            answers[row] = call.simulator(np.random.default_rng([seed, 0]), own, design)
        except (Exception, SystemExit):
            continue
    if not answers:
        return None
    filler = next(iter(answers.values()))
    joined = _joined(call, [answers.get(row, filler) for row in range(len(seeds))])
    found = replace(call, simulator=lambda *_: joined, runs=[({}, len(seeds))], design_codes=codes)({}, 0)
    assert not isinstance(found, str)
    for column in found.values():
        column[[row for row in range(len(seeds)) if row not in answers]] = np.nan
    return found


def _joined(call: Call, answers: list[Any]) -> dict[str, Any]:
    """Answers to one trial each, as the answer to them all."""
    joined: dict[str, Any] = {}
    for answer in answers:
        if not isinstance(answer, Mapping):
            check_outcome_names(answer, list(call.labels))
    for name in answers[0]:
        if name not in call.labels and name not in call.vectors:
            continue
        try:
            if name in call.lists:
                joined[name] = [values for answer in answers for values in answer[name]]
            else:
                joined[name] = np.concatenate([np.atleast_1d(answer[name]) for answer in answers])
        except (KeyError, TypeError, ValueError) as error:
            raise ModelError(
                f"The simulator must return one {name!r} for each trial, however few there are."
            ) from error
    return joined
