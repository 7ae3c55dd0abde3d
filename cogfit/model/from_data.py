"""`FromData`: the options and columns of a model that follow from the data which it is fitted to."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from cogfit.model.spaces import Spaces


def _no_options(trials: pd.DataFrame, others: list[str]) -> Mapping[str, Any]:
    return {}


@dataclass(frozen=True, kw_only=True)
class FromData:
    """How a model suits itself to a table, as `diffusion` takes its deadline from the time-outs.

    Both functions get a DataFrame with a row for each trial: `participant`, any block, and the designs, outcomes and
    `columns` that the table has, in the model's units. A missing value is NaN, and no range has been checked yet.

    Attributes:
        options: the options that the data may settle, as they were given. One that was left open is None.
        remake: takes those options by name, and returns the model. They must not change its parameters' names, or
            the names and codes of its outcomes.
        infer: takes the trials to be fitted and the names of the table's other numeric columns, and returns a value
            for each open option whose default does not suit them. It raises `DataError` if a given one is wrong.
            For an aggregate table it gets a row for each condition, with `n` and statistics such as `correct_mean`.
        complete: takes all the trials, and returns whole columns to use in place of the table's. One that is neither
            a design nor an outcome is passed to the model's functions among the designs.
        columns: numbers that a table may have, and that are designs only under some options.
        supplies: the designs that `complete` works out where a table has no column for them.
    """

    options: Mapping[str, Any] = field(default_factory=dict)
    remake: Callable[..., Any] | None = None
    infer: Callable[[pd.DataFrame, list[str]], Mapping[str, Any]] = _no_options
    complete: Callable[[pd.DataFrame], Mapping[str, Any]] | None = None
    columns: Spaces = field(default_factory=dict)
    supplies: tuple[str, ...] = ()

    @property
    def settled(self) -> dict[str, Any]:
        """The options that have a value."""
        return {name: value for name, value in self.options.items() if value is not None}
