"""How fast the Analyst trains on `rasch`, and how long a live trial takes."""

import resource
import time

import numpy as np

import cogfit

TRIALS, SESSIONS = 10, 200


def latencies(policy: cogfit.Policy) -> np.ndarray:
    """Milliseconds for one `tell` and the next `ask`, with no log, from the very first."""
    rng, times = np.random.default_rng(0), []
    for seed in range(SESSIONS):
        experiment, ability = cogfit.Experiment(policy, seed=seed), rng.normal(0, 2)
        design = experiment.ask()
        for _ in range(TRIALS - 1):
            correct, started = rng.logistic(ability) > design["difficulty"], time.perf_counter()
            experiment.tell({"correct": correct})
            design = experiment.ask()
            times.append(1000 * (time.perf_counter() - started))
    return np.array(times)


def main() -> None:
    """Print the figures."""
    model = cogfit.catalog.rasch()
    analyst = cogfit.train(model, cogfit.Analyst(), trials=TRIALS, checkpoint=False)
    training, peak = analyst.training, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    print(f"{training.sessions * TRIALS / training.seconds:,.0f} trials/s for {training.seconds:.0f} s; {peak:.0f} MB")
    for policy in (analyst, cogfit.train(model, cogfit.Greedy(), trials=TRIALS)):
        times = latencies(policy)
        print(f"{policy}: median {np.median(times):.2f} ms, 99% {np.quantile(times, 0.99):.2f}, first {times[0]:.2f}")


if __name__ == "__main__":
    main()
