"""100 small synthetic scans: unbroken, killed and resumed, and on Dask with a worker killed.

It uses the tests' tiny model, since what is measured is the machinery around the model.
"""

import subprocess
import sys
import time
from pathlib import Path

from benchmarks.speed.row import Row
from tests.batch.builders import write_chest, write_model
from tests.batch.processes import dask_cluster, wait_until

SCANS = 100


def start(work: Path, name: str, *options: str) -> subprocess.Popen[bytes]:
    words = ["detect", work / "scans", "-o", work / name, "--model", work / "model", *options]
    with (work / f"{name}.log").open("w") as log:
        return subprocess.Popen([sys.executable, "-m", "ctsieve", *words], stdout=log, stderr=log)


def stored(run: Path) -> int:
    return len(list(run.glob("ctsieve-work/results/[!.]*.npz")))


def wait_for_half(process: subprocess.Popen[bytes], run: Path) -> int:
    wait_until(lambda: stored(run) >= SCANS // 2 or process.poll() is not None, 1800)
    if process.poll() is not None:
        raise RuntimeError("the run ended before it could be disturbed")
    return stored(run)


def findings(process: subprocess.Popen[bytes], run: Path) -> bytes:
    if process.wait():
        raise RuntimeError(run.with_suffix(".log").read_text())
    return (run / "findings.csv").read_bytes()


def run(work: Path) -> list[Row]:
    write_model(work / "model")
    for number in range(SCANS):
        write_chest(work / f"scans/{number:03d}.nii", number)
    began = time.perf_counter()
    unbroken = findings(start(work, "unbroken"), work / "unbroken")
    seconds = time.perf_counter() - began
    baseline = f"unbroken: {len(unbroken.splitlines()) - 1} findings in {seconds:.1f} s"

    def verdict(table: bytes) -> str:
        return "the same findings.csv" if table == unbroken else "A DIFFERENT findings.csv"

    with start(work, "killed", "--workers", "2") as process:
        wait_for_half(process, work / "killed")
        process.kill()
    done = stored(work / "killed")
    resumed = findings(start(work, "killed"), work / "killed")
    kept = (work / "killed.log").read_text().count("kept from the earlier run")

    with dask_cluster(work, 2) as (file, _, workers):
        process = start(work, "dask", "--scheduler", file)
        done_on_dask = wait_for_half(process, work / "dask")
        workers[0].kill()
        on_dask = findings(process, work / "dask")
    return [
        Row(
            f"{SCANS} synthetic scans, killed after {done} and run again",
            f"{verdict(resumed)}; {kept} results kept",
            baseline,
        ),
        Row(
            f"The same on two Dask workers, one killed after {done_on_dask}",
            verdict(on_dask),
            baseline,
        ),
    ]
