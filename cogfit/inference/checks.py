"""Reasons to distrust a posterior that show in its draws alone."""

from collections.abc import Iterator
from itertools import combinations

import numpy as np

from cogfit.model.priors import Params, Priors, scalars

EDGE = 0.02
PILED = 0.3
UNMOVED = 0.05
ENTANGLED, TRADED, WIDE = 0.97, 0.7, 0.15
"""Two parameters are confused if their rank correlation is beyond `ENTANGLED`. So are two that trade off less
tightly, `TRADED`, if that leaves one of them `WIDE`: an SD of half the prior's, in the prior's quantiles."""


class PriorView:
    """Draws from the prior, ready to be compared with one posterior after another."""

    def __init__(self, priors: Priors, prior: Params) -> None:
        before = {name: draws for name, draws in scalars(prior).items() if np.ptp(draws) > 0}
        self._ordered = {name: np.sort(draws) for name, draws in before.items()}
        self._bounds = scalars({name: np.array(priors.bounds(name)) for name in priors})
        self._tied = _rank_correlations(np.array([np.argsort(draws) for draws in before.values()]))

    def warnings(self, posterior: Params) -> list[str]:
        """Compare posterior draws with the prior's, parameter by parameter."""
        after, names = scalars(posterior), list(self._ordered)
        orders, wide = np.array([np.argsort(after[name]) for name in names]), []
        sentences: list[str] = []
        for name, order in zip(names, orders, strict=True):
            draws = after[name][order]
            place = np.searchsorted(self._ordered[name], draws) / len(self._ordered[name])
            wide.append((spread := place.std()) > WIDE)
            sentences += self._at_the_ends(name, draws, place)
            if (
                spread > (1 - 2 * UNMOVED) / np.sqrt(12)
                and abs(place - np.linspace(0, 1, len(place))).max() < 2 * UNMOVED
            ):
                sentences.append(
                    f"The posterior of {name} has hardly moved from its prior, so this fit says little about it."
                )
        correlations = _rank_correlations(orders)
        for i, j in combinations(range(len(names)), 2):
            # A prior may tie two parameters by itself.
            least, tied = TRADED if wide[i] or wide[j] else ENTANGLED, 0.9 if correlations[i, j] > ENTANGLED else 0.55
            if correlations[i, j] > least and self._tied[i, j] <= tied and min(np.ptp(after[names[k]]) for k in (i, j)):
                sentences.append(
                    f"The data can hardly tell {names[i]} from {names[j]} (one can make up for the other), so "
                    "interpret them together."
                )
        return sentences

    def _at_the_ends(self, name: str, draws: np.ndarray, place: np.ndarray) -> Iterator[str]:
        shares = np.count_nonzero(place <= EDGE) / len(place), np.count_nonzero(place >= 1 - EDGE) / len(place)
        for end, bound, share in zip(("lower", "upper"), self._bounds[name], shares, strict=True):
            # A prior may have little mass near a bound, and then a posterior in its tail is not at the bound.
            if share > PILED and abs(np.median(draws) - bound) < 4 * draws.std():
                yield (
                    f"The posterior of {name} piles up at its prior's {end} bound, {bound:g}. The best value may "
                    "lie beyond it."
                )
            elif share > 0.9:
                yield f"The posterior of {name} lies in the far {end} tail of its prior. Check the prior and the units."


def _rank_correlations(orders: np.ndarray) -> np.ndarray:
    """The sizes of Spearman's correlations, from each parameter's `argsort`."""
    ranks, count = np.empty(orders.shape), orders.shape[1]
    np.put_along_axis(ranks, orders, np.arange(count) - (count - 1) / 2, axis=1)
    return abs(ranks @ ranks.T) * 12 / (count**3 - count)
