"""Sampling a posterior from values of its likelihood alone, by the cheapest means that covers it."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from cogfit.diagnostics.diagnostic import Diagnostic
from cogfit.inference import ensemble, importance, particles
from cogfit.inference.particles import LogLikelihood
from cogfit.inference.proposal import Proposal
from cogfit.model.priors import Priors
from cogfit.progress import Report

FEWEST_EFFECTIVE = 800
FEWEST_TO_START = 100
"""With a lower effective sample size, weighted draws are too poor a start for the ensemble."""
STUCK = 0.5
"""The rank correlation of the ensemble with its starts, past which it is not trusted."""


@dataclass(frozen=True)
class Draws:
    """Weighted draws of the unconstrained parameters, with what the fit says about the sampler."""

    weighted: importance.Weighted
    diagnostics: dict[str, Any] = field(default_factory=dict)
    warnings: list[Diagnostic] = field(default_factory=list)


@dataclass(frozen=True)
class Target:
    """A posterior to sample.

    Attributes:
        particle_count: how many the samplers move, if the user has said.
    """

    priors: Priors
    log_likelihood: LogLikelihood
    rng: np.random.Generator
    particle_count: int | None = None
    report: Report = lambda share: None

    def survey(self) -> importance.Survey:
        """Return the modes, a proposal, and a first estimate of the evidence. Raises `Impossible` if none is found."""
        return importance.survey(self.priors, self.log_likelihood, self.rng)

    def by_importance(self, survey: importance.Survey, draws: int, share: float = 1.0) -> Draws | None:
        """Return this `share` of what `draws` draws need, or None if the survey's proposal does not cover it."""
        wanted = share * max(draws / 2, FEWEST_EFFECTIVE)
        found = importance.extended(survey, self.priors, self.log_likelihood, self.rng, wanted)
        if not importance.is_sound(found):
            return None
        diagnostics = {
            "Sampler": "importance",
            "Effective draws": round(min(found.effective_size, draws)),
            "Pareto k": round(max(found.pareto_k, -9.0), 2),
            "Largest weight": f"{np.exp(found.log_weights.max() - found.log_evidence) / len(found.points):.2%}",
        }
        return Draws(found, diagnostics, _unfinished_search(survey))

    def by_ensemble(self, survey: importance.Survey | None, draws: int, share: float = 1.0) -> Draws:
        """Return the same by Markov chains, which start from the survey's draws or from sequential Monte Carlo's."""
        count = self.particle_count or max(512, 50 * self.priors.size)
        if survey and survey.pooled.effective_size >= FEWEST_TO_START:
            starts = survey.pooled.points[particles.resample(self.rng, survey.pooled.log_weights, count)]
        else:
            starts = self._tempered(survey, count, count).points
        wanted = int(share * max(draws / 4, FEWEST_EFFECTIVE))
        found = ensemble.sample(self.priors, self.log_likelihood, self.rng, starts, wanted, survey, self.report)
        warnings = _unfinished_search(survey)
        if found.memory > STUCK:
            warnings.append(Diagnostic("particles_stuck", acceptance=found.acceptance, stages=found.rounds))
        diagnostics = {
            "Sampler": "ensemble",
            "Effective draws": round(min(found.effective_size, draws)),
            "Rounds": found.rounds,
            "Moves accepted": round(found.acceptance, 2),
        }
        return self._equally_weighted(found.points, diagnostics, warnings, survey.proposal if survey else None)

    def by_particles(self, draws: int) -> Draws:
        """Return draws by sequential Monte Carlo from the prior."""
        found = self._tempered(None, self.particle_count or max(256, 96 * self.priors.size), draws)
        stages, warnings = len(found.inverse_temperatures), []
        if found.acceptance < 0.02 or stages >= particles.MOST_STAGES:
            warnings.append(Diagnostic("particles_stuck", acceptance=found.acceptance, stages=stages))
        diagnostics = {"Sampler": "particles", "Stages": stages, "Moves accepted": round(found.acceptance, 2)}
        return self._equally_weighted(found.points, diagnostics, warnings)

    def _tempered(self, survey: importance.Survey | None, count: int, draws: int) -> particles.Sample:
        if survey is None or survey.modes is None or len(survey.modes) == 1:
            return particles.sample(self.priors, self.log_likelihood, self.rng, count, draws, self.report)
        start = survey.proposal

        def log_ratio(points: np.ndarray) -> np.ndarray:
            return self.log_likelihood(points) + self.priors.log_density(points) - start.log_density(points)

        # Particles that started from the prior would lose a narrow mode.
        return particles.sample(start, log_ratio, self.rng, count, draws, self.report)

    def _equally_weighted(
        self, points: np.ndarray, diagnostics: dict[str, Any], warnings: list[Diagnostic], known: Proposal | None = None
    ) -> Draws:
        evidence = importance.bridged_evidence(self.priors, self.log_likelihood, self.rng, points, known)
        distinct = {"Distinct draws": len(np.unique(points.sum(axis=1)))}
        return Draws(importance.Weighted(points, np.full(len(points), evidence)), diagnostics | distinct, warnings)


def _unfinished_search(survey: importance.Survey | None) -> list[Diagnostic]:
    if survey is None or survey.modes is None or survey.modes.complete:
        return []
    return [Diagnostic("many_modes", count=len(survey.modes))]
