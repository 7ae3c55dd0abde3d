"""What the fitting peers have in common."""

import time
from abc import ABC, abstractmethod
from dataclasses import replace
from typing import Any

import numpy as np

import cogfit

PRIOR_DRAWS = 100_000
OWN_SECONDS = "Seconds in the peer"


class Peer(ABC):
    """A peer has its whole budget, and a clock of its own. The checks that cogfit puts around a method come on top."""

    def fit(self, model: Any, data: cogfit.Data, run: cogfit.Run) -> cogfit.Fit:
        """See `cogfit.FittingMethod`."""

        def timed(problem: cogfit.Problem) -> cogfit.Posterior:
            quantiles, started = Quantiles(problem), time.perf_counter()
            posterior = self.infer(problem, quantiles)
            return replace(posterior, diagnostics={OWN_SECONDS: time.perf_counter() - started})

        return cogfit.fit_each(self, model, data, run, timed, likelihood=self.exact(model))

    def exact(self, model: Any) -> bool:
        """Whether it uses this model's likelihood."""
        return False

    @abstractmethod
    def infer(self, problem: cogfit.Problem, quantiles: "Quantiles") -> cogfit.Posterior:
        """One data set's posterior."""


class Quantiles:
    """The unit cube of the prior's quantiles, since the peers want a box.

    That is exact for priors that are independent element by element, and only a rescaling of a uniform one.
    """

    def __init__(self, problem: cogfit.Problem) -> None:
        self.priors = problem.model.priors
        self.size = self.priors.size
        self._ordered = np.sort(self.priors.sample_points(problem.rng, PRIOR_DRAWS), axis=0).T.copy()
        self._places = np.linspace(0, 1, PRIOR_DRAWS)

    def params(self, quantiles: Any) -> dict[str, np.ndarray]:
        """The parameters at places shaped (batch, size)."""
        pairs = zip(np.transpose(quantiles), self._ordered, strict=True)
        return self.priors.from_points(np.column_stack([np.interp(it, self._places, row) for it, row in pairs]))

    def single(self, quantiles: Any) -> dict[str, np.ndarray]:
        """The parameters at one place."""
        return {name: values[0] for name, values in self.params([quantiles]).items()}
