"""`Environments`: a vector of copies of a Gymnasium environment, stepped together.

Gymnasium's own vector environments give every copy the same options, and none when they reset one by themselves. Here
each episode has its own person and design, and a copy that has finished can wait for the rest.
"""

import random
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

import gymnasium
import numpy as np

from cogfit.errors import CogfitError, ModelError, cause, listed
from cogfit.rational.gym.spaces import Interface

MASK = "action_mask"
Options = dict[str, Any]
_GLOBAL_GENERATORS = threading.RLock()


class Pool:
    """Makes copies of an environment, and keeps them between uses. One that is sent to a worker starts empty."""

    def __init__(self, make_env: Callable[[], Any]) -> None:
        self.make_env = make_env
        self._idle = [self._made(), self._made()]
        if self._idle[0].unwrapped is self._idle[1].unwrapped:
            raise ModelError("make_env must make a new environment each time, but it returned the same one twice.")
        self.interface = Interface(self._idle[0])
        self.time_limit = getattr(self._idle[0].spec, "max_episode_steps", None)

    def __reduce__(self) -> Any:
        return type(self), (self.make_env,)

    def watched_parts(self) -> dict[str, Any]:
        """Return what a `Snapshot` follows, which leaves out the copies and their states."""
        return {"make_env": self.make_env}

    def environments(self, count: int) -> "Environments":
        """Return so many copies, which are the caller's until it gives them back."""
        with _GLOBAL_GENERATORS:
            taken, self._idle = self._idle[:count], self._idle[count:]
        return Environments([*taken, *(self._made() for _ in range(count - len(taken)))], self.interface)

    def give_back(self, environments: "Environments") -> None:
        """Keep copies for the next use."""
        with _GLOBAL_GENERATORS:
            self._idle += environments.copies

    def _made(self) -> gymnasium.Env:
        try:
            env = self.make_env()
        except Exception as error:
            raise ModelError(f"Your make_env() failed: {cause(error)}.") from error
        if not isinstance(env, gymnasium.Env):
            raise ModelError(f"make_env() must return one gymnasium.Env, not a {type(env).__name__}.")
        return env


class Environments:
    """`rows` are positions among the copies.

    Attributes:
        observed, infos, options: each copy's last observation and info, and the options of its episode.
        masked: whether the task has an action mask, as the first `reset` shows.
    """

    def __init__(self, copies: list[gymnasium.Env], interface: Interface) -> None:
        self.copies, self.interface = copies, interface
        self.observed: list[Any] = [None] * len(copies)
        self.infos: list[Any] = [None] * len(copies)
        self.options: list[Any] = [None] * len(copies)
        self._maskers = [_masker(env) for env in copies] if _masker(copies[0]) else None
        self.masked: bool | None = None

    def reset(self, rows: Sequence[int], seeds: Sequence[int], options: Sequence[Options]) -> None:
        """Start an episode in each of these copies."""
        try:
            for row, seed, given in zip(rows, seeds, options, strict=True):
                self.options[row] = given
                self.observed[row], self.infos[row] = self.copies[row].reset(seed=seed, options=dict(given))
        except Exception as error:
            raise self._failure("reset(seed=, options=) -> (observation, info)", row, error) from error
        if self.masked is None:
            if not isinstance(self.infos[rows[0]], dict):
                raise ModelError("The environment's reset must return (observation, info), where info is a dict.")
            self.masked = bool(self._maskers) or MASK in self.infos[rows[0]]

    def step(self, rows: Sequence[int], actions: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Take actions shaped (rows, size). Return the rewards, and which episodes terminated or were truncated."""
        copies, observed, infos, results = self.copies, self.observed, self.infos, []
        taken = self.interface.actions(actions)
        try:
            for row, action in zip(rows, taken, strict=True):
                observed[row], reward, terminated, truncated, infos[row] = copies[row].step(action)
                results.append((reward, terminated, truncated))
        except Exception as error:
            raise self._failure(
                "step(action) -> (observation, reward, terminated, truncated, info)", row, error
            ) from error
        try:
            table = np.array(results, float).reshape(len(results), 3)
        except (TypeError, ValueError):
            table = np.array([[_number(value) for value in result] for result in results])
        if not np.isfinite(table).all():
            raise ModelError("The environment's reward, terminated and truncated must each be one finite number.")
        return table[:, 0], table[:, 1] > 0, table[:, 2] > 0

    def observations(self, rows: Sequence[int]) -> np.ndarray:
        """Return what is observed now, shaped (rows, width)."""
        return self.interface.observations([self.observed[row] for row in rows])

    def masks(self, rows: Sequence[int], ended: Any = False) -> np.ndarray | None:
        """Return which options may be taken now, shaped (rows, options), or None if the task has no mask."""
        if not self.masked:
            return None
        space, answers = self.interface.space, []
        try:
            for row in rows:
                answers.append(self._maskers[row]() if self._maskers else self.infos[row].get(MASK))
        except Exception as error:
            raise self._failure("action_masks()", row, error) from error
        masks = np.array([space.mask(answer, np) for answer in answers])
        if not space.head.counts or not (space.head.possible(masks) | ended).all():
            raise ModelError("The action mask left no action to take, in an episode that was not done.")
        return masks

    def _failure(self, call: str, row: int, error: Exception) -> CogfitError:
        given = listed(
            f"{name}={value:.4g}" if isinstance(value, float) else f"{name}={value}"
            for name, value in self.options[row].items()
        )
        return ModelError(f"The environment's {call} failed at {given}: {cause(error)}.")


@contextmanager
def seeded(seed: int, with_torch: bool = False) -> Iterator[None]:
    """Make what draws from the global generators repeatable within the block, and leave those as they were."""
    with _GLOBAL_GENERATORS, ExitStack() as stack:
        stack.callback(np.random.set_state, np.random.get_state(legacy=False))
        stack.callback(random.setstate, random.getstate())
        np.random.seed(seed)
        random.seed(seed)
        if with_torch and (torch := sys.modules.get("torch")):
            stack.enter_context(torch.random.fork_rng())
            torch.manual_seed(seed)
        yield


def _masker(env: gymnasium.Env) -> Any:
    """The method by which Stable-Baselines3's maskable policies read a mask, if the environment has it."""
    try:
        return env.get_wrapper_attr("action_masks")
    except AttributeError:
        return None


def _number(value: Any) -> float:
    """An array of one number counts as that number."""
    try:
        return np.asarray(value, float).item()
    except (TypeError, ValueError):
        return np.nan
