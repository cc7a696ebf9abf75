"""Training's memory by the number of scans, and the share of its time that making batches takes."""

import json
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import psutil

from benchmarks.speed.row import Row
from ctsieve import Case, Marks, Scan
from ctsieve.datasets.layouts import write_dataset

SHAPE, SPACING_MM = (48, 256, 256), (1.25, 0.4, 0.4)
SETTINGS = ("region=body", "cross_fit=false", "proposer_steps=60", "steps=100")


def case(number: int) -> Case:
    """Noisy tissue with one dense ball, in 6 MiB."""
    rng, name = np.random.default_rng(number), f"scan-{number}"
    hu = np.full(SHAPE, -1000, np.int16)
    hu[:, 20:-20, 20:-20] = rng.integers(-40, 80, (SHAPE[0], SHAPE[1] - 40, SHAPE[2] - 40))
    centre = rng.uniform(0.35, 0.65, 3) * SHAPE
    axes = zip(np.ogrid[tuple(map(slice, SHAPE))], centre, SPACING_MM, strict=True)
    hu[sum(((index - middle) * step) ** 2 for index, middle, step in axes) < 25] += 280
    scan = Scan.from_array(hu, np.diag([*SPACING_MM, 1])[[2, 1, 0, 3]], id=name)
    return Case(name, name, scan, Marks.of(name, [scan.to_mm(centre)], diameters_mm=10))


def train(count: int, work: Path) -> tuple[float, dict[str, float]]:
    """The peak resident memory in MiB, and the card's record of the training."""
    data, model = work / f"data-{count}", work / f"model-{count}"
    write_dataset(data, map(case, range(count)))
    command = [sys.executable, "-m", "ctsieve", "train", data, "--task", "lung-nodule", "-o", model]
    command += [word for setting in SETTINGS for word in ("--set", setting)]
    peak = 0
    with (work / "log").open("w+") as log:
        process = subprocess.Popen(command, stdout=log, stderr=log)
        while process.poll() is None:
            with suppress(psutil.NoSuchProcess):
                peak = max(peak, psutil.Process(process.pid).memory_info().rss)
            time.sleep(0.05)
    if process.returncode:
        raise RuntimeError((work / "log").read_text())
    return peak / 2**20, json.loads((model / "card.json").read_text())["training"]


def run(work: Path) -> list[Row]:
    (few, _), (many, record) = train(10, work), train(100, work)
    waits = (record[f"{name}_data_wait_share"] for name in ("proposer", "expert"))
    return [
        Row(
            "Peak memory of `train` on 100 synthetic scans (600 MiB of voxels)",
            f"{many:.0f} MiB",
            f"10 scans: {few:.0f} MiB",
            f"{many / few:.2f} times",
        ),
        Row(
            "Time spent making batches: proposer, experts",
            ", ".join(f"{wait:.1%}" for wait in waits),
        ),
    ]
