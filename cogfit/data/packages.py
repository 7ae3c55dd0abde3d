"""The table in another program's own file, read by that format's library: Excel, Parquet, SPSS, Stata, SAS or R."""

import bz2
import gzip
import importlib
import lzma
import warnings
import zipfile
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from itertools import accumulate
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from cogfit.data.files import ARROW, R_FILES, STATISTICS_PACKAGES, check_limits, check_rows, check_size, read_bytes
from cogfit.data.numbers import Labelled
from cogfit.data.tables import Table, find_header, from_frame, from_rows, plain
from cogfit.errors import CogfitError, DataError, flag, listed

R_PACKINGS: dict[bytes, Any] = {b"\x1f\x8b": gzip.open, b"BZ": bz2.open, b"\xfd7": lzma.open}


def from_workbook(path: Path, names: Collection[str], sheet: str | None, by_position: bool) -> Table:
    """The table on the one sheet that has these plain names, or on the sheet that is named."""
    try:
        frames = pd.read_excel(path, sheet_name=None, header=None, dtype=object, na_filter=False, engine="openpyxl")
    except (zipfile.BadZipFile, ValueError, KeyError, SyntaxError) as error:
        raise DataError(f"{path} is damaged, or is not an xlsx workbook ({error}).") from error
    sheets = {name: list(enumerate(frame.to_numpy().tolist(), 1)) for name, frame in frames.items()}
    headers = {name: find_header(rows, names) for name, rows in sheets.items()}
    best = _chosen(path, "sheet", {name: header[:2] for name, header in headers.items()}, sheet)
    source = f"{path} (sheet {best})" if len(sheets) > 1 else str(path)
    return from_rows(source, sheets[best], headers[best], "row", by_position)


def check_file(path: Path) -> None:
    """Refuse a data file that is past a limit, without reading its table."""
    check_limits(path)
    ending = path.suffix.lower()
    if ending in ARROW:
        with _reading(path, _arrow_format(path), "pyarrow.dataset") as datasets:
            dataset = datasets.dataset(path, format=_arrow_format(path).lower())
            check_rows(path, dataset.count_rows())
            for size in accumulate(batch.nbytes for batch in dataset.to_batches()):
                check_size(path, size)
    elif ending in STATISTICS_PACKAGES:
        # Only counts are wanted, and any byte is a letter in this encoding.
        about = _read_statistics_package(path, metadataonly=True, encoding="ISO-8859-1")[1]
        check_rows(path, about.number_rows or 0)
        check_size(path, 8 * (about.number_rows or 0) * about.number_columns)
    elif ending in R_FILES:
        _r_bytes(path)


def from_arrow(path: Path) -> Table:
    """The table in a Parquet or Feather file."""
    with _reading(path, _arrow_format(path), "pyarrow.dataset") as datasets:
        frame = datasets.dataset(path, format=_arrow_format(path).lower()).to_table().to_pandas()
    return from_frame(frame, str(path))


def from_statistics_package(path: Path, encoding: str | None) -> Table:
    """The table in an SPSS, Stata or SAS file. A cell with a value label is both its label and its number."""
    frame, about = _read_statistics_package(path, encoding=encoding)
    table = from_frame(frame, str(path))
    labels = [about.variable_value_labels.get(name, {}) for name in frame.columns]
    return replace(table, columns=[_labelled(*pair) for pair in zip(table.columns, labels, strict=True)])


def from_r(path: Path, names: Collection[str], sheet: str | None, encoding: str | None) -> Table:
    """The data frame in an .rds file, or the one in an .RData file that has these plain names or is named."""
    with _reading(path, "R", "rdata") as rdata, warnings.catch_warnings():
        # It warns of each class that it has no constructor for, such as a tibble's, and reads the frame beneath.
        warnings.simplefilter("ignore")
        ending = ".rds" if path.suffix.lower() == ".rds" else ".rda"
        parsed = rdata.parser.parse_data(_r_bytes(path), extension=ending)
        found = rdata.conversion.convert(parsed, default_encoding=encoding or "utf-8")
    objects = found if isinstance(found, Mapping) else {path.stem: found}
    frames = {str(name): frame for name, frame in objects.items() if isinstance(frame, pd.DataFrame)}
    if not frames:
        raise DataError(f"{path} holds no data frame. In R, save one with saveRDS(as.data.frame(x), file).")
    scores = {name: (sum(plain(it) in names for it in frame), frame.shape[1]) for name, frame in frames.items()}
    best = _chosen(path, "data frame", scores, sheet)
    return from_frame(frames[best], f"{path} (data frame {best})" if len(frames) > 1 else str(path))


def _arrow_format(path: Path) -> str:
    return "Feather" if path.suffix.lower() in (".feather", ".arrow") else "Parquet"


def _read_statistics_package(path: Path, **settings: Any) -> tuple[pd.DataFrame, Any]:
    readers = {".dta": ("Stata", "read_dta"), ".sas7bdat": ("SAS", "read_sas7bdat")}
    kind, function = readers.get(path.suffix.lower(), ("SPSS", "read_sav"))
    with _reading(path, kind, "pyreadstat") as pyreadstat:
        return getattr(pyreadstat, function)(str(path), **settings)


def _r_bytes(path: Path) -> bytes:
    with path.open("rb") as file:
        opener = R_PACKINGS.get(file.read(2), open)
    return read_bytes(path, opener, is_text=False)


def _chosen(path: Path, kind: str, scores: Mapping[str, tuple[int, int]], named: str | None) -> str:
    """Which of a file's tables to read, given how many wanted names each has, and its width."""
    if named is not None:
        if named not in scores:
            raise DataError(f"{path} has no {kind} {named!r}. It has: {listed(scores)}.")
        return named
    best = max(scores, key=lambda name: scores[name])
    found = scores[best][0]
    rivals = [name for name, score in scores.items() if found and score[0] >= min(2, found)]
    if len(rivals) > 1:
        raise DataError(
            f"The {kind}s {listed(rivals)} of {path} all hold data. Choose one, as in {flag('--sheet', best)} (sheet=)."
        )
    return best


@contextmanager
def _reading(path: Path, kind: str, module: str) -> Iterator[Any]:
    """Give the library for a format, and explain its absence or its failure."""
    try:
        library = importlib.import_module(module)
    except ImportError as error:
        package = module.partition(".")[0]
        raise DataError(
            f"Reading {kind} files, such as {path}, needs {package}. Run pip install {package}, or install cogfit's "
            "formats extra."
        ) from error
    try:
        yield library
    except CogfitError:
        raise
    except Exception as error:  # Each library raises many unrelated types.
        raise DataError(f"{path} is damaged, or is not in {kind} format ({str(error).strip()[:200]}).") from error


def _labelled(cells: np.ndarray, labels: Mapping[Any, str]) -> np.ndarray:
    if not labels or cells.dtype == object or len(set(labels.values())) < len(labels):
        return cells
    known = {code: Labelled(label, code) for code, label in labels.items()}
    return np.array([known.get(cell, cell) for cell in cells.tolist()], object)
