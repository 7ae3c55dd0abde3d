"""What a model declares, as numbers and names that JSON can hold. Models are compared by this, never by text."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import jax
import numpy as np
import numpyro.distributions as dist
from numpyro.distributions import Distribution, transforms

from cogfit.errors import listed
from cogfit.model.base import BaseModel
from cogfit.model.priors import describe_prior
from cogfit.model.spaces import Binary, Choice, Circular, Integer, Items, Real, Sequence, Space
from cogfit.model.support import MIXTURES, REPEATED, steps

TOLERANCE = 1e-6
"""A number is still the same after a trip through 32 bits or a spreadsheet."""
SPACES = {
    Sequence: "sequence",
    Circular: "circular",
    Real: "real",
    Integer: "integer",
    Binary: "binary",
    Items: "items",
    Choice: "choice",
}


class Part(NamedTuple):
    """One thing that a model declares. `title` and `text` are for messages alone."""

    value: Any
    title: str
    text: str


Structure = Mapping[str, Part]


def structure_of(model: BaseModel) -> dict[str, Part]:
    """Return each part, by a key such as `prior/ability`."""
    parts = {}
    for name, prior in model.priors.items():
        parts[f"prior/{name}"] = Part(prior_structure(prior), f"the prior of {name}", describe_prior(prior))
    for name, value in model.fixed.items():
        parts[f"fixed/{name}"] = Part(_numbers(value), f"the fixed value of {name}", str(value))
    for role, spaces in (("design", model.designs), ("outcome", model.outcomes)):
        for name, space in spaces.items():
            parts[f"{role}/{name}"] = Part(_space(space), f"the {role} {name}", str(space))
    for name, absence in model.absences.items():
        rule = {"cause": absence.cause, "codes": sorted(absence.codes)}
        parts[f"absent/{name}"] = Part(rule, f"the rule for when {name} is absent", str(absence))
    lists = {
        "order": ("the order of names", [*model.priors, *model.designs, *model.outcomes]),
        "optional": ("what is optional", sorted(model.optional)),
        "exchangeable": ("what is exchangeable", list(model.exchangeable)),
        "reset_on": ("what resets the state", [model.reset_on] if model.reset_on else []),
    }
    return parts | {key: Part(names, title, listed(names)) for key, (title, names) in lists.items()}


def values_of(structure: Structure) -> dict[str, Any]:
    """Return the structure without its wording."""
    return {key: part.value for key, part in structure.items()}


def difference(then: Structure, now: Structure) -> str | None:
    """Return a phrase on the first part that differs, if any does."""
    for key, part in {**then, **now}.items():
        if key in then and key in now and same(then[key].value, now[key].value):
            continue
        before, after = (parts[key].text if key in parts else "absent" for parts in (then, now))
        if before == after:
            before, after = _first_change(then[key].value, now[key].value)
        return f"{part.title} was {before[:200]}, and in the model given it is {after[:200]}"
    return None


def same(first: Any, second: Any) -> bool:
    """Return whether two structured values agree, to within rounding."""
    if isinstance(first, dict) and isinstance(second, dict):
        return first.keys() == second.keys() and all(same(first[key], second[key]) for key in first)
    if isinstance(first, list) and isinstance(second, list):
        return len(first) == len(second) and all(map(same, first, second))
    if isinstance(first, int | float) and isinstance(second, int | float):
        return math.isclose(first, second, rel_tol=TOLERANCE)
    return bool(first == second)


def prior_structure(prior: Distribution) -> dict[str, Any]:
    """Return a distribution's family, shape and arguments."""
    shape = {"shape": list(prior.shape())}
    if isinstance(prior, REPEATED):
        return prior_structure(prior.base_dist) | shape
    if type(prior) in (dist.TransformedDistribution, dist.FoldedDistribution):
        chain = [_transform(transform) for transform in steps(prior.transforms)]
        return {"family": "transformed", "base": prior_structure(prior.base_dist), "transforms": chain} | shape
    if isinstance(prior, MIXTURES):
        general = isinstance(prior, dist.MixtureGeneral)
        parts = prior.component_distributions if general else [prior.component_distribution]
        weights = _numbers(prior.mixing_distribution.probs)
        return {"family": "mixture", "weights": weights, "components": list(map(prior_structure, parts))} | shape
    arguments = {name: _numbers(getattr(prior, name)) for name in prior.arg_constraints}
    if "Truncated" in type(prior).__name__ and hasattr(prior, "base_dist"):
        arguments["base"] = prior_structure(prior.base_dist)
    return {"family": type(prior).__name__, "arguments": arguments} | shape


def _transform(transform: transforms.Transform) -> dict[str, Any]:
    if isinstance(transform, type(transforms.ExpTransform().inv)):
        return {"inverse": _transform(transform.inv)}
    numbers = [leaf for leaf in jax.tree.leaves(transform) if np.asarray(leaf).dtype.kind in "iuf"]
    return {"kind": type(transform).__name__, "arguments": list(map(_numbers, numbers))}


def _space(space: Space) -> dict[str, Any]:
    """How random designs are drawn is left out, since it says nothing about the person."""
    kind = next(name for kind, name in SPACES.items() if isinstance(space, kind))
    found = {"kind": kind, "unit": space.unit, "low": _numbers(space.low), "high": _numbers(space.high)}
    if isinstance(space, Real):
        found["log"] = bool(space.log)
    if isinstance(space, Sequence):
        found["length"] = space.length
    if isinstance(space, Choice):
        found["options"] = list(space.options)
    if isinstance(space, Items):
        found["features"] = [[name, list(values)] for name, values in space.features.items()]
    return found


def _numbers(value: Any) -> Any:
    """One number if all are the same. An infinite one is text, since JSON has none."""
    values = np.asarray(value, float)
    flat = [number if math.isfinite(number) else str(number) for number in values.ravel().tolist()]
    return flat[0] if len(set(flat)) == 1 else flat


def _first_change(then: Any, now: Any) -> tuple[str, str]:
    """For a difference that the parts' text does not show."""
    if isinstance(then, dict) and isinstance(now, dict):
        key = next(key for key in then | now if not same(then.get(key), now.get(key)))
        return f"one with {key} = {then.get(key)}", f"one with {key} = {now.get(key)}"
    return str(then), str(now)
