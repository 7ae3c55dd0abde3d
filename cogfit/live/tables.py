"""The tables of a live study's SQLite file, and the checksum that ends each of their rows."""

import hashlib
import json
import sqlite3
from collections.abc import Mapping, Sequence
from typing import Any

from cogfit.storage.archive import Format

LIVE_STUDY = Format("live study", 2)
TABLES = {
    "study": "(about TEXT NOT NULL, checksum BLOB)",
    "participants": """(
        number INTEGER PRIMARY KEY, token_hash BLOB NOT NULL UNIQUE, name TEXT NOT NULL, seed INTEGER NOT NULL,
        trials INTEGER NOT NULL, pending TEXT, active REAL NOT NULL, checksum BLOB)""",
    "trials": """(
        participant INTEGER NOT NULL REFERENCES participants, trial INTEGER NOT NULL, record TEXT NOT NULL,
        checksum BLOB, PRIMARY KEY (participant, trial)) WITHOUT ROWID""",
}


def checksum(values: Sequence[Any]) -> bytes:
    """Return the checksum of a row's other columns. They include its key, so a row cannot change owner unnoticed."""
    text = json.dumps(list(values), default=bytes.hex)
    return hashlib.sha256(text.encode()).digest()[:8]


def is_intact(row: Sequence[Any]) -> bool:
    """Return whether a whole row agrees with the checksum at its end."""
    return row[-1] == checksum(row[:-1])


def write_row(connection: sqlite3.Connection, table: str, values: Sequence[Any], *, replace: bool = False) -> None:
    """Add a row with its checksum. With `replace`, it takes the place of the row that has its key."""
    row = [*values, checksum(values)]
    verb = "REPLACE" if replace else "INSERT"
    placeholders = ", ".join("?" for _ in row)
    connection.execute(f"{verb} INTO {table} VALUES ({placeholders})", row)


def create(connection: sqlite3.Connection, about: Mapping[str, Any]) -> None:
    """Make the tables of a new study. Call it within a transaction."""
    for table, columns in TABLES.items():
        connection.execute(f"CREATE TABLE {table} {columns}")
    header = {"format": LIVE_STUDY.name, "version": LIVE_STUDY.version, **about}
    write_row(connection, "study", [json.dumps(header)])


def add_checksums(connection: sqlite3.Connection, about: Mapping[str, Any]) -> None:
    """Migrate version 1, whose rows have no checksums, to version 2. Call it within a transaction."""
    for table in TABLES:
        rows = connection.execute(f"SELECT * FROM {table}").fetchall()
        connection.execute(f"ALTER TABLE {table} ADD COLUMN checksum BLOB")
        connection.execute(f"DELETE FROM {table}")
        if table == "study":
            rows = [[json.dumps({**about, "version": 2})]]
        for row in rows:
            write_row(connection, table, row)
