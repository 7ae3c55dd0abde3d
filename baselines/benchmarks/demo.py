"""The demo's time, memory, estimates and predictions, and the same fit with no peripheral vision of relevance."""

import resource
import subprocess
import sys
import tempfile
import time
import warnings

import cogfit


def show(fit: cogfit.Fit) -> None:
    """Print the estimates and predictions."""
    print(fit.table(), fit.predictions()[["summary", "observed", "se", "predicted"]].round(2), sep="\n", flush=True)


def main() -> None:
    """Run the command as a user would, with three seeds."""
    for seed in range(3):
        with tempfile.TemporaryDirectory() as folder:
            started = time.perf_counter()
            command = [sys.executable, "-m", "cogfit", "demo", "--out", folder, "--seed", str(seed)]
            subprocess.run(command, check=True, capture_output=True)
            megabytes = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1000
            print(f"\nSeed {seed}: {time.perf_counter() - started:.0f} s, at most {megabytes:.0f} MB")
            show(cogfit.Fit.load(f"{folder}/posterior.nc"))
    warnings.simplefilter("ignore", cogfit.CogfitWarning)
    model = cogfit.catalog.menu_search().fix(p_sem=0.0)
    print("\nWith p_sem = 0")
    show(cogfit.fit(model, cogfit.catalog.menu_times(model), cogfit.Bolfi(), verbose=False))


if __name__ == "__main__":
    main()
