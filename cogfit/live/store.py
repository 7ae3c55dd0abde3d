"""A live study's SQLite file. Whatever a call here has returned from is on the disk."""

import hashlib
import json
import secrets
import sqlite3
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from cogfit.errors import StorageError
from cogfit.storage.archive import Format
from cogfit.storage.atomic import PathLike

LIVE_STUDY, FILE = Format("live study", 1), "study.sqlite"
TABLES = (
    "CREATE TABLE study (about TEXT NOT NULL)",
    """CREATE TABLE participants (
        number INTEGER PRIMARY KEY, token_hash BLOB NOT NULL UNIQUE, name TEXT NOT NULL, seed INTEGER NOT NULL,
        trials INTEGER NOT NULL, pending TEXT, active REAL NOT NULL)""",
    """CREATE TABLE trials (
        participant INTEGER NOT NULL REFERENCES participants, trial INTEGER NOT NULL, record TEXT NOT NULL,
        PRIMARY KEY (participant, trial)) WITHOUT ROWID""",
)
_PERSON = "SELECT number, name, seed, trials, pending, active FROM participants"


class Participant(NamedTuple):
    """`pending` is the design that they were last given, or None once they are done. `active` is a Unix time."""

    number: int
    name: str
    seed: int
    trials: int
    pending: dict[str, Any] | None
    active: float


class Store:
    """It may be used from any thread.

    Attributes:
        about: the policy's log header, the horizon, and the study's secrets.
    """

    def __init__(self, folder: PathLike, about: Mapping[str, Any] | None = None) -> None:
        """Open a study. Given `about`, make it if it is not there."""
        self.path, self._lock = Path(folder) / FILE, threading.Lock()
        if about is None and not self.path.is_file():
            raise StorageError(f"{folder} holds no {FILE}. Name the folder that was cogfit serve's --data-dir.")
        with self._guarded("open"):
            self.path.parent.mkdir(parents=True, exist_ok=True)
            if not self.path.exists():
                # It holds people's data and the experimenter's token. SQLite's side files take the same mode.
                self.path.touch(0o600)
            self._connection = sqlite3.connect(self.path, timeout=10, check_same_thread=False, isolation_level=None)
            self._connection.execute("PRAGMA synchronous = FULL")
            # On a Mac, a plain fsync leaves the data in the drive's cache.
            self._connection.execute("PRAGMA fullfsync = ON")
            empty = not self._connection.execute("SELECT count(*) FROM sqlite_master").fetchone()[0]
            if empty and about is not None:
                self._connection.execute("PRAGMA journal_mode = WAL")
        if empty and about is not None:
            own = {"experimenter": secrets.token_urlsafe(24), "secret": secrets.token_hex(32)}
            header = {"format": LIVE_STUDY.name, "version": LIVE_STUDY.version, **own, **about}
            with self._transaction() as run:
                for table in TABLES:
                    run(table)
                run("INSERT INTO study VALUES (?)", [json.dumps(header)])
        self.about: dict[str, Any] = json.loads(self._rows("SELECT about FROM study")[0][0])
        LIVE_STUDY.check(self.path, self.about.get("format"), self.about.get("version"))

    def enrol(self, token: str, name: str, seed: int, pending: Mapping[str, Any]) -> None:
        """Add a person, unless the token is theirs already."""
        with self._transaction() as run:
            row = _hashed(token), name, seed, json.dumps(pending, allow_nan=False), time.time()
            run("INSERT OR IGNORE INTO participants VALUES (NULL, ?, ?, ?, 0, ?, ?)", row)

    def answer(self, number: int, record: Mapping[str, Any], pending: Mapping[str, Any] | None) -> None:
        """Keep a trial and the next design, both or neither."""
        with self._transaction() as run:
            run("INSERT INTO trials VALUES (?, ?, ?)", [number, record["trial"], json.dumps(record, allow_nan=False)])
            design = None if pending is None else json.dumps(pending, allow_nan=False)
            row = record["trial"], design, time.time(), number
            run("UPDATE participants SET trials = ?, pending = ?, active = ? WHERE number = ?", row)

    def by_token(self, token: str) -> Participant | None:
        """Whose token this is."""
        return next(iter(self._people("WHERE token_hash = ?", _hashed(token))), None)

    def by_number(self, number: int) -> Participant | None:
        """The person who enrolled in this place, from 1."""
        return next(iter(self._people("WHERE number = ?", number)), None)

    def latest(self, count: int, skip: int = 0) -> list[Participant]:
        """People in the order enrolled, last first. A count of -1 gives all."""
        return self._people("ORDER BY number DESC LIMIT ? OFFSET ?", count, skip)

    def totals(self, since: float = 0.0) -> dict[str, int]:
        """How many have enrolled, how many have finished, and how many of the others were active since then."""
        query = "SELECT count(*), total(pending IS NULL), total(pending IS NOT NULL AND active > ?) FROM participants"
        return dict(zip(("enrolled", "finished", "running"), map(int, self._rows(query, since)[0]), strict=True))

    def enrolled(self) -> int:
        """How many have enrolled, without counting them."""
        return self._rows("SELECT max(number) FROM participants")[0][0] or 0

    def records(self, person: Participant) -> list[dict[str, Any]]:
        """A person's trials as an experiment's log holds them, up to when `person` was read."""
        query = "SELECT record FROM trials WHERE participant = ? AND trial <= ? ORDER BY trial"
        return [json.loads(text) for (text,) in self._rows(query, person.number, person.trials)]

    def close(self) -> None:
        """Fold the write-ahead log into the file, if nothing else has it open."""
        with self._guarded("close"):
            self._connection.close()

    def _people(self, clause: str, *values: Any) -> list[Participant]:
        rows = self._rows(f"{_PERSON} {clause}", *values)
        return [Participant(*row)._replace(pending=row[4] and json.loads(row[4])) for row in rows]

    def _rows(self, query: str, *values: Any) -> list[Any]:
        with self._guarded("read"):
            return self._connection.execute(query, values).fetchall()

    @contextmanager
    def _transaction(self) -> Iterator[Any]:
        with self._guarded("write"), self._connection:
            self._connection.execute("BEGIN IMMEDIATE")
            yield self._connection.execute

    @contextmanager
    def _guarded(self, verb: str) -> Iterator[None]:
        try:
            with self._lock:
                yield
        except (sqlite3.Error, OSError) as error:
            raise StorageError(f"Cannot {verb} {self.path}: {getattr(error, 'strerror', None) or error}.") from error


def _hashed(token: str) -> bytes:
    return hashlib.sha256(token.encode()).digest()
