"""`LearnedModel`: a `Model` whose likelihood and sampler are a network."""

from dataclasses import replace
from functools import partial
from typing import Any

import jax
import numpy as np

from cogfit.errors import ModelError
from cogfit.inference.learned.network import Trial, Weights
from cogfit.inference.learned.numbers import Number
from cogfit.inference.practice.files import save
from cogfit.inference.practice.people import Record
from cogfit.learning.encoding import Encoding
from cogfit.learning.networks import from_arrays, to_arrays
from cogfit.model.compiled import Model
from cogfit.model.fingerprint import SHORT_SESSION, Fingerprint
from cogfit.model.spaces import typed
from cogfit.model.trained import TrainedRange
from cogfit.storage.archive import Arrays, part_of
from cogfit.storage.atomic import PathLike
from cogfit.storage.trained import LIKELIHOOD


class LearnedModel(Model):
    """What `learn_likelihood` gives. It works wherever a `Model` with a likelihood does.

    Attributes:
        training: the seconds and simulations that it took, and how well it matches the original.
    """

    costly_designs = True

    def __init__(
        self, trial: Trial, weights: Weights, limits: Arrays, longest: int, training: Record, known: Fingerprint
    ) -> None:
        """`limits` has the lowest and highest value that training saw, for each parameter and design.

        `longest` is the most trials that it saw in one block.
        """
        original: Any = trial.encoding.model
        self.training, self._trial, self._weights, self._limits = training, trial, weights, limits
        self._fingerprint = known
        constants = jax.tree.map(np.asarray, weights)
        ends = {name: tuple(pair) for name, pair in limits.items()}
        arguments = original.declaration.arguments(
            outcomes=original.recorded,
            optional=(),
            # These are for outcomes that may not have been learned, or for the original's simulator.
            summaries=None,
            discrepancy=None,
            policies={},
            method=None,
            trained_range=TrainedRange(ends, "likelihood", None if original.independent_trials else longest),
            name=f"{original.name} (learned)",
            from_data=original.from_data and replace(original.from_data, remake=None),
            caveats=training.warnings,
            learned=training.verdict,
            after_edit=None if original.independent_trials else partial(_check_state, known, original),
        )
        has_latents = isinstance(original, Model) and original.latents and not original.optional
        super().__init__(
            partial(trial.simulate, constants),
            log_likelihood=partial(trial.log_likelihood, constants),
            latents=partial(_latents, original) if has_latents else None,
            state=None if original.independent_trials else original.state,
            **arguments,
        )
        self.source, self._longest = original, longest

    def save(self, path: PathLike) -> None:
        """Write a file that `cogfit.load` opens, given the original model."""
        trial = self._trial
        trials = self._longest if self.state else SHORT_SESSION
        self._fingerprint = self._fingerprint.current(trial.encoding.model, trials)
        arrays = to_arrays(self._weights) | {"inputs": trial.inputs, "longest": np.array(self._longest)}
        arrays |= {f"limits/{name}": ends for name, ends in self._limits.items()}
        arrays |= {
            f"number/{n}": np.array([it.unit, it.centre, it.scale, *it.atoms]) for n, it in trial.numbers.items()
        }
        save(path, LIKELIHOOD, trial.encoding, self._fingerprint, self.training, arrays, self._example())

    def _example(self) -> np.ndarray:
        original = self._trial.encoding.model
        schedule, outcomes = self._fingerprint.example(original)
        first = {name: typed(space, outcomes[name][0]) for name, space in self.outcomes.items()}
        return self.score(original.priors.from_points(self._fingerprint.arrays["points"][:8]), schedule, first)


def restored(
    encoding: Encoding, known: Fingerprint, training: Record, arrays: Arrays
) -> tuple[LearnedModel, np.ndarray]:
    """Return the learned model that a file holds, and its output for the fingerprint's example."""
    numbers = {
        name: Number(space, tuple(stored[3:].tolist()), *stored[:3].tolist())
        for name, space in encoding.model.recorded.items()
        if (stored := arrays.get(f"number/{name}")) is not None
    }
    trial = Trial(encoding, numbers, arrays["inputs"])
    weights = from_arrays(trial.weights(np.random.default_rng(0)), arrays)
    model = LearnedModel(trial, weights, part_of(arrays, "limits/"), int(arrays["longest"]), training, known)
    return model, model._example()


def _latents(original: Model, outcome: Any, params: Any, design: Any, *state: Any) -> Any:
    """The original's. A learned model keeps no state that is only set-up."""
    return original.kernel.latents(outcome, params, design, *(state or [original.kernel.init(params)]))


def _check_state(known: Fingerprint, original: Model) -> None:
    """The network reads the original's state, so it holds only while that is as it was."""
    if difference := known.difference(original):
        raise ModelError(
            f"{original.name} has been edited since its likelihood was learned: {difference}. Learn it again."
        )
