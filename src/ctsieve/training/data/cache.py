"""Training scans on disk, named by their content and mapped only while a sample is cut."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import overload

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ctsieve.anatomy.region import REGION_SPACING_MM, Region
from ctsieve.candidates.proposer import levels_of
from ctsieve.candidates.regions import search_region
from ctsieve.core.dataset import Case
from ctsieve.core.scan import Floats, Scan, to_index
from ctsieve.datasets.crops import Crop
from ctsieve.geometry.resampling import resampled
from ctsieve.io.scans import source_files
from ctsieve.model.domain import Acquisition, acquisition_of
from ctsieve.recipe import Recipe
from ctsieve.store.keys import content_key, files_key
from ctsieve.store.records import TRAINING

INDEX = "index.json"
MIRRORED_VOXELS = 14
EDGE_MM = 3.0  # of a sub-volume, where too little is seen to call anything healthy or a lesion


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

    def continued(self, name: str) -> Scan:
        """A volume for training to cut from. That of a sub-volume goes on in its mirror image.

        Its lesion lies in the middle, so air in view would tell a network where not to look.
        """
        return self.volume(f"mirrored-{name}" if self.case.sub_volume else name)

    def is_clear_of_edges(self, points_mm: Floats) -> NDArray[np.bool_]:
        """Which of (..., 3) points lie well inside a sub-volume. In a whole scan, all do."""
        if not self.case.sub_volume:
            return np.ones(points_mm.shape[:-1], bool)
        scan = self.scan()
        return is_inner(points_mm, scan.affine, scan.hu.shape)

    def searched_ml(self) -> float:
        """The volume in which a false mark counts."""
        if self.case.sub_volume:
            return inner_ml(self.scan())
        distance = self.volume("distance")
        return float((distance.hu <= self.margin_mm).sum() * distance.spacing_mm.prod() / 1000)

    def region(self) -> Region:
        distance = self.volume("distance")
        return Region(np.asarray(distance.hu) == 0, distance.affine, self.margin_mm)


def is_inner(points_mm: Floats, affine: Floats, shape: ArrayLike) -> NDArray[np.bool_]:
    """Which of (..., 3) points lie clear of a sub-volume's edges, which look like structures."""
    middle = (np.asarray(shape) - 1) / 2
    edge = EDGE_MM / np.linalg.norm(affine[:3, :3], axis=0)
    return np.asarray((np.abs(to_index(affine, points_mm) - middle) <= middle - edge).all(axis=-1))


def inner_ml(scan: Scan) -> float:
    """The volume of a sub-volume, without its edges."""
    edges_mm = (np.array(scan.hu.shape) - 1) * scan.spacing_mm - 2 * EDGE_MM
    return float(edges_mm.clip(0).prod() / 1000)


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
        return (
            LazyScans(self._stored[row])
            if isinstance(row, slice)
            else self._stored[row].continued("scan")
        )


def scan_key(case: Case) -> str:
    """Of a case's voxels and geometry. It reads all the bytes of the scan's files."""
    if isinstance(case.source, Scan):
        return content_key(case.source.hu, case.source.affine)
    return content_key(files_key(source_files(case.source)), case.source.series_uid)


def case_key(case: Case, of_scan: str) -> str:
    """Of all that training learns from a case, given its `scan_key`."""
    marks = (case.lesions, case.excluded, case.rejected, case.candidates)
    return content_key(of_scan, marks, case.patient_id, case.fully_annotated, case.sub_volume)


def crops_key(crops: Sequence[Crop]) -> str:
    rows = [
        (c.patient_id, c.scan_id, c.split, c.centre_mm, c.diameter_mm, dict(c.columns))
        for c in crops
    ]
    return content_key(rows, files_key([path for c in crops for path in (c.image, c.mask)]))


def is_stored(folder: Path) -> bool:
    """Whether the folder holds a whole scan. One with a missing or cut file is stored again."""
    index = TRAINING.read(folder / INDEX)
    try:
        for name in index["affines"] if index else ():
            np.load(folder / f"{name}.npy", mmap_mode="r")
    except (OSError, ValueError, EOFError):
        return False
    return index is not None


def store_scan(
    scan: Scan,
    folder: Path,
    recipe: Recipe,
    *,
    region: Region | None = None,
    searched: bool = True,
    mirrored: bool = False,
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
    if mirrored:
        volumes |= {f"mirrored-{n}": _mirrored(v) for n, v in volumes.items() if n != "distance"}
    folder.mkdir(parents=True, exist_ok=True)
    (folder / INDEX).unlink(missing_ok=True)
    for name, volume in volumes.items():
        np.save(folder / f"{name}.npy", volume.hu)
    index = {
        "affines": {name: volume.affine.tolist() for name, volume in volumes.items()},
        "margin_mm": region.margin_mm if region else 0.0,
        "acquisition": acquisition_of(scan, region).model_dump(),
    }
    TRAINING.write(folder / INDEX, index)


def _mirrored(scan: Scan) -> Scan:
    affine = scan.affine.copy()
    affine[:3, 3] = scan.to_mm([-MIRRORED_VOXELS] * 3)
    return Scan(np.pad(scan.hu, MIRRORED_VOXELS, "reflect"), affine)


def open_stored(case: Case, folder: Path, *, part: int, copy_of: str | None = None) -> StoredScan:
    index = TRAINING.read(folder / INDEX) or {}
    affines = {name: np.array(affine) for name, affine in index["affines"].items()}
    acquisition = Acquisition(**index["acquisition"])
    return StoredScan(case, folder, affines, index["margin_mm"], acquisition, part, copy_of)
