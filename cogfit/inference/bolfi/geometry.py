"""Where the surrogates are fitted: their input space, and the first points in it."""

import numpy as np
from scipy import special, stats

from cogfit.model.priors import Priors

CANDIDATES = 4096


def inputs_of(priors: Priors, points: np.ndarray) -> np.ndarray:
    """Points as a Gaussian process's inputs, with a prior SD near 1 whatever the parameter's unit.

    A bounded parameter goes halfway between its place in its range and its place in its prior. The range
    alone would crowd a skewed prior into a corner, and the prior alone would crush its tails.
    """
    centre, scale = priors.standardisation
    cube = (special.expit(1.67 * points) + special.expit(points * scale + centre)) / 2
    return np.where(priors.bounded, (cube - 0.5) * np.sqrt(12), 3 * np.arcsinh(points / 3))


def spread_over(priors: Priors, count: int, rng: np.random.Generator) -> np.ndarray:
    """Draws from the prior that fill it evenly: those nearest, in rank, to a Sobol sequence."""
    candidates = priors.sample_points(rng, CANDIDATES)
    ranks = stats.rankdata(candidates, axis=0) / CANDIDATES
    sobol = stats.qmc.Sobol(priors.size, seed=rng).random_base2((count - 1).bit_length())[:count]
    chosen = []
    for target in sobol:
        chosen.append(int(np.argmin(((ranks - target) ** 2).sum(axis=1))))
        ranks[chosen[-1]] = np.inf
    return candidates[chosen]
