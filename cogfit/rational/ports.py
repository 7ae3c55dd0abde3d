"""Does a port of a task behave as the original does?

The two draw different random numbers, so single episodes cannot be compared. But if both get the same person, design
and script of actions, every measure of an episode has the same distribution in both. The two episodes of a pair can
then be swapped, so their difference has a mean of 0, whatever it is weighted by that both had in common.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from cogfit.errors import CogfitError, ModelError, checked_seed, listed, whole_number
from cogfit.learning.actions import FORBIDDEN, Mixed
from cogfit.model.priors import Params, scalars
from cogfit.model.schedule import Columns
from cogfit.rational.behaviour import Script
from cogfit.rational.playing import Played, Player, Steps, drawn_people, taken
from cogfit.rational.task import Task
from cogfit.simulation.stepping import narrowed

FALSE_ALARMS = 0.001
"""The most often that a faithful port fails."""
LONGEST_SCRIPT, MOST_SCRIPTED = 128, 50_000_000
PREFERENCE = 100.0
"""Added to the logit of an action that a script is to repeat."""


@dataclass(frozen=True)
class PortCheck:
    """What `check_port` found.

    Attributes:
        table: a row for each measure of an episode: its mean in the `original` and in the `port`; the `aspect` in
            which they differ most, and that difference as a `z` score; and whether it `differs` beyond chance.
        notes: what was not compared, and any settings that differ.
    """

    table: pd.DataFrame
    notes: tuple[str, ...]

    @property
    def passed(self) -> bool:
        """Whether no measure differs."""
        return not self.table["differs"].any()

    def __bool__(self) -> bool:
        return self.passed

    def __str__(self) -> str:
        differing = listed(self.table.index[self.table["differs"]])
        verdict = "The port behaves as the original does." if self.passed else f"The port differs in: {differing}."
        return "\n".join([self.table.to_string(float_format="{:.4g}".format), *self.notes, verdict])


def compare(original: Any, port: Task, behaviour: Any, episodes: int, seed: int) -> PortCheck:
    """Return what `check_port` describes. `behaviour` is a policy for the original, or None."""
    if not isinstance(port, Task):
        raise CogfitError(f"The port must be a cogfit.Pomdp, not {port!r}.")
    episodes, rng = whole_number("episodes", episodes, 100, 1_000_000), np.random.default_rng(checked_seed(seed))
    first, second = replace(original, discount=1.0).player(), replace(port, discount=1.0).player()
    notes = _check_declarations(first, second)
    notes += [
        f"{name} is {getattr(original, name)} in the original and {getattr(port, name)} in the port, so their best "
        "policies may differ."
        for name in ("discount", "deadline", "decisive", "memory")
        if getattr(original, name) != getattr(port, name)
    ]
    people = {name: narrowed(values) for name, values in drawn_people(first.declared, episodes, rng).items()}
    # The port's own fixed values are part of what is checked.
    others = drawn_people(second.declared, episodes, rng) | {name: people[name] for name in second.declared.priors}
    widths = [first.survey(people).observations, second.survey(others).observations]
    if widths[0] != widths[1]:
        notes.append(f"Observations were not compared: the original has {widths[0]} numbers and the port {widths[1]}.")

    head, length = first.space.head, min(original.max_steps, LONGEST_SCRIPT)
    if episodes * length * head.outputs > MOST_SCRIPTED:
        raise CogfitError(f"With so many actions, episodes can be at most {MOST_SCRIPTED // length // head.outputs:,}.")
    outputs, designs = Script.at_random(head, episodes, length, rng).outputs, first.drawn_designs(episodes, seed)
    if behaviour is not None:
        half = slice(episodes // 2)
        _imitate(outputs, head, first.follow(behaviour, taken(people, half), seed, taken(designs, half))[1])

    measures = []
    for player, persons, other in ((first, people, second), (second, others, first)):
        own = _for_head(outputs, head, player.space.head, other.space.head)
        script = Script(own, player.space.head, widths[0] if widths[0] == widths[1] else 0)
        measures.append(_measures(player.sample(script, persons, (seed + 1) % 2**32, designs, outcomes=True)))
    given = scalars({name: people[name] for name in first.declared.priors}) | designs
    return PortCheck(
        _tested(measures[0], measures[1], given | _habits(outputs, head, behaviour is not None)), tuple(notes)
    )


def _check_declarations(first: Player, second: Player) -> list[str]:
    """Refuse tasks that cannot be given the same episodes, and return a note on what only one of them has."""
    ours, theirs = first.declared, second.declared
    for what, own, other in (("parameters", ours.priors, theirs.priors), ("designs", ours.designs, theirs.designs)):
        if set(own) != set(other):
            raise ModelError(f"The original's {what} are {listed(own)}, but the port's are {listed(other)}.")
    head, ported = first.space.head, second.space.head
    if (len(head.counts), len(head.low)) != (len(ported.counts), len(ported.low)):
        raise ModelError(
            f"The original's action is {len(head.counts)} discrete and {len(head.low)} continuous values, but the "
            f"port's is {len(ported.counts)} and {len(ported.low)}."
        )
    notes = []
    if head.counts != ported.counts:
        notes.append(
            f"The original has {listed(head.counts)} actions and the port {listed(ported.counts)}, so only the first "
            f"{listed(map(min, head.counts, ported.counts))} were tried."
        )
    if unshared := set(ours.outcomes) ^ set(theirs.outcomes):
        notes.append(f"Only one of them has the outcome {listed(sorted(unshared))}.")
    return notes


def _imitate(outputs: np.ndarray, head: Mixed, steps: Steps) -> None:
    """Make a script repeat these episodes' actions, for as long as they lasted."""
    rows = ~np.isnan(steps.reward) & (steps.step < outputs.shape[1])
    places, features = (steps.episode[rows], steps.step[rows]), head.encoded(steps.action[rows])
    outputs[*places, : head.options] += PREFERENCE * features[:, : head.options]
    outputs[*places, head.options : head.features] = np.arctanh(features[:, head.options :].clip(-0.99999, 0.99999))


def _for_head(outputs: np.ndarray, written_for: Mixed, head: Mixed, other: Mixed) -> np.ndarray:
    """A script's outputs for one task's `head`, with no chance of an option that the `other` lacks."""
    parts, start = [], 0
    for written, count, rival in zip(written_for.counts, head.counts, other.counts, strict=True):
        shared = min(count, rival)
        parts += [outputs[..., start : start + shared], np.full((*outputs.shape[:2], count - shared), FORBIDDEN / 2)]
        start += written
    return np.concatenate([*parts, outputs[..., start:]], axis=-1, dtype=np.float32)


def _habits(outputs: np.ndarray, head: Mixed, imitated: bool) -> Params:
    """How each script leans, by which a fault in one action shows though another's may offset it on average."""
    leanings = outputs[:, :16, : head.features].mean(axis=1)
    habits = {f"action {index}": leanings[:, index] for index in range(min(head.features, 16))}
    return habits | ({"the policy's actions": np.arange(len(outputs)) < len(outputs) // 2} if imitated else {})


def _measures(played: Played) -> Columns:
    mean_observation = played.memory / played.steps[:, None]
    found = {"total reward": played.returns, "steps": played.steps, "cut off": played.cut} | played.outcomes
    found |= {f"observation[{index}]": column for index, column in enumerate(mean_observation.T)}
    return {name: np.asarray(values, float) for name, values in found.items()}


def _tested(original: Columns, port: Columns, given: Params) -> pd.DataFrame:
    centred = {name: stats.rankdata(values) - (len(values) + 1) / 2 for name, values in given.items()}
    rows, tests = {}, 0
    for name in (name for name in original if name in port):
        pair = np.array([original[name], port[name]])
        if not (known := np.isfinite(pair).all(axis=0)).any():
            continue
        terms = _differences(pair[:, known], taken(centred, known))
        scores = [(aspect, term.sum() / (np.linalg.norm(term) or 1.0)) for aspect, term in terms]
        rows[name] = *pair[:, known].mean(axis=1), *max(scores, key=lambda score: abs(score[1]))
        tests += len(scores)
    table = pd.DataFrame.from_dict(rows, orient="index", columns=["original", "port", "aspect", "z"])
    return table.assign(differs=table["z"].abs() > stats.norm.isf(FALSE_ALARMS / (2 * tests)))


def _differences(pair: np.ndarray, weights: Params) -> list[tuple[str, np.ndarray]]:
    """For measures shaped (2, episodes), terms that would change sign if a pair were swapped, and what each shows."""
    # The port works in 32 bits, so a smaller difference is only rounding.
    alike = np.isclose(pair[0], pair[1], rtol=1e-4, atol=1e-4 * abs(pair).mean())
    pair = np.where(alike, pair[0], pair)
    ranks = stats.rankdata(pair).reshape(pair.shape) / pair.size
    terms = [("mean", pair[1] - pair[0]), ("spread", abs(ranks[1] - 0.5) - abs(ranks[0] - 0.5))]
    # Ranks show a shift in smooth noise best, and signs show a small one beside large jumps.
    for shift in (ranks[1] - ranks[0], np.sign(pair[1] - pair[0])):
        terms += [("typical value", shift), *((f"effect of {name}", shift * by) for name, by in weights.items())]
    return terms
