"""Tables that are safe to open in a spreadsheet."""

import io
import re
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import pandas as pd

from cogfit.errors import StorageError
from cogfit.storage.atomic import PathLike, writing
from cogfit.storage.ownership import check_output, write_file

_NOT_IN_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


def write_table(path: PathLike, table: pd.DataFrame, kind: str = "table") -> None:
    """Write CSV, TSV or xlsx, by the file's ending. Text that looks like a formula stays text.

    It replaces only an unchanged table that cogfit wrote as the same `kind`, such as `"table of simulated trials"`.
    """
    ending = _ending(path)
    if ending == ".xlsx":
        # openpyxl puts each sheet in a temporary file.
        with writing(path):
            content = _workbook(table)
    else:
        content = as_csv(table, "\t" if ending == ".tsv" else ",").encode("utf-8", "backslashreplace")
    write_file(path, kind, content, receipt=True)


def check_table(path: PathLike, kind: str, inputs: Iterable[PathLike] = ()) -> None:
    """Find out before the work that `write_table` would refuse this path."""
    _ending(path)
    check_output(path, kind, inputs)


def _ending(path: PathLike) -> str:
    ending = Path(path).suffix.lower()
    if ending not in (".csv", ".tsv", ".xlsx", ".txt", ""):
        raise StorageError(f"A table's name must end in .csv, .tsv or .xlsx, and {path} does not.")
    return ending


def as_csv(table: pd.DataFrame, separator: str = ",") -> str:
    """A table as delimited text, in which nothing looks like a formula."""
    return _with_texts(table, _inert).to_csv(index=False, sep=separator)


def _inert(cell: Any) -> Any:
    return f"'{cell}" if isinstance(cell, str) and cell.startswith(("=", "+", "-", "@", "\t", "\r")) else cell


def _workbook(table: pd.DataFrame) -> bytes:
    if len(table) >= 2**20:
        raise StorageError(f"A workbook holds {2**20 - 1:,} rows, not {len(table):,}. Write a CSV file.")
    buffer = io.BytesIO()
    with pd.ExcelWriter(buffer, engine="openpyxl") as writer:
        _with_texts(table, _escaped).to_excel(writer, index=False)
        for row in writer.book.active.iter_rows():
            for cell in row:
                if cell.data_type == "f":
                    cell.data_type = "s"
    return buffer.getvalue()


def _escaped(cell: Any) -> Any:
    """A character that XML cannot hold takes the form that Excel gives it, as `_x001B_`."""
    return _NOT_IN_XML.sub(lambda found: f"_x{ord(found[0]):04X}_", cell) if isinstance(cell, str) else cell


def _with_texts(table: pd.DataFrame, change: Callable[[Any], Any]) -> pd.DataFrame:
    """The table with `change` applied to each heading, and to each cell of the columns that may hold text."""
    changed = table.rename(columns=change)
    for position, dtype in enumerate(table.dtypes):
        if dtype.kind not in "biuf":
            cells = [change(cell) for cell in table.iloc[:, position]]
            changed.isetitem(position, pd.Series(cells, table.index, object).array)
    return changed
