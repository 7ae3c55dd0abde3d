"""The CPU time of `cogfit fit`, from a cold start to the report, for each built-in model with a likelihood.

Times are in import units: the CPU time of a process that only imports the main libraries. Give the folders of other
versions of the source to time those too, in turn with this one.
"""

import os
import resource
import subprocess
import sys
import tempfile
from pathlib import Path

import pandas as pd

import cogfit

IMPORTS = "import jax, numpyro, pandas, xarray, matplotlib.pyplot"
TRIALS, REPEATS = 200, 2


def cpu_seconds(arguments: list[str], source: Path) -> float:
    """Return the CPU time of one Python process, with no compiled code kept from another."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    with tempfile.TemporaryDirectory() as folder:
        environment = os.environ | {"XDG_CACHE_HOME": folder, "PYTHONPATH": str(source)}
        subprocess.run([sys.executable, *arguments], cwd=folder, env=environment, check=True, capture_output=True)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def main() -> None:
    """Print each model's median over a few runs."""
    sources = [Path(cogfit.__file__).parents[1], *(Path(folder).resolve() for folder in sys.argv[1:])]
    models = {name: make() for name, make in cogfit.catalog.MODELS.items()}
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        for name in (name for name, model in models.items() if model.log_likelihood):
            table = models[name].simulate(trials=TRIALS, seed=1)
            table.to_csv(Path(folder, "trials.csv"), index=False)
            command = ["-m", "cogfit", "fit", name, str(Path(folder, "trials.csv")), "--out", "fit"]
            for _ in range(REPEATS):
                unit = cpu_seconds(["-c", IMPORTS], sources[0])
                rows += [(name, str(source), unit, cpu_seconds(command, source) / unit) for source in sources]
    times = pd.DataFrame(rows, columns=["model", "source", "unit", "time"])
    print(times.pivot_table("time", "model", "source", "median").round(2))
    print(f"One unit: {times['unit'].median():.2f} s")


if __name__ == "__main__":
    main()
