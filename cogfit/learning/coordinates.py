"""How the Analyst's networks see a model's parameters. The last axis of every array counts people."""

import math
from collections.abc import Sequence
from typing import Annotated

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.special import ndtri
from scipy import special

from cogfit.learning.encoding import centre_and_scale
from cogfit.learning.posterior import Each, Vector
from cogfit.model.base import BaseModel
from cogfit.model.symmetry import Symmetry

MOST_CELLS = 16
"""Discrete parameters are listed until they have this many combinations. Any others count as numbers."""

Points = Annotated[jax.Array, "size people"]


class Coordinates:
    """A point (see `Priors`) as some numbers and a cell, which is one combination of the discrete parameters' values.

    Attributes:
        numbers: the positions in a point of the numbers. The first `wanted` of them are of interest.
        listed: the positions of the discrete parameters that make up a cell.
        cells: how many cells there are. A model with no discrete parameter has one.
        log_prior: (cells,), their prior probabilities.
        agree: (cells, cells), whether two have the same values of the parameters of interest.
        has_nuisances: whether some parameters are of no interest.
        described: how many rows `describe` gives.
        first_label: those of its rows that belong to the first of any exchangeable labels, or to no label.
    """

    def __init__(self, model: BaseModel, interest: Sequence[str]) -> None:
        self.priors = priors = model.priors
        self.symmetry = Symmetry.of(model)
        numbers, listed, of_interest = [], [], set()
        cuts: list[np.ndarray] = []
        for name in sorted(priors, key=lambda name: name not in interest):
            discrete, places = priors.discrete.get(name), priors.coordinates(name).ravel()
            of_interest |= set(places) if name in interest else set()
            combinations = math.prod([len(own) + 1 for own in cuts])
            if discrete and combinations * len(discrete.values) ** len(places) <= MOST_CELLS:
                listed += list(places)
                cuts += list(discrete.cuts.reshape(len(places), -1))
            else:
                numbers += list(places)
        self.numbers, self.listed, self._cuts = np.array(numbers, int), np.array(listed, int), cuts
        self.wanted = len(of_interest & set(numbers))

        values = np.array(list(np.ndindex(*(len(own) + 1 for own in cuts))), int).T
        self.cells = values.shape[1]
        edges = [special.ndtr([-np.inf, *own, np.inf]) for own in cuts]
        below = np.array([edge[row] for edge, row in zip(edges, values, strict=True)]).reshape(values.shape)
        above = np.array([edge[row + 1] for edge, row in zip(edges, values, strict=True)]).reshape(values.shape)
        self._below, self._mass = below.astype(np.float32), (above - below).astype(np.float32)
        self.log_prior = np.log(self._mass + 1e-30).sum(axis=0)
        shown = values[np.isin(listed, list(of_interest))]
        self.agree = (shown[:, :, None] == shown[:, None]).all(axis=0)

        self.has_nuisances = len(of_interest) < priors.size

        # Some effects are straight in a bounded parameter, and others in its logit or logarithm.
        free = [name for name in priors if name not in model.exchangeable]
        self._bounded = [name for name in free if np.isfinite(priors.bounds(name)).any()]
        pilot = priors.pilot(1024)
        columns = [np.zeros((1024, 0)), *(pilot[name].reshape(1024, -1) for name in self._bounded)]
        self._centre, self._scale = (it.astype(np.float32)[:, None] for it in centre_and_scale(np.hstack(columns)))
        self.described = priors.size + len(self._centre)
        unlabelled = self.symmetry.orders.min(axis=0) == np.arange(priors.size)
        self.first_label = np.flatnonzero(np.append(unlabelled, np.ones(len(self._centre), bool)))

    def split(self, points: Points) -> tuple[Vector, Each]:
        """Return the numbers and the cell of each point."""
        cell = jnp.zeros(points.shape[1], int)
        for place, cuts in zip(self.listed, self._cuts, strict=True):
            cell = cell * (len(cuts) + 1) + (points[place] > cuts.astype(np.float32)[:, None]).sum(axis=0)
        return points[self.numbers], cell

    def joined(
        self,
        numbers: Vector,
        cell: Each,
        within: jax.Array | float = 0.5,
    ) -> Points:
        """The inverse of `split`. Each discrete parameter lies at the quantile `within` of its part of the prior."""
        if len(self.listed):
            quantiles = jnp.asarray(self._below)[:, cell] + within * jnp.asarray(self._mass)[:, cell]
            numbers = jnp.concatenate([numbers, ndtri(jnp.clip(quantiles, 1e-30, 1 - 1e-7))])
        return numbers[np.argsort(np.concatenate([self.numbers, self.listed]))]

    def describe(self, points: Points) -> Annotated[jax.Array, "described people"]:
        """Return the points, followed by the standardised natural values of the parameters that have a bound."""
        if not self._bounded:
            return points
        params, _ = jax.vmap(self.priors.traceable(), in_axes=1, out_axes=-1)(points)
        natural = jnp.concatenate([params[name].reshape(-1, points.shape[1]) for name in self._bounded])
        scaled = (natural - self._centre) / self._scale
        return jnp.concatenate([points, jnp.clip(scaled, -6.0, 6.0).astype(points.dtype)])
