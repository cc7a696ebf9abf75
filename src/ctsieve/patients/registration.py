"""Map points between two exams of one chest.

Blocks of lung are matched by SciPy's FFT, from coarse to fine, and its thin-plate spline joins
their shifts into one smooth map. The same blocks say where the map can be trusted, and whether the
chests are one person's: two people's lungs can be given one shape, but never one vessel tree.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from enum import StrEnum
from itertools import product
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import ndimage
from scipy.interpolate import RBFInterpolator
from scipy.spatial import KDTree

from ctsieve.core.scan import Floats, Mask, Scan, to_index, transform
from ctsieve.geometry.kernel import render
from ctsieve.patients.blocks import agreed_shifts, correlations, products
from ctsieve.patients.chest import GAIN, Chest, Pattern, chest_of
from ctsieve.workers.threads import map_threads

FIELD_STEP_MM, FIELD_MARGIN_MM = 14.0, 40.0
OTHER_STARTS_MM = (0.0, -45.0, 45.0)  # along z, where the outline of a part of a lung says little
ANCHOR_FROM = 0.45  # the correlation from which a block's vessels are the same ones
SAME_FROM = 0.15  # the share of such blocks from which two chests are one person's
SURE_FROM = 0.6  # the share from which no other start is tried
FEWEST_BLOCKS = 20
NODES_AT_ONCE = 256  # so few that their distances to all blocks stay in the processor's cache
ANCHORS_NEEDED, ANCHORS_WITHIN = 3, 2.0  # to trust a place: so many, within so many block steps
STIFFNESS_MM, LOOSE_MM = 1.5, 1000.0  # the spline's smoothing for a perfect block, and the most


class Incomparable(StrEnum):
    """Why two exams cannot be compared. Each ends "The exams were not compared, because"."""

    NONE = ""
    NO_DATE = "one of them has no date. Give the dates with --patients."
    UNREADABLE = "the scan of one of them can no longer be read."
    NO_LUNG = "one of them shows no lung."
    TOO_LITTLE = "they have too little lung in common."
    DIFFERENT = (
        "the vessels of their lungs do not match, so they seem to be of different people. "
        "Check the patient ids, and that both scans show the lungs."
    )


class Pass(NamedTuple):
    """A block's half width and the search's reach are in voxels of the level."""

    level: str
    half: int
    reach: int
    blocks: int


PASSES = (
    Pass("coarse", 4, 7, 400),
    Pass("coarse", 4, 3, 500),
    Pass("fine", 5, 4, 700),
    Pass("fine", 4, 3, 1200),
)


@dataclass(frozen=True, eq=False)
class Registration:
    """A smooth map between the lungs of two exams. Outside the lungs it is only extrapolated.

    `refusal` is empty if the exams can be compared. Otherwise it ends the sentence "The exams were
    not compared, because", and the map means nothing. `agreement` is the share of the common lung
    whose vessels match. `anchors_mm` are the places in the later exam where they do.
    """

    shifts_mm: Floats  # (3, z, y, x): from the later exam to the earlier, on a grid in the later
    affine: Floats
    anchors_mm: Floats
    agreement: float = 0.0
    refusal: Incomparable = Incomparable.NONE
    block_step_mm: float = 0.0

    def to_earlier(self, points_mm: ArrayLike) -> Floats:
        """Where (..., 3) LPS points of the later exam lie in the earlier one."""
        points = np.asarray(points_mm, np.float64)
        index = to_index(self.affine, points).reshape(-1, 3).T
        parts = [ndimage.map_coordinates(s, index, order=1, mode="nearest") for s in self.shifts_mm]
        return points + np.stack(parts, axis=-1).reshape(points.shape)

    def to_later(self, points_mm: ArrayLike) -> Floats:
        """Where (..., 3) LPS points of the earlier exam lie in the later one."""
        points = np.asarray(points_mm, np.float64)
        found = points - self.shifts_mm.mean(axis=(1, 2, 3))
        for _ in range(60):
            miss = points - self.to_earlier(found)
            if np.abs(miss).max(initial=0) < 0.01:
                break
            found += 0.8 * miss  # a whole step would overshoot where the lung was squeezed
        return found

    def trusted(self, later_points_mm: ArrayLike, radii_mm: ArrayLike = 0.0) -> Mask:
        """Whether vessels match around lesions of these radii, at (..., 3) later points."""
        distances = KDTree(self.anchors_mm).query(later_points_mm, [ANCHORS_NEEDED])[0][..., 0]
        return np.asarray(
            (distances < ANCHORS_WITHIN * self.block_step_mm + np.asarray(radii_mm))
            & (not self.refusal)
        )


def register(earlier: Scan, later: Scan) -> Registration:
    """Align the lungs of two scans. Read the result's `refusal` before you use it."""
    return register_chests(chest_of(earlier), chest_of(later))


def register_chests(earlier: Chest | None, later: Chest | None) -> Registration:
    """As `register`, for those who use a scan in several pairs."""
    if earlier is None or later is None:
        return Registration(
            np.zeros((3, 1, 1, 1)), np.eye(4), np.empty((0, 3)), refusal=Incomparable.NO_LUNG
        )
    shift_mm, tried = _overall_shift(earlier.coarse, later.coarse), []
    for start_mm in OTHER_STARTS_MM:
        found = _uniform(later.fine, shift_mm + np.array([0, 0, start_mm]))
        for step in PASSES:
            found = _refined(found, getattr(earlier, step.level), getattr(later, step.level), step)
        tried.append(found)
        if found.agreement >= SURE_FROM:
            break
    return max(tried, key=lambda found: (not found.refusal, len(found.anchors_mm)))


def _overall_shift(earlier: Pattern, later: Pattern) -> Floats:
    """By the lungs' walls. Where a scan ends there is no wall, so a cut lung misleads nothing."""
    masks = [pattern.lung.astype(np.float32) for pattern in (earlier, later)]
    walls = [
        ndimage.uniform_filter(mask, 3, mode="nearest")
        - ndimage.uniform_filter(mask, 11, mode="nearest")
        for mask in masks
    ]
    scores = products(*walls, overhang=True)
    lag = np.array(np.unravel_index(scores.argmax(), scores.shape)) - later.lung.shape + 1
    return transform(earlier.affine, lag) - later.affine[:3, 3]


def _uniform(later: Pattern, shift_mm: Floats) -> Registration:
    affine = np.eye(4)
    affine[:3, :3] = FIELD_STEP_MM * np.eye(3)[::-1]
    affine[:3, 3] = later.affine[:3, 3] - FIELD_MARGIN_MM
    end_mm = transform(later.affine, later.lung.shape) + FIELD_MARGIN_MM
    shape = np.ceil(to_index(affine, end_mm)).astype(int)
    return Registration(np.tile(shift_mm[:, None, None, None], shape), affine, np.empty((0, 3)))


def _refined(known: Registration, earlier: Pattern, later: Pattern, step: Pass) -> Registration:
    """Match blocks of `later` in `earlier` as the map so far shows it, and fit the map anew."""
    spacing = max(3.0, float(np.cbrt(later.lung.sum() / step.blocks)))
    centres, border = _block_centres(later.lung, spacing), step.half + step.reach
    if not len(centres):
        return replace(known, refusal=Incomparable.TOO_LITTLE)
    fixed = np.pad(later.values, border).astype(np.float32) / GAIN
    moving = _warped(earlier, known, later, border) / GAIN
    scores = correlations(fixed, moving, centres + border, step.half, step.reach)
    shifts, matches = agreed_shifts(scores, centres)
    points_mm = transform(later.affine, centres)
    matched_mm = known.to_earlier(transform(later.affine, centres + shifts))

    # A block that the earlier scan does not hold in full matches by its edge, and so wrongly.
    index = to_index(earlier.affine, matched_mm)[:, 0]
    common = (index >= step.half / 2) & (index < len(earlier.lung) - 1 - step.half / 2)
    trust = np.clip((matches - 0.2) / 0.6, 0, 1) ** 2 * common
    # The grid's corners keep the spline defined where the blocks lie in one plane.
    corners_mm = transform(
        known.affine, list(product(*((0, n) for n in known.shifts_mm.shape[1:])))
    )
    sites_mm = np.vstack([points_mm[trust > 0], corners_mm])
    targets_mm = np.vstack([matched_mm[trust > 0], known.to_earlier(corners_mm)])
    smoothing = np.minimum(STIFFNESS_MM / trust[trust > 0], LOOSE_MM)
    spline = RBFInterpolator(  # in three dimensions, the thin-plate spline's kernel is linear
        sites_mm,
        targets_mm - sites_mm,
        smoothing=np.r_[smoothing, np.full(len(corners_mm), 100 * LOOSE_MM)],
        kernel="linear",
        degree=1,
    )
    grid_mm = transform(known.affine, np.indices(known.shifts_mm.shape[1:]).reshape(3, -1).T)
    parts = map_threads(spline, np.array_split(grid_mm, len(grid_mm) // NODES_AT_ONCE + 1))
    shifts_mm = np.vstack(parts).T.reshape(known.shifts_mm.shape)

    anchored = common & (matches >= ANCHOR_FROM)
    agreement = float(anchored.sum() / max(common.sum(), 1))
    refusal = Incomparable.DIFFERENT if agreement < SAME_FROM else Incomparable.NONE
    if common.sum() < FEWEST_BLOCKS:
        refusal = Incomparable.TOO_LITTLE
    step_mm = spacing * float(np.linalg.norm(later.affine[:3, 0]))
    return Registration(shifts_mm, known.affine, points_mm[anchored], agreement, refusal, step_mm)


def _block_centres(lung: Mask, step: float) -> NDArray[np.intp]:
    axes = [np.arange(step / 2, size, step).astype(int) for size in lung.shape]
    grid = np.stack(np.meshgrid(*axes, indexing="ij"), axis=-1)
    return grid[lung[np.ix_(*axes)]]


def _warped(earlier: Pattern, known: Registration, later: Pattern, border: int) -> NDArray[Any]:
    """The earlier pattern on the later one's grid, with a border.

    The grids' axes correspond, so the map is interpolated along one axis at a time, which is many
    times as quick as `to_earlier` for every voxel.
    """
    nodes = np.moveaxis(np.indices(known.shifts_mm.shape[1:]), 0, -1)
    mapped_mm = transform(known.affine, nodes) + np.moveaxis(known.shifts_mm, 0, -1)
    index = np.moveaxis(to_index(earlier.affine, mapped_mm), -1, 0).astype(np.float32)
    change = np.linalg.inv(known.affine) @ later.affine
    for axis, size in enumerate(later.lung.shape):
        at = change[axis, axis] * np.arange(-border, size + border) + change[axis, 3]
        count = index.shape[1]
        weights = np.maximum(1 - np.abs(at.clip(0, count - 1) - np.arange(count)[:, None]), 0)
        index = np.tensordot(index, weights.astype(np.float32), (1, 0))
    return render(earlier.values, np.eye(4)[None, :3], np.moveaxis(index, 0, -1), fill=0)[0]
