"""The default surrogate: a Gaussian process for each summary, and a Gaussian likelihood of the observed ones."""

import numpy as np
from scipy import linalg, optimize, special

from cogfit.diagnostics.diagnostic import Diagnostic
from cogfit.inference.bolfi.geometry import Region
from cogfit.inference.bolfi.gp import Processes
from cogfit.inference.bolfi.inflation import variance_inflation
from cogfit.inference.bolfi.noise import Warp, correlation_of
from cogfit.inference.calibration import Calibration, calibrated
from cogfit.inference.particles import largest_power
from cogfit.inference.pooling import DRAWS_USED, stretched
from cogfit.inference.problem import Problem
from cogfit.model.symmetry import points_in_order

MOST_HELD_OUT = 120
NEAR, FAR = 40.0, 2500.0
"""Squared distances from the best fit, in posterior SDs: where accuracy matters, and where nothing does."""


class SummariesSurrogate:
    """Learns each summary's mean across the prior, and the summaries' noise near the best fit."""

    processes: Processes
    region: Region
    warp: Warp
    observed: np.ndarray
    calibration: Calibration

    def __init__(self, problem: Problem) -> None:
        self.problem, self.priors, self.summaries = problem, problem.model.priors, problem.summaries
        self.fitted = False
        self.temperature = self.roughness = 1.0
        self.from_prior = self.priors.pilot_points()
        self.measures = np.array([it.measure for it in self.summaries.statistics or ()] or self.summaries.names)

    def evaluate(self, points: np.ndarray) -> np.ndarray:
        """See `Surrogate`."""
        return self.problem.simulate(self.priors.from_points(points))

    def update(self, points: np.ndarray, values: np.ndarray, candidates: np.ndarray) -> None:
        """See `Surrogate`."""
        if not self.fitted:
            self._fit(points, values, np.zeros(len(points)))
        # A point that the last surrogate misjudged is still near if its own summaries are.
        own = self._misfit(self.warp(values))
        predicted = np.where(self.region.holds(points), self._misfit(self._residuals(points) + self.observed), np.inf)
        outputs = self._fit(points, values, np.minimum(predicted - predicted.min(), own - own.min() + 10))
        worst = self._calibrate(points[self.region.kept], outputs)
        candidates = np.vstack([points, candidates])
        self.inflation = variance_inflation(
            self._residuals, self.covariance, candidates[self.region.holds(candidates)], worst, self.measures
        )
        self._set_noise(self.covariance + np.diag(self.inflation))

    def log_likelihood(self, points: np.ndarray) -> np.ndarray:
        """See `Surrogate`. The surrogate's own uncertainty adds to the noise."""
        mean, variance = self.processes.predict(self.region.inputs(points))
        return np.where(
            self.region.holds(points), self._density(mean - self.observed, variance) / self.temperature, -np.inf
        )

    def acquisition(self, points: np.ndarray, temperature: float) -> np.ndarray:
        """See `Surrogate`. This temperature comes on top of the one that calibrates the likelihood."""
        return self.log_likelihood(points) / temperature

    def estimate(self, candidates: np.ndarray) -> None:
        """The posterior mean is the estimate."""

    def across_people(self, draws: np.ndarray) -> np.ndarray:
        """Return the draws, stretched as `pooling.across_people` does if people's trials were pooled."""
        if self.problem.dataset.people == 1 or self.problem.dataset.entries:
            return draws
        step = -(-len(draws) // DRAWS_USED)
        mean, variance = self.processes.predict(self.region.inputs(draws[::step]))
        draws = points_in_order(self.problem.model, draws)
        some = draws[::step]
        whitening = self.whitening / np.sqrt(self.sd**2 + np.median(variance, axis=0))[:, None]
        # This is how the posterior mean moves with each observed summary.
        together = (some - some.mean(axis=0)).T @ (mean - mean.mean(axis=0)) / len(some)
        influences = together @ whitening @ whitening.T / self.temperature * self.warp.slope(self.summaries.observed)
        return stretched(draws, influences @ self.summaries.stated_covariance @ influences.T)

    def warnings(self, draws: np.ndarray) -> list[Diagnostic]:
        """See `Surrogate`."""
        mean, variance = self.processes.predict(self.region.inputs(draws[:500]))
        found = self.calibration.warnings
        eased = np.flatnonzero(self.inflation > 16 * np.diag(self.covariance))
        if len(eased):
            names = [self.summaries.words(index) for index in eased.tolist()]
            found.append(Diagnostic("summaries_downweighted", summaries=names))
        # Only the summaries that change across the posterior can mislead it.
        importance = mean.var(axis=0) / self.sd**2
        if importance @ np.median(variance / self.sd**2, axis=0) > 0.5 * importance.sum():
            found.append(Diagnostic("sparse_simulations"))
        return found

    def _fit(self, points: np.ndarray, values: np.ndarray, distance: np.ndarray) -> np.ndarray:
        """Fit the processes and the noise, given each point's distance from the best fit, and return the outputs.

        Far points need only be matched loosely, and very far ones are ruled out. That lets one process resolve a
        speck in a wide prior.
        """
        fewest = min(len(points), 20 + 4 * self.priors.size)
        kept = distance <= max(FAR * self.temperature * self.roughness, np.sort(distance)[fewest - 1])
        same_inputs = self.fitted and kept.all() and self.region.kept.all()
        self.region = Region(self.priors, points, kept, self.from_prior)
        inputs, distance = self.region.inputs(points[kept]), distance[kept]
        outputs, floor, leading = self._outputs(values[kept], rechoose=not same_inputs)
        features = [np.log1p(distance / NEAR), np.log1p(distance / NEAR**2), inputs - np.median(inputs, axis=0)]
        earlier = self.processes if same_inputs else None
        self.processes = Processes.fit(inputs, outputs, np.column_stack(features), earlier, leading)

        enough = min(0.7 * len(inputs), max(0.4 * len(inputs), 30))
        self.nearness = np.exp(largest_power(-distance / 2, enough, 0.25) * -distance / 2)
        errors, shares = self.processes.errors, self.processes.noise_shares
        variance = np.maximum(np.average(errors**2 * shares, axis=0, weights=self.nearness), floor**2)
        self.noise = correlation_of(errors, self.nearness, floor) * np.sqrt(np.outer(variance, variance))
        # A few pooled people's covariance is too rough to weigh summaries by. It counts later: see `across_people`.
        self.covariance = self.noise
        if self.problem.dataset.entries:
            self.covariance = self.summaries.covariance(self.noise, self.warp.slope(self.summaries.observed))
        self._set_noise(self.covariance)
        # Where summaries jump, the surrogate's errors dwarf the noise, and so distances in noise SDs overstate.
        self.roughness = max(1.0, np.average(self._misfit(errors + self.observed), weights=self.nearness) / len(floor))
        self.fitted = True
        return outputs

    def _outputs(self, values: np.ndarray, rechoose: bool) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The warped summaries, the least noise that each can have, and which may shape the kernel."""
        summaries, observed = self.summaries, self.summaries.observed
        steps = summaries.steps(values)
        if rechoose:
            self.warp = Warp.choose(values, observed, np.sqrt(np.diag(summaries.stated_covariance)), steps > 0)
            self.observed = self.warp(observed)
        outputs = self.warp(values)
        # A discrete summary can look noiseless where it saturates, as when someone always picks one option.
        step = np.maximum(self.warp(observed + steps) - self.observed, self.observed - self.warp(observed - steps))
        floor = np.maximum(0.7 * step, 1e-5 * outputs.std(axis=0) + 1e-9)
        # Exact ties would let a process claim that there is no noise at all, so they are broken.
        outputs += 0.3 * step * (np.ptp(outputs, axis=0) > 0) * self.problem.rng.standard_normal(outputs.shape)
        # A summary of rare events is a constant with spikes, and says nothing of how smooth the others are.
        usual = (values == np.median(values, axis=0)).mean(axis=0)
        return outputs, floor, usual <= max(0.5, usual.min())

    def _calibrate(self, points: np.ndarray, outputs: np.ndarray) -> float:
        """Test the surrogate on the simulations near the best fit, each held out in turn as if it were the data.

        If its likelihood picks out their true parameters with too much confidence, as it does where summaries
        jump or have long tails, its `temperature` is raised, and again until intervals cover them. Returns
        the worst match among them.
        """
        rows = np.argsort(-self.nearness)[:MOST_HELD_OUT]
        weights = self.nearness[rows] / self.nearness[rows].sum()
        errors, variance = self.processes.held_out(rows)
        self._set_noise(self.noise)
        scores = self._density(outputs[rows] - errors - outputs[rows][:, None], variance)
        worst = self._misfit(self.processes.errors[rows] + self.observed)
        self._set_noise(self.covariance)

        def surprise(log_temperature: float) -> float:
            guesses = special.log_softmax(scores / np.exp(log_temperature) + np.log(weights + 1e-300), axis=1)
            return -weights @ np.diag(guesses)

        self.temperature = float(np.exp(optimize.minimize_scalar(surprise, bounds=(0, 6), options={"xatol": 0.02}).x))
        params, rng = self.priors.from_points(points[rows]), np.random.default_rng(0)
        self.calibration = calibrated(scores / self.temperature, params, rng)
        self.temperature *= self.calibration.temperature
        return float(np.quantile(worst, 0.98, weights=weights, method="inverted_cdf"))

    def _density(self, residuals: np.ndarray, variance: np.ndarray) -> np.ndarray:
        sd = np.sqrt(self.sd**2 + variance)
        return -0.5 * (((residuals / sd) @ self.whitening) ** 2).sum(axis=-1) - np.log(sd).sum(axis=-1)

    def _set_noise(self, covariance: np.ndarray) -> None:
        self.sd = np.sqrt(np.diag(covariance))
        root = np.linalg.cholesky(covariance / np.outer(self.sd, self.sd))
        self.whitening = linalg.solve_triangular(root, np.eye(len(root)), lower=True).T

    def _misfit(self, outputs: np.ndarray) -> np.ndarray:
        return ((((outputs - self.observed) / self.sd) @ self.whitening) ** 2).sum(axis=1)

    def _residuals(self, points: np.ndarray) -> np.ndarray:
        return self.processes.mean(self.region.inputs(points)) - self.observed
