"""`Study`: putting one contestant through the simulated people, and keeping the work."""

import tempfile
import time
import warnings
from collections.abc import Callable
from contextlib import closing, suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import jax
import numpy as np

from cogfit.design.base import Training
from cogfit.design.loading import load
from cogfit.design.particle_filter import has_filter, particle_filter
from cogfit.design.policy import Policy
from cogfit.design.sessions import Sessions, proposed
from cogfit.design.training import train
from cogfit.design.values import trial_values
from cogfit.errors import CogfitError, CogfitWarning, SimulationError, StorageError
from cogfit.evaluation import inferring
from cogfit.evaluation.contestants import Contestant
from cogfit.evaluation.information import Bounds
from cogfit.evaluation.people import People
from cogfit.inference.exact import Exact
from cogfit.inference.fitting import choose_method
from cogfit.inference.protocol import FittingMethod
from cogfit.model.base import BaseModel
from cogfit.model.fingerprint import Fingerprint
from cogfit.model.settings import code_of, identity
from cogfit.progress import progress
from cogfit.simulation.failures import MOST_FAILING
from cogfit.simulation.stepping import History
from cogfit.simulation.workers import Workers, run_jobs
from cogfit.storage.archive import Arrays, part_of
from cogfit.storage.atomic import replacing
from cogfit.storage.checkpoint import Journal, fingerprint

PEOPLE_AT_ONCE = 64
TIMED_TRIALS, TIMED_SECONDS = 500, 3.0


@dataclass(frozen=True)
class Result:
    """One contestant under one training seed.

    Attributes:
        digests: shaped (people, trials, numbers, digest), and NaN after the trials that had no fit.
        each: other values for each person, by metric.
        reference: the reference posterior's digests, after the last trial.
    """

    training: Training
    inference: str
    histories: History
    digests: np.ndarray
    each: Arrays
    latencies: np.ndarray
    reference: np.ndarray | None


@dataclass
class Study:
    """What all contestants share. `at` lists the trial counts after which a fitting method is run.

    `precise` says that there is a target precision.
    """

    model: BaseModel
    known: Fingerprint
    trials: int
    people: People
    seed: int
    seeds: int
    at: list[int]
    reference: FittingMethod | None
    contrastive: int | None
    precise: bool
    verbose: bool
    journal: Journal = field(default_factory=Journal)
    workers: Workers = 1
    _policies: dict[str, Policy] = field(default_factory=dict)
    _makers: dict[int, str] = field(default_factory=dict)
    _done: dict[str, Arrays] = field(default_factory=dict)

    def __post_init__(self) -> None:
        measurable = self.people.from_prior and has_filter(self.model)
        self._bounds = Bounds(self.model, self.trials, self.contrastive) if measurable else None

    def run(self, contestant: Contestant) -> list[Result]:
        """A result for each training seed. A method that learns nothing has only one."""
        maker, results = self._maker(contestant), []
        for index in range(self.seeds):
            policy = self._policy(contestant, maker, (self.seed + index) % 2**32)
            title, key = contestant.title + f", seed {index + 1}" * bool(index), fingerprint(maker, policy.label, index)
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
        people, sessions = self.people, Sessions(policy, self.people.model)

        def simulate(rows: slice) -> Arrays:
            run = sessions.run({name: values[rows] for name, values in people.params.items()}, people.seeds[rows])
            return (
                {f"d/{n}": it for n, it in run.designs.items()}
                | {f"o/{n}": it for n, it in run.outcomes.items()}
                | {"seen": run.seen}
            )

        flat = self._gathered(f"{title}: sessions", key, simulate)
        histories = History(part_of(flat, "d/"), part_of(flat, "o/"), flat["seen"])
        if (lost := 1 - histories.seen.mean()) > MOST_FAILING:
            raise SimulationError(f"{lost:.0%} of the simulated trials failed, too many for a comparison.")
        name, digests, each = self._inferred(title, key, policy, method, histories)
        if bounds := self._bounds:

            def measure(rows: slice) -> Arrays:
                params = {name: values[rows] for name, values in people.params.items()}
                lower, upper = bounds(params, histories.take(rows), people.seeds[rows])
                return {"information_lower": lower, "information_upper": upper}

            each |= self._gathered(f"{title}: information", (key, self.contrastive), measure)
        each |= {"lost_trials": (~histories.seen).sum(axis=1)} if lost else {}
        reference = (
            self._fitted(f"{title}: reference", key, policy, self.reference, histories, self.trials, True)["digest"]
            if self.reference
            else None
        )
        latencies = self._kept(
            fingerprint(key, "latency"), lambda: {"all": _latencies(policy, histories, people.seeds)}
        )["all"]
        return Result(policy.training, name, histories, digests, each, latencies, reference)

    def _inferred(
        self, title: str, key: str, policy: Policy, method: FittingMethod | None, histories: History
    ) -> tuple[str, np.ndarray, Arrays]:
        """The inference method's name, everyone's digests, and their costs."""
        tracker = policy.own_filter if method is None else None
        if tracker is None and has_filter(self.model) and (method is None or isinstance(method, Exact)):
            tracker = particle_filter(self.model, self.trials)
        digests = None
        if tracker:
            found = self._gathered(
                f"{title}: posteriors",
                (key, tracker.name, self.precise),
                lambda rows: inferring.by_filter(tracker, histories.take(rows), self.people.seeds[rows], self.precise),
            )
            name, digests = tracker.name, found["digest"].copy()
        elif method is None:
            method, _ = choose_method(self.model, inferring.as_data(policy, histories.take(0)))
        for count in [] if method is None else [self.trials] if tracker else self.at:
            assert method is not None
            name, found = (
                type(method).__name__,
                self._fitted(f"{title}: fits to {count} trials", key, policy, method, histories, count),
            )
            if digests is None:
                digests = np.full((len(histories.seen), self.trials, *found["digest"].shape[1:]), np.nan, np.float32)
            digests[:, count - 1] = found["digest"]
        assert digests is not None
        return (
            name,
            digests,
            {"seconds_a_person": found["seconds"], "simulations_a_person": found["calls"]}
            | ({"warned": found["warned"]} if method else {}),
        )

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
        """A fitting method's results for everyone, one job a person."""
        job = key, self._makers.setdefault(id(method), identity(method)), count, reference
        keys = [fingerprint(job, row) for row in range(len(self.people.seeds))]
        left = [row for row, it in enumerate(keys) if it not in self._done and self.journal.get(it) is None]
        seeds = self.people.seeds ^ reference
        jobs = ((histories.take(row), count, int(seeds[row])) for row in left)
        # A fit on a worker starts no workers of its own.
        one = partial(inferring.by_method, policy, method, None if self.workers == 1 else 1)
        with (
            progress(label, self.verbose) as report,
            closing(run_jobs(one, jobs, self.workers)) as results,
        ):
            parts = []
            for it in keys:
                parts.append(self._kept(it, lambda: next(results)))
                report(len(parts) / len(keys))
        return {name: np.stack([part[name] for part in parts]) for name in parts[0]}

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


def _latencies(policy: Policy, histories: History, seeds: np.ndarray) -> np.ndarray:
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
    return np.array(times[1:])
