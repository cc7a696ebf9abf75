"""Lymph nodes as blobs of soft tissue in fat. It stands in for Roth et al.'s voxel forest."""

from __future__ import annotations

import numpy as np

from ctsieve.candidates.classical.balls import shell_hu
from ctsieve.candidates.classical.blobs import blobs
from ctsieve.candidates.classical.grid import grid_around
from ctsieve.candidates.classical.merge import merged
from ctsieve.core.marks import Marks
from ctsieve.core.scan import Scan
from ctsieve.geometry.organ import Region

MOST = 300
WINDOW_HU = (-100, 100)  # gas and lung become fat, and enhanced vessels no brighter than a node
NODE_HU = (-10, 160)
DIAMETERS_MM = (9.0, 11.5, 14.5, 18.5, 23.5, 30.0)
LEAST_CONTRAST_HU = 15.0


def find(scan: Scan, region: Region) -> Marks:
    grid = grid_around(scan, region, 1.5)
    found = blobs(grid, region, WINDOW_HU, DIAMETERS_MM, LEAST_CONTRAST_HU)
    core_hu = np.median(shell_hu(grid, found.centres_mm, found.diameters_mm / 5), axis=1)
    soft = (core_hu > NODE_HU[0]) & (core_hu < NODE_HU[1])
    return merged(found.take(soft), MOST, within_radius=True)
