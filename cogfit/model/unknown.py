"""Designs that a data file lacks, and that the likelihood does not use, such as a bandit's hidden reward rates.

Each holds a stand-in. Outcomes that follow from one cannot be simulated, so they are *given*: a simulated trial keeps
the recorded value. A learner cannot run free without them, so it learns from the recorded trials, and each simulated
trial is a prediction one trial ahead. The recorded values travel as further columns of the schedule's designs, which
a `Kernel` reads. Whatever simulates or scores on that schedule then does so.
"""

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np

from cogfit.model.schedule import Columns, Schedule

UNKNOWN, GIVEN, HISTORY = "(unknown) ", "(given) ", "(history) "


def marked(
    schedule: Schedule, outcomes: Columns, unknown: Collection[str], given: Collection[str], history: Collection[str]
) -> Schedule:
    """Return the schedule with these designs unknown, these outcomes given, and a state that learns from `history`."""
    marks = {UNKNOWN + name: np.zeros(schedule.trials, int) for name in unknown}
    marks |= {GIVEN + name: outcomes[name] for name in given}
    marks |= {HISTORY + name: outcomes[name] for name in history}
    return schedule._replace(designs=schedule.designs | marks)


def unknown_designs(designs: Mapping[str, Any]) -> list[str]:
    """Return the names of the designs that hold only a stand-in."""
    return list(_under(UNKNOWN, designs))


def given_outcomes(designs: Mapping[str, Any]) -> dict[str, Any]:
    """Return the recorded outcomes that a simulation keeps. They are no prediction, so no check may count them."""
    return _under(GIVEN, designs)


def history(designs: Mapping[str, Any]) -> dict[str, Any]:
    """Return the recorded outcomes that the state learns from, in place of the simulated ones."""
    return _under(HISTORY, designs)


def unmarked(designs: Mapping[str, Any]) -> dict[str, Any]:
    """Return the designs alone."""
    return {name: codes for name, codes in designs.items() if not name.startswith((UNKNOWN, GIVEN, HISTORY))}


def _under(mark: str, designs: Mapping[str, Any]) -> dict[str, Any]:
    return {name.removeprefix(mark): codes for name, codes in designs.items() if name.startswith(mark)}
