"""What one simulation costs, measured so that other programs on the machine do not count."""

import sys
import time
from collections.abc import Callable
from functools import partial

import numpy as np

from cogfit.model.base import BaseModel
from cogfit.model.blackbox import BlackBox
from cogfit.model.schedule import Schedule

if sys.platform != "win32":
    import resource

BATCH, MOST_TRIES = 8, 6
ENOUGH, SURELY_SLOW = 0.2, 20.0
"""Timing ends after so many seconds, once a second try has ruled out a slow start; or after one try this long."""


def seconds_a_call(model: BaseModel, schedule: Schedule) -> float:
    """Return the least time that one data set took to simulate, in a few tries. It is 0 if they all fail."""
    params, times = model.priors.pilot(BATCH), []
    for draw in range(MOST_TRIES):
        if isinstance(model, BlackBox):
            seconds, failed = _own_seconds(partial(model.call(schedule, 0), model.values(params, draw), draw))
            times += [] if failed else [seconds]
        else:
            started = time.process_time()
            model.run(params, schedule, 0, np.arange(BATCH))
            # The first try compiles.
            times += [(time.process_time() - started) / BATCH] if draw else []
        if sum(times) > (ENOUGH if len(times) > 1 else SURELY_SLOW):
            break
    return min(times, default=0.0)


def _own_seconds(call: Callable[[], object]) -> tuple[float, bool]:
    """A call's processor time, or the clock's if it waited for something such as a program; and whether it failed."""
    waits, processor, clock = _waits(), time.process_time(), time.perf_counter()
    failed = isinstance(call(), str)
    processor, clock = time.process_time() - processor, time.perf_counter() - clock
    return (min(processor, clock) if waits is not None and _waits() == waits else clock), failed


def _waits() -> int | None:
    """How often this process has given up the processor of its own accord. Windows does not say."""
    if sys.platform == "win32":
        return None
    return resource.getrusage(getattr(resource, "RUSAGE_THREAD", resource.RUSAGE_SELF)).ru_nvcsw
