"""Stopping a session at a target precision."""

from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from cogfit.design.filtering import ParticleFilter, has_filter
from cogfit.design.policy import Policy, firm
from cogfit.design.tracking import Tracker
from cogfit.design.values import Values, to_codes
from cogfit.errors import CogfitError, listed, positive_number, suggestion
from cogfit.model.base import BaseModel
from cogfit.model.batching import compiled_32
from cogfit.model.symmetry import in_order
from cogfit.simulation.stepping import blanks

DRAWS = 2048


def checked_precision(model: BaseModel, precision: object) -> dict[str, float]:
    """A posterior SD for some of the model's parameters."""
    if not isinstance(precision, Mapping) or not precision:
        raise CogfitError(
            f"precision must give a posterior SD by parameter, as in {{{next(iter(model.priors))!r}: 0.5}}."
        )
    for name in precision:
        if name not in model.priors:
            raise CogfitError(
                f"precision names {name!r}, not one of {listed(model.priors)}.{suggestion(name, model.priors)}"
            )
    return {name: positive_number(f"The precision of {name}", value) for name, value in precision.items()}


def particle_filter(model: BaseModel, trials: int) -> Tracker:
    """The model's filter, which is compiled once."""
    if (name := f"filter {trials}") not in model.compiled:
        model.compiled[name] = ParticleFilter(model, trials)
    return model.compiled[name]


class Watch:
    """Follows one person's posterior.

    Attributes:
        reached: whether every target is met.
    """

    def __init__(self, policy: Policy, precision: Mapping[str, float], seed: int) -> None:
        self.model, self.targets, self.seed = policy.model, checked_precision(policy.model, precision), np.uint32(seed)
        if policy.tracker is None and not has_filter(self.model):
            raise CogfitError(
                f"A target precision needs a posterior after each trial. {policy.training.method} has no estimator, "
                "and the model no compiled likelihood. Use Analyst()."
            )
        tracker = policy.tracker or particle_filter(self.model, policy.trials)
        natural = tracker.model.priors.traceable()

        def step(seed: jax.Array, count: jax.Array, belief: Any, *trial: Any) -> Any:
            keys = jax.random.split(jax.random.fold_in(jax.random.key(seed), count))
            belief = firm(tracker.absorb(keys[0], belief, *trial))
            return belief, jax.vmap(natural)(tracker.sample(keys[1], belief, DRAWS))[0]

        begin = tracker.compiled.setdefault(
            "begin", compiled_32(lambda seed: firm(tracker.begin(jax.random.key(seed))))
        )
        self._step = tracker.compiled.setdefault("step", compiled_32(step))
        self._belief, self._count, self.reached = begin(self.seed), 0, False
        block = {name: 1 for name in [self.model.reset_on] if name and name not in self.model.designs}
        self._after(blanks(self.model.designs), None, block)

    def take(self, design: Values, outcome: Values | None, block: Mapping[str, int]) -> None:
        """Take in a trial."""
        self._belief, draws = self._after(to_codes(self.model.designs, design), outcome, block)
        draws = in_order(self.model, jax.tree.map(np.asarray, draws))
        self._count += 1
        self.reached = all((draws[name].std(axis=0) <= target).all() for name, target in self.targets.items())

    def _after(self, design: Values, outcome: Values | None, block: Mapping[str, int]) -> Any:
        spaces = self.model.outcomes
        design = design | {name: np.asarray(number, jnp.int32) for name, number in block.items()}
        codes = blanks(spaces) if outcome is None else to_codes(spaces, outcome)
        return self._step(self.seed, np.int32(self._count), self._belief, design, codes, np.bool_(outcome is not None))
