"""Run jobs in worker processes on this machine, as many as its cores and memory hold."""

from __future__ import annotations

import logging
import threading
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import psutil

from ctsieve.workers.attempts import Attempt, WorkersClosed
from ctsieve.workers.cgroups import memory_limit_bytes
from ctsieve.workers.isolation import Processes
from ctsieve.workers.threads import thread_count

log = logging.getLogger(__name__)

WORKER_BYTES = 3 << 29  # 1.5 GiB, what one worker may need for an ordinary chest scan


class LocalBackend:
    """Each thread here only waits for one worker process."""

    def __init__(self, asked: int | None) -> None:
        self._asked = asked
        self._count = fitting_count() if asked is None else _affordable(asked)
        self._processes = Processes()
        self._waiters = ThreadPoolExecutor(self._count)
        self._guard = threading.Lock()
        self._unfinished: set[Future[Any]] = set()
        self._closed = False

    @property
    def backlog(self) -> int:
        """Enough that no worker waits, and so few that another caller's job soon has its turn."""
        return 2 * self._count

    def submit(self, attempt: Attempt, together: int) -> Future[Any]:
        with self._guard:
            if self._closed:
                raise WorkersClosed
            self._unfinished = {future for future in self._unfinished if not future.done()}
            busy = min(self._count, max(together, len(self._unfinished) + 1))
            threads = max(1, thread_count() // busy)
            future = self._waiters.submit(self._processes.call, attempt, threads)
            self._unfinished.add(future)
        return future

    def share_device(self) -> None:
        with self._guard:
            if self._asked is None and self._count > 1 and not self._closed:
                self._waiters.shutdown(wait=False)
                self._count, self._waiters = 1, ThreadPoolExecutor(1)

    def close(self) -> None:
        with self._guard:
            self._closed = True
            self._unfinished.clear()
        self._waiters.shutdown(wait=False, cancel_futures=True)
        self._processes.close()
        self._waiters.shutdown()


def fitting_count() -> int:
    """Nobody asked for them, so they leave room for large scans and for other programs."""
    return max(1, min(thread_count(), memory_bytes() // (2 * WORKER_BYTES)))


def _affordable(workers: int) -> int:
    memory = memory_bytes()
    fitting = max(1, memory // WORKER_BYTES)
    if workers <= fitting:
        return workers
    log.warning("%.1f GiB of memory holds %d of the %d workers.", memory / 2**30, fitting, workers)
    return fitting


def memory_bytes() -> int:
    """The machine's memory, or less if a container or a Slurm job sets a limit."""
    return min(filter(None, (memory_limit_bytes(), psutil.virtual_memory().total)))
