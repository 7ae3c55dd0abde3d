"""Running jobs here, in several processes, or on a cluster. A job's seed is its own, so all give the same."""

import warnings
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import BrokenExecutor
from contextlib import AbstractContextManager
from functools import lru_cache, partial
from typing import Any, TypeVar

import cloudpickle
import joblib

from cogfit.errors import CogfitError, SimulationError, cause, whole_number
from cogfit.model.calling import Call
from cogfit.simulation.cluster import connected, on_cluster

T = TypeVar("T")
Workers = Any
"""A number of local processes, a Dask scheduler's address, a `distributed.Client`, or None for the default."""

MOST_WORKERS = 256
# Starting processes takes about a second, and each call costs a fraction of a millisecond to send.
WORTHWHILE_SECONDS, WORTHWHILE_SECONDS_A_CALL = 10.0, 0.002


def opened(workers: Workers) -> AbstractContextManager[Workers]:
    """Check `workers`, and within the block give a client in place of an address."""
    if isinstance(workers, str) and workers.isdecimal():
        workers = int(workers)
    if isinstance(workers, str) and ":" not in workers:
        raise CogfitError(f"workers must be a number, or a scheduler's address as tcp://host:8786, not {workers!r}.")
    if not (workers is None or isinstance(workers, str) or hasattr(workers, "submit")):
        whole_number("workers", workers, 1, MOST_WORKERS)
    return connected(workers)


def worker_count(requested: Workers, seconds_a_call: float, calls: int, call: Call) -> Workers:
    """What was asked for; or else every core, if the job is long enough and can be sent to them."""
    if requested is not None:
        return requested
    if seconds_a_call < WORTHWHILE_SECONDS_A_CALL or seconds_a_call * calls < WORTHWHILE_SECONDS:
        return 1
    return cores() if sendable(call) else 1


def sendable(work: Any) -> bool:
    """Whether it can go to another process."""
    try:
        _packed(work)
    except SimulationError:
        return False
    return True


def cores() -> int:
    """How many processes can work at full speed."""
    return joblib.cpu_count(only_physical_cores=True)


def run_jobs(call: Callable[..., T], jobs: Iterable[tuple[Any, ...]], workers: Workers) -> Generator[T, None, None]:
    """Each job's result, in order. joblib's processes are spawned, since forking a process with JAX can hang."""
    if workers == 1:
        yield from (call(*job) for job in jobs)
        return
    # Both travel as bytes, so that neither joblib nor Dask looks inside them.
    call, jobs = partial(_call, _packed(call)), ((_packed(job),) for job in jobs)
    if hasattr(workers, "submit"):
        yield from on_cluster(call, jobs, workers)
        return
    try:
        results = joblib.Parallel(workers, backend="loky", return_as="generator")(
            joblib.delayed(call)(*job) for job in jobs
        )
        try:
            # Not `yield from`, which would close the results before their warning can be silenced.
            for result in results:  # noqa: UP028
                yield result
        finally:
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", module="joblib")
                results.close()
    except BrokenExecutor as error:
        raise SimulationError(
            "A worker process died: the simulator crashed, ran out of memory, or could not be loaded there. "
            "The finished simulations are kept, and the same command resumes. Use workers=1 to see the cause."
        ) from error


def _packed(work: Any) -> bytes:
    try:
        return cloudpickle.dumps(work)
    except Exception as error:
        raise SimulationError(
            "The work cannot be sent to other processes: it holds something such as an open file. "
            "Open that inside the function that uses it, or use workers=1."
        ) from error


def _call(function: bytes, job: bytes) -> Any:
    return _kept(function)(*_loaded(job))


def _loaded(sent: bytes) -> Any:
    try:
        return cloudpickle.loads(sent)
    except Exception as error:
        raise SimulationError(
            f"A worker cannot load the work: {cause(error)}. Workers need the packages and modules that it uses."
        ) from None


_kept = lru_cache(2)(_loaded)
"""A worker keeps the function between jobs, and with it whatever it has compiled."""
