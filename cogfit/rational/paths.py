"""`Paths`: the simulator and the exact likelihood of what is recorded of an `Mdp`'s episodes."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from cogfit.errors import ModelError, listed
from cogfit.model.priors import Params
from cogfit.rational import planning, totals

MOST_ENTRIES = 20_000_000
MOST_CELLS = 1_000_000


class Tables(NamedTuple):
    """What is worked out once for each parameter set.

    Attributes:
        moves: the chance of each move, shaped (states, moves).
        chances: of each length, end and cell from each start, shaped (lengths, ends, starts, cells). An outcome that is
            not recorded has been summed over.
        weights: those of each total's counters.
        solved: False if planning gave a value that is not finite.
    """

    moves: jax.Array
    chances: jax.Array
    weights: dict[str, jax.Array]
    solved: jax.Array


class Paths:
    """A *move* is a successor, or an action and a successor if a total depends on the action."""

    def __init__(self, task: Any, recorded: Sequence[str]) -> None:
        self.task, self.recorded = task, list(recorded)
        self._counters = {name: task.counters[name] for name in recorded if name in task.totals}
        self._starts = task.designs["start"].codes
        shape = task.possible.shape
        cells = math.prod(counters.size(task.max_steps) for counters in self._counters.values())
        rows = max(task.possible.size, task.max_steps * len(self._starts)) * (len(task.terminals) + 1)
        if self._counters and (cells > MOST_CELLS or cells * rows > MOST_ENTRIES):
            raise ModelError(
                f"{listed(self._counters)} can take too many values for an exact likelihood. Round fixed amounts to a "
                "coarser step, use fewer different amounts, lower max_steps, or record fewer totals at once."
            )
        self._sums = totals.Sums(self._counters, shape, task.max_steps)
        # A move that cannot happen adds nothing, so it is no evidence that the action matters.
        offsets = np.ma.masked_array(self._sums.offsets, ~task.possible)
        self._by_action = bool((offsets.max(axis=1) != offsets.min(axis=1)).filled(False).any())
        if self._by_action:
            self._offsets = self._sums.offsets.reshape(task.states, -1)
            self._successors = np.tile(task.successors, task.actions)
        else:
            self._offsets, self._successors = offsets.max(axis=1).filled(0), task.successors

    def prepare(self, params: Params) -> Tables:
        """Return the tables of one person."""
        task, solution = self.task, self.task.solve(params)
        moves = solution.moves
        if self._by_action:
            moves = (solution.policy[:, :, None] * task.tables(params)[0]).reshape(task.states, -1)
        if self._counters:
            sums = self._offsets, self._sums.origin, self._sums.size
            chances = planning.sums(moves, self._successors, task.terminals, task.max_steps, self._starts, *sums)
        else:
            chances = solution.endings[:, :, self._starts, None]
        unrecorded = tuple(axis for axis, name in enumerate(("length", "end")) if name not in self.recorded)
        weights = {
            name: counters.weights(task.each_move(name, task.totals[name].amounts, params), task.possible)
            for name, counters in self._counters.items()
        }
        return Tables(moves, chances.sum(axis=unrecorded, keepdims=True), weights, jnp.isfinite(solution.values).all())

    def simulate(self, key: jax.Array, params: Params, design: Params, tables: Tables) -> Params:
        """Return one episode's outcomes."""
        task = self.task

        def going(state: tuple[jax.Array, jax.Array, jax.Array]) -> jax.Array:
            place, length, _ = state
            return jnp.all(place != task.terminals) & (length < task.max_steps)

        def move(state: tuple[jax.Array, jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array, jax.Array]:
            place, length, cell = state
            which = planning.draw(jax.random.fold_in(key, length), tables.moves[place])
            following, offset = jnp.asarray(self._successors)[place, which], jnp.asarray(self._offsets)[place, which]
            return following, length + 1, cell + offset

        first = design["start"], jnp.zeros((), int), jnp.asarray(self._sums.origin, int)
        place, length, cell = jax.lax.while_loop(going, move, first)
        outcome = task.ending(place, length)
        for number, (name, weights) in enumerate(tables.weights.items()):
            own_key = jax.random.fold_in(key, task.max_steps + number)
            outcome[name] = totals.drawn(task.totals[name], own_key, self._sums.total(name, cell, weights), params)
        outcome[self.recorded[0]] = jnp.where(tables.solved, outcome[self.recorded[0]], jnp.nan)
        return {name: outcome[name] for name in self.recorded}

    def log_likelihood(self, outcome: Params, params: Params, design: Params, tables: Tables) -> jax.Array:
        """Return the log likelihood of one episode's outcomes, given its start."""
        length = outcome["length"] - 1 if "length" in self.recorded else 0
        end = outcome["end"] if "end" in self.recorded else 0
        chances = tables.chances[length, end, jnp.argmax(design["start"] == self._starts)]
        if not self._counters:
            return jnp.log(chances[0])
        log_recordings = jnp.zeros(self._sums.size)
        for name, weights in tables.weights.items():
            values = self._sums.total(name, jnp.arange(self._sums.size), weights)
            log_recordings += totals.log_recording(self.task.totals[name], outcome[name], values, params)
        return totals.log_mixture(chances, log_recordings)
