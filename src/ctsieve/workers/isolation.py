"""A worker process that runs one job at a time, so that a crash has exactly one suspect.

`multiprocessing` cannot do this job: Dask's workers may not start its children, its pools fail
every pending job when one worker dies, and they outlive a parent that is killed.
"""

from __future__ import annotations

import gc
import logging
import os
import pickle
import queue
import signal
import subprocess
import sys
import threading
import traceback
from collections.abc import Callable
from contextlib import suppress
from importlib import import_module
from typing import IO, Any, cast

from ctsieve.core.errors import CtsieveError
from ctsieve.workers import threads

THREAD_VARIABLES = (threads.VARIABLE, "OMP_NUM_THREADS", "MKL_NUM_THREADS")
# Its threads would spin after each product, on cores that our own threads are using.
ONE_BLAS_THREAD = {"OPENBLAS_NUM_THREADS": "1"}

# Ctrl-C reaches the whole process group; the parent alone answers it.
_START = (
    "import signal, sys; signal.signal(signal.SIGINT, signal.SIG_IGN); sys.path[:] = sys.argv[2:]; "
    f"from {__name__} import serve; serve(sys.argv[1])"
)

Request = tuple[int, bytes]  # how many threads to use, and the function with its job


class WorkerDied(CtsieveError):
    """A worker ended in the middle of a job. The message holds no path."""


class WorkerProcess:
    """The parent's end. Jobs and answers travel over the child's standard input and output."""

    def __init__(self, module: str = "") -> None:
        self._child = subprocess.Popen(
            [sys.executable, "-P", "-c", _START, module, *sys.path],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=os.environ | ONE_BLAS_THREAD,
        )
        self._jobs = cast(IO[bytes], self._child.stdin)
        self._answers = cast(IO[bytes], self._child.stdout)

    def call(self, function: Callable[[Any], Any], job: Any, thread_count: int) -> Any:
        """What `function(job)` returns or raises in the child. Its log records are passed on."""
        request = thread_count, pickle.dumps((function, job))
        kind, content = self._exchange(request)
        while kind == "log":
            name, level, message = pickle.loads(content)
            logging.getLogger(name).log(level, "%s", message)
            kind, content = self._exchange(None)
        if kind == "error":
            raise pickle.loads(content)
        return pickle.loads(content)

    @property
    def alive(self) -> bool:
        return self._child.poll() is None

    def kill(self) -> None:
        """End the child now. Any thread may call this."""
        self._child.kill()

    def close(self) -> None:
        self.kill()
        self._child.wait()
        self._answers.close()
        with suppress(OSError):  # a request that the child never took
            self._jobs.close()

    def _exchange(self, request: Request | None) -> tuple[str, bytes]:
        try:
            if request is not None:
                pickle.dump(request, self._jobs)
                self._jobs.flush()
            return pickle.load(self._answers)
        except (EOFError, OSError, pickle.UnpicklingError):
            raise WorkerDied(_cause_of_death(self._child.wait())) from None


_EARLY: list[WorkerProcess] = []


def start_early(module: str) -> None:
    """Start the first worker now, and let it import `module`. Unused, it ends with this process."""
    with suppress(OSError):  # the run will try again, and say what is wrong
        _EARLY.append(WorkerProcess(module))


def _cause_of_death(status: int) -> str:
    if status == -9:
        return (
            "the worker process was killed, most likely for lack of memory. "
            "Use fewer workers or more memory, and run the same command again."
        )
    how = signal.strsignal(-status) if status < 0 else f"exit status {status}"
    return (
        f"the worker process crashed ({how}), as a decoder does on damaged data. "
        "Export the scan again."
    )


class Processes:
    """Idle worker processes, kept so that a job finds the model already loaded. Thread-safe."""

    def __init__(self) -> None:
        self._guard = threading.Lock()
        self._idle: list[WorkerProcess] = [_EARLY.pop()] if _EARLY else []
        self._busy: set[WorkerProcess] = set()
        self._closed = False

    def call(self, function: Callable[[Any], Any], job: Any, thread_count: int) -> Any:
        """Run a job in a process. A death may not be the job's fault, so it gets a second try."""
        with suppress(WorkerDied):
            return self._attempt(function, job, thread_count)
        return self._attempt(function, job, thread_count)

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

    def _attempt(self, function: Callable[[Any], Any], job: Any, thread_count: int) -> Any:
        with self._guard:
            if self._closed:
                raise CtsieveError("the run was stopped.")
            process = self._idle.pop() if self._idle else WorkerProcess()
            self._busy.add(process)
        try:
            return process.call(function, job, thread_count)
        finally:
            with self._guard:
                self._busy.remove(process)
                if process.alive and not self._closed:
                    self._idle.append(process)
                else:
                    process.close()


class _Answers(logging.Handler):
    """The child's way to the parent, for results and log records from any thread."""

    def __init__(self, stream: IO[bytes]) -> None:
        super().__init__()
        self._stream = stream
        self._sending = threading.Lock()

    def send(self, kind: str, value: object) -> None:
        content = pickle.dumps(value)
        with self._sending:
            try:
                pickle.dump((kind, content), self._stream)
                self._stream.flush()
            except OSError:
                os._exit(0)  # the parent is gone

    def emit(self, record: logging.LogRecord) -> None:
        self.send("log", (record.name, record.levelno, record.getMessage()))


def serve(module: str) -> None:
    """The child's whole life: answer jobs until the parent is gone."""
    # Whatever a library prints or reads must not touch the two pipes.
    requests, answers = os.fdopen(os.dup(0), "rb"), _Answers(os.fdopen(os.dup(1), "wb"))
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    log = logging.getLogger("ctsieve")
    log.addHandler(answers)
    log.setLevel(logging.INFO)
    log.propagate = False
    waiting: queue.SimpleQueue[Request] = queue.SimpleQueue()
    threading.Thread(target=_listen, args=(requests, waiting), daemon=True).start()
    if module:
        gc.disable()  # imports make many objects and no garbage, and the first job is more of them
        with suppress(Exception):  # the job that needs it will say what is wrong
            import_module(module)
    while True:
        try:
            thread_count, request = waiting.get()
            os.environ.update(dict.fromkeys(THREAD_VARIABLES, str(thread_count)))
            function, job = pickle.loads(request)
            answers.send("result", function(job))
        except Exception as error:
            answers.send("error", _portable(error))
        if not gc.isenabled():
            gc.freeze()
            gc.enable()


def _listen(requests: IO[bytes], waiting: queue.SimpleQueue[Request]) -> None:
    """The pipe closes however the parent ends, so no worker is left behind, even in mid-job."""
    try:
        while True:
            waiting.put(pickle.load(requests))
    finally:
        os._exit(0)


def _portable(error: Exception) -> Exception:
    """An error that survives the trip, with its traceback as a note."""
    try:
        copy: Exception = pickle.loads(pickle.dumps(error))
    except Exception:
        copy = (CtsieveError if isinstance(error, CtsieveError) else RuntimeError)(str(error))
    copy.add_note("In the worker:\n" + "".join(traceback.format_exception(error)))
    return copy
