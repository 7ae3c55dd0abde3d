"""`Plans`: the trials that simulated people are put through, which are real people's where there are any."""

from dataclasses import replace
from itertools import combinations_with_replacement, cycle
from typing import Any, NamedTuple

import numpy as np

from cogfit.data.dataset import Data
from cogfit.errors import CogfitError, whole_number
from cogfit.model.base import BaseModel
from cogfit.model.schedule import Schedule
from cogfit.model.spaces import Integer, Items, Real

MOST_TRIALS = 20_000
RANDOM_SESSIONS, MOST_SHAPES = 128, 3
UNSCORED = "the share of trials lost or left out"


class Plan(NamedTuple):
    """One session: its trials, and which of them count."""

    schedule: Schedule
    scored: np.ndarray

    def take(self, rows: np.ndarray) -> "Plan":
        """These trials alone, with any state starting at the first."""
        schedule = self.schedule.take(rows)
        return Plan(schedule._replace(fresh=schedule.fresh | (np.arange(len(rows)) == 0)), self.scored[rows])


class Plans:
    """Sessions of `low` to `high` trials, cut from the data's sessions or from random ones.

    Attributes:
        lengths: the few lengths to which sessions are padded, since each is a compilation.
    """

    def __init__(self, model: BaseModel, data: Data | None, trials: Any) -> None:
        if data is not None and data.aggregate:
            raise CogfitError("This needs a table of trials, not of aggregates. Bolfi and SmcAbc fit aggregates.")
        if data is None and trials is None:
            raise CogfitError("Give the data whose trials to simulate, or a number of random ones as trials=.")
        self.model, self.real = model, data is not None
        self.sessions = [Plan(it.schedule, it.scored) for it in data.datasets] if data else []
        counts = [plan.schedule.trials for plan in self.sessions]
        self.low, self.high = checked_range((min(counts), max(counts)) if trials is None else trials)
        if not self.real:
            self.sessions = self._random(model)
        elif not model.independent_trials and self.high > max(counts):
            raise CogfitError(
                f"{model.name}'s trials depend on each other, so its sessions cannot be made longer than the data's, "
                f"of up to {max(counts):,} trials."
            )
        shapes = int(np.clip(np.round(np.log2(self.high / self.low)), 1, MOST_SHAPES))
        self.lengths = [round(it) for it in np.geomspace(self.low, self.high, shapes + 1)[1:]]

    def counts(self, rng: np.random.Generator, length: int, people: int) -> np.ndarray:
        """Numbers of trials that are padded to one of the `lengths`."""
        place = self.lengths.index(length)
        return rng.integers(self.lengths[place - 1] + 1 if place else self.low, length + 1, people)

    def draw(self, rng: np.random.Generator, count: int) -> Plan:
        """A session of so many trials."""
        if not self.model.independent_trials:
            return self._one_of(rng, count).take(np.arange(count))
        plan = self.sessions[rng.integers(len(self.sessions))]
        return plan.take(np.resize(rng.permutation(plan.schedule.trials), count))

    def broaden(self) -> None:
        """Add as many sessions again, whose designs are spread evenly over their whole ranges."""
        even = self.model.with_priors()
        even.designs = {
            name: replace(space, distribution=None) if isinstance(space, Real | Integer) else space
            for name, space in even.designs.items()
        }
        spread = self._random(even) if even.designs else []
        for plan, real in zip(spread, cycle(self.sessions)):
            # Columns that the model worked out from real people's trials go with random trials too.
            for name, codes in real.schedule.designs.items():
                plan.schedule.designs.setdefault(name, np.resize(codes, plan.schedule.trials))
        self.sessions = self.sessions * max(1, len(spread) // len(self.sessions)) + spread

    def outlines(self) -> np.ndarray:
        """The `outline` of many sessions."""
        rng = np.random.default_rng(0)
        plans = [
            self.draw(rng, count) for length in self.lengths for count in self.counts(rng, length, 400)
        ] + self.sessions * self.real
        return np.array([list(outline(self.model, plan).values()) for plan in plans]).reshape(len(plans), -1)

    def _one_of(self, rng: np.random.Generator, count: int) -> Plan:
        long_enough = [plan for plan in self.sessions if plan.schedule.trials >= count]
        return long_enough[rng.integers(len(long_enough))]

    def _random(self, model: BaseModel) -> list[Plan]:
        endless = model.independent_trials and not any(isinstance(it, Items) for it in model.designs.values())
        length = max(self.high, 256 * endless)
        tables = (model.random_designs(length, seed) for seed in range(RANDOM_SESSIONS if model.designs else 1))
        return [Plan(model.schedule(table), np.ones(length, bool)) for table in tables]


def outline(model: BaseModel, plan: Plan) -> dict[str, float]:
    """Numbers by which one session's trials can be told from another's, each with its description."""
    designs = {name: plan.schedule.designs[name].astype(float) for name in model.designs}
    found = {f"the mean of {name}": codes.mean() for name, codes in designs.items()}
    for a, b in combinations_with_replacement(designs, 2):
        if a == b:
            found[f"the SD of {a}"] = designs[a].std()
        else:
            spread = designs[a].std() * designs[b].std()
            covariance = ((designs[a] - designs[a].mean()) * (designs[b] - designs[b].mean())).mean()
            found[f"the correlation of {a} with {b}"] = covariance / spread if spread > 1e-12 else 0.0
    if not model.independent_trials:
        found["the number of blocks"] = plan.schedule.fresh.sum()
        found[UNSCORED] = 1 - plan.scored.mean()
    return found


def checked_range(trials: Any) -> tuple[int, int]:
    """The fewest and the most trials, from one number or two."""
    ends = tuple(trials) if isinstance(trials, tuple | list) else (trials, trials)
    if len(ends) != 2:
        raise CogfitError(f"trials must be a number, or the fewest and the most, such as (50, 500), not {trials!r}.")
    low = whole_number("A person's number of trials", ends[0], 1, MOST_TRIALS)
    return low, whole_number("The most trials", ends[1], low, MOST_TRIALS)
