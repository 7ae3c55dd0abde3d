"""`SmcAbc`: population Monte Carlo ABC (Beaumont et al., 2009), the plain reference."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy import optimize, spatial, special

from cogfit.data.dataset import Data
from cogfit.diagnostics.diagnostic import Diagnostic
from cogfit.errors import CogfitError, whole_number
from cogfit.inference.each import fit_each
from cogfit.inference.particles import effective_size, resample
from cogfit.inference.problem import Problem
from cogfit.inference.proposal import log_sum
from cogfit.inference.protocol import Posterior, Run
from cogfit.inference.result import Fit
from cogfit.model.base import BaseModel
from cogfit.model.members import MODEL, members_of
from cogfit.model.priors import Priors

MOST_BUDGET = 5_000_000
KEPT_SHARE = 0.1
FEWEST_KEPT, MOST_KEPT = 20, 4000
KERNELS = 400
PRIOR_SHARE = 0.05
"""This share of each later generation comes from the prior, which bounds the importance weights."""
DRAWS = 4000
FEWEST_EFFECTIVE = 100
MOST_VALUES = 200_000_000
MOST_STRATA = 12
"""With more combinations of discrete values than this among the closest simulations, they are adjusted as numbers."""
NEGLIGIBLE = 0.05


@dataclass(frozen=True)
class Generation:
    """The simulations that came closest: their points, summaries less the observed ones, and log weights."""

    points: np.ndarray
    residuals: np.ndarray
    log_weights: np.ndarray
    tolerance: float


@dataclass(frozen=True)
class SmcAbc:
    """ABC that assumes nothing about how summaries are distributed, and needs many simulations.

    Each generation proposes near the last one's closest tenth. A linear regression then corrects the last
    generation for the distance that remains (Beaumont et al., 2002).

    Attributes:
        budget: simulated data sets for each participant.
    """

    budget: int = 50_000

    def __post_init__(self) -> None:
        whole_number("SmcAbc's budget", self.budget, 100, MOST_BUDGET)

    def fit(self, model: BaseModel, data: Data, run: Run) -> Fit:
        """Return the `Fit` of each data set in `data`, as `FittingMethod` describes."""
        return fit_each(self, model, data, run, _infer, budget=self.budget)

    def describe(self, diagnostics: list[dict[str, Any]]) -> str:
        """Return the method's part of a methods paragraph."""
        return (
            "Posteriors were estimated by population Monte Carlo approximate Bayesian computation (Beaumont et al., "
            "2009) on summary statistics, with a regression adjustment (Beaumont et al., 2002)."
        )


def _infer(problem: Problem) -> Posterior:
    priors, rng, summaries = problem.model.priors, problem.rng, problem.summaries
    assert problem.budget is not None
    if problem.budget * len(summaries.names) > MOST_VALUES:
        raise CogfitError(
            f"SmcAbc holds up to {MOST_VALUES:,} numbers, so with {len(summaries.names):,} summaries its budget can be "
            f"at most {MOST_VALUES // len(summaries.names):,}."
        )
    early = int(np.clip(np.log2(problem.budget / 200), 1, 6))
    sizes = [problem.budget // (2 * early)] * early
    sizes.append(problem.budget - sum(sizes))
    # Some priors are slow to sample, whatever the count, so all generations' draws are made at once.
    counts = [sizes[0], *(math.ceil(PRIOR_SHARE * size) for size in sizes[1:])]
    prior_points = np.split(priors.sample_points(rng, sum(counts)), np.cumsum(counts)[:-1])
    last: Generation | None = None
    nearest = np.full((2, len(summaries.names)), np.inf)
    tolerances = []
    for size, from_prior in zip(sizes, prior_points, strict=True):
        if last is None:
            points, log_weights = from_prior, np.zeros(size)
        else:
            points, log_weights = _propose(priors, last, from_prior, size, rng)
        simulated = problem.simulate(priors.from_points(points))
        usable = ~np.isnan(simulated[:, 0]) & np.isfinite(log_weights)
        points, log_weights, residuals = (points[usable], log_weights[usable], simulated[usable] - summaries.observed)
        # A summary that no simulation comes near gets noise as large as the shortfall, so it cannot drag the rest.
        nearest = np.minimum(nearest, [residuals.min(axis=0), -residuals.max(axis=0)])
        shortfall = np.maximum(nearest.max(axis=0), 0)
        if summaries.stated_covariance.any():
            residuals = residuals + summaries.missing_noise(_noise(points, residuals), rng, len(residuals))
        residuals = residuals + shortfall * rng.standard_normal(residuals.shape)
        scale = np.sqrt(np.diag(_noise(points, residuals)))
        distance = np.linalg.norm(residuals / scale, axis=1)
        count = min(len(points), int(np.clip(KEPT_SHARE * size, FEWEST_KEPT, MOST_KEPT)))
        # Discrete summaries tie, and a tie with the last one kept is as good as it.
        count = min(int((distance <= np.sort(distance)[count - 1]).sum()), MOST_KEPT)
        kept = np.argsort(distance, kind="stable")[:count]
        last = Generation(points[kept], residuals[kept] / scale, log_weights[kept], float(distance[kept].max()))
        tolerances.append(last.tolerance)
    assert last is not None
    adjusted, log_weights, unadjusted = _corrected(priors, last)
    warnings = [Diagnostic("no_close_simulation")] if unadjusted > NEGLIGIBLE else []
    effective = effective_size(log_weights)
    if effective < FEWEST_EFFECTIVE:
        warnings.append(Diagnostic("few_accepted", ess=effective))
    return Posterior(
        priors.from_points(adjusted[resample(rng, log_weights, DRAWS)]),
        warnings=warnings,
        diagnostics={"Generations": len(tolerances), "Effective draws": round(effective)},
        history={
            "Simulations": np.cumsum(sizes).tolist(),
            "Tolerance, in SDs of the noise": tolerances,
        },
    )


def _propose(
    priors: Priors, last: Generation, from_prior: np.ndarray, count: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """`count` points, which are those from the prior and others near the last generation's, and their log weights."""
    centres = last.points[resample(rng, last.log_weights, KERNELS)]
    spread = sum(len(mode) * np.atleast_2d(np.cov(centres[mode].T)) for mode in _modes(centres)) / KERNELS
    root = np.linalg.cholesky(spread + np.diag(1e-6 * np.diag(spread) + 1e-12))
    points = centres[rng.integers(KERNELS, size=count)] + rng.standard_normal((count, priors.size)) @ root.T
    points[rng.choice(count, len(from_prior), replace=False)] = from_prior
    share = len(from_prior) / count
    white, white_centres = (np.linalg.solve(root, it.T).T for it in (points, centres))
    kernels = np.concatenate(
        [
            log_sum(-0.5 * spatial.distance.cdist(white_centres, part, "sqeuclidean"))
            for part in np.array_split(white, -(-count // 4096))
        ]
    )
    kernels -= np.log(KERNELS) + np.log(np.diag(root)).sum() + 0.5 * priors.size * np.log(2 * np.pi)
    prior = priors.log_density(points)
    return points, prior - np.logaddexp(np.log1p(-share) + kernels, np.log(share) + prior)


def _noise(points: np.ndarray, residuals: np.ndarray) -> np.ndarray:
    """The summaries' covariance at fixed parameters, from pairs of neighbours among the closest simulations."""
    spread = np.median(abs(residuals), axis=0)
    spread = np.where(spread > 0, spread, abs(residuals).mean(axis=0) + 1e-100)
    close = np.argsort(np.linalg.norm(residuals / spread, axis=1))[: int(np.clip(len(residuals) // 2, 10, 5000))]
    # The closest were chosen for their noise too, so only their neighbours' summaries are used.
    tree = spatial.KDTree(points / points[close].std(axis=0).clip(1e-12))
    pairs = tree.query(tree.data[close], k=3, eps=0.5)[1][:, 1:]
    differences = residuals[pairs[:, 0]] - residuals[pairs[:, 1]]
    return differences.T @ differences / (2 * len(differences)) + np.diag((0.01 * spread) ** 2)


def _modes(points: np.ndarray) -> list[np.ndarray]:
    """The rows of each well-separated group. One kernel or one regression cannot serve two modes."""
    count = len(points)
    cuts = np.arange(max(10, count // 10), min(count - 10, count * 9 // 10))
    for column in points.T if len(cuts) else []:
        order = np.argsort(column)
        totals = np.cumsum(column[order] - column.mean())[cuts - 1]
        between = totals**2 / (cuts * (count - cuts))
        cut = cuts[between.argmax()]
        low, high = column[order[:cut]], column[order[cut:]]
        if high.mean() - low.mean() > 3 * (low.std() + high.std()):
            return [rows[mode] for rows in (order[:cut], order[cut:]) for mode in _modes(points[rows])]
    return [np.arange(count)]


def _corrected(priors: Priors, last: Generation) -> tuple[np.ndarray, np.ndarray, float]:
    """The points and log weights had the summaries matched, and the share of the weight that could not be corrected.

    Continuous parameters move within each stratum of discrete values. The strata's probabilities are corrected by a
    logistic regression (Beaumont, 2008).
    """
    strata, held = _strata(priors, last.points)
    points, log_weights, is_corrected = last.points.copy(), last.log_weights, np.ones(len(strata), bool)
    for stratum in np.unique(strata) if not held.all() else ():
        rows = np.flatnonzero(strata == stratum)
        for mode in (rows[mode] for mode in _modes(last.points[rows][:, ~held])):
            regressors = _Regressors.of(last.residuals[mode], last.log_weights[mode])
            if regressors.would_extrapolate:
                is_corrected[mode] = False
            else:
                points[np.ix_(mode, ~held)] = _adjusted(last.points[mode][:, ~held], regressors)
    if strata.any():
        regressors = _Regressors.of(last.residuals, last.log_weights)
        if regressors.would_extrapolate:
            is_corrected[:] = False
        else:
            log_weights = log_weights + _log_corrections(strata, regressors)[strata]
    return points, log_weights, float(special.softmax(log_weights) @ ~is_corrected)


def _strata(priors: Priors, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each point's stratum, numbered from 0, and which coordinates the strata settle."""
    params, held = priors.from_points(points), np.zeros(priors.size, bool)
    for names in filter(None, (list(priors.discrete), [MODEL] if members_of(priors) else [])):
        values = np.hstack([params[name].reshape(len(points), -1) for name in names])
        strata = np.unique(values, axis=0, return_inverse=True)[1].ravel()
        if strata.max() < MOST_STRATA or (names == [MODEL] and members_of(priors)):
            held[np.concatenate([priors.coordinates(name).ravel() for name in names])] = True
            return strata, held
    return np.zeros(len(points), int), held


class _Regressors(NamedTuple):
    """Uncorrelated combinations of some simulations' summaries, and of the `observed` ones.

    Attributes:
        simulated: (simulation, regressor), each with a weighted mean of 0 and SD of 1.
        effective: the effective sample size of the `weights`.
    """

    simulated: np.ndarray
    observed: np.ndarray
    weights: np.ndarray
    effective: float

    @classmethod
    def of(cls, residuals: np.ndarray, log_weights: np.ndarray) -> "_Regressors":
        weights = special.softmax(log_weights)
        effective, centre = effective_size(log_weights), weights @ residuals
        # With few points for many summaries, only the directions in which they vary most can be regressed on.
        _, spreads, axes = np.linalg.svd(np.sqrt(weights)[:, None] * (residuals - centre), full_matrices=False)
        count = min(int(effective // 8), int((spreads > 1e-6).sum()))
        basis = axes[:count].T / spreads[:count]
        return cls((residuals - centre) @ basis, -centre @ basis, weights, effective)

    @property
    def would_extrapolate(self) -> bool:
        return bool(self.observed @ self.observed > 25 + 2 * len(self.observed))


def _adjusted(points: np.ndarray, regressors: _Regressors) -> np.ndarray:
    """Move each point to where it would be had its summaries matched."""
    inputs, target, weights, effective = regressors
    mean = weights @ points
    coefficients = (inputs * weights[:, None]).T @ (points - mean)
    # Residuals of a fitted regression are too small, and its prediction has an error of its own.
    widen = np.sqrt((effective + 1 + target @ target) / max(effective - len(target) - 1, 1))
    return mean + target @ coefficients + widen * (points - mean - inputs @ coefficients)


def _log_corrections(strata: np.ndarray, regressors: _Regressors) -> np.ndarray:
    """The log of each stratum's probability at the observed summaries, over its share of the simulations."""
    inputs, target, weights, effective = regressors
    inputs, is_in = np.column_stack([np.ones(len(inputs)), inputs]), strata[:, None] == np.arange(strata.max() + 1)
    log_shares, shape = np.log(weights @ is_in + 1e-300), (inputs.shape[1], is_in.shape[1])

    def loss(flat: np.ndarray) -> tuple[float, np.ndarray]:
        """Each coefficient has a standard normal prior."""
        log_chances = special.log_softmax(log_shares + inputs @ flat.reshape(shape), axis=1)
        gradient = inputs.T @ (weights[:, None] * (np.exp(log_chances) - is_in))
        return flat @ flat / 2 - effective * weights @ log_chances[is_in], flat + effective * gradient.ravel()

    found = optimize.minimize(loss, np.zeros(math.prod(shape)), jac=True, method="L-BFGS-B").x.reshape(shape)
    return special.log_softmax(log_shares + np.append(1.0, target) @ found) - log_shares
