"""`SmcAbc`: population Monte Carlo ABC (Beaumont et al., 2009), the plain reference."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy import optimize, spatial, special

from cogfit.data.dataset import Data
from cogfit.diagnostics.diagnostic import Diagnostic
from cogfit.errors import CogfitError, whole_number
from cogfit.inference.calibration import Calibration, widened_to_cover
from cogfit.inference.each import fit_each
from cogfit.inference.particles import LogLikelihood, effective_size, resample
from cogfit.inference.problem import Problem
from cogfit.inference.proposal import log_sum
from cogfit.inference.protocol import Posterior, Run
from cogfit.inference.result import Fit
from cogfit.model.base import BaseModel
from cogfit.model.members import MODEL, members_of
from cogfit.model.priors import Priors, scalars

MOST_BUDGET = 5_000_000
KEPT_SHARE = 0.1
FEWEST_KEPT, MOST_KEPT = 20, 4000
KERNELS = 400
PRIOR_SHARE = 0.05
"""This share of each later generation comes from the prior, which bounds the importance weights."""
DRAWS, TESTED = 4000, 400
FEWEST_EFFECTIVE = 100
MOST_VALUES = 200_000_000
MOST_STRATA = 12
"""With more combinations of discrete values than this among the closest simulations, they are adjusted as numbers."""
NEGLIGIBLE = 0.05
FEWEST_RESCALED, SCORING_STEPS = 100, 4
"""The errors' size is fitted too where each parameter has so many simulations."""


@dataclass(frozen=True)
class Generation:
    """The simulations that came closest, the closest first.

    Attributes:
        residuals: their summaries less the observed ones.
        log_ratio: from any points to the log of the prior over the distribution that these were proposed from.
    """

    points: np.ndarray
    residuals: np.ndarray
    log_ratio: LogLikelihood
    tolerance: float


@dataclass(frozen=True)
class SmcAbc:
    """ABC that assumes nothing about how summaries are distributed, and needs many simulations.

    Each generation proposes near the last one's closest tenth. A linear regression then corrects the last
    generation for the distance that remains (Beaumont et al., 2002). The result is tested on the closest
    simulations, and widened if it fails.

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
            "2009) on summary statistics, with a regression adjustment (Beaumont et al., 2002). The coverage of "
            "credible intervals was tested on the closest simulations."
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
        points, log_ratio = _propose(priors, last, from_prior, size, rng)
        simulated = problem.simulate(priors.from_points(points))
        usable = ~np.isnan(simulated[:, 0]) & np.isfinite(priors.log_density(points))
        points, residuals = points[usable], simulated[usable] - summaries.observed
        # A summary that no simulation comes near gets noise as large as the shortfall, so it cannot drag the rest.
        nearest = np.minimum(nearest, [residuals.min(axis=0), -residuals.max(axis=0)])
        shortfall = np.maximum(nearest.max(axis=0), 0)
        if summaries.stated_covariance.any():
            residuals = residuals + summaries.missing_noise(_noise(points, residuals), rng, len(residuals))
        residuals = residuals + shortfall * rng.standard_normal(residuals.shape)
        scale = np.sqrt(np.diag(_noise(points, residuals)))
        distance = np.linalg.norm(residuals / scale, axis=1)
        distance = np.hypot(distance, _estimates_apart(points, residuals / scale, distance))
        count = min(len(points), int(np.clip(KEPT_SHARE * size, FEWEST_KEPT, MOST_KEPT)))
        # Discrete summaries tie, and a tie with the last one kept is as good as it.
        count = min(int((distance <= np.sort(distance)[count - 1]).sum()), MOST_KEPT)
        kept = np.argsort(distance, kind="stable")[:count]
        last = Generation(points[kept], residuals[kept] / scale, log_ratio, float(distance[kept].max()))
        tolerances.append(last.tolerance)
    assert last is not None
    corrected = _corrected(priors, last)
    warnings = [Diagnostic("no_close_simulation")] if corrected.left_out > NEGLIGIBLE else []
    effective = effective_size(corrected.log_weights)
    if effective < FEWEST_EFFECTIVE:
        warnings.append(Diagnostic("few_accepted", ess=effective))
    diagnostics: dict[str, Any] = {"Generations": len(tolerances), "Effective draws": round(effective)}
    rows, temperature = resample(rng, corrected.log_weights, DRAWS), 1.0
    if calibration := _tested(priors, corrected, rows):
        warnings, temperature = warnings + calibration.warnings, calibration.temperature
        diagnostics |= calibration.diagnostics
    return Posterior(
        priors.from_points(corrected.widened(temperature)[rows]),
        warnings=warnings,
        diagnostics=diagnostics,
        history={
            "Simulations": np.cumsum(sizes).tolist(),
            "Tolerance, in SDs of the noise": tolerances,
        },
    )


def _propose(
    priors: Priors, last: Generation | None, from_prior: np.ndarray, count: int, rng: np.random.Generator
) -> tuple[np.ndarray, LogLikelihood]:
    """`count` points, which are those from the prior and others near the last generation's, and their `log_ratio`."""
    if last is None:
        return from_prior, lambda points: np.zeros(len(points))
    centres = last.points[resample(rng, last.log_ratio(last.points), KERNELS)]
    spread = sum(len(mode) * np.atleast_2d(np.cov(centres[mode].T)) for mode in _modes(centres)) / KERNELS
    root = np.linalg.cholesky(spread + np.diag(1e-6 * np.diag(spread) + 1e-12))
    proposed = centres[rng.integers(KERNELS, size=count)] + rng.standard_normal((count, priors.size)) @ root.T
    proposed[rng.choice(count, len(from_prior), replace=False)] = from_prior
    share = len(from_prior) / count

    def log_ratio(points: np.ndarray) -> np.ndarray:
        white, white_centres = (np.linalg.solve(root, it.T).T for it in (points, centres))
        kernels = log_sum(-0.5 * spatial.distance.cdist(white_centres, white, "sqeuclidean"))
        kernels -= np.log(KERNELS) + np.log(np.diag(root)).sum() + 0.5 * priors.size * np.log(2 * np.pi)
        prior = priors.log_density(points)
        return prior - np.logaddexp(np.log1p(-share) + kernels, np.log(share) + prior)

    return proposed, log_ratio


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


def _estimates_apart(points: np.ndarray, residuals: np.ndarray, distance: np.ndarray) -> np.ndarray:
    """How far the parameters that each simulation's summaries suggest lie from the data's, in SDs of their error.

    Among many summaries, the few that say most would otherwise count for little (Fearnhead and Prangle, 2012).
    """
    close = np.argsort(distance, kind="stable")[: min(len(points) // 2, MOST_KEPT)]
    inputs, centred = (it[close] - it[close].mean(axis=0) for it in (residuals, points))
    if len(close) < 8 * (inputs.shape[1] + points.shape[1]):
        return np.zeros(len(points))
    slopes = np.linalg.lstsq(inputs, centred, rcond=1e-6)[0]
    errors = np.atleast_2d(np.cov((centred - inputs @ slopes).T)) + np.diag(1e-9 * centred.var(axis=0) + 1e-100)
    return np.linalg.norm(residuals @ slopes @ np.linalg.inv(np.linalg.cholesky(errors)).T, axis=1)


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


class _Corrected(NamedTuple):
    """A generation as it would be had its summaries matched, with the closest simulations first.

    Attributes:
        centres: the mean of each point's mode. A discrete coordinate is its own centre.
        left_out: the share of the weight that could not be corrected.
    """

    points: np.ndarray
    centres: np.ndarray
    log_weights: np.ndarray
    left_out: float

    def widened(self, temperature: float) -> np.ndarray:
        """Return the points, with each mode's variance multiplied by this."""
        return self.centres + temperature**0.5 * (self.points - self.centres)


def _tested(priors: Priors, corrected: _Corrected, rows: np.ndarray) -> Calibration | None:
    """Whether the draws in these rows cover the closest simulations, which needed the least correction.

    They do not if the regression is biased near the observed data, or the posterior is wider there than further out.
    """
    count = min(TESTED, len(corrected.points) // 4)
    log_weights, weights = corrected.log_weights[:count], special.softmax(corrected.log_weights[:count])

    def continuous(points: np.ndarray) -> dict[str, np.ndarray]:
        return scalars({name: it for name, it in priors.from_points(points).items() if name not in priors.discrete})

    def coverages(temperature: float) -> dict[str, float]:
        draws = continuous(corrected.widened(temperature)[rows])
        ends = {name: np.quantile(values, [0.05, 0.95]) for name, values in draws.items()}
        inside = {name: (low <= truths[name]) & (truths[name] <= high) for name, (low, high) in ends.items()}
        return {name: float(weights @ held) for name, held in inside.items()}

    if not count or not (truths := continuous(corrected.points[:count])):
        return None
    return widened_to_cover(coverages, round(effective_size(log_weights)))


def _corrected(priors: Priors, last: Generation) -> _Corrected:
    """Correct a generation for the distance that remains.

    Continuous parameters move within each stratum of discrete values. The strata's probabilities are corrected by a
    logistic regression (Beaumont, 2008). Both are unweighted, and the weights are those of the corrected points, which
    lie closer together and so have far more even ones.
    """
    strata, held = _strata(priors, last.points)
    points, log_weights, is_corrected = last.points.copy(), np.zeros(len(strata)), np.ones(len(strata), bool)
    centres = points.copy()
    for stratum in np.unique(strata) if not held.all() else ():
        rows = np.flatnonzero(strata == stratum)
        for mode in (rows[mode] for mode in _modes(last.points[rows][:, ~held])):
            regressors = _Regressors.of(last.residuals[mode])
            if regressors.would_extrapolate:
                is_corrected[mode] = False
            else:
                points[np.ix_(mode, ~held)] = _adjusted(last.points[mode][:, ~held], regressors)
            centres[np.ix_(mode, ~held)] = points[np.ix_(mode, ~held)].mean(axis=0)
    if strata.any():
        regressors = _Regressors.of(last.residuals)
        if regressors.would_extrapolate:
            is_corrected[:] = False
        else:
            log_weights = _log_corrections(strata, regressors)[strata]
    log_weights = log_weights + last.log_ratio(points)
    centres = np.where(priors.is_discrete, points, centres)
    return _Corrected(points, centres, log_weights, float(special.softmax(log_weights) @ ~is_corrected))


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
        simulated: (simulation, regressor), each with a mean of 0 and an SD of 1.
    """

    simulated: np.ndarray
    observed: np.ndarray

    @classmethod
    def of(cls, residuals: np.ndarray) -> "_Regressors":
        centre = residuals.mean(axis=0)
        # With few points for many summaries, only the directions in which they vary most can be regressed on.
        _, spreads, axes = np.linalg.svd((residuals - centre) / len(residuals) ** 0.5, full_matrices=False)
        count = min(len(residuals) // 8, int((spreads > 1e-6).sum()))
        basis = axes[:count].T / spreads[:count]
        return cls((residuals - centre) @ basis, -centre @ basis)

    @property
    def would_extrapolate(self) -> bool:
        return bool(self.observed @ self.observed > 25 + 2 * len(self.observed))


def _adjusted(points: np.ndarray, regressors: _Regressors) -> np.ndarray:
    """Move each point to where it would be had its summaries matched."""
    (inputs, target), mean, count = regressors, points.mean(axis=0), len(points)
    coefficients = inputs.T @ (points - mean) / count
    # Residuals of a fitted regression are too small, and its prediction has an error of its own.
    widen = np.sqrt((count + 1 + target @ target) / max(count - len(target) - 1, 1))
    fitted = inputs @ coefficients
    errors = points - mean - fitted
    return mean + target @ coefficients + widen * errors * _rescaling(errors, fitted - target @ coefficients)


def _rescaling(errors: np.ndarray, gaps: np.ndarray) -> np.ndarray | float:
    """The errors' size at the observed summaries, over their size at each simulation's (Blum and François, 2010).

    It is taken to be log-linear in the `gaps` between their estimates and the data's.
    """
    if len(errors) < FEWEST_RESCALED * gaps.shape[1]:
        return 1.0
    (inputs, target), sizes = _Regressors.of(gaps), abs(errors) / (abs(errors).mean(axis=0) + 1e-300)
    slopes = np.zeros((inputs.shape[1], sizes.shape[1]))
    for _ in range(SCORING_STEPS):
        relative = sizes * np.exp(-np.clip(inputs @ slopes, -2, 2))
        slopes += inputs.T @ (relative / (relative.mean(axis=0) + 1e-300)) / len(inputs)
    return np.exp(np.clip(target @ slopes, -2, 2) - np.clip(inputs @ slopes, -2, 2))


def _log_corrections(strata: np.ndarray, regressors: _Regressors) -> np.ndarray:
    """The log of each stratum's probability at the observed summaries, over its share of the simulations."""
    inputs, target = regressors
    inputs, is_in = np.column_stack([np.ones(len(inputs)), inputs]), strata[:, None] == np.arange(strata.max() + 1)
    log_shares, shape = np.log(is_in.mean(axis=0)), (inputs.shape[1], is_in.shape[1])

    def loss(flat: np.ndarray) -> tuple[float, np.ndarray]:
        """Each coefficient has a standard normal prior."""
        log_chances = special.log_softmax(log_shares + inputs @ flat.reshape(shape), axis=1)
        gradient = inputs.T @ (np.exp(log_chances) - is_in)
        return flat @ flat / 2 - log_chances[is_in].sum(), flat + gradient.ravel()

    found = optimize.minimize(loss, np.zeros(math.prod(shape)), jac=True, method="L-BFGS-B").x.reshape(shape)
    return special.log_softmax(log_shares + np.append(1.0, target) @ found) - log_shares
