"""Lesions with their true shares, types and solid parts."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from ctsieve.core.findings import Outline
from ctsieve.core.scan import Floats, Mask, Scan, transform
from ctsieve.datasets.crops import Crop
from ctsieve.measure.density import SOLID_EDGE_HU, TYPES, solid_part
from ctsieve.measure.shares import WHOLE
from ctsieve.measure.window import centre_and_size

SOLID, PART_SOLID, GLASS, CALCIFIED = np.eye(len(TYPES))
NO_CALCIUM, ALL_CALCIUM = 6.0, 3.0  # LIDC's ratings; 1 and 2 are benign patterns too


@dataclass(frozen=True, eq=False)
class Example:
    """`shares` and `solid` lie on the scan's grid. `types` are probabilities, if known."""

    scan: Scan
    shares: Scan
    solid: Scan
    types: Floats | None

    @property
    def subsolid(self) -> float:
        """The probability that it is part-solid or ground glass."""
        return 0.0 if self.types is None else float(self.types @ (PART_SOLID + GLASS))

    @cached_property
    def points_mm(self) -> Floats:
        """The voxels that are at least half as much in the lesion as any."""
        return self.shares.to_mm(np.argwhere(2 * self.shares.hu >= self.shares.hu.max()))

    @cached_property
    def centre_and_size(self) -> tuple[Floats, float]:
        index = np.argwhere(self.shares.hu)
        return centre_and_size(transform(self.shares.affine, index), self.shares.hu[tuple(index.T)])


def as_shares(values: NDArray[np.floating] | Mask, grid: Scan) -> Scan:
    return replace(grid, hu=np.rint(WHOLE * values.astype(np.float32)).astype(np.int16))


def example_of(crop: Crop) -> Example:
    """Types come from the optional columns `texture` and `calcification`, on LIDC's scales."""
    scan, fractions = crop.load_shares()
    shares, types = as_shares(fractions, scan), rated_types(crop)
    core = solid_part(scan.hu, Outline(2 * shares.hu >= shares.hu.max(), scan.affine))
    edge = ((scan.hu - SOLID_EDGE_HU) / 400 + 0.5).clip(0, 1)
    solid = as_shares(ndimage.binary_dilation(core) * edge * shares.hu / WHOLE, scan)
    return Example(scan, shares, solid, types)


def rated_types(crop: Crop) -> Floats | None:
    """A rating between two types counts for both."""
    texture = crop.rating("texture", 5)
    if texture is None:
        return None
    glass = np.interp(texture, (2, 3), (1, 0))
    solid = np.interp(texture, (3, 4, 4.5), (0, 0.8, 1))
    types = glass * GLASS + solid * SOLID + (1 - glass - solid) * PART_SOLID
    rating = crop.rating("calcification", NO_CALCIUM) or NO_CALCIUM
    calcium = 1.0 if rating <= ALL_CALCIUM else 0.5 if rating < NO_CALCIUM else 0.0
    return calcium * CALCIFIED + (1 - calcium) * types
