"""The worker process's own side: answer one job after another, over standard input and output."""

from __future__ import annotations

import gc
import logging
import os
import pickle
import queue
import threading
import traceback
from contextlib import suppress
from functools import partial
from importlib import import_module
from typing import IO, Literal

from ctsieve.core.errors import CtsieveError
from ctsieve.workers import deadlines, threads

THREAD_VARIABLES = (threads.VARIABLE, "OMP_NUM_THREADS", "MKL_NUM_THREADS")

Request = tuple[int, bytes]  # how many threads to use, and the function with its job
# A job's result or error, a log record, the job's CPU limit, or the end of the pipe.
MessageKind = Literal["answer", "log", "limit", "end"]
Message = tuple[MessageKind, bytes]


class _Answers(logging.Handler):
    """The child's way to the parent, for results and log records from any thread."""

    def __init__(self, stream: IO[bytes]) -> None:
        super().__init__()
        self._stream = stream
        self._sending = threading.Lock()

    def send(self, kind: MessageKind, value: object) -> None:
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
    deadlines.listeners.append(partial(answers.send, "limit"))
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
            answers.send("answer", function(job))
        except Exception as error:
            answers.send("answer", _portable(error))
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
