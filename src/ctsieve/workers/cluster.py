"""Run jobs on a Dask cluster.

A task does its work in a child process of the Dask worker. A decoder that aborts then takes down
neither that worker nor the other tasks on it, and the worker stays free to answer the scheduler.
"""

from __future__ import annotations

import logging
import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

from distributed import Client, Future, KilledWorker, as_completed

from ctsieve.core.errors import CtsieveError, InputError
from ctsieve.workers import threads
from ctsieve.workers.isolation import Processes, WorkerDied

J = TypeVar("J")
R = TypeVar("R")

log = logging.getLogger(__name__)

CONNECT_SECONDS = 10

_PROCESSES = Processes()  # used on the Dask workers


class ClusterWorkers:
    """A connection to a scheduler, given by its address or its scheduler file."""

    def __init__(self, scheduler: str) -> None:
        where = "address" if ":" in scheduler else "scheduler_file"
        try:
            if where == "scheduler_file" and not Path(scheduler).is_file():  # Dask would wait
                raise ValueError("neither HOST:PORT nor a file")
            self._client = Client(
                **{where: scheduler}, timeout=CONNECT_SECONDS, set_as_default=False
            )
        except (OSError, ValueError, KeyError) as error:
            raise InputError(
                f"--scheduler {scheduler}: no Dask scheduler answers there ({error}). "
                "Give the address that `dask scheduler` prints, or its scheduler file."
            ) from error
        if not self._client.nthreads():
            log.info("The cluster has no workers yet. Waiting for one.")

    def start(self, function: Callable[[J], R], job: J) -> Callable[[], R]:
        future = self._submit(function, job)

        def result() -> R:
            outcome: R | Exception = _outcome(future)
            if isinstance(outcome, Exception):
                raise outcome
            return outcome

        return result

    def map(
        self, function: Callable[[J], R], jobs: Sequence[J]
    ) -> Iterator[tuple[J, R | Exception]]:
        pending = {self._submit(function, job): job for job in jobs}
        for future in as_completed(list(pending), loop=self._client.loop):
            yield pending.pop(future), _outcome(future)
            future.release()

    def share_device(self) -> None:
        """The cluster's workers are those that its user started."""

    def close(self) -> None:
        if self._client.status == "running":
            with suppress(OSError):
                self._client.run(_release_idle, on_error="ignore")
        self._client.close()

    def _submit(self, function: Callable[[J], R], job: J) -> Future[Any]:
        # Not pure: Dask must not answer from an earlier task, as the files may have changed.
        return self._client.submit(_DaskTask(function, job), pure=False)


class _DaskTask:
    """A job in a wrapper, so that Dask does not search its tuples and strings for task keys."""

    __name__ = "ctsieve"

    def __init__(self, function: Callable[[Any], Any], job: Any) -> None:
        self._function, self._job = function, job

    def __call__(self) -> Any:
        # Dask gives a task one of the worker's threads, and other workers may share the machine.
        count = threads.thread_count() if os.environ.get(threads.VARIABLE) else 1
        try:
            return _PROCESSES.call(self._function, self._job, count)
        except Exception as error:
            return error


def _release_idle() -> None:
    _PROCESSES.release_idle()


def _outcome(future: Future[Any]) -> Any:
    try:
        return future.result()
    except KilledWorker:
        return WorkerDied(
            "every Dask worker that took this job died. Give the workers more memory or time, "
            "and run the same command again."
        )
    except (CancelledError, OSError) as error:
        raise CtsieveError(
            "lost the Dask scheduler. Finished work is kept: run the same command again."
        ) from error
    except Exception as error:  # a task returns its job's errors, so this one never began
        raise CtsieveError(
            f"the Dask workers cannot run ctsieve ({type(error).__name__}: {error}). "
            "Install the same version on the scheduler and every worker."
        ) from error
