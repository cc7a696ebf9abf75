"""Map a function over jobs: in this process, in local worker processes, or on Dask."""

from __future__ import annotations

import logging
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import CancelledError, Future
from contextlib import closing
from dataclasses import replace
from functools import partial
from itertools import islice
from pkgutil import resolve_name
from queue import SimpleQueue
from typing import Any, TypeVar

from ctsieve.core.errors import InputError, require_extra
from ctsieve.workers.attempts import Attempt, Backend, WorkerLost, WorkersClosed
from ctsieve.workers.deadlines import stall_seconds

J = TypeVar("J")
R = TypeVar("R")

log = logging.getLogger(__name__)

SECOND_PATIENCE = 3  # times the first try's, in case the job was only slow


def _unnamed(job: object) -> str:
    return "a job"


class Workers:
    """Somewhere to run jobs, from any number of threads. Close it after use.

    Functions must be importable; jobs and results must pickle. A job whose worker dies or misses
    its deadline is named in a warning and tried once more. After that it gives `WorkerLost`.
    """

    def __init__(self, backend: Backend) -> None:
        self._backend, self._patience = backend, stall_seconds()

    def start(self, function: Callable[[J], R], job: J, name: str = "a job") -> Callable[[], R]:
        """Begin one job. Call what comes back to wait for its result or its error."""
        attempt = Attempt(function, job, name, self._patience)
        first = self._backend.submit(attempt, 1)

        def result() -> R:
            outcome = _outcome_of(first)
            if again := self._second_try(attempt, outcome):
                outcome = _outcome_of(self._backend.submit(again, 1))
            if isinstance(outcome, Exception):
                raise outcome
            return outcome

        return result

    def map(
        self, function: Callable[[J], R], jobs: Sequence[J], name: Callable[[J], str] = _unnamed
    ) -> Generator[tuple[J, R | Exception], None, None]:
        """Each job with its result or its error, as they finish. Closing it drops the rest."""
        waiting = (Attempt(function, job, name(job), self._patience) for job in jobs)
        pending: dict[Future[Any], Attempt] = {}
        finished: SimpleQueue[Future[Any]] = SimpleQueue()

        def submit(attempts: Iterable[Attempt]) -> None:
            for attempt in attempts:
                pending[future := self._backend.submit(attempt, len(jobs))] = attempt
                future.add_done_callback(finished.put)

        try:
            submit(islice(waiting, self._backend.backlog))
            while pending:
                attempt = pending.pop(future := finished.get())
                outcome = _outcome_of(future)
                if again := self._second_try(attempt, outcome):
                    submit([again])
                else:
                    submit(islice(waiting, 1))
                    yield attempt.job, outcome
        finally:
            for future in pending:
                future.cancel()

    def share_device(self) -> None:
        """The jobs run on one GPU, so use no more workers than were asked for."""
        self._backend.share_device()

    def close(self) -> None:
        """End the workers. Whoever still waits for a job gets `WorkersClosed`."""
        self._backend.close()

    def _second_try(self, attempt: Attempt, outcome: object) -> Attempt | None:
        is_first = attempt.patience == self._patience
        if not (is_first and isinstance(outcome, WorkerLost) and outcome.worth_retrying):
            return None
        log.warning("warning: %s: %s. Trying once more.", attempt.name, outcome.cause)
        return replace(attempt, patience=attempt.patience * SECOND_PATIENCE)


def open_workers(workers: int | None = 1, scheduler: str | None = None) -> Workers:
    """Local processes, even if just one, or a Dask cluster. Close them after use.

    With None for `workers`, there is one for each core, as far as half of the memory holds them.
    """
    if workers is not None and workers < 1:
        raise InputError(f"--workers is {workers}. Give a whole number above 0.")
    if scheduler is None:
        from ctsieve.workers.local import LocalBackend

        return Workers(LocalBackend(workers))
    if workers not in (1, None):
        raise InputError("with --scheduler the cluster supplies the workers. Leave out --workers.")
    require_extra("cluster", "distributed")
    from ctsieve.workers.cluster import ClusterBackend

    return Workers(ClusterBackend(scheduler))


def map_jobs(
    function: Callable[[J], R],
    jobs: Iterable[J],
    *,
    workers: int | None = 1,
    scheduler: str | None = None,
    name: Callable[[J], str] = _unnamed,
) -> Iterator[tuple[J, R | Exception]]:
    """`Workers.map`, on workers that last for this one call.

    One worker means this process, where nothing guards against a crash or a hang.
    """
    if workers == 1 and scheduler is None:
        for job in jobs:
            try:
                outcome: R | Exception = function(job)
            except Exception as error:
                outcome = error
            yield job, outcome
    else:
        with closing(open_workers(workers, scheduler)) as pool:
            yield from pool.map(function, list(jobs), name)


def by_name(name: str) -> Callable[[Any], Any]:
    """The function `module:function`, for workers to run. Only they pay for importing it."""
    return partial(_call_named, name)


def _call_named(name: str, job: object) -> Any:
    return resolve_name(name)(job)


def _outcome_of(future: Future[Any]) -> Any:
    """The job's result or its own error. What is no job's fault is raised."""
    try:
        return future.result()
    except CancelledError:
        raise WorkersClosed from None
