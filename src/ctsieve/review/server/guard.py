"""Who may ask the server: a page of its own, opened on this machine with the token."""

from __future__ import annotations

import re
import secrets

from starlette.datastructures import MutableHeaders
from starlette.requests import Request
from starlette.responses import PlainTextResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

MAX_BODY_BYTES = 64 * 2**20

# Any port, since an SSH tunnel may use another one at the reader's end.
_LOOPBACK = re.compile(r"(127\.0\.0\.1|localhost|\[::1\])(:[0-9]{1,5})?")
_HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": "frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "strict-origin",  # the token stays out of it, and POSTs keep their Origin
    "X-Content-Type-Options": "nosniff",
}


class Guard:
    """The token travels in each address and not in a cookie, which other ports would get too.

    `ticket` leads to the page once. It is what a browser is started with, since the other users of
    a machine can read a command line.
    """

    def __init__(self, app: ASGIApp, token: str, ticket: str = "") -> None:
        self.app, self.token, self.ticket = app, token, ticket

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
            await send(message)

        if scope["type"] == "http":
            await (self._answer(Request(scope)) or self.app)(scope, receive, send_with_headers)

    def _answer(self, request: Request) -> Response | None:
        """None lets the request through."""
        host, origin = request.headers.get("host", ""), request.headers.get("origin")
        if not _LOOPBACK.fullmatch(host.lower()):
            return PlainTextResponse("Open this page as 127.0.0.1 or localhost.", 403)
        if origin not in (None, f"http://{host}"):
            return PlainTextResponse("Other sites may not ask this server.", 403)
        if _matches(request.query_params.get("ticket", ""), self.ticket):
            self.ticket = ""
            return RedirectResponse(f"/?token={self.token}")
        if not _matches(request.query_params.get("token", ""), self.token):
            return PlainTextResponse(
                "Open the whole address that `ctsieve review` printed, with its token. The token "
                "is new at each start.",
                403,
            )
        length = request.headers.get("content-length", "")
        if request.method == "POST" and not (length.isdecimal() and int(length) <= MAX_BODY_BYTES):
            limit = f"{MAX_BODY_BYTES // 2**20} MiB"
            return PlainTextResponse(f"A request must give its length, of at most {limit}.", 413)
        return None


def _matches(given: str, secret: str) -> bool:
    return bool(secret) and secrets.compare_digest(given.encode(), secret.encode())
