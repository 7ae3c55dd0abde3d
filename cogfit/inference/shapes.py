"""Whether a continuous outcome's distribution has the shape that the fitted model gives it.

A fit can match a mean, an SD and a few quantiles and still be the wrong shape, as it is for someone who often guesses.
This is Neyman's smooth test. Each trial is placed among the simulated ones, and those places should be uniform.
"""

import numpy as np
from scipy import special

from cogfit.data.dataset import Dataset
from cogfit.data.statistics import presence
from cogfit.model.base import BaseModel
from cogfit.model.schedule import Columns
from cogfit.model.spaces import Circular, Real
from cogfit.model.unknown import given_outcomes

TERMS, FEWEST_TRIALS, FEWEST_SETS, MOST_SETS = 6, 30, 10, 20


def shapes(
    model: BaseModel, dataset: Dataset, outcomes: Columns, rng: np.random.Generator
) -> dict[str, tuple[np.ndarray, float]]:
    """For each outcome, the misfit of the observed data and then of each simulated set, and the first's chance."""
    found = {}
    for name, observed in dataset.outcomes.items():
        simulated = outcomes[name][:MOST_SETS, dataset.scored]
        observed = observed[dataset.scored]
        present = np.ones((1 + len(simulated), len(observed)), bool)
        if name in model.absences:
            has_it = presence(model, dataset.schedule, name)
            present = np.vstack([has_it(dataset.outcomes), has_it(outcomes)[:MOST_SETS]])[:, dataset.scored]
        enough = present[0].sum() >= FEWEST_TRIALS and len(simulated) >= FEWEST_SETS
        predicted = name not in given_outcomes(dataset.schedule.designs)
        if type(model.outcomes[name]) in (Real, Circular) and predicted and enough and dataset.people == 1:
            misfits = _misfits(observed, simulated, present, rng)
            # Simulated sets also differ in their parameters, which the fit has matched to the observed one. So
            # they set the scale only where trials may be dependent, and chance alone could give more.
            scale = 1.0 if model.independent_trials else max(1.0, misfits[1:].mean() / TERMS)
            found[name] = misfits, float(special.chdtrc(TERMS, misfits[0] / scale / (1 + 2 / len(simulated))))
    return found


def _misfits(observed: np.ndarray, simulated: np.ndarray, present: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """`present` marks the trials that have the outcome, in the observed set and then in each simulated one."""
    # Noise as large as a rounding step hides any rounding, and the least bit of it breaks ties.
    steps = np.diff(np.unique(observed[present[0]]))
    step = max(steps.min() if 4 < len(steps) < 0.9 * present[0].sum() else 0.0, 1e-9 * abs(observed).max(), 1e-300)
    both = np.vstack([observed, simulated])
    jittered = (both + step * 2 * (rng.random(both.shape) - 0.5))[present]
    places = np.zeros(both.shape)
    places[present] = np.linspace(-1, 1, len(jittered))[np.argsort(np.argsort(jittered))]
    terms = (np.polynomial.legendre.legvander(places, TERMS)[..., 1:] * present[..., None]).sum(axis=1)
    return terms**2 @ (2 * np.arange(1, TERMS + 1) + 1) / np.maximum(present.sum(axis=1), 1)
