"""Parameters as the inputs of a regression or a network, scaled to the region that is being simulated."""

from itertools import combinations_with_replacement
from typing import Any

import numpy as np

from cogfit.learning.encoding import centre_and_scale
from cogfit.model.members import in_use
from cogfit.model.priors import Priors

MOST_INDICATORS = 12
"""A discrete parameter with more values than this counts as a number."""
LINEAR_WITHIN = 3.5
MOST_PAIRED, WAVES = 12, 24


def tamed(values: np.ndarray, knee: float = LINEAR_WITHIN) -> np.ndarray:
    """Return standardised values as they are up to the `knee`, and on a logarithmic scale beyond it."""
    inside = np.clip(values, -knee, knee)
    return inside + np.arcsinh(values - inside)


class Inputs:
    """A continuous parameter is given both in natural units and unconstrained, since data may be linear in either.

    A parameter of a model that is not the chosen one has no effect, and its inputs are 0.

    Attributes:
        main: how many of the first columns say all that there is about the parameters. The others repeat them.
    """

    def __init__(self, priors: Priors, points: np.ndarray) -> None:
        self._priors = priors
        main, repeats = self._columns(points)
        self.main = main.shape[1]
        known = [column[~np.isnan(column)] for column in np.hstack([main, repeats]).T]
        self._centre, self._scale = np.array([centre_and_scale(it) if len(it) else (0, 1) for it in known], float).T

    def __call__(self, points: np.ndarray) -> np.ndarray:
        """Return the inputs, shaped (point, input), for points shaped (point, size)."""
        return tamed(np.nan_to_num((np.hstack(self._columns(points)) - self._centre) / self._scale))

    def curves(self, inputs: np.ndarray) -> np.ndarray:
        """Return smooth functions of the inputs that are not linear in them, the simplest first."""
        main = inputs[:, : self.main]
        return np.column_stack([*products(main), inputs[:, self.main :], waves(main, WAVES)])

    def _columns(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        priors, main, repeats = self._priors, [], [points[:, :0]]
        params = priors.from_points(points)
        used = in_use(priors, params)
        for name, values in params.items():
            natural: Any = np.reshape(values, (len(points), -1)).astype(float)
            places = priors.coordinates(name).ravel()
            if name in priors.discrete:
                forms = [_indicators(natural, priors.discrete[name].values)]
            elif natural.shape[1] != len(places):
                forms = [points[:, places]]
            else:
                forms = [points[:, places], np.clip(natural, -1e150, 1e150)]
                forms = forms[::-1] if priors.bounded[places].all() else forms
            if name in used:
                forms = [np.where(used[name][:, None], form, np.nan) for form in forms]
            main.append(forms[0])
            repeats += forms[1:]
        return np.hstack(main), np.hstack(repeats)


def waves(columns: np.ndarray, count: int) -> np.ndarray:
    """Return cosines of the columns in `count` directions, which are always the same."""
    rng, size = np.random.default_rng(0), columns.shape[1]
    frequencies = rng.standard_normal((size, count)) * 1.5 / np.sqrt(size)
    return np.cos((columns @ frequencies + rng.uniform(0, 2 * np.pi, count)).astype(np.float32))


def products(columns: np.ndarray) -> list[np.ndarray]:
    """Return the squares of the first columns, and then their products two at a time."""
    pairs = combinations_with_replacement(range(min(columns.shape[1], MOST_PAIRED)), 2)
    return [
        columns[:, first] * columns[:, second] for first, second in sorted(pairs, key=lambda pair: pair[1] - pair[0])
    ]


def _indicators(values: np.ndarray, possible: np.ndarray) -> np.ndarray:
    if len(possible) > MOST_INDICATORS:
        return values
    return (values[..., None] == possible[1:]).reshape(len(values), -1).astype(float)
