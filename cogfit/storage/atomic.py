"""Writing files so that a reader finds the old ones or the new ones, never a part or a mixture."""

import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path

from cogfit.errors import StorageError

PathLike = str | os.PathLike[str]
TEMPORARY = ".cogfit-*.tmp"

Changes = dict[Path, Path | None]
"""For each file, the temporary file that is to replace it, or None if it is to be deleted."""
_WAITING: ContextVar[Changes | None] = ContextVar("waiting", default=None)


@contextmanager
def writing(path: PathLike) -> Iterator[None]:
    """Turn the system's errors in this block into one that names `path`."""
    try:
        yield
    except OSError as error:
        raise StorageError(f"Cannot write {path}: {error.strerror or error}.") from error


@contextmanager
def replacing(path: PathLike) -> Iterator[Path]:
    """Yield a temporary path to write, which replaces `path` if the block finishes.

    It does not ask whose file that is. For a path that a user chose, call `ownership.write_file`.
    """
    target = Path(path)
    temporary = _beside(target)
    try:
        with writing(target):
            target.parent.mkdir(parents=True, exist_ok=True)
            yield temporary
            _flush(temporary)
            temporary.replace(target)
    finally:
        _discard(temporary)


def put(path: Path, content: bytes) -> None:
    """Replace a file at once, or within `together`, when that ends."""
    waiting = _WAITING.get()
    if waiting is None:
        with replacing(path) as temporary:
            temporary.write_bytes(content)
        return
    _discard(waiting.get(path))
    temporary = waiting[path] = _beside(path)
    with writing(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        temporary.write_bytes(content)
        _flush(temporary)


@contextmanager
def together() -> Iterator[Changes]:
    """Hold back every `put` in this block, and make all of the changes if it finishes, or else none.

    Yields the changes so far, to which the caller may add.
    """
    changes: Changes = {}
    outer = _WAITING.set(changes)
    try:
        yield changes
        _commit(changes)
    finally:
        _WAITING.reset(outer)
        for temporary in changes.values():
            _discard(temporary)


def _commit(changes: Changes) -> None:
    # Every old file leaves before a new one arrives, so that even a power cut leaves no mixture of two runs.
    earlier = {path: _beside(path) for path in changes if path.exists()}
    arriving = {path: temporary for path, temporary in changes.items() if temporary}
    try:
        for path, aside in earlier.items():
            with writing(path):
                path.replace(aside)
        for path, temporary in arriving.items():
            with writing(path):
                temporary.replace(path)
    except BaseException:
        for path, temporary in arriving.items():
            if not temporary.exists():
                _discard(path)
        for path, aside in earlier.items():
            with suppress(OSError):
                aside.replace(path)
        raise
    for aside in earlier.values():
        _discard(aside)


def _beside(path: Path) -> Path:
    return path.parent / TEMPORARY.replace("*", uuid.uuid4().hex)


def _flush(path: Path) -> None:
    with path.open("rb+") as file:
        os.fsync(file.fileno())


def _discard(path: Path | None) -> None:
    if path:
        with suppress(OSError):
            path.unlink()
