"""A user's own table of trials to run."""

from collections import Counter
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from cogfit.data.cells import Cells
from cogfit.data.columns import match
from cogfit.data.options import ReadOptions
from cogfit.data.sources import read_aloud
from cogfit.data.tables import plain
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


def read_new_designs(model: BaseModel, source: Any) -> pd.DataFrame:
    """Return a file of trials to predict as a table, with numbers in each column that holds nothing else."""
    known = [*model.designs, "participant", *filter(None, [model.block_column])]
    table, spelled = read_aloud(source, known, None), {plain(name): name for name in known}
    header = [name if name in known else spelled.get(plain(name), name) for name in table.header]
    if repeated := [name for name, count in Counter(header).items() if name and count > 1]:
        raise DataError(f"{table.source} has more than one column named {repeated[0]}.")
    positions = {name: position for position, name in enumerate(header)}
    cells, columns = Cells(table, positions, ReadOptions()), {}
    for name, position in positions.items():
        columns[name] = pd.Series(table.columns[position], dtype=object).replace("", None)
        if name != "participant" and not getattr(model.designs.get(name), "labelled", False):
            numbers = pd.Series(cells.each(name, cells.reader(position)), dtype=float)
            if numbers.isna().equals(columns[name].isna()):
                columns[name] = numbers.astype(int) if (numbers % 1 == 0).all() else numbers
    return pd.DataFrame(columns)
