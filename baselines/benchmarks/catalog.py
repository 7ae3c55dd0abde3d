"""Recovery, calibration and the cost of a fit, for the built-in models of decisions, learning and memory.

Give `calibration` or `cost`, and then the names of any models to keep to.
"""

import sys
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import stats

import cogfit
from baselines.benchmarks.start import IMPORTS, cpu_seconds
from cogfit.model.priors import scalars

PEOPLE, TRIALS, BLOCK = 20, 200, 25
CASES: dict[str, tuple[str, dict[str, object]]] = {
    "bandit": ("bandit", {"arms": 4, "rewards": [0, 1]}),
    "kalman": ("bandit", {"arms": 3, "rule": "kalman"}),
    "collapsing-bounds": ("collapsing-bounds", {"deadline": 3.0}),
    "conflict-diffusion": ("conflict-diffusion", {}),
    "continuous-report": ("continuous-report", {"swaps": True, "slots": True}),
    "diffusion": ("diffusion", {}),
    "full-diffusion": ("full-diffusion", {}),
    "pedersen": ("learning-diffusion", {}),
    "fontanesi": ("learning-diffusion", {"form": "fontanesi"}),
    "linear-ballistic": ("linear-ballistic", {}),
    "pavlovian-go-no-go": ("pavlovian-go-no-go", {}),
    "prospect-theory": ("prospect-theory", {}),
    "weibull": ("psychometric", {"sigmoid": "weibull", "low": 0.01, "high": 1.0, "falling": False}),
    "signal-detection": ("signal-detection", {"lowest": 1, "highest": 4}),
    "stop-signal": ("stop-signal", {}),
    "two-step": ("two-step", {}),
}


def trials_for(model: cogfit.Model) -> pd.DataFrame:
    """Random trials, in blocks for a learner. Each of the go/no-go task's cues is of one kind."""
    designs, block = model.random_designs(TRIALS), np.arange(TRIALS) // BLOCK
    if model.reset_on == "cue":
        designs = designs.assign(win=block % 2, go_is_correct=block // 2 % 2)
    return designs.assign(**{model.reset_on: block}) if model.reset_on else designs


def calibration(case: str) -> dict[str, object]:
    """Fit people drawn from the prior. The truth's rank among a calibrated posterior's draws is uniform."""
    name, options = CASES[case]
    model, started = cogfit.catalog.MODELS[name](**options), time.process_time()
    table = model.simulate(designs=trials_for(model), participants=PEOPLE, seed=1)
    truths = table.groupby("participant").first()
    fit = cogfit.fit(model, table.drop(columns=truths.filter(like="true_").columns), verbose=False, checkpoint=False)
    posterior = fit.to_arviz()["posterior"].to_dataset().stack(sample=["chain", "draw"])
    by_name = {it: posterior[it].transpose("participant", "sample", ...).to_numpy() for it in model.priors}
    rng, ranks, correlations = np.random.default_rng(0), {}, {}
    for parameter, draws in scalars({it: v.reshape(-1, *v.shape[2:]) for it, v in by_name.items()}).items():
        draws, truth = draws.reshape(PEOPLE, -1), truths[f"true_{parameter}"].to_numpy()[:, None]
        ranks[parameter] = (draws < truth).mean(axis=1) + rng.random(PEOPLE) * (draws == truth).mean(axis=1)
        correlations[parameter] = stats.spearmanr(draws.mean(axis=1), truth[:, 0]).statistic
    uniformity = min(stats.kstest(own, "uniform").pvalue for own in ranks.values())
    return {
        "90% coverage": round(float((abs(np.array(list(ranks.values())) - 0.5) < 0.45).mean()), 3),
        "least p, times the parameters": round(min(1.0, float(uniformity) * len(ranks)), 3),
        "recovery": {parameter: round(float(value), 2) for parameter, value in correlations.items()},
        "warnings": fit.diagnostics()["code"].value_counts().to_dict(),
        "CPU seconds": round(time.process_time() - started),
    }


def cost(case: str, unit: float) -> dict[str, object]:
    """The CPU time of `cogfit fit` for one person, from a cold start to the report, in import units."""
    name, options = CASES[case]
    model = cogfit.catalog.MODELS[name](**options)
    flags = [part for option, value in options.items() for part in ("--option", f"{option}={value}")]
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "trials.csv")
        table = model.simulate(designs=trials_for(model), seed=1)
        table.drop(columns=table.filter(like="true_").columns).to_csv(path, index=False)
        seconds = cpu_seconds(["-m", "cogfit", "fit", name, str(path), *flags, "--out", "fit"], Path.cwd())
    return {"import units": round(seconds / unit, 1)}


def main() -> None:
    """Print a line for each model."""
    warnings.simplefilter("ignore", cogfit.CogfitWarning)
    what, *cases = sys.argv[1:]
    unit = float(np.median([cpu_seconds(["-c", IMPORTS], Path.cwd()) for _ in range(3)])) if what == "cost" else 0.0
    if unit:
        print(f"One unit: {unit:.2f} s")
    for case in cases or CASES:
        print(case, cost(case, unit) if what == "cost" else calibration(case), flush=True)


if __name__ == "__main__":
    main()
