"""What the two grid worlds share."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

ACTIONS = "right", "left", "up", "down", "stay"
MOVES = np.array([[1, 0], [-1, 0], [0, 1], [0, -1], [0, 0]], np.int32)


def distinct(draws: jax.Array, count: int) -> list[jax.Array]:
    """A different whole number below `count` for each uniform draw. It costs far less than a permutation."""
    cells = [(draw * (count - index)).astype(int) for index, draw in enumerate(draws)]
    # Lehmer's code: each number skips over those drawn before it.
    for earlier in reversed(range(len(cells))):
        cells[earlier + 1 :] = [cell + (cell >= cells[earlier]) for cell in cells[earlier + 1 :]]
    return [jnp.minimum(cell, count - 1) for cell in cells]


def board(axes: Any, size: int) -> None:
    """Draw empty squares."""
    edges = np.arange(size + 1) - 0.5
    axes.hlines(edges, edges[0], edges[-1], color="#dde1e6", linewidth=0.8, zorder=0)
    axes.vlines(edges, edges[0], edges[-1], color="#dde1e6", linewidth=0.8, zorder=0)
    axes.set_aspect("equal")
    axes.set_axis_off()
