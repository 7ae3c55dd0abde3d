"""A population that could as well lie somewhere else, as when a parameter's sign or label is arbitrary.

A sampler that moves one person at a time cannot take everyone there. So each such mode gets chains of its own, and
their draws are mixed in proportion to the modes' posterior masses.
"""

from collections.abc import Callable
from contextlib import suppress
from functools import partial

import numpy as np
from scipy import spatial

from cogfit.errors import SimulationError
from cogfit.inference.group.chains import Chains
from cogfit.inference.group.gaussians import dot, log_diagonal
from cogfit.inference.group.tuning import Start
from cogfit.inference.modes import VALLEY, find_modes
from cogfit.model.priors import Priors
from cogfit.storage.archive import Arrays

STARTS, MOST_PARAMETERS, MOST_MODES = 512, 16, 8
WITH, WITHOUT = 3, 2
"""People are looked at until so many have been found with twin modes, or so many without."""
AS_GOOD = 4.0
"""A mode is a twin of another if its log mass is at most this much lower."""


def twin_starts(priors: Priors, people: int, log_likelihood: Callable[[int, np.ndarray], np.ndarray]) -> list[Start]:
    """Return a start in each of the modes that people share, or none if they have only one.

    `log_likelihood(person, points)` takes points shaped (batch, size).
    """
    if priors.discrete or not 0 < priors.size <= MOST_PARAMETERS:
        return []
    found: list[np.ndarray] = []
    for person in range(people):
        with suppress(SimulationError):
            if len(centres := _twins(priors, partial(log_likelihood, person))) > 1:
                found.append(centres)
        if len(found) == WITH or person + 1 - len(found) == WITHOUT:
            break
    if len(found) < min(WITH, people - 1):
        return []
    clearest = max(found, key=lambda centres: (len(centres), spatial.distance.pdist(centres).min()))
    width = min(spatial.distance.pdist(clearest).min() / 4, 1.0)
    return [Start(centre, width) for centre in clearest]


def _twins(priors: Priors, log_likelihood: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
    """The centres of one person's best modes, each with a valley between it and every other."""

    def log_density(points: np.ndarray) -> np.ndarray:
        return priors.log_density(points) + log_likelihood(points)

    def are_apart(first: np.ndarray, second: np.ndarray) -> bool:
        between = log_density(np.linspace(first, second, 17))
        return bool(between.min() < min(between[0], between[-1]) - VALLEY)

    starts = priors.pilot_points()[:STARTS]
    heights = log_density(starts)
    if not (possible := np.isfinite(heights)).any():
        return starts[:0]
    modes = find_modes(log_density, starts[possible], heights[possible])
    # A twin has the same likelihood, whatever the prior makes of it.
    masses, kept = modes.log_masses - priors.log_density(modes.centres), []  # type: ignore[var-annotated]
    for index in np.argsort(-masses):
        if masses[index] > masses.max() - AS_GOOD and all(are_apart(modes.centres[index], other) for other in kept):
            kept.append(modes.centres[index])
    return np.array(kept)


def log_mass(chains: Chains, draws: Arrays, places: np.ndarray, integrated: np.ndarray) -> float:
    """Return the log posterior mass of the mode that these draws are of, up to a constant.

    It is the mean log density of the population, plus the entropy of a Gaussian with its covariance. The error of that
    Gaussian is nearly the same in each twin.

    Args:
        places, integrated: some of each chain's draws, and each person's log likelihood given the population there.
    """
    typical = draws["typical"][:, places]
    density = integrated.sum(axis=-1).ravel() + chains.structure.log_prior(typical.reshape(-1, typical.shape[-1]))
    parts = [draws["typical"]]
    for number, level in enumerate(chains.levels):
        parts.append(level.prior.coordinates(draws[f"root {number}"]))
        root = draws[f"root {number}"][:, places]
        inverse = np.linalg.inv(root)
        density += level.prior.log_prior(parts[-1][:, places], root, inverse.mT @ inverse).ravel()
        if number:
            # Items are not integrated out, and are too many for a full covariance.
            effects = draws[f"deviations {number}"].astype(float)
            standard = effects[:, places] @ inverse.mT
            density -= (dot(standard, standard) / 2 + log_diagonal(root)[..., None]).sum(axis=-1).ravel()
            density += np.log(effects.std(axis=(0, 1))).sum()
    values = np.concatenate(parts, axis=-1)
    values = values - values.mean(axis=(0, 1))
    colour = np.linalg.cholesky(np.einsum("cdi,cdj->ij", values, values) / values[..., 0].size)
    standard = values[:, places] @ np.linalg.inv(colour).T
    return float(density.mean() + dot(standard, standard).mean() / 2 + log_diagonal(colour))
