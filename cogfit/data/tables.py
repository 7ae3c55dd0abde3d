"""Finding the table in a DataFrame, a delimited text file, a workbook or a JSON list."""

import csv
import io
import json
import re
import zipfile
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from numbers import Number
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from cogfit.data.logs import is_log, read_log
from cogfit.data.numbers import is_missing, text_of
from cogfit.errors import DataError, listed
from cogfit.model.base import MOST_ROWS
from cogfit.storage.atomic import PathLike

MOST_BYTES = 500_000_000
ROWS_SEARCHED = 200
# On a tie the comma loses, so that one column of decimal commas stays one column.
SEPARATORS = ("\t", ";", "|", ",")
_NUMERIC = re.compile(r"[\d\s.,;|+-]+")

Source = pd.DataFrame | PathLike
Row = tuple[int, Sequence[Any]]


@dataclass(frozen=True)
class Table:
    """Cells as they were written, column by column, with each row's number in its source.

    `empty` counts the blank rows that lay between the others.
    """

    source: str
    header: list[str]
    columns: list[np.ndarray]
    numbers: np.ndarray
    row_word: str = "row"
    separator: str = ""
    empty: int = 0

    def place(self, row: int, column: int | None = None) -> str:
        """Where a row or cell is, for a message."""
        where = f"{self.source}, {self.row_word} {self.numbers[row]}"
        return where if column is None else f"{where}, column {self.header[column]!r}"

    def take(self, rows: np.ndarray) -> "Table":
        """These rows alone."""
        return replace(self, columns=[column[rows] for column in self.columns], numbers=self.numbers[rows])


def plain(name: object) -> str:
    """A name with its letter case and spacing ironed out."""
    return re.sub(r"[\s_-]+", "_", str(name).strip().casefold())


def read_table(source: Source, wanted: Collection[str], sheet: str | None = None) -> Table:
    """Read a table whose header is the row that holds the most of the `wanted` column names."""
    names = {plain(name) for name in wanted}
    if isinstance(source, pd.DataFrame):
        return _from_frame(source)
    path = Path(source)
    if is_log(path):
        return replace(_from_frame(read_log(path)), source=str(path), row_word="trial")
    if path.suffix.lower() in (".xls", ".ods", ".numbers", ".sav", ".mat"):
        raise DataError(f"cogfit reads CSV, TSV, xlsx and JSON files. Save {path} as one of them.")
    try:
        _check_size(path, path.stat().st_size)
        if path.suffix.lower() in (".xlsx", ".xlsm"):
            return _from_workbook(path, names, sheet)
        text = path.read_text(encoding="utf-8-sig")
        return _from_json(str(path), text) if path.suffix.lower() == ".json" else _from_text(str(path), text, names)
    except UnicodeDecodeError as error:
        raise DataError(f"{path} is not UTF-8 text. In a spreadsheet, save it as 'CSV UTF-8' or xlsx.") from error
    except OSError as error:
        raise DataError(f"Cannot read {path}: {error.strerror}.") from error


def _check_size(path: Path, size: int) -> None:
    if size > MOST_BYTES:
        raise DataError(f"{path} holds {size / 1e6:,.0f} MB, and the limit is {MOST_BYTES / 1e6:,.0f} MB.")


def _from_frame(frame: pd.DataFrame) -> Table:
    if len(frame) > MOST_ROWS:
        raise DataError(f"The table has more than {MOST_ROWS:,} rows, which is the limit.")
    # An index may say who is who, and must not be overlooked.
    named = [name for name in frame.index.names if name is not None and name not in frame.columns]
    frame = frame.reset_index(named) if named else frame
    columns = [_cells(frame.iloc[:, i]) for i in range(frame.shape[1])]
    table = Table("the table", [str(name).strip() for name in frame.columns], columns, np.arange(len(frame)) + 1)
    if frame.empty:
        raise DataError("The table has no rows.")
    # With a single column, an empty row is a missing response and has to be seen as one.
    filled = frame.notna().any(axis=1).to_numpy()
    return replace(table.take(filled), empty=int((~filled).sum())) if len(columns) > 1 else table


def _cells(column: pd.Series) -> np.ndarray:
    """Numbers stay numbers. A list, a date or a duration becomes text."""
    if column.dtype.kind in "biuf":
        return column.to_numpy()
    cells = column.to_numpy(object)
    if pd.api.types.infer_dtype(cells, skipna=False) == "string":
        return cells
    return np.array([cell if isinstance(cell, str | Number | None) else text_of(cell) for cell in cells], object)


def _from_text(source: str, text: str, names: set[str]) -> Table:
    if "\0" in text:
        raise DataError(f"{source} is not UTF-8 text. In a spreadsheet, save it as 'CSV UTF-8' or xlsx.")

    def rows(separator: str) -> Iterator[Row]:
        reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
        line = 1
        try:
            for cells in reader:
                yield line, cells
                line = reader.line_num + 1
        except csv.Error as error:
            raise DataError(f"{source}, line {line}: {error}. Is a quotation mark left open?") from error

    separator = max(SEPARATORS, key=lambda it: _header(rows(it), names)[0])
    if _header(rows(separator), names)[0][0] == 0 and _header(rows(" "), names)[0][0] > 1:
        separator = " "
    table = _from_rows(source, rows(separator), _header(rows(separator), names)[1], "line")
    for index, column in enumerate(table.columns):
        for row in (i for i, cell in enumerate(column) if "\n" in cell):
            if max(line.count(separator) for line in column[row].splitlines()) >= len(table.header) - 1:
                raise DataError(f"{table.place(row, index)}: a quotation mark is left open, and swallows later rows.")
    return replace(table, separator=separator if len(table.header) > 1 else "")


def _from_json(source: str, text: str) -> Table:
    """A list with an object for each trial, as jsPsych saves. A key that an object lacks is an empty cell."""
    try:
        found = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise DataError(f"{source} is not valid JSON: {error}.") from error
    records = found.get("trials") if isinstance(found, dict) else found
    if not records or not isinstance(records, list) or not all(isinstance(record, dict) for record in records):
        raise DataError(f'{source} must hold a list with an object for each trial, as in [{{"rt": 512}}].')
    if (names := len({name for record in records for name in record})) * len(records) > MOST_BYTES / 8:
        raise DataError(f"{source} has {len(records):,} objects with {names:,} different keys, too many for a table.")
    return replace(_from_frame(pd.DataFrame(records, dtype=object)), source=source, row_word="entry")


def _from_workbook(path: Path, names: set[str], sheet: str | None) -> Table:
    try:
        with zipfile.ZipFile(path) as archive:
            _check_size(path, sum(item.file_size for item in archive.infolist()))
        frames = pd.read_excel(path, sheet_name=None, header=None, dtype=object, na_filter=False, engine="openpyxl")
    except (zipfile.BadZipFile, ValueError, KeyError, SyntaxError) as error:
        raise DataError(f"{path} is damaged, or is not an xlsx workbook ({error}).") from error
    sheets = {name: list(enumerate(frame.to_numpy().tolist(), 1)) for name, frame in frames.items()}
    if sheet is not None and sheet not in sheets:
        raise DataError(f"{path} has no sheet {sheet!r}. It has: {listed(sheets)}.")
    headers = {name: _header(rows, names) for name, rows in sheets.items() if sheet in (None, name)}
    best = max(headers, key=lambda name: headers[name][0])
    found = headers[best][0][0]
    rivals = [name for name, (score, _) in headers.items() if found and score[0] >= min(2, found)]
    if len(rivals) > 1:
        raise DataError(f"The sheets {listed(rivals)} of {path} all hold data. Choose one with --sheet (sheet=).")
    return _from_rows(f"{path} (sheet {best})" if len(sheets) > 1 else str(path), sheets[best], headers[best][1], "row")


def _filled(cells: Sequence[Any]) -> int:
    return sum(1 for cell in cells if str(cell).strip())


def _header(rows: Iterable[Row], names: set[str]) -> tuple[tuple[int, int], int]:
    """The best header's score (names found, then width) and its number."""
    best = (0, 0), 0
    for number, cells in islice((row for row in rows if _filled(row[1])), ROWS_SEARCHED):
        score = len(names & {plain(cell) for cell in cells}), _filled(cells)
        if not names:
            # Where any names will do, the header is the row with the most words.
            score = 0, sum(not (is_missing(cell) or _NUMERIC.fullmatch(str(cell))) for cell in cells)
        best = max(best, (score, number), key=lambda it: it[0])
    return best


def _from_rows(source: str, rows: Iterable[Row], header_number: int, row_word: str) -> Table:
    header: list[str] = []
    body, numbers, blanks, has_rows = [], [], [], False
    for number, cells in rows:
        has_rows = has_rows or bool(_filled(cells))
        if number == header_number:
            header = [str(cell).strip() for cell in cells]
            while not header[-1]:
                header.pop()
        elif 0 < header_number < number and any(str(cell).strip() for cell in cells):
            if len(cells) > len(header) and _filled(cells[len(header) :]):
                raise DataError(
                    f"{source}, {row_word} {number} has more cells than the header's {len(header)} "
                    f"({listed(header)}). Is there a decimal comma, or a column with no name?"
                )
            body.append([*cells[: len(header)], *[""] * (len(header) - len(cells))])
            numbers.append(number)
            if len(body) > MOST_ROWS:
                raise DataError(f"{source} has more than {MOST_ROWS:,} rows, which is the limit.")
        elif body:
            blanks.append(number)
    if not header_number and has_rows:
        raise DataError(f"{source} needs a header that names its columns in words.")
    if not body:
        raise DataError(f"{source} has no rows of data.")
    empty = int(np.searchsorted(blanks, numbers[-1]))
    return Table(source, header, list(np.array(body, dtype=object).T), np.array(numbers), row_word, empty=empty)
