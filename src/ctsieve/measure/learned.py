"""The learned outline. The window follows the lesion until the hint no longer matters."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from itertools import count

import numpy as np
from scipy import ndimage

from ctsieve.core.errors import CtsieveError
from ctsieve.core.findings import Outline
from ctsieve.core.scan import Floats, Mask, Scan, transform
from ctsieve.measure.axes import axial_axes_mm
from ctsieve.measure.density import FAINTEST_SOLID_HU, SUBSOLID, TYPES, consistent_type, solid_part
from ctsieve.measure.lesion import OutlinedLesion, ball_diameter_mm, hu_in_box
from ctsieve.measure.shares import (
    axes_of_shares,
    edge_share,
    long_axis_to_tips_mm,
    outline_of_shares,
)
from ctsieve.measure.surface import surface_points
from ctsieve.measure.thresholds import AERATED_HU
from ctsieve.measure.window import (
    SIZE,
    Network,
    Values,
    centre_and_size,
    channels,
    parts_of,
    seen_through,
    step_mm,
    voxel_indices,
    window_at,
)

SMALLEST_MM, LARGEST_MM = 2.0, 130.0
TRIAL_SIZES_MM = (8.0, 24.0, 60.0)
WORST_HINT = 5.0  # how many times its hint a lesion may turn out to be
# A lesion may be this many times its hint only if it is dense, or its shares are crisp.
WRONG_HINT, DENSE_HU, CRISP = 1.6, -200.0, 0.7
MOST_PASSES = 7
SETTLED = 0.04  # of the window's width
SQUARES_SHRINK = 1.05  # makes up for sizing a lesion by its squared shares
STRAY_MM = 3.0  # how far outside its lesion a point may lie
LEAST_PEAK = 0.25  # of the shares
LEAST_CONTRAST_HU = 40.0
SMALLEST_CAVITARY_MM = 10.0
TIPS_MM = (10.0, 15.0)  # between these sizes a window becomes too coarse for the tips of lobes
SURE_CORE_MM = 4.0  # a solid part this wide is no vessel
# The share of the lesion's surface that borders on lung. Elsewhere its edge is a guess.
LEAST_FREE_SHARE, LEAKED_FREE_SHARE = 0.1, 0.3


@dataclass(frozen=True, eq=False)
class WindowOutline:
    """The lesion in one window. `core` is where its share is at least half of the highest."""

    window: Floats
    hu: Values
    shares: Values
    types: Values
    core: Mask
    centre_mm: Floats
    size_mm: float

    @property
    def is_hazy(self) -> bool:
        crispness = (self.shares**2).sum() / self.shares.sum()  # 1 if every share is 0 or 1
        return bool(crispness < CRISP and np.median(self.hu[self.core]) < DENSE_HU)

    @cached_property
    def free_share(self) -> float:
        """How much of the shell around it is lung. 0 if it is no denser than that lung."""
        shell = _dilate(self.core, 2) & ~_dilate(self.core, 1)
        around_hu, lesion_hu = self.hu[shell], self.hu[self.core]
        lung_hu = around_hu[around_hu < max(AERATED_HU, float(np.median(lesion_hu)) - 300)]
        if not lung_hu.size or lesion_hu.mean() - np.median(lung_hu) < LEAST_CONTRAST_HU:
            return 0.0
        return lung_hu.size / around_hu.size


def learned_lesion(
    scan: Scan, point_mm: Floats, hint_mm: float, network: Network
) -> OutlinedLesion | None:
    """The lesion at a point, or None if nothing stands out there."""
    sizes_mm, largest_mm = list(TRIAL_SIZES_MM), LARGEST_MM
    if np.isfinite(hint_mm) and hint_mm > 0:
        hint_mm = min(max(hint_mm, SMALLEST_MM), LARGEST_MM)
        largest_mm = min(LARGEST_MM, WORST_HINT * hint_mm)
        sizes_mm = [hint_mm, *(size for size in sizes_mm if 1.5 < size / hint_mm < WORST_HINT / 2)]

    def plausible(seen: WindowOutline) -> bool:
        fits = seen.size_mm <= largest_mm and _reaches(seen, point_mm)
        doubted = seen.size_mm > WRONG_HINT * hint_mm > 0 and seen.is_hazy
        return fits and not doubted and seen.free_share >= LEAST_FREE_SHARE

    for size_mm in sizes_mm:
        first = _sighting(scan, window_at(point_mm, size_mm), network, mirrored=False)
        if first is None:
            continue
        last, settled = _followed(scan, first, network)
        if last and plausible(last):
            return _lesion(scan, last, leaked=not settled or last.free_share < LEAKED_FREE_SHARE)
        # The window wandered off to a neighbour, or into the wall.
        if size_mm == hint_mm and plausible(first):
            return _lesion(scan, first, leaked=True)
    return None


def _followed(
    scan: Scan, seen: WindowOutline, network: Network
) -> tuple[WindowOutline | None, bool]:
    """The last sighting, and whether the window had come to rest."""
    for passes in count(1):
        window = window_at(seen.centre_mm, min(seen.size_mm, LARGEST_MM))
        corners = [(0, 0, 0), (SIZE, SIZE, SIZE)]
        moved_mm = np.abs(transform(window, corners) - transform(seen.window, corners)).max()
        settled = bool(moved_mm < SETTLED * SIZE * step_mm(window))
        is_last = settled or passes == MOST_PASSES
        following = _sighting(scan, window, network, mirrored=is_last)
        if is_last or following is None:
            break
        seen = following
    return following, settled


def _sighting(
    scan: Scan, window: Floats, network: Network, *, mirrored: bool
) -> WindowOutline | None:
    """With `mirrored`, the mean of what the network says of the window and of its mirror image."""
    hu = seen_through(window, scan)
    given = channels(hu, step_mm(window))
    output = network(np.stack([given, given[:, ::-1, ::-1, ::-1]][: 1 + mirrored]))
    if not np.isfinite(output).all():
        raise CtsieveError("the model gave an outline that is not finite. Train it again.")
    maps, types = parts_of(output)
    shares = (maps[0, 0] + maps[1, 0, ::-1, ::-1, ::-1]) / 2 if mirrored else maps[0, 0]
    if shares.max() < LEAST_PEAK:
        return None
    labels, _ = ndimage.label(shares >= shares.max() / 2)
    from_middle = ((voxel_indices()[labels > 0] - (SIZE - 1) / 2) ** 2).sum(axis=1)
    core = labels == np.bincount(labels[labels > 0], 1 / (1 + from_middle)).argmax()
    near = _dilate(core, 2) & (core | (labels == 0))
    points_mm = transform(window, voxel_indices()[near])
    shares = shares * near
    shares[near] *= scan.contains(points_mm)
    if shares.max() < LEAST_PEAK:
        return None
    # Squares keep a faint haze of shares from drawing the window away.
    centre_mm, size_mm = centre_and_size(points_mm, shares[near] ** 2)
    size_mm *= SQUARES_SHRINK
    return WindowOutline(window, hu, shares, types.mean(axis=0), core, centre_mm, size_mm)


def _dilate(mask: Mask, voxels: int) -> Mask:
    return ndimage.maximum_filter(mask, 2 * voxels + 1)


def _reaches(seen: WindowOutline, point_mm: Floats) -> bool:
    """Whether it is still the lesion that was pointed at, and not a neighbour."""
    points_mm = transform(seen.window, voxel_indices()[seen.core])
    slack_mm = max(STRAY_MM + step_mm(seen.window) / 2, seen.size_mm / 4)
    return bool(np.linalg.norm(points_mm - point_mm, axis=1).min() < slack_mm)


def _lesion(scan: Scan, seen: WindowOutline, *, leaked: bool) -> OutlinedLesion:
    volume_mm3 = float(seen.shares.sum() * step_mm(seen.window) ** 3)
    outline = outline_of_shares(seen.shares, seen.window, scan)
    subsolid = np.isin(TYPES, SUBSOLID)
    in_likelier_group = subsolid == (seen.types[subsolid].sum() > 0.5)
    kind = TYPES[(seen.types * in_likelier_group).argmax()]
    hu = hu_in_box(scan, outline)
    mean_hu, solid_axes_mm = float(hu[outline.mask].mean()), (0.0, 0.0)
    if kind in SUBSOLID or mean_hu < FAINTEST_SOLID_HU:
        # A core of a few millimetres needs the scan's own voxels, which are finer than a window's.
        solid_axes_mm = axial_axes_mm(Outline(solid_part(hu, outline), outline.affine))
    if kind == "ground-glass" and solid_axes_mm[1] >= SURE_CORE_MM:
        kind = "part-solid"
    has_core = solid_axes_mm[0] > 0
    if kind != "solid" or not (has_core and seen.size_mm > SMALLEST_CAVITARY_MM):
        kind = consistent_type(kind, mean_hu, scan.spacing_mm.max(), has_solid_part=has_core)
    return OutlinedLesion(
        outline=outline,
        centre_mm=seen.centre_mm,
        volume_mm3=volume_mm3,
        axes_mm=_axes_mm(scan, seen, ball_diameter_mm(volume_mm3)),
        solid_axes_mm=solid_axes_mm,
        type=kind,
        leaked=leaked,
        surface_mm=surface_points(seen.shares, edge_share(seen.shares), seen.window),
    )


def _axes_mm(scan: Scan, seen: WindowOutline, diameter_mm: float) -> tuple[float, float]:
    """The tips count by degrees, so that a nodule's axis does not jump as it grows."""
    long_mm, short_mm = axes_of_shares(seen.shares, seen.window)
    if weight := float(np.interp(diameter_mm, TIPS_MM, (0, 1))):
        long_mm += weight * max(0, long_axis_to_tips_mm(seen.shares, seen.window, scan) - long_mm)
    return long_mm, short_mm
