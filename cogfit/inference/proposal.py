"""`Proposal`: a mixture of t distributions, fitted to weighted draws."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import special

DEGREES_OF_FREEDOM = 8
MOST_COMPONENTS = 3
MOST_FITTED = 1024
EM_STEPS = 6
DEFENSIVE_WIDTH, DEFENSIVE_SHARE = 2.5, 0.1
WIDE = 1.2
"""In units of the prior's SD. Wider components would try values so extreme that a likelihood may be undefined."""


@dataclass(frozen=True)
class Proposal:
    """A mixture of multivariate t distributions over unconstrained parameters.

    Attributes:
        shares: (component,), which sum to 1.
        centres: (component, size).
        roots: (component, size, size), the Cholesky factors of the scale matrices.
    """

    shares: np.ndarray
    centres: np.ndarray
    roots: np.ndarray

    @classmethod
    def fitted(
        cls, rng: np.random.Generator, points: np.ndarray, weights: np.ndarray, most: int = MOST_COMPONENTS
    ) -> "Proposal":
        """Return a mixture fitted by expectation maximisation, with the `most` components if there are draws enough."""
        size = points.shape[1]
        effective = weights.sum() ** 2 / (weights**2).sum()
        count = int(np.clip(effective // max(12 * size + 20, 3 * size**2), 1, most))
        if count > 1 and len(points) > MOST_FITTED:
            drawn = rng.choice(len(points), MOST_FITTED, p=weights / weights.sum())
            rows, weights = np.unique(drawn, return_counts=True)
            points = points[rows]
        weights = weights / weights.sum()
        overall = np.atleast_2d(np.cov(points.T, aweights=weights, ddof=0)) + 1e-12 * np.eye(size)
        starts = _far_apart(rng, points, weights, overall, count)
        mixture = cls(np.full(count, 1 / count), starts, np.linalg.cholesky(np.tile(overall / 2, (count, 1, 1))))
        # A component that few draws support borrows its shape from the whole.
        borrowed = 2 / min(effective, MOST_FITTED)
        for _ in range(1 if count == 1 else EM_STEPS):
            log_parts = mixture.log_components(points)
            parts = np.exp(log_parts - log_parts.max(axis=0))
            parts = parts / parts.sum(axis=0) * weights + 1e-300
            shares = parts.sum(axis=1)
            centres = parts @ points / shares[:, None]
            residuals = points - centres[:, None]
            scatter = (residuals * parts[..., None]).swapaxes(1, 2) @ residuals + borrowed * overall
            mixture = cls(shares, centres, np.linalg.cholesky(scatter / (shares + borrowed)[:, None, None]))
        return cls((mixture.shares + 0.05) / (1 + 0.05 * count), mixture.centres, mixture.roots)

    @classmethod
    def mixed(cls, parts: Sequence["Proposal"], shares: Sequence[float] | np.ndarray) -> "Proposal":
        """Return the mixture of these mixtures. The shares need not sum to 1."""
        weights = np.concatenate([share * part.shares for part, share in zip(parts, shares, strict=True)])
        centres = np.concatenate([part.centres for part in parts])
        return cls(weights / weights.sum(), centres, np.concatenate([part.roots for part in parts]))

    def widened(self, factor: float) -> "Proposal":
        """Return the mixture with each component this many times as wide, along any axis that is not `WIDE` yet."""
        axes, widths, _ = np.linalg.svd(self.roots)
        wider = np.maximum(widths, np.minimum(factor * widths, WIDE))
        return Proposal(self.shares, self.centres, as_cholesky(axes * wider[:, None]))

    def defensive(self) -> "Proposal":
        """Return the mixture with a wider copy beside it, since a fit cannot see a tail that no draw has reached."""
        return Proposal.mixed([self, self.widened(DEFENSIVE_WIDTH)], [1 - DEFENSIVE_SHARE, DEFENSIVE_SHARE])

    def component(self, index: int) -> "Proposal":
        """Return one component alone."""
        return Proposal(np.ones(1), self.centres[[index]], self.roots[[index]])

    def sample_points(self, rng: np.random.Generator, count: int) -> np.ndarray:
        """Return draws, shaped (count, size)."""
        which = rng.choice(len(self.shares), count, p=self.shares / self.shares.sum())
        normal = rng.standard_normal((count, self.centres.shape[1]))
        steps = normal / np.sqrt(rng.chisquare(DEGREES_OF_FREEDOM, (count, 1)) / DEGREES_OF_FREEDOM)
        return self.centres[which] + np.einsum("nij,nj->ni", self.roots[which], steps)

    def log_density(self, points: np.ndarray) -> np.ndarray:
        """Return one value for each point."""
        return log_sum(self.log_components(points))

    def log_components(self, points: np.ndarray) -> np.ndarray:
        """Return the log of each component's share times its density, shaped (component, point)."""
        size = points.shape[1]
        power = (DEGREES_OF_FREEDOM + size) / 2
        standard = np.linalg.inv(self.roots) @ (points.T - self.centres[..., None])
        constant = special.gammaln(power) - special.gammaln(DEGREES_OF_FREEDOM / 2)
        constant -= size / 2 * np.log(DEGREES_OF_FREEDOM * np.pi)
        log_volumes = np.log(np.diagonal(self.roots, axis1=1, axis2=2)).sum(axis=1)
        heights = np.log(self.shares) + constant - log_volumes
        return heights[:, None] - power * np.log1p((standard * standard).sum(axis=1) / DEGREES_OF_FREEDOM)


def _far_apart(
    rng: np.random.Generator, points: np.ndarray, weights: np.ndarray, covariance: np.ndarray, count: int
) -> np.ndarray:
    """Points to start components at, as in k-means++, so that a small cluster is likely to get one."""
    standard = points @ np.linalg.inv(np.linalg.cholesky(covariance)).T
    rows, distances = [], np.full(len(points), 1e3)
    for _ in range(count):
        chances = weights * (distances + 1e-12)
        rows.append(rng.choice(len(points), p=chances / chances.sum()))
        distances = np.minimum(distances, ((standard - standard[rows[-1]]) ** 2).sum(axis=1))
    return points[rows]


def as_cholesky(roots: np.ndarray) -> np.ndarray:
    """Return the Cholesky factors of `root @ root.T` for a stack of roots, without that product's loss of digits."""
    lower = np.linalg.qr(roots.swapaxes(1, 2)).R.swapaxes(1, 2)
    return lower * np.sign(np.diagonal(lower, axis1=1, axis2=2))[:, None]


def log_sum(logs: np.ndarray) -> np.ndarray:
    """Return the log of the sum over the first axis. SciPy's general version takes several times as long."""
    top = logs.max(axis=0)
    return top + np.log(np.exp(logs - top).sum(axis=0))
