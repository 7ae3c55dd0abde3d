"""The CPU time of `cogfit fit` for one person, from a cold start to the report, for each built-in model.

Times are in import units: the CPU time of a process that only imports the main libraries.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np

from baselines.benchmarks.catalog import CASES, simulated
from baselines.processes import ROOT, import_unit, run_cold

FITS_A_UNIT = 4
"""The unit is measured afresh after so many fits, since a machine's speed drifts."""


def cpu_seconds(case: str, source: Path, seed: int) -> float:
    """Return the cost of fitting one simulated person with the cogfit in `source`."""
    name, options = CASES[case]
    flags = [part for option, value in options.items() for part in ("--option", f"{option}={value}")]
    _, table = simulated(case, seed)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "trials.csv")
        table.drop(columns=table.filter(like="true_").columns).to_csv(path, index=False)
        return run_cold(["-m", "cogfit", "fit", name, path, *flags, "--out", "fit"], source).cpu_seconds


def main() -> None:
    """Print a line for each model."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", help=f"by default all of: {', '.join(CASES)}")
    parser.add_argument("--source", type=Path, default=ROOT, help="the folder of another version of cogfit")
    parser.add_argument("--seed", type=int, default=1, help="which simulated person")
    arguments = parser.parse_args()
    units, seconds = [import_unit()], {}
    for case in arguments.cases or CASES:
        seconds[case] = cpu_seconds(case, arguments.source.resolve(), arguments.seed)
        units += [import_unit()] if len(seconds) % FITS_A_UNIT == 0 else []
        print(f"{case}: {seconds[case]:.2f} s", flush=True)
    unit = float(np.median(units))
    print(f"One unit: {unit:.2f} s, from {min(units):.2f} to {max(units):.2f}")
    print(*(f"{case}: {spent / unit:.2f} units" for case, spent in seconds.items()), sep="\n")


if __name__ == "__main__":
    main()
