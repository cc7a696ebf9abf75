"""Small pictures of a scan, on grids that run along LPS whatever the scan's own axes.

A picture is a JPEG of its slices, one below the other.
"""

from __future__ import annotations

from base64 import b64encode
from dataclasses import dataclass
from functools import cache
from io import BytesIO
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from PIL import Image

from ctsieve.core.findings import Outline
from ctsieve.core.scan import AIR_HU, Floats, Scan
from ctsieve.geometry.resampling import regridded
from ctsieve.review.page.stored import LEVEL_HU

SMALL_FIELD_MM, MIN_FIELD_MM, MAX_FIELD_MM = 25.0, 50.0, 250.0
FIELD_DIAMETERS = 2.2
CUBE_SAMPLES = (80, 80, 56)  # at most, along x, y and z
SLICE_PIXELS = 320
CUBE_QUALITY, CONTEXT_QUALITY = 85, 65


@dataclass(frozen=True, eq=False)
class PictureGrid:
    """Samples at `origin_mm + index * step_mm`. All three fields are in the order x, y, z."""

    origin_mm: Floats
    step_mm: Floats
    size: NDArray[np.intp]

    @property
    def affine(self) -> Floats:
        return np.vstack([np.c_[np.diag(self.step_mm), self.origin_mm], (0, 0, 0, 1)])

    def sample(self, voxels: NDArray[np.int16], affine: Floats) -> NDArray[np.float32]:
        """Values of a volume with its own affine, as (z, y, x)."""
        grid = self.affine[:, [2, 1, 0, 3]]
        return regridded(voxels, affine, grid, tuple(self.size[::-1]))

    def run_lengths(self, outline: Outline) -> list[int]:
        """An outline on this grid, as counts of samples: out, in, out and so on."""
        mask = np.pad(outline.mask, 1).astype(np.int16)
        padded = outline.affine.copy()
        padded[:3, 3] -= padded[:3, :3].sum(axis=1)
        inside = self.sample(mask, padded).ravel() >= 0.5
        changes = np.flatnonzero(np.diff(inside, prepend=False, append=False))
        return np.diff(changes, prepend=0).tolist()

    def placed(self) -> dict[str, Any]:
        return {
            "origin": self.origin_mm.round(3).tolist(),
            "step": self.step_mm.round(5).tolist(),
            "size": self.size.tolist(),
        }

    def described(self, levels: NDArray[np.uint8], quality: int) -> dict[str, Any]:
        file = BytesIO()
        image = Image.fromarray(levels.reshape(-1, self.size[0]))
        image.save(file, "JPEG", quality=quality, optimize=True)
        return self.placed() | {"jpeg": b64encode(file.getvalue()).decode("ascii")}


def cube(
    scan: Scan,
    centre_mm: Floats,
    diameter_mm: float,
    outline: Outline | None,
    *,
    least_field_mm: float = MIN_FIELD_MM,
) -> dict[str, Any]:
    """The volume around a finding. Where it can, it keeps the scan's own voxels."""
    field_mm = float(np.fmin(np.fmax(FIELD_DIAMETERS * diameter_mm, least_field_mm), MAX_FIELD_MM))
    step = np.maximum(scan.spacing_mm[::-1], field_mm / np.array(CUBE_SAMPLES))
    anchor = scan.to_mm(np.rint(scan.to_index(centre_mm)).clip(0, np.array(scan.hu.shape) - 1))
    low, high = scan.bounds_mm
    before, after = (
        np.minimum(np.ceil(field_mm / 2 / step), np.floor(room / step + 1e-3)).astype(np.intp)
        for room in (anchor - low, high - anchor)
    )
    grid = PictureGrid(anchor - before * step, step, before + after + 1)
    picture = grid.described(_levels(grid.sample(scan.hu, scan.affine)), CUBE_QUALITY)
    picture["field"] = round(field_mm, 1)
    if outline is not None:
        picture["outline"] = grid.run_lengths(outline)
    return picture


def whole_slice(scan: Scan, z_mm: float) -> dict[str, Any]:
    """The axial slice through a finding, averaged down from twice its size against aliasing."""
    low, high = scan.bounds_mm
    grid = _spanning([*low[:2], z_mm], [*high[:2], z_mm], SLICE_PIXELS)
    fine = PictureGrid(
        grid.origin_mm - grid.step_mm * (0.25, 0.25, 0), grid.step_mm / 2, grid.size * (2, 2, 1)
    )
    hu = fine.sample(scan.hu, scan.affine)[0]
    hu = hu[::2] + hu[1::2]
    return grid.described(_levels((hu[:, ::2] + hu[:, 1::2]) / 4), CONTEXT_QUALITY)


def projection(scan: Scan) -> dict[str, Any]:
    """The whole scan from the front, like a radiograph. Its levels are greys and not HU."""
    low, high = scan.bounds_mm
    flat = _spanning(low * (1, 0, 1), high * (1, 0, 1), 160)
    depth = 40
    grid = PictureGrid(
        low,
        np.array([flat.step_mm[0], (high[1] - low[1]) / (depth - 1), flat.step_mm[2]]),
        flat.size * (1, depth, 1),
    )
    mean = grid.sample(scan.hu, scan.affine).clip(max=1200).mean(axis=1)
    darkest, brightest = np.percentile(mean, (2, 99.5))
    greys = ((mean - darkest) / max(brightest - darkest, 1)).clip(0, 1) ** 1.3 * 255
    return flat.described(greys.astype(np.uint8), CUBE_QUALITY)


def _spanning(low_mm: ArrayLike, high_mm: ArrayLike, pixels: int) -> PictureGrid:
    extent = np.subtract(high_mm, low_mm)
    step = max(extent.max() / (pixels - 1), 0.01)
    size = (extent / step + 1e-3).astype(np.intp) + 1
    return PictureGrid(np.asarray(low_mm, np.float64), np.full(3, step), size)


def _levels(hu: NDArray[np.float32]) -> NDArray[np.uint8]:
    return _level_table().take((hu + np.float32(0.5 - AIR_HU)).astype(np.intp), mode="clip")


@cache
def _level_table() -> NDArray[np.uint8]:
    every_hu = np.arange(AIR_HU, LEVEL_HU[-1] + 1)
    return np.rint(np.interp(every_hu, LEVEL_HU, np.arange(256))).astype(np.uint8)
