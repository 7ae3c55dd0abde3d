"""A user's own table of trials to run."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from cogfit.data.cells import Cells
from cogfit.data.columns import match
from cogfit.data.options import ReadOptions
from cogfit.data.sources import read_aloud
from cogfit.errors import DataError, listed
from cogfit.model.base import BaseModel
from cogfit.model.schedule import Columns
from cogfit.model.spaces import Items, typed


def read_designs(model: BaseModel, source: Any, trials: int) -> Columns:
    """The codes of a table's first trials. A column of blocks that is not a design is numbered from 1."""
    source = pd.DataFrame(source) if isinstance(source, Mapping | list) else source
    table = read_aloud(source, [*model.designs, *filter(None, [model.reset_on])], None)
    table, positions = match(table, model, ReadOptions())
    if missing := [name for name in model.designs if name not in positions]:
        raise DataError(f"{table.source} has no column for {listed(missing)}. It has: {listed(table.header, 40)}.")
    if len(table.numbers) < trials:
        raise DataError(f"{table.source} has {len(table.numbers)} trials, which is fewer than the {trials} asked for.")
    cells, codes = Cells(table, positions, ReadOptions()), {}
    for name, space in model.designs.items():
        absence = model.absences.get(name)
        absent = np.zeros(len(table.numbers), bool)
        if absence:
            absent = absence.holds({absence.cause: cells.codes(absence.cause, model.designs[absence.cause])})
        found = cells.codes(name, space, ~absent)
        codes[name] = typed(space, np.where(absent, absence.stand_in, found) if absence else found)[:trials]
        if isinstance(space, Items) and (repeats := np.flatnonzero(pd.Series(codes[name]).duplicated())).size:
            raise DataError(
                f"{table.place(repeats[0], positions[name])}: this item has come before, and none may repeat."
            )
    if model.reset_on in positions and model.reset_on not in codes:
        labels = cells.labels(model.reset_on)[:trials]
        codes[model.reset_on] = pd.factorize(labels)[0] + 1
    if model.trained_range:
        model.trained_range.check_designs(codes)
    return codes
