"""`Exact`: sampling the posterior of a model that has a likelihood."""

from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
from threadpoolctl import threadpool_limits

from cogfit.data.dataset import Data
from cogfit.diagnostics.diagnostic import Diagnostic
from cogfit.errors import CogfitError, listed, one_of, whole_number
from cogfit.inference import importance, particles, strata
from cogfit.inference.each import draws_each, fit_each
from cogfit.inference.gradient_free import Draws, Target
from cogfit.inference.pooling import across_people
from cogfit.inference.problem import Problem
from cogfit.inference.protocol import CHAINS, Posterior, Run
from cogfit.inference.result import Fit
from cogfit.model.base import BaseModel
from cogfit.model.compiled import Model

FEW_PARAMETERS = 16
"""With more, NUTS covers a single mode sooner than the ensemble does."""
SCOUTS = 256
SAMPLERS = {
    "importance": "adaptive importance sampling, from a mixture of t distributions that began at each mode",
    "ensemble": "Markov chain Monte Carlo with an ensemble of particles and blocked Metropolis-Hastings updates",
    "particles": "sequential Monte Carlo with tempering",
    "NUTS": "the No-U-Turn sampler (Hoffman & Gelman, 2014) in NumPyro",
    "enumeration": "enumerating every combination of the parameters' values",
}


@dataclass(frozen=True, kw_only=True)
class Exact:
    """The posterior under the model's own likelihood.

    Attributes:
        sampler: `"nuts"`; `"particles"` or `"importance"`, which need no gradient; or `"auto"`. That searches for the
            posterior's modes and takes importance sampling. If its weights are too uneven, by their effective sample
            size or Pareto k, an ensemble of Markov chains takes over, or NUTS past 16 parameters. Each combination of
            the values of discrete parameters is fitted in turn.
        draws: how many posterior draws to keep, over all chains. By default 4,000, or 1,000 past 100 people.
        particles: how many particles sequential Monte Carlo or the ensemble moves. By default some hundreds, and more
            with more parameters.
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
        settled = replace(self, draws=self.draws or draws_each(data))
        # The samplers' matrices are too small to gain from threads, which spin. A black box may need its own.
        with threadpool_limits(1 if isinstance(model, Model) else None):
            return fit_each(settled, model, data, run, settled._infer, likelihood=True)

    def describe(self, diagnostics: list[dict[str, Any]]) -> str:
        """Return sentences for a paper on the samplers that ran, given each data set's diagnostics."""
        used = Counter(name for found in diagnostics for name in found["Sampler"].split(",")[0].split(" and "))
        shares = {name: f" for {count} of {len(diagnostics)} participants" for name, count in used.items()}
        phrases = [SAMPLERS[name] + (shares[name] if count < len(diagnostics) else "") for name, count in used.items()]
        sentence = f"The posterior under the model's exact likelihood was found by {', and by '.join(phrases)}."
        if set(used) != {"enumeration"} and any(strata.COMBINATIONS in found for found in diagnostics):
            sentence += (
                " Each combination of the discrete parameters' values was fitted separately, and weighted by its "
                "prior probability and marginal likelihood."
            )
        return sentence

    @property
    def _count(self) -> int:
        return (self.draws or 0) // CHAINS * CHAINS

    def _infer(self, problem: Problem) -> Posterior:
        priors = problem.model.priors
        if self.sampler == "nuts":
            if (posterior := self._by_nuts(problem)) is None:
                cause = f"{listed(priors.discrete)} is discrete" if priors.discrete else "this has none"
                raise CogfitError(
                    f"NUTS needs a JAX likelihood with a useful gradient, and {cause}. Use Exact() with no sampler."
                )
            return posterior
        target = Target(priors, problem.at_points, problem.rng, self.particles, problem.report)
        try:
            if self.sampler == "particles":
                return self._resampled(problem, target.by_particles(self._count))
            return self._with_discrete(problem, target) if priors.discrete else self._in_turn(problem, target)
        except particles.Impossible:
            raise problem.impossible(priors.sample(problem.rng, 64)) from None

    def _with_discrete(self, problem: Problem, target: Target) -> Posterior:
        cache = problem.model.compiled
        if "strata" not in cache:
            cache["strata"] = strata.members_in(target.priors)
        # Pooled people's posterior is widened as a whole, and the discrete parameters' with it.
        if cache["strata"] is None or problem.dataset.people > 1:
            return self._resampled(problem, target.by_ensemble(None, self._count))
        return strata.posterior(problem, cache["strata"], self._count, self.particles)

    def _in_turn(self, problem: Problem, target: Target) -> Posterior:
        """The first sampler that covers the posterior. The choice rests on this person's data alone."""
        size, survey, failed = target.priors.size, None, []
        if self.sampler == "importance" or size <= importance.MOST_SEARCHED:
            with suppress(particles.Impossible):
                survey = target.survey()
            if survey and (found := target.by_importance(survey, self._count)):
                return self._resampled(problem, found)
            failed.append("importance sampling")
        several_modes = survey is not None and len(survey.modes or ()) > 1
        if self.sampler == "auto" and size > FEW_PARAMETERS and not several_modes:
            posterior = self._by_nuts(problem)
            if posterior and not posterior.warnings:
                return posterior
            failed += ["NUTS"] if posterior else []
        posterior = self._resampled(problem, target.by_ensemble(survey, self._count))
        sampler = f"ensemble, as {' and '.join(failed)} did not cover the posterior" if failed else "ensemble"
        return replace(posterior, diagnostics=posterior.diagnostics | {"Sampler": sampler})

    def _resampled(self, problem: Problem, found: Draws) -> Posterior:
        points = found.weighted.points[particles.resample(problem.rng, found.weighted.log_weights, self._count)]
        return Posterior(
            problem.model.priors.from_points(across_people(problem, points)),
            warnings=found.warnings,
            diagnostics=found.diagnostics,
            log_evidence=found.weighted.log_evidence,
        )

    def _by_nuts(self, problem: Problem) -> Posterior | None:
        """None if the likelihood has no useful gradient."""
        from cogfit.inference.nuts import Nuts, convergence  # Slow to import, and most fits do not need it.

        model = problem.model
        if not isinstance(model, Model) or model.priors.discrete or not Nuts.of(model).has_gradient(problem):
            return None
        found = Nuts.of(model).sample(problem, self._count // CHAINS)
        warnings, diagnostics = convergence(found["point"], found["diverging"], "Exact(sampler='particles')")
        stats = {name: values.reshape(-1, *values.shape[2:]) for name, values in found.items()}
        points = stats.pop("point")
        if not warnings and _missed_a_mode(problem, points):
            warnings.append(Diagnostic("missed_mode"))
        draws = model.priors.from_points(across_people(problem, points))
        return Posterior(draws, CHAINS, warnings=warnings, diagnostics=diagnostics, sample_stats=stats)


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
