"""Recorded trajectories: a table with one row a step."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import jax
import numpy as np
import pandas as pd

from cogfit.assist.helping import HelpTask, Watched
from cogfit.assist.sampling import many
from cogfit.data.cells import Cells
from cogfit.data.columns import find
from cogfit.data.numbers import is_missing, text_of
from cogfit.data.options import ReadOptions
from cogfit.data.sources import read_aloud
from cogfit.data.tables import Source
from cogfit.errors import DataError, checked_seed, listed, suggestion, whole_number
from cogfit.model.simulated_tables import MOST_ROWS
from cogfit.model.spaces import Binary, Choice, Integer, Real


@dataclass(frozen=True)
class Trajectories:
    """Episodes in one array, agent after agent, each cut to the steps that a helper watches.

    Attributes:
        agents: their names, in the table's order.
        counts: how many episodes each has.
        watched: NumPy arrays shaped (all episodes, steps).
        goals: each agent's, if they were asked for.
    """

    agents: np.ndarray
    counts: np.ndarray
    watched: Watched
    goals: np.ndarray | None

    def episodes(self, agents: np.ndarray, which: np.ndarray) -> Watched:
        """Episodes shaped as `which`, (agents, episodes). One that an agent lacks has no steps."""
        has = which < self.counts[agents, None]
        rows = (np.cumsum(self.counts) - self.counts)[agents, None] + which * has
        states, actions = jax.tree.map(lambda array: array[rows], self.watched)
        return Watched(states, np.where(has[..., None], actions, -1))  # type: ignore[arg-type]


def record(task: HelpTask, agents: int = 20_000, *, episodes: int | None = None, seed: int = 0) -> pd.DataFrame:
    """Return a trajectory table of simulated agents, who get no help.

    By default each has twice the episodes watched.
    """
    episodes = whole_number("episodes", 2 * task.episodes if episodes is None else episodes, 1, MOST_ROWS // task.steps)
    whole_number("agents", agents, 1, MOST_ROWS // (episodes * task.steps))
    rng = np.random.default_rng([checked_seed(seed), 2])
    goals = rng.integers(len(task.goals), size=agents, dtype=np.int32)
    states, actions = many(lambda key, goal: task.watch(key, goal, episodes))(agents, rng, goals)
    agent, episode, step = np.indices(actions.shape).reshape(3, -1)
    columns = {
        "agent": agent + 1,
        "goal": np.array(task.goals)[goals[agent]],
        "episode": episode + 1,
        "step": step + 1,
    }
    columns |= {name: values.ravel() for name, values in states.items()}
    return pd.DataFrame(columns | {"action": np.array(task.actions)[actions.ravel()]})


def read_trajectories(
    task: HelpTask, source: Source, goals: bool = False, columns: Mapping[str, str] | None = None
) -> Trajectories:
    """Read the columns agent, episode, step, action, the state's, and if asked for, goal."""
    cells = _cells(source, ["agent", "episode", "step", "action", *task.first, *["goal"] * goals], columns or {})
    # A log often ends each episode with the state that it ended in, and no action.
    idle = cells.each("action", lambda cell: is_missing(cell) and text_of(cell) not in task.actions).astype(bool)
    if idle.all():
        raise DataError(f"{cells.table.source} has no actions.")
    cells = cells.take(np.flatnonzero(~idle))
    agent, names = pd.factorize(cells.labels("agent"))
    episode = pd.factorize(agent.astype(np.int64) * len(agent) + pd.factorize(cells.labels("episode"))[0])[0]
    step = cells.codes("step", Real())
    order = np.lexsort((step, episode, agent))
    begins = np.append(True, np.diff(episode[order]) != 0)
    if (twice := ~begins & np.append(False, np.diff(step[order]) == 0)).any():
        raise DataError(f"{cells.table.place(order[twice.argmax()])} repeats a step of that agent's episode.")
    row = np.cumsum(begins) - 1
    place = np.arange(len(order)) - np.flatnonzero(begins)[row]
    kept = place < task.steps

    def arranged(codes: np.ndarray, dtype: type, empty: np.ndarray) -> np.ndarray:
        found: np.ndarray = np.repeat(empty[:, None], task.steps, axis=1).astype(dtype)
        found[row[kept], place[kept]] = codes[order[kept]]
        return found

    states = {}
    for name, like in task.first.items():
        space = Binary() if like.dtype == bool else Real() if like.dtype.kind == "f" else Integer(-(2**31), 2**31 - 1)
        codes = cells.codes(name, space)
        # A step that did not happen repeats the first state, since zeros may not be a state at all.
        states[name] = arranged(codes, like.dtype, codes[order[begins]])
    actions = arranged(_labels(cells, "action", task.actions), np.int32, np.full(begins.sum(), -1))
    counts, watched = np.bincount(agent[order[begins]]), Watched(states, actions)  # type: ignore[arg-type]
    return Trajectories(names, counts, watched, _goals(task, cells, agent) if goals else None)


def _cells(source: Source, wanted: list[str], columns: Mapping[str, str]) -> Cells:
    if unknown := [name for name in columns if name not in (*wanted, "goal")]:
        raise DataError(f"columns names {listed(unknown)}, but it takes cogfit's name first, one of: {listed(wanted)}.")
    table, positions = read_aloud(source, [columns.get(name, name) for name in wanted], None), {}
    for name in wanted:
        column = columns.get(name, name)
        if (position := find(table, column, set(), exactly=False)) is None:
            raise DataError(
                f"{table.source} has no column {column!r}.{suggestion(column, table.header)} It has: "
                f"{listed(table.header, 40)}. If it has another name, give columns={{{name!r}: ...}}."
            )
        positions[name] = position
    return Cells(table, positions, ReadOptions())


def _labels(cells: Cells, name: str, known: Sequence[str]) -> np.ndarray:
    return replace(cells, advice="Give the task the names that the table uses.").codes(name, Choice(known))


def _goals(task: HelpTask, cells: Cells, agent: np.ndarray) -> np.ndarray:
    codes = _labels(cells, "goal", task.goals).astype(np.int32)
    goals = codes[np.unique(agent, return_index=True)[1]]
    if (other := codes != goals[agent]).any():
        raise DataError(
            f"{cells.table.place(int(other.argmax()))} gives its agent a second goal. An agent keeps one goal: give "
            "a person who changes theirs a new name in the column of agents."
        )
    return goals
