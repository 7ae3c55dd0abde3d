"""The cost of a whole cold process, and the unit that lets machines be compared."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

IMPORTS = "import jax, numpyro, pandas, xarray, matplotlib.pyplot"
ROOT = Path(__file__).parents[1]


class Cost(NamedTuple):
    """What a process and its children used, and what it printed."""

    cpu_seconds: float
    megabytes: float
    output: str


def run_cold(
    arguments: Sequence[str | Path], source: Path = ROOT, python: str | Path = sys.executable, cwd: Path | None = None
) -> Cost:
    """Run Python with these arguments and the cogfit in `source`, with no compiled code kept from another process."""
    with tempfile.TemporaryDirectory() as cache, tempfile.TemporaryFile("w+") as output:
        environment = os.environ | {"XDG_CACHE_HOME": cache, "PYTHONPATH": str(source)}
        environment.pop("JAX_COMPILATION_CACHE_DIR", None)
        process = subprocess.Popen(
            [python, *arguments], cwd=cwd or cache, env=environment, stdout=output, stderr=output
        )
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
        output.seek(0)
        if process.returncode:
            failure = subprocess.CalledProcessError(process.returncode, process.args)
            failure.add_note(output.read())
            raise failure
        return Cost(usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024, output.read())


def import_unit() -> float:
    """Return the CPU seconds of a process that only imports the main libraries."""
    return run_cold(["-c", IMPORTS]).cpu_seconds
