"""Designs and outcomes that are vectors.

Inside cogfit a vector `x` is the single values `x[0]`, `x[1]` and so on, so every method takes it as it takes those.
Only the user's functions see an array. Worker processes import this, so it must not import JAX.
"""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from cogfit.errors import DataError, ModelError, listed

Vectors = Mapping[str, tuple[str, ...]]
"""The names of each vector's elements, in order."""


def element_names(name: str, length: int) -> tuple[str, ...]:
    """Return `x[0]`, `x[1]` and so on."""
    return tuple(f"{name}[{index}]" for index in range(length))


def vectors_among(names: Iterable[str]) -> dict[str, tuple[str, ...]]:
    """Return the vectors that these designs and outcomes make up."""
    present = list(names)
    vectors = {}
    for first in present:
        if (match := re.fullmatch(r"(.+)\[0\]", first)) and match[1] not in present:
            length = 1
            while f"{match[1]}[{length}]" in present:
                length += 1
            vectors[match[1]] = element_names(match[1], length)
    return vectors


def as_elements(vectors: Vectors, names: Iterable[str]) -> list[str]:
    """Return the names, with each vector's replaced by those of its elements."""
    return [element for name in names for element in vectors.get(name, (name,))]


def numbered_columns(stem: str, elements: tuple[str, ...], header: Sequence[str]) -> dict[str, int]:
    """Return the position in a header of each element that it has, as `x[0]`, `x_0` or `x0`, or counting from 1."""
    styles: dict[str, dict[int, int]] = {}
    for position, text in enumerate(header):
        if match := re.fullmatch(re.escape(stem) + r"(?:\[([0-9]{1,4})\]|([_.]?)([0-9]{1,4}))", text):
            style, number = ("[", match[1]) if match[1] else (match[2], match[3])
            if styles.setdefault(style, {}).setdefault(int(number), position) != position:
                raise DataError(f"Two columns are called {text!r}. Rename one.")
    if not styles:
        return {}
    style = max(styles, key=lambda mark: (mark == "[", len(styles[mark])))
    numbers = styles[style]
    # With brackets, cogfit's own numbering stands unless the last number shows otherwise.
    first = 0 if 0 in numbers or (style == "[" and len(elements) not in numbers) else 1
    if max(numbers) - first >= len(elements):
        columns = listed(header[numbers[number]] for number in sorted(numbers))
        raise DataError(
            f"{stem} has {len(elements)} values in the model, but the table has {columns}. Lengthen the Vector, or "
            "name the columns that count."
        )
    return {elements[number - first]: numbers[number] for number in sorted(numbers)}


def with_arrays(vectors: Vectors, values: Mapping[str, Any], xp: Any = np) -> dict[str, Any]:
    """Return the values, and each vector among them as an array with its elements along the last axis."""
    found = dict(values)
    for name, elements in vectors.items():
        if all(element in values for element in elements):
            found[name] = xp.stack([values[element] for element in elements], axis=-1)
    return found


def with_elements(vectors: Vectors, outcomes: Any, trials: tuple[int, ...] = (), xp: Any = np) -> Any:
    """Return a simulator's answer, with each vector split into its elements. `trials` is the shape of one of those."""
    if not isinstance(outcomes, Mapping):
        return outcomes
    found = dict(outcomes)
    for name, elements in vectors.items():
        if name not in outcomes:
            continue
        expected = (*trials, len(elements))
        try:
            array = xp.asarray(outcomes[name])
        except (TypeError, ValueError) as error:
            raise ModelError(f"The simulator's {name!r} must be an array of shape {expected}.") from error
        if array.shape != expected:
            raise ModelError(f"The simulator's {name!r} must have shape {expected}, but it has shape {array.shape}.")
        found |= {element: array[..., index] for index, element in enumerate(elements)}
    return found
