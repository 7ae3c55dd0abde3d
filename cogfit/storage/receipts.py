"""The checksums of the tables that cogfit wrote. A table has no room for its own, so they are in a hidden folder."""

import hashlib
import json
from contextlib import suppress
from pathlib import Path

from cogfit.errors import StorageError
from cogfit.storage.atomic import replacing

HIDDEN = ".cogfit-files"


def write_receipt(path: Path, kind: str, content: bytes) -> None:
    """Record that `content` is cogfit's. A file now at `path` counts too, since it stays if the writing fails."""
    digests = [hashlib.sha256(content).hexdigest()]
    if receipt_kind(path) == kind:
        digests.append(_digest(path))
    try:
        with replacing(_receipt(path)) as temporary:
            temporary.write_text(json.dumps({"kind": kind, "sha256": digests}), encoding="utf-8")
    except StorageError as error:
        # The user knows nothing of the receipt, so the error names the table.
        raise StorageError(f"Cannot write {path}: {getattr(error.__cause__, 'strerror', error)}.") from error


def receipt_kind(path: Path) -> str | None:
    """Return the kind of table that cogfit wrote at `path`, or None if it wrote none or the file has changed since."""
    with suppress(OSError, ValueError, KeyError, TypeError):
        receipt = json.loads(_receipt(path).read_text(encoding="utf-8"))
        if _digest(path) in receipt["sha256"]:
            return receipt["kind"]
    return None


def _receipt(path: Path) -> Path:
    # One for each table, so that jobs which write side by side share nothing.
    return path.parent / HIDDEN / f"{path.name}.sha256"


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
