"""The time and the peak memory of a process together with its workers, on Linux."""

import json
import os
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from benchmarks import ROOT
from benchmarks.speed.commands.timed import memory_mib

SAMPLE_SECONDS = 0.02

Use = Callable[["subprocess.Popen[bytes]"], None]


class Cost(NamedTuple):
    seconds: float
    cpu_seconds: float
    peak_mib: float


@dataclass(frozen=True)
class Meter:
    """Starts Python with the ctsieve in the folder `installed`, and Numba's cache in `kernels`."""

    installed: Path
    kernels: Path

    def command(self, words: Sequence[object], use: Use | None = None) -> Cost:
        """A server is timed until `use` has returned, and is then ended."""
        return self._watched(["-m", "ctsieve", *words], use)[0]

    def calls(self, function: str, paths: Sequence[Path]) -> tuple[Cost, list[Cost]]:
        """The whole process, and each call in it. `paths` are as for the module `timed`."""
        with tempfile.NamedTemporaryFile() as notes:
            words = ["-m", "benchmarks.speed.commands.timed", function, notes.name, *paths]
            whole, samples = self._watched(words)
            calls = [
                Cost(seconds, cpu, max([own, *(mib for when, mib in samples if when <= end)]))
                for end, seconds, cpu, own in json.load(notes)
            ]
        return whole._replace(peak_mib=max(whole.peak_mib, calls[-1].peak_mib)), calls

    def _watched(
        self, words: Sequence[object], use: Use | None = None
    ) -> tuple[Cost, list[tuple[float, float]]]:
        samples, over = [(0.0, 0.0)], threading.Event()
        paths = f"{self.installed}{os.pathsep}{ROOT}"
        with tempfile.TemporaryFile("w+") as log:
            start = time.monotonic()
            process = subprocess.Popen(
                [sys.executable, *map(str, words)],
                stdout=subprocess.PIPE if use else subprocess.DEVNULL,
                stderr=log,
                env=os.environ | {"PYTHONPATH": paths, "NUMBA_CACHE_DIR": str(self.kernels)},
            )

            def watch() -> None:
                while not over.wait(SAMPLE_SECONDS):
                    with suppress(OSError, IndexError):  # one of them has just ended
                        together = sum(memory_mib(each, "VmRSS") for each in _family(process.pid))
                        alone = memory_mib(process.pid, "VmHWM")
                        samples.append((time.monotonic(), max(together, alone)))

            threading.Thread(target=watch, daemon=True).start()
            try:
                if use:
                    use(process)
            finally:
                served = time.monotonic()
                if use:
                    process.kill()
                _, status, usage = os.wait4(process.pid, 0)
                seconds = (served if use else time.monotonic()) - start
                process.returncode = os.waitstatus_to_exitcode(status)
                over.set()
            if process.returncode and not use:
                log.seek(0)
                raise RuntimeError(f"{' '.join(process.args)} failed:\n{log.read()}")
        return Cost(seconds, usage.ru_utime + usage.ru_stime, max(m for _, m in samples)), samples


def _family(process: int) -> Iterator[int]:
    yield process
    for children in Path(f"/proc/{process}/task").glob("*/children"):
        for child in children.read_text().split():
            yield from _family(int(child))
