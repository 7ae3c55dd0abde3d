"""The default surrogate: a Gaussian process for each summary, and a Gaussian likelihood of the observed ones."""

import numpy as np
from scipy import linalg

from cogfit.inference.bolfi.geometry import inputs_of
from cogfit.inference.bolfi.gp import Processes
from cogfit.inference.bolfi.noise import Warp, covariance_of, steps_of
from cogfit.inference.bolfi.slack import slack_for
from cogfit.inference.particles import largest_power
from cogfit.inference.problem import Problem

NEAR = 40.0
"""A squared distance from the best fit, in posterior SDs, within which the surrogate has to be accurate."""


class SummariesSurrogate:
    """Learns each summary's mean across the prior, and the summaries' noise near the best fit."""

    processes: Processes

    def __init__(self, problem: Problem) -> None:
        self.problem, self.priors, self.summaries = problem, problem.model.priors, problem.summaries
        self.fitted = False

    def evaluate(self, points: np.ndarray) -> np.ndarray:
        """See `Surrogate`."""
        return self.problem.simulate(self.priors.from_points(points))

    def update(self, points: np.ndarray, values: np.ndarray, candidates: np.ndarray) -> None:
        """See `Surrogate`."""
        summaries, observed = self.summaries, self.summaries.observed
        steps = np.maximum(
            steps_of(values), [s.step for s in summaries.statistics] if summaries.statistics else 0
        )
        if not self.fitted:
            self.warp = Warp.choose(
                values, observed, np.sqrt(np.diag(summaries.stated_covariance)), steps > 0
            )
            self.observed = self.warp(observed)
        inputs, outputs = inputs_of(self.priors, points), self.warp(values)
        # A discrete summary can look noiseless where it saturates, as when someone always picks one option.
        step = np.maximum(
            self.warp(observed + steps) - self.observed, self.observed - self.warp(observed - steps)
        )
        floor = np.maximum(0.7 * step, 1e-5 * outputs.std(axis=0) + 1e-9)
        if not self.fitted:
            self._fit(inputs, outputs, np.zeros(len(points)), floor)
        # A point that the last surrogate misjudged is still near if its own summaries are.
        own = self._misfit(outputs)
        distance = self._misfit(self.processes.mean(inputs))
        self._fit(inputs, outputs, np.minimum(distance - distance.min(), own - own.min() + 10), floor)
        self.slack = slack_for(self._gaps, self.covariance, np.vstack([points, candidates]))
        self._set_noise(self.covariance + np.diag(self.slack))

    def log_likelihood(self, points: np.ndarray) -> np.ndarray:
        """See `Surrogate`. The surrogate's own uncertainty adds to the noise."""
        mean, variance = self.processes.predict(inputs_of(self.priors, points))
        sd = np.sqrt(self.sd**2 + variance)
        return -0.5 * ((((mean - self.observed) / sd) @ self.whitening) ** 2).sum(axis=1) - np.log(sd).sum(
            axis=1
        )

    def promise(self, points: np.ndarray, temperature: float) -> np.ndarray:
        """See `Surrogate`."""
        return self.log_likelihood(points) / temperature

    def estimate(self, candidates: np.ndarray) -> None:
        """The posterior mean is the estimate."""

    def warnings(self, draws: np.ndarray) -> list[str]:
        """See `Surrogate`."""
        mean, variance = self.processes.predict(inputs_of(self.priors, draws[:500]))
        sentences = []
        eased = np.flatnonzero(self.slack > 16 * np.diag(self.covariance))
        if len(eased):
            names = "; ".join(self.summaries.words(index) for index in eased[:6])
            more = f"; and {len(eased) - 6} more" if len(eased) > 6 else ""
            sentences.append(
                f"No parameter set matches all of the data, so the fit gave little weight to: {names}{more}."
            )
        # Only the summaries that change across the posterior can mislead it.
        importance = mean.var(axis=0) / self.sd**2
        if importance @ np.median(variance / self.sd**2, axis=0) > 0.5 * importance.sum():
            sentences.append(
                "Too few simulations lie near the posterior for the surrogate to be accurate there. Raise the budget."
            )
        return sentences

    def _fit(self, inputs: np.ndarray, outputs: np.ndarray, distance: np.ndarray, floor: np.ndarray) -> None:
        """Far points need only be matched loosely. That lets one process resolve a speck in a wide prior."""
        start = self.processes.settings if self.fitted else None
        self.processes = Processes.fit(inputs, outputs, 1 + distance / NEAR, start)
        enough = min(0.7 * len(inputs), max(0.4 * len(inputs), 30))
        nearness = np.exp(largest_power(-distance / 2, enough, 0.25) * -distance / 2)
        noise = covariance_of(self.processes.residuals, nearness, floor)
        self.covariance = self.summaries.covariance(noise, self.warp.slope(self.summaries.observed))
        self._set_noise(self.covariance)
        self.fitted = True

    def _set_noise(self, covariance: np.ndarray) -> None:
        self.sd = np.sqrt(np.diag(covariance))
        root = np.linalg.cholesky(covariance / np.outer(self.sd, self.sd))
        self.whitening = linalg.solve_triangular(root, np.eye(len(root)), lower=True).T

    def _misfit(self, outputs: np.ndarray) -> np.ndarray:
        return ((((outputs - self.observed) / self.sd) @ self.whitening) ** 2).sum(axis=1)

    def _gaps(self, points: np.ndarray) -> np.ndarray:
        return self.processes.mean(inputs_of(self.priors, points)) - self.observed
