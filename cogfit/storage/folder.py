"""A folder of results: one run has it at a time, and replaces its files all together or not at all."""

import shutil
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path

import filelock

from cogfit.errors import StorageError
from cogfit.progress import say
from cogfit.storage.atomic import PathLike, together, writing
from cogfit.storage.ownership import check_replaceable, check_writable
from cogfit.storage.receipts import HIDDEN

Files = Mapping[str, str]
"""The name of each file that a run may write, with its kind."""
_HELD: ContextVar[frozenset[Path]] = ContextVar("held", default=frozenset())


@contextmanager
def claimed(folder: PathLike, files: Files, inputs: Iterable[PathLike] = ()) -> Iterator[None]:
    """Keep other runs out of a folder during this block. Refuse it at once if any of `files` may not be replaced."""
    folder, inputs = Path(folder), list(inputs)
    check_writable(folder)
    for name, kind in files.items():
        check_replaceable(folder / name, kind, inputs)
    with ExitStack() as stack:
        if folder.resolve() not in _HELD.get():
            stack.enter_context(_locked(folder))
            stack.callback(_HELD.reset, _HELD.set(_HELD.get() | {folder.resolve()}))
        yield


@contextmanager
def replacing_results(folder: PathLike, files: Files) -> Iterator[None]:
    """Replace a folder's results with the files written in this block, if it finishes.

    Any of `files` that is not written again is deleted, since it would pass for this run's.
    """
    with claimed(folder, files), together() as changes:
        yield
        for name, kind in files.items():
            path = Path(folder) / name
            # A file may have been edited while the others were being made.
            check_replaceable(path, kind)
            changes.setdefault(path, None)


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    hidden = folder / HIDDEN
    made = [place for place in (hidden, *hidden.parents) if not place.exists()]
    # The system releases this lock when its process ends, so a run that was killed blocks no other.
    lock = filelock.FileLock(hidden / "lock", timeout=0)
    with writing(f"into {folder}"):
        hidden.mkdir(parents=True, exist_ok=True)
    try:
        lock.acquire()
    except filelock.Timeout:
        raise StorageError(f"Another run is writing into {folder}. Wait for it, or write somewhere else.") from None
    except (NotImplementedError, OSError) as error:
        # Some clusters' file systems have no locks.
        say(f"Cannot lock {folder} ({error}), so start no other run into it until this one ends.")
    try:
        yield
    finally:
        # A run that wrote nothing leaves nothing.
        if made and {path.name for path in hidden.glob("*")} <= {"lock"}:
            shutil.rmtree(hidden, ignore_errors=True)
            with suppress(OSError):
                for place in made[1:]:
                    place.rmdir()
        lock.release()
