"""A model in other units, such as a screen's pixels."""

from collections.abc import Callable, Collection
from dataclasses import replace
from typing import Any, TypeVar

import jax.numpy as jnp
import numpy as np
from numpyro import distributions as dist

from cogfit.errors import ModelError, listed, positive_number
from cogfit.model.base import BaseModel
from cogfit.model.priors import Params
from cogfit.model.spaces import Real, Spaces
from cogfit.model.trained import TrainedRange

M = TypeVar("M", bound=BaseModel)


def converted(model: M, unit: str, factor: float, names: Collection[str]) -> M:
    """See `Model.in_units`."""
    positive_number("The factor", factor)
    names = [names] if isinstance(names, str) else list(names)
    if wrong := [name for name in names if not isinstance((model.designs | model.outcomes).get(name), Real)]:
        raise ModelError(f"Only a Real or a Sequence can change its unit, and {listed(wrong)} is not one.")

    def times(values: Params, by: float) -> Params:
        return {name: jnp.asarray(value) * by if name in names else value for name, value in values.items()}

    def simulator(key: Any, params: Params, design: Params) -> Params:
        return times(model.simulator(key, params, times(design, 1 / factor)), factor)

    def spaces(given: Spaces) -> Spaces:
        return {n: _scaled(it, unit, factor) if n in names and isinstance(it, Real) else it for n, it in given.items()}

    own: Callable[..., Any] = model.summaries  # type: ignore[assignment]
    limits = model.trained_range.limits if model.trained_range else {}
    scaled_limits = {name: tuple(np.multiply(ends, factor)) if name in names else ends for name, ends in limits.items()}
    arguments = model.declaration.arguments(
        designs=spaces(model.designs),
        outcomes=spaces(model.outcomes),
        summaries=(lambda *trials: own(*(times(it, 1 / factor) for it in trials))) if callable(own) else own,
        trained_range=TrainedRange(scaled_limits),
        from_data=None,
    )
    model.refresh()
    copy = type(model)(simulator, **arguments)
    copy.conversion = model, dict.fromkeys(names, float(factor))
    return copy


def _scaled(space: Real, unit: str, factor: float) -> Real:
    drawn = space.distribution and dist.TransformedDistribution(
        space.distribution, dist.transforms.AffineTransform(0.0, factor)
    )
    low, high = (float(f"{end * factor:.12g}") for end in (space.low, space.high))
    return replace(space, low=low, high=high, unit=unit, distribution=drawn)
