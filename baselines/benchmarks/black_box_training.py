"""An Analyst's training rate on a NumPy simulator, beside a compiled one.

The task is `rasch`. One simulator broadcasts over its parameters, and one cannot, since it uses `math`.
"""

import argparse
import math
import time
import warnings
from typing import Any

import numpy as np

import cogfit
from cogfit.design.optimising import Trainer

TRIALS = 10


def broadcasting(rng: np.random.Generator, params: Any, designs: Any) -> dict[str, np.ndarray]:
    """Plain NumPy."""
    chance = 1 / (1 + np.exp(designs["difficulty"] - params["ability"]))
    return {"correct": rng.random(len(chance)) < chance}


def looping(rng: np.random.Generator, params: Any, designs: Any) -> dict[str, list[bool]]:
    """Plain Python."""
    return {"correct": [rng.random() < 1 / (1 + math.exp(it - params["ability"])) for it in designs["difficulty"]]}


def main() -> None:
    """Print each one's simulated trials for a CPU second of training, once compiled, and the whole call's time."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--budget", type=int, default=20_000)
    parser.add_argument("--seconds", type=float, default=900.0)
    parser.add_argument("--only", choices=["compiled", "broadcasting", "looping"])
    given = parser.parse_args()
    warnings.simplefilter("ignore", cogfit.CogfitWarning)
    rasch = cogfit.catalog.rasch()
    declared = {"priors": dict(rasch.priors), "designs": rasch.designs, "outcomes": rasch.outcomes}
    boxes = {it.__name__: cogfit.BlackBox(it, independent_trials=True, **declared) for it in (broadcasting, looping)}
    iterate, clock = Trainer._iterate, []

    def timed(*arguments: Any) -> Any:
        result = iterate(*arguments)
        clock.append((time.process_time(), result[1][1].valid.size))
        return result

    Trainer._iterate = timed  # type: ignore[method-assign, assignment]
    for name, model in ({"compiled": rasch} | boxes).items():
        if given.only in (None, name):
            clock.clear()
            method, started = cogfit.Analyst(budget=given.budget, seconds=given.seconds), time.monotonic()
            cogfit.train(model, method, trials=TRIALS, checkpoint=False, verbose=False)
            rate = TRIALS * sum(people for _, people in clock[1:]) / (clock[-1][0] - clock[0][0])
            print(f"{name}: {rate:,.0f} trials a CPU second; the call took {time.monotonic() - started:.1f} s")


if __name__ == "__main__":
    main()
