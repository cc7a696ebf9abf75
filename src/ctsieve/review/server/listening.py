"""Listen on the loopback interface, under a token that is new at each start."""

from __future__ import annotations

import errno
import logging
import os
import secrets
import socket
import sys
import threading
import webbrowser
from dataclasses import dataclass, field
from functools import partial

import uvicorn

from ctsieve.core.errors import InputError
from ctsieve.review.server.app import Review
from ctsieve.review.server.guard import Guard

HOST = "127.0.0.1"
USUAL_PORT = 8642

_secret = partial(secrets.token_urlsafe, 24)


class _Server(uvicorn.Server):
    def __init__(self, config: uvicorn.Config, review: Review) -> None:
        super().__init__(config)
        self.review = review

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        """A request that is cut off by the end is no fault, and needs no traceback."""
        logging.getLogger("uvicorn.error").setLevel(logging.CRITICAL)
        await super().shutdown(sockets)
        self.review.tidy()


@dataclass(frozen=True)
class Listener:
    """A port that is ours. Browsers may connect at once, and are answered when `server` runs."""

    socket: socket.socket
    token: str = field(default_factory=_secret, repr=False)
    ticket: str = field(default_factory=_secret, repr=False)

    @property
    def port(self) -> int:
        return self.socket.getsockname()[1]

    @property
    def address(self) -> str:
        return f"http://{HOST}:{self.port}/?token={self.token}"

    def open_browser(self) -> bool:
        """Not without a screen, as over SSH, where a text browser would take the terminal."""
        screen = any(os.environ.get(name) for name in ("DISPLAY", "WAYLAND_DISPLAY", "BROWSER"))
        if sys.platform == "linux" and not screen:
            return False
        address = f"http://{HOST}:{self.port}/?ticket={self.ticket}"
        threading.Thread(target=webbrowser.open, args=[address], daemon=True).start()
        return True

    def server(self, review: Review) -> uvicorn.Server:
        """Start it with `run([listener.socket])`. It logs no request, since each has the token."""
        config = uvicorn.Config(
            Guard(review.app(), self.token, self.ticket),
            log_level="error",
            access_log=False,
            lifespan="off",
            ws="none",
            proxy_headers=False,
            server_header=False,
            timeout_graceful_shutdown=3,
        )
        return _Server(config, review)


def listen(port: int | None = None) -> Listener:
    """Without a `port`, the usual one or, if that is taken, any that is free."""
    try:
        bound = socket.create_server((HOST, USUAL_PORT if port is None else port))
    except OSError as error:
        if port is None:
            return listen(0)
        problem = "is in use" if error.errno == errno.EADDRINUSE else "cannot be used"
        raise InputError(f"port {port} {problem}. Give another with --port.") from error
    # Otherwise each small answer waits 40 ms for the browser's acknowledgement of its header.
    bound.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return Listener(bound)
