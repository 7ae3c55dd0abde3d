"""The races of design methods: the time to train, and the time that a person waits for a trial."""

import time
from collections.abc import Callable
from functools import partial
from importlib import import_module
from typing import Any

import jax
import numpy as np
from scipy import special

import cogfit
from baselines.benchmarks.design import TRIALS, rasch_moments
from baselines.races.record import LIMIT, Race, Result
from cogfit.design.sessions import Sessions

GOAL, JUDGES = 0.5, 4096
BUDGETS = (40_000, 56_000, 80_000, 112_000, 160_000)
"""The Analyst's learning rate falls to zero by the end, so each budget is a training of its own."""
TUNED = {"people": 256, "steps": 66, "batch": 1024}
"""PPO's defaults suit costly environments, and large batches suit this one."""


def races(quick: bool) -> list[Race]:
    """The races."""
    trainings: Any = [partial(_analyst, budget) for budget in (BUDGETS[-2:-1] if quick else BUDGETS)]
    work, measure = f"training to an MSE of {GOAL:.2f} on `rasch`", "MSE of its own estimate"
    job: Any = partial(_stable_baselines, 20.0 if quick else LIMIT)
    found = [
        Race("training", work, measure, "training", peer, partial(job, **settings), {"Analyst": trainings}, goal=GOAL)
        for peer, settings in (("Stable-Baselines3", {}), ("Stable-Baselines3, tuned", TUNED))
    ]
    for task, peer, name in (("discounting", "ADOpy", "adopy_engine:AdoPy"), ("rasch", "Pyro", "pyro_oed:PyroOed")):
        job = partial(_trials, task, 2 if quick else {"rasch": 100, "discounting": 40}[task])
        budget = 10_000 if quick else {"rasch": 250_000, "discounting": 900_000}[task]
        ours: Any = {
            "Greedy": [partial(job, cogfit.Greedy())],
            "Analyst": [partial(job, cogfit.Analyst(budget=budget))],
        }
        work, measure = f"one trial of `{task}`", "information gained, in nats"
        found.append(Race(task, work, measure, "trial", peer, partial(job, name), ours, lower=False))
    return found


def _squared_error(difficulty: np.ndarray, correct: np.ndarray, estimates: np.ndarray) -> float:
    """Averaged over each person's exact posterior, which has far less noise than their one true ability."""
    mean, variance = rasch_moments(difficulty, correct)
    return float((variance + (estimates - mean) ** 2).mean())


def _analyst(budget: int) -> list[Result]:
    trainings, train, method = [], cogfit.train, cogfit.Analyst(budget=budget)
    for _ in range(2):
        model, started = cogfit.catalog.rasch(), time.perf_counter()
        policy = train(model, method, trials=TRIALS["rasch"], checkpoint=False, verbose=False)
        trainings.append(time.perf_counter() - started)
    seeds = np.arange(JUDGES, dtype=np.uint32)
    histories = Sessions(policy).run(model.priors.sample(np.random.default_rng(100), JUDGES), seeds)
    assert policy.own_filter
    estimates = policy.own_filter.courses(histories, seeds, 512).draws["ability"][:, -1].mean(axis=1)
    error = _squared_error(histories.designs["difficulty"], histories.outcomes["correct"], estimates)
    return [Result(budget, seconds, error, bool(warm)) for warm, seconds in enumerate(trainings)]


def _stable_baselines(limit: float, **settings: Any) -> list[Result]:
    from baselines.sb3_analyst import Sb3Analyst, Sb3Policy

    model, results = cogfit.catalog.rasch(), list[Result]()
    ability = model.priors.sample(np.random.default_rng(100), JUDGES)["ability"]

    def watch(policy: Sb3Policy, seconds: float) -> bool:
        if results and seconds < min(1.05 * results[-1].seconds, limit):
            return False
        rng, histories, items, answers = np.random.default_rng(0), policy.blank(JUDGES), [], []
        for _ in range(policy.trials):
            designs = policy.act(histories)[0]
            items.append(designs["difficulty"])
            answers.append(rng.logistic(ability) > items[-1])
            histories = policy.extended(histories, designs, {"correct": answers[-1]})
        estimates = model.priors.from_points(policy.act(histories)[1].astype(float))["ability"]
        results.append(Result(len(results), seconds, _squared_error(np.array(items).T, np.array(answers).T, estimates)))
        return results[-1].quality <= GOAL

    cogfit.train(model, Sb3Analyst(limit, watch=watch, **settings), trials=TRIALS["rasch"], verbose=False)
    return results[1:]


def _trials(task: str, people: int, method: Any) -> list[Result]:
    """Each person's mean wait for `tell` and the next `ask`, and what their session showed."""
    if isinstance(method, str):
        module, name = method.split(":")
        method = getattr(import_module(f"baselines.{module}"), name)()
    model, results = cogfit.catalog.MODELS[task](), []
    policy = cogfit.train(model, method, trials=TRIALS[task], checkpoint=False, verbose=False)
    truths, gained = model.priors.sample(np.random.default_rng(100), people), _information(model)
    respond = jax.jit(lambda seed, params, design: model.kernel.sample(jax.random.key(seed), params, design))
    for person in range(people):
        experiment, waits = cogfit.Experiment(policy, seed=person), []
        design, truth = experiment.ask(), {name: values[person] for name, values in truths.items()}
        while not experiment.done:
            outcome = jax.tree.map(int, respond(100 * person + experiment.trials, truth, design))
            started = time.perf_counter()
            experiment.tell(outcome)
            if not experiment.done:
                design = experiment.ask()
                waits.append(time.perf_counter() - started)
        results.append(Result(person, float(np.mean(waits)), gained(experiment.table())))
    return results


def _information(model: Any) -> Callable[[Any], float]:
    """The divergence of a session's posterior from the prior, by weighting many draws from the prior."""
    draws = model.priors.sample(np.random.default_rng(0), 100_000)
    score = jax.jit(
        jax.vmap(jax.vmap(lambda params, trial: model.log_likelihood(trial, params, trial), (None, 0)), (0, None))
    )

    def gained(table: Any) -> float:
        trials = {name: table[name].to_numpy(float) for name in model.designs | model.outcomes}
        weights = special.softmax(np.asarray(score(draws, trials), float).sum(axis=1))
        return float(np.log(len(weights)) - special.entr(weights).sum())

    return gained
