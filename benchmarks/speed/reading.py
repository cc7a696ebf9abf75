"""Time and peak memory of reading an uncompressed DICOM series, beside SimpleITK's reader."""

import json
import shutil
import statistics
import subprocess
import sys
from pathlib import Path

import numpy as np

from benchmarks.speed.row import Row
from ctsieve import Scan
from tests.dicom_files import write_series

# Each read has a process of its own, so that the peak is its own. Imports are not timed.
READERS = {
    "ctsieve": (
        "import ctsieve.io.dicom.read, ctsieve.io.dicom.series; from ctsieve import read_scan",
        "read_scan(folder)",
    ),
    "SimpleITK": (
        "import SimpleITK as sitk",
        "sitk.ReadImage(sitk.ImageSeriesReader.GetGDCMSeriesFileNames(folder))",
    ),
}
PROGRAM = """
import sys, time
{imports}
folder, start = sys.argv[1], time.perf_counter()
{read}
seconds = time.perf_counter() - start
# Not ru_maxrss, which starts from the parent's peak.
peak_kib = next(line for line in open("/proc/self/status") if "VmHWM" in line).split()[1]
print([seconds, int(peak_kib) / 1024])
"""


def measure(reader: str, folder: Path, repeats: int) -> tuple[float, float]:
    """Median seconds, and peak MiB."""
    imports, read = READERS[reader]
    command = [sys.executable, "-c", PROGRAM.format(imports=imports, read=read), folder]
    seconds, peaks = zip(*(json.loads(subprocess.check_output(command)) for _ in range(repeats)))  # noqa: B905
    return statistics.median(seconds), max(peaks)


def run(work: Path) -> list[Row]:
    plane = np.random.default_rng(0).integers(-1024, 200, (512, 512), np.int16)
    affine = np.diag([1, 0.7, 0.7, 1])[[2, 1, 0, 3]]
    rows = []
    for count in (300, 2000):
        scan = Scan(np.broadcast_to(plane, (count, 512, 512)), affine)
        folder = write_series(scan, work / f"reading-{count}")
        (ours_s, ours_mib), (theirs_s, theirs_mib) = (measure(r, folder, 3) for r in READERS)
        shutil.rmtree(folder)
        name = f"Find and read {count:,} slices of uncompressed DICOM (synthetic)"
        rows += [
            Row(
                name,
                f"{ours_s:.2f} s",
                f"SimpleITK {theirs_s:.2f} s",
                f"{theirs_s / ours_s:.1f} times as fast",
            ),
            Row(
                f"Peak memory of that, for {scan.hu.nbytes >> 20} MiB of voxels",
                f"{ours_mib:.0f} MiB",
                f"SimpleITK {theirs_mib:.0f} MiB",
                f"{ours_mib / theirs_mib:.2f} of it",
            ),
        ]
    return rows
