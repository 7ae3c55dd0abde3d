"""Compiled code at both precisions."""

import jax
import numpy as np
import pytest

from cogfit.model.batching import compiled_32


@pytest.mark.parametrize("shape", [(), (3,)])
def test_an_array_that_a_living_trace_captured_is_taken_at_the_other_precision(shape):
    scale = np.full(shape, 0.5)
    with jax.enable_x64(True):
        wide = jax.jit(lambda x: x * scale)
        assert np.all(wide(np.float64(4)) == 2)
    assert np.all(compiled_32(lambda given: 2 * given["scale"])({"scale": scale}) == 1)
