"""What a trained Analyst's designs reveal, how much of that its own posterior holds, and how `Greedy` compares.

python -m baselines.benchmarks.analyst ces --budget 900000 --greedy 32 --contrastive 10000000 --checked 16

A budget under a million people trains on one core. Policies are kept in a folder, and trained only if absent.
"""

import argparse
import time
import warnings
from pathlib import Path

import jax
import numpy as np
from scipy import stats

import cogfit
from baselines.benchmarks import unseen_designs
from cogfit.design.sessions import Sessions
from cogfit.design.values import to_values
from cogfit.evaluation.information import Bounds
from cogfit.model.batching import compiled_32
from cogfit.model.priors import Params, scalars
from cogfit.model.symmetry import in_order
from cogfit.simulation.stepping import History

PUBLISHED = {"location-finding": 30, "ces": 10, "discounting": 20}
TASKS = {name: (cogfit.catalog.MODELS[name], trials) for name, trials in PUBLISHED.items()} | unseen_designs.TASKS
COVERED, DRAWS = 2048, 400


def estimate(terms: np.ndarray) -> str:
    """A mean and its standard error."""
    return f"{terms.mean():.2f} ± {stats.sem(terms):.2f}"


def simulated(policy: cogfit.Policy, people: int) -> tuple[Params, History, np.ndarray]:
    """The first of the same simulated people, who never lapse, with their sessions and seeds."""
    everyone = policy.model.priors.sample(np.random.default_rng(100), max(people, COVERED))
    params, seeds = {name: values[:people] for name, values in everyone.items()}, np.arange(people)
    return params, Sessions(policy).run(params, seeds), seeds


def own_posterior(policy: cogfit.Policy, params: Params, histories: History) -> tuple[np.ndarray, dict[str, float]]:
    """Each truth's log ratio of the network's posterior to the prior, and the coverage of 90% intervals."""
    assert policy.network and policy.own_filter
    agent, source, priors = policy.network[0], policy.own_filter, policy.model.priors

    def person(seed: jax.Array, point: jax.Array, history: History) -> tuple[jax.Array, jax.Array]:
        belief, _ = source.follow(jax.random.key(0), history)
        density = agent.log_density(agent.posterior(belief), point[:, None])[0]
        return density, source.sample(jax.random.key(seed), belief, DRAWS)

    points = priors.to_points(params)
    densities, drawn = compiled_32(jax.vmap(person))(np.arange(len(points)), points, histories)
    draws = priors.from_points(np.asarray(drawn, float).reshape(-1, priors.size))
    draws, truths = (scalars(in_order(policy.model, it)) for it in (draws, params))
    ranks = {name: (draws[name].reshape(-1, DRAWS) < truth[:, None]).mean(axis=1) for name, truth in truths.items()}
    coverage = {name: float((abs(rank - 0.5) <= 0.45).mean()) for name, rank in ranks.items()}
    return np.asarray(densities) - priors.log_density(points), coverage


def milliseconds(policy: cogfit.Policy, histories: History, people: int = 8) -> float:
    """The mean CPU time of one `ask` and `tell`, on simulated people's own sessions. The first only compiles."""
    spent = []
    for person in range(people + 1):
        own, experiment = histories.take(person), cogfit.Experiment(policy, seed=person)
        answers = [to_values(policy.model.recorded, own.take(trial).outcomes) for trial in range(policy.trials)]
        started = time.process_time()
        for answer in answers:
            experiment.ask()
            experiment.tell(answer)
        spent.append(time.process_time() - started)
    return 1000 * float(np.mean(spent[1:])) / policy.trials


def main() -> None:
    """Print a line for each figure."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("task", choices=TASKS)
    parser.add_argument("--budget", type=int)
    parser.add_argument("--seconds", type=float, default=3600)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--people", type=int, default=256, help="how many score the Analyst's designs")
    parser.add_argument("--greedy", type=int, default=0, help="how many score Greedy's")
    parser.add_argument("--contrastive", type=int, help="samples from the prior, for plain sPCE")
    parser.add_argument("--checked", type=int, help="give plain sPCE for so many people, beside the uncapped bound")
    parser.add_argument("--keep", type=Path, default=Path("policies"))
    given = parser.parse_args()
    warnings.simplefilter("ignore", cogfit.CogfitWarning)
    make, trials = TASKS[given.task]
    model, path = make(), given.keep / f"{given.task}-{given.budget or given.seconds}-{given.seed}.cogfit"
    if not path.exists():
        started, method = time.process_time(), cogfit.Analyst(budget=given.budget, seconds=given.seconds)
        trained = cogfit.train(model, method, trials=trials, seed=given.seed, verbose=False)
        trained.save(path)
        print(f"Trained in {time.process_time() - started:.0f} CPU s. {trained.training.verdict}", flush=True)

    policies = {"Analyst": (cogfit.load(path, model), given.people)}
    if given.greedy:
        policies["Greedy"] = cogfit.train(model, cogfit.Greedy(lapses=0), trials=trials), given.greedy
    bounds, gains = Bounds(model, trials, None if given.checked else given.contrastive), []
    for name, (policy, people) in policies.items():
        params, histories, seeds = simulated(policy, max(people, COVERED) if policy.network else people)

        def first(count: int, sessions: tuple[Params, History, np.ndarray] = (params, histories, seeds)) -> tuple:
            return jax.tree.map(lambda rows: rows[:count], sessions)

        lower, upper = bounds(*first(people))
        print(f"{name}, {people} people: lower bound {estimate(lower)}, upper {estimate(upper)}", flush=True)
        gains.append(lower[: given.greedy])
        if policy.network:
            own, coverage = own_posterior(policy, params, histories)
            print(f"  own posterior {estimate(own)}, short of the lower bound by {estimate(lower - own[:people])}")
            print(f"  coverage, of {len(own)}:", ", ".join(f"{key} {share:.1%}" for key, share in coverage.items()))
            print(f"  {milliseconds(policy, histories):.2f} CPU ms a trial", flush=True)
        if given.checked:
            plain, _ = Bounds(model, trials, given.contrastive)(*first(given.checked))
            cap = np.log(given.contrastive + 1)
            capped = -np.logaddexp(-lower[: given.checked], -cap)
            print(f"  of {given.checked}: sPCE {estimate(plain)}, the lower bound under its cap {estimate(capped)}")
    if 0 < given.greedy <= given.people:
        gaps = (gains[0] - gains[1]) / gains[1].mean()
        print(f"On the same people, the Analyst gains {1 + gaps.mean():.1%} ± {stats.sem(gaps):.1%} of Greedy's")


if __name__ == "__main__":
    main()
