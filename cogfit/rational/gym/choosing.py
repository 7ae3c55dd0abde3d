"""Choosing the actions of a batch of episodes: by cogfit's network, or by a policy that was trained elsewhere."""

import inspect
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from cogfit.errors import CogfitError, ModelError, cause
from cogfit.model.priors import Params
from cogfit.rational.behaviour import Behaviour, Seen
from cogfit.rational.gym.environments import Environments, Options
from cogfit.rational.playing import taken


class Cast(NamedTuple):
    """Each episode's number, seed, person and options."""

    numbers: np.ndarray
    seeds: np.ndarray
    params: Params
    options: list[Options]

    def take(self, rows: slice) -> "Cast":
        """Return some of the episodes."""
        return Cast(self.numbers[rows], self.seeds[rows], taken(self.params, rows), self.options[rows])


@dataclass(frozen=True)
class OutsidePolicy:
    """A function of one observation, or an object with the `predict` method of Stable-Baselines3's models."""

    policy: Any
    decisive: bool

    def __post_init__(self) -> None:
        if not (self.predicts or callable(self.policy)):
            raise CogfitError(
                "policy must be a UserPolicy or its file, a function of the observation, or a model with a predict "
                f"method such as Stable-Baselines3's, not {self.policy!r}."
            )

    @property
    def predicts(self) -> bool:
        """Whether it takes a batch through `predict`."""
        return callable(getattr(self.policy, "predict", None))

    @property
    def arguments(self) -> Mapping[str, Any]:
        """The names of the arguments that it takes."""
        try:
            return inspect.signature(self.policy.predict if self.predicts else self.policy).parameters
        except ValueError:
            return {}

    def watched_parts(self) -> dict[str, Any]:
        """Return what a `Snapshot` follows. A library's model is too large, and replays show a change to it."""
        return {} if self.predicts else {"policy": self.policy}


class ByNetwork:
    """One pass of a `Strategy`, or one row of a `Script`, serves every episode.

    Attributes:
        memory: shaped (episodes, memory).
    """

    def __init__(self, behaviour: Behaviour, environments: Environments, cast: Cast) -> None:
        self._behaviour, self._cast, self._head = behaviour, cast, environments.interface.space.head
        self.memory = np.zeros((len(cast.seeds), behaviour.memory_size))
        self._previous = np.zeros((len(cast.seeds), self._head.features))
        self._rng = np.random.default_rng([cast.seeds[0], 1])

    def actions(self, step: int, rows: np.ndarray, observation: np.ndarray, mask: np.ndarray | None) -> np.ndarray:
        """Return the action of each episode that is still going, shaped (rows, size)."""
        behaviour, head, cast = self._behaviour, self._head, self._cast
        seen = Seen(observation, taken(cast.params, rows), self._previous[rows], mask, cast.numbers[rows], step)
        self.memory[rows], output = behaviour.output(self.memory[rows], seen)
        if not behaviour.decisive:
            # Every episode draws at every step, so that its numbers do not depend on when the others end.
            output = head.perturbed(output, self._rng.random(self._previous.shape)[rows])
        actions = head.applied(head.likeliest(output))
        if behaviour.memory_size:
            self._previous[rows] = head.encoded(actions)
        return actions


class ByOutsidePolicy:
    """The policy sees the environment's own observations, as it did when it was trained."""

    def __init__(self, outside: OutsidePolicy, environments: Environments, cast: Cast) -> None:
        self._outside, self._environments, self._cast = outside, environments, cast
        self._arguments = outside.arguments
        self.memory = np.zeros((len(cast.seeds), 0))
        self._state: Any = None
        self._rngs = [np.random.default_rng([seed, 1]) for seed in cast.seeds] if "rng" in self._arguments else []

    def actions(self, step: int, rows: np.ndarray, observation: np.ndarray, mask: np.ndarray | None) -> np.ndarray:
        """Return the action of each episode that is still going, shaped (rows, size)."""
        try:
            actions = self._predicted(step, rows, mask) if self._outside.predicts else [self._one(row) for row in rows]
        except Exception as error:
            raise ModelError(f"Your policy failed: {cause(error)}.") from error
        return self._environments.interface.vectors(actions)

    def _one(self, row: int) -> Any:
        environments, params = self._environments, self._cast.params
        options = environments.options[row]
        extras = {
            "params": lambda: {name: options[name] for name in params},
            "design": lambda: {name: value for name, value in options.items() if name not in params},
            "info": lambda: environments.infos[row],
            "rng": lambda: self._rngs[row],
        }
        wanted = {name: make() for name, make in extras.items() if name in self._arguments}
        return self._outside.policy(environments.observed[row], **wanted)

    def _predicted(self, step: int, rows: np.ndarray, mask: np.ndarray | None) -> Any:
        """Finished episodes stay in the batch, so that a recurrent policy's state keeps its shape."""
        observed = self._environments.observed
        extras = {
            "state": self._state,
            "episode_start": np.full(len(observed), step == 0),
            "deterministic": self._outside.decisive,
        }
        if mask is not None:
            extras["action_masks"] = np.ones((len(observed), mask.shape[1]), bool)
            extras["action_masks"][rows] = mask
        if isinstance(observed[0], Mapping):
            batch: Any = {key: np.array([observation[key] for observation in observed]) for key in observed[0]}
        else:
            batch = np.array(observed)
        answer = self._outside.policy.predict(batch, **{n: it for n, it in extras.items() if n in self._arguments})
        actions, self._state = answer if isinstance(answer, tuple) else (answer, None)
        return [actions[row] for row in rows]
