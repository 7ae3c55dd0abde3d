"""How the random effects of items overlap with those of people, and with the typical person's coefficients."""

import numpy as np

from cogfit.errors import CogfitError
from cogfit.inference.group.structure import Items
from cogfit.model.base import BaseModel
from cogfit.model.between_people import pooled_designs
from cogfit.model.effects import RandomEffect, design_matrix
from cogfit.model.schedule import Schedule

MOST_PAIRS = 20_000_000
"""Of a person's coordinate and an item's effect."""


def crossed(
    model: BaseModel,
    own: BaseModel,
    schedules: list[Schedule],
    terms: list[RandomEffect],
    free: np.ndarray,
    loadings: np.ndarray,
) -> Items:
    """Return one grouping's part of a `Structure`. `own`, `free` and `loadings` are as in `Hierarchy`.

    Each overlap is a least-squares fit of one design matrix by another, within a person or within an item.
    """
    regression, grouping, designs = model.regression, terms[0].grouping, pooled_designs(model, schedules)
    codes, item = regression.items[grouping], regression.position(grouping, designs[grouping])
    person = np.repeat(np.arange(len(schedules)), [schedule.trials for schedule in schedules])
    shape = len(schedules), own.priors.size, len(codes), len(terms)
    if np.prod(shape) > MOST_PAIRS:
        raise CogfitError(
            f"{shape[0]:,} people crossed with {len(codes):,} levels of {grouping} are too many. The limit is "
            f"{MOST_PAIRS:,} for people times their parameters times the items' effects."
        )
    on_people, of_people = np.zeros(shape), np.zeros(shape)
    places, equivalents, exact = [], [], True
    for parameter in dict.fromkeys(term.effect.parameter for term in terms):
        positions = [position for position, term in enumerate(terms) if term.effect.parameter == parameter]
        effects = [terms[position].effect for position in positions]
        of_items = design_matrix(effects, designs) * [regression.width(effect) for effect in effects]
        by_item = np.linalg.pinv(_sums(item, len(codes), of_items, of_items), hermitian=True, rtol=1e-10)

        own_places, of_own = _columns(own, parameter, designs)
        by_person = np.linalg.pinv(_sums(person, shape[0], of_own, of_own), hermitian=True, rtol=1e-10)
        both = _sums(person * len(codes) + item, shape[0] * len(codes), of_own, of_items)
        both = both.reshape(shape[0], len(codes), len(own_places), len(positions))
        where = np.ix_(np.arange(shape[0]), own_places, np.arange(len(codes)), np.array(positions))
        shifts = by_person[:, None] @ both
        on_people[where], of_people[where] = shifts.swapaxes(1, 2), (both @ by_item).swapaxes(1, 2)
        exact &= np.allclose(np.einsum("ta,tab->tb", of_own, shifts[person, item]), of_items)

        all_places, of_all = _columns(model, parameter, designs)
        weights = by_item @ _sums(item, len(codes), of_items, of_all)
        alike = np.isclose(np.einsum("ta,tab->tb", of_items, weights[item]), of_all).all(axis=0)
        for column in np.flatnonzero(alike & np.isin(all_places, free)):
            places.append(np.searchsorted(free, all_places[column]))
            equivalents.append(np.zeros(shape[2:]))
            equivalents[-1][:, positions] = weights[..., column]

    continuous = ~own.priors.is_discrete
    on_people, of_people = on_people[:, continuous], of_people[:, continuous]
    homes = item[np.searchsorted(person, np.arange(shape[0]))]
    at_home = on_people[np.arange(shape[0]), :, homes]
    nested = (
        exact and (homes[person] == item).all() and np.allclose(loadings @ np.linalg.pinv(loadings) @ at_home, at_home)
    )
    return Items(
        np.array([term.block for term in terms]),
        np.array(places, int),
        np.reshape(equivalents, (len(places), *shape[2:])).transpose(1, 2, 0),
        on_people,
        np.ascontiguousarray(of_people.transpose(2, 3, 0, 1)),
        homes if nested else None,
    )


def _columns(model: BaseModel, parameter: str, designs: dict[str, np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """Where a parameter's free coefficients lie in a point, and what adding 1 to each adds to each trial."""
    effects = [effect for effect in model.regression.coefficients(parameter) if effect.name in model.priors]
    places = np.array([model.priors.coordinates(effect.name) for effect in effects], int)
    return places, design_matrix(effects, designs) * model.priors.standardisation[1][places]


def _sums(groups: np.ndarray, count: int, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The sum in each group of the outer products of two matrices' rows."""
    sums = np.zeros((count, first.shape[1], second.shape[1]))
    np.add.at(sums, groups, first[:, :, None] * second[:, None])
    return sums
