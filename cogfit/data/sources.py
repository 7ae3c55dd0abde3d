"""`read_table`: from a DataFrame or a file of any format that cogfit reads, to a `Table`."""

import os
from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from cogfit.data import files, packages
from cogfit.data.delimited import from_delimited
from cogfit.data.logs import is_log, read_log
from cogfit.data.options import ReadOptions
from cogfit.data.records import from_json
from cogfit.data.tables import Source, Table, from_frame, plain
from cogfit.errors import DataError
from cogfit.progress import say

AS_SAVED = ReadOptions()


def read_table(
    source: Source, wanted: Collection[str], options: ReadOptions = AS_SAVED, most_cells: int | None = None
) -> Table:
    """The table whose header holds the most of the `wanted` names, and of the columns that the options name."""
    if isinstance(source, pd.DataFrame):
        return from_frame(source)
    path = Path(source)
    if is_log(path):
        return replace(from_frame(read_log(path), str(path)), row_word="trial")
    given = [str(column) for column in options.columns.values()]
    by_position = bool(given) and all(column.isdecimal() for column in given)
    names = {plain(name) for name in [*wanted, *([] if by_position else given)]}
    ending = files.unpacked_name(path).suffix.lower()
    if ending in files.OTHER_ENDINGS:
        raise files.other_format(path, files.OTHER_ENDINGS[ending])
    if path.suffix.lower() in (*files.WORKBOOKS, *files.ARROW, *files.STATISTICS_PACKAGES, *files.R_FILES):
        packages.check_file(path)
        if ending in files.WORKBOOKS:
            return packages.from_workbook(path, names, options.sheet, by_position)
        if ending in files.R_FILES:
            return packages.from_r(path, names, options.sheet, options.encoding)
        if ending in files.ARROW:
            return packages.from_arrow(path)
        return packages.from_statistics_package(path, options.encoding)
    text, encoding = files.read_text(path, options.encoding)
    if ending == ".json" or files.is_json(text):
        return replace(from_json(str(path), text), encoding=encoding)
    return replace(from_delimited(str(path), text, names, by_position, most_cells), encoding=encoding)


def read_aloud(source: Source, wanted: Collection[str], encoding: str | None, most_cells: int | None = None) -> Table:
    """`read_table` for a caller that keeps no notes. It says which encoding it found, unless that is UTF-8."""
    table = read_table(source, wanted, ReadOptions(encoding=encoding), most_cells)
    if encoding is None and table.encoding not in ("", "utf-8"):
        say(f"Read {table.source} as {table.encoding} text. If that is wrong, save it as UTF-8.")
    return table


def sources_of(data: Source | Sequence[Source]) -> list[Source]:
    """One source or several, as a list."""
    sources: list[Any] = list(data) if isinstance(data, list | tuple) else [data]
    if not sources or not all(isinstance(source, pd.DataFrame | str | os.PathLike) for source in sources):
        raise DataError(f"data must be a DataFrame, a file's path, or a list of them, not {type(data).__name__}.")
    paths = pd.Series([Path(source).resolve() for source in sources if not isinstance(source, pd.DataFrame)])
    if paths.duplicated().any():
        raise DataError(f"The file {paths[paths.duplicated()].iloc[0]} is given twice.")
    return sources
