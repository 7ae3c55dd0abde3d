"""A live study's SQLite file. Whatever a call here has returned from is on the disk."""

import hashlib
import json
import secrets
import sqlite3
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from cogfit.errors import StorageError, counted, listed
from cogfit.live import tables
from cogfit.live.snapshot import connect, side_file, snapshot
from cogfit.live.tables import LIVE_STUDY
from cogfit.live.tally import Tally
from cogfit.storage.atomic import PathLike

FILE = "study.sqlite"


class Participant(NamedTuple):
    """`pending` is the design that they were last given, or None once they are done. `active` is a Unix time."""

    number: int
    name: str
    seed: int
    trials: int
    pending: dict[str, Any] | None
    active: float


class DamagedStudy(StorageError):
    """Stored data that are not as they were written. Trying again will not help."""


class Store:
    """It may be used from any thread.

    Attributes:
        about: the policy's log header, the horizon, and the study's secrets.
        damage: a sentence for each fault that `skip_damaged` passed over.
    """

    def __init__(self, folder: PathLike, about: Mapping[str, Any] | None = None, *, skip_damaged: bool = False) -> None:
        """Read a study as it is now, leaving its folder as it was. Given `about`, open or make it, to serve it.

        Args:
            about: the log header of the policy to serve, its horizon and its precision. A stored study must agree.
            skip_damaged: in reading, leave out the people whose data are damaged, and do not refuse the study.
        """
        self.path = Path(folder) / FILE
        self.about: dict[str, Any] = {}
        self.damage: list[str] = []
        self._connection: sqlite3.Connection
        self._lock = threading.RLock()
        self._tally = Tally(self.path)
        self._serving = about is not None
        with self._guarded("open"), ExitStack() as held:
            if about is not None:
                self._open_to_serve(about, held)
            elif self._load_copy(skip_damaged):
                held.callback(self._connection.close)
            else:
                raise StorageError(f"{folder} holds no {FILE}. Name the folder that was cogfit serve's --data-dir.")
            self._held = held.pop_all()

    def enrol(self, token: str, name: str, seed: int, pending: Mapping[str, Any]) -> None:
        """Add a person, unless the token is theirs already."""
        design = json.dumps(pending, allow_nan=False)
        with self._lock:
            if self.by_token(token):
                return
            with self._transaction():
                row = self.enrolled() + 1, _hashed(token), name, seed, 0, design, time.time()
                tables.write_row(self._connection, "participants", row)
            self._count_write()

    def answer(self, number: int, record: Mapping[str, Any], pending: Mapping[str, Any] | None) -> None:
        """Keep a trial and the next design, both or neither."""
        trial = record["trial"]
        design = None if pending is None else json.dumps(pending, allow_nan=False)
        with self._lock:
            with self._transaction():
                [(_, token_hash, name, seed, *_)] = self._intact_rows("participants", "WHERE number = ?", number)
                tables.write_row(self._connection, "trials", [number, trial, json.dumps(record, allow_nan=False)])
                row = number, token_hash, name, seed, trial, design, time.time()
                tables.write_row(self._connection, "participants", row, replace=True)
            self._count_write()

    def by_token(self, token: str) -> Participant | None:
        """Return the person whose token this is, if any."""
        return next(iter(self._people("WHERE token_hash = ?", _hashed(token))), None)

    def by_number(self, number: int) -> Participant | None:
        """Return the person who enrolled in this place, from 1."""
        return next(iter(self._people("WHERE number = ?", number)), None)

    def latest(self, count: int, skip: int = 0) -> list[Participant]:
        """Return people in the order enrolled, last first. A count of -1 gives all."""
        return self._people("ORDER BY number DESC LIMIT ? OFFSET ?", count, skip)

    def totals(self, since: float = 0.0) -> dict[str, int]:
        """Return how many have enrolled, how many have finished, and how many of the others were active since then."""
        query = "SELECT count(*), total(pending IS NULL), total(pending IS NOT NULL AND active > ?) FROM participants"
        return dict(zip(("enrolled", "finished", "running"), map(int, self._rows(query, since)[0]), strict=True))

    def enrolled(self) -> int:
        """Return how many have enrolled, without counting them."""
        return self._rows("SELECT max(number) FROM participants")[0][0] or 0

    def records(self, person: Participant) -> list[dict[str, Any]]:
        """Return a person's trials as an experiment's log holds them, up to when `person` was read."""
        clause = "WHERE participant = ? AND trial <= ? ORDER BY trial"
        rows = self._intact_rows("trials", clause, person.number, person.trials)
        if len(rows) != person.trials:
            raise DamagedStudy(f"{self.path} is damaged: participant {person.number} lacks a trial.")
        return [json.loads(record) for _, _, record in rows]

    def lost(self, person: Participant) -> int:
        """Return how many of a person's trials have no outcome."""
        return sum(record["outcome"] is None for record in self.records(person))

    def close(self) -> None:
        """Fold the write-ahead log into the file, which then holds the whole study."""
        with self._guarded("close"), self._held:
            if not self._serving:
                return
            self._serving = False
            try:
                busy, _, _ = self._connection.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()
            except sqlite3.Error as error:
                raise StorageError(
                    f"Cannot move the latest answers into {self.path}: {error}. They are safe in {FILE}-wal beside "
                    "it, so keep the whole folder."
                ) from error
            if not busy:
                self._tally.path.unlink(missing_ok=True)

    def _open_to_serve(self, about: Mapping[str, Any], held: ExitStack) -> None:
        self.path.parent.mkdir(parents=True, exist_ok=True)
        # The checks are made on a copy, so that a file which is refused is left exactly as it was.
        if self._load_copy(skip_damaged=False):
            self._connection.close()
            self._check_same_study(about)
        if not self.path.exists():
            # It holds people's data and the experimenter's token. SQLite's side files take the same mode.
            self.path.touch(0o600)
        self._connection = connect(self.path)
        held.callback(self._connection.close)
        self._connection.execute("PRAGMA synchronous = FULL")
        # On a Mac, a plain fsync leaves the data in the drive's cache.
        self._connection.execute("PRAGMA fullfsync = ON")
        self._connection.execute("PRAGMA journal_mode = WAL")
        if not self.about:
            own = {"experimenter": secrets.token_urlsafe(24), "secret": secrets.token_hex(32)}
            with self._transaction():
                tables.create(self._connection, {**own, **about})
        self._read_about()
        self._writes = self._stored_writes()
        self._tally.write(self._writes)

    def _load_copy(self, skip_damaged: bool) -> bool:
        """Connect to a checked copy in memory, and return whether there was a study to copy."""
        # The tally comes first, since a running server adds to both.
        acknowledged = self._tally.read()
        if not self.path.exists() or not self.path.stat().st_size:
            # SQLite would delete these on making a new database.
            beside = [side_file(self.path, ending) for ending in ("wal", "shm", "journal", "tally")]
            if found := [path.name for path in beside if path.exists() and path.stat().st_size]:
                raise StorageError(
                    f"{self.path} is missing or empty, but the folder holds {listed(found)}. Put the study's file "
                    "back, or use another folder."
                )
            return False
        self._connection = snapshot(self.path)
        names = {name for (name,) in self._rows("SELECT name FROM sqlite_master")}
        if not names and not acknowledged:
            self._connection.close()
            return False
        if not names >= set(tables.TABLES):
            advice = f" If it was copied, {FILE}-wal may be missing." if acknowledged else ""
            raise StorageError(f"{self.path} is damaged, or is not a cogfit {LIVE_STUDY.name}.{advice}")
        self._read_about()
        damaged = self._find_damage(acknowledged)
        if self.damage and not skip_damaged:
            raise DamagedStudy(
                f"{self.path} is damaged. {' '.join(self.damage)} Restore the folder from a backup, or save what is "
                "intact with cogfit export --skip-damaged."
            )
        self._connection.executemany("DELETE FROM participants WHERE number = ?", [[number] for number in damaged])
        return True

    def _read_about(self) -> None:
        try:
            [(text, *_)] = self._rows("SELECT * FROM study")
            about = dict(json.loads(text))
        except (ValueError, TypeError) as error:
            raise LIVE_STUDY.unreadable(self.path, error) from error
        LIVE_STUDY.check(self.path, about.get("format"), about.get("version"))
        if about["version"] == 1:
            with self._transaction():
                tables.add_checksums(self._connection, about)
        [(text,)] = self._intact_rows("study", "")
        self.about = json.loads(text)

    def _find_damage(self, acknowledged: int) -> list[int]:
        """Describe each fault in `damage`, and return the numbers of the people whose data are affected."""
        if self._rows("PRAGMA integrity_check") != [("ok",)]:
            self.damage.append("It fails SQLite's integrity check.")
        numbers = [number for (number,) in self._rows("SELECT number FROM participants NOT INDEXED")]
        damaged = [number for number in numbers if not self._is_whole(number)]
        damaged += sorted(set(range(1, len(numbers) + 1)) - set(numbers))
        if damaged:
            self.damage.append(f"These participants' data are not as they were written: {listed(damaged)}.")
        elif self._rows("SELECT 1 FROM trials WHERE participant NOT IN (SELECT number FROM participants)"):
            self.damage.append("It has trials whose participant is missing.")
        if (missing := acknowledged - self._stored_writes()) > 0:
            self.damage.append(
                f"It lacks the last {counted(missing, 'enrolment or answer', 'enrolments or answers')} that "
                f"{self._tally.path.name} counts, so {FILE}-wal is damaged or missing."
            )
        return damaged

    def _is_whole(self, number: int) -> bool:
        try:
            person = self.by_number(number)
            if person:
                self.records(person)
        except (DamagedStudy, ValueError):
            return False
        return person is not None

    def _check_same_study(self, about: Mapping[str, Any]) -> None:
        for what, then, now in (
            ("the policy", self.about["header"]["policy"], about["header"]["policy"]),
            ("the precision", self.about["precision"], about["precision"]),
            ("the total cost", self.about.get("total_cost"), about.get("total_cost")),
        ):
            if then != now:
                raise StorageError(
                    f"{self.path.parent} holds a study with {what} {then}, not {now}. Serve it with the same, or give "
                    "a new --data-dir."
                )

    def _stored_writes(self) -> int:
        return self._rows("SELECT (SELECT count(*) FROM participants) + (SELECT count(*) FROM trials)")[0][0]

    def _count_write(self) -> None:
        self._writes += 1
        self._tally.write(self._writes)

    def _people(self, clause: str, *values: Any) -> list[Participant]:
        return [
            Participant(number, name, seed, trials, pending and json.loads(pending), active)
            for number, _, name, seed, trials, pending, active in self._intact_rows("participants", clause, *values)
        ]

    def _intact_rows(self, table: str, clause: str, *values: Any) -> list[Any]:
        """Return whole rows without their checksums, or refuse them if any disagrees with its own."""
        rows = self._rows(f"SELECT * FROM {table} {clause}", *values)
        if not all(map(tables.is_intact, rows)):
            raise DamagedStudy(f"{self.path} is damaged: a row of the table {table} does not match its checksum.")
        return [row[:-1] for row in rows]

    def _rows(self, query: str, *values: Any) -> list[Any]:
        with self._guarded("read"):
            return self._connection.execute(query, values).fetchall()

    @contextmanager
    def _transaction(self) -> Iterator[None]:
        with self._guarded("write"), self._connection:
            self._connection.execute("BEGIN IMMEDIATE")
            yield

    @contextmanager
    def _guarded(self, verb: str) -> Iterator[None]:
        try:
            with self._lock:
                yield
        except (sqlite3.OperationalError, sqlite3.ProgrammingError, sqlite3.IntegrityError, OSError) as error:
            raise StorageError(f"Cannot {verb} {self.path}: {getattr(error, 'strerror', None) or error}.") from error
        except (sqlite3.Error, UnicodeDecodeError) as error:
            raise DamagedStudy(f"{self.path} is damaged, or is not a cogfit {LIVE_STUDY.name} ({error}).") from error


def _hashed(token: str) -> bytes:
    return hashlib.sha256(token.encode()).digest()
