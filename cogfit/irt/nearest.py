"""Mapping a policy's requests for a difficulty onto a bank's items."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from cogfit.design.base import Training
from cogfit.design.policy import CompiledPolicy, Policy
from cogfit.errors import CogfitError, StorageError
from cogfit.model.base import BaseModel
from cogfit.model.priors import Params
from cogfit.model.spaces import check_pools
from cogfit.storage.archive import Arrays
from cogfit.storage.atomic import PathLike


class NearestItem(CompiledPolicy):
    """Its memory is the inner policy's, and the items spent. The inner policy is told the item's own difficulty.

    The posterior comes from the bank's likelihood, since the inner estimator knows neither its slopes nor its prior.
    """

    def __init__(self, model: BaseModel, inner: Policy, difficulties: np.ndarray) -> None:
        asks = isinstance(inner, CompiledPolicy) and [*inner.model.designs, *inner.model.outcomes]
        if not isinstance(inner, CompiledPolicy) or asks != ["difficulty", "correct"]:
            raise CogfitError(
                "administer takes one of cogfit's policies for a model with the design difficulty and the outcome "
                "correct, such as cogfit.train(cogfit.catalog.rasch(), trials=10)."
            )
        check_pools(model.designs, inner.trials)
        super().__init__(model, inner.trials, inner.compiled_steps.in_step)
        self.inner, self.adaptive = inner, inner.adaptive
        self.difficulties = difficulties.astype(np.float32)
        self.training = Training(**vars(inner.training))

    def begin(self, key: jax.Array) -> Any:
        """See `CompiledPolicy`."""
        return self.inner.begin(key), jnp.zeros(len(self.difficulties), bool)

    def choose(self, key: jax.Array, memory: Any, trial: jax.Array) -> Params:
        """See `CompiledPolicy`."""
        request = self.inner.choose(key, memory[0], trial)["difficulty"]
        return {"item": jnp.where(memory[1], jnp.inf, abs(self.difficulties - request)).argmin()}

    def update(self, key: jax.Array, memory: Any, design: Params, outcome: Params, seen: jax.Array) -> Any:
        """See `CompiledPolicy`."""
        space = self.inner.model.designs["difficulty"]
        shown = {"difficulty": jnp.clip(jnp.asarray(self.difficulties)[design["item"]], space.low, space.high)}
        return self.inner.update(key, memory[0], shown, outcome, seen), memory[1].at[design["item"]].set(True)

    def arrays(self) -> Arrays:
        """See `Policy`."""
        return self.inner.arrays() | {"difficulties": self.difficulties}

    def save(self, path: PathLike) -> None:
        """There is no file for the pair."""
        raise StorageError(
            "Save the policy and the bank each by itself, and call bank.administer(policy) after loading."
        )
