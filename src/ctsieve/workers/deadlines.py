"""Tell a worker that has stopped or hangs from one that is only slow.

Time on the clock says little: a loaded machine or a suspended laptop stretches it without limit.
So a job is judged by its worker's CPU time. It misses its deadline when that stands still, or
when it passes the limit that the job has set for its size.
"""

from __future__ import annotations

import math
import os
from collections.abc import Callable
from contextlib import suppress

from ctsieve.core.errors import InputError

VARIABLE = "CTSIEVE_DEADLINE_SECONDS"
STALL_SECONDS = 60.0
CHECKS = 10  # within that time
# Time spent waiting counts as this share of work, so that a job that polls for ever ends too.
WAITING_SHARE = 0.05

listeners: list[Callable[[float], None]] = []  # in a worker process, the way to its parent


def stall_seconds() -> float:
    """For how long a worker may do nothing at all: `CTSIEVE_DEADLINE_SECONDS`, or a minute."""
    asked = os.environ.get(VARIABLE) or STALL_SECONDS
    with suppress(ValueError):
        if 0 < float(asked) <= 1e6:
            return float(asked)
    raise InputError(f"{VARIABLE} is {asked!r}. Set it to a number above 0, up to a million.")


def limit_cpu(seconds: float) -> None:
    """Called within a job: from now on it may take this much more CPU time on each thread.

    Be generous, by a hundred times. A job that sets no limit may work for as long as it likes.
    """
    for listener in listeners:
        listener(seconds)


class Deadline:
    """One job's, in the parent. Call `missed` every `interval` seconds.

    Checks are counted and the clock is not read, so time in which the parent slept does not count.
    More `patience` than the usual minute stretches the job's CPU limit in proportion.
    """

    def __init__(self, pid: int, threads: int, patience: float) -> None:
        self.interval = patience / CHECKS
        self._pid, self._threads, self._patience = pid, threads, patience
        self._limit, self._used = math.inf, 0.0
        self._cpu: float | None = None
        self._idle_checks = 0

    def limit_cpu(self, seconds: float) -> None:
        self._limit, self._used = seconds * max(1, self._patience / STALL_SECONDS), 0.0

    def missed(self) -> str | None:
        """What the worker has done wrong, if anything."""
        before, self._cpu = self._cpu, _cpu_seconds(self._pid)
        if before is None or self._cpu is None:
            return None
        self._idle_checks = self._idle_checks + 1 if self._cpu == before else 0
        self._used += max((self._cpu - before) / self._threads, self.interval * WAITING_SHARE)
        if self._idle_checks >= CHECKS:
            return f"did nothing for {self._patience:g} s"
        if self._used > self._limit:
            return f"was not done after {self._limit:.0f} s of work"
        return None


def _cpu_seconds(pid: int) -> float | None:
    """With its children's: on Windows, a virtual environment's Python only starts the real one."""
    import psutil  # most jobs end before their first check

    try:
        process = psutil.Process(pid)
        return sum(sum(each.cpu_times()[:2]) for each in [process, *process.children(True)])
    except psutil.Error:  # one has just ended
        return None
