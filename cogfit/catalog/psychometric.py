"""A psychometric function, with the threshold and width of Schütt et al. (2016)."""

import jax
import numpyro.distributions as dist

import cogfit
from cogfit.catalog.binary import Values, binary_model

WIDTH_IN_SDS = 2 * 1.6448536269514722
"""The sigmoid rises from 5% to 95% over one width."""


def chance(params: Values, design: Values) -> jax.Array:
    """From the guess rate up to 1 - lapse, and halfway there at the threshold."""
    z = WIDTH_IN_SDS * (design["level"] - params["threshold"]) / params["width"]
    return params["guess"] + (1 - params["guess"] - params["lapse"]) * (1 + jax.scipy.special.erf(z / 2**0.5)) / 2


def psychometric(low: float = 0.0, high: float = 1.0, choices: int = 2) -> cogfit.Model:
    """Detecting a stimulus, more often the higher its level.

    Args:
        low: the lowest level.
        high: the highest level. The threshold's prior spans these two.
        choices: the alternatives in a forced choice, which fix the guess rate. With 0, for yes or no, it is inferred.
    """
    if not isinstance(choices, int) or choices < 0 or choices == 1:
        raise cogfit.ModelError(f"choices must be 2 or more, or 0 for a yes-or-no task, not {choices!r}.")
    levels, rare = cogfit.Real(low, high), dist.Beta(1.0, 30.0)
    priors = {"threshold": dist.Uniform(low, high), "width": dist.LogUniform((high - low) / 1000, 3.0 * (high - low))}
    return binary_model(
        lambda params, design: chance(params, design).clip(1e-6, 1 - 1e-6),
        "correct",
        priors=priors | {"lapse": rare} | ({} if choices else {"guess": rare}),
        fixed={"guess": 1 / choices} if choices else {},
        designs={"level": levels},
        name="psychometric",
    )
