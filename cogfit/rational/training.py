"""Training one policy across the prior, and measuring how near it is to policies trained for single people."""

from dataclasses import asdict, dataclass, replace
from functools import partial
from itertools import pairwise
from typing import Any

import jax
import numpy as np

from cogfit.diagnostics.diagnostic import Diagnostic, to_records
from cogfit.errors import ModelError
from cogfit.learning import loop, ppo
from cogfit.learning.encoding import centre_and_scale
from cogfit.model.batching import RUN_ONCE, compiled_32
from cogfit.model.priors import Params, describe_values, scalars
from cogfit.model.trained import TrainedRange, covered
from cogfit.rational import replay
from cogfit.rational.actor import Actor, Reactive, Remembering
from cogfit.rational.behaviour import Strategy
from cogfit.rational.levelling import Annealing, Returns, Tally, yardstick
from cogfit.rational.playing import Played, Player, Practice, Survey, count_of, drawn_people, repeated, taken
from cogfit.rational.policy import UserPolicy
from cogfit.simulation.stepping import narrowed
from cogfit.storage.checkpoint import Checkpoint, fingerprint, in_stages

TRAINING_PEOPLE = 2**16
CURVE_POINTS = 50
SPECIALIST_SHARE, SPECIALIST_RATE = 0.1, 0.4
"""A policy for one person gets this share of the iterations again, and starts at this share of the learning rate."""
TOLERATED_SHORTFALL = 0.05
"""As a share of the `yardstick`."""


def train(
    player: Player, settings: ppo.Ppo, seed: int, points: int, checkpoint: Checkpoint, verbose: bool
) -> tuple[UserPolicy, list[Diagnostic]]:
    """Return a trained policy, and the warnings to give of it. See `Pomdp.train`."""
    model, task = player.declared, player.task
    people = drawn_people(model, TRAINING_PEOPLE, np.random.default_rng(seed))
    relevant = list(people if task.policy_inputs is None else task.policy_inputs)
    scaling = {name: centre_and_scale(people[name]) for name in relevant if name in model.priors}
    limits: dict[str, Any] = {name: tuple(covered(model.priors, name, people[name], 0.05)) for name in relevant}
    limits |= {name: (space.low, space.high) for name, space in model.designs.items()}
    people = {name: narrowed(values) for name, values in people.items()}

    survey = player.survey(people)
    sample = taken(people, slice(survey.episodes))
    untrained, learner = _untrained(player, survey, scaling, settings, seed)
    before = player.sample(untrained, sample, 0)
    if not np.isfinite([before.returns, before.observed]).all():
        raise ModelError("The task gave a reward or an observation that is NaN or infinite.")
    record = {"settings": asdict(settings), "seed": seed, "discount": task.discount, "deadline": task.deadline}
    identity = fingerprint(before, sample, record, list(scaling), untrained.sizes)
    course = _Course(player.practice(untrained, settings, seed), settings, task.discount, identity, checkpoint, verbose)
    annealing = Annealing(settings.iterations, before.returns.mean(), settings.stop_early)

    def strategy_of(learner: ppo.Learner) -> Strategy:
        return replace(untrained, actor=learner.actor, decisive=task.decisive)

    with jax.enable_x64(False), in_stages():
        label = "Training the user policy"
        learner, history = course.run(learner, people, range(settings.iterations), annealing, label)
        strategy = strategy_of(learner)
        after = player.sample(strategy, sample, 0)
        rows = []
        for number, person in enumerate(_spread_people(sample, list(model.priors), points), 1):
            specialist = strategy_of(course.specialise(learner, person, len(history), f"{number} of {points}"))
            alone = repeated(person, survey.episodes)
            returns = [player.sample(behaviour, alone, 1).returns for behaviour in (untrained, strategy, specialist)]
            rows.append(_compared(describe_values({name: person[name] for name in model.priors}), *returns))

    record |= replay.random_numbers(player) | {
        "decisive": task.decisive,
        "steps": len(history) * settings.environments * settings.horizon,
        "levelled": annealing.turn is not None,
        "before": float(before.returns.mean()),
        "after": float(after.returns.mean()),
        "cut": int(after.cut.sum()),
        "episodes": survey.episodes,
        "returns": _curve(history),
        "points": rows,
        "warnings": to_records(_judged(before, after, rows)),
    }
    policy = UserPolicy(strategy, TrainedRange(limits), replay.record(player, sample, after), record)
    return policy, [*policy.warnings, *replay.cut_episodes(player, sample, after)]


@dataclass
class _Course:
    """Runs of PPO on one task, which share compiled code and resume as one."""

    practice: Practice
    settings: ppo.Ppo
    discount: float
    identity: str
    checkpoint: Checkpoint
    verbose: bool

    def run(
        self,
        learner: ppo.Learner,
        people: Params,
        iterations: range,
        annealing: Annealing,
        label: str,
        rate: float = 1.0,
    ) -> tuple[ppo.Learner, list[loop.Metrics]]:
        def step(state: tuple[ppo.Learner, Tally], count: int) -> Any:
            learner, tally = state
            remaining = rate * annealing.remaining(count)
            learner, loss, rewards, ended = self.practice.step(learner, people, iterations[count], remaining)
            tally, sums = tally.after(np.asarray(rewards), np.asarray(ended), self.discount)
            return (learner, tally), sums | {"loss": loss}

        (learner, _), history = loop.train(
            (self.practice.begin(learner, people), Tally.empty(self.settings.environments)),
            step,
            len(iterations),
            identity=fingerprint(self.identity, label),
            checkpoint=self.checkpoint,
            label=label,
            verbose=self.verbose,
            done=annealing.done,
        )
        return learner._replace(episodes=None), history

    def specialise(self, learner: ppo.Learner, person: Params, made: int, which: str) -> ppo.Learner:
        """Train further on one person alone, after so many iterations were `made` on everyone."""
        more = max(4, round(SPECIALIST_SHARE * made))
        people, annealing = repeated(person, TRAINING_PEOPLE), Annealing(more, 0.0, stop_early=False)
        label = f"Comparing it with a policy for one person, {which}"
        return self.run(learner, people, range(made, made + more), annealing, label, SPECIALIST_RATE)[0]


def _untrained(
    player: Player, survey: Survey, scaling: dict[str, Any], settings: ppo.Ppo, seed: int
) -> tuple[Strategy, ppo.Learner]:
    rng, head, memory = np.random.default_rng(seed), player.space.head, player.task.memory_size
    inputs = survey.observations + sum(np.size(centre) for centre, _ in scaling.values())
    inputs += (head.features if memory else 0) + (head.options if survey.masked else 0)
    actor: Actor = Reactive(ppo.new_actor(rng, memory + inputs, head.outputs, settings), head, survey.masked)
    critic = ppo.new_critic(rng, inputs + memory, settings)
    if memory:
        actor = Remembering.untrained(rng, actor.head, inputs, memory)
    learner = compiled_32(partial(ppo.new_learner, settings=settings), RUN_ONCE)(actor, critic)
    return Strategy(actor, tuple(scaling), tuple(scaling.values()), survey.scaling), learner


def _spread_people(people: Params, free: list[str], count: int) -> list[Params]:
    """The most typical person, and then outlying ones who are far apart. The prior's far tails are left out."""
    if not free or not count:
        return []
    values = np.column_stack(list(scalars({name: people[name] for name in free}).values()))
    ranks = values.argsort(axis=0).argsort(axis=0) / count_of(people)
    from_centre = np.linalg.norm(ranks - 0.5, axis=1)
    near = from_centre <= np.quantile(from_centre, 0.9)
    outer = [np.argmax(near * from_centre)]
    while len(outer) < count - 1:
        distances = np.linalg.norm(ranks[:, None] - ranks[outer], axis=2).min(axis=1)
        outer.append(np.argmax(near * distances))
    return [taken(people, row) for row in [from_centre.argmin(), *outer][:count]]


def _compared(point: str, random: np.ndarray, general: np.ndarray, alone: np.ndarray) -> dict[str, Any]:
    """The episodes of each policy had the same designs and random numbers."""
    means = {"random": random.mean(), "general": general.mean(), "alone": alone.mean()}
    means["error"] = (alone - general).std() / np.sqrt(len(alone))
    return {"point": point} | {name: float(value) for name, value in means.items()}


def _judged(before: Played, after: Played, points: list[dict[str, Any]]) -> list[Diagnostic]:
    gain = after.returns - before.returns
    if gain.mean() <= 3 * gain.std() / np.sqrt(len(gain)):
        return [Diagnostic("actions_no_better")]

    def excess(row: dict[str, Any]) -> float:
        tolerated = TOLERATED_SHORTFALL * yardstick(before.returns.mean(), after.returns.mean(), after.returns.std())
        return row["alone"] - row["general"] - 2 * row["error"] - tolerated

    worst = max(points, key=excess, default=None)
    if worst is None or excess(worst) <= 0:
        return []
    return [Diagnostic("policy_falls_short", point=worst["point"], general=worst["general"], alone=worst["alone"])]


def _curve(history: list[loop.Metrics]) -> list[float]:
    """The mean return in each of some equal parts of training, but for any in which no episode ended."""
    edges = np.linspace(0, len(history), min(CURVE_POINTS, len(history)) + 1).astype(int)
    parts = [Returns.of(history[start:end]) for start, end in pairwise(edges)]
    return [part.mean for part in parts if part.episodes]
