"""Widening a posterior for pooled people, whose trials are not independent of each other."""

import numpy as np
from scipy import linalg

from cogfit.inference.likelihood import evaluate
from cogfit.inference.problem import Problem
from cogfit.model.symmetry import points_in_order

DRAWS_USED = 2000


def across_people(problem: Problem, points: np.ndarray) -> np.ndarray:
    """Stretch posterior draws until they vary as much as the estimate would if people were resampled.

    A person's influence on the posterior mean is the posterior covariance of the parameters with that person's
    log likelihood (the infinitesimal jackknife of Giordano and Broderick), so nothing is refitted.
    """
    people = problem.dataset.people
    if people == 1:
        return points
    # The distance between two labellings would hide the uncertainty within each.
    points = points_in_order(problem.model, points)
    some = points[:: -(-len(points) // DRAWS_USED)]
    log_likelihoods = evaluate(
        problem.model, problem.terms, problem.model.priors.from_points(some), problem.dataset.schedule.person
    )
    usable = np.isfinite(log_likelihoods).all(axis=1)
    some, log_likelihoods = some[usable], log_likelihoods[usable]
    influences = (log_likelihoods - log_likelihoods.mean(axis=0)).T @ (some - some.mean(axis=0)) / len(some)
    return stretched(points, people * np.atleast_2d(np.cov(influences.T)))


def stretched(points: np.ndarray, resampled: np.ndarray) -> np.ndarray:
    """Return the draws with at least the covariance that resampling people gives their mean, about the same centre."""
    ratios, axes = linalg.eigh(resampled, np.atleast_2d(np.cov(points.T)))
    centre = points.mean(axis=0)
    return centre + ((points - centre) @ axes * np.sqrt(np.maximum(ratios, 1))) @ np.linalg.inv(axes)
