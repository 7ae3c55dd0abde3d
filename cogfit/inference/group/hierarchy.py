"""From a model and its formulas to the arrays of a hierarchical model.

On the unconstrained scale, people's parameters are jointly normal around the typical person's, plus any effects of
columns that differ between people. The typical person has the model's priors. The shares of people who have each value
of a discrete parameter have a Dirichlet prior, whose mean is that parameter's prior.
"""

import math
from dataclasses import replace

import numpy as np

from cogfit.data.dataset import Dataset
from cogfit.errors import CogfitError, listed
from cogfit.inference.group.items import crossed
from cogfit.inference.group.structure import Kinds, Structure
from cogfit.model.base import BaseModel
from cogfit.model.between_people import absorbed, one_person, pooled_designs
from cogfit.model.effects import PARTICIPANT, RandomEffect, in_terms_of
from cogfit.model.members import members_of
from cogfit.model.priors import Priors, scalars

MOST_KINDS, MOST_CONTINUOUS = 64, 40


class Hierarchy:
    """A model of a whole study.

    Attributes:
        own: the model of one person, whose parameters include any effects of their group.
        free: where the typical person's coordinates lie in a point of `model`.
        labels: of the people's random effects.
        values: the parameter and the value that each share of the population is for.
        groupings: the random effects of each grouping of items.
    """

    def __init__(self, model: BaseModel, datasets: tuple[Dataset, ...], correlated: bool = True) -> None:
        self.model, self.datasets, self.correlated = model, datasets, correlated
        self.positions = {dataset.participant: index for index, dataset in enumerate(datasets)}
        schedules, regression = [dataset.schedule for dataset in datasets], model.regression
        self.own = one_person(model, schedules)
        self._designs, self._continuous = pooled_designs(model, schedules), np.flatnonzero(~self.own.priors.is_discrete)
        if len(self._continuous) > MOST_CONTINUOUS:
            raise CogfitError(
                f"A group fit takes up to {MOST_CONTINUOUS} parameters and effects for each person, and this model has "
                f"{len(self._continuous)}. Fix some, or simplify the formulas."
            )
        self.held = [it.name for it in regression.effects if it.averages_zero] if regression else []
        self.held = [name for name in self.held if name in model.priors]
        centre, scale = model.priors.standardisation
        self._base, free = np.zeros(model.priors.size), ~model.priors.is_discrete
        for place in map(model.priors.coordinates, self.held):
            self._base[place], free[place] = -centre[place] / scale[place], False
        self.free = np.flatnonzero(free)

        self._reference = np.zeros((self.own.priors.size, model.priors.size))
        for name in self.own.priors:
            self._reference[self.own.priors.coordinates(name), model.priors.coordinates(name)] = 1
        between = np.tile(self._reference, (len(datasets), 1, 1))
        for name, (sizes, weights) in absorbed(model, schedules).items():
            for other, weight in weights.items():
                between[:, self.own.priors.coordinates(other), model.priors.coordinates(name)] = weight * sizes
        offsets, slopes = self._linear(between)

        self.labels, loadings, blocks = self._random_effects()
        kinds, self.values = _kinds(self.own.priors)
        self.groupings: dict[str, list[RandomEffect]] = {}
        for term in regression.of_items if regression else ():
            self.groupings.setdefault(term.grouping, []).append(term)
        items = [crossed(model, self.own, schedules, terms, self.free, loadings) for terms in self.groupings.values()]
        if not correlated:
            blocks = np.arange(len(blocks))
            items = [grouping._replace(blocks=np.arange(len(grouping.blocks))) for grouping in items]
        self.structure = Structure(
            offsets, slopes, loadings, blocks, self._continuous, kinds, tuple(items), self._log_prior
        )

    def varies(self, name: str) -> bool:
        """Return whether one of a person's parameters differs between people of the same group."""
        loaded = self._continuous[self.structure.loadings.any(axis=1)]
        return name in self.own.priors.discrete or bool(np.isin(self.own.priors.coordinates(name), loaded).any())

    def whole(self, typical: np.ndarray) -> np.ndarray:
        """Return the points of `model` that have these coordinates of the typical person along the last axis."""
        points = np.tile(self._base, (*typical.shape[:-1], 1))
        points[..., self.free] = typical
        return points

    def expected(self, typical: np.ndarray) -> np.ndarray:
        """Return the mean of the continuous coordinates of a person whose columns between people all rest."""
        offsets, slopes = self._linear(self._reference)
        return offsets + typical @ slopes.T

    def item_effects(self, deviations: list[np.ndarray]) -> dict[str, np.ndarray]:
        """Return the model's parameters (..., item) for each grouping's deviations (..., item, effect)."""
        return {
            term.name: own[..., position] * self.model.regression.width(term.effect)
            for terms, own in zip(self.groupings.values(), deviations, strict=True)
            for position, term in enumerate(terms)
        }

    def _linear(self, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The offsets and slopes between points, for weights (..., own, all) between unconstrained values."""
        (centre, scale), (own_centre, own_scale) = self.model.priors.standardisation, self.own.priors.standardisation
        offsets = (weights @ (self._base * scale + centre) - own_centre) / own_scale
        slopes = weights * scale / own_scale[:, None]
        return offsets[..., self._continuous], slopes[..., self._continuous, :][..., self.free]

    def _log_prior(self, typical: np.ndarray) -> np.ndarray:
        return self.model.priors.log_density(self.whole(typical))

    def _random_effects(self) -> tuple[list[str], np.ndarray, np.ndarray]:
        """Their labels, their loadings on a person's continuous coordinates, and their blocks."""
        priors, regression = self.own.priors, self.own.regression
        parameter_of = {effect.name: effect.parameter for effect in regression.effects} if regression else {}
        mixed = [name for name, predictor in regression.predictors.items() if predictor.mixed] if regression else []
        found: list[tuple[str, np.ndarray, str]] = []
        for name in priors:
            if name not in priors.discrete and parameter_of.get(name, name) not in mixed:
                places = scalars({name: priors.coordinates(name)[None]})
                found += [(label, np.eye(priors.size)[place[0]], "") for label, place in places.items()]
        for term in regression.random if regression else ():
            if term.grouping == PARTICIPANT and term.name not in self.model.fixed:
                found.append((term.name, self._loading(term), term.block))
        found.sort(key=lambda effect: np.flatnonzero(effect[1])[0])
        # No one uses two members of a one_of at once, so nothing could show a correlation between theirs.
        members = list(members_of(priors))
        owners = [[f"{member}." for member in members if label.startswith(f"{member}.")] for label, _, _ in found]
        blocks = ["".join([*owner, block]) for owner, (_, _, block) in zip(owners, found, strict=True)]
        loadings = np.reshape([loading for _, loading, _ in found], (len(found), priors.size)).T
        return [label for label, _, _ in found], loadings[self._continuous], np.array(blocks, str)

    def _loading(self, term: RandomEffect) -> np.ndarray:
        """A deviation of 1 is about one SD of the effect's prior."""
        priors, regression = self.own.priors, self.own.regression
        own = [effect for effect in regression.coefficients(term.effect.parameter) if effect.name in priors]
        weights = in_terms_of(own, replace(term.effect, name=""), self._designs)
        if weights is None:
            raise CogfitError(
                f"{term.name} cannot differ between participants, since each has only one value of "
                f"{listed(factor.column for factor in term.effect.factors) or 'it'}, or a coefficient is fixed. Leave "
                "it out of the term with the bar."
            )
        loading, places = np.zeros(priors.size), [int(priors.coordinates(effect.name)) for effect in own]
        loading[places] = weights / priors.standardisation[1][places]
        if np.count_nonzero(loading) == 1:
            return np.sign(loading)
        return loading * regression.width(term.effect)


def _kinds(priors: Priors) -> tuple[Kinds, list[tuple[str, str]]]:
    """The combinations of the discrete parameters' values, and the parameter and label of each value."""
    elements = [
        (label, int(place[0]), discrete, index)
        for name, discrete in priors.discrete.items()
        for (label, place), index in zip(
            scalars({name: priors.coordinates(name)[None]}).items(), np.ndindex(priors.shapes[name]), strict=True
        )
    ]
    possible = [np.flatnonzero(discrete.probabilities[index]) for _, _, discrete, index in elements]
    counts = [len(positions) for positions in possible]
    if math.prod(counts) > MOST_KINDS:
        raise CogfitError(
            f"A group fit takes up to {MOST_KINDS} combinations of the values of discrete parameters, and those of "
            f"{listed(priors.discrete)} have {math.prod(counts):,}. Narrow their priors."
        )
    combinations = np.array(list(np.ndindex(*counts)), int).reshape(math.prod(counts), len(counts))
    points, values = np.zeros((len(combinations), priors.size)), [np.zeros((len(combinations), 0))]
    labels, concentrations = [], []
    for (name, place, discrete, index), positions, chosen in zip(elements, possible, combinations.T, strict=True):
        points[:, place] = discrete.middles[index][positions][chosen]
        values.append(np.eye(len(positions))[chosen])
        concentrations += list(len(positions) * discrete.probabilities[index][positions])
        names = getattr(priors.get(name), "names", None)
        labels += [(name, names[value] if names else str(value)) for value in discrete.values[positions]]
    return Kinds(points, np.hstack(values), np.repeat(np.arange(len(counts)), counts), np.array(concentrations)), labels
