"""A data file's bytes and text, within the limits on size. It imports little, so that a refusal is quick."""

import bz2
import gzip
import lzma
import math
import zipfile
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

from charset_normalizer import from_bytes

from cogfit.errors import DataError

MOST_BYTES, MOST_LINES = 500_000_000, 5_000_000
ROWS_SEARCHED = 200
"""How far down a header may stand."""
CHUNK = 2**24
ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252"]
"""What spreadsheets and experiment software write, the surest first. A table has too few words to choose by how
natural they look: among more encodings, or with no order, a few accented letters are guessed at random."""

COMPRESSED: dict[str, Callable[..., Any]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
WORKBOOKS = (".xlsx", ".xlsm")
ARROW = (".parquet", ".pq", ".feather", ".arrow")
STATISTICS_PACKAGES = (".sav", ".zsav", ".dta", ".sas7bdat")
R_FILES = (".rds", ".rda", ".rdata")

OTHER_ENDINGS = {
    ".xls": "an Excel 97-2003 workbook",
    ".xlsb": "a binary Excel workbook",
    ".ods": "an OpenDocument spreadsheet",
    ".numbers": "an Apple Numbers spreadsheet",
    ".mat": "a MATLAB file",
    ".psydat": "PsychoPy's own record, beside which it saves a CSV file",
    ".edat2": "an E-Prime file",
    ".edat3": "an E-Prime file",
    ".jasp": "a JASP file",
    ".omv": "a jamovi file",
    ".jzip": "a JATOS archive",
    ".jrzip": "a JATOS archive",
    ".pkl": "a Python pickle",
    ".pickle": "a Python pickle",
    ".npz": "a NumPy archive",
    ".docx": "a Word document",
    ".cogfit": "a trained policy or network",
}
SIGNATURES = {
    b"PK\x03\x04": "a zip archive, or a workbook whose name does not end in .xlsx",
    b"\xd0\xcf\x11\xe0": "an Excel 97-2003 workbook, or another old Office file",
    b"\x1f\x8b": "compressed with gzip, but its name does not end in .gz",
    b"\x28\xb5\x2f\xfd": "compressed with Zstandard",
    b"\x89HDF": "an HDF5 or netCDF file",
    b"\x93NUMPY": "a NumPy array",
    b"\x89PNG": "a picture",
    b"\xff\xd8\xff": "a picture",
    b"%PDF": "a PDF document",
    b"{\\rtf": "a rich text document",
    b"<?xml": "an XML file",
    b"<!DOCTYPE": "a web page",
    b"<!doctype": "a web page",
    b"<html": "a web page",
    b"MATLAB 5": "a MATLAB file",
    b"MATLAB 7": "a MATLAB file",
    b"SQLite format 3": "an SQLite database",
    b"PAR1\x15": "a Parquet file whose name does not end in .parquet",
    b"$FL2": "an SPSS file whose name does not end in .sav",
    b"version https://git-lfs": "a Git LFS pointer, and not the data that it stands for",
}


_KEPT: dict[Path, tuple[tuple[int, int] | None, bytes]] = {}
"""The text files that have been checked and not yet parsed: each one's `_version`, and its bytes."""


def unpacked_name(path: Path) -> Path:
    """The path without any ending that says how it is compressed."""
    return path.with_suffix("") if path.suffix.lower() in COMPRESSED else path


def check_size(path: Path, size: int) -> None:
    """Refuse a file that holds, or unpacks to, this many bytes if they are too many."""
    if size > MOST_BYTES:
        raise DataError(f"{path} holds over {size // 10**6:,} MB, and the limit is {MOST_BYTES // 10**6:,} MB.")


def check_rows(source: object, rows: int) -> None:
    """Refuse a table with this many rows if they are too many."""
    if rows > MOST_LINES:
        raise DataError(f"{source} has more than {MOST_LINES:,} rows, which is the limit.")


def check_limits(path: Path) -> None:
    """Refuse a file that is too large, or that has too many rows, without parsing it.

    Counting a text file's rows takes reading it, so its bytes are kept for `read_text`.
    """
    ending = path.suffix.lower()
    try:
        check_size(path, path.stat().st_size)
        if ending in WORKBOOKS:
            with zipfile.ZipFile(path) as archive:
                check_size(path, sum(item.file_size for item in archive.infolist()))
        elif ending not in (*ARROW, *STATISTICS_PACKAGES, *R_FILES, *OTHER_ENDINGS):
            _keep(path, read_bytes(path))
    except zipfile.BadZipFile as error:
        raise DataError(f"{path} is damaged, or is not an xlsx workbook ({error}).") from error
    except OSError as error:
        raise cannot_read(path, error) from error


def read_bytes(path: Path, opener: Callable[..., Any] | None = None, *, is_text: bool = True) -> bytes:
    """A file's bytes, unpacked as its ending says, or by `opener`. Reading stops as soon as a limit is passed."""
    chunks: list[bytes] = []
    size, row_marks = 0, {b"\n": 0, b"\r": 0}
    try:
        with (opener or COMPRESSED.get(path.suffix.lower(), open))(path, "rb") as file:
            while chunk := file.read(CHUNK):
                if not chunks and is_json(chunk[:1000].decode("ascii", "ignore")):
                    row_marks = {b"{": 0}
                chunks.append(chunk)
                size += len(chunk)
                check_size(path, size)
                if is_text:
                    row_marks = {mark: count + chunk.count(mark) for mark, count in row_marks.items()}
                    check_rows(path, max(row_marks.values()) - ROWS_SEARCHED)
    except (OSError, EOFError, zlib.error, lzma.LZMAError) as error:
        raise cannot_read(path, error) from error
    return b"".join(chunks)


def read_text(path: Path, encoding: str | None) -> tuple[str, str]:
    """A file's text, and the name of the encoding that it was read in."""
    data = _kept_bytes(path) or read_bytes(path)
    for signature, kind in SIGNATURES.items():
        if data.startswith(signature):
            raise other_format(path, kind)
    if encoding is None:
        found = from_bytes(data, cp_isolation=ENCODINGS, threshold=math.inf, preemptive_behaviour=False)
        possible = [name for name in ENCODINGS if any(name in match.could_be_from_charset for match in found)]
        if not possible:
            raise _not_text(path)
        encoding = possible[0].replace("_", "-")
    try:
        text = data.decode(encoding).removeprefix("\ufeff")
    except (UnicodeError, LookupError) as error:
        raise DataError(f"Cannot read {path} as {encoding} text: {error}. Check --encoding (encoding=).") from error
    if "\0" in text:
        raise _not_text(path)
    return text, encoding


def is_json(text: str) -> bool:
    """Whether text begins as a JSON object, or a list of them, does."""
    return "".join(text[:1000].replace("\0", "").split()).lstrip("[").startswith('{"')


def other_format(path: Path, kind: str) -> DataError:
    """The error for a file that is something else."""
    return DataError(
        f"{path} is {kind}. cogfit reads CSV, TSV, xlsx and JSON files, and those of Parquet, SPSS, Stata, SAS and R."
    )


def cannot_read(path: Path, error: Exception) -> DataError:
    """The error for a file that cannot be opened or unpacked."""
    return DataError(f"Cannot read {path}: {getattr(error, 'strerror', None) or error}.")


def _version(path: Path) -> tuple[int, int] | None:
    """A file's size and time, or None for a pipe."""
    return (path.stat().st_size, path.stat().st_mtime_ns) if path.is_file() else None


def _keep(path: Path, data: bytes) -> None:
    """Files past the limit for one, all together, are read again."""
    if len(data) + sum(len(kept) for _, kept in _KEPT.values()) <= MOST_BYTES:
        _KEPT[path.absolute()] = _version(path), data


def _kept_bytes(path: Path) -> bytes:
    """Empty if none were kept, or if the file has changed. A pipe's stay, since it cannot be read again."""
    version, data = _KEPT.pop(path.absolute(), (None, b""))
    if data and version is None:
        _KEPT[path.absolute()] = version, data
    return data if data and version == _version(path) else b""


def _not_text(path: Path) -> DataError:
    return DataError(
        f"{path} is not text in an encoding that cogfit finds by itself. If it is text, name its encoding, as in "
        "--encoding shift_jis or --encoding utf-16-le (encoding=)."
    )
