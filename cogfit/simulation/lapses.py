"""Lapses: trials on which a person guesses, whatever they were asked.

Most people are taken never to lapse, and the others to lapse at some rate. A session shows which kind its person is,
so someone who never lapses is measured almost as if nobody did.
"""

import numbers
from typing import Any

import jax
import jax.numpy as jnp

from cogfit.errors import CogfitError
from cogfit.model.base import BaseModel
from cogfit.model.priors import Params
from cogfit.simulation.guesses import Guesses
from cogfit.simulation.stepping import History, Person, Stepper

USUAL_RATE, HIGHEST_RATE = 0.15, 0.5
ONE_IN = 4
"""One person in so many is of the kind that lapses."""
LAPSE = 2**31 - 4
"""Folded into a trial's key for its lapse, which leaves the person's own noise as it was."""


def checked_rate(rate: object, highest: float = HIGHEST_RATE) -> float:
    """Return a lapse rate that a user gave."""
    if isinstance(rate, bool) or not isinstance(rate, numbers.Real) or not 0 <= float(rate) <= highest:
        raise CogfitError(f"lapses must be a share of trials, from 0 to {highest:g}, not {rate!r}.")
    return float(rate)


def people_rates(rate: float | jax.Array, people: int) -> jax.Array:
    """Return the lapse rate of each of some simulated people, of whom most never lapse."""
    return rate * (jnp.arange(people) % ONE_IN == 1)


def usable_rate(model: BaseModel, rate: float) -> float:
    """Return the lapse rate, or 0 if the model's likelihood cannot allow for one."""
    return rate if rate and Guesses.of(model).is_comparable else 0.0


def stepper_with(model: BaseModel, lapses: float) -> Stepper:
    """Return the stepper for inferring a person who may lapse at this rate."""
    return LapsingStepper(model, lapses) if usable_rate(model, lapses) else Stepper(model)


class LapsingStepper(Stepper):
    """The likelihood of a person who may be one of those who lapse.

    A person's `lapse_rate` is the chance of a lapse on their next trial, given their parameters and their trials.
    """

    def __init__(self, model: BaseModel, rate: float) -> None:
        super().__init__(model)
        self.guesses, self._attentive, self._rate = Guesses.of(model), Stepper(model), rate

    def start(self, free: Params) -> Person:
        """See `Stepper`."""
        return super().start(free)._replace(lapse_rate=jnp.full((), self._rate / ONE_IN, float))

    def respond(self, key: jax.Array, person: Person, design: Params) -> tuple[Params, jax.Array]:
        """See `Stepper`."""
        outcome, valid = super().respond(key, person, design)
        return self.guesses.now_and_then(jax.random.fold_in(key, LAPSE), person.lapse_rate, design, outcome), valid

    def score(self, person: Person, design: Params, outcome: Params) -> jax.Array:
        """See `Stepper`."""
        own, as_guess = super().score(person, design, outcome), self.guesses.log_density(design, outcome)
        return _mixed(own, as_guess, person.lapse_rate)

    def advance(self, person: Person, design: Params, outcome: Params, seen: jax.Array | bool = True) -> Person:
        """See `Stepper`."""
        own, as_guess = super().score(person, design, outcome), self.guesses.log_density(design, outcome)
        log_factor = _mixed(own, as_guess, self._rate) - _mixed(own, as_guess, person.lapse_rate)
        rate = jnp.clip(jnp.exp(jnp.log(person.lapse_rate) + log_factor), 1e-30, self._rate)
        rate = jnp.where(seen & jnp.isfinite(rate), rate, person.lapse_rate)
        return super().advance(person, design, outcome, seen)._replace(lapse_rate=rate)

    def replay(self, free: Params, history: History) -> tuple[Person, jax.Array]:
        """See `Stepper`. Only the sum of the log likelihoods means anything, so they are given as one."""
        person, own = self._attentive.replay(free, history)
        sometimes = jnp.where(history.seen, jax.vmap(self._if_lapsing)(own, history), 0.0)
        person, total = self._of_either_kind(person, own.sum(), sometimes.sum())
        return person, total[None]

    def replay_first(self, free: Params, history: History, count: Any) -> tuple[Person, jax.Array]:
        """See `Stepper`."""
        person, sums = self._attentive.summed(free, history, count, lambda own, it: (own, self._if_lapsing(own, it)))
        return self._of_either_kind(person, *sums)

    def _if_lapsing(self, own: jax.Array, trial: History) -> jax.Array:
        """A trial's log likelihood for someone who lapses, from the model's own."""
        return _mixed(own, self.guesses.log_density(trial.designs, trial.outcomes), self._rate)

    def _of_either_kind(self, person: Person, never: jax.Array, sometimes: jax.Array) -> tuple[Person, jax.Array]:
        """The person and their log likelihood, from those for someone who never lapses and someone who does."""
        total = _mixed(never, sometimes, 1 / ONE_IN)
        rate = jnp.maximum(self._rate / ONE_IN * jnp.exp(sometimes - total), 1e-30)
        return person._replace(lapse_rate=rate), total


def _mixed(usual: jax.Array, other: jax.Array, share: float | jax.Array) -> jax.Array:
    """The log density of a mixture, from those of its two parts. This is much quicker than `logaddexp`."""
    lesser = jnp.exp(-abs(usual - other))
    total = jnp.where(usual > other, 1 - share + share * lesser, (1 - share) * lesser + share)
    return jnp.maximum(usual, other) + jnp.log(total)
