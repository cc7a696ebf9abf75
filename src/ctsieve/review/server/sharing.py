"""Let the accounts that share a run share its verdicts, whatever each one's umask and group."""

import os
import stat
from contextlib import suppress
from pathlib import Path


def share(path: Path, model: Path) -> None:
    """Open a folder or a file to those who may write in the folder `model`, and to nobody else.

    A file needs only to be read, since it can be replaced.
    """
    if os.name != "posix":
        return
    given = model.stat()
    with suppress(OSError):  # it may be another account's, and some shares have no modes
        if given.st_mode & stat.S_IWGRP:
            os.chown(path, -1, given.st_gid)
    with suppress(OSError):
        own = path.stat()
        opened = stat.S_IRWXO if given.st_mode & stat.S_IWOTH else 0
        if given.st_mode & stat.S_IWGRP and (opened or own.st_gid == given.st_gid):
            opened |= stat.S_IRWXG
        opened &= given.st_mode if path.is_dir() else 0o044
        sticky = given.st_mode & stat.S_ISVTX if path.is_dir() else 0
        path.chmod(stat.S_IMODE(own.st_mode) | opened | sticky)
