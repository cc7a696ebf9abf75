"""Each task's classical detector on a phantom, with its search region."""

from pathlib import Path

from benchmarks.speed.row import Row, median_seconds
from ctsieve import load_recipe
from ctsieve.candidates.classical import detect_candidates
from ctsieve.phantoms import make_phantom


def run(work: Path) -> list[Row]:
    rows = []
    for task in ("lung-nodule", "lymph-node", "bone-lesion", "colon-polyp"):
        scan, name = make_phantom(task).source, load_recipe(task).detector
        seconds = median_seconds(lambda s=scan, n=name: detect_candidates(s, n), repeats=2)
        voxels = f"{scan.hu.size / 1e6:.0f} million voxels"
        rows.append(Row(f"Detector `{name}` on a phantom of {voxels}", f"{seconds:.1f} s"))
    return rows
