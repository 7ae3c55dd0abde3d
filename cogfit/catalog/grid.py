"""The grid world of Kangasrääsiö and Kaski (2017). Every constant of the board is published."""

from collections.abc import Mapping
from typing import Any

import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist

import cogfit

SLIP = 0.05
STEP_COST = 0.05
DISCOUNT = 0.98
MOVES = np.array([(-1, 0), (1, 0), (0, -1), (0, 1)])
LARGEST_SIZE, MOST_FEATURES = 101, 10
NOISE: dict[str, dict[str, Any]] = {
    "optimal": {},
    "softmax": {"temperature": dist.LogUniform(0.01, 1.0)},
    "lapsing": {"lapse": dist.Uniform(0.0, 0.5)},
}
"""The paper's person is optimal. The other two, and their priors, are ours."""


def walls(size: int, features: int, layout: int) -> np.ndarray:
    """Each feature's cells, shaped (features, size, size): `size` straight walls, none on the goal."""
    rng = np.random.default_rng(layout)
    boards = np.zeros((features, size, size))
    for board in boards:
        for _ in range(size):
            line, one_end, other_end = rng.integers(size, size=3)
            along = board if rng.random() < 0.5 else board.T
            along[line, min(one_end, other_end) : max(one_end, other_end) + 1] = 1
    boards[:, size // 2, size // 2] = 0
    return boards


def task(size: int = 9, features: int = 2, layout: int = 0, person: str = "optimal") -> cogfit.Mdp:
    """The MDP. The cell in a given row and column is state `row * size + column`."""
    if size not in range(3, LARGEST_SIZE + 1, 2):
        raise cogfit.ModelError(f"size must be an odd number from 3 to {LARGEST_SIZE}, not {size!r}.")
    if features not in range(1, MOST_FEATURES + 1):
        raise cogfit.ModelError(f"features must be a whole number from 1 to {MOST_FEATURES}, not {features!r}.")
    if not isinstance(layout, int | np.integer) or layout < 0:
        raise cogfit.ModelError(f"layout must be a whole number from 0, not {layout!r}.")
    if person not in NOISE:
        raise cogfit.ModelError(f"person must be one of {', '.join(NOISE)}, not {person!r}.")
    cells = np.indices((size, size)).reshape(2, -1).T
    neighbours = np.clip(cells[:, None] + MOVES, 0, size - 1) @ [size, 1]
    goal = size * size // 2
    marked = walls(size, features, layout).reshape(features, -1)

    def rewards(params: Mapping[str, Any]) -> Any:
        return (np.arange(size * size) == goal) + jnp.asarray(params["weights"]) @ marked - STEP_COST

    return cogfit.Mdp(
        successors=neighbours,
        transitions=np.broadcast_to((1 - SLIP) * np.eye(4) + SLIP / 4, (size * size, 4, 4)),
        rewards=rewards,
        starts=np.flatnonzero(np.isin(cells, [0, size - 1]).any(axis=1)).tolist(),
        terminals={"goal": goal},
        max_steps=3 * size,
        discount=DISCOUNT,
        priors={"weights": dist.Uniform(-1.0, 0.0).expand([features])} | NOISE[person],
        totals={"walls": marked.any(axis=0)} if marked.any() else {},
        temperature="temperature" if person == "softmax" else None,
        lapse="lapse" if person == "lapsing" else None,
    )


def discrepancy(simulated: Mapping[str, float], observed: Mapping[str, float]) -> float:
    """The mean over starts of the difference in mean path length."""
    return float(np.mean([abs(simulated[n] - observed[n]) for n in observed if n.startswith("length_mean")]))


def grid_world(
    size: int = 9, features: int = 2, layout: int = 0, person: str = "optimal", count_walls: bool = False
) -> cogfit.Model:
    """Walking from a board's edge to its centre, past walls that cost something to cross.

    Args:
        size: the board's width, an odd number.
        features: how many kinds of wall there are, each with its own weight.
        layout: the seed that places the walls.
        person: optimal, as in the paper; softmax, with a `temperature`; or lapsing, with a `lapse` rate.
        count_walls: whether the data also have `walls`, the number of steps that ended on one.

    Returns:
        The `Model`. Its `describe()` lists its parameters, priors, designs and outcomes.
    """
    recorded = ["length", "end", "walls"] if count_walls else ["length", "end"]
    return task(size, features, layout, person).model(
        recorded=recorded, name="grid-world", summaries=["mean"], discrepancy=discrepancy
    )
