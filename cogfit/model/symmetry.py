"""The relabellings that a model declares to change nothing."""

from itertools import permutations, product
from typing import Any, NamedTuple

import numpy as np

from cogfit.errors import ModelError, listed
from cogfit.model.base import BaseModel
from cogfit.model.members import member_names
from cogfit.model.priors import Params

MOST_LABELS = 4


class Symmetry(NamedTuple):
    """Relabelling number i takes a point to `point[orders[i]] * scales[i] + shifts[i]`. The first changes nothing.

    Each keeps volume. Scales and shifts are there because every coordinate is standardised by itself.
    """

    orders: np.ndarray
    scales: np.ndarray
    shifts: np.ndarray

    @classmethod
    def of(cls, model: BaseModel) -> "Symmetry":
        """The model's relabellings, checked against its prior and any likelihood."""
        priors, groups = model.priors, _exchangeable(model)
        places = [[priors.coordinates(name) for name in names] for names in groups]
        orders = []
        for relabellings in product(*(permutations(range(_label_count(own))) for own in places)):
            orders.append(np.arange(priors.size))
            for own, labels in zip(places, relabellings, strict=True):
                for place in own:
                    orders[-1][place] = place[list(labels)]
        order, (centre, scale) = np.array(orders), priors.standardisation
        symmetry = cls(order, scale[order] / scale, (centre[order] - centre) / scale)
        if groups:
            symmetry._check(model)
        return symmetry

    def images(self, points: Any) -> list[Any]:
        """Every relabelling of points shaped (size, batch)."""
        return [
            points[order] * scale[:, None].astype(points.dtype) + shift[:, None].astype(points.dtype)
            if (order != np.arange(len(order))).any()
            else points
            for order, scale, shift in zip(*self, strict=True)
        ]

    def _check(self, model: BaseModel) -> None:
        priors = model.priors
        images = [image.T for image in self.images(priors.sample_points(np.random.default_rng(0), 8).T)]
        values = np.array([priors.log_density(image) for image in images])
        if model.log_likelihood:
            first = {name: values[:1] for name, values in priors.from_points(images[0]).items()}
            schedule = model.schedule(model.random_designs(2))
            outcomes = {name: codes[0] for name, codes in model.run(first, schedule, 0, np.arange(1)).items()}
            values += [model.score(priors.from_points(image), schedule, outcomes).sum(axis=1) for image in images]
        if not np.allclose(values, values[0], rtol=1e-5, atol=1e-5):
            raise ModelError(
                f"{listed(model.exchangeable)} is declared exchangeable, but reordering it changes the prior or the "
                "likelihood."
            )


def in_order(model: BaseModel, params: Params, xp: Any = np) -> Params:
    """Draws with their arbitrary labels sorted by the first value, so that two draws can be compared.

    `xp` is NumPy or jax.numpy.
    """
    for names in _exchangeable(model):
        first = xp.asarray(params[names[0]])
        axis = first.ndim - len(model.priors.shapes[names[0]])
        order = xp.argsort(first.reshape(*first.shape[: axis + 1], -1)[..., 0], axis=axis)
        params = params | {
            name: xp.take_along_axis(
                params[name], order.reshape(order.shape + (1,) * (params[name].ndim - order.ndim)), axis
            )
            for name in names
        }
    return params


def points_in_order(model: BaseModel, points: np.ndarray) -> np.ndarray:
    """Return what `in_order` does, for points shaped (count, size)."""
    priors, found = model.priors, points.copy()
    if names := [name for group in _exchangeable(model) for name in group]:
        places = np.concatenate([priors.coordinates(name).ravel() for name in names])
        found[:, places] = priors.to_points(in_order(model, priors.from_points(points)))[:, places]
    return found


def _exchangeable(model: BaseModel) -> list[list[str]]:
    """The sets of parameters that share their labels: one, or one for each member of a `one_of`.

    Fixing one of a set gives the labels a meaning.
    """
    prefixes = [f"{member}." for member in member_names(model)] or [""]
    groups = [[name for name in model.exchangeable if name.startswith(prefix)] for prefix in prefixes]
    return [names for names in groups if names and set(names) <= set(model.priors)]


def _label_count(places: list[np.ndarray]) -> int:
    counts = {place.shape[0] if place.ndim else 0 for place in places}
    if len(counts) > 1 or not counts <= set(range(1, MOST_LABELS + 1)):
        raise ModelError(f"Exchangeable parameters need first axes of one length, of at most {MOST_LABELS}.")
    return counts.pop()
