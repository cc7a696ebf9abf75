"""Time and memory for reading a candidate list of LUNA16's size, and a tenth of it."""

import csv
import json
import subprocess
import sys
import time
from pathlib import Path

import numpy as np

from benchmarks.row import Row

SIZES = (75_000, 750_000)
SCANS = 888


def run(work: Path) -> list[Row]:
    rows = []
    for count in SIZES:
        path = _write_candidates(work / f"candidates-{count}.csv", count)
        seconds, mebibytes = _in_new_process("ctsieve", path)
        usual_seconds, usual_mebibytes = _in_new_process("csv", path)
        rows.append(
            Row(
                f"Read {count:,} synthetic candidates",
                f"{seconds:.2f} s, {mebibytes:.0f} MiB",
                f"csv.DictReader, unchecked: {usual_seconds:.2f} s, {usual_mebibytes:.0f} MiB",
                f"{usual_seconds / seconds:.1f}x",
            )
        )
    return rows


def _write_candidates(path: Path, count: int) -> Path:
    points = np.random.default_rng(0).uniform(-300, 300, (count, 3)).tolist()
    with path.open("w") as file:
        file.write("seriesuid,coordX,coordY,coordZ,class\n")
        for n, (x, y, z) in enumerate(points):
            uid = f"1.3.6.1.4.1.14519.5.2.1.6279.6001.{10**29 + n * SCANS // count}"
            file.write(f"{uid},{x:.7f},{y:.7f},{z:.7f},{int(n % 500 == 0)}\n")
    return path


def _in_new_process(reader: str, path: Path) -> list[float]:
    command = [sys.executable, "-m", "benchmarks.tables", reader, str(path.resolve())]
    root = Path(__file__).parents[1]
    return json.loads(subprocess.run(command, cwd=root, capture_output=True, check=True).stdout)


def _read_with_csv(path: str) -> object:
    with Path(path).open(newline="") as file:
        rows = list(csv.DictReader(file))
    return rows, np.array([[float(row[f"coord{axis}"]) for axis in "XYZ"] for row in rows])


def _peak_mebibytes() -> float:
    """Linux's own figure for this process. `ru_maxrss` would start at the parent's size."""
    return int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) / 1024


def _measure(reader: str, path: str) -> tuple[float, float]:
    """Seconds, and how much the peak of resident memory grows."""
    from ctsieve.io.marks import read_marks

    before, start = _peak_mebibytes(), time.perf_counter()
    (read_marks if reader == "ctsieve" else _read_with_csv)(path)
    return time.perf_counter() - start, _peak_mebibytes() - before


if __name__ == "__main__":
    print(json.dumps(_measure(*sys.argv[1:])))
