"""A Gymnasium task with a policy, as a model."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from cogfit.errors import ModelError, listed
from cogfit.model.blackbox import BlackBox
from cogfit.model.priors import Params
from cogfit.model.schedule import Columns
from cogfit.model.snapshot import Snapshot
from cogfit.model.vectors import Vectors
from cogfit.rational.gym.environments import Pool
from cogfit.rational.gym.stage import Stage, cast_of


@dataclass
class Session:
    """A black box's simulator, which plays all of a session's episodes at once.

    A parameter may also have a value for each trial along its last axis, so that one call serves many people.

    Attributes:
        shapes: each parameter's.
        designs: the names of the designs.
        single: the outcomes that are one value each.
    """

    stage: Stage
    behaviour: Any
    shapes: Mapping[str, tuple[int, ...]]
    designs: tuple[str, ...]
    single: tuple[str, ...]
    vectors: Vectors

    def __call__(self, rng: np.random.Generator, params: Params, designs: Columns) -> dict[str, list[Any]]:
        """Return each trial's outcomes."""
        trials, people = len(designs["trial"]), {}
        for name, shape in self.shapes.items():
            value = np.asarray(params[name])
            by_trial = np.moveaxis(value, -1, 0) if value.ndim > len(shape) else value
            people[name] = np.broadcast_to(by_trial, (trials, *shape))
        given = {name: designs[name] for name in (*self.designs, *self.vectors) if name in designs}
        ending = self.stage.play(self.behaviour, cast_of(people, given, self.vectors, rng))
        for info, steps, cut in zip(ending.infos, ending.steps, ending.cut, strict=True):
            if len(info) < len(self.stage.outcomes):
                missing = listed(name for name in self.stage.outcomes if name not in info)
                which = f"an episode that a step limit cut at step {steps}" if cut else "an episode"
                raise ModelError(f"the last info of {which} lacks {missing}")
        outcomes = {name: [info[name] for info in ending.infos] for name in self.stage.outcomes}
        return outcomes | {name: list(map(_single, outcomes[name])) for name in self.single}


class GymnasiumModel(BlackBox):
    """A black box that notices an edit to its environment, and then checks its policy again."""

    noise_source = "self.np_random, by the seed"
    call_advice = ""

    def __init__(self, session: Session, **declared: Any) -> None:
        super().__init__(session, independent_trials=True, **declared)
        self._session = session
        # Variants share this, as they share the session.
        self._seen = {"digest": self._digest()}

    def refresh(self) -> None:
        """See `BaseModel.refresh`."""
        super().refresh()
        if self._digest() != self._seen["digest"]:
            # If the edit is refused and then undone, the copies must be made yet again.
            self._seen["digest"] = ""
            stage = self._session.stage
            self._session.stage = replace(stage, pool=Pool(stage.pool.make_env))
            if self.after_edit:
                self.after_edit()
            self._seen["digest"] = self._digest()

    def _digest(self) -> str:
        return Snapshot(self._session.stage.pool.make_env).digest()


def _single(value: Any) -> Any:
    """An array of one number counts as that number."""
    return value.item() if isinstance(value, np.ndarray) and value.size == 1 else value
