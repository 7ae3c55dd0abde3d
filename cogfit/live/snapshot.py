"""Reading a SQLite file whole, without changing its data or needing to write beside it."""

import shutil
import sqlite3
import tempfile
from contextlib import closing, suppress
from pathlib import Path


def side_file(path: Path, ending: str) -> Path:
    """Return the path of a file that accompanies a database, such as its write-ahead log, `wal`."""
    return path.with_name(f"{path.name}-{ending}")


def connect(database: Path | str) -> sqlite3.Connection:
    """Return a connection that any thread may use, and that begins no transaction by itself."""
    connection = sqlite3.connect(database, timeout=10, check_same_thread=False, isolation_level=None)
    # Damaged text is left for its row's checksum to find, which can say whose it is.
    connection.text_factory = lambda raw: raw.decode(errors="replace")
    return connection


def snapshot(path: Path) -> sqlite3.Connection:
    """Return a copy in memory of all that has been committed, including what is only in the write-ahead log."""
    log = side_file(path, "wal")
    if log.exists() and side_file(path, "shm").exists():
        # A server may be writing, and then only SQLite's own locks give a consistent view.
        with suppress(sqlite3.OperationalError):
            return _in_memory(path)
    # SQLite must make side files to read the database, and this folder may not take them.
    with tempfile.TemporaryDirectory() as scratch:
        copy = Path(scratch) / path.name
        shutil.copyfile(path, copy)
        if log.exists():
            shutil.copyfile(log, side_file(copy, "wal"))
        return _in_memory(copy)


def _in_memory(path: Path) -> sqlite3.Connection:
    copy = connect(":memory:")
    with closing(sqlite3.connect(f"{path.resolve().as_uri()}?mode=ro", uri=True, timeout=10)) as source:
        # A query gives up on a locked file, where a backup would wait without end.
        source.execute("BEGIN")
        source.execute("SELECT count(*) FROM sqlite_master")
        source.backup(copy)
    return copy
