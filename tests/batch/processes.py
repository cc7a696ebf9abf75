"""Start a real Dask cluster on the loopback interface, and wait for things to happen."""

import os
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import psutil

ROOT = Path(__file__).resolve().parents[2]
LOOPBACK = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]


def is_gone(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            raise TimeoutError("waited in vain")
        time.sleep(0.02)


@contextmanager
def dask_cluster(folder: Path, workers: int):
    """Gives the scheduler file, the scheduler's process and the workers' processes."""
    file = folder / "scheduler.json"
    paths = os.pathsep.join(filter(None, [os.environ.get("PYTHONPATH"), str(ROOT)]))
    environment = os.environ | {"PYTHONPATH": paths, "DASK_TEMPORARY_DIRECTORY": str(folder)}
    started = []

    def start(*words):
        command = [sys.executable, "-m", "dask", *words, *LOOPBACK, "--scheduler-file", str(file)]
        with (folder / f"dask-{len(started)}.log").open("w") as log:
            started.append(subprocess.Popen(command, env=environment, stdout=log, stderr=log))

    try:
        start("scheduler", "--port", "0")
        wait_until(lambda: file.exists() and file.read_text().rstrip().endswith("}"))
        for _ in range(workers):
            start("worker", "--nthreads", "1", "--no-nanny")
        yield str(file), started[0], started[1:]
    finally:
        for process in started:
            process.kill()
            process.wait()
