"""`RunningPosterior`: one person's posterior while their session goes on."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import numpy as np

from cogfit.design.base import BasePolicy
from cogfit.design.filter import Filter
from cogfit.design.particle_filter import has_filter, particle_filter
from cogfit.design.policy import firm
from cogfit.design.values import to_values, trial_codes
from cogfit.model.batching import ONE_THREAD, compiled_32
from cogfit.model.priors import Params
from cogfit.model.symmetry import in_order
from cogfit.simulation.stepping import History, blanks

DRAWS = 4096


def filter_of(policy: BasePolicy, lapses: float) -> Filter | None:
    """Return the policy's own estimator, or else the particle filter, if the model has a compiled likelihood."""
    if policy.own_filter or not has_filter(policy.model):
        return policy.own_filter
    return particle_filter(policy.model, policy.trials, lapses=lapses)


class RunningPosterior(NamedTuple):
    """A filter's belief after so many `trials`, and draws from it in 32 bits."""

    source: Filter
    seed: np.uint32
    trials: int
    belief: Any
    drawn: Params

    @classmethod
    def before_any_trial(cls, source: Filter, seed: int) -> "RunningPosterior":
        """Return the prior, with everything compiled that a trial will need."""
        model, is_cold = source.model, "update" not in source.compiled
        if is_cold:
            source.compiled |= _programs(source)
        first = cls(source, np.uint32(seed), 0, *source.compiled["begin"](np.uint32(seed)))
        if is_cold:
            first.after(trial_codes(model, to_values(model.designs, blanks(model.designs)), None))
        return first

    def after(self, trial: History) -> "RunningPosterior":
        """Return the posterior after one more trial."""
        belief, drawn = self.source.compiled["update"](self.seed, np.int32(self.trials), self.belief, trial)
        return self._replace(trials=self.trials + 1, belief=belief, drawn=drawn)

    def draws(self) -> Params:
        """Return draws of each parameter, along the first axis, with any arbitrary labels sorted."""
        model = self.source.model
        return in_order(model, {name: _in_64_bits(np.asarray(self.drawn[name])) for name in model.priors})


def _programs(source: Filter) -> dict[str, Callable[..., Any]]:
    natural = source.model.priors.traceable()

    def with_draws(belief: Any) -> tuple[Any, Params]:
        # With new random numbers after each trial, some estimate would dip under a target early.
        return firm(belief), jax.vmap(natural)(source.sample(jax.random.key(0), belief, DRAWS))[0]

    def begin(seed: jax.Array) -> Any:
        return with_draws(source.begin(jax.random.key(seed)))

    def update(seed: jax.Array, count: jax.Array, belief: Any, trial: History) -> Any:
        return with_draws(source.update(jax.random.fold_in(jax.random.key(seed), count), belief, *trial))

    options = ONE_THREAD if source.in_step else {}
    return {"begin": compiled_32(begin, options), "update": compiled_32(update, options)}


def _in_64_bits(values: np.ndarray) -> np.ndarray:
    return values.astype(float if values.dtype.kind == "f" else int)
