"""The figures that describe a scan and a data set."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import pairwise
from typing import TYPE_CHECKING

import numpy as np

from ctsieve.core.dataset import Dataset
from ctsieve.core.marks import Marks
from ctsieve.core.scan import Scan
from ctsieve.datasets.checks.datasets import reached
from ctsieve.geometry.coordinates import corners_mm

if TYPE_CHECKING:
    from ctsieve.recipe.task import TaskFields

SIZE_EDGES_MM = (6, 10, 20, 30)

_LETTERS = ("RL", "AP", "IS")  # where a falling and a rising LPS coordinate leads


@dataclass(frozen=True)
class ScanFacts:
    """`voxels` and `spacing_mm` run along x, y and z. `orientation` is that of the file's axes."""

    id: str
    description: str
    voxels: tuple[int, ...]
    spacing_mm: tuple[float, ...]
    orientation: str
    tilt_degrees: float
    low_corner_mm: tuple[float, ...]
    high_corner_mm: tuple[float, ...]
    range_hu: tuple[int, int]


@dataclass(frozen=True)
class Ceiling:
    """The lesions that any candidate reaches."""

    reached: int
    lesions: int


@dataclass(frozen=True)
class DatasetFacts:
    """`diameter_mm` is the least, the median and the most. `ceilings` has "all" and groups."""

    cases: int
    patients: int
    fully_annotated: int
    healthy: int
    splits: dict[str, int]
    folds: dict[str, int]
    groups: dict[str, int]
    lesions: int
    diameter_mm: tuple[float, ...]
    sizes: dict[str, int]
    excluded: int
    rejected: int
    candidates: int | None
    ceilings: dict[str, Ceiling]
    hit_radius_mm: float | None


def scan_facts(scan: Scan) -> ScanFacts:
    corners = corners_mm(scan.affine, scan.hu.shape)
    squareness = np.abs(scan.affine[:3, :3]).max(axis=0) / scan.spacing_mm
    orientation = "resampled"
    if scan.file_affine is not None:
        axes = [(np.abs(step).argmax(), step) for step in scan.file_affine[:3, :3].T]
        orientation = "".join(_LETTERS[axis][int(step[axis] > 0)] for axis, step in axes)
    return ScanFacts(
        scan.id,
        scan.description,
        scan.hu.shape[::-1],
        tuple(scan.spacing_mm[::-1].round(4).tolist()),
        orientation,
        round(float(np.degrees(np.arccos(min(1.0, squareness.min())))), 1),
        tuple(corners.min(axis=0).round(1).tolist()),
        tuple(corners.max(axis=0).round(1).tolist()),
        (int(scan.hu.min()), int(scan.hu.max())),
    )


def dataset_facts(dataset: Dataset, recipe: TaskFields) -> DatasetFacts:
    cases = dataset.cases
    diameters_mm = Marks.concatenate(case.lesions for case in cases).diameters_mm
    known_mm = diameters_mm[diameters_mm > 0]
    groups = _counts(case.group for case in cases)
    parts = {"all": list(cases)} | {g: [c for c in cases if c.group == g] for g in groups}
    return DatasetFacts(
        cases=len(cases),
        patients=len({case.patient_id for case in cases}),
        fully_annotated=sum(case.fully_annotated for case in cases),
        healthy=sum(case.fully_annotated and not len(case.lesions) for case in cases),
        splits=_counts(case.split for case in cases),
        folds=_counts(case.fold for case in cases),
        groups=groups,
        lesions=len(diameters_mm),
        diameter_mm=tuple(np.percentile(known_mm, (0, 50, 100)).tolist() if len(known_mm) else ()),
        sizes=_sizes(known_mm.tolist()) | {"unknown": len(diameters_mm) - len(known_mm)},
        excluded=sum(len(case.excluded) for case in cases),
        rejected=sum(len(case.rejected) for case in cases),
        candidates=sum(len(c.candidates or ()) for c in cases) if dataset.has_candidates else None,
        ceilings={
            name: Ceiling(reached(part, recipe), sum(len(case.lesions) for case in part))
            for name, part in parts.items()
            if dataset.has_candidates
        },
        hit_radius_mm=recipe.hit_radius_mm,
    )


def _counts(names: Iterable[str]) -> dict[str, int]:
    return dict(sorted(Counter(filter(None, names)).items()))


def _sizes(diameters_mm: list[float]) -> dict[str, int]:
    edges = SIZE_EDGES_MM
    between = (f"{low} to {high} mm" for low, high in pairwise(edges))
    names = [f"under {edges[0]} mm", *between, f"{edges[-1]} mm and over"]
    counts = np.bincount(np.digitize(diameters_mm, edges), minlength=len(names))
    return dict(zip(names, counts.tolist(), strict=True))
