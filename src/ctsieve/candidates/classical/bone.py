"""Sclerotic lesions as dense spots in the spine. It stands in for Roth et al.'s SVM committee."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from ctsieve.candidates.classical.balls import shell_hu
from ctsieve.candidates.classical.blobs import blobs
from ctsieve.candidates.classical.grid import grid_around
from ctsieve.candidates.classical.merge import merged
from ctsieve.core.marks import Marks
from ctsieve.core.scan import Scan
from ctsieve.geometry.organ import Region

MOST = 200
WINDOW_HU = (100, 900)
DENSE_ABOVE_HU = 220
MARROW_ABOVE_HU = 90
DIAMETERS_MM = (6.0, 8.0, 11.0, 15.0, 20.0)
LEAST_CONTRAST_HU = 50.0


def find(scan: Scan, region: Region) -> Marks:
    grid = grid_around(scan, region, 1.0)
    found = blobs(grid, region, WINDOW_HU, DIAMETERS_MM, LEAST_CONTRAST_HU)
    core_hu = np.median(shell_hu(grid, found.centres_mm, found.diameters_mm / 5), axis=1)
    # Pedicles, processes and spurs are dense blobs too, but they stand in soft tissue.
    in_bone = (shell_hu(grid, found.centres_mm, 0.7 * found.diameters_mm) > MARROW_ABOVE_HU).mean(1)
    scored = replace(found, probabilities=found.probabilities * in_bone**2)
    return merged(scored.take(core_hu > DENSE_ABOVE_HU), MOST, within_radius=True)
