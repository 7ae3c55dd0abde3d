"""A file of JSON lines that only grows, and whose every finished line survives a crash."""

import json
import os
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from cogfit.errors import StorageError
from cogfit.storage.archive import Format
from cogfit.storage.atomic import PathLike

EXPERIMENT_LOG = Format("experiment log", 1)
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
    """The first line is a header, and each other is a record.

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
        line = b"\n" * (not self._ended) + json.dumps(record, allow_nan=False).encode() + b"\n"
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
            ours = self.header is not None or b'{"format": "'.startswith(line[:12])
            if ours and not line.endswith((b"\n", b"\r")):
                return False
            raise StorageError(
                f"Line {number} of {self.path} is damaged, or it is not a cogfit {self.kind.name}."
            ) from error
        if self.header is None:
            self.kind.check(self.path, record.get("format"), record.get("version"))
            self.header = record
        else:
            self.records.append(record)
        return True
