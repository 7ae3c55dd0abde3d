"""The README's picture, `docs/homing.png`: the Analyst of `docs/analyst.md`, with three simulated people."""

import re
from pathlib import Path
from typing import Any

import jax
import numpy as np
import pandas as pd
from matplotlib.figure import Figure

import cogfit
from cogfit.report import plots

SIMULTANEITIES, NOISE, BLUE = (-70.0, 10.0, 110.0), 30.0, "#1f6fb2"


def session(policy: cogfit.Policy, judge: Any, person: int) -> pd.DataFrame:
    """Return each trial of one simulated person, with the 90% credible interval that follows it."""
    experiment, rows = cogfit.Experiment(policy, seed=person), []
    truth = {"simultaneity": SIMULTANEITIES[person], "noise": NOISE}
    for key in jax.random.split(jax.random.key(person), policy.trials):
        design = experiment.ask()
        answer = {"light_first": bool(judge(key, truth, design)["light_first"])}
        experiment.tell(answer)
        rows.append(design | answer | experiment.posterior().summary().loc["simultaneity"].to_dict())
    return pd.DataFrame(rows, index=np.arange(1, policy.trials + 1))


def main() -> None:
    """Train the page's policy, and write the picture."""
    page, names = Path("docs/analyst.md").read_text("utf-8"), dict[str, Any]()
    exec(re.findall(r"```python\n(.*?)policy\.save", page, re.DOTALL)[0], names)
    with plots.styled():
        figure = Figure(figsize=(9, 2.9), layout="constrained")
        grid = figure.subplots(1, len(SIMULTANEITIES), sharey=True)
        for person, axes in enumerate(grid):
            trials = session(names["policy"], names["judge"], person)
            band = {"color": BLUE, "alpha": 0.2, "linewidth": 0, "label": "90% credible interval"}
            axes.fill_between(trials.index, trials["5%"], trials["95%"], **band)
            axes.axhline(SIMULTANEITIES[person], color="black", linestyle="--", linewidth=1, label="true value")
            for answer, fill, label in (True, BLUE, "light first"), (False, "white", "sound first"):
                shown = trials.loc[trials["light_first"] == answer, "asynchrony"]
                axes.plot(shown, "o", color=BLUE, markerfacecolor=fill, label=f'chosen trial, answered "{label}"')
            axes.set(title=f"simulated person {person + 1}", xlabel="trial", xticks=trials.index[1::2])
        grid[0].set_ylabel("asynchrony (ms)")
        figure.legend(*grid[0].get_legend_handles_labels(), loc="outside lower center", ncols=4, frameon=False)
        Path("docs/homing.png").write_bytes(plots.png(figure))


if __name__ == "__main__":
    main()
