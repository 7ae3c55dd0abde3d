"""A count of a running study's writes, kept outside its database.

SQLite takes damage to its write-ahead log for a write that a crash cut short, and drops all that follows in silence.
A copy of the folder may also lack the log. Either leaves the database with fewer writes than the tally.
"""

import re
from contextlib import suppress
from pathlib import Path

from cogfit.errors import StorageError
from cogfit.live.snapshot import side_file

LINE = b"cogfit has stored %12d enrolments and answers\n"
PATTERN = re.compile(rb"cogfit has stored +(\d+) enrolments and answers\n")


class Tally:
    """It is written after each commit and never synced, so it may lag behind the database but cannot lead it."""

    def __init__(self, database: Path) -> None:
        self.path = side_file(database, "tally")

    def read(self) -> int:
        """Return how many enrolments and answers the database must hold, at the least."""
        try:
            text = self.path.read_bytes()
        except FileNotFoundError:
            return 0
        if found := PATTERN.fullmatch(text):
            return int(found[1])
        # A power cut can leave a new file empty, or filled with zeros.
        if text.strip(b"\0"):
            raise StorageError(f"{self.path} is damaged, or cogfit did not write it. Move it out of the folder.")
        return 0

    def write(self, count: int) -> None:
        """Record the count. A failure is passed over, since the write that it counts is on the disk already."""
        with suppress(OSError), self.path.open("r+b" if self.path.exists() else "xb") as file:
            file.write(LINE % count)
