"""`Study`: putting one contestant through the simulated people, and keeping the work."""

import tempfile
import time
import warnings
from collections.abc import Callable
from contextlib import closing, suppress
from dataclasses import dataclass, field
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import jax
import numpy as np

from cogfit.design.base import Training
from cogfit.design.filter import Filter
from cogfit.design.following import filter_of
from cogfit.design.loading import load
from cogfit.design.particle_filter import ParticleFilter, has_filter, particle_filter
from cogfit.design.policy import Policy
from cogfit.design.sessions import Sessions, affordable, proposed
from cogfit.design.stopping import StoppingRule
from cogfit.design.training import train
from cogfit.design.values import trial_values
from cogfit.errors import CogfitError, CogfitWarning, SimulationError, StorageError
from cogfit.evaluation import inferring
from cogfit.evaluation.contestants import Contestant
from cogfit.evaluation.information import Bounds
from cogfit.evaluation.people import SimulatedPeople
from cogfit.inference.exact import Exact
from cogfit.inference.fitting import choose_method
from cogfit.inference.protocol import FittingMethod
from cogfit.model.base import BaseModel
from cogfit.model.blackbox import BlackBox
from cogfit.model.design_rules import DesignRules
from cogfit.model.fingerprint import Fingerprint
from cogfit.model.settings import code_of, identity
from cogfit.model.snapshot import Snapshot
from cogfit.progress import progress
from cogfit.simulation.failures import MOST_FAILING
from cogfit.simulation.stepping import History, stacked
from cogfit.simulation.workers import Workers, run_jobs
from cogfit.storage.archive import Arrays, part_of
from cogfit.storage.atomic import replacing
from cogfit.storage.checkpoint import Journal, fingerprint

PEOPLE_AT_ONCE = 64
FITTED_AT_ONCE, FEWEST_JOBS = 32, 4
"""Each call of a fitting method has a fixed cost, which people share. There are still some jobs for the workers."""
TIMED_TRIALS, TIMED_SECONDS = 500, 3.0


@dataclass(frozen=True)
class Result:
    """One contestant under one training seed.

    Attributes:
        digests: shaped (people, trials, numbers, digest), and NaN after the trials that had no fit.
        reached: shaped (people, trials), whether any stopping rule has been met by then.
        each: other values for each person, by metric.
        reference: the reference posterior's digests, after the last trial.
    """

    training: Training
    inference: str
    histories: History
    digests: np.ndarray
    reached: np.ndarray
    each: Arrays
    latencies: np.ndarray
    reference: np.ndarray | None


@dataclass
class Study:
    """What all contestants share. `at` lists the trial counts after which a fitting method is run."""

    model: BaseModel
    known: Fingerprint
    trials: int
    people: SimulatedPeople
    seed: int
    seeds: int
    at: list[int]
    reference: FittingMethod | None
    contrastive: int | None
    rule: StoppingRule | None
    total_cost: float | None
    verbose: bool
    journal: Journal = field(default_factory=Journal)
    workers: Workers = 1
    _policies: dict[str, Policy] = field(default_factory=dict)
    _makers: dict[int, str] = field(default_factory=dict)
    _done: dict[str, Arrays] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.truth = self.people.truth(self.model)
        measurable = self.people.from_prior and has_filter(self.model)
        self._bounds = Bounds(self.model, self.trials, self.contrastive) if measurable else None

    def run(self, contestant: Contestant) -> list[Result]:
        """A result for each training seed. A method that learns nothing has only one."""
        maker, results = self._maker(contestant), []
        for index in range(self.seeds):
            policy = self._policy(contestant, maker, (self.seed + index) % 2**32)
            title = f"{contestant.title}, seed {index + 1}" if index else contestant.title
            key = fingerprint(maker, policy.label, index, self.total_cost)
            results.append(self._result(title, fingerprint(key, code_of(policy)), policy, contestant.inference))
            if policy is contestant.design or not _learned(policy):
                break
        return results

    def train_ahead(self, contestants: list[Contestant]) -> None:
        """Do every training on the workers. One that fails there is left to `run`, which says why."""
        if self.workers == 1:
            return
        jobs = {
            fingerprint(self._maker(it), seed): (it.design, seed)
            for it in contestants
            for seed in ((self.seed + index) % 2**32 for index in range(self.seeds))
            if not isinstance(it.design, Policy)
        }
        with tempfile.TemporaryDirectory() as scratch:
            folder = self.journal.folder or Path(scratch)
            jobs = {key: job for key, job in jobs.items() if not (folder / f"{key}.cogfit").exists()}
            files = run_jobs(partial(_trained, self.model, self.trials), jobs.values(), self.workers)
            with progress("Training on the workers", self.verbose) as report:
                for done, (key, saved) in enumerate(zip(jobs, files, strict=True), 1):
                    if saved:
                        (path := Path(scratch) / "policy.cogfit").write_bytes(saved)
                        with suppress(StorageError):
                            self._policies[key] = load(path, self.model, jobs[key][0])
                            with replacing(folder / f"{key}.cogfit") as temporary:
                                temporary.write_bytes(saved)
                    report(done / len(jobs))

    def _maker(self, contestant: Contestant) -> str:
        """A method or a user's policy may change as it runs, so it is known by what it was at first.

        Two of cogfit's policies may share a label, so each is known by its first contestant.
        """
        design = contestant.design
        ours = isinstance(design, Policy) and type(design).__module__.startswith("cogfit.")
        return self._makers.setdefault(id(design), contestant.title if ours else identity(design))

    def _policy(self, contestant: Contestant, maker: str, seed: int) -> Policy:
        method = contestant.design
        if isinstance(method, Policy):
            if method.trials != self.trials:
                raise CogfitError(f"Its policy is for {method.trials} trials, not {self.trials}.")
            if method.model is not self.model and (difference := self.known.difference(method.model)):
                raise CogfitError(f"Its policy is for another model: {difference}.")
            method.check_model()
            return method
        key, folder = fingerprint(maker, seed), self.journal.folder
        if key not in self._policies and folder:
            with suppress(StorageError):
                self._policies[key] = load(folder / f"{key}.cogfit", self.model, method)
        if key not in self._policies:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore", CogfitWarning)
                policy = self._policies[key] = train(
                    self.model, method, trials=self.trials, seed=seed, checkpoint=folder or False, verbose=self.verbose
                )
            if folder and _learned(policy):
                # The journal says so if its folder cannot be written.
                with suppress(StorageError):
                    policy.save(folder / f"{key}.cogfit")
        return self._policies[key]

    def _result(self, title: str, key: str, policy: Policy, method: FittingMethod | None) -> Result:
        histories, each = self._as_run(self._simulated(title, key, policy))
        source = self._filter_for(policy, method)
        if source is None and method is None:
            method, _ = choose_method(self.model, inferring.as_data(policy, histories.take([0]), np.zeros(1)))

        # Contestants with one design method share their sessions, and may yet follow them with different filters.
        followed = fingerprint(key, source and (source.name, source.lapses, source is policy.own_filter))
        found = self._filtered(title, followed, source, histories) if source else {}
        if source:
            # An experiment stops by a posterior that always allows for lapses.
            stopping = source if method else filter_of(policy, policy.lapses) or source
            found |= self._stops(title, followed, stopping, histories)
        name = source.name if source else ""
        if method:
            name = type(method).__name__
            for count in [self.trials] if source else self.at:
                fits = self._fitted(f"{title}: fits to {count} trials", key, policy, method, histories, count)
                found = self._with_fits(found, fits, count)

        each |= {"seconds_a_person": found["seconds"], "simulations_a_person": found["calls"]}
        if method:
            each["warned"] = found["warned"]
        posteriors = found["points"] if isinstance(source, ParticleFilter) else None
        each |= self._information(title, followed, histories, posteriors)
        reference = None
        if self.reference:
            fits = self._fitted(f"{title}: reference", key, policy, self.reference, histories, self.trials, True)
            reference = fits["digest"]
        timed = self._kept(fingerprint(key, "latency"), lambda: _latencies(policy, histories, self.people.seeds))
        reached = np.logical_or.accumulate(found["reached"], axis=1)
        return Result(policy.training, name, histories, found["digest"], reached, each, timed["seconds"], reference)

    def _simulated(self, title: str, key: str, policy: Policy) -> History:
        sessions = Sessions(policy, self.people.model, self.people.lapses)

        def simulate(rows: slice) -> Arrays:
            people = self.people.take(rows)
            histories = sessions.run(people.params, people.seeds)
            designs = {f"d/{name}": codes for name, codes in histories.designs.items()}
            outcomes = {f"o/{name}": codes for name, codes in histories.outcomes.items()}
            return designs | outcomes | {"seen": histories.seen}

        flat = self._gathered(f"{title}: sessions", key, simulate)
        if (lost := 1 - flat["seen"].mean()) > MOST_FAILING:
            raise SimulationError(f"{lost:.0%} of the simulated trials failed, too many for a comparison.")
        return History(part_of(flat, "d/"), part_of(flat, "o/"), flat["seen"])

    def _as_run(self, histories: History) -> tuple[History, Arrays]:
        """The sessions without any trials past the total cost, and each person's count of what was run and lost."""
        run, each = np.ones_like(histories.seen), {}
        if self.model.cost:
            _, costs = DesignRules.of(self.model).judged(histories.designs)
            run = affordable(costs, self.total_cost or np.inf)
            each = {"session_cost": (costs * run).sum(axis=1), "session_trials": run.sum(axis=1)}
        if (lost := run & ~histories.seen).any():
            each["lost_trials"] = lost.sum(axis=1)
        return histories._replace(seen=histories.seen & run), each

    def _filter_for(self, policy: Policy, method: FittingMethod | None) -> Filter | None:
        """What gives the posterior after every trial, if anything does."""
        if method is None and policy.own_filter:
            return policy.own_filter
        is_exact = method is None or isinstance(method, Exact)
        if not is_exact or not has_filter(self.model):
            return None
        # An experiment's posterior allows for lapses only once they show.
        return particle_filter(
            self.model, self.trials, lapses=policy.lapses if self.people.lapses and not method else 0
        )

    def _filtered(self, title: str, key: str, source: Filter, histories: History) -> Arrays:
        def follow(rows: slice) -> Arrays:
            return inferring.by_filter(source, histories.take(rows), self.people.seeds[rows], self.truth[rows])

        return self._gathered(f"{title}: posteriors", key, follow)

    def _stops(self, title: str, key: str, source: Filter, histories: History) -> Arrays:
        if (rule := self.rule) is None:
            return {"reached": np.zeros(histories.seen.shape, bool)}
        return self._gathered(
            f"{title}: stopping",
            (key, source.lapses, self._rule_key),
            lambda rows: inferring.stops(source, rule, histories.take(rows), self.people.seeds[rows]),
        )

    def _with_fits(self, found: Arrays, fits: Arrays, count: int) -> Arrays:
        """The results so far, with those of a fitting method after `count` trials."""
        shape = len(self.truth), self.trials
        digests = found["digest"] if found else np.full((*shape, *fits["digest"].shape[1:]), np.nan, np.float32)
        reached = found["reached"] if found else np.zeros(shape, bool)
        digests[:, count - 1], reached[:, count - 1] = fits["digest"], fits["reached"]
        return found | fits | {"digest": digests, "reached": reached}

    def _information(self, title: str, key: str, histories: History, posteriors: np.ndarray | None) -> Arrays:
        if (bounds := self._bounds) is None:
            return {}

        def measure(rows: slice) -> Arrays:
            people, known = self.people.take(rows), None if posteriors is None else posteriors[rows]
            lower, upper = bounds(people.params, histories.take(rows), people.seeds, known)
            return {"information_lower": lower, "information_upper": upper}

        return self._gathered(f"{title}: information", (key, "information", self.contrastive), measure)

    def _fitted(
        self,
        label: str,
        key: str,
        policy: Policy,
        method: FittingMethod,
        histories: History,
        count: int,
        reference: bool = False,
    ) -> Arrays:
        """A fitting method's results for everyone's first `count` trials."""
        job = key, self._makers.setdefault(id(method), identity(method)), count, reference, self._rule_key
        keys = [fingerprint(job, row) for row in range(len(self.truth))]
        left = [row for row, own in enumerate(keys) if own not in self._done and self.journal.get(own) is None]
        # A black box's fit takes so long that nothing is gained by sharing a call, and much lost by an interruption.
        shares_calls = inferring.fits_people_apart(method) and not isinstance(self.model, BlackBox)
        size = int(np.clip(len(left) // FEWEST_JOBS, 1, FITTED_AT_ONCE)) if shares_calls else 1
        batches = [np.array(left[start : start + size]) for start in range(0, len(left), size)]
        shortened = jax.tree.map(lambda codes: codes[:, :count], histories)
        seeds = self.people.seeds ^ reference
        jobs = (
            (shortened.take(rows), rows, self.truth[rows], int(seeds[0 if shares_calls else rows[0]]))
            for rows in batches
        )
        # A fit on a worker starts no workers of its own.
        fit_some = partial(inferring.by_method, policy, method, self.rule, None if self.workers == 1 else 1)
        with progress(label, self.verbose) as report, closing(run_jobs(fit_some, jobs, self.workers)) as results:
            for rows, people in zip(batches, results, strict=True):
                for row, found in zip(rows, people, strict=True):
                    self._kept(keys[row], found.copy)
                report((rows[-1] + 1) / len(keys))
        parts = [self._done.get(own) or self.journal.get(own) for own in keys]
        return stacked(parts)

    @cached_property
    def _rule_key(self) -> str | None:
        if self.rule is None:
            return None
        return fingerprint(self.rule.record(), Snapshot(self.rule.function).digest())

    def _gathered(self, label: str, key: Any, compute: Callable[[slice], Arrays]) -> Arrays:
        """`compute` for everyone, some people at a time."""
        count, size, parts = len(self.people.seeds), PEOPLE_AT_ONCE, []
        with progress(label, self.verbose) as report:
            for start in range(0, count, size):
                parts.append(self._kept(fingerprint(key, start), partial(compute, slice(start, start + size))))
                report(min(1.0, (start + size) / count))
        return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}

    def _kept(self, key: str, compute: Callable[[], Arrays]) -> Arrays:
        if key not in self._done:
            self._done[key] = self.journal.remember(key, compute)
        return self._done[key]


def _trained(model: BaseModel, trials: int, method: Any, seed: int) -> bytes | None:
    """A policy's file, if there is anything in it to keep."""
    with tempfile.TemporaryDirectory() as folder, suppress(Exception), warnings.catch_warnings():
        warnings.simplefilter("ignore", CogfitWarning)
        policy = train(model, method, trials=trials, seed=seed, checkpoint=False, verbose=False)
        if _learned(policy):
            policy.save(path := Path(folder) / "policy.cogfit")
            return path.read_bytes()
    return None


def _learned(policy: Policy) -> bool:
    """Whether a policy has anything to show for its training."""
    outside = not type(policy).__module__.startswith("cogfit.")
    return bool(policy.training.sessions or (outside and policy.arrays()))


def _latencies(policy: Policy, histories: History, seeds: np.ndarray) -> Arrays:
    """Seconds to take in a trial and propose the next, one person at a time, once compiled."""
    model, times, started = policy.model, [], time.perf_counter()
    for row in range(TIMED_TRIALS):
        history = histories.take(row % len(seeds))
        state = policy.start(int(seeds[row % len(seeds)]))
        for trial in range(policy.trials):
            shown = trial_values(model, history.take(trial))
            before = time.perf_counter()
            proposed(policy, state)
            state = jax.block_until_ready(policy.observe(state, *shown))
            times.append(time.perf_counter() - before)
            started = time.perf_counter() if len(times) == 1 else started
        if len(times) > TIMED_TRIALS or (len(times) > 1 and time.perf_counter() - started > TIMED_SECONDS):
            break
    return {"seconds": np.array(times[1:])}
