"""What every request must pass before the application sees it, and the headers that every reply gets."""

import json
from collections.abc import Collection
from typing import Any
from urllib.parse import urlsplit

from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import Response
from starlette.types import ASGIApp, Receive, Scope, Send

MOST_BYTES = 128_000
LOOPBACK = ("localhost", "127.0.0.1", "::1")


def error(status: int, message: str) -> Response:
    """The one form of every refusal."""
    headers = {401: {"WWW-Authenticate": "Bearer"}, 429: {"Retry-After": "5"}}.get(status)
    return Response(json.dumps({"error": message[:1000]}), status, headers, "application/json")


class Guard:
    """Refuses large bodies, pages of origins that were not named, and names for this machine that were not.

    A browser only hides a reply from a foreign page, and still sends the request. And a foreign page can give its own
    name a loopback address, which only the `Host` header shows.
    """

    def __init__(self, app: ASGIApp, origins: Collection[str], any_host: bool) -> None:
        self.app, self.origins = app, set(origins)
        self.hosts = None if any_host else {*LOOPBACK, *(urlsplit(origin).hostname for origin in origins)}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        """See ASGI."""
        if scope["type"] != "http":
            return await self.app(scope, receive, send)
        headers, body = Headers(scope=scope), b""
        host, origin = headers.get("host", "").lower(), headers.get("origin")
        if self.hosts is not None and _name(host) not in self.hosts:
            return await error(403, "This server was not started under that name. Add it with --origin.")(
                scope, receive, send
            )
        if origin is not None and origin not in self.origins and origin.partition("://")[2] != host:
            return await error(403, "This page's origin may not use the study. Add it with --origin.")(
                scope, receive, send
            )
        while (message := await receive())["type"] == "http.request":
            body += message.get("body", b"")
            if len(body) > MOST_BYTES:
                return await error(413, f"A request may hold up to {MOST_BYTES:,} bytes.")(scope, receive, send)
            if not message.get("more_body"):
                break
        else:
            return None
        unread = [{"type": "http.request", "body": body}]

        async def replay() -> Any:
            return unread.pop() if unread else await receive()

        async def marked(reply: Any) -> None:
            if reply["type"] == "http.response.start":
                added = {
                    "Cache-Control": "no-store",
                    "X-Content-Type-Options": "nosniff",
                    "Referrer-Policy": "same-origin",
                }
                MutableHeaders(scope=reply).update(added)
            await send(reply)

        return await self.app(scope, replay, marked)


def _name(host: str) -> str:
    """A `Host` header without its port."""
    return host[1:].partition("]")[0] if host.startswith("[") else host.partition(":")[0]
