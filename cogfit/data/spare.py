"""Fitting a table that lacks designs which only the simulator uses. `cogfit.model.unknown` says what is simulated."""

from collections.abc import Collection
from dataclasses import dataclass, replace

import numpy as np

from cogfit.data.dataset import Dataset
from cogfit.errors import ModelError, listed
from cogfit.model.base import BaseModel
from cogfit.model.compiled import Model
from cogfit.model.needs import Needs
from cogfit.model.schedule import Columns
from cogfit.model.sequences import code_shape
from cogfit.model.spaces import stand_in
from cogfit.model.unknown import marked


@dataclass(frozen=True)
class Spared:
    """The designs that a table does without, the outcomes that follow from them, and those that a state learns from."""

    designs: tuple[str, ...] = ()
    given: tuple[str, ...] = ()
    history: tuple[str, ...] = ()

    def stand_ins(self, model: BaseModel, trials: int) -> Columns:
        """Return a valid column for each of the designs."""
        return {name: np.full(trials, float(stand_in(model.designs[name], is_design=True))) for name in self.designs}

    def marked(self, dataset: Dataset) -> Dataset:
        """Return the data set, with a schedule that says what is unknown."""
        if not self.designs:
            return dataset
        return replace(
            dataset, schedule=marked(dataset.schedule, dataset.outcomes, self.designs, self.given, self.history)
        )

    def notes(self) -> list[str]:
        """Return what was done without, and what that means for the predictions."""
        if not self.designs:
            return []
        note = f"Designs that the data lack, and that the likelihood does not use: {listed(self.designs)}."
        if self.given:
            note += f" Simulations keep the recorded {listed(self.given)}, which is therefore not checked."
        if self.history:
            note += " Each trial is predicted from the person's real earlier trials."
        return [note]


def spared(model: BaseModel, lacking: Collection[str], further: Collection[str] = ()) -> Spared:
    """Return those of the `lacking` designs that a fit can do without. `further` is as for `Needs`."""
    if not lacking or not isinstance(model, Model) or model.log_likelihood is None:
        return Spared()
    model.refresh()
    needs = Needs(model, model.kernel, further)
    try:
        scored, learned, drawn = needs.of_likelihood(), needs.of_update(), needs.of_outcomes()
    except ModelError:
        # The fit will explain a mistake in the model, once it has the columns.
        return Spared()
    needed = scored | learned | {model.reset_on} | {absence.cause for absence in model.absences.values()}
    designs = tuple(name for name in lacking if name not in needed)
    given = tuple(name for name in model.outcomes if drawn[name].intersection(designs))
    history = tuple(model.outcomes) if given and not model.independent_trials else ()
    # A design that moves all that the likelihood is of may have been left out of the likelihood by mistake.
    predicted = scored.intersection(model.outcomes).difference(given)
    if not predicted or any(code_shape(model.outcomes[name]) for name in (*given, *history)):
        return Spared()
    return Spared(designs, given, history)
