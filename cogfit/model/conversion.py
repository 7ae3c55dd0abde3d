"""A model in other units, such as a screen's pixels."""

from collections.abc import Callable, Collection
from dataclasses import replace
from typing import Any

import jax.numpy as jnp
import numpy as np
from numpyro import distributions as dist

from cogfit.errors import ModelError, listed, positive_number
from cogfit.model.base import BaseModel
from cogfit.model.kernel import Kernel
from cogfit.model.needs import Needs
from cogfit.model.priors import Params
from cogfit.model.spaces import Real, Sequence, Spaces
from cogfit.model.trained import TrainedRange
from cogfit.model.vectors import as_elements, with_arrays


def converted(
    model: BaseModel, kernel: Kernel, unit: str, factor: float, names: Collection[str]
) -> tuple[dict[str, Any], dict[str, float]]:
    """Return the arguments of the model that `Model.in_units` gives, and the factor for each design or outcome."""
    positive_number("The factor", factor)
    names = as_elements(model.vectors, [names] if isinstance(names, str) else names)
    if wrong := [name for name in names if not isinstance((model.designs | model.outcomes).get(name), Real)]:
        raise ModelError(f"Only a Real or a Sequence can change its unit, and {listed(wrong)} is not one.")

    def times(values: Params, by: float) -> Params:
        return {name: jnp.asarray(value) * by if name in names else value for name, value in values.items()}

    def spaces(given: Spaces) -> Spaces:
        return {n: _scaled(it, unit, factor) if n in names and isinstance(it, Real) else it for n, it in given.items()}

    # The likelihood is a density of these. It may leave out an outcome that the task draws, such as a reward.
    scored = Needs(model, kernel).of_likelihood() if model.log_likelihood else frozenset()
    measured = [name for name in model.outcomes if name in scored and name in names]

    def log_jacobian(outcome: Params, design: Params) -> Any:
        values = 0
        for name in measured:
            space = model.outcomes[name]
            if name in model.absences:
                values += ~model.absences[name].holds(design | outcome, jnp)
            else:
                values += outcome[space.length] if isinstance(space, Sequence) else 1
        return -values * np.log(factor)

    functions = kernel.adapted(
        lambda params, design: (params, times(design, 1 / factor)),
        outcome_in=lambda outcome: times(outcome, 1 / factor),
        outcome_out=lambda outcome: times(outcome, factor),
        log_jacobian=log_jacobian,
    )
    own: Callable[..., Any] = model.summaries  # type: ignore[assignment]

    def summaries(*trials: Params) -> Any:
        return own(*(with_arrays(model.vectors, times(values, 1 / factor), jnp) for values in trials))

    def rule(function: Callable[..., Any] | None) -> Callable[..., Any] | None:
        return function and (lambda design: function(with_arrays(model.vectors, times(design, 1 / factor), jnp)))

    limits = model.trained_range.limits if model.trained_range else {}
    scaled_limits = {name: tuple(np.multiply(ends, factor)) if name in names else ends for name, ends in limits.items()}
    arguments = model.declaration.arguments(
        designs=spaces(model.designs),
        outcomes=spaces(model.outcomes),
        summaries=summaries if callable(own) else own,
        trained_range=replace(model.trained_range or TrainedRange({}), limits=scaled_limits),
        allowed=rule(model.allowed),
        cost=rule(model.cost),
        from_data=None,
    )
    return functions | arguments, dict.fromkeys(names, float(factor))


def _scaled(space: Real, unit: str, factor: float) -> Real:
    drawn = space.distribution and dist.TransformedDistribution(
        space.distribution, dist.transforms.AffineTransform(0.0, factor)
    )
    low, high = (float(f"{end * factor:.12g}") for end in (space.low, space.high))
    step = space.step and float(f"{space.step * factor:.12g}")
    return replace(space, low=low, high=high, step=step, unit=unit, distribution=drawn)
