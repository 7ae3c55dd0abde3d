"""For a model with no likelihood: one for each person, learned by `Snl`.

Everyone has a network and a seed of their own, so their errors are independent and average out in the population.
"""

from dataclasses import replace

import numpy as np

from cogfit.diagnostics.diagnostic import Diagnostic
from cogfit.errors import CogfitError, listed
from cogfit.inference.group.hierarchy import Hierarchy
from cogfit.inference.problem import Problem
from cogfit.inference.protocol import Posterior
from cogfit.inference.snl.method import MOST_PARAMETERS, USUAL_BUDGET, Learned, Snl
from cogfit.progress import progress

OUTSIDE, STEEPNESS = -1e6, 100.0
"""Outside the region that was simulated the log likelihood is about this, and it rises toward the region."""
AT_THE_EDGE = 0.1
"""A fit warns if more of a person's draws are outside their region, or within one nat of leaving it."""


class Surrogates:
    """A `LogLikelihood`, once it has been learned."""

    def __init__(self, hierarchy: Hierarchy, budget: int | None) -> None:
        learn = "A Model, or a BlackBox with independent_trials=True, gets one from cogfit.learn_likelihood or --learn."
        if hierarchy.groupings:
            raise CogfitError(f"The effects of {listed(hierarchy.groupings)} need a likelihood of each trial. {learn}")
        if hierarchy.own.priors.size > MOST_PARAMETERS:
            raise CogfitError(f"Over {MOST_PARAMETERS} parameters a person need a likelihood of each trial. {learn}")
        self._method, self.budget = Snl(budget), budget or USUAL_BUDGET
        self._learned: list[Learned] = []

    def learn(self, problems: list[Problem], verbose: bool) -> None:
        """Simulate each person's trials, and learn their likelihood."""
        with progress("Learning each person's likelihood", verbose) as report:
            for problem in problems:
                problem.report = lambda share: report((len(self._learned) + min(share, 1)) / len(problems))
                self._learned.append(self._method.learn(problem))
                problem.report(0)

    def of_person(self, person: int, points: np.ndarray) -> np.ndarray:
        """Return one person's log likelihood at points shaped (batch, size). It is -inf where none was simulated."""
        return self._learned[person].surrogate.log_likelihood(points)

    def __call__(self, points: np.ndarray) -> np.ndarray:
        scores = np.empty(points.shape[:2])
        for person, (surrogate, *_) in enumerate(self._learned):
            own = points[:, person]
            scores[:, person] = surrogate.log_likelihood(own)
            if (outside := np.isneginf(scores[:, person])).any():
                scores[outside, person] = OUTSIDE + STEEPNESS * surrogate.region.mixture.log_density(own[outside])
        return scores

    def judged(self, person: int, posterior: Posterior, points: np.ndarray) -> Posterior:
        """Return a person's posterior with the record of their network, given its draws as points."""
        surrogate, calibration, history, warnings = self._learned[person]
        heights = surrogate.region.mixture.log_density(points.reshape(-1, points.shape[-1]))
        if (heights < surrogate.region.floor + 1).mean() > AT_THE_EDGE:
            warnings = [*warnings, Diagnostic("sparse_simulations")]
        diagnostics = posterior.diagnostics | {"Rounds": len(history["Simulations"]), **calibration.diagnostics}
        return replace(posterior, warnings=[*posterior.warnings, *warnings], diagnostics=diagnostics, history=history)
