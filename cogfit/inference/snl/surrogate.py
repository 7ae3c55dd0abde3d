"""`Surrogate`: one data set's likelihood, learned from the simulations in one region of the prior."""

from dataclasses import dataclass

import numpy as np
from scipy import spatial

from cogfit.inference.calibration import Calibration, calibrated
from cogfit.inference.proposal import Proposal
from cogfit.inference.snl.compression import Targets
from cogfit.inference.snl.density import Density
from cogfit.inference.snl.inputs import Inputs
from cogfit.inference.snl.statistics import Simulations
from cogfit.inference.snl.trend import Trend
from cogfit.inference.surrogate_draws import drawn
from cogfit.model.priors import Priors

OUTSKIRTS = 0.12
"""This share of the simulations lie too far out to have a say in which statistics are best near the posterior."""
TESTED, RIVALS, NEIGHBOURS = 300, 1200, 8
ROWS_AT_ONCE, PARTICLES = 2048, 1000


@dataclass(frozen=True)
class Region:
    """Where a mixture's log density is above a `floor`."""

    mixture: Proposal
    floor: float

    @classmethod
    def around(cls, rng: np.random.Generator, points: np.ndarray) -> "Region":
        """Return a region that holds all but the most remote of these points."""
        mixture = Proposal.fitted(rng, points, np.ones(len(points)))
        return cls(mixture, float(np.quantile(mixture.log_density(points), 0.005)))

    def holds(self, points: np.ndarray) -> np.ndarray:
        """Return which of the points are inside."""
        return self.mixture.log_density(points) >= self.floor


class Surrogate:
    """Outside its region the likelihood is taken to be zero, since earlier rounds ruled that out.

    Attributes:
        points: those of the simulations that it learned from.
        temperature: what its log likelihood is divided by.
    """

    def __init__(
        self, priors: Priors, simulations: Simulations, region: Region, most_updates: int, rng: np.random.Generator
    ) -> None:
        rows = np.flatnonzero(region.holds(simulations.points))
        self.priors, self.region, self.points, self.temperature = priors, region, simulations.points[rows], 1.0
        self._held_out, self._inputs_of = simulations.held_out[rows], Inputs(priors, self.points)
        self._inputs = inputs = self._inputs_of(self.points)
        curves = self._inputs_of.curves(inputs)
        heights = region.mixture.log_density(self.points)
        central = ~self._held_out & (heights > np.quantile(heights, OUTSKIRTS))
        targets = Targets.of(np.flatnonzero(central), inputs[:, : self._inputs_of.main], curves)
        found = simulations.statistics(rows, targets)
        self._statistics, self._observed = found[:-1], found[-1:]
        trend = Trend.fitted(inputs, self._inputs_of.curves, self._statistics, self._held_out)
        self._density = Density.fitted(trend, inputs, self._statistics, self._held_out, targets.most, most_updates, rng)
        failed = simulations.failed[region.holds(simulations.failed)]
        self._tried = spatial.KDTree(self._inputs_of(np.vstack([self.points, failed]))) if len(failed) else None

    def log_likelihood(self, points: np.ndarray) -> np.ndarray:
        """Return the log likelihood of the observed data, up to a constant, at points shaped (point, size)."""
        found, inside = np.full(len(points), -np.inf), np.flatnonzero(self.region.holds(points))
        for start in range(0, len(inside), ROWS_AT_ONCE):
            rows = inside[start : start + ROWS_AT_ONCE]
            inputs = self._inputs_of(points[rows])
            found[rows] = self._density.log_density(inputs, self._observed)[0] / self.temperature
            if self._tried:
                # Where the simulator fails, it does not give the observed data.
                succeeded = (self._tried.query(inputs, NEIGHBOURS, eps=1)[1] < len(self.points)).mean(axis=1)
                found[rows] += np.log(np.maximum(succeeded, 1e-30))
        return np.where(np.isnan(found), -np.inf, found)

    def sample(self, rng: np.random.Generator, draws: int, temperature: float = 1.0) -> np.ndarray:
        """Return posterior draws, with the log likelihood divided by a further `temperature`."""

        def log_posterior(points: np.ndarray) -> np.ndarray:
            return self.priors.log_density(points) + self.log_likelihood(points) / temperature

        # Tempered draws only say where to simulate, so repeats among them matter less.
        if temperature > 1:
            return drawn(self.region.mixture, log_posterior, rng, PARTICLES, draws, draws / 2)
        return drawn(self.region.mixture, log_posterior, rng, max(draws, 2 * PARTICLES), draws, draws)

    def calibration(self, rng: np.random.Generator) -> Calibration:
        """Return how well it infers the parameters of held-out simulations, which it treats as observed data."""
        tested = np.flatnonzero(self._held_out)[-TESTED:]
        rivals = np.concatenate([tested, rng.permutation(np.delete(np.arange(len(self.points)), tested))[:RIVALS]])
        scores = self._density.log_density(self._inputs[rivals], self._statistics[tested])
        return calibrated(scores, self.priors.from_points(self.points[rivals]), rng)
