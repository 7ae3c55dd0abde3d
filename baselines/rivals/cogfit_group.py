"""cogfit's default hierarchical fit, with its checks: `diffusion|learner DATA.csv OUT.json`."""

import json
import sys
from pathlib import Path

import arviz_stats

import cogfit

if sys.argv[1] == "diffusion":
    model = cogfit.catalog.diffusion().fix(lapse=0.05)
    options = {"columns": {"participant": "subj_idx"}, "maps": {"response": {0: "lower", 1: "upper"}}}
    fit = cogfit.fit(model, sys.argv[2], cogfit.Group(), **options)  # type: ignore[arg-type]
else:
    fit = cogfit.fit(cogfit.catalog.bandit(sticky=False), sys.argv[2], cogfit.Group())
posterior = fit.tree["posterior"].dataset
population = [str(name) for name in posterior.data_vars if "participant" not in posterior[name].dims]
effective = {name: float(arviz_stats.ess(posterior[name].values)) for name in population}
Path(sys.argv[3]).write_text(json.dumps({"effective": effective}))
