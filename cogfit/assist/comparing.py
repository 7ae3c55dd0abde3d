"""`compare`: every contestant meets the same episodes, and each that learns is trained from several seeds."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from functools import partial
from typing import Any

import numpy as np

from cogfit import __version__
from cogfit.assist.game import Game
from cogfit.assist.helper import PRETRAINED
from cogfit.assist.helping import HelpTask
from cogfit.assist.outcome import Outcome, gathered
from cogfit.assist.population import Population, self_play
from cogfit.assist.scoring import score_helper, score_player, untrained_methods
from cogfit.assist.training import methods, train
from cogfit.assist.trajectories import Trajectories, read_trajectories
from cogfit.errors import CogfitError, checked_seed, counted, listed, suggestion, whole_number
from cogfit.learning.ppo import Ppo
from cogfit.progress import say
from cogfit.simulation.workers import Workers, cores, opened, run_jobs, sendable
from cogfit.storage.archive import Arrays
from cogfit.storage.checkpoint import Checkpoint, Journal, fingerprint, in_stages, journal

MOST_EPISODES, MOST_SEEDS = 200_000, 100
Task = HelpTask | Game


@dataclass(frozen=True)
class Contestant:
    """A method, with PPO's settings if it learns, and any trajectories that it was given."""

    method: str
    settings: Ppo | None
    recorded: Trajectories | None
    identity: str


@in_stages()
def compare(
    task: Task | Mapping[str, Task],
    contestants: Sequence[str] | Mapping[str, Any] | None = None,
    *,
    episodes: int = 10_000,
    seeds: int = 5,
    seed: int = 0,
    gaps: Sequence[Sequence[str]] = (),
    workers: Workers = None,
    checkpoint: Checkpoint = True,
    verbose: bool = True,
) -> Outcome:
    """Train and score helpers or teammates.

    Args:
        task: one task, or several conditions by name.
        contestants: methods, by default all that the task has. As a dict, each name has a method, or a dict of
            `method` and any of `Ppo`'s settings, `trajectories` and `columns`.
        episodes: how many each contestant is scored on, with each level of partner.
        seeds: how many times each is trained, self-play included.
        gaps: pairs of contestants. The results say what share of the way from the first to the second each gets.
        workers: a number of processes, a Dask scheduler's address, or a `distributed.Client`. By default, every core.
        checkpoint: a folder for finished work, so that the same call resumes. True means the user's cache folder.

    Returns:
        An `Outcome`, with each contestant's scores and their standard errors.
    """
    tasks = dict(task) if isinstance(task, Mapping) else {"": task}
    if len({methods(it) for it in tasks.values()}) != 1:
        raise CogfitError("Give one task or more, all of them HelpTasks or all of them Games.")
    whole_number("episodes", episodes, 100, MOST_EPISODES)
    numbers = [(checked_seed(seed) + it) % 2**32 for it in range(whole_number("seeds", seeds, 1, MOST_SEEDS))]
    entries = {condition: _contestants(it, contestants) for condition, it in tasks.items()}
    names = list(next(iter(entries.values())))
    if any(list(it) != names for it in entries.values()):
        raise CogfitError("The conditions have different options, rules or bounds. Name the contestants that all have.")
    for gap in gaps:
        if isinstance(gap, str) or len(gap) != 2 or len(set(gap) & set(names)) != 2:
            raise CogfitError(f"Each of gaps is a pair of contestants, from {listed(names)}; not {gap!r}.")

    known = fingerprint([it.identity for it in tasks.values()], seed, __version__)
    playing = {c: it for c, it in tasks.items() if isinstance(it, Game) and it.partners is None}
    workers = (cores() if sendable(tasks) else 1) if workers is None else workers
    with journal(checkpoint, known) as kept, opened(workers) as where:
        if kept.resumed and verbose:
            say("Resuming an unfinished comparison.")
        run = partial(_run, kept, where, verbose)
        jobs: dict[Any, Any] = {
            (condition, "self-play", number): (fingerprint(game.identity, game.self_play, number), (game, number))
            for condition, game in playing.items()
            for number in numbers
        }
        populations = {(name[0], name[2]): arrays for name, arrays in run(_population, jobs)}
        jobs = {}
        for condition, own in tasks.items():
            for name, entry in entries[condition].items():
                varies = entry.settings or (condition in playing and entry.method in playing[condition].rules)
                for number in numbers if varies else numbers[:1]:
                    met = populations.get((condition, number))
                    key = fingerprint(own.identity, entry.identity, number, met, episodes)
                    jobs[condition, name, number] = key, (own, entry, met, number, seed, episodes)
        results = dict(run(_contest, jobs))

    found = {c: {name: [results[it] for it in jobs if it[:2] == (c, name)] for name in names} for c in tasks}
    met_by = {c: [Population.restored(game, populations[c, it]) for it in numbers] for c, game in playing.items()}
    about = {"episodes": episodes, "seeds": seeds, "seed": seed, "cogfit": __version__}
    return gathered(tasks, found, met_by, [(a, b) for a, b in gaps], about)


def _run(
    journal: Journal, workers: Workers, verbose: bool, function: Any, jobs: dict[Any, tuple[str, tuple[Any, ...]]]
) -> Iterator[tuple[Any, Arrays]]:
    """Each job has a fingerprint and the function's arguments. Local processes keep checkpoints of their own."""
    yield from ((name, kept) for name, (key, _) in jobs.items() if (kept := journal.get(key)))
    left, local = {name: job for name, job in jobs.items() if not journal.get(job[0])}, isinstance(workers, int)
    workers = max(1, min(workers, len(left))) if local else workers
    inner = {"checkpoint": (local and journal.folder) or False, "verbose": verbose and workers == 1}
    if verbose and left:
        say(f"Running {counted(len(left), 'job')}. Each is a method with one seed.")
    results = run_jobs(function, ((*arguments, inner) for _, arguments in left.values()), workers)
    for done, (name, result) in enumerate(zip(left, results, strict=True), 1):
        journal.put(left[name][0], result)
        journal.write()
        if verbose:
            say(f"{done} of {len(left)}: {listed(filter(None, name[:-1]))}, seed {name[-1]}")
        yield name, result


def _contestants(task: Task, given: Any) -> dict[str, Contestant]:
    learned, plain = methods(task), untrained_methods(task)
    known = [*plain, *learned]
    if len(set(known)) < len(known):
        raise CogfitError(f"Each option, rule and bound needs a name of its own, and these are {listed(known, 40)}.")
    given = known if given is None else [given] if isinstance(given, str) else given
    if not isinstance(given, Mapping) and not (np.iterable(given) and all(isinstance(it, str) for it in given)):
        raise CogfitError(f"contestants is a list of methods' names, or a table of names and methods, not {given!r}.")
    found = {}
    for name, entry in (given if isinstance(given, Mapping) else {it: it for it in given}).items():
        options = dict(entry) if isinstance(entry, Mapping) else {"method": entry}
        if (method := options.pop("method", name)) not in known:
            raise CogfitError(f"There is no method {method!r}.{suggestion(method, known)} Choose from {listed(known)}.")
        takes = [it.name for it in fields(Ppo)] * (method in learned) + ["trajectories", "columns"] * (
            method in PRETRAINED
        )
        if unknown := [it for it in options if it not in takes]:
            raise CogfitError(f"{name} takes no {listed(unknown)}. Its settings: {listed(takes)}.")
        table = {key: options.pop(key) for key in ("trajectories", "columns") if key in options}
        recorded = None
        if isinstance(task, HelpTask) and "trajectories" in table:
            recorded = read_trajectories(task, table["trajectories"], method == "goals", table.get("columns"))
        elif table:
            raise CogfitError(f"{name} has columns, but no trajectories.")
        settings = replace(task.settings, **options) if method in learned else None
        found[str(name)] = Contestant(
            method, settings, recorded, fingerprint(method, settings, recorded and vars(recorded))
        )
    if not found:
        raise CogfitError(f"Give at least one contestant, from {listed(known)}.")
    return found


def _population(game: Game, seed: int, inner: dict[str, Any]) -> Arrays:
    return self_play(game, seed=seed, **inner).arrays()


def _contest(
    task: Task, entry: Contestant, met: Arrays | None, number: int, seed: int, episodes: int, inner: dict[str, Any]
) -> Arrays:
    population = Population.restored(task, met) if isinstance(task, Game) and met else None
    who: Any = entry.method
    found = {}
    if entry.settings:
        who = train(
            task, entry.method, entry.settings, partners=population, seed=number, trajectories=entry.recorded, **inner
        )
        found = {"curve": np.array(who.training["curve"]), "seconds": np.array(who.training["seconds"])}
    if isinstance(task, HelpTask):
        return found | score_helper(task, who, seed, episodes)
    partners: Any = population.partners if population else task.partners
    return found | score_player(task, who, partners, seed, episodes)
