"""`Bolfi`: fit a surrogate to a few simulations, and spend the next ones where it puts the posterior."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal, Protocol

import numpy as np
from threadpoolctl import threadpool_limits

from cogfit.data.dataset import Data
from cogfit.diagnostics.diagnostic import Diagnostic
from cogfit.errors import CogfitError, one_of, whole_number
from cogfit.inference import particles
from cogfit.inference.bolfi.geometry import sample_surrogate, spread_over
from cogfit.inference.bolfi.scalar import DiscrepancySurrogate, LikelihoodSurrogate
from cogfit.inference.bolfi.summaries import SummariesSurrogate
from cogfit.inference.each import fit_each
from cogfit.inference.pooling import across_people
from cogfit.inference.problem import Problem
from cogfit.inference.protocol import Posterior, Run
from cogfit.inference.result import Fit
from cogfit.model.base import BaseModel

MOST_BUDGET = 2000
MOST_PARAMETERS = 20
CALLS_A_PARAMETER = 25
DRAWS = 4000
BATCHES = 6
TEMPERATURE = 3.5
"""Batches come from a posterior tempered by this. Being nearly twice as wide, it fixes slopes better."""


class Surrogate(Protocol):
    """A cheap stand-in for the likelihood. A point is a vector of unconstrained parameters: see `Priors`."""

    def evaluate(self, points: np.ndarray) -> np.ndarray:
        """The costly step: a row of values for each point, NaN where it failed."""

    def update(self, points: np.ndarray, values: np.ndarray, candidates: np.ndarray) -> None:
        """Learn from every evaluation so far. `candidates` are points at which to look for the best fit."""

    def log_likelihood(self, points: np.ndarray) -> np.ndarray:
        """The stand-in."""

    def acquisition(self, points: np.ndarray, temperature: float) -> np.ndarray:
        """The acquisition function: a tempered log likelihood, from whose posterior the next batch is drawn."""

    def estimate(self, candidates: np.ndarray) -> np.ndarray | None:
        """The point estimate, if it is not the posterior mean."""

    def warnings(self, draws: np.ndarray) -> list[Diagnostic]:
        """Reasons to distrust these posterior draws."""


SURROGATES: dict[str, Callable[[Problem], Surrogate]] = {
    "summaries": SummariesSurrogate,
    "discrepancy": DiscrepancySurrogate,
    "likelihood": LikelihoodSurrogate,
}


@dataclass(frozen=True)
class Bolfi:
    """Bayesian optimisation for likelihood-free inference, for a simulator that can run only a few hundred times.

    Attributes:
        budget: simulated data sets for each participant; for the likelihood surrogate, evaluations.
        surrogate: `"summaries"`, a Gaussian process for each summary, which gives calibrated intervals;
            `"discrepancy"`, Algorithm 2 of Kangasrääsiö and Kaski (2017); or `"likelihood"`, their Algorithm 1.
    """

    budget: int = 200
    surrogate: Literal["summaries", "discrepancy", "likelihood"] = "summaries"

    def __post_init__(self) -> None:
        whole_number("Bolfi's budget (use SmcAbc for a larger one)", self.budget, 20, MOST_BUDGET)
        one_of("surrogate", self.surrogate, SURROGATES)

    def fit(self, model: BaseModel, data: Data, run: Run) -> Fit:
        """Return the `Fit` of each data set in `data`, as `FittingMethod` describes."""
        if model.priors.size > MOST_PARAMETERS:
            raise CogfitError(
                f"Bolfi fits at most {MOST_PARAMETERS} parameters, not {model.priors.size}. Fix some, or use "
                "Exact or SmcAbc."
            )
        if self.surrogate != "likelihood":
            return fit_each(self, model, data, run, self._infer, budget=self.budget)
        return fit_each(self, model, data, run, self._infer, likelihood=True, scores=False)

    def describe(self, diagnostics: list[dict[str, Any]]) -> str:
        """Return the method's part of a methods paragraph."""
        modelled = {
            "summaries": "each summary statistic, which gave a synthetic likelihood (Wood, 2010) whose calibration was "
            "tested on held-out simulations",
            "discrepancy": "the discrepancy (Kangasrääsiö and Kaski, 2017, Algorithm 2)",
            "likelihood": "the log likelihood (Kangasrääsiö and Kaski, 2017, Algorithm 1)",
        }
        return (
            "Posteriors were estimated by Bayesian optimisation for likelihood-free inference (Gutmann and Corander, "
            f"2016), with a Gaussian process for {modelled[self.surrogate]}."
        )

    def _infer(self, problem: Problem) -> Posterior:
        priors, rng, budget = problem.model.priors, problem.rng, problem.budget or self.budget
        surrogate = SURROGATES[self.surrogate](problem)
        first = min(budget, max(budget // 5, 2 * priors.size + 6))
        points = spread_over(priors, first, rng)
        values = surrogate.evaluate(points)
        from_prior = current = priors.sample_points(rng, 500)

        def learn(log_likelihood: particles.LogLikelihood, count: int, draws: int) -> np.ndarray:
            usable = ~np.isnan(values[:, 0])
            # These matrices are too small to gain from threads, which fight with JAX's and the workers'.
            with threadpool_limits(1):
                surrogate.update(points[usable], values[usable], np.vstack([from_prior, current]))
                return sample_surrogate(priors, log_likelihood, current, points[usable], rng, count, draws)

        spent, widths = [], []
        for size in filter(None, map(len, np.array_split(range(budget - first), BATCHES))):
            current = learn(partial(surrogate.acquisition, temperature=TEMPERATURE), 400, max(400, 2 * size))
            spent.append(float(len(points)))
            widths.append(float(np.exp(np.log(current.std(axis=0) / from_prior.std(axis=0) + 1e-300).mean())))
            batch = np.resize(rng.permutation(np.unique(current, axis=0)), (size, priors.size))
            points, values = np.vstack([points, batch]), np.vstack([values, surrogate.evaluate(batch)])
            problem.report(len(points) / budget)
        current = learn(surrogate.log_likelihood, 1000, DRAWS)
        warnings, best = surrogate.warnings(current), surrogate.estimate(np.vstack([points, current]))
        if self.budget < CALLS_A_PARAMETER * priors.size:
            warnings.append(Diagnostic("small_budget", budget=self.budget, needed=CALLS_A_PARAMETER * priors.size))
        usable = int((~np.isnan(values[:, 0])).sum())
        diagnostics: dict[str, Any] = {"Surrogate": self.surrogate, "Points in the surrogate": usable}
        if isinstance(surrogate, SummariesSurrogate):
            diagnostics |= surrogate.calibration.diagnostics | {"Variance inflation": round(surrogate.temperature, 2)}
        return Posterior(
            priors.from_points(across_people(problem, current) if self.surrogate == "likelihood" else current),
            estimate=None
            if best is None
            else {name: value[0] for name, value in priors.from_points(best[None]).items()},
            warnings=warnings,
            diagnostics=diagnostics,
            history={"Points evaluated": spent, "Width of the region searched, as a share of the prior's": widths},
        )
