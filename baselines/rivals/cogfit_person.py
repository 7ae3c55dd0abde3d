"""cogfit's posterior means of one person's diffusion model, with its checks: `DATA.csv OUT.json`."""

import json
import sys
from pathlib import Path

import cogfit

fit = cogfit.fit(cogfit.catalog.diffusion(deadline=4).fix(lapse=0.02), sys.argv[1])
Path(sys.argv[2]).write_text(json.dumps(fit.summary()["mean"].to_dict()))
