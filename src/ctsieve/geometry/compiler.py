"""Numba, for processes that sample so much that loading it pays.

A kernel's formulas are written for arrays and single numbers alike. NumPy applies them to arrays at
once. Numba, where it is installed, runs them in loops that are about three times as fast, but it
takes longer to load than one scan's sampling does. Both give the same bits.
"""

from __future__ import annotations

import atexit
import logging
import os
import shutil
import tempfile
import threading
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

log = logging.getLogger(__name__)

Function = Callable[..., Any]

VARIABLE = "NUMBA_CACHE_DIR"
WORTH_SAMPLES = 50_000_000  # by then, NumPy has lost the time that Numba needs to load
# None of these lets the compiler reorder or fuse arithmetic, which would change the last bit.
OPTIONS: dict[str, Any] = {"fastmath": {"nnan", "nsz"}, "error_model": "numpy"}


def clipped(values: Any, low: Any, high: Any) -> Any:
    """For formulas: Numba has no `clip` of a single number."""
    return values.clip(low, high)


class Loops:
    """A function of plain loops, and the `formulas` that it calls.

    They must share a file, since Numba compiles anew only when that file has changed.
    """

    def __init__(self, loops: Function, *formulas: Function) -> None:
        self._loops, self._formulas = loops, formulas
        self._compiled: Function | None = None
        self._samples = 0
        self._guard = threading.Lock()

    def compiled_for(self, samples: int) -> Function | None:
        """Count `samples` more. None says that NumPy is to take them."""
        with self._guard:
            self._samples += samples
            if self._samples < WORTH_SAMPLES or (numba := _numba()) is None:
                return None
            if self._compiled is None:
                for formula in self._formulas:
                    numba.extending.register_jitable(forceinline=True, **OPTIONS)(formula)
                self._compiled = numba.njit(self._loops, cache=True, nogil=True, **OPTIONS)
            return self._compiled


@cache
def _numba() -> Any:
    ensure_kernel_cache()
    try:
        import numba.extending
    except ImportError as error:  # absent, or too old for this NumPy
        log.debug("Sampling without Numba: %s", error)
        return None

    options: Any = {"forceinline": True, **OPTIONS}

    @numba.extending.overload(clipped, jit_options=options)
    def _(values, low, high):  # type: ignore[no-untyped-def]
        return lambda values, low, high: min(max(values, low), high)

    return numba


def ensure_kernel_cache() -> None:
    """Numba caches beside the source or else in the user's cache folder, and fails where neither
    can be written, as in a read-only container. A private temporary folder then serves this process
    and its workers. It is not kept, because Numba runs what it finds there.
    """
    user_cache = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")  # noqa: PTH111
    places = [os.environ.get(VARIABLE), Path(__file__).parents[1], Path(user_cache, "numba")]
    if any(_can_write(Path(place).absolute()) for place in places if place):
        return
    os.environ[VARIABLE] = folder = tempfile.mkdtemp(prefix="ctsieve-kernels-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)


def _can_write(folder: Path) -> bool:
    """Whether the folder, or the nearest one above it that exists, takes new files."""
    nearest = next(place for place in (folder, *folder.parents) if os.access(place, os.F_OK))
    return nearest.is_dir() and os.access(nearest, os.W_OK)
