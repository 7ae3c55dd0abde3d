"""`Exact`: sampling the posterior of a model that has a likelihood."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from arviz_stats.base import array_stats

from cogfit.data.dataset import Data
from cogfit.errors import CogfitError, whole_number
from cogfit.inference import particles
from cogfit.inference.each import fit_each
from cogfit.inference.nuts import Nuts
from cogfit.inference.pooling import across_people
from cogfit.inference.problem import Problem
from cogfit.inference.protocol import Posterior, Run
from cogfit.inference.result import Fit
from cogfit.model.base import BaseModel
from cogfit.model.compiled import Model

CHAINS = 4
SCOUTS = 256
HIGHEST_R_HAT = 1.01
FEWEST_EFFECTIVE = 400


@dataclass(frozen=True, kw_only=True)
class Exact:
    """The posterior under the model's own likelihood.

    Attributes:
        sampler: `"nuts"`; `"particles"`, which needs no gradient; or `"auto"`, which takes NUTS if the
            likelihood has a useful gradient and the chains then cover the posterior, and particles otherwise.
        draws: how many posterior draws to keep, over all chains.
        particles: how many particles the gradient-free sampler moves. By default 96 a parameter, and at
            least 256.
    """

    sampler: Literal["auto", "nuts", "particles"] = "auto"
    draws: int = 4000
    particles: int | None = None

    def __post_init__(self) -> None:
        if self.sampler not in ("auto", "nuts", "particles"):
            raise CogfitError(f"sampler must be 'auto', 'nuts' or 'particles', not {self.sampler!r}.")
        whole_number("draws", self.draws, 100, 1_000_000)
        if self.particles is not None:
            whole_number("particles", self.particles, 64, 100_000)

    def fit(self, model: BaseModel, data: Data, run: Run) -> Fit:
        """See `FittingMethod`."""
        return fit_each(self, model, data, run, self._infer, likelihood=True)

    def _infer(self, problem: Problem) -> Posterior:
        model = problem.model
        if self.sampler != "particles" and isinstance(model, Model):
            if "nuts" not in model.compiled:
                model.compiled["nuts"] = Nuts(model)
            if model.compiled["nuts"].has_gradient(problem):
                posterior, sound = self._by_nuts(problem, model.compiled["nuts"])
                if self.sampler == "nuts" or sound:
                    return posterior
                posterior = self._by_particles(problem)
                return replace(
                    posterior,
                    diagnostics=posterior.diagnostics | {"Sampler": "particles, as NUTS did not cover the posterior"},
                )
        if self.sampler == "nuts":
            raise CogfitError(
                "NUTS needs a JAX likelihood with a useful gradient, and this has none. Use Exact(sampler='particles')."
            )
        return self._by_particles(problem)

    def _by_nuts(self, problem: Problem, nuts: Nuts) -> tuple[Posterior, bool]:
        points, stats = nuts.sample(problem, CHAINS, self.draws // CHAINS)
        by_chain = points.T.reshape(points.shape[1], CHAINS, -1)
        r_hat, effective = float(np.max(array_stats.rhat(by_chain))), float(np.min(array_stats.ess(by_chain)))
        diverged, warnings = int(stats["diverging"].sum()), []
        if not r_hat <= HIGHEST_R_HAT:
            warnings.append(
                f"The chains disagree (R-hat {r_hat:.3f}), so the sampler has not converged. Try more draws, or "
                "Exact(sampler='particles')."
            )
        if effective < min(FEWEST_EFFECTIVE, len(points) / 10):
            warnings.append(
                f"The draws are worth only {effective:.0f} independent ones, so the intervals' ends are "
                "imprecise. Ask for more draws."
            )
        if diverged:
            warnings.append(
                f"{diverged} of the sampler's steps diverged, so it may have missed part of the posterior. Try "
                "Exact(sampler='particles')."
            )
        diagnostics = {
            "Sampler": "NUTS",
            "Highest R-hat": round(r_hat, 3),
            "Effective draws": round(effective),
            "Divergences": diverged,
        }
        sound = not warnings and (self.sampler == "nuts" or not _missed_a_mode(problem, points))
        draws = problem.model.priors.from_points(across_people(problem, points))
        return Posterior(draws, CHAINS, warnings=warnings, diagnostics=diagnostics, sample_stats=stats), sound

    def _by_particles(self, problem: Problem) -> Posterior:
        priors = problem.model.priors
        try:
            sample = particles.sample(
                priors,
                lambda points: problem.log_likelihood(priors.from_points(points)),
                problem.rng,
                self.particles or max(256, 96 * priors.size),
                self.draws // CHAINS * CHAINS,
                problem.report,
            )
        except particles.Impossible:
            raise problem.impossible(priors.sample(problem.rng, 64)) from None
        distinct, warnings = len(np.unique(sample.points[:, 0])), []
        if sample.acceptance < 0.02 or len(sample.powers) >= particles.MOST_STAGES:
            warnings.append(
                "The particles hardly moved, so they may not cover the posterior. Raise particles=, and compare "
                "two seeds."
            )
        diagnostics = {
            "Sampler": "particles",
            "Stages": len(sample.powers),
            "Moves accepted": round(sample.acceptance, 2),
            "Distinct draws": distinct,
        }
        return Posterior(
            priors.from_points(across_people(problem, sample.points)), warnings=warnings, diagnostics=diagnostics
        )


def _missed_a_mode(problem: Problem, chains: np.ndarray) -> bool:
    """Whether a few particles find good parameters where no chain went. Chains in one mode look converged."""
    priors = problem.model.priors

    def log_likelihood(points: np.ndarray) -> np.ndarray:
        return problem.log_likelihood(priors.from_points(points))

    scouts = particles.sample(priors, log_likelihood, problem.rng, SCOUTS, SCOUTS).points
    found, known = (
        log_likelihood(it) + priors.log_density(it) for it in (scouts, chains[:: -(-len(chains) // SCOUTS)])
    )
    elsewhere = ((scouts < chains.min(axis=0)) | (scouts > chains.max(axis=0))).any(axis=1)
    # Particles that are far below the chains in density have only failed to arrive.
    return bool((elsewhere & (found > known.min() - 5)).mean() > 0.03 + 20 * priors.size / len(chains))
