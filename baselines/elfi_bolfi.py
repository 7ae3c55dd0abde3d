"""ELFI's BOLFI as a cogfit fitting method."""

from dataclasses import dataclass
from typing import Any

import elfi
import numpy as np
from scipy import stats

import cogfit

PRIOR_DRAWS = 100_000


@dataclass(frozen=True)
class ElfiBolfi:
    """BOLFI with the settings of ELFI's tutorial: a GP of the log discrepancy, sampled by ELFI's NUTS.

    ELFI needs SciPy priors with bounds, so it works on each parameter's prior quantile. That is exact for
    priors that are independent element by element.
    """

    budget: int = 200
    draws: int = 2000

    def fit(self, model: Any, data: cogfit.Data, run: cogfit.Run) -> cogfit.Fit:
        """See `cogfit.FittingMethod`."""
        return cogfit.fit_each(self, model, data, run, self._infer, budget=self.budget)

    def _infer(self, problem: cogfit.Problem) -> cogfit.Posterior:
        priors, observed = problem.model.priors, problem.summaries.observed
        ordered = np.sort(priors.sample_points(problem.rng, PRIOR_DRAWS), axis=0)
        names = [f"quantile_{index:03}" for index in range(priors.size)]

        def natural(quantiles: np.ndarray) -> dict[str, np.ndarray]:
            places = np.linspace(0, 1, PRIOR_DRAWS)
            return priors.from_points(
                np.column_stack([np.interp(q, places, o) for q, o in zip(quantiles.T, ordered.T, strict=True)])
            )

        def simulate(*quantiles: np.ndarray, batch_size: int = 1, random_state: Any = None) -> np.ndarray:
            return problem.simulate(natural(np.column_stack(quantiles)))

        def log_discrepancy(simulated: np.ndarray, observed: Any) -> np.ndarray:
            if np.isnan(simulated).any():
                raise cogfit.SimulationError(
                    f"ELFI cannot go on after a failure: {problem.simulator.failures.found[-1]}."
                )
            return np.log(problem.discrepancy(simulated, np.ones(simulated.shape[1])) + 1e-12)

        graph = elfi.ElfiModel()
        parents = [elfi.Prior(stats.uniform, 0, 1, model=graph, name=name) for name in names]
        simulator = elfi.Simulator(simulate, *parents, observed=observed[None], model=graph, name="summaries")
        target = elfi.Discrepancy(log_discrepancy, simulator, model=graph, name="log_discrepancy")
        bolfi = elfi.BOLFI(
            target,
            batch_size=1,
            initial_evidence=min(20, self.budget // 2),
            update_interval=10,
            bounds=dict.fromkeys(names, (0, 1)),
            acq_noise_var=0.01,
            seed=int(problem.rng.integers(2**31)),
        )
        bolfi.fit(n_evidence=problem.budget, bar=False)
        chains = 4
        # ELFI counts the warm-up, which is half, among a chain's draws.
        sample = bolfi.sample(2 * self.draws // chains, n_chains=chains)
        best = natural(np.array([[np.ravel(bolfi.extract_result().x_min[name])[0] for name in names]]))
        draws = natural(np.column_stack([sample.samples[name] for name in names]))
        return cogfit.Posterior(draws, chains, {name: value[0] for name, value in best.items()})
