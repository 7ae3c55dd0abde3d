"""Sequential Monte Carlo from the prior to the posterior. It needs no gradient, and keeps separate modes."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

import numpy as np
import scipy

from cogfit.progress import Report

LogLikelihood = Callable[[np.ndarray], np.ndarray]
"""From points shaped (batch, size) to one value each."""

MOST_STAGES = 200
MOST_SWEEPS = 30


class Source(Protocol):
    """A distribution of points to start from, such as `Priors`."""

    def sample_points(self, rng: np.random.Generator, count: int) -> np.ndarray:
        """Draws, shaped (count, size)."""

    def log_density(self, points: np.ndarray) -> np.ndarray:
        """Their log density, up to a constant."""


class Impossible(Exception):
    """The likelihood is zero at every draw from the prior."""


@dataclass(frozen=True)
class Particles:
    """Equally weighted points, with their log prior densities and log likelihoods."""

    points: np.ndarray
    prior: np.ndarray
    likelihood: np.ndarray

    def take(self, rows: np.ndarray) -> "Particles":
        """These particles, repeated where a row is."""
        return Particles(self.points[rows], self.prior[rows], self.likelihood[rows])


@dataclass(frozen=True)
class Sample:
    """Draws as points, the inverse temperatures that led to them, and the share of moves accepted there."""

    points: np.ndarray
    inverse_temperatures: list[float]
    acceptance: float


def effective_size(log_weights: np.ndarray) -> float:
    """The effective sample size of importance weights."""
    weights = np.exp(log_weights - log_weights.max())
    return float(weights.sum() ** 2 / (weights**2).sum())


def resample(rng: np.random.Generator, log_weights: np.ndarray, count: int) -> np.ndarray:
    """Systematic resampling: rows in random order, each about as often as its weight asks."""
    cumulative = np.cumsum(np.exp(log_weights - log_weights.max()))
    return rng.permutation(np.searchsorted(cumulative, (rng.random() + np.arange(count)) / count * cumulative[-1]))


def largest_power(
    log_weights: np.ndarray, wanted: float, most: float, before: np.ndarray | float = 0.0, halvings: int = 40
) -> float:
    """The highest power, up to `most`, at which the weights, with any from `before`, keep the `wanted` size."""

    def enough(log_share: float) -> bool:
        return effective_size(before + most * np.exp(log_share) * log_weights) >= wanted

    if enough(0.0):
        return most
    low, high = -700.0, 0.0
    for _ in range(halvings):
        middle = (low + high) / 2
        low, high = (middle, high) if enough(middle) else (low, middle)
    return float(most * np.exp(low))


def sample(
    priors: Source,
    log_likelihood: LogLikelihood,
    rng: np.random.Generator,
    count: int,
    draws: int,
    report: Report = lambda share: None,
) -> Sample:
    """Raise the inverse temperature from 0 to 1, resampling and moving `count` particles at each step."""
    points = priors.sample_points(rng, 4 * count)
    particles = Particles(points, priors.log_density(points), log_likelihood(points))
    particles = particles.take(np.flatnonzero(np.isfinite(particles.likelihood + particles.prior)))
    if not len(particles.points):
        raise Impossible
    reached = 0.0
    schedule: list[float] = []
    while reached < 1:
        remaining = 1 - reached
        wanted = 0.5 * min(count, len(particles.points))
        last_stage = len(schedule) + 1 == MOST_STAGES
        step = remaining if last_stage else largest_power(particles.likelihood, wanted, remaining)
        reached = 1.0 if step == remaining else reached + step
        schedule.append(reached)
        particles = particles.take(resample(rng, step * particles.likelihood, count))
        particles, acceptance = move(priors, log_likelihood, particles, reached, rng, 1.5)
        report(0.7 * (1 - np.log(reached) / np.log(schedule[0])) if schedule[0] < 1 else 0.7)
    kept: list[np.ndarray] = []
    while len(kept) * count < draws:
        particles, acceptance = move(priors, log_likelihood, particles, 1.0, rng, 1.0)
        kept.append(particles.points)
        report(0.7 + 0.3 * min(1, len(kept) * count / draws))
    return Sample(np.concatenate(kept)[:draws], schedule, acceptance)


def move(
    priors: Source,
    log_likelihood: LogLikelihood,
    particles: Particles,
    inverse_temperature: float,
    rng: np.random.Generator,
    moves: float,
) -> tuple[Particles, float]:
    """Metropolis sweeps until the average particle has made `moves` moves. Also gives the share accepted.

    Half of the proposals come from a t distribution fitted to the particles, which is best for one round mode.
    The others add the difference of two particles, at mixed scales, which follows ridges and jumps between modes.
    """
    count, size = particles.points.shape
    made, sweeps = 0.0, 0
    while made < moves * max(1, size / 4) and sweeps < MOST_SWEEPS:
        points = particles.points
        centre, spread = points.mean(axis=0), np.atleast_2d(np.cov(points.T))
        root = np.linalg.cholesky(spread + np.diag(1e-9 * np.diag(spread) + 1e-18))
        fresh = centre + (rng.standard_normal((count, size)) / np.sqrt(rng.chisquare(6, (count, 1)) / 6)) @ root.T
        scale = rng.choice([1.0, 1.7 / np.sqrt(size), 0.5 / np.sqrt(size), 0.1 / np.sqrt(size)], (count, 1))
        difference = points[rng.permutation(count)] - points[rng.permutation(count)]
        # The jitter lets particles that have collapsed onto one point spread out again.
        jitter = 10.0 ** rng.uniform(-6, -1, (count, 1)) if len(np.unique(points[:, 0])) <= size + 1 else 1e-9
        independent = rng.integers(2, size=count).astype(bool)
        proposed = np.where(
            independent[:, None], fresh, points + scale * difference + jitter * rng.standard_normal((count, size))
        )
        standard = scipy.stats.multivariate_t(np.zeros(size), df=6)
        here, there = (standard.logpdf(np.linalg.solve(root, (it - centre).T).T) for it in (points, proposed))
        new = Particles(proposed, priors.log_density(proposed), log_likelihood(proposed))
        tempered = inverse_temperature * (new.likelihood - particles.likelihood)
        gain = new.prior - particles.prior + tempered + independent * (here - there)
        accepted = np.log(rng.random(count)) < gain
        particles = Particles(
            np.where(accepted[:, None], proposed, points),
            np.where(accepted, new.prior, particles.prior),
            np.where(accepted, new.likelihood, particles.likelihood),
        )
        made, sweeps = made + accepted.mean(), sweeps + 1
    return particles, made / sweeps
