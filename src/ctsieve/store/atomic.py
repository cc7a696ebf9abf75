"""Write a file so that a reader finds either the old one or the whole new one."""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ctsieve.core.errors import InputError

PARTIAL_PREFIX = ".partial-"


@contextmanager
def atomic_write(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Give a temporary path that replaces `path` once the block ends without an error.

    The temporary file is hidden, lies in the same folder (made if need be) and ends in the same
    suffixes, since many writers choose their format by them.
    """
    asked = Path(path)
    if asked.is_dir():
        raise InputError(f"{asked} is a folder. Give the name of a file to write.")
    if asked.exists() and not asked.is_file():
        yield asked  # a pipe or a device, which must not be replaced by a file
        return
    target = asked.resolve()
    target.parent.mkdir(parents=True, exist_ok=True)
    suffixes = "".join(asked.suffixes[-2:])
    temporary = target.with_name(f"{PARTIAL_PREFIX}{secrets.token_hex(6)}{suffixes}")
    try:
        yield temporary
        # Without this, a power cut or a late "disk full" could leave the new name on a cut file.
        with temporary.open("rb+") as file:
            os.fsync(file.fileno())
        temporary.replace(target)
    except OSError as error:
        if error.errno and str(error.filename or temporary) == str(temporary):
            raise OSError(error.errno, error.strerror, str(asked)) from error
        raise
    finally:
        temporary.unlink(missing_ok=True)


@contextmanager
def atomic_folder(path: Path) -> Iterator[Path]:
    """Give a temporary folder that becomes `path` once the block ends without an error.

    If another process has made `path` by then, that one stays.
    """
    temporary = path.with_name(f"{PARTIAL_PREFIX}{secrets.token_hex(6)}")
    temporary.mkdir(parents=True)
    try:
        yield temporary
        try:
            temporary.rename(path)
        except OSError:
            if not path.is_dir():
                raise
    finally:
        shutil.rmtree(temporary, ignore_errors=True)
