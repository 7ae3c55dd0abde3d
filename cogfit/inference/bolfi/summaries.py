"""The default surrogate: a Gaussian process for each summary, and a Gaussian likelihood of the observed ones."""

import numpy as np
from scipy import linalg, optimize, special

from cogfit.inference.bolfi.geometry import inputs_of
from cogfit.inference.bolfi.gp import Processes
from cogfit.inference.bolfi.noise import Warp, correlation_of, steps_of
from cogfit.inference.bolfi.slack import slack_for
from cogfit.inference.particles import largest_power
from cogfit.inference.problem import Problem

MOST_HELD_OUT = 120
NEAR = 40.0
"""A squared distance from the best fit, in posterior SDs, within which the surrogate has to be accurate."""


class SummariesSurrogate:
    """Learns each summary's mean across the prior, and the summaries' noise near the best fit."""

    processes: Processes

    def __init__(self, problem: Problem) -> None:
        self.problem, self.priors, self.summaries = problem, problem.model.priors, problem.summaries
        self.fitted = False
        # Variance that a model lacks in one condition, such as that between people, it lacks in the others.
        statistics = self.summaries.statistics or []
        spreads = np.array(
            [s.measure if s.kind == "sd" else "" for s in statistics] or [""] * len(self.summaries.names)
        )
        self.kin = (spreads[:, None] == spreads) & (spreads != "")

    def evaluate(self, points: np.ndarray) -> np.ndarray:
        """See `Surrogate`."""
        return self.problem.simulate(self.priors.from_points(points))

    def update(self, points: np.ndarray, values: np.ndarray, candidates: np.ndarray) -> None:
        """See `Surrogate`."""
        summaries, observed = self.summaries, self.summaries.observed
        steps = np.maximum(steps_of(values), [s.step for s in summaries.statistics] if summaries.statistics else 0)
        if not self.fitted:
            self.warp = Warp.choose(values, observed, np.sqrt(np.diag(summaries.stated_covariance)), steps > 0)
            self.observed = self.warp(observed)
        inputs, outputs = inputs_of(self.priors, points), self.warp(values)
        # A discrete summary can look noiseless where it saturates, as when someone always picks one option.
        step = np.maximum(self.warp(observed + steps) - self.observed, self.observed - self.warp(observed - steps))
        floor = np.maximum(0.7 * step, 1e-5 * outputs.std(axis=0) + 1e-9)
        # A summary of rare events is a constant with spikes, and says nothing of how smooth the others are.
        usual = (values == np.median(values, axis=0)).mean(axis=0)
        self.leading = usual <= max(0.5, usual.min())
        # Exact ties would let a process claim that there is no noise at all, so they are broken.
        outputs = outputs + 0.3 * step * (np.ptp(outputs, axis=0) > 0) * self.problem.rng.standard_normal(outputs.shape)
        if not self.fitted:
            self._fit(inputs, outputs, np.zeros(len(points)), floor)
        # A point that the last surrogate misjudged is still near if its own summaries are.
        own = self._misfit(outputs)
        distance = self._misfit(self.processes.mean(inputs))
        self._fit(inputs, outputs, np.minimum(distance - distance.min(), own - own.min() + 10), floor)
        worst = self._calibrate(outputs)
        self.slack = slack_for(self._gaps, self.covariance, np.vstack([points, candidates]), worst, self.kin)
        self._set_noise(self.covariance + np.diag(self.slack))

    def log_likelihood(self, points: np.ndarray) -> np.ndarray:
        """See `Surrogate`. The surrogate's own uncertainty adds to the noise."""
        mean, variance = self.processes.predict(inputs_of(self.priors, points))
        return self._density(mean - self.observed, variance) / self.caution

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
        start = self.processes if self.fitted else None
        features = np.column_stack(
            [np.log1p(distance / NEAR), np.log1p(distance / NEAR**2), inputs - np.median(inputs, axis=0)]
        )
        self.processes = Processes.fit(inputs, outputs, features, start, self.leading)
        enough = min(0.7 * len(inputs), max(0.4 * len(inputs), 30))
        self.nearness = np.exp(largest_power(-distance / 2, enough, 0.25) * -distance / 2)
        errors, shares = self.processes.errors, self.processes.noise_shares
        variance = np.maximum(np.average(errors**2 * shares, axis=0, weights=self.nearness), floor**2)
        self.noise = correlation_of(errors, self.nearness, floor) * np.sqrt(np.outer(variance, variance))
        self.covariance = self.summaries.covariance(self.noise, self.warp.slope(self.summaries.observed))
        self._set_noise(self.covariance)
        self.fitted = True

    def _calibrate(self, outputs: np.ndarray) -> float:
        """Test the surrogate on the simulations near the best fit, each held out in turn as if it were the data.

        If its likelihood picks out their true parameters with too much confidence, as it does where summaries
        jump or have long tails, `caution` tempers it. Returns the worst match among them.
        """
        rows = np.argsort(-self.nearness)[:MOST_HELD_OUT]
        weights = self.nearness[rows] / self.nearness[rows].sum()
        errors, variance = self.processes.held_out(rows)
        self._set_noise(self.noise)
        scores = self._density(outputs[rows] - errors - outputs[rows][:, None], variance)
        worst = self._misfit(self.processes.errors[rows] + self.observed)
        self._set_noise(self.covariance)

        def surprise(log_caution: float) -> float:
            guesses = special.log_softmax(scores / np.exp(log_caution) + np.log(weights + 1e-300), axis=1)
            return -weights @ np.diag(guesses)

        self.caution = float(np.exp(optimize.minimize_scalar(surprise, bounds=(0, 6)).x))
        return float(np.quantile(worst, 0.98, weights=weights, method="inverted_cdf"))

    def _density(self, gaps: np.ndarray, variance: np.ndarray) -> np.ndarray:
        sd = np.sqrt(self.sd**2 + variance)
        return -0.5 * (((gaps / sd) @ self.whitening) ** 2).sum(axis=-1) - np.log(sd).sum(axis=-1)

    def _set_noise(self, covariance: np.ndarray) -> None:
        self.sd = np.sqrt(np.diag(covariance))
        root = np.linalg.cholesky(covariance / np.outer(self.sd, self.sd))
        self.whitening = linalg.solve_triangular(root, np.eye(len(root)), lower=True).T

    def _misfit(self, outputs: np.ndarray) -> np.ndarray:
        return ((((outputs - self.observed) / self.sd) @ self.whitening) ** 2).sum(axis=1)

    def _gaps(self, points: np.ndarray) -> np.ndarray:
        return self.processes.mean(inputs_of(self.priors, points)) - self.observed
