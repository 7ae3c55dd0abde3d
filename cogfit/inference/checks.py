"""Reasons to distrust a posterior that show in its draws alone."""

from itertools import combinations

import numpy as np
from scipy import stats

from cogfit.model.priors import Params, Priors, scalars

EDGE = 0.02
PILED = 0.3
UNMOVED = 0.05
ENTANGLED, TRADED, WIDE = 0.97, 0.7, 0.15
"""Two parameters are confused if their rank correlation is beyond `ENTANGLED`. So are two that trade off less
tightly, `TRADED`, if that leaves one of them `WIDE`: an SD of half the prior's, in the prior's quantiles."""


def posterior_warnings(priors: Priors, prior: Params, posterior: Params) -> list[str]:
    """Compare posterior draws with prior ones, parameter by parameter."""
    before, after = scalars(prior), scalars(posterior)
    bounds = scalars({name: np.array(priors.bounds(name)) for name in priors})
    sentences, wide = [], set()
    for name, draws in after.items():
        if np.ptp(before[name]) == 0:
            continue
        place = np.searchsorted(np.sort(before[name]), draws) / len(before[name])
        wide |= {name} if place.std() > WIDE else set()
        for end, bound, share in (
            ("lower", bounds[name][0], place <= EDGE),
            ("upper", bounds[name][1], place >= 1 - EDGE),
        ):
            # A prior may have little mass near a bound, and then a posterior in its tail is not at the bound.
            if share.mean() > PILED and abs(np.median(draws) - bound) < 4 * draws.std():
                sentences.append(
                    f"The posterior of {name} piles up at its prior's {end} bound, {bound:g}. The best value may "
                    "lie beyond it."
                )
            elif share.mean() > 0.9:
                sentences.append(
                    f"The posterior of {name} lies in the far {end} tail of its prior. Check the prior and the units."
                )
        if stats.kstest(place, "uniform").statistic < 2 * UNMOVED and place.std() > (1 - 2 * UNMOVED) / np.sqrt(12):
            sentences.append(
                f"The posterior of {name} has hardly moved from its prior, so this fit says little about it."
            )
    ranks = {name: stats.rankdata(draws) for name, draws in after.items() if np.ptp(draws) > 0}
    for first, second in combinations(ranks, 2):
        correlation = abs(np.corrcoef(ranks[first], ranks[second])[0, 1])
        least = TRADED if wide & {first, second} else ENTANGLED
        # A prior may tie two parameters by itself.
        tied = 0.9 if correlation > ENTANGLED else 0.55
        if correlation > least and abs(stats.spearmanr(before[first], before[second]).statistic) <= tied:
            sentences.append(
                f"The data can hardly tell {first} from {second} (one can make up for the other), so "
                "interpret them together."
            )
    return sentences
