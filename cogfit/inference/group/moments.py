"""A population's means and SDs in natural units.

They take quadrature, since a sample of people would miss the long tail that makes up most of a log-normal's variance.
"""

from collections.abc import Callable

import numpy as np
from scipy import special, stats

Key = tuple[str, ...]
Values = Callable[[np.ndarray], dict[Key, np.ndarray]]
"""From points along the last axis, to some quantities by their keys."""

NODES = {1: 40, 2: 16, 3: 7, 4: 4}
"""Gauss-Hermite nodes on each axis, by the number of coordinates that a quantity depends on."""
SOBOL_POINTS = 256


def natural_moments(values: Values, means: np.ndarray, covariances: np.ndarray) -> dict[Key, tuple[np.ndarray, ...]]:
    """Return each quantity's mean and SD, over points that are normal with means (..., size) and these covariances.

    A quantity that is the same for everyone is left out.
    """
    size = means.shape[-1]
    variances = np.diagonal(covariances, axis1=-2, axis2=-1)
    somewhere = np.median(means.reshape(-1, size), axis=0) + np.random.default_rng(0).uniform(0.01, 0.1, size)
    varying = np.diag(variances.reshape(-1, size).any(axis=0))
    moved = values(somewhere + np.vstack([np.zeros(size), varying / 2, -1 * varying / 2]))
    changed = {key: ~np.isclose(found[1:], found[0], 1e-9, 0).reshape(2, size) for key, found in moved.items()}
    axes_of = {key: tuple(np.flatnonzero(flags.any(axis=0))) for key, flags in changed.items() if flags.any()}
    # The quantities that depend on one axis each share a pass, in which all the axes move together.
    passes = {key: axes if len(axes) > 1 else () for key, axes in axes_of.items()}
    moments: dict[Key, tuple[np.ndarray, ...]] = {}
    for axes in dict.fromkeys(passes.values()):
        nodes, weights = normal_rule(max(len(axes), 1))
        if axes:
            lengths, directions = np.linalg.eigh(covariances[..., axes, :][..., axes])
            steps = np.zeros((*means.shape[:-1], len(nodes), size))
            steps[..., axes] = nodes @ (directions * np.sqrt(np.maximum(lengths, 0))[..., None, :]).mT
        else:
            steps = np.sqrt(variances)[..., None, :] * nodes
        found = values(means[..., None, :] + steps)
        moments |= {key: mean_and_sd(found[key], weights) for key in passes if passes[key] == axes}
    return moments


def mean_and_sd(values: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the weighted moments along the last axis."""
    mean = values @ weights
    return mean, np.sqrt((values - mean[..., None]) ** 2 @ weights)


def normal_rule(axes: int) -> tuple[np.ndarray, np.ndarray]:
    """Return nodes shaped (node, axes), and weights, for a mean over standard normals."""
    if axes not in NODES:
        nodes = special.ndtri(stats.qmc.Sobol(axes, seed=0).random(SOBOL_POINTS))
        nodes -= nodes.mean(axis=0)
        nodes = nodes @ np.linalg.inv(np.linalg.cholesky(nodes.T @ nodes / SOBOL_POINTS)).T
        return nodes, np.full(SOBOL_POINTS, 1 / SOBOL_POINTS)
    nodes, weights = np.polynomial.hermite_e.hermegauss(NODES[axes])
    grid = np.indices([len(nodes)] * axes).reshape(axes, -1).T
    return nodes[grid], (weights / weights.sum())[grid].prod(axis=1)
