"""Searches over whole tables of designs, which a trainer scores. The last axis of a table counts its trials."""

import time
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from cogfit.design.coding import Action, Used
from cogfit.design.optimising import Trainer
from cogfit.inference.bolfi.gp import Processes
from cogfit.learning.networks import to_arrays
from cogfit.model.batching import compiled_32
from cogfit.model.priors import Params
from cogfit.progress import progress
from cogfit.simulation.stepping import History, run_trials
from cogfit.storage.archive import Arrays
from cogfit.storage.checkpoint import fingerprint, journal

CANDIDATES, EXCHANGES = 8, 40
FIRST, PROPOSED, PARENTS = 12, 1000, 4


def best_table(trainer: Trainer) -> Action:
    """The best of some tables drawn from the schedule, and its mode. The mode alone can be far worse than a draw."""
    network = trainer.policy_network

    def draw(weights: Any, seed: jax.Array, noise: jax.Array) -> Action:
        memory = network.begin(weights, 1)

        def choose(used: Used, given: Any) -> tuple[Params, Action]:
            trial, base_noise = given
            distribution, _ = network.decide(weights, memory, used, trial, base_noise)
            mode = Action(distribution.mean, {name: logs.argmax(axis=0) for name, logs in distribution.lists.items()})
            action = jax.tree.map(partial(jnp.where, noise), network.taken(distribution, base_noise), mode)
            return network.coding.design(action), action

        def update(used: Used, trial: History, action: Action) -> Used:
            return network.coding.spend(used, trial.designs)

        inputs = jnp.arange(network.trials), network.base_noise(jax.random.key(seed), network.trials, 1)
        _, _, actions = run_trials(choose, _nobody, update, (network.coding.unused(1), None), inputs)
        return jax.tree.map(lambda part: part[..., 0].T, actions)

    drawn = compiled_32(draw)
    count = CANDIDATES if network.noisy.any() or network.coding.lists else 1
    tables = [drawn(trainer.weights, np.uint32(index), np.bool_(index > 0)) for index in range(count)]
    return max(tables, key=lambda table: np.nanmean(trainer.gains(table=table, batch=1))) if count > 1 else tables[0]


def _nobody(person: None, design: Params, given: Any) -> tuple[None, Params, bool]:
    """A table does not wait for answers, so none is simulated."""
    return None, {}, False


def exchanged(trainer: Trainer, table: Action, deadline: float) -> Action:
    """Try copying one trial's design over another's. No gradient carries a trial from one peak to the next."""
    trials, table = trainer.policy_network.trials, jax.tree.map(np.asarray, table)
    if trainer.policy_network.coding.pools:
        return table
    gains = trainer.gains(table=table, batch=2)
    for pair in np.random.default_rng(trainer.run.seed).permutation(trials**2)[:EXCHANGES]:
        if time.monotonic() > deadline:
            break
        rows = np.where(np.arange(trials) == pair // trials, pair % trials, np.arange(trials))
        other = jax.tree.map(lambda it, rows=rows: it[..., rows], table)
        gaps = trainer.gains(table=other, batch=2) - gains
        if np.nanmean(gaps) > 3 * np.nanstd(gaps) / np.sqrt(len(gaps)):
            table, gains = other, gains + gaps
    return table


def by_bayesian_optimisation(trainer: Trainer, rounds: int, deadline: float) -> tuple[Action, int]:
    """Valentin et al. (2021): tune a copy of the critic to each table, and model its bound by a Gaussian process.

    It gives the best table, and how many were tried.
    """
    coding, trials = trainer.policy_network.coding, trainer.policy_network.trials
    rng = np.random.default_rng(trainer.run.seed)
    count, sizes = len(coding.numbers), np.array([len(codes) for codes in coding.lists.values()])[:, None]

    def random(seed: jax.Array) -> jax.Array:
        table = coding.action(coding.rules.session(jax.random.key(seed), trials))
        return jnp.concatenate([table.numbers, *(table.positions[name][None] for name in coding.lists)])

    def action(rows: Any) -> Action:
        return Action(rows[:count].astype("f"), dict(zip(coding.lists, rows[count:].astype("i"), strict=True)))

    def tidy(rows: np.ndarray) -> np.ndarray:
        """Where order does not matter, the process should not have to learn that."""
        return rows[:, np.lexsort(rows[::-1])] if coding.model.independent_trials else rows

    def varied(rows: np.ndarray) -> np.ndarray:
        """Some trials are replaced, by new ones or by copies, and then the numbers are stretched and shaken."""
        donor = stock[rng.integers(len(stock))] if rng.random() < 0.5 else rng.permutation(rows, axis=1)
        mixed = np.where(rng.random(trials) < rng.random() ** 2, donor, rows)
        repeats = any(len(set(mixed[count + list(coding.lists).index(name)])) < trials for name in coding.pools)
        mixed = rows.copy() if repeats else mixed
        stretch, shake = rng.normal(0, 0.3, (count, 1)), 0.3 * rng.random() ** 2 * rng.standard_normal((count, trials))
        mixed[:count] = np.clip(mixed[:count] * np.exp(stretch) + shake, coding.low, coding.high)
        return tidy(mixed)

    def inputs(tables: Any) -> np.ndarray:
        scales = np.vstack([np.ones((count, 1)), sizes.reshape(-1, 1) / 3])
        return (np.array(tables) / scales).reshape(len(tables), -1) / trials**0.5

    def scored(rows: np.ndarray) -> Arrays:
        return {"bound": np.nanmean(trainer.gains(table=action(rows), batch=1, tuned=True))}

    drawn = compiled_32(jax.vmap(random))(rng.integers(2**32, size=PROPOSED, dtype=np.uint32))
    stock = [tidy(rows) for rows in np.asarray(drawn, float)]
    tables, bounds, process, table, best = list[np.ndarray](), [], None, stock[0], stock[0]
    known = fingerprint("search", to_arrays(trainer.weights), trainer.run.seed)
    with journal(trainer.run.checkpoint, known) as kept, progress("Searching", trainer.run.verbose) as report:
        while len(tables) < rounds and time.monotonic() < deadline:
            tables.append(table)
            bounds.append(kept.remember(fingerprint(table), partial(scored, table))["bound"])
            report(len(tables) / rounds)
            table, best = stock[len(tables)], tables[np.argmax(bounds)]
            if len(tables) >= FIRST:
                process = Processes.fit(inputs(tables), np.array(bounds)[:, None], np.zeros((len(tables), 0)), process)
                parents = np.argsort(-process.mean(inputs(tables))[:, 0])[:PARENTS]
                proposals = [varied(tables[index]) for index in np.resize(parents, PROPOSED)]
                mean, variance = process.predict(inputs(proposals))
                table, best = proposals[np.argmax(mean + 2 * np.sqrt(variance))], tables[parents[0]]
    return action(best), len(tables)
