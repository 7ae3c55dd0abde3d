"""The methods of table 7.1 in Keurulainen (2024), each with the same time limit and one training seed."""

import sys
import warnings

import cogfit
from baselines.benchmarks.design import TRIALS, measure

SECONDS = {"rasch": 60, "location-finding": 120}


def methods(seconds: float) -> dict[str, cogfit.DesignMethod]:
    return {
        "dad": cogfit.Dad(seconds=seconds),
        "idad": cogfit.Dad(objective="critic", seconds=seconds),
        "blau": cogfit.Analyst(reward="spce", seconds=seconds),
        "minebed": cogfit.Fixed(objective="critic", seconds=seconds),
        "valentin": cogfit.Fixed(objective="critic", search="bayesian", seconds=seconds),
        "analyst": cogfit.Analyst(seconds=seconds),
        "random": cogfit.Random(),
    }


def main(task: str, *names: str) -> None:
    """Print the MSE on `rasch`, or sPCE on `location-finding`."""
    warnings.simplefilter("ignore", cogfit.CogfitWarning)
    model, known = cogfit.catalog.MODELS[task](), methods(SECONDS[task])
    for name in names or known:
        policy = cogfit.train(model, known[name], trials=TRIALS[task], checkpoint=False, verbose=False)
        (terms,) = measure(task, name, policy, proposal=False).values()
        error = terms.std() / len(terms) ** 0.5
        print(f"{task}, {name}: {terms.mean():.3f} ± {error:.3f}. {policy.training.verdict}", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
