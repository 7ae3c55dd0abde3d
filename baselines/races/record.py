"""What a race is, and how its jobs are run."""

import json
import multiprocessing
import tempfile
import warnings
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import jax

LIMIT = 1200.0
"""The seconds after which a peer is stopped."""


class Result(NamedTuple):
    """One problem solved. `quality` is NaN if the peer was stopped.

    Attributes:
        case: which data set, seed or person it was. The contestants of a race have the same ones.
        warm: whether this repeats an earlier job of the process, whose compiled code has been kept.
    """

    case: int
    seconds: float
    quality: float
    warm: bool = False


Job = Callable[[], list[Result]]
"""Work for a process of its own."""


@dataclass(frozen=True)
class Race:
    """A peer's job, and those of the cogfit methods that it is set against.

    Attributes:
        kind: `"fit"` compares the peer's quickest case with cogfit's first;
            `"training"` the time to reach `goal`; and `"trial"` the mean.
        lower: whether a lower `measure` is the better one.
        caveat: what a reader must know before quoting the result. It is printed under the table.
    """

    name: str
    work: str
    measure: str
    kind: str
    peer: str
    theirs: Job
    ours: dict[str, list[Job]]
    lower: bool = True
    goal: float = 0.0
    caveat: str = ""


def kept(job: Job, path: Path) -> list[Result]:
    """A job's results: those in `path`, or else from a new process, where nothing has been compiled."""
    if not path.exists():
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            path.write_text(json.dumps(pool.submit(_cold, job).result()))
    return [Result(*row) for row in json.loads(path.read_text())]


def forget_compiled_code() -> None:
    """Making a job's data must not give it a start."""
    jax.clear_caches()
    for path in Path(jax.config.values["jax_compilation_cache_dir"]).iterdir():
        path.unlink()


def _cold(job: Job) -> list[Result]:
    """Compiled code is kept as the command line keeps it, but in a folder that starts empty."""
    warnings.simplefilter("ignore")
    with tempfile.TemporaryDirectory() as cache:
        jax.config.update("jax_compilation_cache_dir", cache)
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.0)
        return job()
