"""`Stage`: whole episodes of a Gymnasium environment, many at a time."""

from collections.abc import Iterator, Mapping
from copy import copy
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from cogfit.model.priors import Params
from cogfit.model.vectors import Vectors
from cogfit.rational.gym.choosing import ByNetwork, ByOutsidePolicy, Cast, OutsidePolicy
from cogfit.rational.gym.environments import Environments, Options, Pool, seeded

AT_ONCE = 256
SEEDS = 2**31


class Ending(NamedTuple):
    """How some episodes went, as `Played` has it, with whether they had a mask, and the outcomes in their last info."""

    returns: np.ndarray
    steps: np.ndarray
    cut: np.ndarray
    observed: np.ndarray
    memory: np.ndarray
    masked: np.ndarray
    infos: list[dict[str, Any]]


class State(NamedTuple):
    """One state of an episode, with the action taken there and its reward, unless it is the last."""

    episode: int
    step: int
    observation: np.ndarray
    info: dict[str, Any]
    action: Any = None
    reward: float = np.nan


@dataclass(frozen=True)
class Stage:
    """It holds no compiled code, and can be sent to a worker.

    Attributes:
        outcomes: the names to read from an episode's last info, with a vector under its own name.
    """

    pool: Pool
    max_steps: int
    discount: float
    outcomes: tuple[str, ...]

    def play(self, behaviour: Any, cast: Cast, states: list[State] | None = None) -> Ending:
        """Return how each episode went, and add its every state to `states` if that is a list."""
        is_outside = isinstance(behaviour, OutsidePolicy)
        parts = []
        for start in range(0, len(cast.seeds), AT_ONCE):
            some = cast.take(slice(start, start + AT_ONCE))
            environments = self.pool.environments(len(some.seeds))
            with seeded(int(some.seeds[0]), with_torch=is_outside):
                environments.reset(range(len(some.seeds)), some.seeds.tolist(), some.options)
                chooser = (ByOutsidePolicy if is_outside else ByNetwork)(behaviour, environments, some)
                parts.append(self._together(chooser, environments, some.numbers, states))
            self.pool.give_back(environments)
        *arrays, infos = zip(*parts, strict=True)
        return Ending._make([*map(np.concatenate, arrays), [info for part in infos for info in part]])

    def _together(
        self, chooser: Any, environments: Environments, numbers: np.ndarray, states: list[State] | None
    ) -> Ending:
        count = len(numbers)
        returns, observed = np.zeros(count), np.zeros(count)
        steps, done = np.zeros(count, int), np.zeros(count, bool)
        rows, weights = np.arange(count), np.cos(np.arange(environments.interface.width))
        for step in range(self.max_steps):
            going = rows.tolist()
            observation = environments.observations(going)
            actions = chooser.actions(step, rows, observation, environments.masks(going))
            before = [] if states is None else list(_states(environments, going, numbers, steps))
            rewards, terminated, truncated = environments.step(going, actions)
            if states is not None:
                taken = zip(before, actions, rewards, strict=True)
                states += [state._replace(action=action, reward=reward) for state, action, reward in taken]
            returns[rows] += self.discount**step * rewards
            observed[rows] += observation @ weights
            steps[rows], done[rows] = step + 1, terminated
            rows = rows[~(terminated | truncated)]
            if not len(rows):
                break
        if states is not None:
            states += _states(environments, list(range(count)), numbers, steps)
        infos = [{name: copy(info[name]) for name in self.outcomes if name in info} for info in environments.infos]
        return Ending(returns, steps, ~done, observed, chooser.memory, np.full(count, environments.masked), infos)


def cast_of(params: Params, designs: Mapping[str, np.ndarray], vectors: Vectors, rng: np.random.Generator) -> Cast:
    """Return episodes of these people and designs, whose arrays all have a first axis of episodes."""
    options = options_of(params | dict(designs), vectors)
    return Cast(np.arange(len(options)), rng.integers(SEEDS, size=len(options)), params, options)


def options_of(values: Mapping[str, np.ndarray], vectors: Vectors) -> list[Options]:
    """Return what `reset` is given in each episode: plain numbers and labels, and an array for a vector."""
    elements = {element for name in vectors if name in values for element in vectors[name]}
    columns = {
        name: column.tolist() if column.ndim == 1 else list(np.array(column))
        for name, column in values.items()
        if name not in elements
    }
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def _states(environments: Environments, rows: list[int], numbers: np.ndarray, steps: np.ndarray) -> Iterator[State]:
    for row, observation in zip(rows, environments.observations(rows), strict=True):
        info = {name: copy(value) for name, value in environments.infos[row].items()}
        yield State(numbers[row], steps[row], observation, info)
