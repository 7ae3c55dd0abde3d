"""How sessions withstand lapses and guessing: python -m baselines.benchmarks.lapses MODEL METHOD [--people N].

Simulated people answer none, a tenth or all of their trials at random. For each kind it prints the coverage of 90%
intervals, the posterior SD over the prior's, and the share who are flagged.
"""

import argparse
import time

import numpy as np

import cogfit
from cogfit import catalog
from cogfit.design.following import filter_of
from cogfit.design.guessing import flags
from cogfit.design.sessions import Sessions
from cogfit.evaluation.digests import HIGH, LOW, SD, digest, true_values
from cogfit.evaluation.information import Bounds
from cogfit.evaluation.people import SimulatedPeople


def scored(policy: cogfit.Policy, people: SimulatedPeople, information: bool) -> str:
    """Return the coverage, the geometric mean of the posterior SD over the prior's, and the share flagged."""
    model, source = policy.model, filter_of(policy, policy.lapses)
    assert source is not None
    histories = Sessions(policy, lapses=people.lapses).run(people.params, people.seeds)
    truth, prior = true_values(model, people.params), digest(model, model.priors.pilot(4000), np.full(1, np.nan))
    covered, narrowed, flagged = [], [], []
    for row, seed in enumerate(people.seeds):
        draws, doubts = source.posterior(histories.take(row), seed)
        found = digest(model, draws, truth[row])
        covered.append((found[:, LOW] <= truth[row]) & (truth[row] <= found[:, HIGH]))
        narrowed.append(np.log(found[:, SD] / prior[:, SD]))
        flagged.append(bool(flags(source, histories.take(row), seed, doubts)))
    line = f"coverage {np.mean(covered):.1%}, SD ratio {np.exp(np.mean(narrowed)):.3g}, flagged {np.mean(flagged):.1%}"
    if information and not people.lapses:
        lower, _ = Bounds(model, policy.trials)(people.params, histories, people.seeds)
        line += f", information {lower.mean():.2f} ± {lower.std() / len(lower) ** 0.5:.2f}"
    return line


def most_repeats(policy: cogfit.Policy, seed: int) -> int:
    """Return how often someone who tosses a coin gets their commonest design, to within 1% of each range."""
    model, rng, experiment = policy.model, np.random.default_rng(seed), cogfit.Experiment(policy, seed=seed)
    while not experiment.done:
        experiment.ask()
        experiment.tell({name: int(rng.integers(2)) for name in model.recorded})
    ranges = np.array([space.high - space.low for space in model.designs.values()])
    designs = experiment.table()[list(model.designs)].to_numpy() / ranges
    return (abs(designs[:, None] - designs).max(axis=-1) < 0.01).sum(axis=1).max()


def main() -> None:
    """Print a line for each rate."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", help="a function of cogfit.catalog")
    parser.add_argument("method", choices=["Greedy", "Analyst", "Random"])
    parser.add_argument("--trials", type=int, default=30)
    parser.add_argument("--people", type=int, default=200)
    parser.add_argument("--rates", type=float, nargs="*", default=[0.0, 0.1, 1.0])
    parser.add_argument("--budget", type=int, default=300_000, help="the Analyst's")
    parser.add_argument("--trusting", action="store_true", help="allow for no lapses")
    parser.add_argument("--information", action="store_true", help="also its lower bound, for those who never lapse")
    parser.add_argument("--repeats", type=int, default=0, help="also run so many coin tossers, on a binary task")
    given = parser.parse_args()
    settings = {"lapses": 0.0} if given.trusting else {}
    settings |= {"budget": given.budget} if given.method == "Analyst" else {}
    model, method = getattr(catalog, given.model)(), getattr(cogfit, given.method)(**settings)
    policy = cogfit.train(model, method, trials=given.trials, checkpoint=False, verbose=False)
    for rate in given.rates:
        found = scored(policy, SimulatedPeople.drawn(model, None, given.people, 0).lapsing(rate), given.information)
        print(f"{model.name}, {given.method}, {rate:.0%} random: {found} ({time.process_time():.0f} CPU s)", flush=True)
    if given.repeats:
        print(
            "Most repeats for each coin tosser:", sorted(int(most_repeats(policy, it)) for it in range(given.repeats))
        )


if __name__ == "__main__":
    main()
