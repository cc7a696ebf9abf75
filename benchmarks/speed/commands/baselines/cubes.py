"""Outlines for the exports' baselines: a cube at each annotated lesion."""

import csv
from pathlib import Path

import numpy as np

HALF = (2, 6, 6)  # a cube's reach from its centre, in voxels


def lesions(data: Path) -> dict[str, list[list[float]]]:
    """The centres in each series' folder."""
    with (data / "scans.csv").open() as scans, (data / "annotations.csv").open() as marks:
        paths = {row["seriesuid"]: row["path"] for row in csv.DictReader(scans)}
        found: dict[str, list[list[float]]] = {path: [] for path in paths.values()}
        for row in csv.DictReader(marks):
            found[paths[row["seriesuid"]]].append([float(row[f"coord{axis}"]) for axis in "XYZ"])
    return found


def labelled(shape: tuple[int, ...], centres: list[tuple[int, ...]]) -> np.ndarray:
    labels = np.zeros(shape, np.uint8)
    for number, centre in enumerate(centres, 1):
        box = (slice(max(at - n, 0), at + n + 1) for at, n in zip(centre, HALF, strict=True))
        labels[tuple(box)] = number
    return labels
