"""LUNA16's scoring in plain pandas and NumPy, with 1,000 resamples of the scans and no checks."""

from pathlib import Path

import numpy as np
import pandas as pd

POSITION = ["coordX", "coordY", "coordZ"]
RATES = 2.0 ** np.arange(-3, 4)
MOST_MARKS, UNKNOWN_DIAMETER_MM = 100, 10.0


def by_scan(path: Path, last: str) -> dict[str, np.ndarray]:
    """Each scan's rows of x, y, z and the column `last`."""
    table = pd.read_csv(path)
    values = table[[*POSITION, last]].to_numpy()
    return {scan: values[rows] for scan, rows in table.groupby("seriesuid").indices.items()}


def inside(marks: np.ndarray, lesions: np.ndarray) -> np.ndarray:
    radii = np.where(lesions[:, 3] < 0, UNKNOWN_DIAMETER_MM, lesions[:, 3]) / 2
    return np.linalg.norm(marks[:, None, :3] - lesions[:, :3], axis=2) < radii


def cpms(data: Path, tables: list[str], resamples: int = 1000) -> np.ndarray:
    """For each table of marks, its CPM and then that of each resample. Scores must not tie."""
    scans, none = pd.read_csv(data / "scans.csv")["seriesuid"], np.empty((0, 4))
    lesions, excluded = (
        by_scan(data / f"{name}.csv", "diameter_mm")
        for name in ("annotations", "annotations_excluded")
    )
    lesion_counts = np.array([len(lesions.get(scan, none)) for scan in scans])
    results = []
    for table in tables:
        marks_of, rows = by_scan(data / table, "probability"), []
        for number, scan in enumerate(scans):
            marks = marks_of.get(scan, none)
            marks = marks[np.argsort(-marks[:, 3])[:MOST_MARKS]]
            hit = inside(marks, lesions.get(scan, none))
            false = ~hit.any(axis=1) & ~inside(marks, excluded.get(scan, none)).any(axis=1)
            rows += [(marks[on, 3].max(), number, 1) for on in hit.T if on.any()]
            rows += [(score, number, 0) for score in marks[false, 3].tolist()]
        _, owner, true = np.array(sorted(rows, reverse=True)).T
        owner, random = owner.astype(int), np.random.default_rng(0)
        counts, found = np.ones(len(scans)), []
        for _ in range(1 + resamples):
            weights = counts[owner]
            rate = np.cumsum(weights * (1 - true)) / len(scans)
            sensitivity = np.cumsum(weights * true) / (counts @ lesion_counts)
            found.append(np.interp(RATES, rate, sensitivity, left=0).mean())
            counts = np.bincount(random.integers(len(scans), size=len(scans)), minlength=len(scans))
        results.append(found)
    return np.array(results)


def work(data: Path, output: Path) -> None:
    (cpm,) = cpms(data, ["a.csv"])
    output.write_text(f"{cpm[0]} {np.percentile(cpm[1:], [2.5, 97.5])}")


def paired(data: Path, output: Path) -> None:
    difference = np.subtract(*cpms(data, ["a.csv", "b.csv"]))
    output.write_text(f"{difference[0]} {np.percentile(difference[1:], [2.5, 97.5])}")
