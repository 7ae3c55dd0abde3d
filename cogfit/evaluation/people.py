"""The simulated people whom every contestant meets."""

import os
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from cogfit.errors import CogfitError, listed
from cogfit.evaluation.digests import true_values
from cogfit.inference.result import Fit
from cogfit.model.base import BaseModel
from cogfit.model.members import MODEL, member_names, members_of
from cogfit.model.priors import Params
from cogfit.simulation.lapses import checked_rate


@dataclass(frozen=True)
class SimulatedPeople:
    """People with known parameters.

    Attributes:
        model: what simulates them.
        seeds: each person's seed, for their own noise and for the policy's.
        origin: where they came from, in words.
        from_prior: whether they are what the fitted model expects. Only then do the information bounds hold.
        lapses: the share of their answers that are random.
    """

    model: BaseModel
    params: Params
    seeds: np.ndarray
    origin: str
    from_prior: bool
    lapses: float = 0.0

    @classmethod
    def drawn(cls, model: BaseModel, source: Any, count: int, seed: int) -> "SimulatedPeople":
        """People from the model's prior, from another model's, or from a pilot's `Fit` or its file."""
        rng = np.random.default_rng([seed, 0])
        seeds = np.random.default_rng([seed, 1]).integers(2**32, size=count, dtype=np.uint32)
        source = Fit.load(source) if isinstance(source, str | os.PathLike) else source
        if source is None:
            return cls(model, model.priors.sample(rng, count), seeds, "the model's prior", True)
        if isinstance(source, Fit):
            return cls(model, _from_pilot(model, source, rng, count), seeds, "a pilot's posterior", False)
        if not isinstance(source, BaseModel):
            raise CogfitError(f"people must be a model, a pilot's Fit or the path of one, not {source!r}.")
        for ours, theirs in ((model.designs, source.designs), (model.outcomes, source.outcomes)):
            kinds = [
                {n: (type(s), s.unit, getattr(s, "options", None)) for n, s in it.items()} for it in (ours, theirs)
            ]
            if kinds[0] != kinds[1]:
                raise CogfitError(
                    f"The people's model must have the same designs and outcomes, in the same units. {model.name} has "
                    f"{listed(f'{n} ({s})' for n, s in ours.items())}, and {source.name} has "
                    f"{listed(f'{n} ({s})' for n, s in theirs.items())}."
                )
        return cls(source, source.priors.sample(rng, count), seeds, f"another model, {source.name}", False)

    def lapsing(self, rate: float) -> "SimulatedPeople":
        """Return the same people, with this share of their answers replaced by random ones."""
        if not checked_rate(rate, 1.0):
            return self
        return replace(self, origin=f"{self.origin}, answering {rate:.0%} at random", from_prior=False, lapses=rate)

    def truth(self, model: BaseModel) -> np.ndarray:
        """The true value of each of `model`'s numbers, shaped (people, numbers). It is NaN where they have none."""
        fixed = {
            name: np.broadcast_to(value, (len(self.seeds), *value.shape)) for name, value in self.model.fixed.items()
        }
        return true_values(model, _by_name(fixed | self.params, member_names(self.model), member_names(model)))

    def take(self, rows: slice) -> "SimulatedPeople":
        """Return these people alone."""
        return replace(
            self, params={name: values[rows] for name, values in self.params.items()}, seeds=self.seeds[rows]
        )


def _from_pilot(model: BaseModel, pilot: Fit, rng: np.random.Generator, count: int) -> Params:
    """Each person is one posterior draw of one of the pilot's participants."""
    posterior = pilot.tree["posterior"].dataset
    axes = [axis for axis in ("chain", "draw", "participant") if axis in posterior.dims]
    picks = tuple(rng.integers(posterior.sizes[axis], size=count) for axis in axes)
    params = {name: posterior[name].values[picks] for name in model.priors if name in posterior}
    if {name: values.shape[1:] for name, values in params.items()} != model.priors.shapes:
        raise CogfitError(
            f"The pilot's fit has {listed(posterior.data_vars)}, but the model needs {listed(model.priors)}."
        )
    if not (ours := list(members_of(model.priors))):
        return params
    rows = pilot.probabilities()
    theirs = list(dict.fromkeys(rows["value"][rows["parameter"] == MODEL]))
    if set(theirs) != set(ours):
        raise CogfitError(f"The pilot's fit is of {listed(theirs)}, but the model is of {listed(ours)}.")
    return _by_name(params, theirs, ours)


def _by_name(params: Params, theirs: list[str], ours: list[str]) -> Params:
    """The parameters with each person's member of a `one_of` at its place among `ours`, or NaN if it has none."""
    if not (ours and theirs):
        return params
    places = np.array([ours.index(name) if name in ours else np.nan for name in theirs])
    return params | {MODEL: places[np.asarray(params[MODEL], int)]}
