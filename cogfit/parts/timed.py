"""`TimedChoice`: what all the rules that give a choice and its time share."""

from typing import Any

import jax
import jax.numpy as jnp
from numpyro.distributions import Distribution, constraints

from cogfit.errors import ModelError
from cogfit.parts.shapes import ChoiceAndTime, Draws, Number

SOONEST = 1e-9
"""A decision time at or below 0 counts as this, so that its log density is very low and yet finite."""


class TimedChoice(Distribution):
    """A choice and its response time, stacked on the last axis. Choices count from 0.

    Every rule takes the last three arguments by name. A new rule defines `decide`, and for a likelihood also
    `log_density` and `log_undecided`.

    Args:
        choices: how many choices there are.
        shape: the batch shape of the rule's own parameters.
        non_decision: the time that perceiving and moving add to the decision's.
        deadline: the time at which a trial ends. A time-out is one more choice, the last, and has this time.
        lapse: the share of trials with any choice at any time, as from a guess or inattention.
        lapse_window: the time up to which lapses fall, by default the deadline.
    """

    support = constraints.real_vector
    pytree_data_fields: tuple[str, ...] = ("non_decision", "deadline", "lapse", "lapse_window")
    pytree_aux_fields = ("choices",)

    def __init__(
        self,
        choices: int,
        shape: tuple[int, ...],
        non_decision: Number,
        *,
        deadline: Number | None = None,
        lapse: Number | None = None,
        lapse_window: Number | None = None,
    ) -> None:
        if lapse is not None and lapse_window is None and deadline is None:
            raise ModelError("A lapse needs a deadline or a lapse_window, the time up to which lapses fall.")
        self.choices, self.non_decision, self.deadline, self.lapse = choices, non_decision, deadline, lapse
        self.lapse_window: Number = deadline if lapse_window is None else lapse_window
        shape = jnp.broadcast_shapes(shape, shape_of(non_decision, deadline, lapse, lapse_window))
        super().__init__(shape, (2,), validate_args=False)

    @property
    def draws(self) -> int:
        """How many uniform numbers `decide` takes, at least 2."""
        return 2

    def decide(self, key: jax.Array, draws: Draws) -> tuple[Number, Number]:
        """Return a choice and its decision time, from uniform numbers, and from `key` if those are not enough."""
        raise NotImplementedError

    def log_density(self, choice: Number, time: Number) -> Number:
        """Return the log density of making this choice at this decision time, which may be negative."""
        raise NotImplementedError

    def log_undecided(self, time: Number) -> Number:
        """Return the log probability that no choice is made by this decision time."""
        raise NotImplementedError

    def sample(self, key: Any, sample_shape: tuple[int, ...] = ()) -> ChoiceAndTime:
        """Return random choices and their times."""
        shape = (*sample_shape, *self.batch_shape, 1 + self.draws)
        draws = jax.random.uniform(key, shape, jnp.float32, minval=2**-24)
        choice, time = self.decide(jax.random.fold_in(key, 1), draws[..., 1:])
        deadline = jnp.inf if self.deadline is None else self.deadline
        rt = self.non_decision + time
        choice = jnp.where(rt < deadline, choice, self.choices)
        if self.lapse is not None:
            lapsed = draws[..., 0] < self.lapse
            choice = jnp.where(lapsed, self.choices - 1 - jnp.floor(draws[..., 1] * self.choices), choice)
            rt = jnp.where(lapsed, draws[..., 2].astype(float) * self.lapse_window, rt)
        return jnp.stack([choice.astype(float), jnp.minimum(rt, deadline).astype(float)], axis=-1)

    def log_prob(self, value: ChoiceAndTime, intermediates: Any = None) -> Number:
        """Return the log density of a choice at its time, or the log probability of a time-out."""
        value = jnp.asarray(value)
        choice, rt = value[..., 0], value[..., 1]
        exponent, factor = self._density_in_parts(choice, rt - self.non_decision)
        silent = -jnp.inf if self.deadline is None else self.log_undecided(self.deadline - self.non_decision)
        if self.lapse is not None:
            attentive = jnp.log1p(-self.lapse)
            lapsing = jnp.where(rt <= self.lapse_window, self.lapse / (self.choices * self.lapse_window), 0)
            # A lapse keeps the sum from underflowing. This is quicker than `logaddexp`.
            factor = jnp.where(lapsing > 0, (1 - self.lapse) * jnp.exp(exponent) * factor + lapsing, factor)
            exponent, silent = jnp.where(lapsing > 0, 0, attentive + exponent), attentive + silent
        return jnp.where(choice == self.choices, silent, exponent + jnp.log(factor))

    def _density_in_parts(self, choice: Number, time: Number) -> tuple[Number, Number]:
        """The density is exp of the first, times the second. A rule that has it so is spared a logarithm."""
        return self.log_density(choice, time), 1.0


def shape_of(*arguments: Number | None) -> tuple[int, ...]:
    """The shape that the arguments which were given broadcast to."""
    return jnp.broadcast_shapes(*(jnp.shape(argument) for argument in arguments if argument is not None))


def wald_ratio(spread: Number, draws: Draws) -> Number:
    """An inverse Gaussian draw over its mean, from two uniform numbers (Michael, Schucany and Haas, 1976).

    `spread` is the variance over the squared mean.
    """
    half = jax.scipy.special.erfinv(2 * draws[..., 0] - 1) ** 2 * spread
    ratio = 1 + half + jnp.sqrt(half * (2 + half))
    return jnp.where(draws[..., 1] * (1 + ratio) < 1, ratio, 1 / ratio)


def standard_normal(draw: Number) -> Number:
    """A standard normal number, from a uniform one."""
    return 2**0.5 * jax.scipy.special.erfinv(2 * draw - 1)
