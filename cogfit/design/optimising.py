"""Training, for every learned design method: run pilot simulations, improve the weights, and judge the result."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import numpy as np
import optax

from cogfit import __version__
from cogfit.design.base import Training
from cogfit.design.blocks import block_labels, checked_blocks
from cogfit.design.coding import Action, Coding
from cogfit.design.policy import firm
from cogfit.design.rollout import Mode, PolicyNetwork
from cogfit.diagnostics.diagnostic import Diagnostic
from cogfit.errors import CogfitError, SimulationError, positive_number, whole_number
from cogfit.inference.protocol import Run
from cogfit.learning import loop
from cogfit.learning.encoding import Encoding
from cogfit.learning.optimiser import together
from cogfit.learning.pace import Pace
from cogfit.learning.soap import REFRESH
from cogfit.model.base import BaseModel
from cogfit.model.batching import ONE_THREAD, RUN_ONCE, compiled_32
from cogfit.model.blackbox import BlackBox
from cogfit.model.fingerprint import Fingerprint
from cogfit.model.priors import Params
from cogfit.simulation.batches import Batches
from cogfit.simulation.failures import MOST_FAILING, Failures
from cogfit.simulation.guesses import Guesses
from cogfit.simulation.lapses import USUAL_RATE, checked_rate
from cogfit.simulation.probe import Probe
from cogfit.simulation.simulator import Simulator
from cogfit.simulation.stepping import Stepper, narrowed
from cogfit.storage.checkpoint import fingerprint

PEOPLE, EARLY_UPDATES = 128, 2560
TEAM, SMALL_BUDGET = 2, 1_000_000
"""Copies of the weights learn side by side, each on its own people, and are averaged every few updates.
A small budget goes further on one copy's smaller batches."""
LEAST_BUDGET, MOST_BUDGET = 10_000, 10**11
BRIEF_TRIALS, BRIEF_SECONDS = 300_000, 30
"""The Analyst's optimised code runs twice as fast, but within either of these it does not repay its compilation."""
JUDGED, TUNED = 1024, 4096
"""How many people score a policy, and how many tune a copy of the weights to a table."""
PILOT_TABLES, PILOT_PEOPLE = 16, 8
LEAST_ADVANTAGE = 0.02
"""A policy beats random designs if it gains this share more, by over three standard errors."""


class Scores(NamedTuple):
    """For each person: what their session gained, whether it was all the network's own, and whether it was valid."""

    gain: jax.Array
    own: jax.Array
    valid: jax.Array


Loss = Callable[[Any, jax.Array, jax.Array, Params, Mode, jax.Array], tuple[jax.Array, Scores]]
"""`loss(weights, key, points, params, mode, rate)`, with points shaped (size, people)."""


@dataclass(frozen=True, kw_only=True)
class Limits:
    """Training stops when it no longer improves, or at one of these.

    Attributes:
        seconds: the time limit of the whole call: setting up, compiling, training and judging the result.
        budget: the most people to simulate. Where this ends training, and not the clock, a seed repeats it exactly.
        lapses: one simulated person in four answers at random on this share of trials, so that the policy and its
            estimator withstand real people who do.
        blocks: how many equal blocks a session has, if the model is of a learner who starts afresh in each.
    """

    seconds: float = 900.0
    budget: int | None = None
    lapses: float = USUAL_RATE
    blocks: int = 1

    def __post_init__(self) -> None:
        positive_number("seconds", self.seconds)
        checked_rate(self.lapses)
        checked_blocks(self.blocks)
        if self.budget is not None:
            whole_number("budget", self.budget, LEAST_BUDGET, MOST_BUDGET)


class PilotSimulations:
    """A probe of the model, and some sessions of random trials, from which designs and outcomes get their scale."""

    def __init__(self, model: BaseModel, trials: int, method: str, likelihood: bool = False) -> None:
        """With `likelihood`, that too is part of the model's `identity`."""
        self.started = time.monotonic()
        if not model.designs:
            raise CogfitError(f"{model.name} has no designs, so {method} has nothing to choose. Use Random().")
        Stepper(model)
        self.identity = Probe.at_random(model, trials).identity
        if likelihood:
            self.identity = fingerprint(self.identity, Fingerprint.at_random(model, trials).digest)
        rng, self.failures = np.random.default_rng(0), Failures()
        parts = []
        for index in range(PILOT_TABLES):
            schedule = model.schedule(model.random_designs(trials, index))
            simulator = Simulator(model, schedule, index, shared=self.failures)
            outcomes, _ = simulator.outcomes(model.priors.sample(rng, PILOT_PEOPLE), 0)
            parts.append(schedule.designs | outcomes)
        self.failures.check()
        self.identity = fingerprint(self.identity, parts)
        pooled = {name: np.concatenate([part[name].ravel() for part in parts]) for name in parts[0]}
        blocks = {model.block_column: [0.0, 1.0]} if model.block_column else {}
        self.coding = Coding(model, Encoding.measured(model, pooled).scaling | blocks)


class Trainer:
    """Improves a network's weights on a loss. The weights are a tuple, and each part has one of the `optimisers`."""

    def __init__(
        self,
        network: PolicyNetwork,
        loss: Loss,
        optimisers: Sequence[optax.GradientTransformation],
        run: Run,
        people: int = PEOPLE,
        slow_to_compile: bool = False,
    ) -> None:
        """Each update learns from so many `people`. If it is `slow_to_compile`, a brief training is not optimised."""
        self._slow_to_compile = slow_to_compile
        self.policy_network, self.run, self.people = network, run, people
        # A black box is slow, and must not keep the clock and Ctrl-C waiting.
        most = 1 if isinstance(network.coding.model, BlackBox) else np.clip(480 // network.trials, 2, REFRESH)
        self.updates = 2 ** int(np.log2(most))
        self._optimisers = optimisers
        self._loss = loss
        self._step: Any = None
        self._state: Any = None
        self._compiled, self._has_lapses = False, False
        self._judged, self._seconds_a_round = JUDGED, 0.0

    @property
    def weights(self) -> Any:
        """The weights as they are now."""
        return jax.device_put(self._state[0])

    def train(
        self,
        pilot: PilotSimulations,
        limits: Limits,
        name: str,
        objective: str,
        modes: Callable[[int, int], tuple[float, float]],
    ) -> Training:
        """Train. `modes(updates made, most updates)` gives the first two fields of a `Mode`."""
        self._prepare(limits)
        is_black_box = isinstance(self.policy_network.coding.model, BlackBox)
        alone = is_black_box or (limits.budget or MOST_BUDGET) < SMALL_BUDGET
        team = 1 if alone else TEAM
        people = team * self.updates * self.people
        iterations = (limits.budget or MOST_BUDGET) // people
        # Some time is kept for judging the result, and for the model's fingerprint.
        kept = limits.seconds / 10 if is_black_box else min(3.0, limits.seconds / 10)
        early, seconds = EARLY_UPDATES // self.updates, limits.seconds - kept
        pace = Pace(seconds, iterations, pilot.started, early, 2 * early if alone else 9 * early // 8)

        def step(state: Any, iteration: int) -> tuple[Any, dict[str, Any]]:
            mode = self._mode(*modes(iteration * self.updates, iterations * self.updates), lapses=limits.lapses)
            batches = range(team * iteration, team * (iteration + 1))
            state, (loss, scores) = together(
                lambda batch: self._iterate(state, batch, mode, pace.rate), batches, self._compiled
            )
            self._compiled = True
            counted = scores.valid & (scores.own | ~scores.own.any())
            metrics = {"loss": loss.mean(), "score": scores.gain[counted].mean(), "failed": 1 - scores.valid.mean()}
            return state, metrics | pace.record()

        weights = self.policy_network.weights(np.random.default_rng(self.run.seed))
        first = compiled_32(self._first_state, RUN_ONCE)
        self._state, history = loop.train(
            jax.tree.map(np.asarray, first(weights)),
            step,
            iterations,
            identity=fingerprint(
                pilot.identity, limits, name, objective, self.policy_network.trials, self.run.seed, __version__
            ),
            checkpoint=self.run.checkpoint,
            label=f"Training {name}",
            verbose=self.run.verbose,
            done=pace.done,
        )
        self._seconds_a_round = (
            float(np.median(np.diff([row["seconds"] for row in history[-20:]]))) if history[1:] else 0.0
        )
        self.score_by(time.monotonic() + limits.seconds - pace.elapsed, 3)
        parts = np.array_split(np.arange(len(history)), min(60, len(history)))
        curve = {
            "sessions": [float((part[-1] + 1) * people) for part in parts],
            "score": [float(np.mean([history[i]["score"] for i in part])) for part in parts],
        }
        warnings: list[str] = [*pilot.failures.warnings()]
        if failed := np.mean([row["failed"] for row in history]):
            warnings.append(Diagnostic("sessions_failed", share=failed))
        verdict = f"Training ended at {pace.reason}, after {len(history) * people:,} simulated people."
        return Training(
            seconds=pace.elapsed, sessions=len(history) * people, curve=curve, verdict=verdict, warnings=warnings
        )

    def score_by(self, deadline: float, times: int) -> None:
        """Have `gains` use fewer people, if it could not otherwise be called so many times before the deadline."""
        rounds = (deadline - time.monotonic()) / max(times * self._seconds_a_round, 1e-9)
        self._judged = int(np.clip(int(rounds) * self.updates * self.people, 1, JUDGED))

    @property
    def tuning(self) -> int:
        """How many people one call of `gains(tuned=True)` simulates."""
        return self.updates * self.people * (len(self._rounds(self._judged)) + len(self._rounds(TUNED)))

    def gains(
        self, random: bool = False, table: Action | None = None, batch: int = 0, tuned: bool = False
    ) -> np.ndarray:
        """What a batch of new people gain under the network, random designs, or a table. NaN marks a failure.

        If `tuned`, a copy of the weights first learns from other people with those designs.
        """
        mode, state = self._mode(float(random), 0.0, table), self._state
        for index in self._rounds(TUNED * tuned):
            state = self._iterate(state, -1000 - index, mode, 0.3 / index)[0]
        first = -batch * max(8, len(self._rounds(JUDGED)))
        results = [self._iterate(state, first - index, mode, 0.0)[1][1] for index in self._rounds(self._judged)]
        return np.concatenate([np.where(scores.valid, scores.gain, np.nan).ravel() for scores in results])

    def judge(self, training: Training, measure: str, table: Action | None = None, tuned: bool = False) -> Training:
        """Put the same new people through the policy and through random designs, and say which did better."""
        if self.policy_network.coding.rules.cost:
            measure = f"{measure} at the cost of a random session"
        own, random = self.gains(table=table, tuned=tuned), self.gains(random=True, tuned=tuned)
        own, random = (gains[np.isfinite(own - random)] for gains in (own, random))
        gap, error = (own - random).mean(), (own - random).std() / np.sqrt(len(own))
        training.beat_random = bool(gap > max(3 * error, LEAST_ADVANTAGE * abs(random.mean())))
        result = (
            f"The policy {'beat' if training.beat_random else 'did not beat'} random designs: its {measure} is "
            f"{own.mean():.3g}, against {random.mean():.3g} (a difference of {gap:.2g} ± {error:.1g})."
        )
        training.verdict += f" {result}"
        if not training.beat_random:
            doubt = Diagnostic(
                "designs_no_better", measure=measure, score=own.mean(), random=random.mean(), gap=gap, se=error
            )
            training.warnings.append(doubt)
        return training

    def _prepare(self, limits: Limits) -> None:
        """Settle what compiled code needs to know about the simulated people."""
        network, model = self.policy_network, self.policy_network.coding.model
        is_brief = (limits.budget or MOST_BUDGET) * network.trials <= BRIEF_TRIALS or limits.seconds <= BRIEF_SECONDS
        self._step = compiled_32(self._updates, ONE_THREAD | (RUN_ONCE if is_brief and self._slow_to_compile else {}))
        network.blocks = block_labels(model, network.trials, limits.blocks)
        if isinstance(model, BlackBox):
            network.batches = Batches.quickest(model, self.run.workers)
        if limits.lapses:
            Guesses.of(model)
            self._has_lapses = True

    def _first_state(self, weights: Any) -> tuple[Any, list[Any]]:
        return weights, [rule.init(part) for rule, part in zip(self._optimisers, weights, strict=True)]

    def _rounds(self, people: int) -> range:
        return range(1, 1 + -(-people // (self.updates * self.people)))

    def _mode(self, random: float, disturbed: float, table: Action | None = None, lapses: float = 0.0) -> Mode:
        coding, trials = self.policy_network.coding, self.policy_network.trials
        blank = Action(np.zeros((len(coding.numbers), trials), "f"), dict.fromkeys(coding.lists, np.zeros(trials, "i")))  # type: ignore[arg-type]
        return Mode(
            np.float32(random),
            np.float32(disturbed),
            np.bool_(table is not None),
            table or blank,
            np.float32(lapses) if self._has_lapses else None,
        )

    def _iterate(self, state: Any, iteration: int, mode: Mode, rate: float) -> tuple[Any, Any]:
        priors, rng = self.policy_network.coding.model.priors, np.random.default_rng([self.run.seed, iteration % 2**32])
        points = priors.sample_points(rng, self.updates * self.people)
        people = jax.tree.map(
            lambda values: narrowed(values).reshape(self.updates, self.people, *values.shape[1:]),
            (points, priors.from_points(points)),
        )
        state, results = self._step(state, rng.integers(2**32, dtype=np.uint32), people, mode, np.float32(rate))
        results = jax.tree.map(np.asarray, results)
        if (failed := 1 - results[1].valid.mean()) > MOST_FAILING:
            raise SimulationError(
                f"{failed:.0%} of simulated sessions had an outcome that was NaN, out of range or not returned, too "
                "many to train on. Mend the simulator, or narrow the priors and designs to where it works."
            )
        return state, results

    def _updates(self, state: Any, seed: jax.Array, people: Any, mode: Mode, rate: jax.Array) -> tuple[Any, Any]:
        def update(state: Any, row: Any) -> tuple[Any, Any]:
            weights, moments = state
            key, (points, params) = row
            loss_and_gradients = jax.value_and_grad(self._loss, has_aux=True)
            results, gradients = loss_and_gradients(weights, key, points.T, params, mode, rate)
            parts = zip(self._optimisers, gradients, moments, weights, strict=True)
            updates = [rule.update(gradient, moment, weight) for rule, gradient, moment, weight in parts]
            steps = type(weights)(*(step for step, _ in updates))
            weights = jax.tree.map(lambda weight, step: weight + rate * step, weights, steps)
            return (weights, [moment for _, moment in updates]), results

        state, results = jax.lax.scan(update, state, (jax.random.split(jax.random.key(seed), self.updates), people))
        return firm(state), results
