"""Notice that files have changed, without reading them."""

from collections.abc import Iterable
from pathlib import Path


def file_states(files: Iterable[Path]) -> tuple[tuple[int, int, int], ...]:
    """Each file's size and times. A missing one is passed over: its reader has better words."""
    found = [path.stat() for path in files if path.exists()]
    return tuple((s.st_size, s.st_mtime_ns, s.st_ctime_ns) for s in found)
