"""How many threads this process uses, and a map over them."""

import os
import threading
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from ctsieve.core.errors import InputError
from ctsieve.workers.cgroups import core_limit

T = TypeVar("T")
R = TypeVar("R")

VARIABLE = "CTSIEVE_THREADS"

_OWN = threading.local()  # has `share` in the threads of a map


def thread_count() -> int:
    """`CTSIEVE_THREADS`, or else the cores that this process may run on, up to its quota.

    Within a map over threads, it is each thread's share of them.
    """
    if share := getattr(_OWN, "share", 0):
        return share
    asked = os.environ.get(VARIABLE)
    if asked:
        if not asked.isdecimal() or int(asked) < 1:
            raise InputError(f"{VARIABLE} is {asked!r}. Set it to a whole number above 0.")
        return int(asked)
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(filter(None, (cores, core_limit())), default=1)


def map_threads(
    function: Callable[[T], R], items: Iterable[T], threads: int | None = None
) -> list[R]:
    """Results in order. It pays only where `function` releases the GIL.

    `threads` takes the place of `thread_count`.
    """
    work = list(items)
    threads = threads or thread_count()
    count = min(threads, len(work))
    if count <= 1:
        return [function(item) for item in work]
    with ThreadPoolExecutor(count, "", setattr, (_OWN, "share", threads // count)) as pool:
        return list(pool.map(function, work))


def in_background(function: Callable[[], R]) -> Callable[[], R]:
    """Start `function` on a spare thread, or else run it now. What comes back gives its result."""
    if thread_count() == 1:
        result = function()
        return lambda: result
    pool = ThreadPoolExecutor(1)
    future = pool.submit(function)
    pool.shutdown(wait=False)
    return future.result


def spans(length: int, smallest: int = 1) -> list[slice]:
    """Cut `range(length)` into one span per thread, or fewer if they would be below `smallest`."""
    count = max(1, min(thread_count(), length // smallest))
    return [slice(length * n // count, length * (n + 1) // count) for n in range(count)]
