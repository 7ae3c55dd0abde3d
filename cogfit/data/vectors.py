"""Finding a vector in a table: as numbered columns, or as a list in each cell of one column."""

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from cogfit.data.numbers import is_missing, text_of
from cogfit.data.options import ReadOptions
from cogfit.data.sequences import list_items
from cogfit.data.tables import Table, plain
from cogfit.errors import DataError, listed
from cogfit.model.vectors import Vectors, numbered_columns


def spellings(vectors: Vectors) -> list[str]:
    """Return the names by which a header may be known to hold these vectors."""
    return [
        spelling
        for name, elements in vectors.items()
        for number in range(len(elements) + 1)
        for spelling in (name, f"{name}_{number}", f"{name}{number}")
    ]


def by_element(vectors: Vectors, options: ReadOptions) -> ReadOptions:
    """Return the options, with each that names a vector given for its elements. `columns` is for `find_vector`."""

    def spread(given: Mapping[str, Any]) -> dict[str, Any]:
        whole = {element: value for name, value in given.items() for element in vectors.get(name, ())}
        return whole | {name: value for name, value in given.items() if name not in vectors}

    constants = spread(options.constants)
    for name in set(options.constants) & set(vectors):
        values = _items(options.constants[name])
        if len(values) not in (1, len(vectors[name])):
            raise DataError(f"The constant for {name} must be one value or {len(vectors[name])}, not {len(values)}.")
        constants |= dict(zip(vectors[name], values * len(vectors[name]), strict=False))
    return replace(options, units=spread(options.units), maps=spread(options.maps), constants=constants)


def find_vector(
    table: Table, name: str, elements: tuple[str, ...], column: Any, taken: set[int]
) -> tuple[Table, dict[str, int]]:
    """Return the table with any column of lists split, and the positions of the elements that it has.

    `column` is the user's word for it, or None: a column of lists, the stem of numbered columns, or each column's name.
    """
    header = [None if position in taken else plain(text) for position, text in enumerate(table.header)]
    stem = plain(name if column is None else column)
    positions = numbered_columns(stem, elements, [text or "" for text in header])
    if stem in header and len(positions) < len(elements):
        if header.count(stem) > 1:
            raise DataError(f"{table.source} has {header.count(stem)} columns called {stem!r}. Rename all but one.")
        return _split(table, header.index(stem), elements)
    if positions or column is None:
        return table, positions
    named = [plain(item) for item in (column if isinstance(column, list | tuple) else str(column).split(","))]
    if len(named) != len(elements) or not set(named) <= set(header):
        raise DataError(
            f"{name} has {len(elements)} values, so {column!r} must name a column of lists, the stem of numbered "
            f"columns, or {len(elements)} columns between commas. {table.source} has: {listed(table.header, 40)}."
        )
    return table, {element: header.index(text) for element, text in zip(elements, named, strict=True)}


def _split(table: Table, position: int, elements: tuple[str, ...]) -> tuple[Table, dict[str, int]]:
    """The first element takes the column's place, so that no other column moves."""
    which, distinct = pd.factorize(table.columns[position], use_na_sentinel=False)
    cells = np.full((len(distinct), len(elements)), "", object)
    for row, cell in zip(cells, distinct.tolist(), strict=True):
        values = _items(cell)
        if len(values) > len(elements):
            # It is refused as any invalid cell is: only in a row that is wanted.
            row[:] = f"{text_of(cell)}: {len(values)} values, and not {len(elements)}"
        else:
            row[: len(values)] = values
    names = [f"{table.header[position]}[{index}]" for index in range(len(elements))]
    first, *others = cells[which].T
    header, columns = [*table.header, *names[1:]], [*table.columns, *others]
    header[position], columns[position] = names[0], first
    positions = [position, *range(len(table.header), len(header))]
    return replace(table, header=header, columns=columns), dict(zip(elements, positions, strict=True))


def _items(cell: Any) -> list[str]:
    """A list's items, without the quotation marks that Python and JSON put around labels."""
    text = text_of(cell)
    items = [] if is_missing(text) else list_items(text)
    return [re.sub(r"""^(['"])(.*)\1$""", r"\2", item) for item in items]
