"""Dynamic programming on a table of successors: the optimal policy, and how its episodes end."""

import math
from functools import reduce
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

TIE = 1e-6
"""Actions whose values are this close, as a share of the largest reward, are equally good."""
SWEEPS_A_ROUND = 16


class _Progress(NamedTuple):
    """Value iteration after a round: its result, where the next round and this one start, and the last change."""

    values: jax.Array
    start: jax.Array
    earlier: jax.Array
    change: jax.Array
    rounds: jax.Array


def optimal(
    chances: jax.Array, rewards: jax.Array, successors: np.ndarray, ongoing: np.ndarray, discount: float
) -> tuple[jax.Array, jax.Array, jax.Array]:
    """Value iteration: each state's value, each action's value, and the chance of each action with ties shared.

    `chances` and `rewards` are shaped (states, actions, successors).
    """
    # States go on the last axis, where the processor can work on several at once.
    expected = jnp.where(ongoing, (chances * rewards).sum(axis=2).T, 0.0)
    weights = discount * jnp.where(ongoing, chances.transpose(2, 1, 0), 0.0)
    largest = jnp.abs(expected).max()
    rounding = 8 * jnp.finfo(expected.dtype).eps

    def action_values(values: jax.Array) -> jax.Array:
        return expected + _over_successors(weights, values, successors)

    def sweep(values: jax.Array) -> jax.Array:
        return reduce(jnp.maximum, action_values(values)) if len(expected) <= 8 else action_values(values).max(axis=0)

    # A sweep that changes nothing by more than `change` leaves an error below change / (1 - discount).
    enough = 0.25 * TIE * (1 - discount)
    most_rounds = math.ceil(math.log(enough * (1 - discount) ** 2) / math.log(discount) / SWEEPS_A_ROUND)

    # Where the best plan never ends, values creep to their limit at the discount's rate. Heavy-ball momentum,
    # tuned to that rate, needs a third of the sweeps. It can overshoot, so only plain rounds are sure to settle.
    root = math.sqrt(1 - discount**SWEEPS_A_ROUND)
    stride, momentum = 4 / (1 + root) ** 2, ((1 - root) / (1 + root)) ** 2

    def unsettled(at: _Progress) -> jax.Array:
        return (at.change > jnp.maximum(enough * largest, rounding * abs(at.values).max())) & (
            at.rounds < 2 * most_rounds
        )

    def one_round(at: _Progress) -> _Progress:
        before = jax.lax.fori_loop(0, SWEEPS_A_ROUND - 1, lambda _, values: sweep(values), at.start)
        values = sweep(before)
        change = abs(values - before).max()
        creeping = (change > 0.01 * at.change) & (change < at.change) & (at.rounds < most_rounds)
        start = jnp.where(
            creeping, at.start + stride * (values - at.start) + momentum * (at.start - at.earlier), values
        )
        return _Progress(values, start, at.start, change, at.rounds + 1)

    zeros, infinity = jnp.zeros(len(ongoing), expected.dtype), jnp.full((), jnp.inf, expected.dtype)
    values = jax.lax.while_loop(
        unsettled, one_round, _Progress(zeros, zeros, zeros, infinity, jnp.zeros((), int))
    ).values
    final = action_values(values)
    best = final >= final.max(axis=0) - jnp.maximum(TIE * largest, 4 * rounding * jnp.abs(values))
    return values, final.T, (best / best.sum(axis=0)).T


def endings(moves: jax.Array, successors: np.ndarray, terminals: np.ndarray, max_steps: int) -> jax.Array:
    """The chance that an episode from each state takes each length and has each end.

    Summing over paths takes exponential time; stepping back from the ends takes states x steps. The result
    is shaped (max_steps, terminals + 1, states). The last end is being cut off at `max_steps`.
    """
    at_terminal = terminals[:, None] == np.arange(len(moves))
    ongoing = ~at_terminal.any(axis=0)
    weights = jnp.where(ongoing, moves.T, 0.0)[:, None, :]

    def back(later: jax.Array, _: None) -> tuple[jax.Array, jax.Array]:
        earlier = _over_successors(weights, later, successors)
        return earlier, earlier

    _, table = jax.lax.scan(back, jnp.asarray(np.vstack([at_terminal, ongoing]), moves.dtype), length=max_steps)
    return table.at[:-1, -1].set(0.0)


def sums(
    moves: jax.Array,
    successors: np.ndarray,
    terminals: np.ndarray,
    max_steps: int,
    starts: np.ndarray,
    offsets: np.ndarray,
    origin: int,
    size: int,
) -> jax.Array:
    """`endings`, split by the sum of the episode's `offsets`, which are whole numbers shaped like `moves`.

    The result is shaped (max_steps, terminals + 1, starts, size), with a sum of 0 at `origin`.
    """
    at_terminal = terminals[:, None] == np.arange(len(moves))
    ongoing = ~at_terminal.any(axis=0)
    weights = jnp.where(ongoing[:, None], moves, 0.0)
    before, after = int(offsets.max(initial=0)), -int(offsets.min(initial=0))
    ends = np.vstack([at_terminal, ongoing]).T

    def back(later: jax.Array, _: None) -> tuple[jax.Array, jax.Array]:
        padded = jnp.pad(later, ((0, 0), (0, 0), (before, after)))

        def shifted(state: jax.Array, offset: jax.Array) -> jax.Array:
            return jax.lax.dynamic_slice(padded, (state, 0 * state, before - offset), (1, ends.shape[1], size))[0]

        def add(total: jax.Array, move: Any) -> tuple[jax.Array, None]:
            weight, successor, offset = move
            return total + weight[:, None, None] * jax.vmap(shifted)(successor, offset), None

        earlier, _ = jax.lax.scan(add, jnp.zeros_like(later), (weights.T, successors.T, offsets.T))
        return earlier, earlier[starts]

    last = jnp.zeros((*ends.shape, size), moves.dtype).at[:, :, origin].set(ends)
    _, table = jax.lax.scan(back, last, length=max_steps)
    return table.swapaxes(1, 2).at[:-1, -1].set(0.0)


def draw(key: jax.Array, chances: jax.Array) -> jax.Array:
    """A position, drawn by these chances."""
    cumulative = jnp.cumsum(chances)
    return jnp.sum(jax.random.uniform(key, dtype=cumulative.dtype) * cumulative[-1] >= cumulative[:-1])


def _over_successors(weights: jax.Array, values: jax.Array, successors: np.ndarray) -> jax.Array:
    """The sum over k of weights[k] * values[..., successors[:, k]]."""
    if successors.shape[1] <= 8:
        return sum((weights[k] * values[..., column] for k, column in enumerate(successors.T)), jnp.zeros(()))
    return (weights * jnp.moveaxis(jnp.atleast_2d(values)[:, successors.T], 1, 0)).sum(axis=0)
