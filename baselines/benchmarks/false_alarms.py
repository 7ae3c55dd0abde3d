"""How often a fit warns of a misfit that people share: when the model is right, and when it is not.

Each row fits one pool of simulated people by default settings. People are fitted one by one, so any subset of the pool
is a study, and each rate is over random subsets. Subsets overlap, so the rates are rougher than their number suggests.
"""

import warnings
from typing import Any

import numpy as np
import pandas as pd

import cogfit
from cogfit.inference.verdict import shared_misses

STUDIES, SIZES = 100, (10, 40)


def pools() -> dict[str, tuple[Any, pd.DataFrame]]:
    """Return, for each row, the model to fit and its people."""
    retention, bandit, diffusion = cogfit.catalog.retention(), cogfit.catalog.bandit(), cogfit.catalog.diffusion()
    typical = {"a": 0.9, "b": 0.4}
    attentive = {"drift": 1.0, "boundary": 1.5, "non_decision": 0.3, "bias": 0.5, "lapse": 0.001}
    exponential = cogfit.catalog.retention(form="exponential").simulate(
        {"a": 0.9, "b": 0.05}, trials=100, participants=80
    )
    return {
        "retention, from the prior": (retention, retention.simulate(trials=100, participants=200)),
        "retention, all alike": (retention, retention.simulate(typical, trials=100, participants=200, seed=1)),
        "retention, all alike, 20 trials": (
            retention,
            retention.simulate(typical, trials=20, participants=200, seed=2),
        ),
        "bandit, from the prior": (bandit, bandit.simulate(trials=100, participants=100)),
        "diffusion, all alike, hardly lapsing": (diffusion, diffusion.simulate(attentive, trials=100, participants=80)),
        "wrong: a power law fitted to exponential forgetting": (retention, exponential),
        "diffusion, from the prior": (diffusion, diffusion.simulate(trials=200, participants=60, seed=3)),
    }


def main() -> None:
    """Print each row's share of studies with the warning, and its share of people with a misfit of their own."""
    warnings.simplefilter("ignore", cogfit.CogfitWarning)
    rng = np.random.default_rng(0)
    for name, (model, trials) in pools().items():
        table = cogfit.fit(model, trials, verbose=False, checkpoint=False).predictions()
        people, parts = table["participant"].unique(), []
        for size in SIZES:
            studies = (
                table[table["participant"].isin(rng.choice(people, size, replace=False))] for _ in range(STUDIES)
            )
            parts.append(f"{np.mean([bool(shared_misses(study)) for study in studies]):.0%} of studies of {size}")
        parts.append(f"all {len(people)} together: {'warned' if shared_misses(table) else 'not warned'}")
        parts.append(f"people flagged alone: {table.groupby('participant')['missed'].any().sum()}")
        print(f"{name}: {'; '.join(parts)}", flush=True)


if __name__ == "__main__":
    main()
