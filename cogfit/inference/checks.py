"""Reasons to distrust a posterior that show in its draws alone."""

from collections.abc import Iterator
from itertools import combinations

import numpy as np

from cogfit.diagnostics.diagnostic import Diagnostic
from cogfit.inference.discrete import with_discrete_warnings
from cogfit.model.priors import Params, Priors, scalars

EDGE = 0.02
PILED, IN_THE_TAIL = 0.3, 0.9
"""Shares of the posterior that lie in the `EDGE` of the prior: its last 2% at either end."""
NEAR = 1 / 3
"""A posterior is at a bound only if its median is within this share of the way from there to the prior's."""
UNMOVED = 0.05
ENTANGLED, TRADED, WIDE = 0.97, 0.7, 0.15
"""Two parameters are confused if their rank correlation is beyond `ENTANGLED`. So are two that trade off less
tightly, `TRADED`, if that leaves one of them `WIDE`: an SD of half the prior's, in the prior's quantiles."""


class PriorView:
    """Draws from the prior, ready to be compared with one posterior after another."""

    def __init__(self, priors: Priors, prior: Params) -> None:
        self._priors, prior = priors, {name: draws for name, draws in prior.items() if name not in priors.discrete}
        before = {name: draws for name, draws in scalars(prior).items() if np.ptp(draws) > 0}
        self._ordered = {name: np.sort(draws) for name, draws in before.items()}
        self._bounds = scalars({name: np.array(priors.bounds(name)) for name in priors})
        self._tied = _rank_correlations(np.array([np.argsort(draws) for draws in before.values()] or [np.arange(2)]))

    def warnings(self, posterior: Params) -> list[Diagnostic]:
        """Compare posterior draws with the prior's, parameter by parameter."""
        return with_discrete_warnings(self._priors, posterior, self._continuous(posterior) if self._ordered else [])

    def _continuous(self, posterior: Params) -> list[Diagnostic]:
        after, names = scalars(posterior), list(self._ordered)
        orders, wide = np.array([np.argsort(after[name]) for name in names]), []
        found: list[Diagnostic] = []
        for name, order in zip(names, orders, strict=True):
            draws = after[name][order]
            place = np.searchsorted(self._ordered[name], draws) / len(self._ordered[name])
            wide.append((spread := place.std()) > WIDE)
            found += self._at_the_ends(name, draws, place)
            if (
                spread > (1 - 2 * UNMOVED) / np.sqrt(12)
                and abs(place - np.linspace(0, 1, len(place))).max() < 2 * UNMOVED
            ):
                found.append(Diagnostic("prior_unchanged", parameter=name))
        correlations = _rank_correlations(orders)
        for i, j in combinations(range(len(names)), 2):
            # A prior may tie two parameters by itself.
            least, tied = TRADED if wide[i] or wide[j] else ENTANGLED, 0.9 if correlations[i, j] > ENTANGLED else 0.55
            if correlations[i, j] > least and self._tied[i, j] <= tied and min(np.ptp(after[names[k]]) for k in (i, j)):
                found.append(
                    Diagnostic("trade_off", parameter=names[i], other=names[j], correlation=correlations[i, j])
                )
        return found

    def _at_the_ends(self, name: str, draws: np.ndarray, place: np.ndarray) -> Iterator[Diagnostic]:
        shares = np.count_nonzero(place <= EDGE) / len(place), np.count_nonzero(place >= 1 - EDGE) / len(place)
        usual = self._ordered[name][len(self._ordered[name]) // 2]
        for end, bound, share in zip(("lower", "upper"), self._bounds[name], shares, strict=True):
            # A prior may have little mass near a bound, and then a posterior in its tail is not at the bound.
            if share > PILED and abs(np.median(draws) - bound) < min(4 * draws.std(), NEAR * abs(usual - bound)):
                yield Diagnostic("prior_bound", parameter=name, end=end, bound=bound, share=share)
            elif share > IN_THE_TAIL:
                yield Diagnostic("prior_tail", parameter=name, end=end, share=share)


def _rank_correlations(orders: np.ndarray) -> np.ndarray:
    """The sizes of Spearman's correlations, from each parameter's `argsort`."""
    ranks, count = np.empty(orders.shape), orders.shape[1]
    np.put_along_axis(ranks, orders, np.arange(count) - (count - 1) / 2, axis=1)
    return abs(ranks @ ranks.T) * 12 / (count**3 - count)
