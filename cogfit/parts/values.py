"""Value functions: what an amount is worth to a person, if it is a loss, uncertain or delayed."""

import jax.numpy as jnp

from cogfit.errors import one_of
from cogfit.parts.shapes import Number, PerOption

WEIGHTINGS = ("tversky-kahneman", "prelec")
DISCOUNTS = ("hyperbolic", "exponential", "hyperboloid", "constant-sensitivity")


def utility(
    amount: Number, curvature: Number = 1.0, loss_aversion: Number = 1.0, loss_curvature: Number | None = None
) -> Number:
    """Return prospect theory's value of an amount: a power of its size, which for a loss is times `-loss_aversion`.

    A loss is a negative amount. Its exponent is `loss_curvature`, if that is given.
    """
    if loss_curvature is not None:
        curvature = jnp.where(amount < 0, loss_curvature, curvature)
    return jnp.where(amount < 0, -loss_aversion, 1.0) * _power(jnp.abs(amount), curvature)


def probability_weight(probability: Number, weighting: Number, form: str = "tversky-kahneman") -> Number:
    """Return the weight that a probability gets. With `weighting` g below 1, small ones get too much.

    `"tversky-kahneman"` is p^g / (p^g + (1 - p)^g)^(1/g), and `"prelec"` is exp(-(-ln p)^g).
    """
    one_of("form", form, WEIGHTINGS)
    if form == "prelec":
        surprise = -jnp.log(jnp.where(probability > 0, probability, 1.0))
        return jnp.where(probability > 0, jnp.exp(-_power(surprise, weighting)), 0.0)
    own, other = _power(probability, weighting), _power(1 - probability, weighting)
    return own / (own + other) ** (1 / weighting)


def prospect_value(
    amounts: PerOption,
    probabilities: PerOption,
    curvature: Number = 1.0,
    loss_aversion: Number = 1.0,
    weighting: Number = 1.0,
    *,
    loss_curvature: Number | None = None,
    form: str = "tversky-kahneman",
) -> Number:
    """Value a gamble by cumulative prospect theory (Tversky and Kahneman, 1992).

    Args:
        amounts: what the gamble may pay, in any order. A loss is negative.
        probabilities: the chance of each amount.
        curvature, loss_aversion, loss_curvature: as in `utility`.
        weighting, form: as in `probability_weight`, which is applied to the chance of an amount or a more extreme one.

    Returns:
        The gamble's value.

    Example:
        >>> float(cogfit.parts.prospect_value([30.0, -10.0], [0.5, 0.5], loss_aversion=2.0))
        5.0
    """
    amounts, probabilities = jnp.asarray(amounts), jnp.asarray(probabilities)
    own, other = amounts[..., :, None], amounts[..., None, :]
    earlier = jnp.tri(amounts.shape[-1], k=-1, dtype=bool)
    more_extreme = jnp.where(own < 0, other < own, other > own) | ((other == own) & earlier)
    beyond = (more_extreme * probabilities[..., None, :]).sum(axis=-1)
    reached = jnp.minimum(beyond + probabilities, 1)
    weights = probability_weight(reached, weighting, form) - probability_weight(beyond, weighting, form)
    return (weights * utility(amounts, curvature, loss_aversion, loss_curvature)).sum(axis=-1)


def discount(delay: Number, rate: Number, form: str = "hyperbolic", exponent: Number = 1.0) -> Number:
    """Return the share of its value that an amount keeps after a delay.

    With x = `rate` times `delay`, the forms are `"hyperbolic"`, 1 / (1 + x); `"exponential"`, exp(-x);
    `"hyperboloid"`, (1 + x)^-exponent; and `"constant-sensitivity"`, exp(-x^exponent).
    """
    one_of("form", form, DISCOUNTS)
    decay = rate * delay
    if form == "hyperbolic":
        return 1 / (1 + decay)
    if form == "hyperboloid":
        return (1 + decay) ** -exponent
    return jnp.exp(-decay if form == "exponential" else -_power(decay, exponent))


def _power(base: Number, exponent: Number) -> Number:
    """A power whose gradient is finite at a base of 0."""
    return jnp.where(base > 0, jnp.where(base > 0, base, 1.0) ** exponent, 0.0)
