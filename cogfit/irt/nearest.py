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
from cogfit.simulation.stepping import History
from cogfit.storage.archive import Arrays
from cogfit.storage.atomic import PathLike

SHOWN = "item_difficulty"
"""The outcome by which a policy that was trained through banks learns which item its request was given."""
DRAWS = 1000


class NearestItem(CompiledPolicy):
    """Its memory is the inner policy's, and the items spent. The inner policy is told the item's own difficulty.

    The posterior comes from the bank's likelihood, since the inner estimator knows neither its slopes nor its prior.
    """

    def __init__(self, model: BaseModel, inner: Policy, difficulties: np.ndarray) -> None:
        asks = isinstance(inner, CompiledPolicy) and [
            *inner.model.designs,
            *(n for n in inner.model.outcomes if n != SHOWN),
        ]
        if not isinstance(inner, CompiledPolicy) or asks != ["difficulty", "correct"]:
            raise CogfitError(
                "administer takes one of cogfit's policies for a model with the design difficulty and the outcome "
                "correct, such as cogfit.train(cogfit.catalog.rasch(), trials=10)."
            )
        check_pools(model.designs, inner.trials)
        super().__init__(model, inner.trials, inner.compiled_steps.in_step)
        self.inner, self.adaptive, self.lapses = inner, inner.adaptive, inner.lapses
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
        trial = self._as_inner(History(design, outcome, seen), jnp)
        return self.inner.update(key, memory[0], *trial), memory[1].at[design["item"]].set(True)

    def with_lapses(self, lapses: float) -> Policy:
        """See `Policy`."""
        inner = self.inner.with_lapses(lapses)
        return self if inner is self.inner else NearestItem(self.model, inner, self.difficulties)

    def network_abilities(self, histories: History, seeds: np.ndarray) -> np.ndarray | None:
        """Return a network's own estimates, shaped (people, trials), if the inner policy has an estimator."""
        if not (self.inner.network and self.inner.own_filter):
            return None
        return self.inner.own_filter.courses(self._as_inner(histories, np), seeds, DRAWS).draws["ability"].mean(axis=-1)

    def _as_inner(self, trials: History, xp: Any) -> History:
        """The trials, with each item as its difficulty. `xp` is NumPy or jax.numpy."""
        space, outcomes = self.inner.model.designs["difficulty"], trials.outcomes
        difficulty = xp.clip(xp.asarray(self.difficulties)[trials.designs["item"]], space.low, space.high)
        shown = {SHOWN: difficulty} if SHOWN in self.inner.model.outcomes else {}
        return History({"difficulty": difficulty}, outcomes | shown, trials.seen)

    def arrays(self) -> Arrays:
        """See `Policy`."""
        return self.inner.arrays() | {"difficulties": self.difficulties}

    def save(self, path: PathLike) -> None:
        """There is no file for the pair."""
        raise StorageError(
            "Save the policy and the bank each by itself, and call bank.administer(policy) after loading."
        )
