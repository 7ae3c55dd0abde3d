"""HSSM's posterior means of one person's diffusion model, by NumPyro's sampler, its fastest: `DATA.csv OUT.json`."""

import json
import sys
from pathlib import Path

import bambi
import hssm
import pandas as pd

trials = pd.read_csv(sys.argv[1])
trials["response"] = trials["response"].map({"upper": 1, "lower": -1})
model = hssm.HSSM(trials[["rt", "response"]], p_outlier=0.02, lapse=bambi.Prior("Uniform", lower=0.0, upper=4.0))
traces = model.sample(sampler="numpyro", chains=2, cores=1, draws=1000, tune=500, progressbar=False, random_seed=0)
means = {name: float(traces.posterior[name].mean()) for name in "vazt"}
# HSSM's `a` is half the distance between the boundaries.
estimate = {"drift": means["v"], "boundary": 2 * means["a"], "non_decision": means["t"], "bias": means["z"]}
Path(sys.argv[2]).write_text(json.dumps(estimate))
