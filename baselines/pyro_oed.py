"""Pyro's `contrib.oed` as a cogfit design method: one-step information gain by nested Monte Carlo."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyro
import pyro.distributions as dist
import torch
from pyro.contrib.oed.eig import nmc_eig

import cogfit

Tensors = dict[str, torch.Tensor]
Observation = Callable[[Tensors, Tensors], Any]
"""The model written again for PyTorch: from batches of parameters and designs to the one outcome's distribution."""

PARTICLES = 8192


def rasch(params: Tensors, design: Tensors) -> Any:
    """The built-in `rasch`."""
    return dist.Bernoulli(logits=params["ability"] - design["difficulty"])


def retention(params: Tensors, design: Tensors) -> Any:
    """The built-in `retention`."""
    return dist.Bernoulli(params["a"] * (design["lag"] + 1) ** -params["b"])


TWINS: dict[str, Observation] = {"rasch": rasch, "retention": retention}


@dataclass(frozen=True)
class PyroOed:
    """Picks the best of some random candidates by `nmc_eig`, with `outer` and `inner` samples.

    Between trials the posterior is a reweighted sample of the prior, which suits sessions of a few nats.
    """

    observation: Observation | None = None
    candidates: int = 50
    outer: int = 2500
    inner: int = 50

    def train(self, model: Any, trials: int, run: cogfit.Run) -> cogfit.Policy:
        """See `cogfit.DesignMethod`."""
        observation = self.observation or TWINS.get(model.name)
        numeric = all(isinstance(space, cogfit.Real | cogfit.Integer) for space in model.designs.values())
        if observation is None or len(model.outcomes) > 1 or not numeric or not model.independent_trials:
            raise cogfit.CogfitError(
                "Pyro needs a model with numeric designs, one outcome and no state, written again in PyTorch: "
                "PyroOed(observation)."
            )
        return PyroPolicy(model, trials, self, observation, run.seed)


class PyroPolicy(cogfit.Policy):
    """Its state is a seed and the particles' log weights."""

    def __init__(self, model: Any, trials: int, method: PyroOed, observation: Observation, seed: int) -> None:
        super().__init__(model, trials)
        self.method, self.observation = method, observation
        self.particles = _tensors(model.priors.sample(np.random.default_rng(seed), PARTICLES))
        self.fixed = _tensors(model.fixed)
        # The candidates are spread evenly through a large sample of random designs.
        table = model.random_designs(40 * method.candidates, seed).sort_values(list(model.designs))[20::40]
        self.table, self.candidates = table.to_dict("records"), _tensors(table.to_dict("list"))

    def start(self, seed: int) -> tuple[int, torch.Tensor]:
        """See `cogfit.Policy`."""
        return seed, torch.zeros(PARTICLES)

    def propose(self, state: tuple[int, torch.Tensor]) -> dict[str, Any]:
        """See `cogfit.Policy`."""
        with torch.random.fork_rng():
            torch.manual_seed(state[0])
            rows = torch.multinomial(torch.softmax(state[1], 0), PARTICLES, replacement=True)

            def generate(positions: torch.Tensor) -> torch.Tensor:
                with pyro.plate_stack("designs", positions.shape):
                    picked = rows[(pyro.sample("person", dist.Uniform(0.0, 1.0)) * (PARTICLES - 1)).round().long()]
                    params = self.fixed | {name: values[picked] for name, values in self.particles.items()}
                    design = {name: values[positions] for name, values in self.candidates.items()}
                    return pyro.sample("outcome", self.observation(params, design))

            positions = torch.arange(len(self.table))
            gains = nmc_eig(generate, positions, ["outcome"], ["person"], N=self.method.outer, M=self.method.inner)
        return dict(self.table[int(gains.argmax())])

    def observe(self, state: tuple[int, torch.Tensor], design: dict[str, Any], outcome: dict[str, Any] | None) -> Any:
        """See `cogfit.Policy`."""
        seed, log_weights = state
        for value in _tensors(outcome or {}).values():
            log_weights = log_weights + self.observation(self.fixed | self.particles, _tensors(design)).log_prob(value)
        return seed + 1, log_weights


def _tensors(values: Any) -> Tensors:
    return {name: torch.tensor(np.array(value, np.float32)) for name, value in values.items()}
