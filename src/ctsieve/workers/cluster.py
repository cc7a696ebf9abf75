"""Run jobs on a Dask cluster.

A task does its work in a child process of the Dask worker, which holds it to its deadline. A
decoder that aborts then takes down neither that worker nor the other tasks on it, and the worker
stays free to answer the scheduler. The Dask workers and the scheduler are watched from here.
"""

from __future__ import annotations

import logging
import os
import threading
from collections import Counter
from concurrent.futures import CancelledError, Future, InvalidStateError
from contextlib import suppress
from pathlib import Path
from queue import SimpleQueue
from typing import Any

import distributed

from ctsieve.core.errors import CtsieveError, InputError
from ctsieve.workers import threads
from ctsieve.workers.attempts import Attempt, WorkerLost, WorkersClosed
from ctsieve.workers.deadlines import CHECKS, stall_seconds
from ctsieve.workers.isolation import Processes

log = logging.getLogger(__name__)

CONNECT_SECONDS = 10
LEAST_PATIENCE = 30.0  # seconds; on a large cluster, heartbeats are five seconds apart or more

_PROCESSES = Processes()  # used on the Dask workers

# A client logs tracebacks as it loses its scheduler, which `SchedulerLost` says in a sentence.
# Each client has a thread of its own, so those of other clients in this program still show.
_THREAD = threading.local()
for _logger in ("distributed.client", "distributed.batched"):
    logging.getLogger(_logger).addFilter(lambda _: not hasattr(_THREAD, "is_ours"))


class SchedulerLost(CtsieveError):
    """The connection ended, or the scheduler no longer answers."""

    def __str__(self) -> str:
        return "lost the Dask scheduler. Finished work is kept: run the same command again."


class ClusterBackend:
    """A scheduler, given by its address or its file. Once lost, the next job seeks it again."""

    backlog = None  # a cluster may grow with the work that waits

    def __init__(self, scheduler: str) -> None:
        self._scheduler, self._guard, self._closed = scheduler, threading.Lock(), False
        self._connection = _Connection(scheduler)

    def submit(self, attempt: Attempt, together: int) -> Future[Any]:
        with self._guard:
            if self._closed:
                raise WorkersClosed
            if not self._connection.is_open:
                self._connection.close(SchedulerLost)
                self._connection = _Connection(self._scheduler)
            return self._connection.submit(attempt)

    def share_device(self) -> None:
        """The cluster's workers are those that its user started."""

    def close(self) -> None:
        with self._guard:
            self._closed = True
            self._connection.close(WorkersClosed)


class _Connection:
    def __init__(self, scheduler: str) -> None:
        self._patience = max(stall_seconds(), LEAST_PATIENCE)
        where = "address" if ":" in scheduler else "scheduler_file"
        try:
            if where == "scheduler_file" and not Path(scheduler).is_file():  # Dask would wait
                raise ValueError("neither HOST:PORT nor a file")
            self._client = distributed.Client(
                **{where: scheduler}, timeout=CONNECT_SECONDS, set_as_default=False
            )
            assert self._client.loop is not None
            self._client.loop.add_callback(setattr, _THREAD, "is_ours", True)
            if not self._client.nthreads():
                log.info("The cluster has no workers yet. Waiting for one.")
        except (OSError, ValueError, KeyError) as error:
            raise InputError(
                f"--scheduler {scheduler}: no Dask scheduler answers there ({error}). "
                "Give the address that `dask scheduler` prints, or its scheduler file."
            ) from error
        self._pending: dict[Any, tuple[str, Future[Any]]] = {}  # names and futures, by Dask's
        self._finished: SimpleQueue[Any] = SimpleQueue()
        self._ended, self._guard = threading.Event(), threading.RLock()
        for duty in (self._collect, self._watch):
            threading.Thread(target=duty, daemon=True).start()

    @property
    def is_open(self) -> bool:
        return self._client.status == "running" and not self._ended.is_set()

    def submit(self, attempt: Attempt) -> Future[Any]:
        future: Future[Any] = Future()
        with self._guard:
            if not self.is_open:
                raise SchedulerLost
            # Not pure: Dask must not answer from an earlier task, as the files may have changed.
            task = self._client.submit(_DaskTask(attempt), pure=False)
            self._pending[task] = attempt.name, future
        future.add_done_callback(lambda _: self._release(task))
        task.add_done_callback(self._finished.put)
        return future

    def close(self, reason: type[CtsieveError]) -> None:
        was_open = self.is_open
        self._end(reason)
        if was_open:
            with suppress(OSError):
                self._ask(self._client.run, _release_idle, on_error="ignore", wait_seconds=2)
        with suppress(OSError):
            self._client.close(timeout=2)

    def _end(self, reason: type[CtsieveError]) -> None:
        with self._guard:
            self._ended.set()
            self._finished.put(None)
            for _, future in list(self._pending.values()):
                with suppress(InvalidStateError):
                    future.set_exception(reason())

    def _release(self, task: Any) -> None:
        """Dask then forgets the result, or drops the task if it has not begun."""
        with self._guard:
            del self._pending[task]
        task.release()

    def _collect(self) -> None:
        for task in iter(self._finished.get, None):
            if entry := self._pending.get(task):
                with suppress(InvalidStateError):  # nobody waits for it any more
                    try:
                        entry[1].set_result(_outcome(task))
                    except SchedulerLost:
                        if not entry[1].done():  # or it was we who dropped the task
                            self._end(SchedulerLost)
                    except CtsieveError as error:
                        entry[1].set_exception(error)

    def _watch(self) -> None:
        """Remove a Dask worker that has our job and sends no heartbeat, so that another takes it.

        As with a local deadline, checks are counted, so a pause of the scheduler harms no worker.
        """
        silences: Counter[tuple[str, float]] = Counter()
        unanswered = 0
        while unanswered < 2 and not self._ended.wait(self._patience / CHECKS):
            with self._guard:
                names = {task.key: name for task, (name, _) in self._pending.items()}
            try:
                held = self._on_scheduler(_holders, list(names)) if names else {}
                silences = Counter({beat: silences[beat] + 1 for beat in held})
                for (address, heartbeat), keys in held.items():
                    if silences[address, heartbeat] > CHECKS:
                        self._remove(address, [names[key] for key in keys])
                unanswered = 0
            except Exception:  # however the scheduler is lost, the jobs must not wait for ever
                log.debug("The Dask scheduler did not answer.", exc_info=True)
                unanswered += 1
        self._end(SchedulerLost)

    def _remove(self, address: str, names: list[str]) -> None:
        log.warning(
            "warning: %s: the Dask worker %s did nothing for %g s. Trying once more on another.",
            *(", ".join(names), address, self._patience),
        )
        self._on_scheduler(_remove_worker, address)

    def _on_scheduler(self, function: Any, argument: object) -> Any:
        run = self._client.run_on_scheduler
        return self._ask(run, function, argument, wait_seconds=self._patience)

    def _ask(self, method: Any, *arguments: object, wait_seconds: float, **keywords: Any) -> Any:
        """A method of the client, which by itself would wait for ever on a stopped process."""
        return self._client.sync(method, *arguments, callback_timeout=wait_seconds, **keywords)


class _DaskTask:
    """A job in a wrapper, so that Dask does not search its tuples and strings for task keys."""

    __name__ = "ctsieve"

    def __init__(self, attempt: Attempt) -> None:
        self._attempt = attempt

    def __call__(self) -> Any:
        # Dask gives a task one of the worker's threads, and other workers may share the machine.
        count = threads.thread_count() if os.environ.get(threads.VARIABLE) else 1
        return _PROCESSES.call(self._attempt, count)


def _release_idle() -> None:
    _PROCESSES.release_idle()


def _holders(keys: list[str], dask_scheduler: Any) -> dict[tuple[str, float], list[str]]:
    """The tasks that each worker runs or has the result of, by its address and last heartbeat."""
    held: dict[tuple[str, float], list[str]] = {}
    for task in filter(None, map(dask_scheduler.tasks.get, keys)):
        for worker in filter(None, [task.processing_on, *(task.who_has or ())]):
            held.setdefault((worker.address, worker.last_seen), []).append(task.key)
    return held


async def _remove_worker(address: str, dask_scheduler: Any) -> None:
    await dask_scheduler.remove_worker(address, stimulus_id="ctsieve-deadline")


def _outcome(task: Any) -> Any:
    try:
        return task.result()
    except distributed.KilledWorker:  # Dask itself has tried it several times
        return WorkerLost(
            "every Dask worker that took this job died",
            "Give the workers more memory or time, and run the same command again.",
            worth_retrying=False,
        )
    except (CancelledError, OSError) as error:
        raise SchedulerLost from error
    except Exception as error:  # a task returns its job's errors, so this one never began
        raise CtsieveError(
            f"the Dask workers cannot run ctsieve ({type(error).__name__}: {error}). "
            "Install the same version on the scheduler and every worker."
        ) from error
