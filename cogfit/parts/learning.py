"""Learning rules. Each takes what a person believes of the options, and returns what they believe after a reward."""

from typing import NamedTuple

import jax.numpy as jnp

from cogfit.parts.shapes import Number, PerOption


def delta_rule(
    values: PerOption,
    chosen: Number | PerOption,
    reward: Number | PerOption,
    rate: Number,
    *,
    negative_rate: Number | None = None,
    decay: Number | None = None,
    baseline: Number = 0.0,
) -> PerOption:
    """Move the chosen option's value a share of the way to its reward: the Rescorla-Wagner rule, or Q-learning.

    Args:
        values: each option's value.
        chosen: the option's position, from 0; or a truth value for each option, if several gave feedback. A position
            that no option has, such as a time-out's, teaches nothing.
        reward: one number, or one for each option.
        rate: the learning rate, from 0 to 1.
        negative_rate: the rate when the reward is less than expected, if that differs.
        decay: the share of the way to `baseline` that each other option's value moves.
        baseline: the value of an option that has been forgotten.

    Returns:
        The new values.

    Example:
        >>> cogfit.parts.delta_rule([0.5, 0.5], chosen=1, reward=1.0, rate=0.5).tolist()
        [0.5, 0.75]
    """
    values = jnp.asarray(values)
    error = reward - values
    if negative_rate is not None:
        rate = jnp.where(error < 0, negative_rate, rate)
    others = values if decay is None else values + decay * (baseline - values)
    return jnp.where(_marked(chosen, values), values + rate * error, others)


class Belief(NamedTuple):
    """A normal belief about each option's mean reward."""

    mean: PerOption
    variance: PerOption


def kalman_rule(
    belief: Belief,
    chosen: Number | PerOption,
    reward: Number | PerOption,
    reward_sd: Number,
    *,
    change_sd: Number = 0.0,
    decay: Number = 0.0,
    baseline: Number = 0.0,
) -> Belief:
    """Learn by a Kalman filter, whose learning rate is higher the less sure the person is.

    Args:
        belief: the `Belief` before the trial.
        chosen, reward: as in `delta_rule`.
        reward_sd: the SD of a reward around its option's mean.
        change_sd: the SD of the random step that every option's mean takes between trials.
        decay: the share of the way to `baseline` that every option's mean moves between trials.
        baseline: the mean that options return to.

    Returns:
        The `Belief` before the next trial.
    """
    mean, variance = jnp.asarray(belief.mean), jnp.asarray(belief.variance)
    gain = variance / (variance + reward_sd**2)
    mean = delta_rule(mean, chosen, reward, gain)
    variance = jnp.where(_marked(chosen, mean), (1 - gain) * variance, variance)
    return Belief(mean + decay * (baseline - mean), (1 - decay) ** 2 * variance + change_sd**2)


def _marked(chosen: Number | PerOption, values: PerOption) -> PerOption:
    chosen = jnp.asarray(chosen)
    if chosen.dtype == bool and chosen.ndim == values.ndim:
        return chosen
    return jnp.arange(values.shape[-1]) == chosen[..., None]
