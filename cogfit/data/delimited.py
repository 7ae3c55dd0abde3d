"""The table in text whose cells are separated by commas, semicolons, tabs, bars or spaces."""

import csv
import io
import re
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import replace
from itertools import islice

from cogfit.data.files import MOST_BYTES, ROWS_SEARCHED
from cogfit.data.tables import NUMERIC, Header, Row, Table, find_header, from_rows
from cogfit.errors import DataError

# On a tie the comma loses, so that one column of decimal commas stays one column.
SEPARATORS = ("\t", ";", "|", ",")
COUNTER = re.compile(r"trial.*|ind(ex)?|id|nr?|no|row|number", re.IGNORECASE)


def from_delimited(source: str, text: str, names: Collection[str], by_position: bool, most_cells: int | None) -> Table:
    """The table whose header holds the most of these plain names, under whichever separator gives the best header."""
    text = text.replace("\r\n", "\n").replace("\r", "\n")
    if text.startswith("```"):
        # A table that was pasted from Markdown keeps the fences around it.
        text = re.sub(r"(?m)^```\w*$", "", text)

    def rows(separator: str) -> Iterator[Row]:
        reader = csv.reader(_lines(text), delimiter=separator, skipinitialspace=True)
        line = 1
        for cells in reader:
            yield line, cells
            line = reader.line_num + 1

    with _cells_of_any_length():
        headers = {separator: find_header(rows(separator), names) for separator in (*SEPARATORS, " ")}
        separator = max(SEPARATORS, key=lambda mark: headers[mark][:2])
        header, spaced = headers[separator], headers[" "]
        if not header.names_found and (spaced.names_found > 1 or (by_position and header.width == 1 < spaced.width)):
            separator, header = " ", spaced
        if most_cells is not None and len(header.cells) * (text.count("\n") - header.number) > 1.01 * most_cells:
            raise DataError(f"{source} has more than {most_cells:,} cells, which is the limit.")
        if _has_row_names(text, rows(separator), header, separator):
            header = header._replace(cells=["", *header.cells])
        table = from_rows(source, rows(separator), header, "line", by_position)
    if '"' in text:
        _refuse_open_quotes(table, separator)
    return replace(table, separator=separator if len(table.header) > 1 else "")


def _lines(text: str) -> Iterator[str]:
    """Lines one by one, where `io.StringIO` would first copy the whole text at four bytes a letter."""
    start = 0
    while start < len(text):
        end = text.find("\n", start + io.DEFAULT_BUFFER_SIZE) + 1 or len(text)
        yield from io.StringIO(text[start:end])
        start = end


@contextmanager
def _cells_of_any_length() -> Iterator[None]:
    """A cell may hold a whole mouse track. The limit is the `csv` module's global state, so it is put back."""
    before = csv.field_size_limit(MOST_BYTES)
    try:
        yield
    finally:
        csv.field_size_limit(before)


def _has_row_names(text: str, rows: Iterator[Row], header: Header, separator: str) -> bool:
    """Whether each row starts with a name that the header has no cell for, as R's `write.table` writes it.

    A decimal comma, or a last column with no name, also makes rows one cell too long. So the names must be quoted,
    or else count upward where no comma separates the cells and the header's first column is not itself the count.
    """
    body = list(islice((row for row in rows if row[0] > header.number and row[1]), ROWS_SEARCHED))
    if not body or any(len(cells) != len(header.cells) + 1 for _, cells in body):
        return False
    firsts = [cells[0] for _, cells in body]
    if len(set(firsts)) < len(firsts) or not any(cells[-1].strip() for _, cells in body):
        return False
    line = next(islice(_lines(text), body[0][0] - 1, None))
    if line.startswith('"') and firsts[0].isdecimal() and not all(part.endswith('"') for part in line.split()[-1:]):
        return True
    if separator == "," or not all(name.isdecimal() for name in firsts):
        return False
    counts_upward = sorted(firsts, key=int) == firsts
    second_counts = all(cells[1].isdecimal() for _, cells in body)
    return counts_upward and (second_counts or not COUNTER.fullmatch(header.cells[0]))


def _refuse_open_quotes(table: Table, separator: str) -> None:
    """A stray quotation mark makes one cell of the rows that follow it. A real cell's lines do not look like rows."""
    for position, column in enumerate(table.columns):
        for row in (row for row, cell in enumerate(column) if "\n" in cell):
            first, second = (line.split(separator) for line in column[row].split("\n", 2)[:2])
            own = [*(cells[row] for cells in table.columns[:position]), *first]
            is_whole_row = len(own) == len(table.header) and position < len(second) <= len(own)
            pairs = [
                (bool(NUMERIC.fullmatch(above)), bool(NUMERIC.fullmatch(below)))
                for above, below in zip(own, second, strict=False)
                if above.strip() and below.strip()
            ]
            alike = sum(above == below for above, below in pairs)
            if is_whole_row and alike > 0.6 * len(pairs) and (len(second) == len(own) or any(map(all, pairs))):
                raise DataError(
                    f"{table.place(row, position)}: a quotation mark is left open, and swallows later rows."
                )
