"""Where the surrogates are fitted: their inputs, their first points, and the region still in play."""

import numpy as np
from scipy import spatial, special, stats

from cogfit.inference import particles
from cogfit.inference.particles import LogLikelihood
from cogfit.inference.surrogate_draws import drawn
from cogfit.model.members import MODEL, members_of
from cogfit.model.priors import Priors

MISSED = 5.0
"""A point this far above every draw, in log density, lies on a peak that the draws missed."""
CLIMBERS, CLIMBS = 200, 10


def inputs_of(priors: Priors, points: np.ndarray) -> np.ndarray:
    """Points as a Gaussian process's inputs, with a prior SD near 1 whatever the parameter's unit.

    A bounded parameter goes halfway between its place in its range and its place in its prior. The range
    alone would crowd a skewed prior into a corner, and the prior alone would crush its tails.
    """
    points = _as_simulated(priors, points)
    centre, scale = priors.standardisation
    cube = (special.expit(1.67 * points) + special.expit(points * scale + centre)) / 2
    return np.where(priors.bounded, (cube - 0.5) * np.sqrt(12), 3 * np.arcsinh(points / 3))


def _as_simulated(priors: Priors, points: np.ndarray) -> np.ndarray:
    """The same point for all that the simulator cannot tell apart, so that a process has no steps to learn.

    A discrete parameter goes to the middle of its step, and the parameters of a member that is not chosen go to 0.
    """
    if not priors.discrete:
        return points
    points, cells = points.copy(), {}
    for name, discrete in priors.discrete.items():
        places = priors.coordinates(name).ravel()
        cells[name] = (points[:, places, None] > discrete.cuts.reshape(len(places), -1)).sum(axis=-1)
        points[:, places] = discrete.middles.reshape(len(places), -1)[np.arange(len(places)), cells[name]]
    for code, names in enumerate(members_of(priors).values()):
        others = priors.discrete[MODEL].values[cells[MODEL][:, 0]] != code
        for name in names:
            points[np.ix_(others, priors.coordinates(name).ravel())] = 0
    return points


def spread_over(priors: Priors, count: int, rng: np.random.Generator) -> np.ndarray:
    """Draws from the prior that fill it evenly: those nearest, in rank, to a Sobol sequence."""
    candidates = priors.pilot_points()
    ranks = stats.rankdata(candidates, axis=0) / len(candidates)
    sobol = stats.qmc.Sobol(priors.size, seed=rng).random_base2((count - 1).bit_length())[:count]
    chosen = []
    for target in sobol:
        chosen.append(int(np.argmin(((ranks - target) ** 2).sum(axis=1))))
        ranks[chosen[-1]] = np.inf
    return candidates[chosen]


class Start:
    """Where sampling a surrogate starts: half from the prior, and half around the last stage's draws.

    From the prior alone, particles would drift to where the surrogate is vague and miss a narrow peak.
    """

    def __init__(self, priors: Priors, current: np.ndarray) -> None:
        self.priors, self.centre = priors, current.mean(axis=0)
        spread = np.atleast_2d(np.cov(current.T))
        self.root = np.linalg.cholesky(2 * spread + np.diag(1e-6 * np.diag(spread) + 1e-20))
        self.standard = stats.multivariate_t(np.zeros(priors.size), df=4)

    def sample_points(self, rng: np.random.Generator, count: int) -> np.ndarray:
        """Draws, shaped (count, size)."""
        near = self.centre + self.standard.rvs(count, rng).reshape(count, -1) @ self.root.T
        return np.where(np.arange(count)[:, None] % 2, near, rng.choice(self.priors.pilot_points(), count))

    def log_density(self, points: np.ndarray) -> np.ndarray:
        """Their log density, up to a constant."""
        near = self.standard.logpdf(np.linalg.solve(self.root, (points - self.centre).T).T)
        return np.logaddexp(near - np.log(np.diag(self.root)).sum(), self.priors.log_density(points))


def sample_surrogate(
    priors: Priors,
    log_likelihood: LogLikelihood,
    earlier: np.ndarray,
    simulated: np.ndarray,
    rng: np.random.Generator,
    count: int,
    draws: int,
) -> np.ndarray:
    """Draws from a surrogate's posterior, which start around the `earlier` draws. `count` is `drawn`'s.

    They can settle on a broad, low hill and miss a narrow peak. Every later batch would then be spent there. So if
    a point that is already known is far better than all the draws, sampling starts again from that point's peak.
    """

    def log_posterior(points: np.ndarray) -> np.ndarray:
        return log_likelihood(points) + priors.log_density(points)

    def sample_around(points: np.ndarray) -> np.ndarray:
        return drawn(Start(priors, points), log_posterior, rng, count, draws, draws / 2)

    found = sample_around(earlier)
    known = np.vstack([simulated, earlier])
    heights = log_posterior(known)
    if not heights.max() > log_posterior(found[:count]).max() + MISSED:
        return found
    best = np.tile(known[heights.argmax()], (CLIMBERS, 1))
    climbers = particles.Particles(best, priors.log_density(best), log_likelihood(best))
    for _ in range(CLIMBS):
        climbers, _ = particles.move(priors, log_likelihood, climbers, 1.0, rng, 1.5)
    return sample_around(climbers.points)


class Region:
    """The part of the prior that is still in play, and the inputs of a process that is fitted there alone.

    A point is out if the closest simulation to it was ruled out, or if it lies far beyond both the prior's
    draws and the simulations that were kept. There a process would only be guessing.
    """

    def __init__(self, priors: Priors, points: np.ndarray, kept: np.ndarray, from_prior: np.ndarray) -> None:
        self.priors, self.kept = priors, kept
        inputs = inputs_of(priors, points)
        self.centre = 0.0 if kept.all() else inputs[kept].mean(axis=0)
        self.scale = 1.0 if kept.all() else inputs[kept].std(axis=0)
        # The simulations that are kept may all have one value of a discrete parameter.
        self.scale = np.where(self.scale > 1e-12, self.scale, 1.0)
        self.tree = spatial.KDTree(self.inputs(points))
        known = inputs_of(priors, np.vstack([from_prior, points[kept]]))
        self.low, self.high = known.min(axis=0) - 0.5, known.max(axis=0) + 0.5

    def inputs(self, points: np.ndarray) -> np.ndarray:
        """Points as the process's inputs."""
        return (inputs_of(self.priors, points) - self.centre) / self.scale

    def holds(self, points: np.ndarray) -> np.ndarray:
        """Which points are in play."""
        inputs = inputs_of(self.priors, points)
        inside = ((inputs > self.low) & (inputs < self.high)).all(axis=1)
        return inside if self.kept.all() else inside & self.kept[self.tree.query(self.inputs(points))[1]]
