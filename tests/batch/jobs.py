"""Functions for worker processes to run. This module imports little, so they start quickly."""

import logging
import os
import signal
import time
from pathlib import Path


class Unportable(Exception):
    """Pickles, but does not unpickle."""

    def __init__(self, first, second):
        super().__init__(f"{first} and {second}")


def square_or_trouble(job):
    if job == "die":
        os.kill(os.getpid(), signal.SIGKILL)
    if job == "unportable":
        raise Unportable("this", "that")
    print("a library's chatter must not reach the pipe")
    logging.getLogger("ctsieve.test").warning("working on %s", job)
    return job**2


def threads_and_pid(job):
    return os.environ["CTSIEVE_THREADS"], os.getpid()


def hang_the_first_time(path: Path):
    """Note which processes took the job, then wait to be killed. A second try succeeds."""
    if path.exists():
        return "second try"
    path.with_suffix(".new").write_text(f"{os.getpid()} {os.getppid()}")
    path.with_suffix(".new").rename(path)
    time.sleep(60)
    return "was never killed"


def die_the_first_time(path: Path):
    if not path.exists():
        path.touch()
        os._exit(134)
    return "second try"


def examine_or_die(job):
    from ctsieve.batch.examine import examine

    if job.source.id == "b":
        os._exit(134)  # as after a decoder's abort, but without a core file
    return examine(job)


def stop_the_first_time(path: Path):
    if not path.exists():
        path.write_text(str(os.getpid()))
        os.kill(os.getpid(), signal.SIGSTOP)
    return "second try"


def examine_after_a_stop(job):
    """Scan a stops its first worker, and scan b hangs in every one."""
    from ctsieve.batch.examine import examine

    if job.source.id == "a":
        stop_the_first_time(job.source.path.parent.parent / "stopped")
    if job.source.id == "b":
        time.sleep(3600)
    return examine(job)


def spin(job):
    """Use `seconds` of CPU time, under a limit unless it is None."""
    from ctsieve.workers.deadlines import limit_cpu

    seconds, limit = job
    if limit is not None:
        limit_cpu(limit)
    end = time.process_time() + seconds
    while time.process_time() < end:
        pass
    return "done"


def loaded_models(job):
    from ctsieve.batch.model_cache import _loaded

    return os.getpid(), _loaded.cache_info().misses
