"""Saving a helper, teammate or population, with enough of its task to know that task again."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import jax
import numpy as np

from cogfit.assist.sampling import many
from cogfit.errors import StorageError
from cogfit.learning.networks import from_arrays, to_arrays
from cogfit.model.batching import compiled_32
from cogfit.storage.archive import part_of
from cogfit.storage.atomic import PathLike
from cogfit.storage.trained import ASSISTANT, Trained

STATES = 256


@dataclass(frozen=True, repr=False, eq=False)
class Saved:
    """Networks, how they were trained, and for what.

    Attributes:
        training: the settings, the seed, the seconds taken, and the learning `curve` as pairs of steps and return.
    """

    method: str
    weights: Any
    training: dict[str, Any]
    task: Any

    @staticmethod
    def untrained(task: Any, method: str, training: Mapping[str, Any], rng: np.random.Generator) -> Any:
        """Return weights of the right shapes."""
        raise NotImplementedError

    def save(self, path: PathLike) -> None:
        """Write it as arrays and JSON. `cogfit.assist.load(path, task)` reads it."""
        states = many(self.task.somewhere)(STATES, np.random.default_rng(0))
        replay = {f"state/{name}": leaf for name, leaf in to_arrays(states).items()}
        replay["probe"] = np.asarray(compiled_32(jax.vmap(self.task.probe))(states))
        header = {"method": self.method, "training": self.training}
        Trained(header, to_arrays(self.weights), self.task.declared, replay).save(path, ASSISTANT)

    def __repr__(self) -> str:
        return f"<{type(self).__name__} for {self.task.name}, by {self.method}, seed {self.training['seed']}>"


def read(path: PathLike, task: Any, kinds: Mapping[str, type[Saved]]) -> Any:
    """What `save` wrote, if it is for this task. `kinds` has the class of each method."""
    stored = Trained.load(path, ASSISTANT)
    header, arrays = stored.header, stored.replay
    for name, then in stored.declared.items():
        if (now := task.declared.get(name, "absent")) != then:
            raise StorageError(f"{path} is for another task: {name} was {then}, and in the task given it is {now}.")
    changed = StorageError(f"{path} is for another task: the same states give other observations or rewards here.")
    with jax.enable_x64(False):
        like = jax.eval_shape(jax.vmap(task.reset), jax.random.split(jax.random.key(0), STATES))
        try:
            states = from_arrays(like, part_of(arrays, "state/"))
        except StorageError:
            raise changed from None
        probe = compiled_32(jax.vmap(task.probe))(states)
        if probe.shape != arrays["probe"].shape or not np.allclose(probe, arrays["probe"], 1e-4, 1e-5):
            raise changed
        method, training = header["method"], header["training"]
        like = kinds[method].untrained(task, method, training, np.random.default_rng(0))
        return kinds[method](method, from_arrays(like, stored.own), training, task)
