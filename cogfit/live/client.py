"""A client for `cogfit serve`. It needs only Python 3.8 and its standard library, so it can be copied into PsychoPy."""

from __future__ import annotations

import http.client
import json
import os
import secrets
import time
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

PASSING = (408, 429, 502, 503, 504, 507)
"""Statuses after which the same request may yet succeed."""


class ServerError(Exception):
    """The server refused a request, or could not be reached in time. `status` is None in that case."""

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
        patience: the seconds for which to keep trying a server that does not answer.

    Attributes:
        trial, trials, design, done: the pending trial's number from 1, the most that there can be, and its design.
    """

    def __init__(
        self, url: str, name: str = "", keep: str | os.PathLike[str] | None = None, patience: float = 300
    ) -> None:
        self._url, self._keep, self._patience, self._token = urlsplit(url), Path(keep) if keep else None, patience, ""
        if self._url.scheme not in ("http", "https") or not self._url.netloc:
            raise ValueError(f"url must be like http://127.0.0.1:8000, not {url!r}.")
        self._kept: dict[str, Any] = {"name": name, "request": secrets.token_urlsafe(24), "unsent": {}}
        if self._keep and self._keep.exists():
            self._kept = json.loads(self._keep.read_text("utf-8"))
            if self._kept["name"] != name:
                raise ValueError(f"{keep} is the session of {self._kept['name']!r}. Give {name!r} a file of their own.")
        self._save()
        step = self._call("POST", "participants", {"name": name, "request": self._kept["request"]})
        self._token = step["token"]
        self._take(step)
        self.resend()

    def tell(self, outcome: dict[str, Any] | None, design: dict[str, Any] | None = None) -> None:
        """Answer the pending trial, or give None if it was lost. `design` is what was shown, if that differs."""
        if self._token in self._kept["unsent"]:
            raise ServerError(
                "The last answer has not arrived. Call resend(), and then show the trial that follows it."
            )
        body = json.loads(json.dumps({"outcome": outcome, "design": design}, default=lambda it: it.tolist()))
        # Kept by token, so that a server started on the wrong folder neither gets the answer nor erases it.
        self._kept["unsent"][self._token] = {"trial": self.trial + self.done, "body": body}
        self._save()
        self.resend()

    def resend(self) -> None:
        """Send the answer that has not been acknowledged, if there is one."""
        unsent = self._kept["unsent"].get(self._token)
        try:
            if unsent:
                self._take(self._call("PUT", f"trials/{unsent['trial']}", unsent["body"]))
        except ServerError as error:
            if error.status in (400, 409, 413, 422):
                self._save(settled=True)
            raise
        self._save(settled=True)

    def estimate(self) -> dict[str, Any]:
        """This person's estimates, if the experimenter allows that."""
        return self._call("GET", "estimate")

    def _take(self, step: dict[str, Any]) -> None:
        self.trial, self.trials, self.design, self.done = (step[it] for it in ("trial", "trials", "design", "done"))

    def _save(self, settled: bool = False) -> None:
        if settled:
            self._kept["unsent"].pop(self._token, None)
        if self._keep:
            temporary = self._keep.with_name(f".{self._keep.name}.new")
            self._keep.parent.mkdir(parents=True, exist_ok=True)
            with open(temporary, "w", encoding="utf-8", opener=lambda path, flags: os.open(path, flags, 0o600)) as file:
                json.dump(self._kept, file)
                file.flush()
                os.fsync(file.fileno())
            temporary.replace(self._keep)

    def _call(self, method: str, path: str, body: Any = None) -> dict[str, Any]:
        kind = http.client.HTTPSConnection if self._url.scheme == "https" else http.client.HTTPConnection
        headers = {"Content-Type": "application/json", "Authorization": f"Bearer {self._token}".strip()}
        deadline, pause = time.monotonic() + self._patience, 0.1
        while True:
            connection, status = kind(self._url.netloc, timeout=60), None
            try:
                connection.request(
                    method, f"{self._url.path.rstrip('/')}/api/{path}", body and json.dumps(body), headers
                )
                with connection.getresponse() as reply:
                    text, status = reply.read().decode(errors="replace"), reply.status
                if status == 200:
                    return json.loads(text)
                message = json.loads(text)["error"] if text.startswith('{"error"') else f"The server answered {status}."
            except (OSError, http.client.HTTPException) as error:
                message = f"Cannot reach {self._url.netloc}: {error}."
            finally:
                connection.close()
            if status not in (None, *PASSING) or time.monotonic() + pause > deadline:
                raise ServerError(message, status)
            time.sleep(pause)
            pause = min(2 * pause, 2.0)
