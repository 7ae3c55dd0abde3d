"""Stopping a session at a target precision."""

from collections.abc import Mapping
from typing import Any

import jax
import numpy as np

from cogfit.design.filter import Filter
from cogfit.design.particle_filter import has_filter, particle_filter
from cogfit.design.policy import Policy, firm
from cogfit.design.values import Values, design_codes, outcome_codes, to_values
from cogfit.errors import CogfitError, listed, positive_number, suggestion
from cogfit.model.base import BaseModel
from cogfit.model.batching import compiled_32
from cogfit.simulation.stepping import blanks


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


def filter_of(policy: Policy) -> Filter | None:
    """The policy's own estimator, or else the filter, if the model has a compiled likelihood."""
    return policy.own_filter or (particle_filter(policy.model, policy.trials) if has_filter(policy.model) else None)


class Watch:
    """Follows one person's posterior.

    Attributes:
        reached: whether every target is met.
    """

    def __init__(self, policy: Policy, precision: Mapping[str, float], seed: int) -> None:
        self.model, self.targets, self.seed = policy.model, checked_precision(policy.model, precision), np.uint32(seed)
        if (tracker := filter_of(policy)) is None:
            raise CogfitError(
                f"A target precision needs a posterior after each trial. {policy.training.method} has no estimator, "
                "and the model no compiled likelihood. Use Analyst()."
            )

        def step(seed: jax.Array, count: jax.Array, belief: Any, *trial: Any) -> Any:
            belief = firm(tracker.update(jax.random.fold_in(jax.random.key(seed), count), belief, *trial))
            return belief, tracker.spread(belief)

        begin = compiled_32(lambda seed: firm(tracker.begin(jax.random.key(seed))))
        self._belief = tracker.compiled.setdefault("begin", begin)(self.seed)
        self._step = tracker.compiled.setdefault("step", compiled_32(step))
        self._count, self.reached = 0, False
        self._after(to_values(self.model.designs, blanks(self.model.designs)), None)

    def take(self, design: Values, outcome: Values | None) -> None:
        """Take in a trial."""
        self._belief, spread = self._after(design, outcome)
        self._count += 1
        self.reached = all((np.asarray(spread[name]) <= target).all() for name, target in self.targets.items())

    def _after(self, design: Values, outcome: Values | None) -> Any:
        trial = design_codes(self.model, design), outcome_codes(self.model, outcome)
        return self._step(self.seed, np.int32(self._count), self._belief, *trial, np.bool_(outcome is not None))
