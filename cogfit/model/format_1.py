"""The text by which version 1 of cogfit's files names what a model declares.

Stored files and the labels of policies hold this text, so it must never change. It shares no code with the text
that describes a model today.
"""

import math
from typing import Any

import numpy as np
from numpyro.distributions import Distribution

from cogfit.model.base import BaseModel
from cogfit.model.spaces import Binary, Choice, Integer, Sequence, Space

MOST_LISTED = 12


def declarations_1(model: BaseModel) -> dict[str, str]:
    """Return all that a model declares, by part."""
    found = {f"the prior of {name}": prior_1(prior) for name, prior in model.priors.items()}
    found |= {f"the fixed value of {name}": str(_rounded(value)) for name, value in model.fixed.items()}
    for role, spaces in (("design", model.designs), ("outcome", model.outcomes)):
        for name, space in spaces.items():
            scale = " on a log scale" if getattr(space, "log", False) else ""
            optional = " (optional)" if name in model.optional else ""
            found[f"the {role} {name}"] = _space(space) + scale + optional
            features = {key: _rounded(values) for key, values in getattr(space, "features", {}).items()}
            found[f"the list of {name}"] = str([getattr(space, "options", None), features or None])
    for name, absence in model.absences.items():
        found[f"the rule for when {name} is absent"] = f"{absence.cause} is {' or '.join(map(str, absence.values))}"
    found["the order of names"] = str([list(names) for names in (model.priors, model.designs, model.outcomes)])
    return found | {"what is exchangeable": str(model.exchangeable), "what resets the state": str(model.reset_on)}


def prior_1(prior: Distribution) -> str:
    """Return a prior's text. That of a transformed prior or a mixture has no numbers."""
    family, inner = type(prior).__name__, getattr(prior, "base_dist", None)
    if family in ("ExpandedDistribution", "Independent") and inner is not None:
        return prior_1(inner) + (" each" if inner.shape() != prior.shape() else "")
    if "Truncated" in family and inner is not None:
        low, high = _number(getattr(prior, "low", -np.inf)), _number(getattr(prior, "high", np.inf))
        return f"{prior_1(inner)} cut to [{low}, {high}]"
    names = ["concentration1", "concentration0"] if family == "Beta" else prior.arg_constraints
    return f"{family}({', '.join(_number(getattr(prior, name)) for name in names)})"


def _space(space: Space) -> str:
    if isinstance(space, Binary):
        return "0 or 1"
    unit = f" {space.unit}" if space.unit else ""
    if isinstance(space, Choice):
        more = f" and {len(space.options) - MOST_LISTED} more" if len(space.options) > MOST_LISTED else ""
        return f"one of {', '.join(map(str, space.options[:MOST_LISTED]))}{more}{unit}"
    if math.isfinite(space.low) and math.isfinite(space.high):
        bounds = f" from {space.low:g} to {space.high:g}{unit}"
    elif math.isfinite(space.low):
        bounds = f" of at least {space.low:g}{unit}"
    elif math.isfinite(space.high):
        bounds = f" of at most {space.high:g}{unit}"
    else:
        bounds = f" in{unit}" if unit else ""
    if isinstance(space, Sequence):
        return f"a list of numbers{bounds}, one for each of the {space.length}"
    return ("a whole number" if isinstance(space, Integer) else "a number") + bounds


def _number(value: Any) -> str:
    values = np.asarray(value, float)
    if (values == values.flat[0]).all():
        return f"{values.flat[0]:g}"
    return f"[{', '.join(f'{item:g}' for item in values.flat)}]"


def _rounded(values: Any) -> list[float]:
    return [float(f"{value:.8g}") for value in np.ravel(values)]
