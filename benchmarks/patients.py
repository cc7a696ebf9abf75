"""What `ctsieve report` costs: for a pair of exams, and for 100 and 1,000 patients.

The pair is a phantom chest at a scanner's resolution, as DICOM. Each patient of the cohorts has
one exam, which is the same 100 mm cube of that chest with one nodule, so they show what the
machinery costs and how it grows. Times are CPU seconds of the whole command, its workers included.
"""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np

from benchmarks.row import Row
from ctsieve import Case, Scan
from ctsieve.datasets.layouts import write_dataset
from ctsieve.geometry.resampling import rescaled
from tests.dicom_files import write_series
from tests.patients.chests import Pose, exam, sites

COHORTS = (100, 1000)


def cost(*words: object) -> tuple[float, float]:
    """The command's CPU seconds, and the most memory in MB that one of its processes held."""
    command = [sys.executable, "-m", "ctsieve", *map(str, words)]
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        raise RuntimeError(f"{' '.join(command)} failed")
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def write_inputs(work: Path) -> None:
    first = exam("first", {1: 7, 4: 9, 6: 7})
    second = exam("second", {1: 7, 3: 6, 4: 12}, Pose((12, -80, 300), 30, 4))
    for scan, date in ((first, "20220307"), (second, "20230320")):
        write_series(rescaled(scan, (1.25, 0.7, 0.7)), work / "pair" / scan.id, StudyDate=date)
    low = np.maximum(first.to_index(sites()[4]) - 50 / first.spacing_mm, 0).astype(int)
    box = tuple(map(slice, low, low + (100 / first.spacing_mm).astype(int)))
    affine = first.affine.copy()
    affine[:3, 3] = first.to_mm(low)
    write_dataset(work / "cube", [Case("cube", "cube", Scan.from_array(first.hu[box], affine))])
    (work / "cube/scans.csv").unlink()  # or it would name the patient of every copy


def multiply(run: Path, count: int) -> None:
    """List a run's one result under many ids, which spares detecting in as many copies."""
    names = [f"{number:04d}" for number in range(count)]
    info, index = (
        json.loads((run / n).read_text()) for n in ("run.json", "ctsieve-work/index.json")
    )
    info["scans"] = [info["scans"][0] | {"id": name} for name in names]
    index["results"] = dict.fromkeys(names, next(iter(index["results"].values())))
    (run / "run.json").write_text(json.dumps(info))
    (run / "ctsieve-work/index.json").write_text(json.dumps(index))


def run(work: Path) -> list[Row]:
    # A child's peak memory starts at its parent's, so the phantoms are drawn in another process.
    subprocess.run([sys.executable, "-m", "benchmarks.patients", work], check=True)
    cost("detect", work / "cube", "-o", work / "cohort")
    detecting, _ = cost("detect", work / "pair", "-o", work / "run")
    reporting, memory = cost("report", work / "run", "-o", work / "report")
    rows = [
        Row(
            "Report a pair of synthetic exams",
            f"{reporting:.1f} CPU s, {memory:.0f} MB",
            f"detect in both: {detecting:.1f} CPU s",
            f"{reporting / detecting:.2f}",
        )
    ]
    for count in COHORTS:
        multiply(work / "cohort", count)
        words = "report", work / "cohort", "-o", work / str(count)
        (seconds, memory), (again, _) = cost(*words), cost(*words)
        measured = f"{seconds:.1f} CPU s, {memory:.0f} MB; {again:.1f} CPU s when all are kept"
        rows.append(Row(f"{count:,} patients with one small synthetic exam", measured))
    return rows


if __name__ == "__main__":
    write_inputs(Path(sys.argv[1]))
