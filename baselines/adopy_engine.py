"""ADOpy's `Engine` as a cogfit design method: one-step information gain on a grid."""

import copy
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import jax.numpy as jnp
import numpy as np

import cogfit

# ADOpy 0.4.1 uses these two names, which NumPy has dropped.
vars(np).update(int=int, float=float)
import adopy  # noqa: E402

LEVELS = 50


@dataclass(frozen=True)
class AdoPy:
    """The grid has the size of ADOpy's discounting example: 18 delays, 63 amounts, and 50 values of a parameter.

    A parameter's values split its prior into equal shares, so that ADOpy's uniform prior is the model's.

    Attributes:
        levels: how many values each design has, if not 50.
    """

    levels: Mapping[str, int] = field(default_factory=lambda: {"delay": 18, "amount": 63})

    def train(self, model: Any, trials: int, run: cogfit.Run) -> cogfit.Policy:
        """See `cogfit.DesignMethod`."""
        real = all(isinstance(space, cogfit.Real) for space in model.designs.values())
        binary = [type(space) for space in model.outcomes.values()] == [cogfit.Binary]
        plain = isinstance(model, cogfit.Model) and model.log_likelihood is not None and model.state is None
        if not (real and binary and plain and model.priors.size == len(model.priors) <= 2):
            raise cogfit.CogfitError(
                "ADOpy needs a Model with a likelihood, Real designs, one Binary outcome, no state, and one or two "
                "parameters."
            )
        designs = {}
        for name, space in model.designs.items():
            spaced = np.geomspace if space.log else np.linspace
            designs[name] = spaced(space.low, space.high, self.levels.get(name, LEVELS) + 2)[1:-1]
        draws, shares = model.priors.sample(np.random.default_rng(0), 100_000), (np.arange(LEVELS) + 0.5) / LEVELS
        params = {name: np.quantile(values, shares) for name, values in draws.items()}
        task = adopy.Task(list(model.designs), list(model.outcomes))
        responses = {name: np.arange(2) for name in model.outcomes}
        return AdoPolicy(model, trials, adopy.Engine(task, _Likelihood(task, model), designs, params, responses))


class _Likelihood(adopy.Model):
    def __init__(self, task: Any, model: Any) -> None:
        super().__init__(task, list(model.priors))
        self.model = model

    def compute(self, **grids: np.ndarray) -> np.ndarray:
        def one(*values: Any) -> Any:
            named = self.model.fixed | dict(zip(grids, values, strict=True))
            return self.model.log_likelihood(named, named, named)

        return np.asarray(jnp.vectorize(one)(*grids.values()))


class AdoPolicy(cogfit.Policy):
    """Its state is an engine. All of them share the table of likelihoods."""

    def __init__(self, model: Any, trials: int, engine: Any) -> None:
        super().__init__(model, trials)
        self._engine = engine

    def start(self, seed: int) -> Any:
        """See `cogfit.Policy`."""
        return self._engine

    def propose(self, state: Any) -> dict[str, Any]:
        """See `cogfit.Policy`."""
        return state.get_design()

    def observe(self, state: Any, design: dict[str, Any], outcome: dict[str, Any] | None) -> Any:
        """See `cogfit.Policy`."""
        if outcome is None:
            return state
        engine = copy.copy(state)
        engine.log_post = state.log_post.copy()
        engine.update(design, outcome)
        return engine
