"""Sequential Monte Carlo by tempering. It needs no gradient, and keeps separate modes.

`Sampler` is the algorithm, written once for NumPy and for JAX. `sample` runs it in NumPy from the prior to a whole data
set's posterior, with any likelihood. The particle filter compiles it, to take in one trial at a time.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np

from cogfit.inference.proposal import Proposal
from cogfit.progress import Report

LogLikelihood = Callable[[np.ndarray], np.ndarray]
"""From points shaped (batch, size) to one value each."""

MOST_STAGES = 200
MOST_SWEEPS = 30
REDRAWN_SHARE = 0.15


class Source(Protocol):
    """A distribution of points to start from, such as `Priors`."""

    def sample_points(self, rng: np.random.Generator, count: int) -> np.ndarray:
        """Draws, shaped (count, size)."""

    def log_density(self, points: np.ndarray) -> np.ndarray:
        """Their log density, up to a constant."""


class Impossible(Exception):
    """The likelihood is zero at every draw from the prior."""


class Particles(NamedTuple):
    """Unconstrained parameters, with the two parts of their log density.

    Attributes:
        points: (particle, size).
        prior: (particle,), the log density of the distribution that tempering starts from.
        likelihood: (particle,), the log likelihood that it takes in.
    """

    points: Any
    prior: Any
    likelihood: Any

    def take(self, rows: Any) -> "Particles":
        """Return these particles, repeated where a row is."""
        return Particles(self.points[rows], self.prior[rows], self.likelihood[rows])


class Tempering(NamedTuple):
    """Particles whose `log_weights` make them a sample of prior x likelihood ** `inverse_temperature`."""

    key: Any
    particles: Particles
    log_weights: Any
    inverse_temperature: Any = 0.0
    stages: Any = 0


Evaluate = Callable[[Any], Particles]
"""From points shaped (particle, size) to particles there."""
Propose = Callable[[Any, Any], tuple[Any, Any]]
"""From uniform numbers and points to new points, and the log of the Hastings ratio."""


class Sampler(ABC):
    """Tempering, resampling and Metropolis moves. A subclass gives the arrays, random numbers and loops to use.

    No step assumes a smooth posterior, so one with steps in it, as a discrete parameter gives, is sampled rightly.

    Attributes:
        xp: NumPy or jax.numpy.
        count: how many particles there are.
        moves: how many accepted moves the average particle makes after it is resampled.
        discrete: the positions in a point of any discrete parameters, whose coordinates have a standard normal prior.
    """

    xp: Any

    def __init__(self, count: int, moves: float, most_sweeps: int, most_stages: int, source: object) -> None:
        """`source` is the distribution that the first particles came from."""
        self.count, self.moves = count, moves
        self.discrete = np.flatnonzero(getattr(source, "is_discrete", ()))
        self.most_sweeps, self.most_stages = most_sweeps, most_stages

    @abstractmethod
    def split(self, key: Any, count: int) -> Any:
        """Return so many independent sources of random numbers."""

    @abstractmethod
    def uniform(self, key: Any, shape: tuple[int, ...]) -> Any:
        """Return numbers from 0 to 1."""

    @abstractmethod
    def resample(self, key: Any, log_weights: Any) -> Any:
        """Return `count` rows, each about as often as its weight asks."""

    @abstractmethod
    def loop(self, unfinished: Callable[[Any], Any], step: Callable[[Any], Any], state: Any) -> Any:
        """Return the state after as many steps as it stays unfinished."""

    @abstractmethod
    def largest_step(self, state: Tempering) -> Any:
        """Return a rise in inverse temperature that leaves an effective sample size of about half the particles."""

    def temper(self, state: Tempering, evaluate: Evaluate) -> Tempering:
        """Return the state once weights alone can take in the rest of the likelihood: see `final_weights`."""

        def unfinished(state: Tempering) -> Any:
            too_few = effective_size(self.final_weights(state), self.xp) < self.count / 2
            return too_few & (state.stages < self.most_stages)

        return self.loop(unfinished, lambda state: self.stage(state, self.largest_step(state), evaluate), state)

    def final_weights(self, state: Tempering) -> Any:
        """Return the log weights that make these particles a sample of the posterior."""
        remaining = 1 - state.inverse_temperature
        return state.log_weights + self.xp.where(remaining > 0, remaining * state.particles.likelihood, 0.0)

    def stage(self, state: Tempering, step: Any, evaluate: Evaluate) -> Tempering:
        """Return equally weighted particles at an inverse temperature that is higher by `step`."""
        key, resample_key, move_key = self.split(state.key, 3)
        rows = self.resample(resample_key, state.log_weights + step * state.particles.likelihood)
        inverse_temperature = state.inverse_temperature + step
        particles, _ = self.move(move_key, state.particles.take(rows), inverse_temperature, evaluate)
        return Tempering(key, particles, self.xp.zeros_like(particles.prior), inverse_temperature, state.stages + 1)

    def move(
        self, key: Any, particles: Particles, inverse_temperature: Any, evaluate: Evaluate
    ) -> tuple[Particles, Any]:
        """Return the particles after Metropolis sweeps, and the share of the proposals that were accepted."""
        xp, (count, size) = self.xp, particles.points.shape
        propose = self.proposal(particles)

        def unfinished(carry: Any) -> Any:
            _, _, moves, sweeps = carry
            return (moves < self.moves) & (sweeps < self.most_sweeps)

        def sweep(carry: Any) -> Any:
            key, old, moves, sweeps = carry
            key, uniform_key = self.split(key, 2)
            uniforms = self.uniform(uniform_key, (5 + size, count))
            points, log_hastings = propose(uniforms, old.points)
            if len(self.discrete):
                key, redraw_key = self.split(key, 2)
                points, log_hastings = self._some_redrawn(redraw_key, old.points, points, log_hastings)
            new = evaluate(points)
            log_ratio = new.prior - old.prior + inverse_temperature * (new.likelihood - old.likelihood)
            accepted = xp.log(uniforms[4]) < log_ratio + log_hastings
            kept = Particles(*(xp.where(accepted, after.T, before.T).T for after, before in zip(new, old, strict=True)))
            return key, kept, moves + accepted.mean(), sweeps + 1

        _, particles, moves, sweeps = self.loop(unfinished, sweep, (key, particles, 0.0, 0))
        return particles, moves / sweeps

    def proposal(self, particles: Particles) -> Propose:
        """Return the proposal for one run of sweeps."""
        return lambda uniforms, points: (self.by_differences(uniforms, points), 0.0)

    def by_differences(self, uniforms: Any, points: Any, log10_jitter: float = -2) -> Any:
        """Return each point with the difference of two others added, to some or all of its coordinates.

        This is differential evolution (ter Braak, 2006). Small multiples of the difference follow ridges, and the whole
        of it jumps between modes. The jitter lets particles that have collapsed onto one point spread out again.
        """
        xp, (count, size) = self.xp, points.shape
        first, second = (points[(row * count).astype(int) % count] for row in uniforms[:2])
        by_scale, by_share, by_coordinate = uniforms[2], uniforms[3], uniforms[5:]
        scale = xp.where(by_scale < 0.1, 1.0, 1.7 / size**0.5 * 0.05 ** (by_scale**2))
        changed = by_coordinate < xp.maximum(2 * by_share, by_coordinate.min(axis=0) + 1e-6)
        jitter = 10 ** (log10_jitter - 4 * by_share)[:, None] * (by_coordinate.T * 1024 % 1 - 0.5)
        return points + changed.T * (scale[:, None] * (first - second) + jitter)

    def _some_redrawn(self, key: Any, points: Any, proposed: Any, log_hastings: Any) -> tuple[Any, Any]:
        """Replace some proposals by ones that draw a single discrete parameter afresh from its prior.

        No difference of two particles could bring back a value that none of them has.
        """
        xp, (count, size) = self.xp, points.shape
        chance, which, radius, angle = self.uniform(key, (4, count))
        coordinate = xp.asarray(self.discrete)[(which * len(self.discrete)).astype(int) % len(self.discrete)]
        normal = xp.sqrt(-2 * xp.log1p(-radius)) * xp.cos(2 * np.pi * angle)
        redrawn = xp.where(xp.arange(size) == coordinate[:, None], normal[:, None], points)
        log_ratio = (normal**2 - points[xp.arange(count), coordinate] ** 2) / 2
        chosen = chance < REDRAWN_SHARE
        return xp.where(chosen[:, None], redrawn, proposed), xp.where(chosen, log_ratio, log_hastings)


class NumpySampler(Sampler):
    """The sampler in NumPy, where a likelihood may be any function. Its key is its generator.

    Half of its proposals are independent draws from a mixture fitted to the particles.

    Attributes:
        inverse_temperatures: those of the stages so far.
    """

    xp = np

    def __init__(
        self, source: Source, rng: np.random.Generator, count: int, moves: float, report: Report = lambda share: None
    ) -> None:
        super().__init__(count, moves, MOST_SWEEPS, MOST_STAGES - 1, source)
        self.rng, self.report = rng, report
        self.inverse_temperatures: list[float] = []

    def split(self, key: Any, count: int) -> Any:
        """See `Sampler`."""
        return [key] * count

    def uniform(self, key: Any, shape: tuple[int, ...]) -> Any:
        """See `Sampler`."""
        return key.random(shape)

    def resample(self, key: Any, log_weights: Any) -> Any:
        """See `Sampler`."""
        return resample(key, log_weights, self.count)

    def loop(self, unfinished: Callable[[Any], Any], step: Callable[[Any], Any], state: Any) -> Any:
        """See `Sampler`."""
        while unfinished(state):
            state = step(state)
        return state

    def largest_step(self, state: Tempering) -> Any:
        """See `Sampler`."""
        wanted = 0.5 * min(self.count, len(state.log_weights))
        return largest_power(state.particles.likelihood, wanted, 1 - state.inverse_temperature, halvings=16)

    def stage(self, state: Tempering, step: Any, evaluate: Evaluate) -> Tempering:
        """See `Sampler`. It reports how far the inverse temperature has come, on a log scale."""
        state = super().stage(state, step, evaluate)
        self.inverse_temperatures.append(float(state.inverse_temperature))
        first = self.inverse_temperatures[0]
        self.report(1 - np.log(state.inverse_temperature) / np.log(first) if first < 1 else 1.0)
        return state

    def proposal(self, particles: Particles) -> Propose:
        """See `Sampler`. Each half of the particles draws from a mixture that was fitted to the other half.

        A mixture is too high at the very points that it was fitted to, which would drive them from rare regions.
        """
        count, size = particles.points.shape
        _, distinct, copy_of = np.unique(particles.points.sum(axis=1), return_index=True, return_inverse=True)
        repeats = np.bincount(copy_of).astype(float)
        if len(distinct) < 4 * (size + 1):
            return lambda uniforms, points: (self.by_differences(uniforms, points, log10_jitter=-1), 0.0)
        side = self.rng.permutation(len(distinct)) % 2
        mixtures = [
            Proposal.fitted(self.rng, particles.points[distinct[side != half]], repeats[side != half])
            for half in (0, 1)
        ]

        def propose(uniforms: np.ndarray, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            proposed, log_hastings = self.by_differences(uniforms, points, log10_jitter=-8), np.zeros(count)
            independent = self.rng.random(count) < 0.5
            for half, mixture in enumerate(mixtures):
                rows = np.flatnonzero(independent & (side[copy_of] == half))
                proposed[rows] = mixture.sample_points(self.rng, len(rows))
                log_hastings[rows] = mixture.log_density(points[rows]) - mixture.log_density(proposed[rows])
            return proposed, log_hastings

        return propose


@dataclass(frozen=True)
class Sample:
    """Draws as points, the inverse temperatures that led to them, and the share of moves accepted there."""

    points: np.ndarray
    inverse_temperatures: list[float]
    acceptance: float


def sample(
    priors: Source,
    log_likelihood: LogLikelihood,
    rng: np.random.Generator,
    count: int,
    draws: int,
    report: Report = lambda share: None,
) -> Sample:
    """Return `draws` draws from the posterior, by taking `count` particles there from the prior."""
    evaluate = evaluator(priors, log_likelihood)
    particles = evaluate(priors.sample_points(rng, 4 * count))
    particles = particles.take(np.flatnonzero(np.isfinite(particles.likelihood + particles.prior)))
    if not len(particles.points):
        raise Impossible
    sampler = NumpySampler(priors, rng, count, _moves(1.5, particles), lambda share: report(0.7 * share))
    state = sampler.temper(Tempering(rng, particles, np.zeros(len(particles.points))), evaluate)
    if state.inverse_temperature < 1:
        state = sampler.stage(state, 1 - state.inverse_temperature, evaluate)

    particles = state.particles
    kept: list[np.ndarray] = []
    while len(kept) * count < draws:
        particles, acceptance = move(priors, log_likelihood, particles, 1.0, rng, 1.0)
        kept.append(particles.points)
        report(0.7 + 0.3 * min(1, len(kept) * count / draws))
    return Sample(np.concatenate(kept)[:draws], sampler.inverse_temperatures, acceptance)


def move(
    priors: Source,
    log_likelihood: LogLikelihood,
    particles: Particles,
    inverse_temperature: float,
    rng: np.random.Generator,
    moves: float,
) -> tuple[Particles, float]:
    """Return the particles once each has made about `moves` moves, and the share of proposals accepted."""
    sampler = NumpySampler(priors, rng, len(particles.points), _moves(moves, particles))
    return sampler.move(rng, particles, inverse_temperature, evaluator(priors, log_likelihood))


def effective_size(log_weights: Any, xp: Any = np) -> Any:
    """Return the effective sample size of importance weights. `xp` is NumPy or jax.numpy."""
    weights = xp.exp(log_weights - log_weights.max())
    return weights.sum() ** 2 / (weights**2).sum()


def systematic(offset: Any, log_weights: Any, count: int, xp: Any = np) -> Any:
    """Return the rows of systematic resampling, in order, for an `offset` between 0 and 1."""
    cumulative = xp.cumsum(xp.exp(log_weights - log_weights.max()))
    places = (offset + xp.arange(count)) / count * cumulative[-1]
    return xp.minimum(xp.searchsorted(cumulative, places), len(cumulative) - 1)


def resample(rng: np.random.Generator, log_weights: np.ndarray, count: int) -> np.ndarray:
    """Return rows in random order, each about as often as its weight asks."""
    return rng.permutation(systematic(rng.random(), log_weights, count))


def largest_power(
    log_weights: np.ndarray, wanted: float, most: float, before: np.ndarray | float = 0.0, halvings: int = 40
) -> float:
    """Return the highest power, up to `most`, at which the weights, with any from `before`, keep the `wanted` size."""

    def enough(log_share: float) -> bool:
        return effective_size(before + most * np.exp(log_share) * log_weights) >= wanted

    if enough(0.0):
        return most
    low, high = -700.0, 0.0
    for _ in range(halvings):
        middle = (low + high) / 2
        low, high = (middle, high) if enough(middle) else (low, middle)
    return float(most * np.exp(low))


def evaluator(priors: Source, log_likelihood: LogLikelihood) -> Evaluate:
    """Return the function that makes particles of points."""
    return lambda points: Particles(points, priors.log_density(points), log_likelihood(points))


def _moves(moves: float, particles: Particles) -> float:
    """A move goes less far among many parameters."""
    return moves * max(1, particles.points.shape[1] / 4)
