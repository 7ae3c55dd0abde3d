"""Reading a wide matrix of test answers: one row a person, and one column an item."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from cogfit.data.cells import Cells
from cogfit.data.numbers import text_of
from cogfit.data.options import ReadOptions
from cogfit.data.people import SURELY
from cogfit.data.sources import read_aloud
from cogfit.data.tables import Source, Table, plain
from cogfit.errors import DataError, listed, suggestion
from cogfit.model.spaces import Binary

MOST_ITEMS, MOST_CELLS = 2000, 20_000_000


def read_responses(source: Source, items: Sequence[str] | None = None, encoding: str | None = None) -> pd.DataFrame:
    """Answers as 1, 0 or NaN, indexed by any column of ids and otherwise by row number.

    Without `items`, every column but one of ids is an item.
    """
    items = [] if items is None else [items] if isinstance(items, str) else list(items)
    source = pd.DataFrame(source) if isinstance(source, np.ndarray) else source
    table = read_aloud(source, items, encoding, None if items else MOST_CELLS)
    ids = [position for position in range(len(table.header)) if _holds_ids(table, position)]
    names = [str(name) for name in items] if items else [n for i, n in enumerate(table.header) if i not in ids]
    if not 2 <= len(names) <= MOST_ITEMS or len(names) * len(table.numbers) > MOST_CELLS:
        raise DataError(
            f"{table.source} has {len(names):,} items and {len(table.numbers):,} people. A matrix has from 2 to "
            f"{MOST_ITEMS:,} items, and at most {MOST_CELLS:,} cells."
        )
    positions = {name: _position(table, name) for name in names}
    advice = "Score each answer as 1, 0 or empty. If that column is not an item, name those that are with items=."
    cells = Cells(table, positions, ReadOptions(), advice=advice)
    answers = {name: cells.codes(name, Binary(), may_be_missing=True) for name in names}
    people = [text_of(cell) for cell in table.columns[ids[0]]] if ids else table.numbers
    matrix = pd.DataFrame(answers, index=pd.Index(people, name="participant"))
    return matrix[(matrix.index != "") | matrix.notna().any(axis=1).to_numpy()]


def _holds_ids(table: Table, position: int) -> bool:
    name = plain(table.header[position]).replace("_", "")
    return not name or name.startswith("unnamed:") or bool(SURELY.fullmatch(name))


def _position(table: Table, name: str) -> int:
    found = [i for i, it in enumerate(table.header) if it == name]
    found = found or [i for i, it in enumerate(table.header) if plain(it) == plain(name)]
    if len(found) > 1:
        raise DataError(f"{table.source} has {len(found)} columns called {name!r}. Give each item its own name.")
    if not found:
        raise DataError(
            f"{table.source} has no item {name!r}. It has: {listed(table.header)}.{suggestion(name, table.header)}"
        )
    return found[0]
