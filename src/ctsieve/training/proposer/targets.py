"""What the proposer should say in each cell of a crop, from point annotations alone."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ctsieve.candidates.proposer import BORDER, CELL, UNIT_DIAMETER
from ctsieve.core.dataset import Case
from ctsieve.core.marks import Marks
from ctsieve.core.scan import Floats, transform

CROP = 40  # voxels along a crop's edge
CELLS = CROP // CELL
GRID = np.moveaxis(np.indices((CELLS,) * 3, np.float32), 0, -1)
INTERIOR = ((GRID >= BORDER) & (GRID < CELLS - BORDER)).all(axis=-1)

# Diameters in voxels. A coarser level ignores lesions between the first two, and calls smaller
# ones background; a finer level ignores those above the third.
UNSEEN_BELOW, OWNED_FROM, OWNED_UP_TO = 4.0, 6.0, 27.0
EXCLUDED_DIAMETER_MM = 6.0  # at least


@dataclass(frozen=True, eq=False)
class Targets:
    """For (CELLS,) * 3 cells. The best cell of each lesion's `core` should fire, and no `negative`.

    `core` holds the lesion's number or -1. `shape` is the offset and log diameter, last axis 4.
    """

    core: NDArray[np.int64]
    negative: NDArray[np.bool_]
    shape: NDArray[np.float32]
    shape_weight: NDArray[np.float32]
    lesions: int


def takes(diameters_voxels: Floats, level: int, levels: int) -> NDArray[np.bool_]:
    """Which lesions a level has to find."""
    large_enough = (diameters_voxels >= OWNED_FROM) | (level == 0)
    return large_enough & ((diameters_voxels <= OWNED_UP_TO) | (level == levels - 1))


def targets_for(case: Case, affine: Floats, level: int, levels: int) -> Targets:
    """Targets of the crop whose voxel indices `affine` takes to LPS millimetres."""
    voxel_mm = float(np.linalg.norm(affine[:3, 0]))
    to_voxels = np.asarray(np.linalg.inv(affine), np.float64)

    def nearby(marks: Marks, least_mm: float = 0.0) -> list[tuple[Floats, float]]:
        """Centres and radii, in cells, of the marks that reach into the crop."""
        centres = (transform(to_voxels, marks.centres_mm) - (CELL - 1) / 2) / CELL
        radii = np.fmax(marks.diameters_mm, least_mm) / 2 / voxel_mm / CELL
        inside = np.abs(centres - CELLS / 2).max(axis=1, initial=0) < CELLS / 2 + 1.3 * radii + 1
        return list(zip(centres[inside], radii[inside], strict=True))

    def distances(centre: Floats) -> NDArray[np.float32]:
        z, y, x = ((np.arange(CELLS) - along).astype(np.float32) ** 2 for along in centre)
        return np.sqrt(z[:, None, None] + y[:, None] + x)

    negative = np.where(case.fully_annotated, INTERIOR, False)
    for centre, radius in nearby(case.rejected, EXCLUDED_DIAMETER_MM):
        negative |= INTERIOR & (distances(centre) < radius + 1)
    for centre, radius in nearby(case.excluded, EXCLUDED_DIAMETER_MM):
        if level == 0 or 2 * CELL * radius >= UNSEEN_BELOW:
            negative &= distances(centre) > radius + 0.7
    core = np.full(INTERIOR.shape, -1)
    shape, weight = np.zeros((*INTERIOR.shape, 4), np.float32), np.zeros(INTERIOR.shape, np.float32)
    count = 0
    for centre, radius in nearby(case.lesions):
        diameter = 2 * CELL * radius
        if level > 0 and diameter < UNSEEN_BELOW:
            continue
        distance = distances(centre)
        negative &= distance > 1.1 * radius + 1
        central = (centre > BORDER - 0.5).all() and (centre < CELLS - BORDER - 0.5).all()
        if central and takes(np.array(diameter), level, levels):
            core[distance < max(0.9, 0.35 * radius)] = count
            body = distance < max(1.2, 0.8 * radius)
            shape[body, :3] = centre - GRID[body]
            shape[body, 3] = np.log(diameter / UNIT_DIAMETER)
            weight[body] = 1 / body.sum() / max(1.0, 0.5 * radius)
            count += 1
    return Targets(core, negative, shape, weight, count)
