"""A file of JSON lines that only grows, and whose every finished line survives a crash."""

import json
import os
import zlib
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from cogfit.errors import StorageError
from cogfit.storage.archive import Format
from cogfit.storage.atomic import PathLike

EXPERIMENT_LOG = Format("experiment log", 2)
FIRST_CHECKED_VERSION = 2
MOST_BYTES = 50_000_000


class Transcript:
    """A header and records in memory, for an owner who keeps them in its own way."""

    path: Path | str = "The session"

    def __init__(self, header: dict[str, Any] | None = None, records: Iterable[dict[str, Any]] = ()) -> None:
        self.header, self.records = header, list(records)

    def begin(self, header: Mapping[str, Any]) -> None:
        """Start a new session."""
        self.header = dict(header)

    def append(self, record: Mapping[str, Any]) -> None:
        """Add a record."""
        self.records.append(dict(record))


class Log(Transcript):
    """The first line is a header, and each other is a record. Every line starts with a checksum of its other fields.

    A last line that a crash cut short was never acknowledged. Reading passes over it, and the next record replaces it.

    Attributes:
        header: None if the file is absent or empty.
    """

    path: Path

    def __init__(self, path: PathLike, kind: Format) -> None:
        self.path, self.kind = Path(path).absolute(), kind
        super().__init__()
        try:
            if self.path.exists() and self.path.stat().st_size > MOST_BYTES:
                raise StorageError(f"{path} is over {MOST_BYTES / 1e6:.0f} MB, so it is not a cogfit {kind.name}.")
            raw = self.path.read_bytes() if self.path.exists() else b""
        except OSError as error:
            raise StorageError(f"Cannot read {path}: {error.strerror}.") from error
        self._size, self._whole, self._ended = len(raw), 0, True
        for number, line in enumerate(raw.splitlines(keepends=True), 1):
            if line.strip() and not self._take(number, line):
                break
            self._whole, self._ended = self._whole + len(line), line.endswith(b"\n")

    def begin(self, header: Mapping[str, Any]) -> None:
        """Write the header of a new log."""
        self.append({"format": self.kind.name, "version": self.kind.version, **header})

    def append(self, record: Mapping[str, Any]) -> None:
        """Add a line, and return once it is on the disk. If that fails, the log is as it was."""
        text = json.dumps({"checksum": _checksum(record), **record}, allow_nan=False)
        line = f"{text}\n".encode() if self._ended else f"\n{text}\n".encode()
        try:
            if self._size and not self.path.exists():
                raise StorageError(f"{self.path} has been moved or deleted. Put it back, and try again.")
            self.path.parent.mkdir(parents=True, exist_ok=True)
            with self.path.open("ab", buffering=0) as file:
                if file.tell() != self._size:
                    raise StorageError(
                        f"{self.path} has been changed by something else. Each person needs a log of their own, "
                        "open in one place. Make a new Experiment on it to go on from what it now holds."
                    )
                try:
                    file.truncate(self._whole)
                    if file.write(line) != len(line):
                        raise OSError(0, "the disk is full")
                    os.fsync(file.fileno())
                except BaseException:
                    with suppress(OSError):
                        self._size = file.truncate(self._whole)
                    raise
        except OSError as error:
            raise StorageError(f"Cannot write {self.path}: {error.strerror}.") from error
        self._size = self._whole = self._whole + len(line)
        self._ended = True

    def _take(self, number: int, line: bytes) -> bool:
        try:
            record = dict(json.loads(line))
        except (ValueError, TypeError) as error:
            if self._unfinished(line):
                return False
            raise StorageError(
                f"Line {number} of {self.path} is damaged, or it is not a cogfit {self.kind.name}."
            ) from error
        checksum = record.pop("checksum", None)
        if self.header is None:
            self.kind.check(self.path, record.get("format"), record.get("version"))
            self.header = record
        else:
            self.records.append(record)
        checked = checksum is not None or self.header["version"] >= FIRST_CHECKED_VERSION
        if checked and checksum != _checksum(record):
            raise StorageError(
                f"Line {number} of {self.path} is damaged or has been edited: it does not match its checksum."
            )
        return True

    def _unfinished(self, line: bytes) -> bool:
        """Whether a line is the start of one that cogfit was writing, and so may be replaced."""
        if line.endswith((b"\n", b"\r")):
            return False
        if self.header and line.endswith(b"\0"):
            # After a power cut, some file systems fill what was not written with zeros.
            return True
        text = line.decode("latin-1")
        with suppress(ValueError):
            json.JSONDecoder().raw_decode(text)
            # The record is whole, so it is the line's ending that is damaged.
            return False
        unchecked_start = '{"trial": ' if self.header else f'{{"format": "{self.kind.name}"'
        return any(start.startswith(text[: len(start)]) for start in ('{"checksum": "', unchecked_start))


def _checksum(record: Mapping[str, Any]) -> str:
    return f"{zlib.crc32(json.dumps(record).encode()):08x}"
