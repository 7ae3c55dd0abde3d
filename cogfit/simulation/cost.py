"""Timing a simulation so that other programs on the machine do not count."""

import sys
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

if sys.platform != "win32":
    import resource

T = TypeVar("T")
THREADS = Path("/proc/self/task")


def timed(call: Callable[[], T], may_wait: bool) -> tuple[T, float]:
    """Return a call's result, and the seconds that it would take on one core of an idle machine.

    That is its processor time. If it waited for something, such as another program, it is the clock's time less that
    spent queueing for a core. Only a call that `may_wait` is watched for that: compiled code waits for its own threads,
    whose time counts anyway.
    """
    queued = _seconds_queued() if may_wait else 0.0
    waits, processor, clock = _waits(), time.process_time(), time.perf_counter()
    result = call()
    processor, clock = time.process_time() - processor, time.perf_counter() - clock
    if not may_wait or (waits is not None and _waits() == waits):
        return result, processor
    return result, max(processor, clock - max(_seconds_queued() - queued, 0))


def _waits() -> int | None:
    """How often this process has given up the processor of its own accord. Windows does not say."""
    if sys.platform == "win32":
        return None
    return resource.getrusage(getattr(resource, "RUSAGE_THREAD", resource.RUSAGE_SELF)).ru_nvcsw


def _seconds_queued() -> float:
    """How long this process's threads have been ready to run while no core was free. Only Linux says."""
    nanoseconds = 0
    for file in THREADS.glob("*/schedstat"):
        with suppress(OSError, ValueError, IndexError):
            nanoseconds += int(file.read_text().split()[1])
    return nanoseconds / 1e9
