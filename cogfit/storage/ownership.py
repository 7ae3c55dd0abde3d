"""The one rule for replacing a file: cogfit wrote it, as the same kind of thing, and it has not changed since."""

import hashlib
import os
import stat
import tempfile
from collections.abc import Iterable
from pathlib import Path

from cogfit.errors import StorageError
from cogfit.progress import say
from cogfit.storage.atomic import PathLike, put, replacing, writing
from cogfit.storage.receipts import write_receipt
from cogfit.storage.recognition import ANY_REPORT, Written, written_as


def write_file(path: PathLike, kind: str, content: bytes, *, receipt: bool = False) -> None:
    """Write atomically, unless `check_replaceable` refuses.

    Args:
        kind: what the file is, such as `"policy"`. Only another of that kind can replace it.
        receipt: record its checksum beside it, which content that is neither sealed nor an archive needs.
    """
    target = Path(path)
    with writing(target):
        earlier = _replaceable(target, kind)
        if earlier and not earlier.verified:
            _keep_copy(target)
        if receipt:
            write_receipt(target, kind, content)
    put(target, content)


def check_replaceable(path: PathLike, kind: str, inputs: Iterable[PathLike] = ()) -> None:
    """Refuse a path at which writing a file of this kind would destroy something, or one of `inputs`."""
    target = Path(path)
    with writing(target):
        if target.exists() and any(os.path.exists(source) and target.samefile(source) for source in inputs):
            raise StorageError(f"{target} is one of this run's inputs, so it is not replaced. Write somewhere else.")
        _replaceable(target, kind)


def check_output(path: PathLike, kind: str, inputs: Iterable[PathLike] = ()) -> None:
    """Find out before the work, and not after it, that its file may not or cannot be written."""
    check_replaceable(path, kind, inputs)
    check_writable(Path(path).parent)


def check_writable(folder: Path) -> None:
    """Refuse a folder that cannot be made or written into."""
    with writing(f"into {folder}"):
        existing = next(place for place in (folder, *folder.resolve().parents) if place.exists())
        with tempfile.TemporaryFile(dir=existing, buffering=0) as file:
            # A full disk still takes an empty file.
            file.write(b".")


def _replaceable(path: Path, kind: str) -> Written | None:
    """Return the file that may be replaced, or None if there is nothing there to lose."""
    if path.is_symlink():
        raise _refusal(path, "is a link to another file")
    if not path.exists():
        return None
    if not path.is_file():
        what = "a folder" if path.is_dir() else "a device or a pipe"
        raise StorageError(f"{path} is {what}. Name a file to write.")
    status = path.stat()
    if not status.st_size:
        return None
    found = written_as(path)
    if found is None:
        raise _refusal(path, f"is not a cogfit {kind}, or has been changed since cogfit wrote it")
    if found.kind != kind and not (found.kind == ANY_REPORT and kind.endswith(ANY_REPORT)):
        raise _refusal(path, f"is not a cogfit {kind}, but a cogfit {found.kind}")
    if not status.st_mode & (stat.S_IWUSR | stat.S_IWGRP | stat.S_IWOTH):
        raise _refusal(path, "is read-only")
    return found


def _refusal(path: Path, reason: str) -> StorageError:
    return StorageError(f"{path} {reason}. It is not replaced: move or delete it, or write somewhere else.")


def _keep_copy(path: Path) -> None:
    content = path.read_bytes()
    kept = path.with_stem(f"{path.stem}.{hashlib.sha256(content).hexdigest()[:12]}")
    if os.path.lexists(kept) and kept.read_bytes() != content:
        raise _refusal(kept, f"has been changed since cogfit kept {path.name} in it")
    with replacing(kept) as temporary:
        temporary.write_bytes(content)
    say(f"An earlier cogfit wrote {path} with no checksum, so in case you edited it, it is kept as {kept.name}.")
