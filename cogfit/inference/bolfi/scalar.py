"""The two surrogates of Kangasrääsiö and Kaski (2017), each one Gaussian process of a loss."""

from abc import ABC, abstractmethod

import numpy as np
from scipy import optimize, special

from cogfit.diagnostics.diagnostic import Diagnostic
from cogfit.inference.bolfi.geometry import inputs_of
from cogfit.inference.bolfi.gp import Processes
from cogfit.inference.problem import Problem


class LossSurrogate(ABC):
    """A process fitted to a loss. The estimate is where its mean is lowest."""

    process: Processes

    def __init__(self, problem: Problem) -> None:
        self.problem, self.priors = problem, problem.model.priors
        self.fitted = False

    @abstractmethod
    def update(self, points: np.ndarray, values: np.ndarray, candidates: np.ndarray) -> None:
        """See `Surrogate`."""

    def estimate(self, candidates: np.ndarray) -> np.ndarray:
        """See `Surrogate`."""

        def loss(points: np.ndarray) -> np.ndarray:
            return self.process.mean(inputs_of(self.priors, np.atleast_2d(points)))[:, 0]

        start = candidates[np.argmin(loss(candidates))]
        bounds = list(zip(candidates.min(axis=0), candidates.max(axis=0), strict=True))
        return optimize.minimize(lambda point: loss(point)[0], start, method="Nelder-Mead", bounds=bounds).x

    def _fit(self, points: np.ndarray, losses: np.ndarray, features: np.ndarray, candidates: np.ndarray) -> None:
        earlier = self.process if self.fitted else None
        self.process = Processes.fit(inputs_of(self.priors, points), losses[:, None], features, earlier)
        self.fitted = True
        self.lowest = float(self._predict(np.vstack([points, candidates]))[0].min())

    def _predict(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        mean, variance = self.process.predict(inputs_of(self.priors, points))
        return mean[:, 0], variance[:, 0]


class DiscrepancySurrogate(LossSurrogate):
    """Algorithm 2: the likelihood is the chance that the discrepancy falls below its lowest mean."""

    scale: np.ndarray | None = None

    def evaluate(self, points: np.ndarray) -> np.ndarray:
        """See `Surrogate`."""
        simulated = self.problem.simulate(self.priors.from_points(points))
        usable, values = ~np.isnan(simulated[:, 0]), np.full((len(points), 1), np.nan)
        if self.scale is None:
            self.scale = simulated[usable].std(axis=0)
        values[usable, 0] = self.problem.discrepancy(simulated[usable], self.scale)
        return values

    def update(self, points: np.ndarray, values: np.ndarray, candidates: np.ndarray) -> None:
        """See `Surrogate`. A discrepancy may span orders of magnitude, so the high ones are compressed."""
        excess = values[:, 0] - values.min()
        self._fit(points, np.arcsinh(excess / (np.median(excess) or 1.0)), np.zeros((len(points), 0)), candidates)

    def log_likelihood(self, points: np.ndarray) -> np.ndarray:
        """See `Surrogate`."""
        mean, variance = self._predict(points)
        return special.log_ndtr((self.lowest - mean) / np.sqrt(variance + self.process.noise[0] + 1e-12))

    def acquisition(self, points: np.ndarray, temperature: float) -> np.ndarray:
        """See `Surrogate`."""
        return self.log_likelihood(points) / temperature

    def warnings(self, draws: np.ndarray) -> list[Diagnostic]:
        """See `Surrogate`."""
        return [Diagnostic("arbitrary_width")]


class LikelihoodSurrogate(LossSurrogate):
    """Algorithm 1: the process is of the exact log likelihood, for a model where that is costly."""

    def evaluate(self, points: np.ndarray) -> np.ndarray:
        """See `Surrogate`."""
        return self.problem.log_likelihood(self.priors.from_points(points))[:, None]

    def update(self, points: np.ndarray, values: np.ndarray, candidates: np.ndarray) -> None:
        """See `Surrogate`. The top few nats matter, so lower ones are compressed and matched loosely."""
        possible = np.isfinite(values[:, 0])
        if not possible.any():
            raise self.problem.impossible(self.priors.from_points(points))
        drop = values.max() - values[:, 0]
        drop[~possible] = 2 * drop[possible].max() + 20
        self.knee = max(20.0, float(np.median(drop)))
        self._fit(points, np.arcsinh(drop / self.knee), np.log1p(drop / 20)[:, None], candidates)

    def log_likelihood(self, points: np.ndarray) -> np.ndarray:
        """See `Surrogate`."""
        return self._restored(self._predict(points)[0])

    def acquisition(self, points: np.ndarray, temperature: float) -> np.ndarray:
        """See `Surrogate`. An upper confidence bound, capped so that no unexplored corner takes a whole batch."""
        mean, variance = self._predict(points)
        return self._restored(np.maximum(mean - np.sqrt(variance), self.lowest)) / temperature

    def warnings(self, draws: np.ndarray) -> list[Diagnostic]:
        """See `Surrogate`."""
        error = self.knee * np.sqrt(np.median(self._predict(draws[:500])[1]) + self.process.noise[0])
        if error <= 1:
            return []
        return [Diagnostic("surrogate_error", error=error)]

    def _restored(self, losses: np.ndarray) -> np.ndarray:
        return -self.knee * np.sinh(np.minimum(losses, 50))
