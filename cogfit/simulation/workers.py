"""Running a black box in this process or in several. Each simulation's seed is its own, so all give the same."""

import pickle
import warnings
from collections.abc import Generator, Iterable
from concurrent.futures import BrokenExecutor

import joblib

from cogfit.errors import SimulationError
from cogfit.model.calling import Call
from cogfit.model.priors import Params
from cogfit.model.schedule import Columns

MOST_WORKERS = 256
# Starting processes takes about a second, and each call costs a fraction of a millisecond to send.
WORTHWHILE_SECONDS, WORTHWHILE_SECONDS_A_CALL = 10.0, 0.002


def worker_count(requested: int | None, seconds_a_call: float, calls: int, call: Call) -> int:
    """The number asked for; or else every core, if the job is long enough and can be sent to them."""
    if requested is not None:
        return requested
    if seconds_a_call < WORTHWHILE_SECONDS_A_CALL or seconds_a_call * calls < WORTHWHILE_SECONDS:
        return 1
    try:
        pickle.dumps(joblib.wrap_non_picklable_objects(call))
    except Exception:
        return 1
    return joblib.cpu_count(only_physical_cores=True)


def run_calls(call: Call, jobs: Iterable[tuple[Params, int]], workers: int) -> Generator[Columns | str, None, None]:
    """Each job's result, in order. joblib's processes are spawned, since forking a process with JAX can hang."""
    if workers == 1:
        yield from (call(*job) for job in jobs)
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
    except pickle.PicklingError as error:
        raise SimulationError(
            "The simulator cannot be sent to worker processes: it holds something such as an open file. "
            "Open that inside the simulator, or use workers=1."
        ) from error
    except BrokenExecutor as error:
        raise SimulationError(
            "A worker process died: the simulator crashed, ran out of memory, or could not be loaded there. "
            "The finished simulations are kept, and the same command resumes. Use workers=1 to see the cause."
        ) from error
