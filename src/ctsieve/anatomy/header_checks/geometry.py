"""A spacing or an orientation that no patient's body fits."""

from collections.abc import Iterator

import numpy as np

from ctsieve.anatomy.header_checks.sections import TISSUE_ABOVE_HU, Sections
from ctsieve.core.limits import Limit, LimitKind
from ctsieve.core.scan import Scan

MATRIX_SIZES = (512, 768, 1024)
FACE_SAMPLES = 40  # along each axis
CUT_SHARE = 0.3  # of the body's largest section, on a face of the scan
FREE_SHARE = 0.8  # of that cut, on a face that only the field of view has clipped
FEWEST_SECTIONS = 8
LEAST_SPINE, SPINE_LEAD = 0.03, 1.4
SHORT_MM, SHORT_LEAD = 160.0, 3.0  # a heart or a breastbone can run through all of a short scan
OBLONG = 1.08
# From a newborn to the largest adult that a scanner takes, with room to spare.
BODY_MM, WIDEST_LUNGS_MM = (50.0, 700.0), 380.0
FLATTEST_BODY, FLATTEST_LUNGS = 3.0, 2.2  # width over depth
LUNG_HEIGHT = (0.5, 1.7)  # over their width
TAPERED_SHARE = 0.45  # of the lungs' largest section, in their first and last

WRONG_SIZE = "so the spacing in the header seems wrong, and with it every size and position."


def geometry_conflicts(scan: Scan, sections: Sections) -> Iterator[Limit]:
    """Axes are judged before sizes, which mean nothing along the wrong axis."""
    if _is_default(scan):
        yield LimitKind.HEADER.saying(
            "The header holds defaults (an identity affine, or a spacing of exactly 1 mm on a "
            "scanner's own grid), as when a volume has passed through an array. Its sizes, "
            "positions and sides may all be wrong."
        )
    if _lies_across(scan):
        yield LimitKind.HEADER.saying(
            "The body does not run from foot to head where the header says so: its axes seem to "
            "be in the wrong order, and sizes, positions and sides may be wrong."
        )
    elif sections.is_whole.sum() >= FEWEST_SECTIONS:
        width_mm, depth_mm = (
            float(np.median(sections.extent_mm(sections.body, axis)[sections.is_whole]))
            for axis in (2, 1)
        )
        yield from _turned(sections, width_mm / depth_mm)
        yield from _misfits(sections, width_mm, depth_mm)


def _is_default(scan: Scan) -> bool:
    if not np.allclose(np.abs(scan.affine[:3, :3]), np.eye(3)[::-1], atol=1e-6):
        return False
    at_zero = scan.file_affine is not None and not scan.file_affine[:3, 3].any()
    return at_zero or any(scan.hu.shape.count(size) == 2 for size in MATRIX_SIZES)


def _lies_across(scan: Scan) -> bool:
    """A scan cuts through the body at the ends of its long axis, and has air on its other faces."""
    picked = [np.linspace(0, size - 1, FACE_SAMPLES).astype(int) for size in scan.hu.shape]
    tissue = scan.hu[np.ix_(*picked)] > TISSUE_ABOVE_HU
    areas = np.array([np.moveaxis(tissue, axis, 0).sum(axis=(1, 2)) for axis in range(3)])
    faces = areas[:, [0, -1]] / np.maximum(areas.max(axis=1, keepdims=True), 1)
    cut = faces[1:].min(axis=1).max()
    return bool(cut > CUT_SHARE and faces[0].max() < FREE_SHARE * cut)


def _turned(sections: Sections, width_over_depth: float) -> Iterator[Limit]:
    """A trunk is wider than it is deep, which a head, a neck or a limb need not be."""
    back, front, *sides = sections.spine_scores().tolist()
    lead = SHORT_LEAD if sections.is_whole.sum() * sections.step_mm[0] < SHORT_MM else SPINE_LEAD
    if width_over_depth > OBLONG and front > max(LEAST_SPINE, lead * back):
        yield LimitKind.HEADER.saying(
            "The spine lies in front, so the header may be wrong, and with it the sides and "
            "positions of the findings. That happens when LPS and RAS are mixed up, as when "
            "nibabel's affine is given as LPS, or when a prone patient is entered as supine."
        )
    is_uncut = sections.body[:, :, [0, -1]].mean(axis=(0, 1)).max() < CUT_SHARE
    rival = max(back, front, min(sides))
    if width_over_depth < 1 / OBLONG and is_uncut and max(sides) > max(LEAST_SPINE, rival):
        yield LimitKind.HEADER.saying(
            "The spine lies to one side, so the header may be wrong, and with it the sides and "
            "positions of the findings. That happens when rows and columns are swapped."
        )


def _misfits(sections: Sections, width_mm: float, depth_mm: float) -> Iterator[Limit]:
    lesser_mm, greater_mm = sorted((width_mm, depth_mm))
    if not BODY_MM[0] < greater_mm < min(BODY_MM[1], FLATTEST_BODY * lesser_mm):
        yield LimitKind.HEADER.saying(
            f"The body would be {width_mm:.0f} mm wide and {depth_mm:.0f} mm deep, {WRONG_SIZE}"
        )
        return
    if (lungs := sections.lungs) is None:
        return
    wide_mm, deep_mm = (float(sections.extent_mm(lungs, axis).max()) for axis in (2, 1))
    areas = lungs.sum(axis=(1, 2))
    shown = areas[areas > 0]
    high_mm = len(shown) * sections.step_mm[0]
    has_both_ends = shown[[0, -1]].max() < TAPERED_SHARE * shown.max()
    if wide_mm > min(WIDEST_LUNGS_MM, FLATTEST_LUNGS * deep_mm):
        yield LimitKind.HEADER.saying(
            f"The lungs would be {wide_mm:.0f} mm wide and {deep_mm:.0f} mm deep, {WRONG_SIZE}"
        )
    elif has_both_ends and not LUNG_HEIGHT[0] < high_mm / max(wide_mm, deep_mm) < LUNG_HEIGHT[1]:
        yield LimitKind.HEADER.saying(
            f"The lungs would be {wide_mm:.0f} mm wide and {high_mm:.0f} mm high, {WRONG_SIZE}"
        )
