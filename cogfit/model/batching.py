"""Calling compiled code from NumPy: in 64 bits, and in few shapes, since each shape is a compilation."""

from collections.abc import Callable
from typing import Any

import jax
import numpy as np


def padded_length(length: int) -> int:
    """The next of 16, 24, 32, 48, 64, ...: so people with similar trial counts share compiled code."""
    power = 1 << max(4, (length - 1).bit_length())
    return power * 3 // 4 if 16 < length <= power * 3 // 4 else power


def padded(tree: Any, length: int) -> Any:
    """Lengthen every array by repeating its last row, which is valid input wherever the rest is."""

    def pad(array: np.ndarray) -> np.ndarray:
        return np.concatenate([array, np.repeat(array[-1:], length - len(array), axis=0)])

    return jax.tree.map(lambda array: pad(np.asarray(array)), tree)


def in_chunks(function: Callable[..., Any], rows: Any, size: int, *shared: Any) -> Any:
    """Apply a batched, compiled `function(rows, *shared)` to `size` rows at a time."""
    count = len(jax.tree.leaves(rows)[0])
    pieces = []
    with jax.enable_x64(True):
        for start in range(0, count, size):
            chunk = jax.tree.map(lambda array, start=start: array[start : start + size], rows)
            pieces.append(function(padded(chunk, size), *shared))
        return jax.tree.map(lambda *parts: np.concatenate([np.asarray(p) for p in parts])[:count], *pieces)
