"""HSSM's hierarchical diffusion model of trials in HDDM's format: `DATA.csv OUT.json`.

It has the fastest settings found: centred effects, NumPyro's sampler, and one chain, so that there is one warm-up.
"""

import json
import sys
from pathlib import Path

import arviz
import hssm
import pandas as pd

trials = pd.read_csv(sys.argv[1])
trials = trials.assign(response=2 * trials["response"] - 1, id=trials["subj_idx"])[["rt", "response", "id"]]
model = hssm.HSSM(trials, global_formula="y ~ 0 + (1|id)", noncentered=False, p_outlier=0.05)
traces = model.sample(
    sampler="numpyro",
    chains=1,
    cores=1,
    draws=1000,
    tune=400,
    progressbar=False,
    random_seed=0,
    idata_kwargs={"log_likelihood": False},
)
# The bias has other hyperparameters, which are left out. That can only raise the least effective size.
population = [name for name in traces.posterior.data_vars if name.endswith(("_mu", "_sigma"))]
effective = {name: float(arviz.ess(traces.posterior[name].values)) for name in population}
Path(sys.argv[2]).write_text(json.dumps({"effective": effective}))
