"""Adaptive importance sampling: a few thousand evaluations of the likelihood for one person, and no gradient.

Each round fits a mixture of t distributions to all the draws so far, and draws from it. Every draw is weighed against
the blend of all the rounds' proposals (Cornuet et al., 2012). The prior is among them, which bounds the weights.
"""

from dataclasses import dataclass

import numpy as np
from scipy import special

from cogfit.inference.particles import Impossible, LogLikelihood, effective_size, largest_power
from cogfit.model.priors import Priors

FIRST, EARLY, LATE = 1024, 512, 1024
"""Draws from the prior, in each round on the way to the posterior, and in each round there."""
MOST_ROUNDS, DEGREES, COMPONENTS = 36, 8, 3
FITTED = 1024


@dataclass(frozen=True)
class Proposal:
    """A mixture of t distributions. `roots` are the Cholesky factors of their scales."""

    shares: np.ndarray
    centres: np.ndarray
    roots: np.ndarray

    @classmethod
    def fitted(cls, rng: np.random.Generator, points: np.ndarray, weights: np.ndarray) -> "Proposal":
        """By a few steps of expectation and maximisation. Few effective draws get fewer components."""
        size, worth = points.shape[1], weights.sum() ** 2 / (weights**2).sum()
        count = int(np.clip(worth // (12 * size + 20), 1, COMPONENTS))
        if len(points) > FITTED:
            rows, weights = np.unique(rng.choice(len(points), FITTED, p=weights / weights.sum()), return_counts=True)
            points = points[rows]
        weights = weights / weights.sum()
        overall = np.atleast_2d(np.cov(points.T, aweights=weights, ddof=0)) + 1e-12 * np.eye(size)
        starts = points[rng.choice(len(points), count, replace=False, p=weights)]
        found = cls(np.full(count, 1 / count), starts, np.linalg.cholesky(np.tile(overall / 2, (count, 1, 1))))
        for _ in range(1 if count == 1 else 6):
            parts = found._each(points)
            parts = np.exp(parts - parts.max(axis=0))
            parts = parts / parts.sum(axis=0) * weights + 1e-300
            shares = parts.sum(axis=1)
            centres = parts @ points / shares[:, None]
            gaps = points - centres[:, None]
            # A component that few draws support borrows its shape from the whole.
            borrowed = 2 / min(worth, FITTED)
            spreads = (gaps * parts[..., None]).swapaxes(1, 2) @ gaps + borrowed * overall
            found = cls(shares, centres, np.linalg.cholesky(spreads / (shares + borrowed)[:, None, None]))
        return cls((found.shares + 0.05) / (1 + 0.05 * count), found.centres, found.roots)

    def sample(self, rng: np.random.Generator, count: int) -> np.ndarray:
        """Points, shaped (count, size)."""
        which = rng.choice(len(self.shares), count, p=self.shares / self.shares.sum())
        steps = rng.standard_normal((count, self.centres.shape[1])) / np.sqrt(
            rng.chisquare(DEGREES, (count, 1)) / DEGREES
        )
        return self.centres[which] + np.einsum("nij,nj->ni", self.roots[which], steps)

    def log_density(self, points: np.ndarray) -> np.ndarray:
        """One value a point."""
        parts = self._each(points)
        top = parts.max(axis=0)
        return top + np.log(np.exp(parts - top).sum(axis=0))

    def _each(self, points: np.ndarray) -> np.ndarray:
        size, power = points.shape[1], (DEGREES + points.shape[1]) / 2
        standard = np.linalg.inv(self.roots) @ (points.T - self.centres[..., None])
        constant = special.gammaln(power) - special.gammaln(DEGREES / 2) - size / 2 * np.log(DEGREES * np.pi)
        heights = np.log(self.shares) + constant - np.log(np.diagonal(self.roots, axis1=1, axis2=2)).sum(axis=1)
        return heights[:, None] - power * np.log(1 + (standard * standard).sum(axis=1) / DEGREES)


@dataclass(frozen=True)
class Weighted:
    """Draws as points. The mean of their weights is the probability of the data."""

    points: np.ndarray
    log_weights: np.ndarray

    @property
    def worth(self) -> float:
        """How many independent draws these stand for."""
        return effective_size(self.log_weights)

    @property
    def log_evidence(self) -> float:
        """The log probability of the data."""
        return float(special.logsumexp(self.log_weights) - np.log(len(self.points)))


def sample(priors: Priors, log_likelihood: LogLikelihood, rng: np.random.Generator, worth: float) -> Weighted:
    """Raise the likelihood's power to 1, and go on until the draws have this `worth` or the rounds run out."""
    points = priors.sample_points(rng, FIRST)
    prior, likelihood = priors.log_density(points), log_likelihood(points)
    blend, power, arrived = prior + np.log(FIRST), 0.0, 0
    proposals: list[tuple[Proposal, int]] = []
    if not np.isfinite(prior + likelihood).any():
        raise Impossible
    for _ in range(MOST_ROUNDS + min(int(worth // 256), 16)):
        live = np.isfinite(prior + likelihood)
        base, scores = prior[live] - blend[live], likelihood[live]
        if arrived >= 2 and effective_size(base + scores) >= worth:
            break
        if power < 1:
            wanted = min(40 + 12 * priors.size, effective_size(base + power * scores) / 2)
            step = largest_power(scores, wanted, 1 - power, base + power * scores, halvings=12)
            power = 1.0 if step == 1 - power else power + step
        arrived += power == 1
        # Every round weighs all the draws so far, so a large order takes larger rounds and not more.
        logs, count = base + power * scores, max(LATE, int(worth) // 4) if power == 1 else EARLY
        # No one draw may set the next proposal's shape.
        weights = np.exp(logs - logs.max()) + 1e-300
        proposal = Proposal.fitted(
            rng, points[live], np.minimum(weights, weights.sum() / 20) + 1e-9 * (live.sum() < 50)
        )
        new = proposal.sample(rng, count)
        new_prior = priors.log_density(new)
        proposals.append((proposal, count))
        parts = np.array([new_prior + np.log(FIRST), *(it.log_density(new) + np.log(n) for it, n in proposals)])
        top = parts.max(axis=0)
        blend = np.logaddexp(blend, proposal.log_density(points) + np.log(count))
        blend = np.append(blend, top + np.log(np.exp(parts - top).sum(axis=0)))
        points, prior, likelihood = (
            np.vstack([points, new]),
            np.append(prior, new_prior),
            np.append(likelihood, log_likelihood(new)),
        )
    return _weighted(points, prior + likelihood, blend - np.log(len(points)))


def around(priors: Priors, log_likelihood: LogLikelihood, rng: np.random.Generator, draws: np.ndarray) -> Weighted:
    """One round, from a proposal fitted to draws of the posterior. It gives the evidence."""
    proposal = Proposal.fitted(rng, draws, np.ones(len(draws)))
    points = proposal.sample(rng, LATE)
    return _weighted(points, priors.log_density(points) + log_likelihood(points), proposal.log_density(points))


def _weighted(points: np.ndarray, target: np.ndarray, proposed: np.ndarray) -> Weighted:
    live = np.isfinite(target)
    return Weighted(points, np.where(live, target, -np.inf) - np.where(live, proposed, 0.0))
