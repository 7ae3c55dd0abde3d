"""Keeping a long run's finished work, so that the same call resumes it."""

import hashlib
import shutil
import time
import uuid
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import platformdirs

from cogfit.errors import StorageError
from cogfit.progress import say
from cogfit.storage.archive import Arrays, Format, read_archive, write_archive
from cogfit.storage.atomic import PathLike

CHECKPOINT = Format("checkpoint", 1)
SECONDS_BETWEEN_WRITES = 2.0

Checkpoint = PathLike | bool
"""A folder for unfinished work; True for the user's cache folder; False to keep nothing."""


def fingerprint(*parts: object) -> str:
    """A digest of nested mappings, sequences, arrays, and values with a stable `repr`."""
    digest = hashlib.sha256()

    def add(part: object) -> None:
        if isinstance(part, Mapping):
            add(list(part.items()))
        elif isinstance(part, list | tuple):
            digest.update(f"[{len(part)}".encode())
            for item in part:
                add(item)
        elif isinstance(part, np.ndarray) and part.dtype != object:
            digest.update(f"{part.dtype}{part.shape}".encode() + part.tobytes())
        else:
            digest.update(f"{part.tolist() if isinstance(part, np.ndarray) else part!r};".encode())

    add(parts)
    return digest.hexdigest()[:24]


def checkpoint_folder(checkpoint: Checkpoint, identity: str) -> Path | None:
    """Where the run with this fingerprint keeps its work. A changed run gets another folder."""
    if isinstance(checkpoint, bool):
        return platformdirs.user_cache_path("cogfit") / "checkpoints" / identity if checkpoint else None
    return Path(checkpoint) / f"checkpoint-{identity}"


class Journal:
    """Results of a run's costly steps, by key.

    Every method is deterministic given its seed, so a run resumes by starting again and finding its
    costly steps here. No method has to save its own state.
    """

    def __init__(self, folder: Path | None = None) -> None:
        self.folder = folder
        self._found: dict[str, Arrays] = {}
        self._unwritten: dict[str, Arrays] = {}
        self._written_at = time.monotonic()
        for path in sorted(folder.glob("part-*.npz")) if folder else []:
            try:
                _, arrays = read_archive(path, CHECKPOINT)
            except StorageError:
                say(f"The checkpoint {path} is damaged, so its work will be done again.")
                continue
            for label, array in arrays.items():
                key, name = label.split("/", 1)
                self._found.setdefault(key, {})[name] = array
        self._groups: dict[str, list[Arrays]] = {}
        for key, arrays in self._found.items():
            self._groups.setdefault(key.partition("-")[0], []).append(arrays)

    @property
    def resumed(self) -> bool:
        """Whether an earlier run left work here."""
        return bool(self._found)

    def get(self, key: str) -> Arrays | None:
        """An earlier run's result for this fingerprint."""
        return self._found.get(key)

    def group(self, prefix: str) -> list[Arrays]:
        """An earlier run's results whose keys are `prefix`, a hyphen and anything."""
        return self._groups.get(prefix, [])

    def put(self, key: str, arrays: Arrays) -> None:
        """Keep a result. A short run never touches the disk."""
        if self.folder:
            self._unwritten[key] = arrays
            if time.monotonic() - self._written_at > SECONDS_BETWEEN_WRITES:
                self.write()

    def remember(self, key: str, compute: Callable[[], Arrays]) -> Arrays:
        """The kept result, or else a new one, which is then kept."""
        arrays = self.get(key)
        if arrays is None:
            arrays = compute()
            self.put(key, arrays)
        return arrays

    def write(self) -> None:
        """Put everything on disk."""
        if self.folder and self._unwritten:
            flat = {f"{key}/{name}": a for key, arrays in self._unwritten.items() for name, a in arrays.items()}
            try:
                write_archive(self.folder / f"part-{uuid.uuid4().hex}.npz", CHECKPOINT, {}, flat)
            except StorageError as error:
                say(f"{error} The run goes on, but cannot be resumed if it stops.")
                self.folder = None
        self._unwritten = {}
        self._written_at = time.monotonic()


@contextmanager
def journal(checkpoint: Checkpoint, identity: str) -> Iterator[Journal]:
    """Open a run's journal. It is kept if the block is interrupted or fails, and removed if it finishes."""
    folder = checkpoint_folder(checkpoint, identity)
    opened = Journal(folder)
    try:
        yield opened
    except BaseException:
        opened.write()
        raise
    if folder:
        shutil.rmtree(folder, ignore_errors=True)
