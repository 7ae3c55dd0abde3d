"""A client for `cogfit serve`. It needs only Python 3.8 and its standard library, so it can be copied into PsychoPy."""

from __future__ import annotations

import errno
import http.client
import json
import os
import secrets
import socket
import ssl
import tempfile
import time
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

PASSING = (408, 429, 502, 503, 504, 507)
"""Statuses after which the same request may yet succeed."""

FINAL = (400, 409, 413, 422)
"""Statuses after which an answer will never be taken."""

DROPPED = (
    ConnectionError,
    TimeoutError,
    socket.timeout,
    ssl.SSLEOFError,
    ssl.SSLZeroReturnError,
    http.client.IncompleteRead,
)
NO_ROUTE = (errno.ENETDOWN, errno.ENETUNREACH, errno.EHOSTDOWN, errno.EHOSTUNREACH, errno.EADDRNOTAVAIL)


class ServerError(Exception):
    """The server refused a request, or could not be reached. `status` is None in that case."""

    def __init__(self, message: str, status: int | None = None) -> None:
        super().__init__(message)
        self.status = status


class Session:
    """One participant's session: show `design`, and `tell` the outcome, until `done`.

    Args:
        url: the server's address.
        name: shown to the experimenter, and in the export.
        keep: a file for this person alone. With it, running the script again resumes them, and sends any answer
            that had not arrived.
        patience: the seconds for which to keep trying after a dropped connection, or a server that is busy or cannot
            save. Any other fault, such as a bad certificate, raises `ServerError` at once.
        on_wait: called with the reason before each new try, so that a script can show it.
        begin: called before a person's first trial, to show instructions and wait. Nobody is enrolled until it returns.

    Attributes:
        trial, trials, design, done: the pending trial's number from 1, the most that there can be, and its design.
        answered: how many trials the server holds. If it is above 0 at the start, the session in `keep` was resumed,
            so ask whether this is the same person.
    """

    def __init__(
        self,
        url: str,
        name: str = "",
        keep: str | os.PathLike[str] | None = None,
        patience: float = 300,
        *,
        on_wait: Callable[[str], object] = lambda reason: None,
        begin: Callable[[], object] = lambda: None,
    ) -> None:
        self._url = urlsplit(url)
        if self._url.scheme not in ("http", "https") or not self._url.netloc:
            raise ValueError(f"url must be like http://127.0.0.1:8000, not {url!r}.")
        self._keep = Path(keep) if keep else None
        self._patience = patience
        self._on_wait = on_wait
        self._token = ""
        self._kept: dict[str, Any] = {"name": name, "request": secrets.token_urlsafe(24), "unsent": {}}
        if self._keep and self._keep.exists():
            self._kept = _read_kept(self._keep, name)
            if self._resume():
                return
        begin()
        self._save()
        self._join(resume_only=False)

    def tell(
        self,
        outcome: dict[str, Any] | None,
        design: dict[str, Any] | None = None,
        context: dict[str, Any] | None = None,
    ) -> None:
        """Answer the pending trial, or give None if it was lost. `design` is what was shown, if that differs.

        `context` has other facts to keep with the trial, such as the screen's size.
        """
        if self._token in self._kept["unsent"]:
            raise ServerError(
                "The last answer has not arrived. Call resend(), and then show the trial that follows it."
            )
        body = {"outcome": outcome, "design": design}
        if context:
            body["context"] = context
        # NumPy's values become plain numbers and lists.
        text = json.dumps(body, default=lambda value: value.tolist())
        # Kept by token, so that a server started on the wrong folder neither gets the answer nor erases it.
        self._kept["unsent"][self._token] = {"trial": self.answered + 1, "body": json.loads(text)}
        self._save()
        self.resend()

    def resend(self) -> None:
        """Send the answer that has not been acknowledged, if there is one."""
        unsent = self._kept["unsent"].get(self._token)
        try:
            if unsent:
                self._take(self._call("PUT", f"trials/{unsent['trial']}", unsent["body"]))
        except ServerError as error:
            if error.status in FINAL:
                self._save(settled=True)
            raise
        self._save(settled=True)

    def estimate(self) -> dict[str, Any]:
        """Return this person's estimates, if the experimenter allows that."""
        return self._call("GET", "estimate")

    def _resume(self) -> bool:
        """Return whether the server has answers of the kept session, and take it up if so."""
        try:
            self._join(resume_only=True)
        except ServerError as error:
            if error.status == 404:
                return False
            raise
        return self.answered > 0

    def _join(self, resume_only: bool) -> None:
        body = {"name": self._kept["name"], "request": self._kept["request"], "resume_only": resume_only}
        step = self._call("POST", "participants", body)
        self._token = step["token"]
        self._take(step)
        self.resend()

    def _take(self, step: dict[str, Any]) -> None:
        self.trial, self.trials, self.design, self.done = step["trial"], step["trials"], step["design"], step["done"]
        self.answered = self.trial if self.done else self.trial - 1

    def _save(self, settled: bool = False) -> None:
        if settled:
            self._kept["unsent"].pop(self._token, None)
        if not self._keep:
            return
        self._keep.parent.mkdir(parents=True, exist_ok=True)
        # Only its owner can read such a file, which matters since it leads to the person's token.
        descriptor, name = tempfile.mkstemp(prefix=f".{self._keep.name}.", dir=self._keep.parent)
        try:
            with open(descriptor, "w", encoding="utf-8") as file:
                json.dump(self._kept, file)
                file.flush()
                os.fsync(file.fileno())
            os.replace(name, self._keep)
        finally:
            Path(name).unlink(missing_ok=True)

    def _call(self, method: str, path: str, body: Any = None) -> dict[str, Any]:
        deadline = time.monotonic() + self._patience
        pause = 0.1
        while True:
            try:
                return self._request(method, path, body)
            except ServerError as error:
                if not self._may_pass(error) or time.monotonic() + pause > deadline:
                    raise
                self._on_wait(str(error))
            time.sleep(pause)
            pause = min(2 * pause, 2.0)

    def _may_pass(self, error: ServerError) -> bool:
        cause = error.__cause__
        if error.status is not None:
            return error.status in PASSING
        if isinstance(cause, socket.gaierror):
            # A name that led to the server before has gone with the network. One that never did is mistyped.
            return bool(self._token)
        return isinstance(cause, DROPPED) or getattr(cause, "errno", None) in NO_ROUTE

    def _request(self, method: str, path: str, body: Any) -> dict[str, Any]:
        kind = http.client.HTTPSConnection if self._url.scheme == "https" else http.client.HTTPConnection
        headers = {"Content-Type": "application/json", "Authorization": f"Bearer {self._token}".strip()}
        target = f"{self._url.path.rstrip('/')}/api/{path}"
        try:
            with closing(kind(self._url.netloc, timeout=60)) as connection:
                connection.request(method, target, body and json.dumps(body), headers)
                with connection.getresponse() as reply:
                    status, text = reply.status, reply.read()
        except (OSError, http.client.HTTPException) as error:
            raise ServerError(f"Cannot reach {self._url.netloc}: {error}.") from error
        content = _json_object(text)
        if status != 200:
            raise ServerError(content.get("error", f"The server answered {status}."), status)
        if "trials" not in content:
            raise ServerError(f"What answers at {self._url.netloc} is not a cogfit server.", status)
        return content


def _read_kept(keep: Path, name: str) -> dict[str, Any]:
    kept = _json_object(keep.read_bytes())
    if not kept.keys() >= {"name", "request", "unsent"}:
        raise ValueError(f"{keep} is damaged, or is not a session's file. Give keep a file of its own.")
    if kept["name"] != name:
        raise ValueError(f"{keep} is the session of {kept['name']!r}. Give {name!r} a file of their own.")
    return kept


def _json_object(text: bytes) -> dict[str, Any]:
    """Return the JSON object in a text, or an empty one if it holds anything else."""
    try:
        content = json.loads(text)
    except ValueError:
        return {}
    return content if isinstance(content, dict) else {}
