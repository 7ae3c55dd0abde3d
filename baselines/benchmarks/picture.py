"""The README's picture, `docs/posterior.png`: its example's prior and posterior."""

import re
from pathlib import Path
from typing import Any

import numpy as np

from cogfit.report import plots

if __name__ == "__main__":
    names: dict[str, Any] = {}
    exec(re.findall(r"```python\n(.*?)fit\.report", Path("README.md").read_text("utf-8"), re.DOTALL)[0], names)
    prior = names["model"].priors.sample(np.random.default_rng(0), 100_000)
    posterior = {name: names["fit"].to_arviz()["posterior"][name].values.ravel() for name in prior}
    with plots.styled():
        Path("docs/posterior.png").write_bytes(plots.png(plots.densities(prior, [posterior])))
