"""sbi's neural posterior estimation as a cogfit fitting method."""

from dataclasses import dataclass
from unittest.mock import Mock

import numpy as np
import torch
from sbi.inference import NPE
from sbi.utils import BoxUniform

import cogfit
from baselines.peer import Peer, Quantiles


@dataclass(frozen=True)
class SbiNpe(Peer):
    """One round of `NPE` on the model's summaries, on default settings, as in sbi's README."""

    budget: int = 10_000
    draws: int = 2000

    def infer(self, problem: cogfit.Problem, quantiles: Quantiles) -> cogfit.Posterior:
        """See `Peer`. sbi itself leaves out the simulations that failed."""
        with torch.random.fork_rng():
            torch.manual_seed(int(problem.rng.integers(2**31)))
            prior = BoxUniform(torch.zeros(quantiles.size), torch.ones(quantiles.size))
            places = prior.sample((self.budget,))
            simulated = _tensor(problem.simulate(quantiles.params(places.numpy())))
            # The default tracker would leave a folder of logs in the working directory.
            inference = NPE(prior, tracker=Mock(), show_progress_bars=False)
            inference.append_simulations(places, simulated).train()
            observed = _tensor(problem.summaries.observed)
            draws = inference.build_posterior().sample((self.draws,), x=observed, show_progress_bars=False)
        return cogfit.Posterior(quantiles.params(draws.numpy()))


def _tensor(values: np.ndarray) -> torch.Tensor:
    return torch.tensor(values, dtype=torch.float32)
