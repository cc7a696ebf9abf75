"""The whole `detect` process on one scan and on many, against SimpleITK's read of them."""

import compileall
import io
import json
import os
import shutil
import statistics
import subprocess
import sys
import threading
import time
import zipfile
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from unittest import mock

import numpy as np
import psutil
import pydicom
import SimpleITK as sitk
from pydicom import uid

import ctsieve
from benchmarks import DATA
from benchmarks.speed.row import Row, median_seconds
from ctsieve import Engine, Scan, read_scan
from ctsieve.phantoms import make_phantom
from tests import dicom_files

REAL = DATA / "scans"
REAL_NAME, ZIPPED_NAME = "LIDC-IDRI-0001", "LIDC-IDRI-0002"
PIXELS, REPEATS, SCANS = 512, 5, 20
COMPRESSED_SLICES = 100
COMPRESSIONS = {
    "JPEG lossless": uid.JPEGLosslessSV1,
    "JPEG-LS": uid.JPEGLSLossless,
    "JPEG 2000 lossless": uid.JPEG2000Lossless,
}
CALL = "import sys, ctsieve; ctsieve.load_model().detect(sys.argv[1])"


@dataclass(frozen=True)
class Timing:
    seconds: float
    peak_gib: float

    def __str__(self) -> str:
        return f"{self.seconds:.2f} s, {self.peak_gib:.2f} GiB"

    def against(self, other: "Timing") -> str:
        return (
            f"{self.seconds / other.seconds:.1f} times the time, "
            f"{self.peak_gib / other.peak_gib:.2f} times the memory"
        )


def chest() -> tuple[Scan, str]:
    real = next(REAL.rglob(f"{REAL_NAME}.zip"), None)
    return (read_scan(real), REAL_NAME) if real else (make_phantom().source, "a phantom")


def stretched(scan: Scan, slices: int) -> Scan:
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
    return Scan(hu, scan.affine * [*steps, 1])


def write_series(scan: Scan, slices: int, folder: Path) -> Path:
    return dicom_files.write_series(stretched(scan, slices), folder)


def write_copies(series: Path, count: int, folder: Path) -> list[Path]:
    """The same slices as `count` series, each in files of its own."""
    name = dicom_files.make_uid("scan", "series").encode()
    copies = [folder / f"{n:02d}" for n in range(count)]
    for n, copy in enumerate(copies):
        copy.mkdir(parents=True)
        for file in series.iterdir():
            (copy / file.name).write_bytes(
                file.read_bytes().replace(name, name[:-2] + b"%02d" % n, 1)
            )
    return copies


def simpleitk_read(folder: Path) -> None:
    sitk.ReadImage(sitk.ImageSeriesReader.GetGDCMSeriesFileNames(str(folder)))


def without_numba(work: Path) -> Path:
    """A folder that hides Numba, as a base install lacks it, from a path that begins there."""
    (absent := work / "absent").mkdir(exist_ok=True)
    (absent / "numba.py").write_text("raise ImportError")
    return absent


def timed_process(work: Path, *words: object, **variables: str) -> Timing:
    """Python with `words`, as in a base install. The memory is the sum of its processes' peaks."""
    paths = os.pathsep.join(filter(None, [str(without_numba(work)), os.environ.get("PYTHONPATH")]))
    environment = os.environ | {"PYTHONPATH": paths} | variables
    peaks_kib, ended = {}, threading.Event()

    def watch(parent: psutil.Process) -> None:
        while not ended.wait(0.1):
            with suppress(psutil.Error, OSError, IndexError):
                for member in (parent, *parent.children()):
                    status = Path(f"/proc/{member.pid}/status").read_text()
                    peaks_kib[member.pid] = int(status.split("VmHWM:")[1].split()[0])

    start = time.perf_counter()
    with subprocess.Popen(
        [sys.executable, *map(str, words)],
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        env=environment,
    ) as process:
        threading.Thread(target=watch, args=[psutil.Process(process.pid)]).start()
        said, _ = process.communicate()
    seconds = time.perf_counter() - start
    ended.set()
    if process.returncode:
        raise RuntimeError(said.decode())
    return Timing(seconds, sum(peaks_kib.values()) / 2**20)


def detect(work: Path, *scans: Path, **variables: str) -> Timing:
    shutil.rmtree(work / "run", ignore_errors=True)
    return timed_process(work, "-m", "ctsieve", "detect", *scans, "-o", work / "run", **variables)


def last_scans(work: Path) -> list[dict]:
    return json.loads((work / "run/run.json").read_text())["scans"]


def median(runs: list[Timing]) -> Timing:
    return Timing(statistics.median(r.seconds for r in runs), max(r.peak_gib for r in runs))


def beside_read(work: str, timing: Timing, read_s: float) -> Row:
    ratio = f"{timing.seconds / read_s:.1f} times as long"
    return Row(work, str(timing), f"SimpleITK reads it in {read_s:.2f} s", ratio)


def one_scan(work: Path, series: Path, name: str, read_s: float) -> list[Row]:
    first, runs, stages = detect(work, series), [], []
    for _ in range(REPEATS):
        runs.append(detect(work, series))
        seconds = last_scans(work)[0]["seconds"]
        seconds["start-up, headers and writing"] = runs[-1].seconds - seconds.pop("total")
        stages.append(seconds)
    empty = {"PYTHONPYCACHEPREFIX": str(work / "bytecode"), "PYTHONDONTWRITEBYTECODE": ""}
    uncompiled = detect(work, series, **empty)
    called = median([timed_process(work, "-c", CALL, series) for _ in range(3)])
    return [
        beside_read(f"`detect`, whole process, 300 slices made from {name}", median(runs), read_s),
        *(
            Row(f"of that: {stage}", f"{statistics.median(each[stage] for each in stages):.2f} s")
            for stage in stages[0]
        ),
        beside_read("The first run", first, read_s),
        beside_read("The first run if no module at all has bytecode yet", uncompiled, read_s),
        beside_read("`load_model().detect(path)`, whole process", called, read_s),
    ]


def many_scans(work: Path, series: Path) -> list[Row]:
    copies = write_copies(series, SCANS, work / "folder")
    os.sync()
    read_s = sum(median_seconds(lambda c=copy: simpleitk_read(c), 1) for copy in copies)
    few, many = detect(work, *copies[: SCANS // 10]), detect(work, work / "folder")
    if len(last_scans(work)) != SCANS:
        raise RuntimeError("the copies were not taken as scans of their own")
    shutil.rmtree(work / "folder")
    return [
        beside_read(f"A folder of {SCANS} such scans, one run", many, read_s),
        Row("Ten times the scans", str(many), f"{SCANS // 10} scans: {few}", many.against(few)),
    ]


def many_slices(work: Path, scan: Scan) -> list[Row]:
    timings = []
    for slices in (200, 2000):
        series = write_series(scan, slices, work / "slices")
        os.sync()
        timings.append(median([detect(work, series) for _ in range(3)]))
        shutil.rmtree(series)
    few, many = timings
    return [Row("Ten times the slices: 2,000", str(many), f"200: {few}", many.against(few))]


def read_beside_simpleitk(name: str, folder: Path) -> Row:
    ours_s, theirs_s = (median_seconds(lambda r=r: r(folder)) for r in (read_scan, simpleitk_read))
    ratio = f"{theirs_s / ours_s:.1f} times as fast"
    return Row(f"Reading {name}", f"{ours_s:.2f} s", f"SimpleITK {theirs_s:.2f} s", ratio)


def compressed(work: Path, scan: Scan) -> list[Row]:
    rows, short = [], stretched(scan, COMPRESSED_SLICES)
    for name, syntax in COMPRESSIONS.items():
        images = (dicom_files.compress(image, syntax) for image in dicom_files.slices(short))
        folder = dicom_files.save(images, work / name)
        rows.append(read_beside_simpleitk(f"{COMPRESSED_SLICES} slices of {name}", folder))
    for archive in REAL.glob(f"{ZIPPED_NAME}.zip"):
        with zipfile.ZipFile(archive) as zipped:
            zipped.extractall(work / "unzipped")
        files = list((work / "unzipped").rglob("*.dcm"))
        name = f"{ZIPPED_NAME}, {len(files)} slices of lossy JPEG 2000"
        rows.append(read_beside_simpleitk(name, files[0].parent))
        rows.append(
            Row("`detect` on its zip", str(median([detect(work, archive) for _ in range(3)])))
        )
    return rows


def uncompressed_copy(archive: Path, folder: Path) -> Path:
    """The zip's DICOM files with their headers as they are, and their pixels decoded."""
    folder.mkdir(parents=True)
    with zipfile.ZipFile(archive) as zipped:
        for name in (name for name in zipped.namelist() if name.endswith(".dcm")):
            image = pydicom.dcmread(io.BytesIO(zipped.read(name)))
            if image.file_meta.TransferSyntaxUID.is_compressed:
                image.decompress(generate_instance_uid=False)
            image.save_as(folder / Path(name).name)
    return folder


def beside_reads(work: str, seconds: list[float], reads_s: list[float]) -> Row:
    ratios = np.divide(seconds, reads_s)
    return Row(
        work,
        f"{np.mean(seconds):.2f} s a scan",
        f"SimpleITK reads one in {np.mean(reads_s):.2f} s",
        f"{sum(seconds) / sum(reads_s):.1f} times as long "
        f"({ratios.min():.1f} to {ratios.max():.1f} by scan)",
    )


def real_scans(work: Path) -> list[Row]:
    """Scans as their scanners cut them: most have thicker slices, and several findings."""
    folder = work / "real"
    copies = [uncompressed_copy(each, folder / each.stem) for each in sorted(REAL.glob("*.zip"))]
    if not copies:
        return []
    os.sync()
    reads_s = [median_seconds(lambda c=copy: simpleitk_read(c)) for copy in copies]
    alone_s = [median([detect(work, copy) for _ in range(3)]).seconds for copy in copies]
    with mock.patch.object(sys, "path", [str(without_numba(work)), *sys.path]), Engine() as engine:
        warm_s = [median_seconds(lambda c=copy: engine.examine(c)) for copy in copies]
    together = median([detect(work, folder) for _ in range(3)])
    shutil.rmtree(folder)
    name = f"{len(copies)} real scans, uncompressed"
    return [
        beside_reads(f"{name}: `detect` on each alone", alone_s, reads_s),
        beside_reads(f"{name}: each in a warm `Engine`", warm_s, reads_s),
        beside_read(f"{name}: their folder, one run", together, sum(reads_s)),
    ]


def run(work: Path) -> list[Row]:
    compileall.compile_dir(Path(ctsieve.__file__).parent, quiet=1)  # as pip does on installing
    scan, name = chest()
    series = write_series(scan, 300, work / "300")
    os.sync()  # or writing it out would take a core from the first timings
    read_s = median_seconds(lambda: simpleitk_read(series), REPEATS)
    return [
        *one_scan(work, series, name, read_s),
        *many_scans(work, series),
        *real_scans(work),
        *many_slices(work, scan),
        *compressed(work, scan),
    ]
