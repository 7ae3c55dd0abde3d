"""Outcomes that are sequences, between the lists that people write and the padded arrays that compiled code takes.

A sequence's code has one more axis than a number's, last, as long as the longest sequence allowed.
"""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from cogfit.model.spaces import Sequence, Space, Spaces, decoded


def sequences(spaces: Spaces) -> dict[str, Sequence]:
    """Those of the spaces that are sequences."""
    return {name: space for name, space in spaces.items() if isinstance(space, Sequence)}


def code_shape(space: Space) -> tuple[int, ...]:
    """The shape of one trial's code."""
    return (space.most,) if isinstance(space, Sequence) else ()


def values_a_trial(spaces: Spaces) -> int:
    """How many numbers one trial's codes hold."""
    return sum(math.prod(code_shape(space)) for space in spaces.values())


def filled(space: Sequence, values: Any) -> np.ndarray:
    """One trial's list as a code."""
    return np.concatenate([np.asarray(values, float), np.full(space.most - len(values), space.padding)])


def as_columns(spaces: Spaces, codes: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Some trials' valid codes as a person reads them, with a list for each sequence."""
    columns = {name: decoded(spaces[name], codes[name]) for name in spaces if name in codes}
    for name, space in sequences(spaces).items():
        if name in columns:
            lists = (row[:count].tolist() for row, count in zip(columns[name], columns[space.length], strict=True))
            columns[name] = np.fromiter(lists, object)
    return columns


def firsts(codes: np.ndarray) -> np.ndarray:
    """Each trial's number, or the first of its sequence."""
    return codes[:, 0] if codes.ndim > 1 else codes


def by_row(mask: np.ndarray, like: np.ndarray) -> np.ndarray:
    """A mask over the first axes of an array, shaped to broadcast against all of it."""
    return mask.reshape(mask.shape + (1,) * (like.ndim - mask.ndim))
