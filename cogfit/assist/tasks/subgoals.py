"""The subgoal grid (Keurulainen, 2024, section 6.2)."""

from itertools import permutations
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from cogfit.assist.game import Game
from cogfit.assist.tasks.grids import ACTIONS, MOVES, board, distinct
from cogfit.errors import whole_number
from cogfit.learning.ppo import Ppo

SUBGOALS, STEP, GOAL = 4, -0.01, 0.05


def subgoals(size: int = 11) -> Game:
    """Two players collect four subgoals between them, and then either collects the final goal.

    A step costs 0.01 and each goal pays 0.05. Players move at once, may stay put and may share a square. The final goal
    can be taken in the same step as the last subgoal. The bounds are the best plans of two players and of ours `alone`.

    Returns:
        The `Game`, for `train` or `compare`.
    """
    whole_number("size", size, 3, 31)

    def reset(key: jax.Array) -> dict[str, jax.Array]:
        cells = jnp.array(distinct(jax.random.uniform(key, (SUBGOALS + 3,)), size * size))
        places = jnp.stack(jnp.divmod(cells, size), axis=1)
        return {"players": places[:2], "subgoals": places[2:-1], "final": places[-1], "left": jnp.ones(SUBGOALS, bool)}

    def step(key: jax.Array, state: Any, ours: jax.Array, theirs: jax.Array) -> tuple[Any, jax.Array, jax.Array]:
        players = jnp.clip(state["players"] + jnp.asarray(MOVES)[jnp.array([ours, theirs])], 0, size - 1)
        left = state["left"] & (_apart(players[:, None], state["subgoals"]).min(axis=0) > 0)
        over = ~left.any() & (_apart(players, state["final"]).min() == 0)
        return state | {"players": players, "left": left}, STEP + GOAL * (state["left"].sum() - left.sum() + over), over

    def observe(state: Any, player: int) -> jax.Array:
        """Directions and distances, with the subgoals in order of nearness. No plan is given."""
        own, other, final = state["players"][player], state["players"][1 - player], state["final"]
        rank = jnp.where(state["left"], _apart(own, state["subgoals"]), 2 * size) * SUBGOALS + jnp.arange(SUBGOALS)
        order = (rank[:, None] > rank).sum(axis=1) == jnp.arange(SUBGOALS)[:, None]
        places, left = (order[..., None] * state["subgoals"]).sum(axis=1), (order & state["left"]).any(axis=1)
        mine, theirs, unit = _apart(own, places), _apart(other, places), size / 2
        distances = jnp.array([mine, theirs, _apart(final, places), (mine - theirs) * 2]) / unit
        each = jnp.vstack(
            [
                jnp.sign(places - own).T,
                (places - own).T / unit,
                distances - np.array([[1], [1], [1], [0]]),
                jnp.ones(SUBGOALS),
            ]
        )
        first, second = np.triu_indices(SUBGOALS, 1)
        targets, wanted = jnp.vstack([places, final]), jnp.append(jnp.where(left, theirs, 4 * size), 3 * size)
        return jnp.hstack(
            [
                (each * left).ravel(),
                (_apart(places[first], places[second]) / unit - 1) * left[second],
                jnp.sign(final - own),
                jnp.sign(final - own) * ~left.any(),
                (final - own) / unit,
                _apart(state["players"][jnp.array([player, 1 - player])], final) / unit - 1,
                (other - own) / unit,
                jnp.sign(targets[wanted.argmin()] - other),
            ]
        ).astype(jnp.float32)

    def draw(axes: Any, states: Any) -> None:
        board(axes, size)
        for player, (colour, label) in enumerate((("#c2410c", "ours"), ("#1f6fb2", "partner"))):
            path = states["players"][:, player] + 0.12 * (1 - 2 * player)
            axes.plot(*path.T, "s-", color=colour, markevery=[0], markersize=8, label=label)
        axes.plot(*states["subgoals"][0].T, "o", color="#15803d", markersize=9)
        axes.plot(*states["final"][0], "ko", markersize=9)
        axes.legend(ncols=2, loc="upper center", bbox_to_anchor=(0.5, 0.04))

    return Game(
        reset=reset,
        observe=observe,
        step=step,
        actions=len(ACTIONS),
        deadline=6 * size,
        bounds={"optimal": lambda state: _planned(state, True), "alone": lambda state: _planned(state, False)},
        settings=Ppo(steps=2_000_000, hidden=(64, 64), entropy=0.01, learning_rate=1e-3),
        self_play=Ppo(steps=2_000_000, hidden=(64, 64), entropy=0.01),
        draw=draw,
        name="subgoal grid",
    )


def _apart(first: jax.Array, second: jax.Array) -> jax.Array:
    return abs(first - second).sum(axis=-1)


def _planned(state: Any, together: bool) -> tuple[jax.Array, jax.Array]:
    """The least length from a first state, and its return, over every order and split of the subgoals.

    One player takes the head of an order and then the final goal, waiting there if need be. The other takes its tail.
    """
    routes = state["subgoals"][np.array(list(permutations(range(SUBGOALS))))]

    def walked(start: jax.Array, routes: jax.Array) -> tuple[jax.Array, jax.Array]:
        stops = jnp.concatenate([jnp.broadcast_to(start, routes[:, :1].shape), routes], axis=1)
        return stops, jnp.pad(_apart(stops[:, 1:], stops[:, :-1]).cumsum(axis=1), ((0, 0), (1, 0)))

    lengths = []
    for finisher in (0, 1) if together else (0,):
        stops, head = walked(state["players"][finisher], routes)
        head += _apart(stops, state["final"])
        tail = walked(state["players"][1 - finisher], routes[:, ::-1])[1][:, ::-1]
        lengths.append(jnp.maximum(head, tail).min() if together else head[:, -1].min())
    length = jnp.array(lengths).min()
    return length, STEP * length + GOAL * (SUBGOALS + 1)
