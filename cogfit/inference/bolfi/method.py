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
from cogfit.inference.exporting import SURROGATE
from cogfit.inference.pooling import across_people
from cogfit.inference.problem import Problem
from cogfit.inference.protocol import Posterior, Run
from cogfit.inference.result import Fit
from cogfit.model.base import BaseModel

MOST_BUDGET = 2000
MOST_PARAMETERS = 20
CALLS_A_PARAMETER = 25
DRAWS = 4000
BATCHES, FURTHER_BATCHES = 6, 2
"""Those within the budget, and those in each further budget that is drawn from `up_to`."""
MENDED_BY_MORE = {"widened", "sparse_simulations"}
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
        up_to: a larger budget, which is drawn on only while the posterior fails its calibration test, or while too
            few simulations lie near it. With none, such a posterior is widened at once.
    """

    budget: int = 200
    surrogate: Literal["summaries", "discrepancy", "likelihood"] = "summaries"
    up_to: int | None = None

    def __post_init__(self) -> None:
        whole_number("Bolfi's budget (use SmcAbc for a larger one)", self.budget, 20, MOST_BUDGET)
        one_of("surrogate", self.surrogate, SURROGATES)
        if self.up_to is not None:
            whole_number("Bolfi's up_to", self.up_to, self.budget, MOST_BUDGET)
            if self.surrogate != "summaries":
                raise CogfitError('up_to needs surrogate="summaries", the only one that tests its own calibration.')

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
        priors, budget = problem.model.priors, problem.budget or self.budget
        surrogate = SURROGATES[self.surrogate](problem)
        search = _Search(problem, surrogate, min(budget, max(budget // 5, 2 * priors.size + 6)))
        search.spend(budget - len(search.points), BATCHES)
        draws = search.posterior()
        warnings, spare = surrogate.warnings(draws), (self.up_to or self.budget) - self.budget
        while spare and any(warning.code in MENDED_BY_MORE for warning in warnings):
            more = min(spare, self.budget)
            problem.budget, spare = len(search.points) + more, spare - more
            search.spend(more, FURTHER_BATCHES)
            draws = search.posterior()
            warnings = surrogate.warnings(draws)
        best = surrogate.estimate(np.vstack([search.points, draws]))
        if self.budget < CALLS_A_PARAMETER * priors.size:
            warnings.append(Diagnostic("small_budget", budget=self.budget, needed=CALLS_A_PARAMETER * priors.size))
        diagnostics: dict[str, Any] = {"Surrogate": self.surrogate, "Points in the surrogate": int(search.usable.sum())}
        stats = {}
        if isinstance(surrogate, SummariesSurrogate):
            # Pooled people's draws are stretched, and so no longer follow the surrogate.
            if problem.dataset.people == 1 or problem.dataset.entries:
                stats[SURROGATE] = surrogate.log_likelihood(draws)
            diagnostics |= surrogate.calibration.diagnostics | {"Variance inflation": round(surrogate.temperature, 2)}
            draws = surrogate.across_people(draws)
        return Posterior(
            priors.from_points(across_people(problem, draws) if self.surrogate == "likelihood" else draws),
            estimate=None
            if best is None
            else {name: value[0] for name, value in priors.from_points(best[None]).items()},
            warnings=warnings,
            diagnostics=diagnostics,
            sample_stats=stats,
            history=search.history,
        )


class _Search:
    """One data set's evaluations so far, and the latest draws from its surrogate's posterior."""

    def __init__(self, problem: Problem, surrogate: Surrogate, first: int) -> None:
        """It starts with `first` points that are spread over the prior."""
        self._problem, self._priors, self._surrogate = problem, problem.model.priors, surrogate
        self.points = spread_over(self._priors, first, problem.rng)
        self._values = surrogate.evaluate(self.points)
        self._from_prior = self._draws = self._priors.pilot_points()[:500]
        self._spent: list[float] = []
        self._widths: list[float] = []

    @property
    def usable(self) -> np.ndarray:
        """Which evaluations succeeded."""
        return ~np.isnan(self._values[:, 0])

    @property
    def history(self) -> dict[str, list[float]]:
        """The record of each batch, for a report."""
        return {
            "Points evaluated": self._spent,
            "Width of the region searched, as a share of the prior's": self._widths,
        }

    def spend(self, count: int, batches: int) -> None:
        """Evaluate `count` more points, with each batch drawn from the tempered posterior so far."""
        problem, total = self._problem, len(self.points) + count
        for size in filter(None, map(len, np.array_split(range(count), batches))):
            draws = self._learned(
                partial(self._surrogate.acquisition, temperature=TEMPERATURE), 400, max(400, 2 * size)
            )
            self._spent.append(float(len(self.points)))
            self._widths.append(float(np.exp(np.log(draws.std(axis=0) / self._from_prior.std(axis=0) + 1e-300).mean())))
            batch = np.resize(problem.rng.permutation(np.unique(draws, axis=0)), (size, self._priors.size))
            self._values = np.vstack([self._values, self._surrogate.evaluate(batch)])
            self.points = np.vstack([self.points, batch])
            problem.report(len(self.points) / total)

    def posterior(self) -> np.ndarray:
        """Return draws from the posterior that all the evaluations give."""
        return self._learned(self._surrogate.log_likelihood, 1000, DRAWS)

    def _learned(self, log_likelihood: particles.LogLikelihood, count: int, draws: int) -> np.ndarray:
        points, values = self.points[self.usable], self._values[self.usable]
        # These matrices are too small to gain from threads, which fight with JAX's and the workers'.
        with threadpool_limits(1):
            self._surrogate.update(points, values, np.vstack([self._from_prior, self._draws]))
            self._draws = sample_surrogate(
                self._priors, log_likelihood, self._draws, points, self._problem.rng, count, draws
            )
        return self._draws
