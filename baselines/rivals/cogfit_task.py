"""cogfit's draws for an sbibm task, with its checks: `FOLDER TASK OUT.json`."""

import json
import sys
from pathlib import Path

import cogfit
from baselines.benchmarks.sbibm_tasks import NAMED, model_of, observation

folder, task, out = sys.argv[1:]
observed, reference = observation(Path(folder), NAMED[task], 1)
fit = cogfit.fit(model_of(NAMED[task]), observed, cogfit.Amortised(10_000, draws=len(reference)))
Path(out).write_text(json.dumps({"draws": fit.tree["posterior"].dataset["t"].values[0].tolist()}))
