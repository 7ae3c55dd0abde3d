"""ELFI's BOLFI as a cogfit fitting method."""

from dataclasses import dataclass
from typing import Any

import elfi
import numpy as np
from scipy import stats

import cogfit
from baselines.peer import Peer, Quantiles


@dataclass(frozen=True)
class ElfiBolfi(Peer):
    """BOLFI with the settings of ELFI's tutorial: a GP of the log discrepancy, sampled by ELFI's NUTS."""

    budget: int = 200
    draws: int = 2000

    def infer(self, problem: cogfit.Problem, quantiles: Quantiles) -> cogfit.Posterior:
        """See `Peer`."""
        observed, names = problem.summaries.observed, [f"quantile_{index:03}" for index in range(quantiles.size)]

        def simulate(*places: np.ndarray, batch_size: int = 1, random_state: Any = None) -> np.ndarray:
            return problem.simulate(quantiles.params(np.column_stack(places)))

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
        bolfi.fit(n_evidence=self.budget, bar=False)
        chains = 4
        # ELFI counts the warm-up, which is half, among a chain's draws.
        sample = bolfi.sample(2 * self.draws // chains, n_chains=chains)
        best = quantiles.single([np.ravel(bolfi.extract_result().x_min[name])[0] for name in names])
        draws = quantiles.params(np.column_stack([sample.samples[name] for name in names]))
        return cogfit.Posterior(draws, chains, best)
