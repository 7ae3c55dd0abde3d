"""Markov chain Monte Carlo with an ensemble of particles, for a posterior that no simple proposal covers.

The particles start from an approximation, and move until they have forgotten where they began. That takes them to the
ends of curved ridges and into long tails, where importance weights fall short and give no sign of it.

Most moves redraw two or three parameters that depend on each other, given the rest. In so few dimensions a mixture can
follow a curve or an edge.
"""

from dataclasses import dataclass, replace
from itertools import cycle

import numpy as np

from cogfit.inference.importance import Survey
from cogfit.inference.particles import LogLikelihood, NumpySampler, Particles, Propose, evaluator
from cogfit.inference.proposal import Proposal
from cogfit.model.priors import Priors
from cogfit.progress import Report

FORGOTTEN = 0.2
"""The particles have left their starts once no rank correlation with them is higher."""
STEADY = 2.5
"""They have settled once they drift by fewer standard errors over the later half of the rounds."""
FEWEST_ROUNDS, MOST_ROUNDS = 4, 40
BLOCK_COMPONENTS = 6


@dataclass(frozen=True)
class Ensemble:
    """Draws of the unconstrained parameters, with one particle's after another's.

    Attributes:
        rounds: how many the particles made. A round moves every parameter.
        memory: the highest rank correlation with the starts that was left then.
        effective_size: of the parameter that moves least, from its correlation between rounds.
        acceptance: the share of the last round's proposals that were accepted.
    """

    points: np.ndarray
    rounds: int
    memory: float
    effective_size: float
    acceptance: float


def sample(
    priors: Priors,
    log_likelihood: LogLikelihood,
    rng: np.random.Generator,
    starts: np.ndarray,
    wanted: int,
    survey: Survey | None = None,
    report: Report = lambda share: None,
) -> Ensemble:
    """Return the later half of the particles' paths from `starts`, with about the `wanted` effective sample size.

    A `survey` of the posterior lets them jump between its modes.
    """
    evaluate = evaluator(priors, log_likelihood)
    sampler, particles = BlockSampler(priors, rng, len(starts), survey), evaluate(starts)
    history = [starts]
    for rounds in range(1, MOST_ROUNDS + wanted // len(starts) * 4 + 1):
        particles, acceptance = sampler.move(rng, particles, 1.0, evaluate)
        history.append(particles.points)
        kept = history[(rounds + 1) // 2 :]
        memory, lag_one = _memory(starts, history[-1]), _memory(history[-2], history[-1])
        effective = len(starts) * (1 + (len(kept) - 1) * (1 - lag_one) / (1 + lag_one))
        report(min(effective / wanted, np.log(max(memory, FORGOTTEN)) / np.log(FORGOTTEN)))
        settled = rounds >= FEWEST_ROUNDS and memory <= FORGOTTEN and _drift(kept[0], kept[-1]) <= STEADY
        if settled and effective >= wanted:
            break
    return Ensemble(np.stack(kept, axis=1).reshape(-1, priors.size), rounds, memory, effective, float(acceptance))


class BlockSampler(NumpySampler):
    """One `move` is a round: a sweep for each block of parameters, and a few that are not tied to blocks."""

    def __init__(self, priors: Priors, rng: np.random.Generator, count: int, survey: Survey | None) -> None:
        super().__init__(priors, rng, count, moves=np.inf)
        self._from_prior, self._survey = priors.pilot_points(), survey
        self._leaps = survey.modes.leaps() if survey and survey.modes else np.empty((0, priors.size))

    def proposal(self, particles: Particles) -> Propose:
        """Return the round's proposals, one for each call."""
        general = super().proposal(particles)
        _, copy_of = np.unique(particles.points.sum(axis=1), return_inverse=True)
        sweeps = [general, self._far, *([self._leap] if len(self._leaps) else [])]
        if copy_of.max() > 20 * particles.points.shape[1]:
            side = (self.rng.permutation(copy_of.max() + 1) % 2)[copy_of]
            sweeps += [self._in_block(particles.points, block, side) for block in _blocks(self.rng, particles.points)]
        self.most_sweeps, turns = len(sweeps), cycle(sweeps)
        return lambda uniforms, points: next(turns)(uniforms, points)

    def _in_block(self, fitted: np.ndarray, block: list[int], side: np.ndarray) -> Propose:
        """Redraw the block's residuals from its regression on the rest. Each half uses a fit to the other half."""
        rest = np.setdiff1d(np.arange(fitted.shape[1]), block)
        fits = []
        for half in (0, 1):
            others = fitted[side != half]
            centred = others - others.mean(axis=0)
            slopes = _sure_slopes(centred[:, rest], centred[:, block])
            residuals = others[:, block] - others[:, rest] @ slopes
            mixture = Proposal.fitted(self.rng, residuals, np.ones(len(others)), BLOCK_COMPONENTS)
            # A small cluster may be a mode that has too few particles as yet.
            mixture = replace(mixture, shares=(mixture.shares + 1 / len(mixture.shares)) / 2)
            fits.append((np.flatnonzero(side == half), slopes, mixture.defensive()))

        def propose(uniforms: np.ndarray, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            proposed, log_hastings = points.copy(), np.zeros(len(points))
            for rows, slopes, mixture in fits:
                expected, new = points[rows[:, None], rest] @ slopes, mixture.sample_points(self.rng, len(rows))
                proposed[rows[:, None], block] = expected + new
                old = points[rows[:, None], block] - expected
                log_hastings[rows] = mixture.log_density(old) - mixture.log_density(new)
            return proposed, log_hastings

        return propose

    def _far(self, uniforms: np.ndarray, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """A step of the prior's own size in one parameter, or a fresh draw from the survey's proposal."""
        count, size = points.shape
        axes, pairs = self.rng.integers(size, size=count), self.rng.integers(len(self._from_prior), size=(2, count))
        proposed, log_hastings = points.copy(), np.zeros(count)
        proposed[np.arange(count), axes] += self._from_prior[pairs[0], axes] - self._from_prior[pairs[1], axes]
        if self._survey:
            modes, rows = self._survey.proposal, np.flatnonzero(self.rng.random(count) < 0.3)
            proposed[rows] = modes.sample_points(self.rng, len(rows))
            log_hastings[rows] = modes.log_density(points[rows]) - modes.log_density(proposed[rows])
        return proposed, log_hastings

    def _leap(self, uniforms: np.ndarray, points: np.ndarray) -> tuple[np.ndarray, float]:
        """The step between two known modes. Its reverse is as likely."""
        return points + self.rng.choice(self._leaps, len(points)), 0.0


def _sure_slopes(predictors: np.ndarray, outcomes: np.ndarray) -> np.ndarray:
    """Least-squares slopes, without those that are within chance. They would blur a thin ridge or an edge."""
    inverse = np.linalg.pinv(predictors.T @ predictors, hermitian=True)
    slopes = inverse @ predictors.T @ outcomes
    noise = (outcomes - predictors @ slopes).var(axis=0)
    matters = (slopes**2 > 9 * np.outer(np.diag(inverse), noise)).any(axis=1)
    # Predictors that are nearly collinear may matter together, though none does alone.
    reduced = np.zeros_like(slopes)
    reduced[matters] = np.linalg.lstsq(predictors[:, matters], outcomes)[0]
    return reduced if ((outcomes - predictors @ reduced).var(axis=0) < 1.15 * noise).all() else slopes


def _blocks(rng: np.random.Generator, points: np.ndarray) -> list[list[int]]:
    """Small sets that cover every parameter. Each has one, and those on which it depends most, linearly or not."""
    size = points.shape[1]
    if size <= 2:
        return [list(range(size))]
    ranks = _standard_ranks(points)
    precision = np.linalg.inv(ranks.T @ ranks / len(ranks) + 1e-6 * np.eye(size))
    residuals = ranks @ precision / np.sqrt(np.diag(precision))
    own, others = _features(residuals), _features(ranks)
    strength = abs(own.T @ others / len(ranks)).reshape(2, size, 2, size).max(axis=(0, 2))
    partial = abs(precision) / np.sqrt(np.outer(np.diag(precision), np.diag(precision)))
    strength = np.maximum(np.maximum(strength, strength.T), partial) * (1 - np.eye(size))
    blocks, covered = [], set()
    for axis in rng.permutation(size).tolist():
        if axis not in covered:
            # Chance varies the partners from one round to the next.
            first, second = np.argsort(-strength[axis] * rng.uniform(0.6, 1, size))[:2].tolist()
            blocks.append([axis, first, second] if strength[axis, second] > 0.3 else [axis, first])
            covered |= set(blocks[-1]) if strength[axis, first] > 0.2 or first not in covered else {axis}
    return blocks


def _memory(before: np.ndarray, after: np.ndarray) -> float:
    """The highest correlation between where the particles were and where they are."""
    return float((_features(before) * _features(after)).mean(axis=0).max())


def _drift(before: np.ndarray, after: np.ndarray) -> float:
    """The largest change in the whole ensemble, in standard errors. A mode that is still filling shows here."""
    then, now = np.split(_features(np.vstack([before, after])), 2)
    changes = now - then
    return float((abs(changes.mean(axis=0)) / (changes.std(axis=0) + 1e-9)).max() * np.sqrt(len(changes)))


def _features(points: np.ndarray) -> np.ndarray:
    """The standardised ranks of each parameter, and of its distance from its median."""
    ranks = _standard_ranks(points)
    return np.hstack([ranks, _standard_ranks(abs(ranks))])


def _standard_ranks(values: np.ndarray) -> np.ndarray:
    """Each column's ranks, with mean 0 and SD 1."""
    ranks = values.argsort(axis=0).argsort(axis=0)
    return (ranks - ranks.mean(axis=0)) / ranks.std(axis=0)
