"""scikit-optimize's `gp_minimize` as a cogfit fitting method: Algorithms 1 and 2 as a user would write them."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import skopt
from scipy import special

import cogfit

PRIOR_DRAWS = 100_000
DRAWS = 2000


@dataclass(frozen=True)
class GpMinimize:
    """Minimise minus the log likelihood (Algorithm 1) or the discrepancy (Algorithm 2), on default settings.

    It searches each parameter's prior quantile. scikit-optimize gives no posterior, so draws from the prior
    are weighted by its fitted GP, as Kangasrääsiö and Kaski (2017) describe.
    """

    budget: int = 200
    objective: Literal["likelihood", "discrepancy", "auto"] = "auto"

    def fit(self, model: Any, data: cogfit.Data, run: cogfit.Run) -> cogfit.Fit:
        """See `cogfit.FittingMethod`."""
        exact = self.objective == "likelihood" or (self.objective == "auto" and model.log_likelihood is not None)
        return cogfit.fit_each(
            self,
            model,
            data,
            run,
            lambda problem: self._infer(problem, exact),
            budget=None if exact else self.budget,
            likelihood=exact,
        )

    def _infer(self, problem: cogfit.Problem, exact: bool) -> cogfit.Posterior:
        priors = problem.model.priors
        points = priors.sample_points(problem.rng, PRIOR_DRAWS)
        ordered, quantiles = (np.sort(points, axis=0), points.argsort(axis=0).argsort(axis=0) / (PRIOR_DRAWS - 1))
        losses: list[float] = []

        def loss(place: list[float]) -> float:
            rows = np.round(np.array(place) * (PRIOR_DRAWS - 1)).astype(int)
            params = priors.from_points(ordered[rows, np.arange(priors.size)][None])
            if exact:
                value = -problem.log_likelihood(params)[0]
            else:
                simulated = problem.simulate(params)
                value = (
                    np.nan
                    if np.isnan(simulated).any()
                    else problem.discrepancy(simulated, np.ones(simulated.shape[1]))[0]
                )
            # gp_minimize takes only finite values, so a failure counts as the worst result so far.
            losses.append(float(value) if np.isfinite(value) else max(losses, default=1e6))
            return losses[-1]

        found = skopt.gp_minimize(
            loss,
            [(0.0, 1.0)] * priors.size,
            n_calls=problem.budget or self.budget,
            random_state=int(problem.rng.integers(2**31)),
        )
        process = found.models[-1]
        mean, sd = np.hstack([process.predict(part, return_std=True) for part in np.array_split(quantiles, 20)])
        noise = (process.noise_ or 0.0) * np.var(losses)
        weights = special.softmax(
            -mean if exact else special.log_ndtr((mean.min() - mean) / np.sqrt(sd**2 + noise + 1e-12))
        )
        best = priors.from_points(points[[mean.argmin()]])
        draws = priors.from_points(points[problem.rng.choice(PRIOR_DRAWS, DRAWS, p=weights)])
        return cogfit.Posterior(draws, estimate={name: value[0] for name, value in best.items()})
