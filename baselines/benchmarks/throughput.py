"""How fast and how well the Analyst trains on `rasch`, and how long a live trial takes.

As a script, with an earlier release's folder as `PYTHONPATH`, it measures that release.
"""

import argparse
import resource
import time

import numpy as np

import cogfit
from baselines.benchmarks.design import measure

TRIALS, SESSIONS = 10, 200


def latencies(policy: cogfit.Policy) -> np.ndarray:
    """CPU milliseconds for one `tell` and the next `ask`, with no log, from the very first."""
    rng, times = np.random.default_rng(0), []
    for seed in range(SESSIONS):
        experiment, ability = cogfit.Experiment(policy, seed=seed), rng.normal(0, 2)
        design = experiment.ask()
        for _ in range(TRIALS - 1):
            correct, started = rng.logistic(ability) > design["difficulty"], time.process_time()
            experiment.tell({"correct": correct})
            design = experiment.ask()
            times.append(1000 * (time.process_time() - started))
    return np.array(times)


def main() -> None:
    """Print the figures."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--budget", type=int, default=100_000)
    model, method = cogfit.catalog.rasch(), cogfit.Analyst(budget=parser.parse_args().budget)
    analyst = cogfit.train(model, method, trials=TRIALS, checkpoint=False, verbose=False)
    seconds, peak = time.process_time(), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    error = measure("rasch", "analyst", analyst)["MSE"].mean()
    print(f"{analyst.training.sessions:,} people in {seconds:.0f} CPU s and {peak:.0f} MB; MSE {error:.4f}")
    for policy in (analyst, cogfit.train(model, cogfit.Greedy(), trials=TRIALS)):
        times = latencies(policy)
        median, slow = np.quantile(times, [0.5, 0.99])
        print(f"{policy}: mean {times.mean():.2f} ms, median {median:.2f}, 99% {slow:.2f}")


if __name__ == "__main__":
    main()
