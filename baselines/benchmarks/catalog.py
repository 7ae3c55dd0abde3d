"""Recovery and calibration of the built-in models, on people who are simulated from the prior."""

import argparse
import time
import warnings
from collections import Counter

import numpy as np
import pandas as pd
from scipy import stats

import cogfit
from cogfit.model.priors import scalars
from cogfit.model.symmetry import in_order
from cogfit.report import tables

TRIALS, BLOCK = 200, 25
CASES: dict[str, tuple[str, dict[str, object]]] = {name: (name, {}) for name in cogfit.catalog.MODELS}
CASES |= {
    "four-arms": ("bandit", {"arms": 4, "rewards": [0, 1]}),
    "kalman": ("bandit", {"arms": 3, "rule": "kalman"}),
    "collapsing-bounds": ("collapsing-bounds", {"deadline": 3.0}),
    "full-diffusion-deadline": ("full-diffusion", {"deadline": 5.0}),
    "continuous-report": ("continuous-report", {"swaps": True, "slots": True}),
    "fontanesi": ("learning-diffusion", {"form": "fontanesi"}),
    "weibull": ("psychometric", {"sigmoid": "weibull", "low": 0.01, "high": 1.0, "falling": False}),
    "signal-detection": ("signal-detection", {"lowest": 1, "highest": 4}),
}
"""Each model, and some variants, with options."""


def simulated(case: str, seed: int, people: int = 1) -> tuple[cogfit.Model, pd.DataFrame]:
    """Return a case's model and a table of random trials, in blocks for a learner."""
    name, options = CASES[case]
    model = cogfit.catalog.MODELS[name](**options)
    designs, block = model.random_designs(TRIALS), np.arange(TRIALS) // BLOCK
    if model.reset_on == "cue":
        # Each of the go/no-go task's cues is of one kind.
        designs = designs.assign(win=block % 2, go_is_correct=block // 2 % 2)
    designs = designs.assign(**{model.reset_on: block}) if model.reset_on else designs
    return model, model.simulate(designs=designs, participants=people, seed=seed)


def calibration(case: str, people: int, seed: int) -> dict[str, object]:
    """The truth's rank among a calibrated posterior's draws is uniform."""
    started, (model, table) = time.process_time(), simulated(case, seed, people)
    truths = table.groupby("participant").first().filter(like="true_")
    fit = cogfit.fit(model, table.drop(columns=truths.columns), verbose=False, checkpoint=False)
    # A posterior's arbitrary labels are sorted, so the truth's must be too.
    named = {name: truths.filter(regex=rf"^true_{name}(\[|$)").to_numpy() for name in model.priors}
    true = scalars(
        in_order(model, {name: it.reshape(people, *model.priors.shapes[name]) for name, it in named.items()})
    )
    rng, ranks, correlations = np.random.default_rng(0), {}, {}
    for parameter, _, values in tables.everyone(fit.tree, "posterior"):
        draws, truth = values.reshape(people, -1), true[parameter][:, None]
        ranks[parameter] = (draws < truth).mean(axis=1) + rng.random(people) * (draws == truth).mean(axis=1)
        correlations[parameter] = stats.spearmanr(draws.mean(axis=1), truth[:, 0]).statistic
    uniformity = {parameter: float(stats.kstest(own, "uniform").pvalue) for parameter, own in ranks.items()}
    worst = min(uniformity, key=uniformity.__getitem__)
    return {
        "90% coverage": round(float((abs(np.array(list(ranks.values())) - 0.5) < 0.45).mean()), 3),
        "least p, times the parameters": (round(min(1.0, uniformity[worst] * len(ranks)), 3), worst),
        "recovery": {parameter: round(float(value), 2) for parameter, value in correlations.items()},
        "warnings": fit.diagnostics()["code"].value_counts().to_dict(),
        "samplers": dict(Counter(it.get("Sampler", "").split(",")[0] for it in tables.about(fit.tree, "diagnostics"))),
        "CPU seconds": round(time.process_time() - started),
    }


def main() -> None:
    """Print a line for each model."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", help=f"by default all of: {', '.join(CASES)}")
    parser.add_argument("--people", type=int, default=20)
    parser.add_argument("--seed", type=int, default=1)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", cogfit.CogfitWarning)
    for case in arguments.cases or CASES:
        print(case, calibration(case, arguments.people, arguments.seed), flush=True)


if __name__ == "__main__":
    main()
