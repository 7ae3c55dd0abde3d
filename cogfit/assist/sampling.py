"""Many random cases of one function, from one compilation whatever their number."""

from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from cogfit.model.batching import compiled_32, in_chunks

AT_ONCE = 512


def many(function: Callable[..., Any]) -> Callable[..., Any]:
    """From `function(key, *rows, *shared)` to `(count, rng, *rows, shared=())`, whose results are NumPy arrays.

    Each of `rows` has a row for each case. A generator in the same state gives the same keys.
    """

    def one(row: Any, shared: Any) -> Any:
        return function(jax.random.wrap_key_data(row[0], impl="threefry2x32"), *row[1:], *shared)

    batched = compiled_32(jax.vmap(one, (0, None)))

    def call(count: int, rng: np.random.Generator, *rows: Any, shared: Any = ()) -> Any:
        return in_chunks(batched, (rng.integers(2**32, size=(count, 2), dtype=np.uint32), *rows), AT_ONCE, shared)

    return call
