"""`Exact`: sampling the posterior of a model that has a likelihood."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from cogfit.data.dataset import Data
from cogfit.diagnostics.diagnostic import Diagnostic
from cogfit.errors import CogfitError, one_of, whole_number
from cogfit.inference import importance, particles
from cogfit.inference.each import draws_each, fit_each
from cogfit.inference.nuts import CHAINS, Nuts, convergence
from cogfit.inference.pooling import across_people
from cogfit.inference.problem import Problem
from cogfit.inference.protocol import Posterior, Run
from cogfit.inference.result import Fit
from cogfit.model.base import BaseModel
from cogfit.model.compiled import Model

FEW_PEOPLE = 10
SCOUTS = 256


@dataclass(frozen=True, kw_only=True)
class Exact:
    """The posterior under the model's own likelihood.

    Attributes:
        sampler: `"nuts"`; `"particles"` or `"importance"`, which need no gradient; or `"auto"`. That takes importance
            sampling for more than ten people, and NUTS for fewer, if the likelihood has a useful gradient. Particles
            take over for anyone whose posterior these do not cover.
        draws: how many posterior draws to keep, over all chains. By default 4,000, or 1,000 past 100 people.
        particles: how many particles the gradient-free sampler moves. By default 96 a parameter, and at
            least 256.
    """

    sampler: Literal["auto", "nuts", "particles", "importance"] = "auto"
    draws: int | None = None
    particles: int | None = None

    def __post_init__(self) -> None:
        one_of("sampler", self.sampler, ("auto", "nuts", "particles", "importance"))
        if self.draws is not None:
            whole_number("draws", self.draws, 100, 1_000_000)
        if self.particles is not None:
            whole_number("particles", self.particles, 64, 100_000)

    def fit(self, model: BaseModel, data: Data, run: Run) -> Fit:
        """Return the `Fit` of each data set in `data`, as `FittingMethod` describes."""
        many = self.sampler == "auto" and len(data.datasets) > FEW_PEOPLE
        settled = replace(self, sampler="importance" if many else self.sampler, draws=self.draws or draws_each(data))
        return fit_each(settled, model, data, run, settled._infer, likelihood=True)

    @property
    def _count(self) -> int:
        return (self.draws or 0) // CHAINS * CHAINS

    def _infer(self, problem: Problem) -> Posterior:
        model = problem.model
        if self.sampler == "importance":
            return self._by_importance(problem) or self._instead(problem, "importance sampling")
        if self.sampler != "particles" and isinstance(model, Model) and Nuts.of(model).has_gradient(problem):
            posterior, sound = self._by_nuts(problem, Nuts.of(model))
            return posterior if self.sampler == "nuts" or sound else self._instead(problem, "NUTS")
        if self.sampler == "nuts":
            raise CogfitError(
                "NUTS needs a JAX likelihood with a useful gradient, and this has none. Use Exact(sampler='particles')."
            )
        return self._by_particles(problem)

    def _instead(self, problem: Problem, failed: str) -> Posterior:
        posterior = self._by_particles(problem)
        sampler = {"Sampler": f"particles, as {failed} did not cover the posterior"}
        return replace(posterior, diagnostics=posterior.diagnostics | sampler)

    def _by_importance(self, problem: Problem) -> Posterior | None:
        priors, worth = problem.model.priors, max(self._count / 2, 800)
        try:
            found = importance.sample(priors, problem.at_points, problem.rng, worth)
        except particles.Impossible:
            return None
        if found.worth < worth / 2:
            return None
        points = found.points[particles.resample(problem.rng, found.log_weights, self._count)]
        return Posterior(
            priors.from_points(across_people(problem, points)),
            diagnostics={"Sampler": "importance", "Effective draws": round(min(found.worth, self._count))},
            log_evidence=found.log_evidence,
        )

    def _by_nuts(self, problem: Problem, nuts: Nuts) -> tuple[Posterior, bool]:
        found = nuts.sample(problem, self._count // CHAINS)
        warnings, diagnostics = convergence(found["point"], found["diverging"], "Exact(sampler='particles')")
        stats = {name: values.reshape(-1, *values.shape[2:]) for name, values in found.items()}
        points = stats.pop("point")
        if not warnings and _missed_a_mode(problem, points):
            warnings.append(Diagnostic("missed_mode"))
        sound = not warnings
        draws = problem.model.priors.from_points(across_people(problem, points))
        return Posterior(draws, CHAINS, warnings=warnings, diagnostics=diagnostics, sample_stats=stats), sound

    def _by_particles(self, problem: Problem) -> Posterior:
        priors = problem.model.priors
        try:
            sample = particles.sample(
                priors,
                problem.at_points,
                problem.rng,
                self.particles or max(256, 96 * priors.size),
                self._count,
                problem.report,
            )
        except particles.Impossible:
            raise problem.impossible(priors.sample(problem.rng, 64)) from None
        distinct, warnings = len(np.unique(sample.points[:, 0])), []
        if sample.acceptance < 0.02 or len(sample.inverse_temperatures) >= particles.MOST_STAGES:
            warnings.append(
                Diagnostic("particles_stuck", acceptance=sample.acceptance, stages=len(sample.inverse_temperatures))
            )
        diagnostics = {
            "Sampler": "particles",
            "Stages": len(sample.inverse_temperatures),
            "Moves accepted": round(sample.acceptance, 2),
            "Distinct draws": distinct,
        }
        return Posterior(
            priors.from_points(across_people(problem, sample.points)), warnings=warnings, diagnostics=diagnostics
        )


def _missed_a_mode(problem: Problem, chains: np.ndarray) -> bool:
    """Whether a few particles find good parameters where no chain went. Chains in one mode look converged."""
    priors, log_likelihood = problem.model.priors, problem.at_points
    scouts = particles.sample(priors, log_likelihood, problem.rng, SCOUTS, SCOUTS).points
    found, known = (
        log_likelihood(it) + priors.log_density(it) for it in (scouts, chains[:: -(-len(chains) // SCOUTS)])
    )
    elsewhere = ((scouts < chains.min(axis=0)) | (scouts > chains.max(axis=0))).any(axis=1)
    # Particles that are far below the chains in density have only failed to arrive.
    return bool((elsewhere & (found > known.min() - 5)).mean() > 0.03 + 20 * priors.size / len(chains))
