"""Training scans on disk, memory-mapped only while a sample is cut from them."""

from __future__ import annotations

import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import overload

import numpy as np
from numpy.typing import NDArray

from ctsieve.candidates.proposer import levels_of
from ctsieve.candidates.regions import search_region
from ctsieve.core.dataset import Case
from ctsieve.core.marks import Marks
from ctsieve.core.scan import Floats, Scan
from ctsieve.geometry.organ import REGION_SPACING_MM, Region
from ctsieve.geometry.resampling import resampled
from ctsieve.model.domain import Acquisition, acquisition_of
from ctsieve.recipe import Recipe
from ctsieve.store.atomic import atomic_write


@dataclass(frozen=True, eq=False)
class StoredScan:
    """A case whose voxels, levels and search region lie in `folder`.

    `part` is its patient's fold. A blended copy names the case that it was made from in `copy_of`.
    """

    case: Case
    folder: Path
    affines: dict[str, Floats]
    margin_mm: float
    acquisition: Acquisition
    part: int = 0
    copy_of: str | None = None

    @property
    def origin(self) -> str:
        return self.copy_of or self.case.id

    @property
    def is_real(self) -> NDArray[np.bool_]:
        """Which of the case's lesions grew where they lie."""
        lesions = self.case.lesions
        return lesions.columns["site"] == "own" if self.copy_of else np.ones(len(lesions), bool)

    def volume(self, name: str) -> Scan:
        voxels = np.load(self.folder / f"{name}.npy", mmap_mode="r")
        return Scan(voxels, self.affines[name], self.case.id)

    def scan(self) -> Scan:
        return self.volume("scan")

    def level(self, number: int) -> Scan:
        return self.volume(f"level-{number}")

    def region(self) -> Region:
        distance = self.volume("distance")
        return Region(np.asarray(distance.hu) == 0, distance.affine, self.margin_mm)


class LazyScans(Sequence[Scan]):
    """The stored scans' voxels, each mapped anew when it is asked for."""

    def __init__(self, stored: Sequence[StoredScan]) -> None:
        self._stored = stored

    def __len__(self) -> int:
        return len(self._stored)

    @overload
    def __getitem__(self, row: int) -> Scan: ...
    @overload
    def __getitem__(self, row: slice) -> LazyScans: ...
    def __getitem__(self, row: int | slice) -> Scan | LazyScans:
        return LazyScans(self._stored[row]) if isinstance(row, slice) else self._stored[row].scan()


def is_stored(folder: Path) -> bool:
    return (folder / "index.json").exists()


def store_scan(
    scan: Scan, folder: Path, recipe: Recipe, *, region: Region | None = None, searched: bool = True
) -> None:
    """Write the scan and, if tier one will search it, its levels and region."""
    volumes = {"scan": scan}
    if searched:
        levels = levels_of(scan, recipe)
        coarse = resampled(levels[0], REGION_SPACING_MM)
        region = region or search_region(scan, recipe.region, coarse=coarse)
        distances = np.ceil(region.distances_mm.clip(0, 1000)).astype(np.int16)
        volumes["distance"] = Scan(distances, region.affine)
        volumes |= {f"level-{number}": level for number, level in enumerate(levels)}
    folder.mkdir(parents=True, exist_ok=True)
    for name, volume in volumes.items():
        np.save(folder / f"{name}.npy", volume.hu)
    index = {
        "affines": {name: volume.affine.tolist() for name, volume in volumes.items()},
        "margin_mm": region.margin_mm if region else 0.0,
        "acquisition": acquisition_of(scan, region).model_dump(),
    }
    with atomic_write(folder / "index.json") as temporary:
        temporary.write_text(json.dumps(index))


def open_stored(case: Case, folder: Path, *, part: int, copy_of: str | None = None) -> StoredScan:
    index = json.loads((folder / "index.json").read_text())
    affines = {name: np.array(affine) for name, affine in index["affines"].items()}
    acquisition = Acquisition(**index["acquisition"])
    return StoredScan(case, folder, affines, index["margin_mm"], acquisition, part, copy_of)


def save_marks(marks: Marks, path: Path) -> None:
    """Keep one scan's marks exactly, with their further columns."""
    arrays = {f"column:{name}": values for name, values in marks.columns.items()}
    table = np.column_stack([marks.centres_mm, marks.diameters_mm, marks.probabilities])
    path.parent.mkdir(parents=True, exist_ok=True)
    with atomic_write(path) as temporary, temporary.open("wb") as file:
        np.savez(file, allow_pickle=False, table=table, **arrays)


def load_marks(path: Path, scan_id: str) -> Marks:
    with np.load(path, allow_pickle=False) as stored:
        table = stored["table"]
        columns = {key[7:]: stored[key] for key in stored.files if key.startswith("column:")}
    marks = Marks.of(scan_id, table[:, :3], diameters_mm=table[:, 3], probabilities=table[:, 4])
    return replace(marks, columns=columns)
