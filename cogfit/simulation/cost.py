"""Timing a simulation so that other programs on the machine do not count."""

import sys
import time
from collections.abc import Callable
from typing import TypeVar

if sys.platform != "win32":
    import resource

T = TypeVar("T")


def timed(call: Callable[[], T], may_wait: bool) -> tuple[T, float]:
    """Return a call's result and its processor time, or the clock's if it waited for something such as a program.

    Only a call that `may_wait` is watched for that. Compiled code waits for its own threads, whose time counts anyway.
    """
    waits, processor, clock = _waits(), time.process_time(), time.perf_counter()
    result = call()
    processor, clock = time.process_time() - processor, time.perf_counter() - clock
    waited = may_wait and (waits is None or _waits() != waits)
    return result, clock if waited else processor


def _waits() -> int | None:
    """How often this process has given up the processor of its own accord. Windows does not say."""
    if sys.platform == "win32":
        return None
    return resource.getrusage(getattr(resource, "RUSAGE_THREAD", resource.RUSAGE_SELF)).ru_nvcsw
