"""Dynamic programming on a table of successors: the optimal policy, and how its episodes end."""

import math

import jax
import jax.numpy as jnp
import numpy as np

TIE = 1e-6
"""Actions whose values are this close, as a share of the largest reward, are equally good."""


def optimal(
    chances: jax.Array, rewards: jax.Array, successors: np.ndarray, ongoing: np.ndarray, discount: float
) -> tuple[jax.Array, jax.Array]:
    """Value iteration: each state's value, and the chance of each action with ties shared.

    `chances` and `rewards` are shaped (states, actions, successors).
    """
    # States go on the last axis, where the processor can work on several at once.
    expected = jnp.where(ongoing, (chances * rewards).sum(axis=2).T, 0.0)
    weights = discount * jnp.where(ongoing, chances.transpose(2, 1, 0), 0.0)
    largest = jnp.abs(expected).max()
    rounding = 8 * jnp.finfo(expected.dtype).eps

    def action_values(values: jax.Array) -> jax.Array:
        return expected + _over_successors(weights, values, successors)

    # A sweep that changes nothing by more than `change` leaves an error below change / (1 - discount).
    enough = 0.25 * TIE * (1 - discount)
    most_sweeps = math.ceil(math.log(enough * (1 - discount)) / math.log(discount)) + 1

    def unsettled(carry: tuple[jax.Array, jax.Array, jax.Array]) -> jax.Array:
        values, change, sweeps = carry
        return (change > jnp.maximum(enough * largest, rounding * jnp.abs(values).max())) & (
            sweeps < most_sweeps
        )

    def sweep(carry: tuple[jax.Array, jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array, jax.Array]:
        values = action_values(carry[0]).max(axis=0)
        return values, jnp.abs(values - carry[0]).max(), carry[2] + 1

    start = jnp.zeros(len(ongoing), expected.dtype), jnp.full((), jnp.inf, expected.dtype), jnp.zeros((), int)
    values, _, _ = jax.lax.while_loop(unsettled, sweep, start)
    final = action_values(values)
    best = final >= final.max(axis=0) - jnp.maximum(TIE * largest, 4 * rounding * jnp.abs(values))
    return values, (best / best.sum(axis=0)).T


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

    _, table = jax.lax.scan(
        back, jnp.asarray(np.vstack([at_terminal, ongoing]), moves.dtype), length=max_steps
    )
    return table.at[:-1, -1].set(0.0)


def _over_successors(weights: jax.Array, values: jax.Array, successors: np.ndarray) -> jax.Array:
    """The sum over k of weights[k] * values[..., successors[:, k]]."""
    if successors.shape[1] <= 8:
        return sum((weights[k] * values[..., column] for k, column in enumerate(successors.T)), jnp.zeros(()))
    return (weights * jnp.moveaxis(jnp.atleast_2d(values)[:, successors.T], 1, 0)).sum(axis=0)
