"""The shortcut grid world (Keurulainen, 2024, section 6.1)."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from cogfit.assist.helping import HelpTask
from cogfit.assist.tasks.grids import ACTIONS, MOVES, board, distinct
from cogfit.errors import positive_number, whole_number

GOALS = "red", "green", "blue", "orange"


def shortcut(size: int = 7, cost: float = 0.5, episodes: int = 5, steps: int = 2) -> HelpTask:
    """An agent walks to one of four goals by a shortest path, choosing evenly between equally good steps.

    A wall crosses the board but for a gap at one end. The helper may open a door in it, at `cost`. A step costs 1.
    In a state, `wall` is the wall's row or column, `upright` says which, and `gap` and `door` are places along it.

    Returns:
        The `HelpTask`, for `train` or `compare`.
    """
    whole_number("size", size, 4, 31)
    positive_number("cost", cost)

    def reset(key: jax.Array) -> dict[str, jax.Array]:
        draws = jax.random.uniform(key, (9,))
        upright, wall, far = draws[0] < 0.5, 1 + (draws[1] * (size - 2)).astype(int), draws[2] < 0.5
        door = (draws[3] * (size - 1)).astype(int) + ~far
        state = {"upright": upright.astype(int), "wall": wall, "gap": far * (size - 1), "door": door}
        for name, cell in zip(("", *(f"{it}_" for it in GOALS)), distinct(draws[4:], size * (size - 1)), strict=True):
            across, along = cell // size + (cell // size >= wall), cell % size
            state |= {f"{name}x": jnp.where(upright, across, along), f"{name}y": jnp.where(upright, along, across)}
        return state

    def behave(state: Any, goal: jax.Array) -> jax.Array:
        distances = jax.vmap(lambda step: _distance(state, _agent(state) + step, goal, False))(MOVES)
        across, along = _turned(state, (_agent(state) + MOVES).T)
        free = (across != state["wall"]) | (along == state["gap"])
        inside = (jnp.minimum(across, along) >= 0) & (jnp.maximum(across, along) < size)
        distances = jnp.where(free & inside, distances, 4 * size)
        return (distances == distances.min()) / (distances == distances.min()).sum()

    def move(key: jax.Array, state: Any, action: jax.Array) -> dict[str, jax.Array]:
        x, y = _agent(state) + jnp.asarray(MOVES)[action]
        return state | {"x": x, "y": y}

    def observe(state: Any) -> jax.Array:
        """Where things lie from the agent, and from the gap. No path's length is given."""
        (across, along), gap = _turned(state, _agent(state)), state["gap"]
        goal_across, goal_along = _turned(state, _goals(state).T)
        beyond = (goal_across - state["wall"]) * (across - state["wall"]) < 0
        offsets = jnp.vstack([_goals(state), jnp.array(_turned(state, (state["wall"], gap)))]) - _agent(state)
        from_gap = abs(jnp.append(goal_along, jnp.array([along, state["door"]])) - gap)
        parts = jnp.sign(offsets).ravel(), 2 * beyond - 1, 4 * from_gap / (size - 1) - 2, 2 * state["upright"] - 1
        return jnp.hstack(parts).astype(jnp.float32)

    def payoff(state: Any, goal: jax.Array, option: jax.Array) -> jax.Array:
        return -_distance(state, _agent(state), goal, option == 1) - cost * option

    def draw(axes: Any, state: Any, goal: int, option: int) -> None:
        board(axes, size)
        for along in set(range(size)) - {state["gap"]}:
            door, (x, y) = along == state["door"], np.array(_turned(state, (state["wall"], along)))
            colour = "#4b5563" if not door else "#fdf0d5" if option else "#b08968"
            axes.fill_between([x - 0.5, x + 0.5], y - 0.5, y + 0.5, color=colour, linewidth=0)
        opening = (
            state["door"]
            if _distance(state, _agent(state), goal, option == 1) < _distance(state, _agent(state), goal, False)
            else state["gap"]
        )
        start, end = (np.array(_turned(state, it)) for it in (_agent(state), _goals(state)[goal]))
        crosses = (start[0] - state["wall"]) * (end[0] - state["wall"]) < 0
        along = opening if crosses else end[1]
        axes.plot(*np.array(_turned(state, np.array([start, (start[0], along), (end[0], along), end]).T)), "k:")
        axes.scatter(*np.array(_goals(state)).T, c=GOALS, s=90, zorder=3)
        axes.plot(state["x"], state["y"], "ks", markersize=9)

    return HelpTask(
        reset=reset,
        observe=observe,
        behave=behave,
        move=move,
        payoff=payoff,
        goals=GOALS,
        actions=ACTIONS,
        options=("closed", "open"),
        episodes=episodes,
        steps=steps,
        draw=draw,
        name="shortcut",
    )


def _agent(state: Any) -> jax.Array:
    return jnp.array([state["x"], state["y"]])


def _goals(state: Any) -> jax.Array:
    return jnp.array([[state[f"{name}_x"], state[f"{name}_y"]] for name in GOALS])


def _turned(state: Any, place: Any) -> tuple[jax.Array, jax.Array]:
    """From x and y to across and along the wall, or back."""
    return jnp.where(state["upright"], place[0], place[1]), jnp.where(state["upright"], place[1], place[0])


def _distance(state: Any, place: jax.Array, goal: Any, opened: Any) -> jax.Array:
    (across, along), (goal_across, goal_along) = _turned(state, place), _turned(state, _goals(state)[goal])
    by_gap, by_door = (abs(along - state[it]) + abs(goal_along - state[it]) for it in ("gap", "door"))
    crosses = (across - state["wall"]) * (goal_across - state["wall"]) < 0
    round_wall = jnp.where(opened, jnp.minimum(by_gap, by_door), by_gap)
    return abs(across - goal_across) + jnp.where(crosses, round_wall, abs(along - goal_along))
