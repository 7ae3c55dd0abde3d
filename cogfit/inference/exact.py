"""`Exact`: sampling the posterior of a model that has a likelihood."""

from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from threadpoolctl import threadpool_limits

from cogfit.data.dataset import Data
from cogfit.diagnostics.diagnostic import Diagnostic
from cogfit.errors import CogfitError, one_of, whole_number
from cogfit.inference import importance, particles
from cogfit.inference.each import draws_each, fit_each
from cogfit.inference.pooling import across_people
from cogfit.inference.problem import Problem
from cogfit.inference.proposal import Proposal
from cogfit.inference.protocol import CHAINS, Posterior, Run
from cogfit.inference.result import Fit
from cogfit.model.base import BaseModel
from cogfit.model.compiled import Model

FEW_PARAMETERS = 8
"""With more, NUTS covers a single mode better than particles do."""
FEWEST_EFFECTIVE = 800
SCOUTS = 256


@dataclass(frozen=True, kw_only=True)
class Exact:
    """The posterior under the model's own likelihood.

    Attributes:
        sampler: `"nuts"`; `"particles"` or `"importance"`, which need no gradient; or `"auto"`. That searches for the
            posterior's modes and takes importance sampling. If its weights are too uneven, by their effective sample
            size or Pareto k, then NUTS or sequential Monte Carlo takes over.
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
        settled = replace(self, draws=self.draws or draws_each(data))
        # The samplers' matrices are too small to gain from threads, which spin. A black box may need its own.
        with threadpool_limits(1 if isinstance(model, Model) else None):
            return fit_each(settled, model, data, run, settled._infer, likelihood=True)

    @property
    def _count(self) -> int:
        return (self.draws or 0) // CHAINS * CHAINS

    def _infer(self, problem: Problem) -> Posterior:
        if self.sampler == "particles":
            return self._by_particles(problem)
        if self.sampler == "nuts":
            if (posterior := self._by_nuts(problem)) is None:
                raise CogfitError(
                    "NUTS needs a JAX likelihood with a useful gradient, and this has none. Use "
                    "Exact(sampler='particles')."
                )
            return posterior
        return self._in_turn(problem)

    def _in_turn(self, problem: Problem) -> Posterior:
        """The first sampler that covers the posterior. The choice rests on this person's data alone."""
        priors, found, failed = problem.model.priors, None, []
        if self.sampler == "importance" or priors.size <= importance.MOST_SEARCHED:
            wanted = max(self._count / 2, FEWEST_EFFECTIVE)
            with suppress(particles.Impossible):
                found = importance.sample(priors, problem.at_points, problem.rng, wanted)
            if found and importance.is_sound(found, wanted):
                return self._resampled(problem, found)
            failed.append("importance sampling")
        several_modes = found is not None and len(found.modes or ()) > 1
        if self.sampler == "auto" and priors.size > FEW_PARAMETERS and not several_modes:
            posterior = self._by_nuts(problem)
            if posterior and not posterior.warnings:
                return posterior
            failed += ["NUTS"] if posterior else []
        # Particles that started from the prior would lose a narrow mode.
        posterior = self._by_particles(problem, found.proposal if found and several_modes else None)
        sampler = f"particles, as {' and '.join(failed)} did not cover the posterior" if failed else "particles"
        warnings = [*posterior.warnings, *_unfinished_search(found)]
        return replace(posterior, diagnostics=posterior.diagnostics | {"Sampler": sampler}, warnings=warnings)

    def _resampled(self, problem: Problem, found: importance.Weighted) -> Posterior:
        points = found.points[particles.resample(problem.rng, found.log_weights, self._count)]
        diagnostics = {
            "Sampler": "importance",
            "Effective draws": round(min(found.effective_size, self._count)),
            "Pareto k": round(max(found.pareto_k, -9.0), 2),
            "Largest weight": f"{np.exp(found.log_weights.max() - found.log_evidence) / len(found.points):.2%}",
        }
        return Posterior(
            problem.model.priors.from_points(across_people(problem, points)),
            warnings=_unfinished_search(found),
            diagnostics=diagnostics,
            log_evidence=found.log_evidence,
        )

    def _by_nuts(self, problem: Problem) -> Posterior | None:
        """None if the likelihood has no useful gradient."""
        from cogfit.inference.nuts import Nuts, convergence  # Slow to import, and most fits do not need it.

        model = problem.model
        if not isinstance(model, Model) or not Nuts.of(model).has_gradient(problem):
            return None
        found = Nuts.of(model).sample(problem, self._count // CHAINS)
        warnings, diagnostics = convergence(found["point"], found["diverging"], "Exact(sampler='particles')")
        stats = {name: values.reshape(-1, *values.shape[2:]) for name, values in found.items()}
        points = stats.pop("point")
        if not warnings and _missed_a_mode(problem, points):
            warnings.append(Diagnostic("missed_mode"))
        draws = model.priors.from_points(across_people(problem, points))
        return Posterior(draws, CHAINS, warnings=warnings, diagnostics=diagnostics, sample_stats=stats)

    def _by_particles(self, problem: Problem, start: Proposal | None = None) -> Posterior:
        priors = problem.model.priors

        def log_ratio(points: np.ndarray) -> np.ndarray:
            """The log of the posterior's density over the start's."""
            shift = priors.log_density(points) - start.log_density(points) if start else 0.0
            return problem.at_points(points) + shift

        count = self.particles or max(256, 96 * priors.size)
        try:
            sample = particles.sample(start or priors, log_ratio, problem.rng, count, self._count, problem.report)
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


def _unfinished_search(found: importance.Weighted | None) -> list[Diagnostic]:
    if found is None or found.modes is None or found.modes.complete:
        return []
    return [Diagnostic("many_modes", count=len(found.modes))]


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
