"""`LearnedModel`: a `Model` whose likelihood and sampler are a network."""

from dataclasses import replace
from functools import partial
from typing import Any

import jax
import numpy as np

from cogfit.inference.learned.network import Trial, Weights
from cogfit.inference.learned.numbers import Number
from cogfit.inference.practice.files import Kind, save
from cogfit.inference.practice.people import Record
from cogfit.learning.encoding import Encoding
from cogfit.learning.networks import from_arrays, to_arrays
from cogfit.model.compiled import Model
from cogfit.model.spaces import typed
from cogfit.model.trained import TrainedRange
from cogfit.model.witness import Witness
from cogfit.storage.archive import Arrays, Format, part_of
from cogfit.storage.atomic import PathLike


class LearnedModel(Model):
    """What `learn_likelihood` gives. It works wherever a `Model` with a likelihood does.

    Attributes:
        training: the seconds and simulations that it took, and how well it matches the original.
    """

    costly_designs = True

    def __init__(self, trial: Trial, weights: Weights, limits: Arrays, longest: int, training: Record) -> None:
        """`limits` has the lowest and highest value that training saw, for each parameter and design.

        `longest` is the most trials that it saw in one block.
        """
        original: Any = trial.encoding.model
        self.training, self._trial, self._weights, self._limits = training, trial, weights, limits
        self._witness: Witness | None = None
        constants = jax.tree.map(np.asarray, weights)
        super().__init__(
            partial(trial.simulate, constants),
            log_likelihood=partial(trial.log_likelihood, constants),
            state=None if original.independent_trials else original.state,
            outcomes=original.recorded,
            trained_range=TrainedRange(
                {name: tuple(ends) for name, ends in limits.items()},
                "likelihood",
                None if original.independent_trials else longest,
            ),
            name=f"{original.name} (learned)",
            absent=original.absent,
            from_data=original.from_data and replace(original.from_data, remake=None),
            **{name: getattr(original, name) for name in ("priors", "designs", "fixed", "units", "exchangeable")},
        )
        self.caveats, self.learned, self.source, self._longest = training.warnings, training.verdict, original, longest

    def save(self, path: PathLike) -> None:
        """Write a file that `cogfit.load` opens, given the original model."""
        trial = self._trial
        self._witness = self._witness or Witness.of(trial.encoding.model, 32, likelihood=False)
        arrays = to_arrays(self._weights) | {"inputs": trial.inputs, "longest": np.array(self._longest)}
        arrays |= {f"limits/{name}": ends for name, ends in self._limits.items()}
        arrays |= {
            f"number/{n}": np.array([it.unit, it.centre, it.scale, *it.atoms]) for n, it in trial.numbers.items()
        }
        save(path, LIKELIHOOD, trial.encoding, self._witness, self.training, arrays, self._example(self._witness))

    def _example(self, witness: Witness) -> np.ndarray:
        original = self._trial.encoding.model
        schedule, outcomes = witness.sessions(original)
        first = {name: typed(space, outcomes[name][0]) for name, space in self.outcomes.items()}
        return self.score(original.priors.from_points(witness.arrays["points"][:8]), schedule, first)


def _restored(
    encoding: Encoding, witness: Witness, training: Record, arrays: Arrays
) -> tuple[LearnedModel, np.ndarray]:
    numbers = {
        name: Number(space, tuple(stored[3:].tolist()), *stored[:3].tolist())
        for name, space in encoding.model.recorded.items()
        if (stored := arrays.get(f"number/{name}")) is not None
    }
    trial = Trial(encoding, numbers, arrays["inputs"])
    weights = from_arrays(trial.weights(np.random.default_rng(0)), arrays)
    model = LearnedModel(trial, weights, part_of(arrays, "limits/"), int(arrays["longest"]), training)
    model._witness = witness
    return model, model._example(witness)


LIKELIHOOD = Kind(Format("likelihood", 1, compressed=True), _restored)
