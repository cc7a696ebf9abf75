"""The whole `detect` process on an uncompressed DICOM series, against SimpleITK's read of it."""

import json
import os
import statistics
import subprocess
import sys
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import psutil
import SimpleITK as sitk

from benchmarks.row import Row, median_seconds
from ctsieve import Scan, read_scan
from ctsieve.phantoms import make_phantom
from tests import dicom_files

REAL = Path(__file__).resolve().parents[2] / "shared/data/scans"
REAL_NAME = "LIDC-IDRI-0001"
PIXELS, REPEATS = 512, 3


@dataclass(frozen=True)
class Timing:
    seconds: float
    peak_gib: float
    stages: dict[str, float]

    def __str__(self) -> str:
        return f"{self.seconds:.2f} s, {self.peak_gib:.2f} GiB"


def chest() -> tuple[Scan, str]:
    real = next(REAL.rglob(f"{REAL_NAME}.zip"), None)
    return (read_scan(real), REAL_NAME) if real else (make_phantom().source, "a phantom")


def write_series(scan: Scan, slices: int, folder: Path) -> None:
    """The same chest, interpolated to `slices` slices of 512 x 512."""
    shape = np.array([slices, PIXELS, PIXELS])
    steps = (np.array(scan.hu.shape) - 1) / (shape - 1)
    rows, columns = (np.rint(np.arange(PIXELS) * step).astype(int) for step in steps[1:])
    wide = scan.hu[:, rows][:, :, columns]
    hu = np.empty(shape, np.int16)
    for k in range(slices):
        below = min(int(k * steps[0]), len(wide) - 2)
        share = np.float32(k * steps[0] - below)
        hu[k] = np.rint((1 - share) * wide[below] + share * wide[below + 1])
    folder.mkdir()
    for number, image in enumerate(dicom_files.slices(Scan(hu, scan.affine * [*steps, 1]))):
        image.save_as(folder / f"{number:04d}.dcm", enforce_file_format=True)


def simpleitk_read(folder: Path) -> None:
    sitk.ReadImage(sitk.ImageSeriesReader.GetGDCMSeriesFileNames(str(folder)))


def detect(series: Path, output: Path, **variables: str) -> Timing:
    """The peak is that of the command and its worker together, sampled every 20 ms."""
    command = [sys.executable, "-m", "ctsieve", "detect", series, "-o", output]
    peak, start = 0, time.perf_counter()
    with (output.parent / "log").open("w+") as log:
        process = subprocess.Popen(command, stdout=log, stderr=log, env=os.environ | variables)
        family = [psutil.Process(process.pid)]
        while process.poll() is None:
            with suppress(psutil.NoSuchProcess):
                family += family[0].children() if len(family) == 1 else []
                peak = max(peak, sum(member.memory_info().rss for member in family))
            time.sleep(0.02)
        seconds = time.perf_counter() - start
        if process.returncode:
            raise RuntimeError(Path(log.name).read_text())
    stages = json.loads((output / "run.json").read_text())["scans"][0]["seconds"]
    stages["start-up, headers and writing"] = seconds - stages.pop("total")
    return Timing(seconds, peak / 2**30, stages)


def run(work: Path) -> list[Row]:
    scan, name = chest()
    usual, long = work / "300", work / "2000"
    write_series(scan, 300, usual)
    baseline = median_seconds(lambda: simpleitk_read(usual), REPEATS)
    cache = {"NUMBA_CACHE_DIR": str(work / "kernels")}
    first = detect(usual, work / "first", **cache)
    runs = [detect(usual, work / f"run-{n}", **cache) for n in range(REPEATS)]
    median = Timing(
        statistics.median(each.seconds for each in runs),
        statistics.median(each.peak_gib for each in runs),
        {stage: statistics.median(each.stages[stage] for each in runs) for stage in first.stages},
    )
    write_series(scan, 2000, long)
    large = detect(long, work / "large", **cache)
    read = f"SimpleITK reads it in {baseline:.2f} s"
    return [
        Row(
            f"`detect`, whole process, 300 slices made from {name}",
            str(median),
            read,
            f"{median.seconds / baseline:.1f} times as long",
        ),
        *(Row(f"of that: {stage}", f"{value:.2f} s") for stage, value in median.stages.items()),
        Row(
            "The very first run, which compiles the kernels",
            str(first),
            read,
            f"{first.seconds / baseline:.1f} times as long",
        ),
        Row(
            "The same chest in 2,000 slices (6.7 times the voxels), one run",
            str(large),
            f"300 slices: {median}",
            f"{large.seconds / median.seconds:.1f} times the time, "
            f"{large.peak_gib / median.peak_gib:.1f} times the memory",
        ),
    ]
