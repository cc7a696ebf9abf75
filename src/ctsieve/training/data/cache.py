"""Training scans on disk, named by their content and mapped only while a sample is cut."""

from __future__ import annotations

import math
import mmap
import shutil
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import overload

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ctsieve.anatomy.region import REGION_SPACING_MM, Region
from ctsieve.candidates.proposer import levels_of
from ctsieve.candidates.regions import search_region
from ctsieve.core.dataset import Case, ScanSource
from ctsieve.core.marks import Marks
from ctsieve.core.scan import Floats, Scan, to_index
from ctsieve.geometry.resampling import resampled
from ctsieve.model.domain import Acquisition, acquisition_of
from ctsieve.model.seen import picture_key
from ctsieve.recipe import Recipe
from ctsieve.store.arrays import save_marks
from ctsieve.store.atomic import atomic_folder
from ctsieve.store.records import TRAINING

INDEX, LESIONS = "index.json", "lesions.npz"
VOXEL = np.dtype("<i2")
MIRRORED_VOXELS = 14
EDGE_MM = 3.0  # of a sub-volume, where too little is seen to call anything healthy or a lesion


@dataclass(frozen=True, eq=False)
class StoredScan:
    """A case whose voxels, levels and search region lie in `folder`.

    `part` is its patient's fold. A blended copy names the case that it was made from in `copy_of`.
    `picture` is the scan's `picture_key`.
    """

    case: Case
    folder: Path
    affines: dict[str, Floats]
    shapes: dict[str, list[int]]
    margin_mm: float
    acquisition: Acquisition
    picture: str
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

    @property
    def is_mirrored(self) -> bool:
        return "mirrored-scan" in self.shapes

    def volume(self, name: str) -> Scan:
        """Mapped anew for each sample, which costs less than to cut it, and holds no memory."""
        with open(f"{self.folder}/{name}", "rb", buffering=0) as file:  # noqa: PTH123
            mapped = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
        voxels = np.frombuffer(mapped, VOXEL).reshape(self.shapes[name])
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
        return is_inner(points_mm, self.affines["scan"], self.shapes["scan"])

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


def is_stored(folder: Path) -> bool:
    """Whether the folder holds a whole scan. One with a missing or cut file is stored again."""
    index = TRAINING.read(folder / INDEX)
    with suppress(OSError, KeyError):
        return index is not None and all(
            (folder / name).stat().st_size == 2 * math.prod(shape)
            for name, shape in index["shapes"].items()
        )
    return False


def store_scan(
    scan: Scan,
    folder: Path,
    recipe: Recipe,
    *,
    region: Region | None = None,
    searched: bool = True,
    mirrored: bool = False,
    lesions: Marks | None = None,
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
    index = {
        "affines": {name: volume.affine.tolist() for name, volume in volumes.items()},
        "shapes": {name: volume.hu.shape for name, volume in volumes.items()},
        "margin_mm": region.margin_mm if region else 0.0,
        "acquisition": acquisition_of(scan, region).model_dump(),
        "picture": picture_key(scan),
    }
    if not is_stored(folder):
        shutil.rmtree(folder, ignore_errors=True)
    with atomic_folder(folder) as new:
        for name, volume in volumes.items():
            volume.hu.astype(VOXEL, copy=False).tofile(new / name)
        if lesions is not None:
            save_marks(lesions, new / LESIONS)
        TRAINING.write(new / INDEX, index)


def _mirrored(scan: Scan) -> Scan:
    affine = scan.affine.copy()
    affine[:3, 3] = scan.to_mm([-MIRRORED_VOXELS] * 3)
    return Scan(np.pad(scan.hu, MIRRORED_VOXELS, "reflect"), affine)


def open_stored(case: Case, folder: Path, *, part: int, copy_of: str | None = None) -> StoredScan:
    """Its case holds no voxels, so it is quick to send to a worker."""
    index = TRAINING.read(folder / INDEX) or {}
    return StoredScan(
        replace(case, source=ScanSource(case.id, folder)),
        folder,
        {name: np.array(affine) for name, affine in index["affines"].items()},
        index["shapes"],
        index["margin_mm"],
        Acquisition(**index["acquisition"]),
        index["picture"],
        part,
        copy_of,
    )
