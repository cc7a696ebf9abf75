"""From each voxel's share of a lesion, in a window, to axes and to an outline on the scan."""

from __future__ import annotations

from itertools import product

import numpy as np
from numpy.typing import NDArray

from ctsieve.core.findings import Outline
from ctsieve.core.scan import Floats, Scan, transform
from ctsieve.geometry.masks import bounding_box, largest_part
from ctsieve.geometry.resampling import regridded
from ctsieve.measure.axes import axial_axes_mm, axial_widths_mm
from ctsieve.measure.outline import box_around, moved
from ctsieve.measure.window import SIZE, Values, step_mm

WHOLE = 1000  # shares in thousandths are integers, which the sampling kernel takes
FINER = 6  # pixels along a voxel's edge, where the axes are taken
RIM = 0.3  # of the highest share; the outline's box holds all that is above it
TIP_SHARE, TIP_FINER = 0.1, 3  # dense tissue with this share is the tip of a lobe or a spicule
TIP_HU = (-850.0, 40.0)  # a tip is denser than half-way from lung to the lesion, or to soft tissue


def edge_share(shares: Values) -> float:
    """The share that encloses the lesion's volume.

    One half would cut a small nodule short, as its shares are blurred.
    """
    ranked = np.sort(shares[shares > 0])[::-1]
    return float(np.interp(shares.sum() - 0.5, np.arange(len(ranked)), ranked))


def axes_of_shares(shares: Values, window: Floats) -> tuple[float, float]:
    """The axes of the largest axial section, to a fraction of a voxel."""
    level = edge_share(shares)
    areas = shares.sum(axis=(1, 2))
    beside = np.abs(np.arange(SIZE) - areas.argmax()) <= 1
    finer = np.diag([1, 1 / FINER, 1 / FINER, 1])
    finer[0, 3] = np.average(np.arange(SIZE), weights=beside * (areas / areas.max()) ** 20)
    spans = bounding_box(shares >= min(level, shares.max()))[1:]
    finer[1:3, 3] = [span.start - 1 for span in spans]
    shape = (1, *(FINER * (span.stop - span.start + 1) for span in spans))
    section = regridded(_thousandths(shares), np.eye(4), finer, shape, fill=0)
    inside = section >= min(WHOLE * level, section.max())
    return axial_axes_mm(Outline(largest_part(inside), window @ finer))


def long_axis_to_tips_mm(shares: Values, window: Floats, scan: Scan) -> float:
    """The longest width of any axial section, out to the tips that coarse shares round off."""
    level = edge_share(shares)
    box = bounding_box(shares >= min(TIP_SHARE, level), 1)
    finer = moved(np.eye(4), box) @ np.diag([1, 1 / TIP_FINER, 1 / TIP_FINER, 1])
    shape = tuple(np.multiply(shares[box].shape, (1, TIP_FINER, TIP_FINER)))
    fine = regridded(_thousandths(shares), np.eye(4), finer, shape, fill=0) / WHOLE
    hu = regridded(scan.hu, scan.affine, window @ finer, shape)
    body = fine >= min(level, fine.max())
    dense = hu > (TIP_HU[0] + min(np.median(hu[body]), TIP_HU[1])) / 2
    whole = largest_part(body | (fine >= TIP_SHARE) & dense)
    sections = whole[whole.any(axis=(1, 2))]
    return float(max(axial_widths_mm(each, window @ finer).max() for each in sections))


def outline_of_shares(shares: Values, window: Floats, scan: Scan) -> Outline:
    """The scan's voxels with the highest shares, as many as make up the lesion's volume."""
    ends = [(span.start - 1, span.stop) for span in bounding_box(shares > RIM * shares.max())]
    box = box_around(scan, transform(window, list(product(*ends))))
    affine, shape = moved(scan.affine, box), scan.hu[box].shape
    depths = int(np.ceil(scan.spacing_mm[0] / step_mm(window)))
    values = regridded(
        _thousandths(shares), window, affine, shape, fill=0, samples_per_slice=depths
    )
    count = round(shares.sum() * step_mm(window) ** 3 / abs(np.linalg.det(affine[:3, :3])))
    count = max(1, min(count, int(np.count_nonzero(values))))
    mask = values >= np.partition(values, -count, axis=None)[-count]
    tight = bounding_box(mask)
    return Outline(mask[tight], moved(affine, tight))


def _thousandths(shares: Values) -> NDArray[np.int16]:
    return np.rint(WHOLE * shares).astype(np.int16)
