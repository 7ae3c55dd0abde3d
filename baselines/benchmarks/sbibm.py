"""`Amortised` on six tasks of the simulation-based inference benchmark (Lueckmann et al., 2021).

It takes a folder, in which `TASK/N/` holds the benchmark's files for observation N. Each observation is one trial with
several outcomes. The score is their classifier's accuracy at telling our draws from the 10,000 reference draws: 0.5 is
perfect, and fewer draws would flatter it. It needs scikit-learn.
"""

import argparse
import time
import warnings
from itertools import product
from pathlib import Path

import numpy as np
from sklearn.model_selection import KFold, cross_val_score
from sklearn.neural_network import MLPClassifier

import cogfit
from baselines.benchmarks.sbibm_tasks import NAMED, model_of, observation


def two_sample_score(ours: np.ndarray, reference: np.ndarray) -> float:
    # The benchmark trains its classifier in 32 bits.
    both = ((np.vstack([reference, ours]) - reference.mean(axis=0)) / reference.std(axis=0)).astype(np.float32)
    classifier = MLPClassifier((10 * both.shape[1],) * 2, max_iter=10_000, random_state=1)
    labels, folds = np.arange(len(both)) >= len(reference), KFold(5, shuffle=True, random_state=1)
    return float(cross_val_score(classifier, both, labels, cv=folds).mean())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("tasks", nargs="*", default=list(NAMED))
    parser.add_argument("--budgets", type=int, nargs="+", default=[1000, 10_000])
    parser.add_argument("--observations", type=int, nargs="+", default=[1, 2, 3])
    parser.add_argument("--seed", type=int, default=0)
    given = parser.parse_args()
    warnings.simplefilter("ignore", cogfit.CogfitWarning)
    for name, budget, number in product(given.tasks, given.budgets, given.observations):
        table, reference = observation(given.folder, NAMED[name], number)
        started, method = time.process_time(), cogfit.Amortised(budget, draws=len(reference))
        fit = cogfit.fit(model_of(NAMED[name]), table, method, seed=given.seed, verbose=False, checkpoint=False)
        seconds, draws = time.process_time() - started, fit.tree["posterior"].dataset["t"].values[0]
        score = two_sample_score(draws, reference)
        print(f"{name}, {budget:,} simulations, observation {number}: {score:.3f}, {seconds:.0f} CPU s", flush=True)


if __name__ == "__main__":
    main()
