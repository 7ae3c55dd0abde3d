"""Checks of a model's `designs`, `outcomes` and `absent` arguments."""

import math
import numbers
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from cogfit.errors import ModelError, listed
from cogfit.model.absence import Absence
from cogfit.model.spaces import MOST_STEPS, Choice, Integer, Items, Real, Sequence, Space, Spaces, Vector, stand_in
from cogfit.model.vectors import as_elements, element_names, vectors_among


def checked_spaces(role: str, spaces: object) -> dict[str, Space]:
    """Check a model's `designs` or `outcomes` argument, and return it with each vector as its elements."""
    if not isinstance(spaces, Mapping):
        raise ModelError(f"{role}s must be a dict from names to spaces, such as {{'rt': cogfit.Real()}}.")
    spaces = _without_vectors(spaces)
    for name, space in spaces.items():
        if not isinstance(space, Space):
            raise ModelError(
                f"The {role} {name!r} must be cogfit.Real(...), Integer(...), Binary() or Choice([...]), "
                f"with the brackets, not {space!r}."
            )
        if role == "design" and isinstance(space, Sequence):
            raise ModelError(f"Only an outcome can be a Sequence, and {name!r} is a design.")
        if role == "outcome" and isinstance(space, Real) and space.step:
            raise ModelError(f"Only a design can have a step. For the outcome {name!r}, use Integer or Choice.")
        if role == "design" and not math.isfinite(space.high - space.low):
            raise ModelError(f"The design {name!r} needs a low and a high bound, to draw random trials from.")
    return {name: _sized(name, it, spaces) if isinstance(it, Sequence) else it for name, it in spaces.items()}


def checked_absences(absent: object, designs: Spaces, outcomes: Spaces) -> dict[str, Absence]:
    """A model's `absent` argument, as a rule for each name."""
    example = "{'rt': {'response': 'withheld'}}"
    if not isinstance(absent, Mapping) or not all(isinstance(it, Mapping) and len(it) == 1 for it in absent.values()):
        raise ModelError(f"absent takes, for each name, the one design or outcome that says when, as in {example}.")
    spaces, found = {**designs, **outcomes}, {}
    vectors = vectors_among(spaces)
    absent = {element: rule for name, rule in absent.items() for element in as_elements(vectors, [name])}
    for name, rule in absent.items():
        ((cause, given),) = rule.items()
        if name not in spaces or isinstance(spaces[name], Sequence | Items):
            raise ModelError(f"absent names {name!r}, but it takes a design or a needed outcome that is one value.")
        possible = [it for it in (designs if name in designs else spaces) if it not in absent]
        possible = [it for it in possible if not isinstance(spaces[it], Real)]
        if cause not in possible:
            raise ModelError(f"Whether {name} is absent can depend on {listed(possible)}, and not on {cause!r}.")
        space, values = spaces[cause], tuple(given) if isinstance(given, list | tuple | set) else (given,)
        labels = list(space.options) if isinstance(space, Choice) and space.labelled else None
        codes = [(labels.index(it) if it in labels else None) if labels else it for it in values]
        if not codes or not all(isinstance(it, numbers.Real) and space.contains(np.asarray(it)) for it in codes):
            raise ModelError(f"absent says that {cause} is {given!r}, but it must be {space}.")
        found[name] = Absence(
            cause, tuple(np.array(codes, float).tolist()), values, stand_in(spaces[name], name in designs)
        )
    return found


def _without_vectors(spaces: Mapping[str, Any]) -> dict[str, Any]:
    found = {}
    for name, space in spaces.items():
        if not isinstance(space, Vector):
            found[name] = space
            continue
        for element in element_names(name, space.length):
            if element in spaces:
                raise ModelError(f"The name {element!r} is declared twice.")
            found[element] = space.space
    return found


def _sized(name: str, space: Sequence, spaces: Spaces) -> Sequence:
    count = spaces.get(space.length) if isinstance(space.length, str) else None
    if not isinstance(count, Integer) or count.low < 0 or not 1 <= count.high <= MOST_STEPS:
        raise ModelError(
            f"The sequence {name!r} needs length= to name the outcome that counts its values: an Integer with bounds "
            f"from 0 to {MOST_STEPS}, such as 'fixations': cogfit.Integer(1, 20)."
        )
    return replace(space, most=int(count.high))
