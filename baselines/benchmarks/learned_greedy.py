"""`Greedy` on a learned likelihood, beside `Greedy` on the true one. The true likelihood scores both.

python -m baselines.benchmarks.learned_greedy certainty-equivalents
"""

import argparse
import warnings

import numpy as np

import cogfit
from baselines.benchmarks.analyst import TASKS, estimate, milliseconds
from cogfit.design.sessions import Sessions
from cogfit.evaluation.information import Bounds

CONTRASTIVE = 20_000


def main() -> None:
    """Print each policy's time for a trial, and its information."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("task", choices=TASKS)
    parser.add_argument("--people", type=int, default=96)
    parser.add_argument("--seconds", type=float, default=60, help="for learning the likelihood")
    given = parser.parse_args()
    warnings.simplefilter("ignore", cogfit.CogfitWarning)
    make, trials = TASKS[given.task]
    model = make()
    learned = cogfit.learn_likelihood(model, trials=trials, seconds=given.seconds, verbose=False)
    params, seeds = model.priors.sample(np.random.default_rng(100), given.people), np.arange(given.people)
    for name, source in {"learned": learned, "true": model}.items():
        policy = cogfit.train(source, cogfit.Greedy(), trials=trials)
        histories = Sessions(policy, model).run(params, seeds)
        lower, _ = Bounds(model, trials, CONTRASTIVE)(params, histories, seeds)
        print(f"{name}: sPCE {estimate(lower)}; {milliseconds(policy, histories):.1f} CPU ms a trial", flush=True)


if __name__ == "__main__":
    main()
