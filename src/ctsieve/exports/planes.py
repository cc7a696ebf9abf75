"""Parallel slices of pixels, and which of those pixels a finding covers."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import product

import numpy as np
from numpy.typing import NDArray

from ctsieve.core.findings import Outline
from ctsieve.core.scan import Floats, transform
from ctsieve.exports.flagged import FlaggedFinding

Pixels = NDArray[np.intp]  # (N, 3): slice, row, column


@dataclass(frozen=True, eq=False)
class SlicePlanes:
    """Slices that need be neither evenly spaced nor squarely stacked.

    `positions_mm` has each one's first pixel. The columns of the (3, 2) `in_plane_mm` are the steps
    to the next row and to the next column. `shape` is (rows, columns).
    """

    positions_mm: Floats
    in_plane_mm: Floats
    shape: tuple[int, int]

    @property
    def normal(self) -> Floats:
        across = np.cross(self.in_plane_mm[:, 1], self.in_plane_mm[:, 0])
        return across / np.linalg.norm(across)

    @property
    def heights_mm(self) -> Floats:
        return self.positions_mm @ self.normal

    def to_pixel(self, offsets_mm: Floats) -> Floats:
        """The (row, column) that (..., 3) offsets from a first pixel project onto."""
        return offsets_mm @ np.linalg.pinv(self.in_plane_mm).T

    def nearest(self, point_mm: Floats) -> int:
        return int(np.abs(self.heights_mm - point_mm @ self.normal).argmin())

    def covered(self, finding: FlaggedFinding) -> Pixels:
        """The pixels whose centres lie in the finding's outline, or else the one at its centre."""
        if finding.outline and len(inside := self._inside(finding.outline)):
            return inside
        k = self.nearest(finding.centre_mm)
        pixel = np.rint(self.to_pixel(finding.centre_mm - self.positions_mm[k]))
        return np.array([[k, *pixel.clip(0, np.array(self.shape) - 1)]], np.intp)

    def _inside(self, outline: Outline) -> Pixels:
        corners = list(product(*((-0.5, size - 0.5) for size in outline.mask.shape)))
        corners_mm = transform(outline.affine, corners)
        heights, reach = self.heights_mm, corners_mm @ self.normal
        found = [np.empty((0, 3), np.intp)]
        for k in np.flatnonzero((heights >= reach.min()) & (heights <= reach.max())):
            span = self.to_pixel(corners_mm - self.positions_mm[k])
            low = np.floor(span.min(axis=0)).clip(0, self.shape).astype(int)
            high = np.ceil(span.max(axis=0) + 1).clip(0, self.shape).astype(int)
            grid = np.mgrid[low[0] : high[0], low[1] : high[1]].reshape(2, -1).T
            hit = grid[outline.contains(self.positions_mm[k] + grid @ self.in_plane_mm.T)]
            found.append(np.column_stack([np.full(len(hit), k), hit]))
        return np.concatenate(found)
