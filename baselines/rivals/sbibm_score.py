"""The benchmark's two-sample score of some draws, which needs sbi's environment: `FOLDER TASK DRAWS.npy OUT.json`."""

import json
import sys
from pathlib import Path

import numpy as np

from baselines.benchmarks.sbibm import two_sample_score
from baselines.benchmarks.sbibm_tasks import NAMED, observation

folder, task, draws, out = sys.argv[1:]
reference = observation(Path(folder), NAMED[task], 1)[1]
Path(out).write_text(json.dumps(two_sample_score(np.load(draws), reference)))
