"""`Table`: cells as they were written, and how one is found in a DataFrame or among a file's rows."""

import re
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from numbers import Number
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from cogfit.data.files import ROWS_SEARCHED, check_rows
from cogfit.data.numbers import is_missing, text_of
from cogfit.errors import DataError, listed
from cogfit.storage.atomic import PathLike

NUMERIC = re.compile(r"[\d\s.,;|+-]+")

Source = pd.DataFrame | PathLike
Row = tuple[int, Sequence[Any]]
"""A row's number in its source, and its cells."""


@dataclass(frozen=True)
class Table:
    """Cells as they were written, column by column, with each row's number in its source.

    Attributes:
        empty: how many blank rows lay between the others.
        parts: where one file holds several people's results one after another, the result that each row is from.
        encoding: that of a text file.
    """

    source: str
    header: list[str]
    columns: list[np.ndarray]
    numbers: np.ndarray
    row_word: str = "row"
    separator: str = ""
    empty: int = 0
    parts: np.ndarray | None = None
    encoding: str = ""

    def place(self, row: int, column: int | None = None) -> str:
        """Where a row or cell is, for a message."""
        where = f"{self.source}, {self.row_word} {self.numbers[row]}"
        return where if column is None else f"{where}, column {self.header[column]!r}"

    def take(self, rows: np.ndarray) -> "Table":
        """These rows alone."""
        return replace(
            self,
            columns=[column[rows] for column in self.columns],
            numbers=self.numbers[rows],
            parts=None if self.parts is None else self.parts[rows],
        )

    def with_column(self, name: str, cells: np.ndarray) -> "Table":
        """The table with one more column, at its end."""
        return replace(self, header=[*self.header, name], columns=[*self.columns, cells])


class Header(NamedTuple):
    """The row that is most like a header. Of two, the greater is the better."""

    names_found: int
    width: int
    number: int
    cells: Sequence[Any]


def plain(name: object) -> str:
    """A name with its letter case and spacing ironed out."""
    return re.sub(r"[\s_-]+", "_", text_of(str(name)).casefold())


def from_frame(frame: pd.DataFrame, source: str = "the table") -> Table:
    """The table in a DataFrame."""
    check_rows(source, len(frame))
    # An index may say who is who, and must not be overlooked.
    named = [name for name in frame.index.names if name is not None and name not in frame.columns]
    frame = frame.reset_index(named) if named else frame
    if frame.empty:
        raise DataError(f"There are no rows in {source}.")
    columns = [_cells(frame.iloc[:, position]) for position in range(frame.shape[1])]
    table = Table(source, [text_of(str(name)) for name in frame.columns], columns, np.arange(len(frame)) + 1)
    # With a single column, an empty row is a missing response and has to be seen as one.
    filled = frame.notna().any(axis=1).to_numpy()
    return replace(table.take(filled), empty=int((~filled).sum())) if len(columns) > 1 else table


def _cells(column: pd.Series) -> np.ndarray:
    """Numbers stay numbers. A list, a date or a duration becomes text."""
    if column.dtype.kind in "biuf" and isinstance(column.dtype, np.dtype):
        return column.to_numpy()
    cells = column.to_numpy(object)
    if pd.api.types.infer_dtype(cells, skipna=False) == "string":
        return cells
    return np.array([cell if isinstance(cell, str | Number | None) else text_of(cell) for cell in cells], object)


def count_filled(cells: Sequence[Any]) -> int:
    """How many of a row's cells hold something."""
    return sum(1 for cell in cells if str(cell).strip())


def find_header(rows: Iterable[Row], names: Collection[str]) -> Header:
    """The first of the rows that hold the most of these plain names, and then the most cells."""
    best = Header(0, 0, 0, ())
    for number, cells in islice((row for row in rows if count_filled(row[1])), ROWS_SEARCHED):
        if names:
            score = len({plain(cell) for cell in cells}.intersection(names)), count_filled(cells)
        else:
            # Where any names will do, the header is the row with the most words.
            score = 0, sum(not (is_missing(cell) or NUMERIC.fullmatch(str(cell))) for cell in cells)
        if score > best[:2]:
            best = Header(*score, number, cells)
    return best


def from_rows(source: str, rows: Iterable[Row], header: Header, row_word: str, by_position: bool = False) -> Table:
    """The table under a header. With `by_position`, columns are wanted by number and there may be no header."""
    names = [text_of(str(cell)) for cell in header.cells]
    while names and not names[-1]:
        names.pop()
    first_row = header.number + 1
    if not header.names_found and _holds_data(names):
        if not by_position:
            raise DataError(
                f"{source} has no header: {row_word} {header.number} holds {listed(names, 6)}. Add a row that names "
                "the columns, or give them by number, as in --column rt=3 (columns=)."
            )
        source, first_row = f"{source} (no header)", 0
        names = [str(position + 1) for position in range(len(names))]

    body: list[list[Any]] = []
    numbers, blanks = [], []
    for number, cells in rows:
        if not any(str(cell).strip() for cell in cells):
            blanks += [number] if body else []
        elif not names:
            raise DataError(f"{source} needs a header that names its columns in words.")
        elif number >= first_row:
            if len(cells) > len(names) and count_filled(cells[len(names) :]):
                raise DataError(
                    f"{source}, {row_word} {number} has more cells than the header's {len(names)} "
                    f"({listed(names)}). Is there a decimal comma, or a column with no name?"
                )
            body.append([*cells[: len(names)], *[""] * (len(names) - len(cells))])
            numbers.append(number)
    if not body:
        raise DataError(f"{source} has no rows of data.")
    check_rows(source, len(body))
    empty = int(np.searchsorted(blanks, numbers[-1]))
    table = Table(source, names, list(np.array(body, dtype=object).T), np.array(numbers), row_word, empty=empty)
    return _without_repeated_headers(table)


def _holds_data(names: list[str]) -> bool:
    """Whether a would-be header has numbers in it that do not merely count the columns."""
    numbers = [name for name in names if re.fullmatch(r"[+-]?[\d.,]*\d", name)]
    counting = any(numbers == [str(start + step) for step in range(len(numbers))] for start in (0, 1))
    return bool(numbers) and not (counting and len(numbers) > 1)


def _without_repeated_headers(table: Table) -> Table:
    """Files that were joined end to end, as JATOS joins results, repeat their header."""
    repeats = np.ones(len(table.numbers), bool)
    for name, column in zip(table.header, table.columns, strict=True):
        repeats[repeats] = column[repeats] == name
    if not repeats.any() or repeats.all() or not any(re.search(r"[^\W\d]", name) for name in table.header):
        return table
    return replace(table, parts=np.cumsum(repeats)).take(~repeats)
