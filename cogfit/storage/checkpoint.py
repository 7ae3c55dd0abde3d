"""Keeping a long run's finished work, so that the same call resumes it."""

import hashlib
import re
import threading
import time
import uuid
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from typing import Any

import numpy as np
import platformdirs

from cogfit.errors import StorageError
from cogfit.progress import say
from cogfit.storage.archive import Arrays, Format, archive_bytes, read_archive
from cogfit.storage.atomic import PathLike, replacing

CHECKPOINT = Format("checkpoint", 1)
SECONDS_BETWEEN_WRITES = 2.0
_OWN_NAME = re.compile(
    r"""state\.npz | part-[0-9a-f]{32}\.npz
    | [0-9a-f]{24}(\.[0-9a-f]{12})?\.cogfit  # a comparison's policies
    | checkpoint-[0-9a-f]{24}                # the checkpoint of a stage
    | \.cogfit-[0-9a-f]{32}\.tmp             # a write that was killed
    """,
    re.VERBOSE,
)

Checkpoint = PathLike | bool
"""A folder for unfinished work; True for the user's cache folder; False to keep nothing."""
_STAGES: ContextVar[list[tuple[Path, Callable[[], None]]] | None] = ContextVar("stages", default=None)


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


def read_part(path: Path) -> tuple[dict[str, Any], Arrays]:
    """A checkpoint's header and arrays, which are empty if it is damaged."""
    try:
        return read_archive(path, CHECKPOINT)
    except StorageError:
        say(f"The checkpoint {path} is damaged, so its work will be done again.")
        return {}, {}


def find_parts(folder: Path, pattern: str) -> list[Path]:
    """Return the files of a run's checkpoint whose names match, the oldest first."""
    found = [path for place in (folder, _spare(folder)) for path in place.glob(pattern) if path.is_file()]
    return sorted(found, key=lambda path: (path.stat().st_mtime_ns, path))


def write_part(path: Path, header: dict[str, Any], arrays: Arrays) -> bool:
    """Return whether a checkpoint could be written. If not, the run is worth more than its checkpoint."""
    content = archive_bytes(CHECKPOINT, header, arrays)
    failures = []
    for place in (path, _spare(path.parent) / path.name):
        try:
            # The name is cogfit's own, in a folder of its own, so even a damaged file there is replaced.
            with replacing(place) as temporary:
                temporary.write_bytes(content)
            return True
        except StorageError as error:
            failures.append(error)
    say(f"{failures[0]} That work cannot be resumed if the run stops.")
    return False


def finish(folder: Path | None, keep: Callable[[], None]) -> None:
    """Remove a finished run's folder. Within `in_stages` that waits, and `keep` completes it if a later stage stops."""
    if folder and (stages := _STAGES.get()) is not None:
        stages.append((folder, keep))
    elif folder:
        _remove(folder)


def _spare(folder: Path) -> Path:
    """Where work goes if the folder's disk is full. The user's cache is often on another."""
    return platformdirs.user_cache_path("cogfit") / "checkpoints" / f"spare-{fingerprint(str(folder.absolute()))}"


def _remove(folder: Path) -> None:
    """Delete a checkpoint's files, and its folder unless someone has put something else there."""
    for place in (folder, _spare(folder)):
        with suppress(OSError):
            for path in list(place.iterdir()):
                if path.is_symlink() or not _OWN_NAME.fullmatch(path.name):
                    continue
                if path.is_dir():
                    _remove(path)
                else:
                    path.unlink()
            place.rmdir()


@contextmanager
def in_stages() -> Iterator[None]:
    """The runs in this block are stages of one job, such as training and then fitting, and it resumes as a whole."""
    stages: list[tuple[Path, Callable[[], None]]] = []
    outer = _STAGES.set(stages)
    try:
        yield
    except BaseException:
        for _, keep in stages:
            keep()
        raise
    finally:
        _STAGES.reset(outer)
    for stage in stages:
        finish(*stage)


class Journal:
    """Results of a run's costly steps, by key.

    Every method is deterministic given its seed, so a run resumes by starting again and finding its
    costly steps here. No method has to save its own state.
    """

    def __init__(self, folder: Path | None = None) -> None:
        self.folder = folder
        self._found: dict[str, Arrays] = {}
        self._unwritten: dict[str, Arrays] = {}
        self._written_at, self._turn = time.monotonic(), threading.RLock()
        for path in find_parts(folder, "part-*.npz") if folder else []:
            for label, array in read_part(path)[1].items():
                key, name = label.split("/", 1)
                self._found.setdefault(key, {})[name] = array
        self._groups: dict[str, list[Arrays]] = {}
        for key, arrays in self._found.items():
            self._groups.setdefault(key.partition("-")[0], []).append(arrays)

    @property
    def resumed(self) -> bool:
        """Whether an earlier run left work here."""
        return bool(self._found)

    def discard(self) -> None:
        """Forget the earlier run's work, and delete it."""
        self._found, self._groups = {}, {}
        if self.folder:
            _remove(self.folder)

    def get(self, key: str) -> Arrays | None:
        """An earlier run's result for this fingerprint."""
        return self._found.get(key)

    def group(self, prefix: str) -> list[Arrays]:
        """An earlier run's results whose keys are `prefix`, a hyphen and anything."""
        return self._groups.get(prefix, [])

    def put(self, key: str, arrays: Arrays) -> None:
        """Keep a result. A short run never touches the disk."""
        if self.folder:
            with self._turn:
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
            if not write_part(self.folder / f"part-{uuid.uuid4().hex}.npz", {}, flat):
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
    finish(folder, opened.write)
