"""The default experts' time for making batches, and their memory with 10 and 100 scans."""

import multiprocessing
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np

from benchmarks.speed.row import Row
from ctsieve import Scan, load_recipe
from ctsieve.workers.threads import thread_count

SCAN_COUNTS = (10, 100)
SHAPE = (120, 512, 512)
AFFINE = np.array([[0, 0, 0.7, 0], [0, 0.7, 0, 0], [2.5, 0, 0, 0], [0, 0, 0, 1]])
CANDIDATES_PER_SCAN = 100
STEPS = 60


class MappedScans(Sequence):
    """One file, mapped anew for each scan as `train` does. Every mapping counts as memory."""

    def __init__(self, path: Path, count: int) -> None:
        self.path, self.count = path, count

    def __len__(self) -> int:
        return self.count

    def __getitem__(self, row: int) -> Scan:
        return Scan(np.load(self.path, mmap_mode="r"), AFFINE)


def _fit(path: Path, scans: int) -> tuple[float, float]:
    """The share of time spent on batches, and this process's peak memory in MiB (on Linux)."""
    import resource

    import torch

    from ctsieve.training.experts.examples import Examples
    from ctsieve.training.experts.fit import fit_experts

    torch.set_num_threads(thread_count())
    rows = np.arange(scans * CANDIDATES_PER_SCAN)
    centres_mm, ones = np.random.default_rng(0).uniform(30, 270, (len(rows), 3)), np.ones(len(rows))
    examples = Examples(
        MappedScans(path, scans), rows % scans, centres_mm, rows % 7 == 0, ones, ones
    )
    recipe = load_recipe(steps=STEPS, autoencoder_steps=20)
    fitted = fit_experts(examples, None, recipe, work=path.parent, device="cpu")
    return fitted.data_wait_share, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def run(work: Path) -> list[Row]:
    path, rows = work / "scan.npy", []
    np.save(path, np.random.default_rng(0).integers(-1000, 400, SHAPE, np.int16))
    for scans in SCAN_COUNTS:
        # A fork server's child does not inherit this process's peak.
        with ProcessPoolExecutor(1, multiprocessing.get_context("forkserver")) as pool:
            waited, peak_mib = pool.submit(_fit, path, scans).result()
        measured = f"batches take {waited:.1%} of the time, peak {peak_mib:,.0f} MiB"
        rows.append(Row(f"Training the default experts on {scans} scans", measured))
    return rows
