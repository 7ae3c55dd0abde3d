"""Sending jobs to a Dask cluster."""

from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager
from itertools import islice
from typing import Any

from cogfit.errors import CogfitError, SimulationError, cause

SECONDS_TO_CONNECT, MOST_WAITING = 10, 4096


@contextmanager
def connected(workers: Any) -> Iterator[Any]:
    """`workers` as it is, or for a scheduler's address, a client that is closed afterwards."""
    if not isinstance(workers, str):
        yield workers
        return
    try:
        import distributed
    except ImportError:
        raise CogfitError(f"The scheduler at {workers} needs Dask. In a clone: pip install '.[cluster]'") from None
    try:
        client = distributed.Client(workers, timeout=SECONDS_TO_CONNECT, set_as_default=False)
    except (OSError, ValueError) as error:
        raise CogfitError(
            f"Cannot reach a Dask scheduler at {workers!r} ({str(error).rstrip('.')}). Give the address that the "
            "scheduler prints when it starts, or a number of local processes."
        ) from error
    with client:
        yield client


def on_cluster(call: Callable[..., Any], jobs: Iterable[tuple[Any, ...]], client: Any) -> Generator[Any, None, None]:
    """Each job's result, in order. Dask runs a dead worker's jobs again elsewhere, and waits if there is no worker."""
    import distributed

    jobs, waiting = iter(jobs), deque[Any]()
    try:
        while True:
            waiting += [client.submit(call, *job, pure=False) for job in islice(jobs, MOST_WAITING - len(waiting))]
            if not waiting:
                return
            yield waiting[0].result()
            waiting.popleft()
    except (distributed.KilledWorker, CancelledError, distributed.comm.CommClosedError) as error:
        raise SimulationError(
            f"The cluster failed: {cause(error)}. The finished work is kept, and the same command resumes."
        ) from error
    finally:
        if waiting and client.status == "running":
            client.cancel(list(waiting))
