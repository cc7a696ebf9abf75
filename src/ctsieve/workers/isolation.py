"""A worker process that runs one job at a time, so that a crash has exactly one suspect.

`multiprocessing` cannot do this job: Dask's workers may not start its children, its pools fail
every pending job when one worker dies, and they outlive a parent that is killed.
"""

from __future__ import annotations

import logging
import os
import pickle
import queue
import signal
import subprocess
import sys
import threading
import time
from contextlib import suppress
from typing import IO, Any, cast

from ctsieve.workers import deadlines
from ctsieve.workers.attempts import Attempt, WorkerLost, WorkersClosed
from ctsieve.workers.serving import Message, Request

# Its threads would spin after each product, on cores that our own threads are using.
ONE_BLAS_THREAD = {"OPENBLAS_NUM_THREADS": "1"}
# Or glibc would give back the memory of each temporary array, and take new pages for the next.
REUSED_MEMORY = {"MALLOC_MMAP_THRESHOLD_": str(32 << 20), "MALLOC_TRIM_THRESHOLD_": str(128 << 20)}

# Ctrl-C reaches the whole process group; the parent alone answers it.
_START = (
    "import signal, sys; signal.signal(signal.SIGINT, signal.SIG_IGN); sys.path[:] = sys.argv[2:]; "
    "from ctsieve.workers.serving import serve; serve(sys.argv[1])"
)
_MORE_PATIENCE = (
    "Check the disk that the scan lies on, and run the same command again. If the disk or the "
    f"machine is only slow, raise {deadlines.VARIABLE}."
)
REAP_SECONDS = 10  # a process that waits for a dead disk outlasts even SIGKILL


class WorkerProcess:
    """The parent's end. Jobs and answers travel over the child's standard input and output."""

    def __init__(self, module: str = "") -> None:
        self._child = subprocess.Popen(
            [sys.executable, "-P", "-c", _START, module, *sys.path],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=REUSED_MEMORY | os.environ | ONE_BLAS_THREAD,
        )
        self._jobs = cast(IO[bytes], self._child.stdin)
        self._answers = cast(IO[bytes], self._child.stdout)
        self._killed = False

    def call(self, attempt: Attempt, thread_count: int) -> Any:
        """What the job returns or raises in the child. Its log records are passed on."""
        request = thread_count, pickle.dumps((attempt.function, attempt.job))
        messages: queue.SimpleQueue[Message] = queue.SimpleQueue()
        threading.Thread(target=self._exchange, args=(request, messages), daemon=True).start()
        deadline = deadlines.Deadline(self._child.pid, thread_count, attempt.patience)
        due = time.monotonic() + deadline.interval
        while True:
            with suppress(queue.Empty):
                kind, content = messages.get(timeout=max(0, due - time.monotonic()))
                if kind == "answer":
                    return pickle.loads(content)
                if kind == "end":
                    raise _death(self._child.wait())
                if kind == "limit":
                    deadline.limit_cpu(pickle.loads(content))
                else:
                    name, level, message = pickle.loads(content)
                    logging.getLogger(name).log(level, "%s", message)
            if time.monotonic() >= due:
                if fault := deadline.missed():
                    self.kill()
                    raise WorkerLost(f"the worker process {fault}", _MORE_PATIENCE)
                due = time.monotonic() + deadline.interval

    @property
    def alive(self) -> bool:
        return not self._killed and self._child.poll() is None

    def kill(self) -> None:
        """End the child now. Any thread may call this."""
        self._killed = True
        self._child.kill()

    def close(self) -> None:
        self.kill()
        # An OSError comes of a request that the child never took.
        with suppress(subprocess.TimeoutExpired, OSError):
            self._child.wait(REAP_SECONDS)
            self._answers.close()
            self._jobs.close()

    def _exchange(self, request: Request, messages: queue.SimpleQueue[Message]) -> None:
        """On a thread of its own, since a stopped child blocks both pipes."""
        try:
            pickle.dump(request, self._jobs)
            self._jobs.flush()
            kind = None
            while kind != "answer":
                kind, _ = message = pickle.load(self._answers)
                messages.put(message)
        except Exception:
            messages.put(("end", b""))


_EARLY: list[WorkerProcess] = []


def start_early(module: str) -> None:
    """Start the first worker now, and let it import `module`. Unused, it ends with this process."""
    with suppress(OSError):  # the run will try again, and say what is wrong
        _EARLY.append(WorkerProcess(module))


def _death(status: int) -> WorkerLost:
    if status == -9:
        return WorkerLost(
            "the worker process was killed, most likely for lack of memory",
            "Use fewer workers or more memory, and run the same command again.",
        )
    how = signal.strsignal(-status) if status < 0 else f"exit status {status}"
    return WorkerLost(
        f"the worker process crashed ({how}), as a decoder does on damaged data",
        "Export the scan again.",
    )


class Processes:
    """Idle worker processes, kept so that a job finds the model already loaded. Thread-safe."""

    def __init__(self) -> None:
        self._guard = threading.Lock()
        self._idle: list[WorkerProcess] = [_EARLY.pop()] if _EARLY else []
        self._busy: set[WorkerProcess] = set()
        self._closed = False

    def call(self, attempt: Attempt, thread_count: int) -> Any:
        """The job's result or its error, which is `WorkerLost` if the fault was the process's."""
        process = self._take()
        try:
            outcome = process.call(attempt, thread_count)
        except Exception as error:
            outcome = error
        with self._guard:
            self._busy.remove(process)
            if process.alive and not self._closed:
                self._idle.append(process)
                return outcome
        process.close()
        if self._closed:
            raise WorkersClosed
        return outcome

    def release_idle(self) -> None:
        with self._guard:
            while self._idle:
                self._idle.pop().close()

    def close(self) -> None:
        """End every process, busy or not."""
        with self._guard:
            self._closed = True
            for process in self._busy:
                process.kill()
        self.release_idle()

    def _take(self) -> WorkerProcess:
        with self._guard:
            if self._closed:
                raise WorkersClosed
            while self._idle and not self._idle[-1].alive:  # its death must not cost a job a try
                self._idle.pop().close()
            process = self._idle.pop() if self._idle else WorkerProcess()
            self._busy.add(process)
        return process
