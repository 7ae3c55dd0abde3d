"""Tables that are safe to open in a spreadsheet."""

from typing import Any

import pandas as pd

from cogfit.errors import StorageError
from cogfit.storage.atomic import PathLike, replacing


def write_table(path: PathLike, table: pd.DataFrame) -> None:
    """Write CSV, TSV or xlsx, by the file's ending. Text that looks like a formula stays text."""
    with replacing(path) as temporary:
        ending = temporary.suffix.lower()
        if ending == ".xlsx":
            if len(table) >= 2**20:
                raise StorageError(f"A workbook holds {2**20 - 1:,} rows, not {len(table):,}. Write a CSV file.")
            with pd.ExcelWriter(temporary, engine="openpyxl") as writer:
                table.to_excel(writer, index=False)
                for cell in (cell for row in writer.book.active.iter_rows() for cell in row):
                    cell.data_type = "s" if cell.data_type == "f" else cell.data_type
        else:
            temporary.write_text(as_csv(table, "\t" if ending == ".tsv" else ","), encoding="utf-8", newline="")


def as_csv(table: pd.DataFrame, separator: str = ",") -> str:
    """A table as delimited text, in which nothing looks like a formula."""
    texts = {str(name): [_inert(it) for it in table[name]] for name in table if table[name].dtype.kind not in "biuf"}
    safe = table.assign(**{name: pd.Series(cells, table.index, object) for name, cells in texts.items()})
    return safe.rename(columns=_inert).to_csv(index=False, sep=separator)


def _inert(cell: Any) -> Any:
    return f"'{cell}" if isinstance(cell, str) and cell.startswith(("=", "+", "-", "@", "\t", "\r")) else cell
