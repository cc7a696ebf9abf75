"""Map a function over jobs: in this process, in local worker processes, or on Dask."""

from __future__ import annotations

import logging
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import closing, suppress
from functools import partial
from pkgutil import resolve_name
from typing import Any, Protocol, TypeVar

from ctsieve.core.errors import InputError, require_extra
from ctsieve.workers.cgroups import memory_limit_bytes
from ctsieve.workers.isolation import Processes
from ctsieve.workers.threads import thread_count

J = TypeVar("J")
R = TypeVar("R")

log = logging.getLogger(__name__)

WORKER_BYTES = 3 << 29  # 1.5 GiB, what one worker may need for an ordinary chest scan


class Workers(Protocol):
    """Somewhere to run jobs. Functions must be importable; jobs and results must pickle."""

    def start(self, function: Callable[[J], R], job: J) -> Callable[[], R]:
        """Begin one job. Call what comes back to wait for its result or its error."""

    def map(
        self, function: Callable[[J], R], jobs: Sequence[J]
    ) -> Iterator[tuple[J, R | Exception]]:
        """Each job with its result or its error, as they finish."""

    def share_device(self) -> None:
        """The jobs will run on one GPU, so start no more workers than were asked for."""

    def close(self) -> None:
        """Abandon whatever has not finished."""


def map_jobs(
    function: Callable[[J], R],
    jobs: Iterable[J],
    *,
    workers: int | None = 1,
    scheduler: str | None = None,
) -> Iterator[tuple[J, R | Exception]]:
    """Each job with what `function` returned or raised for it, in order of completion.

    One worker means this process. With more, or with the address of a Dask `scheduler`, a job that
    kills its process costs only that job, and gives `WorkerDied`. None is as in `open_workers`.
    """
    if workers == 1 and scheduler is None:
        for job in jobs:
            yield job, _outcome(function, job)
    else:
        with closing(open_workers(workers, scheduler)) as pool:
            yield from pool.map(function, list(jobs))


def by_name(name: str) -> Callable[[Any], Any]:
    """The function `module:function`, for workers to run. Only they pay for importing it."""
    return partial(_call_named, name)


def _call_named(name: str, job: object) -> Any:
    return resolve_name(name)(job)


def open_workers(workers: int | None = 1, scheduler: str | None = None) -> Workers:
    """Local processes, even if just one, or a Dask cluster. Close them after use.

    With None for `workers`, there is one for each core, as far as half of the memory holds them.
    """
    if workers is not None and workers < 1:
        raise InputError(f"--workers is {workers}. Give a whole number above 0.")
    if scheduler is None:
        return _LocalWorkers(workers)
    if workers not in (1, None):
        raise InputError("with --scheduler the cluster supplies the workers. Leave out --workers.")
    require_extra("cluster", "distributed")
    from ctsieve.workers.cluster import ClusterWorkers

    return ClusterWorkers(scheduler)


class _LocalWorkers:
    """Each thread here only waits for one worker process."""

    def __init__(self, asked: int | None) -> None:
        self._asked = asked
        self._count = _fitting() if asked is None else _affordable(asked)
        self._processes = Processes()
        self._waiters = ThreadPoolExecutor(self._count)

    def start(self, function: Callable[[J], R], job: J) -> Callable[[], R]:
        threads = self._threads_each(self._count)
        return self._waiters.submit(self._processes.call, function, job, threads).result

    def map(
        self, function: Callable[[J], R], jobs: Sequence[J]
    ) -> Iterator[tuple[J, R | Exception]]:
        threads = self._threads_each(len(jobs))

        def call(job: J) -> tuple[J, R | Exception]:
            return job, _outcome(lambda one: self._processes.call(function, one, threads), job)

        # No list of the futures is kept, so that a result is freed once it has been handed on.
        for future in as_completed(self._waiters.submit(call, job) for job in jobs):
            yield future.result()

    def share_device(self) -> None:
        if self._asked is None:
            self._waiters.shutdown()
            self._count, self._waiters = 1, ThreadPoolExecutor(1)

    def close(self) -> None:
        self._waiters.shutdown(wait=False, cancel_futures=True)
        self._processes.close()
        self._waiters.shutdown()

    def _threads_each(self, jobs: int) -> int:
        return max(1, thread_count() // max(1, min(self._count, jobs)))


def _outcome(function: Callable[[J], R], job: J) -> R | Exception:
    try:
        return function(job)
    except Exception as error:
        return error


def _fitting() -> int:
    """Nobody asked for them, so they leave room for large scans and for other programs."""
    return max(1, min(thread_count(), (_memory_bytes() or 0) // (2 * WORKER_BYTES)))


def _affordable(workers: int) -> int:
    memory = _memory_bytes() if workers > 1 else None
    if memory is None or workers * WORKER_BYTES <= memory:
        return workers
    fitting = max(1, memory // WORKER_BYTES)
    log.warning("%.1f GiB of memory holds %d of the %d workers.", memory / 2**30, fitting, workers)
    return fitting


def _memory_bytes() -> int | None:
    """The machine's memory, or less if a container or a Slurm job sets a limit."""
    limits = [memory_limit_bytes()]
    with suppress(AttributeError, ValueError, OSError):
        limits.append(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"))
    return min(filter(None, limits), default=None)
