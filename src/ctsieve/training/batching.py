"""Who makes an optimisation's batches, and when. Either way, each step gets the same batch."""

from __future__ import annotations

import pickle
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, Generic, TypeVar

from ctsieve.training.schedule import Progress, Schedule
from ctsieve.workers.attempts import Attempt
from ctsieve.workers.deadlines import stall_seconds
from ctsieve.workers.isolation import Processes
from ctsieve.workers.local import memory_bytes
from ctsieve.workers.threads import map_threads, thread_count

Batch = TypeVar("Batch")

# PyTorch's idle threads spin for a while after a step, so batches are made in bursts.
BURST_SECONDS, MOST_BATCHES = 0.4, 16
MOST_THREADS = 4  # more would only wait for Python's lock
MOST_PROCESSES, PROCESS_BYTES = 24, 400 * 2**20
BATCHES_PER_PROCESS = 2
LEAST_STEPS = 100  # fewer are done before the processes have started

_MAKER: list[Callable[[int, float], Any]] = []  # in a process of `Ahead`


class InBursts(Generic[Batch]):
    """For the CPU: threads make the next few batches while the network rests.

    Beside a step they would hold up one of PyTorch's threads, and all the others wait for that.
    """

    def __init__(self, make: Callable[[int, float], Batch], schedule: Schedule) -> None:
        self._make, self._schedule = make, schedule
        self._ready: list[Batch] = []

    def take(self, progress: Progress) -> Batch:
        if not self._ready:
            schedule, threads = self._schedule, min(thread_count(), MOST_THREADS)
            rounds = int(BURST_SECONDS * progress.steps / max(progress.waited_seconds, 1e-6))
            count = threads * max(1, rounds // threads)
            self._ready = map_threads(
                lambda n: self._make(progress.steps + n, schedule.share_used(progress, n)),
                range(min(count, MOST_BATCHES, schedule.steps_to_check(progress))),
                threads,
            )
        return self._ready.pop(0)

    def renew(self) -> None:
        """What the batches are drawn from has changed."""
        self._ready.clear()

    def close(self) -> None:
        self._ready.clear()


class Ahead(Generic[Batch]):
    """For a GPU: processes on the other cores make batches while the network learns.

    Each holds a copy of `make`, which must pickle.
    """

    def __init__(self, make: Callable[[int, float], Batch], schedule: Schedule) -> None:
        self._make, self._schedule = make, schedule
        self._coming: deque[Future[Batch]] = deque()
        content = pickle.dumps(make)
        fitting = memory_bytes() // 2 // (PROCESS_BYTES + 3 * len(content))
        count = max(1, min(thread_count() - 1, MOST_PROCESSES, fitting))
        self._lanes = [(ThreadPoolExecutor(1), Processes()) for _ in range(count)]
        self._hand_out(content)

    def take(self, progress: Progress) -> Batch:
        wanted = min(BATCHES_PER_PROCESS * len(self._lanes), self._schedule.steps - progress.steps)
        for ahead in range(len(self._coming), max(1, wanted)):
            step, share = progress.steps + ahead, self._schedule.share_used(progress, ahead)
            self._coming.append(self._submit(step % len(self._lanes), _make, (step, share)))
        return self._coming.popleft().result()

    def renew(self) -> None:
        """What the batches are drawn from has changed."""
        while self._coming:
            self._coming.pop().cancel()
        self._hand_out(pickle.dumps(self._make))

    def close(self) -> None:
        for waiter, process in self._lanes:
            waiter.shutdown(wait=False, cancel_futures=True)
            process.close()

    def _hand_out(self, content: bytes) -> None:
        for done in [self._submit(lane, _keep, content) for lane in range(len(self._lanes))]:
            done.result()

    def _submit(self, lane: int, function: Callable[[Any], Any], job: object) -> Future[Any]:
        waiter, process = self._lanes[lane]

        def call() -> Any:
            outcome = process.call(Attempt(function, job, "a batch", stall_seconds()), 1)
            if isinstance(outcome, Exception):
                raise outcome
            return outcome

        return waiter.submit(call)


def batches_for(
    make: Callable[[int, float], Batch], schedule: Schedule, *, on_gpu: bool
) -> InBursts[Batch] | Ahead[Batch]:
    is_worth_it = on_gpu and thread_count() > 1 and schedule.steps >= LEAST_STEPS
    return Ahead(make, schedule) if is_worth_it else InBursts(make, schedule)


def _keep(content: bytes) -> None:
    _MAKER[:] = [pickle.loads(content)]


def _make(job: tuple[int, float]) -> Any:
    return _MAKER[0](*job)
