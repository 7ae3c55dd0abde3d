"""`TrainingSimulations`: batches of simulated people, new for each update or drawn from a fixed budget."""

import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import jax
import numpy as np

from cogfit import __version__
from cogfit.errors import CogfitError, positive_number, whole_number
from cogfit.inference.practice.plans import Plan, Plans
from cogfit.inference.protocol import Run
from cogfit.learning.encoding import Encoding
from cogfit.learning.supervised import TrainingTask, learn
from cogfit.model.base import BaseModel, check_free
from cogfit.model.blackbox import BlackBox
from cogfit.model.fingerprint import Fingerprint
from cogfit.model.priors import Params
from cogfit.model.schedule import Columns
from cogfit.model.sequences import values_a_trial
from cogfit.progress import progress
from cogfit.simulation.failures import Failures
from cogfit.simulation.probe import Probe
from cogfit.simulation.simulator import Simulator
from cogfit.simulation.stepping import narrowed
from cogfit.simulation.workers import worker_count
from cogfit.storage.checkpoint import Journal, fingerprint

BLACK_BOX_BUDGET, FEWEST, MOST_BUDGET = 10_000, 1000, 10**7
MOST_VALUES = 400_000_000
HELD_OUT, ALIKE = 768, 8
"""At least `ALIKE` people share each plan."""
FINGERPRINT_SESSIONS = 32
TRIALS_A_BATCH, FEWEST_A_BATCH, MOST_A_BATCH = 16_384, 16, 128


class People(NamedTuple):
    """People along the first axis, and their trials along the second. Padding is neither `seen` nor `scored`."""

    points: np.ndarray
    designs: Columns
    outcomes: Columns
    fresh: np.ndarray
    seen: np.ndarray
    scored: np.ndarray

    @classmethod
    def of(cls, plan: Plan, points: np.ndarray, outcomes: Columns, length: int) -> "People":
        """People who share a plan, in 32 bits. The last trial is repeated as padding, so that it is valid."""
        schedule, rows = plan.schedule, np.minimum(np.arange(length), plan.schedule.trials - 1)
        real = np.arange(length) < schedule.trials
        masks = (it[rows] & real for it in (schedule.fresh, ~schedule.lost, plan.scored))
        return cls(
            narrowed(points),
            {name: np.tile(narrowed(codes[rows]), (len(points), 1)) for name, codes in schedule.designs.items()},
            {name: np.asarray(codes[:, rows], np.float32) for name, codes in outcomes.items()},
            *(np.tile(mask, (len(points), 1)) for mask in masks),
        )

    @classmethod
    def join(cls, parts: list["People"]) -> "People":
        """Several groups as one."""
        return jax.tree.map(lambda *arrays: np.concatenate(arrays), *parts)

    def cut(self, counts: np.ndarray) -> "People":
        """Each person with their first so many trials."""
        real = np.arange(self.seen.shape[1]) < counts[:, None]
        return self._replace(fresh=self.fresh & real, seen=self.seen & real, scored=self.scored & real)

    def take(self, rows: Any) -> "People":
        """These people alone."""
        return jax.tree.map(lambda array: array[rows], self)


@dataclass
class Record:
    """How a network was trained. `verdict` says how well it did on new simulated people."""

    seed: int = 0
    seconds: float = 0.0
    simulations: int = 0
    verdict: str = ""
    warnings: list[str] = field(default_factory=list)


def check_limits(budget: object, seconds: object) -> None:
    """Refuse a budget or a time limit that no training could keep to."""
    if seconds is not None:
        positive_number("seconds", seconds)
    if budget is not None:
        whole_number("budget", budget, FEWEST, MOST_BUDGET)


def budget_for(model: BaseModel, budget: int | None) -> int | None:
    """Return the budget that was given, or a black box's default. None means new people for every update."""
    return BLACK_BOX_BUDGET if budget is None and isinstance(model, BlackBox) else budget


class TrainingSimulations:
    """A compiled model with no budget gives new people for every update.

    Attributes:
        held_out: people who are never trained on, by the length that they are padded to.
    """

    def __init__(
        self,
        model: BaseModel,
        plans: Plans,
        budget: int | None,
        run: Run,
        reserved: int = 0,
        points: np.ndarray | None = None,
    ) -> None:
        """`reserved` simulations of the budget are left for the caller. People are drawn from any `points`."""
        check_free(model)
        self._points = points
        self.model, self.plans, self.run, self.started = model, plans, run, time.monotonic()
        self.budget = budget_for(model, budget)
        if (self.budget or 0) * plans.high * values_a_trial(model.designs | model.outcomes) > MOST_VALUES:
            raise CogfitError(
                f"A budget of {self.budget:,} sessions of up to {plans.high:,} trials is over the limit of "
                f"{MOST_VALUES:,} numbers. Lower it{'' if isinstance(model, BlackBox) else ', or give none'}."
            )
        self.probe = Probe.on(model, plans.draw(np.random.default_rng(0), plans.high).schedule)
        shown = [(plan.schedule, plan.scored) for plan in plans.sessions], plans.low, plans.high
        rng = np.random.default_rng(1)
        sessions = [plans.draw(rng, plans.high).schedule for _ in range(FINGERPRINT_SESSIONS)]
        self.fingerprint = Fingerprint.of(model, sessions, likelihood=False)
        known = self.probe.identity, self.fingerprint.digest
        self.identity = fingerprint(known, shown, budget, points, run.seed, __version__)
        self.calls = self.probe.calls + reserved + (len(sessions) if isinstance(model, BlackBox) else 0)
        self.failures, self.workers = Failures(), 1
        self.held_out: dict[int, People] = {}
        self._pool: dict[int, People] = {}

    def sample_points(self, rng: np.random.Generator, count: int) -> np.ndarray:
        """Return new people's unconstrained parameters: from the prior, unless some were given."""
        return self.model.priors.sample_points(rng, count) if self._points is None else rng.choice(self._points, count)

    def simulate(self, kept: Journal) -> None:
        """Spend the budget, or with none simulate only the held-out people."""
        model, rng, lengths = self.model, np.random.default_rng([self.run.seed, 2]), self.plans.lengths
        total = self.budget - self.calls if self.budget else HELD_OUT
        if isinstance(model, BlackBox):
            call = model.call(self.probe.schedule, 0)
            self.workers = worker_count(self.run.workers, self.probe.seconds_a_call, total, call)
        points = self.sample_points(rng, total)
        params, found = model.priors.from_points(points), {length: [] for length in lengths}  # type: ignore[var-annotated]
        # With no designs, nothing is gained by many plans. A black box's workers share the people of one plan.
        few_plans = total >= (5000 if not model.designs or isinstance(model, BlackBox) else 50_000)
        alike = 4 * ALIKE if few_plans else ALIKE
        with progress("Simulating", self.run.verbose and bool(self.budget)) as report:
            for start in range(0, total, alike):
                length, rows = lengths[start // alike % len(lengths)], slice(start, start + alike)
                plan = self.plans.draw(rng, self.plans.counts(rng, length, 1)[0])
                simulator = Simulator(model, plan.schedule, int(rng.integers(2**32)), self.workers, self.failures)
                simulator.journal = kept if isinstance(model, BlackBox) else simulator.journal
                outcomes, returned = simulator.outcomes({name: it[rows] for name, it in params.items()}, fewest=0)
                found[length].append(People.of(plan, points[rows][returned], outcomes, length))
                report(start / total)
        self.failures.check()
        self.calls += total
        for length, parts in found.items():
            people = People.join(parts)
            held = min(len(people.points) // 10, HELD_OUT) if self.budget else len(people.points)
            self.held_out[length], self._pool[length] = people.take(slice(held)), people.take(slice(held, None))

    def encoding(self) -> Encoding:
        """An encoding scaled to the held-out people's trials."""
        groups = [(it.designs | it.outcomes, it.seen) for it in self.held_out.values()]
        sample = {name: np.concatenate([codes[name][seen].ravel() for codes, seen in groups]) for name in groups[0][0]}
        return Encoding.measured(self.model, sample)

    def fit_network(
        self,
        weights: Any,
        score: Callable[[Any, Any], jax.Array],
        prepare: Callable[[People], Any],
        *,
        epochs: float,
        seconds: float | None,
        label: str,
        updates: int | None = None,
        learning: dict[str, float] | None = None,
    ) -> tuple[Any, Record]:
        """Raise `score(weights, prepare(people))`. A budget's people are gone through `epochs` times.

        New people are learned from for so many `updates`, or until the score levels off. `learning` may give a
        `TrainingTask`'s rate and decay.
        """
        people = np.mean([self._size(length) for length in self.plans.lengths])
        held_out = [
            prepare(group.take(np.arange(start, start + self._size(length)) % len(group.points)))
            for length, group in self.held_out.items()
            for start in range(0, len(group.points), self._size(length))
        ]
        updates = round(epochs * self.budget / people) if self.budget else updates
        # A black box may take hours, and the time limit is the network's own.
        started = time.monotonic() if isinstance(self.model, BlackBox) else self.started
        weights, made, reason = learn(
            weights,
            TrainingTask(
                score,
                lambda rng, count: map(prepare, self._batches(rng, count)),
                held_out if self.budget else [],
                updates,
                **(learning or {}),
            ),
            started=started,
            # Some time is kept for judging the result.
            seconds=seconds and seconds - min(6.0, seconds / 10),
            seed=self.run.seed,
            identity=fingerprint(self.identity, label, seconds),
            checkpoint=self.run.checkpoint,
            label=label,
            verbose=self.run.verbose,
        )
        simulations = self.calls + (0 if self.budget else round(made * people))
        verdict = f"Training ended at {reason}, after {simulations:,} simulated people."
        return weights, Record(self.run.seed, 0.0, simulations, verdict, [*self.failures.warnings()])

    def _batches(self, rng: np.random.Generator, count: int) -> Iterator[People]:
        lengths = np.resize(rng.permutation(self.plans.lengths), count).tolist()
        if self.budget:
            yield from (
                self._pool[it].take(rng.integers(len(self._pool[it].points), size=self._size(it))) for it in lengths
            )
            return
        points = self.sample_points(rng, sum(map(self._size, lengths)))
        params, start = self.model.priors.from_points(points), 0
        for length in lengths:
            parts = []
            for rows in np.array_split(start + np.arange(self._size(length)), max(1, self._size(length) // 32)):
                parts.append(self._new(rng, length, points[rows], {name: it[rows] for name, it in params.items()}))
            people, start = People.join(parts), start + self._size(length)
            # Others stand in for those whose simulation failed, so that the shape stays.
            people = people if len(people.points) else self.held_out[length]
            yield people.take(np.arange(self._size(length)) % len(people.points))

    def _new(self, rng: np.random.Generator, length: int, points: np.ndarray, params: Params) -> People:
        counts = self.plans.counts(rng, length, len(points))
        plan = self.plans.draw(rng, counts.max())
        outcomes = self.model.run(params, plan.schedule, int(rng.integers(2**32)), np.arange(len(points)))
        people, faults = People.of(plan, points, outcomes, length), self.model.faults(outcomes)
        people = people.cut(counts)
        return people.take(np.setdiff1d(np.arange(len(points)), list(faults))) if faults else people

    def _size(self, length: int) -> int:
        """How many people a batch of this length has."""
        usual = np.clip(TRIALS_A_BATCH // length // FEWEST_A_BATCH * FEWEST_A_BATCH, FEWEST_A_BATCH, MOST_A_BATCH)
        return int(usual)
