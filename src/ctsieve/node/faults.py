"""Put faults into words that name no patient."""

import errno
import sqlite3
import traceback
from pathlib import Path

from ctsieve.core.errors import CtsieveError


class PeerError(CtsieveError):
    """Another system did not do what was asked. The message is a clause about it."""


def described(error: BaseException) -> str:
    """Other libraries' messages can quote a header or a query, so they are left out."""
    if isinstance(error, CtsieveError | sqlite3.Error):
        return str(error).rstrip(".")
    if isinstance(error, OSError) and error.errno in errno.errorcode and error.strerror:
        return error.strerror
    frames = traceback.extract_tb(error.__traceback__)[-3:]
    places = ", ".join(f"{Path(frame.filename).name}:{frame.lineno}" for frame in frames)
    return f"an unexpected {type(error).__name__} at {places}, which is a fault of ctsieve"
