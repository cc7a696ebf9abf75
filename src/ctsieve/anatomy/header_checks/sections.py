"""The body, its lungs and its spine in a few coarse sections across the header's long axis.

Samples are counted in voxels and not in millimetres, because the spacing is among what is doubted.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from ctsieve.core.scan import Floats, Mask, Scan
from ctsieve.geometry.masks import filled, largest_part

SECTIONS, SAMPLES_ACROSS = 24, 104
TISSUE_ABOVE_HU = -400
BONE_ABOVE_HU = 300
GAS_BELOW_HU, LEAST_LUNG_TISSUE = -930, 0.4  # bowel gas is purer air than lung is
SMALLEST_BODY = 0.05  # of a section's area
LEAST_SOLIDITY = 0.88
MOST_CUT = 0.7  # of the body's width, in the first or last row
LUNG_SHARE = 0.02  # of the body's area, in a section that shows lung
CHEST_SHARE = 0.2  # the same, in the section with the most
SOME_LUNG_SHARE = 0.08
BOTH_LUNGS = 0.5  # of the body's width
VERTEBRA_SHARE = 0.22  # of the body's lesser width: the side of a box around a vertebra
SPINE_ZONE = ((0.62, 0.38), (0.88, 0.62))  # its corners, as shares of the body's depth and width


@dataclass(frozen=True, eq=False)
class Sections:
    """`hu` has the axes of a `Scan`, and `step_mm` is the spacing of its samples."""

    hu: NDArray[np.int16]
    step_mm: Floats

    @staticmethod
    def of(scan: Scan) -> Sections:
        count, rows, columns = scan.hu.shape
        picked = np.linspace(0, count - 1, min(count, SECTIONS)).round().astype(int)
        down, across = (-(-size // SAMPLES_ACROSS) for size in (rows, columns))
        steps = ((count - 1) / max(len(picked) - 1, 1), down, across)
        return Sections(np.asarray(scan.hu[picked, ::down, ::across]), scan.spacing_mm * steps)

    @cached_property
    def body(self) -> Mask:
        """All that the skin encloses. The table's shell is too thin to count."""
        tissue = self.hu > TISSUE_ABOVE_HU
        return filled(_dilate(largest_part(~_dilate(~tissue, 1)), 2) & tissue)

    @cached_property
    def is_whole(self) -> Mask:
        """The sections with a plump body that has its front and back. An open lung makes a bay."""
        body = self.body
        area = body.sum(axis=(1, 2))
        hull = _spanned(body, 1) | _spanned(body, 2)
        is_plump = area > LEAST_SOLIDITY * hull.sum(axis=(1, 2))
        is_cut = body[:, [0, -1]].sum(axis=2).max(axis=1) > MOST_CUT * body.sum(axis=2).max(axis=1)
        return np.asarray(is_plump & (area > SMALLEST_BODY * body[0].size) & ~is_cut)

    @property
    def may_be_chest(self) -> bool:
        """Whether any section has much air between its front and its back."""
        between = _spanned(self.hu > TISSUE_ABOVE_HU, 1)
        air = between & (self.hu < TISSUE_ABOVE_HU) & (self.hu > GAS_BELOW_HU)
        return bool((air.sum(axis=(1, 2)) > SOME_LUNG_SHARE * between.sum(axis=(1, 2))).any())

    @cached_property
    def lungs(self) -> Mask | None:
        """None unless this is a chest with two lungs."""
        air = self.body & (self.hu < TISSUE_ABOVE_HU)
        shares = air.sum(axis=(1, 2)) / np.maximum(self.body.sum(axis=(1, 2)), 1)
        most = int(shares.argmax())
        if shares[most] < CHEST_SHARE or not self.is_whole[most]:
            return None
        if self.extent_mm(air, 2)[most] < BOTH_LUNGS * self.extent_mm(self.body, 2)[most]:
            return None
        is_lung = [
            share > LUNG_SHARE and (hu[inside] > GAS_BELOW_HU).mean() > LEAST_LUNG_TISSUE
            for share, hu, inside in zip(shares, self.hu, air, strict=True)
        ]
        runs, _ = ndimage.label(is_lung)
        return air & (runs == runs[most])[:, None, None] if runs[most] else None

    def spine_scores(self) -> Floats:
        """How much like a spine the middle of the body's back, front, left and right side is.

        A spine has thin, dense bone in nearly every section. A breastbone, a hip or a heart that
        is full of contrast shows in only some, and contrast is seldom thin.
        """
        hu, body = self.hu[self.is_whole], self.body[self.is_whole]
        dense = body & (hu > BONE_ABOVE_HU)
        bone = dense & ~_dilate(~_dilate(~dense, 2), 4)
        scores = []
        for inside, thin in zip(body, bone, strict=True):
            (box,) = ndimage.find_objects(inside.view(np.uint8))
            side_mm = VERTEBRA_SHARE * (inside[box].shape * self.step_mm[1:]).min()
            side = (side_mm / self.step_mm[1:]).astype(int) | 1
            share = ndimage.uniform_filter(thin[box].astype(np.float32), side, mode="constant")
            share -= np.median(share[inside[box]])  # which is noise
            scores.append([_behind(view) for view in (share, share[::-1], share.T, share.T[::-1])])
        return np.asarray(np.quantile(scores, 0.25, axis=0)).clip(0)

    def extent_mm(self, mask: Mask, axis: int) -> Floats:
        """How far the mask reaches along axis 1 or 2 in each section."""
        shadow = np.asarray(mask.any(axis=3 - axis))
        return np.asarray(_spanned(shadow, 1).sum(axis=1) * self.step_mm[axis])


def _dilate(mask: Mask, steps: int) -> Mask:
    """Wider by a square within each section. SciPy's filters take ten times as long."""
    wider = mask.copy()
    for _ in range(steps):
        for view in (wider, wider.swapaxes(1, 2)):
            view[:, 1:] |= view[:, :-1].copy()
            view[:, :-1] |= view[:, 1:].copy()
    return wider


def _spanned(mask: Mask, axis: int) -> Mask:
    """All from the first to the last true value along an axis."""
    from_end = np.flip(np.logical_or.accumulate(np.flip(mask, axis), axis), axis)
    return np.asarray(np.logical_or.accumulate(mask, axis) & from_end)


def _behind(picture: NDArray[np.float32]) -> float:
    """The highest value where a spine would be, if the last row were the back."""
    first, last = (np.array(picture.shape) * SPINE_ZONE).astype(int)
    return float(picture[first[0] : last[0] + 1, first[1] : last[1] + 1].max())
