"""scikit-optimize's `gp_minimize` as a cogfit fitting method: Algorithms 1 and 2 as a user would write them."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import skopt
from scipy import special

import cogfit
from baselines.peer import Peer, Quantiles

CANDIDATES, DRAWS = 20_000, 2000


@dataclass(frozen=True)
class GpMinimize(Peer):
    """Minimise minus the log likelihood (Algorithm 1) or the discrepancy (Algorithm 2), on default settings.

    It gives no posterior, so draws from the prior are weighted by its GP, as Kangasrääsiö and Kaski (2017) describe.
    """

    budget: int = 200
    objective: Literal["likelihood", "discrepancy", "auto"] = "auto"

    def exact(self, model: Any) -> bool:
        """See `Peer`."""
        return self.objective == "likelihood" or (self.objective == "auto" and model.log_likelihood is not None)

    def infer(self, problem: cogfit.Problem, quantiles: Quantiles) -> cogfit.Posterior:
        """See `Peer`."""
        exact = self.exact(problem.model)
        losses: list[float] = []

        def loss(place: list[float]) -> float:
            params = quantiles.params([place])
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

        seed = int(problem.rng.integers(2**31))
        found = skopt.gp_minimize(loss, [(0.0, 1.0)] * quantiles.size, n_calls=self.budget, random_state=seed)
        process, places = found.models[-1], problem.rng.random((CANDIDATES, quantiles.size))
        mean, sd = process.predict(places, return_std=True)
        noise = (process.noise_ or 0.0) * np.var(losses)
        weights = special.softmax(
            -mean if exact else special.log_ndtr((mean.min() - mean) / np.sqrt(sd**2 + noise + 1e-12))
        )
        draws = quantiles.params(problem.rng.choice(places, DRAWS, p=weights))
        return cogfit.Posterior(draws, estimate=quantiles.single(places[mean.argmin()]))
