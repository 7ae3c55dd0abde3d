"""Scaling out to a Dask cluster on loopback, and starting a command again with its compiled code kept.

Give any of: cluster, cache.
"""

import os
import subprocess
import sys
import tempfile
import time
from typing import Any

import numpy as np
import numpyro.distributions as dist
import pandas as pd

import cogfit


def cluster(workers: int = 8) -> None:
    from distributed import LocalCluster

    def slow(rng: np.random.Generator, params: Any, designs: Any) -> dict[str, np.ndarray]:
        time.sleep(1)
        return {"y": rng.normal(params["mu"], 1, len(designs["trial"]))}

    model = cogfit.BlackBox(slow, priors={"mu": dist.Normal(0.0, 2.0)}, outcomes={"y": cogfit.Real()})
    data, seconds = pd.DataFrame({"y": np.random.default_rng(0).normal(1, 1, 20)}), []
    with LocalCluster(n_workers=workers, threads_per_worker=1, host="127.0.0.1", dashboard_address=None) as local:
        for where in (1, local.scheduler_address):
            started = time.monotonic()
            found = cogfit.fit(model, data, workers=where, verbose=False, checkpoint=False)
            seconds.append(time.monotonic() - started)
            print(f"{where}: {seconds[-1]:.1f} s, mean {found.summary()['mean'].item():.6f}", flush=True)
    print(f"{workers} workers: {seconds[0] / seconds[1]:.1f} times as fast")


def cache() -> None:
    with tempfile.TemporaryDirectory() as folder:
        options: Any = {"cwd": folder, "env": os.environ | {"XDG_CACHE_HOME": folder}, "capture_output": True}
        for command in ("simulate retention --trials 200 --out a.csv", *["fit retention a.csv --out fit"] * 2):
            started = time.monotonic()
            subprocess.run([sys.executable, "-m", "cogfit", *command.split()], check=True, **options)
            print(f"cogfit {command}: {time.monotonic() - started:.1f} s")


if __name__ == "__main__":
    for task in sys.argv[1:]:
        globals()[task]()
