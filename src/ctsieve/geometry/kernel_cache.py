"""Make sure that Numba has somewhere to keep compiled kernels."""

import os
from pathlib import Path

VARIABLE = "NUMBA_CACHE_DIR"


def ensure_kernel_cache() -> None:
    """Call this before Numba is imported.

    Numba caches beside the source or else in the user's cache folder, and fails on import where
    neither can be written, as in a read-only container. A private temporary folder then serves this
    process and its workers. It is not kept, because Numba runs what it finds there.
    """
    user_cache = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")  # noqa: PTH111
    places = [os.environ.get(VARIABLE), Path(__file__).parents[1], Path(user_cache, "numba")]
    if any(_can_write(Path(place).absolute()) for place in places if place):
        return
    import atexit
    import shutil
    import tempfile

    os.environ[VARIABLE] = folder = tempfile.mkdtemp(prefix="ctsieve-kernels-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)


def _can_write(folder: Path) -> bool:
    """Whether the folder, or the nearest one above it that exists, takes new files."""
    nearest = next(place for place in (folder, *folder.parents) if os.access(place, os.F_OK))
    return nearest.is_dir() and os.access(nearest, os.W_OK)
