"""Episodes as a table with a row for each state."""

import numpy as np
import pandas as pd

from cogfit.model.priors import Params, scalars
from cogfit.model.schedule import Columns
from cogfit.model.spaces import decoded
from cogfit.rational.playing import Played, Player, Steps

MOST_ELEMENTS = 200
"""A larger array, such as an image, stays whole in one column."""


def steps_table(player: Player, people: Params, played: Played, steps: Steps) -> pd.DataFrame:
    """Return the table that `Pomdp.episodes` describes."""
    spaces, last = player.declared.designs, steps.step == played.steps[steps.episode]
    given = scalars({name: people[name] for name in player.declared.priors})
    given |= {name: decoded(space, played.designs[name]) for name, space in spaces.items()}
    own = ("episode", "step", "reward", "end", "action")
    columns: dict[str, object] = {"episode": steps.episode, "step": steps.step}
    columns |= {f"given.{name}" if name in own else name: values[steps.episode] for name, values in given.items()}
    columns |= _elements(steps.state | {"observation": steps.observation})
    for name, values in player.space.columns(steps.action[~last]).items():
        taken = pd.Series(values, np.flatnonzero(~last), "Int64" if values.dtype.kind == "i" else None)
        columns[name] = taken.reindex(range(len(last)))
    ends = np.where(played.cut, "deadline" if player.task.deadline else "cut", "done")
    return pd.DataFrame(columns | {"reward": steps.reward, "end": np.where(last, ends[steps.episode], "")})


def _elements(arrays: Columns) -> dict[str, object]:
    columns: dict[str, object] = {}
    for name, values in arrays.items():
        if values[0:1].size > MOST_ELEMENTS:
            columns[name] = list(values)
            continue
        for index in np.ndindex(values.shape[1:]):
            position = f"[{', '.join(map(str, index))}]" if index else ""
            columns[name + position] = values[:, *index]
    return columns
