"""All that the sampler knows of a hierarchical model: arrays, a prior density and a likelihood."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

LogLikelihood = Callable[..., np.ndarray]
"""From points (batch, person, size) of one person's model, to each person's log likelihood (batch, person).

A constant may be added for each person, and NaN counts as impossible. Only where there are items is it also given their
effects, a list of (batch, item, effect), and the position of the grouping to sum by, or None for people.
"""


class Items(NamedTuple):
    """A grouping that is crossed with people, or that contains them.

    Attributes:
        blocks: (effect,), see `Covariance`.
        places: (fixed,), those of the typical person's coordinates for which the items' effects could stand in.
        equivalents: (item, effect, fixed), the items' effects that do what adding 1 to each of those does.
        on_people: (person, size, item, effect), about how far the items' effects shift each person's best point.
        of_people: (item, effect, person, size), the reverse.
        homes: (person,), each one's item, if each has only one and its effects add to their own point exactly.
    """

    blocks: np.ndarray
    places: np.ndarray
    equivalents: np.ndarray
    on_people: np.ndarray
    of_people: np.ndarray
    homes: np.ndarray | None


class Kinds(NamedTuple):
    """The combinations of values that a person's discrete parameters can take. With none there is one kind.

    Attributes:
        points: (kind, size), the discrete coordinates of a point, with 0 for the continuous ones.
        values: (kind, value), which values each has, with those of all the discrete parameters in a row.
        parameters: (value,), a label for whose each value is.
        concentrations: (value,), of the Dirichlet prior on their shares of the population.
    """

    points: np.ndarray
    values: np.ndarray
    parameters: np.ndarray
    concentrations: np.ndarray


class Structure(NamedTuple):
    """A person's continuous coordinates are `offsets + slopes @ typical + loadings @ deviations`.

    Attributes:
        offsets: (person, continuous).
        slopes: (person, continuous, typical).
        loadings: (continuous, effect). A coordinate with none is common to everyone.
        blocks: (effect,), see `Covariance`.
        continuous: where those coordinates lie in a point.
        log_prior: of the typical person's coordinates (chain, typical). It should be close to a standard normal's.
    """

    offsets: np.ndarray
    slopes: np.ndarray
    loadings: np.ndarray
    blocks: np.ndarray
    continuous: np.ndarray
    kinds: Kinds
    items: tuple[Items, ...]
    log_prior: Callable[[np.ndarray], np.ndarray]

    def points(self, continuous: np.ndarray, kinds: np.ndarray | int) -> np.ndarray:
        """Return whole points, from their continuous coordinates and their kinds."""
        if continuous.shape[-1] == self.kinds.points.shape[1]:
            return continuous
        points = self.kinds.points[np.broadcast_to(kinds, continuous.shape[:-1])]
        points[..., self.continuous] = continuous
        return points
