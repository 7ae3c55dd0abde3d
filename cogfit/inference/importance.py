"""Adaptive importance sampling: a few thousand evaluations of the likelihood for one person, and no gradient.

The first proposal has a component at each mode. Each later round fits a mixture of t distributions to all the draws so
far, mode by mode, weighed against the blend of all the rounds' proposals (Cornuet et al., 2012).

Those pooled weights flatter the proposals, which were fitted to the same draws: one that strays into a tail is soon
covered, and its weight falls. So the posterior, the evidence and the verdict come from the last proposal alone.
"""

from dataclasses import dataclass

import numpy as np

from cogfit.inference.modes import Modes, find_modes
from cogfit.inference.particles import Impossible, LogLikelihood, effective_size, largest_power
from cogfit.inference.proposal import Proposal, log_sum
from cogfit.model.priors import Priors

FIRST, EARLY, LATE = 1024, 512, 1024
"""Draws from the prior, in each round on the way to the posterior, and in each round there."""
MOST_ROUNDS, MOST_TRIES = 24, 3
"""Rounds on the way to the posterior, and rounds there in which to find an efficient proposal."""
WIDENINGS = {1.0: 0.6, 2.0: 0.25, 5.0: 0.15}
"""The first proposal's share at each multiple of a mode's width. The wide ones find shoulders and long tails."""
BRIDGE_DRAWS, BRIDGE_COMPONENTS = 2048, 6
MOST_SEARCHED = 30
"""With more parameters, finite differences for a Hessian cost more than they save."""
HIGHEST_PARETO_K = 0.7
EFFICIENT = 0.3
"""The least effective sample size for each draw. Below it the posterior is too unlike the proposal for its tails to be
trusted, whatever Pareto k says."""
SMALL_SHARE = 0.001
"""If no draw has this share of the weight, Pareto k describes only ripples on even weights."""


@dataclass(frozen=True)
class Weighted:
    """Draws of the unconstrained parameters. The mean of their weights is the probability of the data."""

    points: np.ndarray
    log_weights: np.ndarray

    @property
    def effective_size(self) -> float:
        """How many independent draws these stand for."""
        return effective_size(self.log_weights)

    @property
    def pareto_k(self) -> float:
        """The shape of the weights' upper tail. Above 0.7, averages over them are unreliable."""
        return pareto_k(self.log_weights)

    @property
    def log_evidence(self) -> float:
        """The log probability of the data."""
        return float(log_sum(self.log_weights) - np.log(len(self.points)))


@dataclass(frozen=True)
class Survey:
    """What adapting a proposal found.

    Attributes:
        modes: those that were found, if they were searched for.
        proposal: the last round's.
        pooled: all the rounds' draws, which approximate the posterior even where no one proposal does.
        fresh: the last round's draws alone.
    """

    modes: Modes | None
    proposal: Proposal
    pooled: Weighted
    fresh: Weighted


class _Rounds:
    """All the draws so far, with their log prior, their log likelihood, and the log of the blend that gave them."""

    def __init__(self, priors: Priors, log_likelihood: LogLikelihood, rng: np.random.Generator) -> None:
        self._priors, self._log_likelihood, self._rng = priors, log_likelihood, rng
        self.proposals: list[tuple[Proposal, int]] = []
        self.points = rng.choice(priors.pilot_points(), FIRST, replace=False)
        self.prior = priors.log_density(self.points)
        self.likelihood = log_likelihood(self.points)
        self.blend = self.prior + np.log(FIRST)

    @property
    def possible(self) -> np.ndarray:
        return np.isfinite(self.prior + self.likelihood)

    def add(self, proposal: Proposal, count: int) -> Weighted:
        """Return the new draws, weighed against their own proposal."""
        new = proposal.sample_points(self._rng, count)
        prior = self._priors.log_density(new)
        self.proposals.append((proposal, count))
        parts = [prior + np.log(FIRST), *(it.log_density(new) + np.log(draws) for it, draws in self.proposals)]
        earlier = np.logaddexp(self.blend, proposal.log_density(self.points) + np.log(count))
        self.blend = np.append(earlier, log_sum(np.array(parts)))
        self.points = np.vstack([self.points, new])
        self.prior = np.append(self.prior, prior)
        self.likelihood = np.append(self.likelihood, self._log_likelihood(new))
        return _weighted(new, prior + self.likelihood[-count:], parts[-1] - np.log(count))

    def weighted(self) -> Weighted:
        return _weighted(self.points, self.prior + self.likelihood, self.blend - np.log(len(self.points)))


def survey(priors: Priors, log_likelihood: LogLikelihood, rng: np.random.Generator) -> Survey:
    """Return the modes and a proposal for the posterior. Raises `Impossible` if no draw can give the data."""
    rounds = _Rounds(priors, log_likelihood, rng)
    if not rounds.possible.any():
        raise Impossible
    modes = None
    if priors.size <= MOST_SEARCHED:
        heights = (rounds.prior + rounds.likelihood)[rounds.possible]
        modes = find_modes(
            lambda points: priors.log_density(points) + log_likelihood(points), rounds.points[rounds.possible], heights
        )
        laplace = modes.proposal()
        first = Proposal.mixed([laplace.widened(factor) for factor in WIDENINGS], list(WIDENINGS.values()))
        rounds.add(first, EARLY * max(2, len(modes) // 2))

    temperature, tries, enough = 0.0, 0, 40 + 12 * priors.size
    for _ in range(MOST_ROUNDS):
        possible = rounds.possible
        base, scores = rounds.prior[possible] - rounds.blend[possible], rounds.likelihood[possible]
        if temperature < 1:
            # Where too few draws reach the posterior, the next proposal is fitted to a tempered one.
            tempered = base + temperature * scores
            needed = min(enough, effective_size(tempered) / 2)
            step = largest_power(scores, needed, 1 - temperature, tempered, halvings=12)
            temperature = 1.0 if step == 1 - temperature else temperature + step
        proposal = _next_proposal(rng, rounds.points[possible], base + temperature * scores, modes).defensive()
        fresh = rounds.add(proposal, LATE if temperature == 1 else EARLY)
        tries += temperature == 1 and effective_size(base + scores) >= 3 * enough
        if temperature == 1 and (is_sound(fresh, margin=1.5) or tries == MOST_TRIES):
            break
    return Survey(modes, proposal, rounds.weighted(), fresh)


def extended(
    surveyed: Survey, priors: Priors, log_likelihood: LogLikelihood, rng: np.random.Generator, wanted: float
) -> Weighted:
    """Return the survey's fresh draws with more, up to the `wanted` effective sample size unless they prove unsound."""
    found = surveyed.fresh
    while is_sound(found) and found.effective_size < wanted:
        count = int(len(found.points) * (1.02 * wanted / found.effective_size - 1)) + 64
        more = _drawn(priors, log_likelihood, rng, surveyed.proposal, count)
        found = Weighted(np.vstack([found.points, more.points]), np.append(found.log_weights, more.log_weights))
    return found


def is_sound(found: Weighted, margin: float = 1.0) -> bool:
    """Return whether draws from one proposal are efficient, by this `margin`, and have a sound Pareto k."""
    if not np.isfinite(found.log_weights).any():
        return False
    return found.effective_size >= margin * EFFICIENT * len(found.points) and _has_light_tail(found.log_weights)


def around(priors: Priors, log_likelihood: LogLikelihood, rng: np.random.Generator, draws: np.ndarray) -> Weighted:
    """Return one round, from a proposal fitted to draws of the posterior. It gives the evidence."""
    return _drawn(priors, log_likelihood, rng, Proposal.fitted(rng, draws, np.ones(len(draws))), LATE)


def bridged_evidence(
    priors: Priors,
    log_likelihood: LogLikelihood,
    rng: np.random.Generator,
    draws: np.ndarray,
    known: Proposal | None = None,
) -> float:
    """Return the log evidence by bridge sampling (Meng and Wong, 1996), given draws of the posterior.

    It needs only that a proposal overlaps the posterior, and not that it covers it. The proposal is fitted to the
    first half of the draws, so the second half should not be near copies of those. Any `known` proposal joins it,
    since there may be more modes than a fit can find.
    """
    fitted, held_out = np.array_split(draws, 2)
    proposal = Proposal.fitted(rng, fitted, np.ones(len(fitted)), BRIDGE_COMPONENTS)
    proposal = proposal if known is None else Proposal.mixed([proposal, known], [0.5, 0.5])
    held_out = held_out[:: -(-len(held_out) // BRIDGE_DRAWS)]
    proposed = _drawn(priors, log_likelihood, rng, proposal, BRIDGE_DRAWS).log_weights
    posterior = priors.log_density(held_out) + log_likelihood(held_out) - proposal.log_density(held_out)
    evidence = float(np.median(posterior))
    for _ in range(100 if np.isfinite(proposed).any() else 0):
        upward = log_sum(proposed - np.logaddexp(proposed, evidence)) - np.log(len(proposed))
        downward = log_sum(-np.logaddexp(posterior, evidence)) - np.log(len(posterior))
        evidence, before = float(upward - downward), evidence
        if abs(evidence - before) < 1e-4:
            break
    return evidence


def pareto_k(log_weights: np.ndarray) -> float:
    """Return the shape of a generalised Pareto fit to the largest weights (Vehtari et al., 2024).

    The fit is that of Zhang and Stephens (2009). ArviZ has it too, but takes longer to import than a small fit to run.
    """
    count = int(np.ceil(min(len(log_weights) / 5, 3 * np.sqrt(len(log_weights)))))
    largest = np.sort(np.exp(log_weights - log_weights.max()))[-count - 1 :]
    excess = largest[1:] - largest[0]
    quartile = excess[int(count / 4 + 0.5) - 1]
    if not quartile > 0:
        return -np.inf if largest[0] > 0 else np.inf
    grid = np.arange(1, 31 + int(np.sqrt(count)))
    rates = 1 / excess[-1] + (1 - np.sqrt(len(grid) / (grid - 0.5))) / (3 * quartile)
    shapes = np.log1p(-rates[:, None] * excess).mean(axis=1)
    profile = count * (np.log(-rates / shapes) - shapes - 1)
    rate = rates @ np.exp(profile - log_sum(profile))
    # A weak prior at 0.5 steadies the estimate.
    return float((count * np.log1p(-rate * excess).mean() + 5) / (count + 10))


def _has_light_tail(log_weights: np.ndarray) -> bool:
    return log_weights.max() - log_sum(log_weights) < np.log(SMALL_SHARE) or pareto_k(log_weights) <= HIGHEST_PARETO_K


def _next_proposal(
    rng: np.random.Generator, points: np.ndarray, log_weights: np.ndarray, modes: Modes | None
) -> Proposal:
    """A mixture fitted to each mode's draws. A mode with too few keeps its Laplace approximation."""
    weights = np.exp(log_weights - log_weights.max())
    if modes is None or len(modes) == 1:
        return _fitted(rng, points, weights)
    laplace = modes.proposal()
    nearest = laplace.log_components(points).argmax(axis=0)
    masses = np.bincount(nearest, weights, len(modes)) / weights.sum()
    parts = []
    for index in range(len(modes)):
        own = nearest == index
        enough = masses[index] > 1e-4 and own.sum() > 10 * points.shape[1]
        parts.append(_fitted(rng, points[own], weights[own]) if enough else laplace.component(index))
    return Proposal.mixed(parts, masses + 0.05 / len(modes))


def _fitted(rng: np.random.Generator, points: np.ndarray, weights: np.ndarray) -> Proposal:
    # No one draw may set the proposal's shape, and a handful must all count.
    weights = weights / weights.max() + (1e-9 if len(points) < 50 else 1e-300)
    return Proposal.fitted(rng, points, np.minimum(weights, weights.sum() / 20))


def _drawn(
    priors: Priors, log_likelihood: LogLikelihood, rng: np.random.Generator, proposal: Proposal, count: int
) -> Weighted:
    points = proposal.sample_points(rng, count)
    return _weighted(points, priors.log_density(points) + log_likelihood(points), proposal.log_density(points))


def _weighted(points: np.ndarray, target: np.ndarray, proposed: np.ndarray) -> Weighted:
    possible = np.isfinite(target)
    return Weighted(points, np.where(possible, target, -np.inf) - np.where(possible, proposed, 0.0))
