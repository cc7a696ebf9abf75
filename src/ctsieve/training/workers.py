"""Where a training or a study does the work that it has for each scan."""

from __future__ import annotations

import logging
import time
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing
from typing import Protocol, TypeVar

from ctsieve.workers.executor import Workers, map_jobs, open_workers
from ctsieve.workers.threads import thread_count

log = logging.getLogger(__name__)


class Named(Protocol):
    @property
    def name(self) -> str: ...


T = TypeVar("T")
J = TypeVar("J", bound=Named)
R = TypeVar("R")

LOG_EVERY_SECONDS = 15.0
TRIAL_SECONDS, WORTH_SECONDS = 1.0, 5.0  # of work done here, and of that which seems to be left


class JobRunner:
    """Local processes or a Dask cluster, as `open_workers` has them. Close it after use.

    One worker means this process. With None, work begins in this process, and moves to one worker
    for each core once that is worth their start. The results are the same in every case.
    """

    def __init__(self, count: int | None = 1, scheduler: str | None = None) -> None:
        self._is_automatic = count is None and scheduler is None
        is_here = self._is_automatic or (count == 1 and scheduler is None)
        self._pool: Workers | None = None if is_here else open_workers(count, scheduler)

    def outcomes(
        self, function: Callable[[J], R], jobs: Sequence[J]
    ) -> Generator[R | Exception, None, None]:
        """Each job's result or error, in order. Closing it drops the jobs that have not begun."""
        done, began = 0, time.monotonic()
        while done < len(jobs) and self._pool is None:
            before = time.monotonic()
            ((_, outcome),) = map_jobs(function, jobs[done : done + 1])
            done, now = done + 1, time.monotonic()
            yield outcome
            is_long = (now - before) * (len(jobs) - done) > WORTH_SECONDS
            if (
                self._is_automatic
                and is_long
                and now - began > TRIAL_SECONDS
                and thread_count() > 1
            ):
                self._pool = open_workers(None)
        if self._pool is None:
            return
        early: dict[int, R | Exception] = {}
        with closing(self._pool.map(function, jobs[done:], lambda job: job.name)) as finished:
            for job, outcome in finished:
                early[id(job)] = outcome
                while done < len(jobs) and id(jobs[done]) in early:
                    yield early.pop(id(jobs[done]))
                    done += 1

    def results(self, function: Callable[[J], R], jobs: Sequence[J]) -> Generator[R, None, None]:
        """`outcomes`, where the first error is raised."""
        with closing(self.outcomes(function, jobs)) as outcomes:
            for outcome in outcomes:
                if isinstance(outcome, Exception):
                    raise outcome
                yield outcome

    def close(self) -> None:
        if self._pool:
            self._pool.close()


def counted(work: str, items: Sequence[T]) -> Iterator[T]:
    """The items, with a line of progress now and then."""
    log.info("%s: %d to do", work, len(items))
    last = time.monotonic()
    for number, item in enumerate(items):
        if time.monotonic() - last > LOG_EVERY_SECONDS:
            log.info("%s: %d of %d", work, number, len(items))
            last = time.monotonic()
        yield item
