"""What picks an episode's actions: a trained network, or a script that was written beforehand."""

from typing import Any, NamedTuple, Self

import equinox as eqx
import jax
import numpy as np

from cogfit.errors import StorageError
from cogfit.learning.actions import Mixed, namespace
from cogfit.model.priors import Params
from cogfit.rational.actor import Actor

Scaling = tuple[Any, Any]
"""A centre and a scale."""


class Seen(NamedTuple):
    """What an action may depend on. In NumPy every array but `step` has a first axis of episodes.

    `previous` is the last action as `Mixed.encoded` gives it, or zeros. `mask` is None if the task has none.
    """

    observation: Any
    params: Params
    previous: Any
    mask: Any
    episode: Any = 0
    step: Any = 0


class Strategy(eqx.Module):
    """An actor, with how its inputs are made. It samples its actions unless it is `decisive`.

    Attributes:
        names, scalings: the parameters that the actor sees, and how each is scaled.
        observed: how the observation is scaled, if it is.
    """

    actor: Actor
    names: tuple[str, ...] = eqx.field(static=True)
    scalings: tuple[Scaling, ...]
    observed: Scaling | None = None
    decisive: bool = eqx.field(static=True, default=False)

    @property
    def memory_size(self) -> int:
        """How many numbers it carries from step to step."""
        return self.actor.memory_size

    @property
    def sizes(self) -> list[int]:
        """The widths of the head's layers, from its inputs to its outputs."""
        weights = [layer.weight for layer in self.actor.head.network.layers]
        return [weights[0].shape[1], *(weight.shape[0] for weight in weights)]

    def inputs(self, seen: Seen) -> Any:
        """Return the actor's inputs in 32 bits. The arcsinh keeps a long tail's far values near the rest."""
        observation, xp = seen.observation, namespace(seen.observation)
        parts = [observation]
        if self.observed:
            self._check_size(observation.shape[-1], len(self.observed[0]))
            parts = [xp.arcsinh((observation - self.observed[0]) / self.observed[1])]
        for name, (centre, scale) in zip(self.names, self.scalings, strict=True):
            parts.append(xp.arcsinh((seen.params[name] - centre) / scale).reshape(*observation.shape[:-1], -1))
        if self.memory_size:
            parts.append(seen.previous)
        if seen.mask is not None:
            parts.append(seen.mask)
        inputs = xp.concatenate(parts, axis=-1).astype(xp.float32)
        self._check_size(inputs.shape[-1], self.sizes[0] - self.memory_size)
        return inputs

    def output(self, memory: Any, seen: Seen) -> tuple[Any, Any]:
        """Return the next memory, and the actor's output."""
        return self.actor.step(memory, self.inputs(seen))

    def in_numpy(self) -> Self:
        """Return it in NumPy's 64 bits, in which the rounding of a batch's size is too small to tip an action."""
        return jax.tree.map(lambda leaf: np.asarray(leaf, float), self)

    @staticmethod
    def _check_size(found: int, trained: int) -> None:
        if found != trained:
            raise StorageError("This policy was trained for another task: the observation or action mask has changed.")


class Script(eqx.Module):
    """Actions that depend on nothing that happens, but for the mask. Its memory is the sum of the observations.

    Attributes:
        outputs: shaped (episodes, steps, outputs). The likeliest action is taken. A longer episode starts them again.
    """

    outputs: Any
    actions: Mixed = eqx.field(static=True)
    memory_size: int = eqx.field(static=True, default=0)

    decisive = True

    @classmethod
    def at_random(cls, actions: Mixed, episodes: int, steps: int, rng: np.random.Generator) -> Self:
        """Return a script in which each episode has habits of its own, so that they reach many states."""
        habits = rng.standard_normal((episodes, 1, actions.outputs), np.float32)
        return cls(0.7 * (habits + rng.standard_normal((episodes, steps, actions.outputs), np.float32)), actions)

    def output(self, memory: Any, seen: Seen) -> tuple[Any, Any]:
        """Return the next memory, and this step's output."""
        output = self.outputs[seen.episode, seen.step % self.outputs.shape[1]]
        if self.memory_size:
            memory = memory + seen.observation
        return memory, output if seen.mask is None else self.actions.masked(output, seen.mask)

    def in_numpy(self) -> Self:
        """Return it as it is."""
        return self


Behaviour = Strategy | Script
