"""Which part of the lungs a scan does not show, or shows too dense to be searched."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from ctsieve.anatomy.airless_limits import UNSEARCHED
from ctsieve.anatomy.dense_lung import Halves, dense_lung_limits
from ctsieve.anatomy.region import Region
from ctsieve.core.limits import CUT_AT, Limit, LimitKind
from ctsieve.core.scan import Floats, Mask, Scan
from ctsieve.geometry.masks import ROWS_AND_COLUMNS, dilate, sides

NO_LUNG_BELOW_ML = 150.0
LITTLE_LUNG_BELOW_ML = 1200.0
END_CUT_CM2 = {"lower": 15.0, "upper": 10.0}  # of one lung in the first or last two slices
SIDE_CUT_CM2 = 10.0  # of one lung at the edge of the field of view
MUCH_CUT_CM2 = 100.0  # of both lungs; more changes their shape
ABSENT_SHARE, SMALL_SHARE = 0.05, 0.25  # of both lungs' volume; the left has about 0.45
ROOM_FOR_LUNG_MM = 60.0
LUNG_SLICE_CM2 = 8.0  # more than the windpipe
SHORTER_BY_MM = {"upper": 40.0, "lower": 85.0}  # a raised diaphragm lifts a base less than this
COLLAPSE_ML = 100.0
SLAB_MM = 130.0  # of lung, in a scan that cuts it
LEAST_HEIGHT_MM = 110.0
SHOWN = "only what it shows was searched"


def shows_lung_shape(lung: Mask, empty: Mask, coarse: Scan) -> bool:
    """Not so a trace of lung, or a slab of it such as the bases above an abdomen."""
    areas_cm2 = np.array([np.count_nonzero(plane) for plane in lung]) * _pixel_cm2(coarse)
    step_mm = float(coarse.spacing_mm[0])
    if areas_cm2.sum() * step_mm / 10 < NO_LUNG_BELOW_ML:
        return False
    is_slab = (areas_cm2 > LUNG_SLICE_CM2).sum() * step_mm < SLAB_MM
    return not (is_slab and _cut_ends({"both": areas_cm2}, empty))


def lung_limits(region: Region, empty: Mask, coarse: Scan) -> tuple[Limit, ...]:
    """Sentences on why the scan cannot be called clear. `empty` is what lies outside the field."""
    lung, volume_ml = region.mask, region.volume_ml
    if volume_ml < NO_LUNG_BELOW_ML:
        return (
            LimitKind.NO_ORGAN.saying(
                "Little or no lung is in this scan, so it says nothing about lung nodules."
            ),
        )
    middle = max(0, round(coarse.to_index((region.midline_mm, 0, 0))[2] + 0.5))
    halves = {"right": np.s_[:, :, :middle], "left": np.s_[:, :, middle:]}
    areas_cm2 = {
        side: np.array([np.count_nonzero(plane) for plane in lung[half]]) * _pixel_cm2(coarse)
        for side, half in halves.items()
    }
    cut_ends = _cut_ends(areas_cm2, empty)
    limits = [
        CUT_AT[end].saying(f"The scan cuts off the {end} part of {cut}; {SHOWN}.")
        for end, cut in cut_ends.items()
    ]
    if cut_sides := _cut_sides(lung, empty, halves, coarse):
        limits.append(
            LimitKind.CUT_SIDE.saying(
                f"The field of view cuts off {cut_sides} at the side; {SHOWN}."
            )
        )
    limits += dense_lung_limits(lung, halves, coarse)
    if volume_ml < LITTLE_LUNG_BELOW_ML:
        little = LimitKind.LITTLE_ORGAN.saying(
            f"Little lung is in this scan ({volume_ml / 1000:.1f} L); only that was searched."
        )
        limits.insert(0, little)
        if cut_ends:  # such as the bases above an abdomen, which differ too much to be compared
            return tuple(limits)
    step_mm = float(coarse.spacing_mm[0])
    airless = region.missing.limits() if region.missing else ()
    smaller = min(areas_cm2, key=lambda side: areas_cm2[side].sum())
    share = areas_cm2[smaller].sum() / sum(areas.sum() for areas in areas_cm2.values())
    is_absent = share < ABSENT_SHARE or areas_cm2[smaller].max() <= LUNG_SLICE_CM2
    if is_absent and (~empty[halves[smaller]].all(axis=(0, 1))).sum() * step_mm <= ROOM_FOR_LUNG_MM:
        outside = LimitKind.CUT_SIDE.saying(f"The {smaller} lung lies outside the scan.")
        return (outside, *limits)
    # What no sound chest shows is named even if the shape network has made nothing of it.
    if is_absent:
        lacks = [(smaller, f"The {smaller} lung is {UNSEARCHED}.")]
    elif cut_sides and share < SMALL_SHARE:
        lacks = []
    else:
        lacks = list(_short_ends(areas_cm2, step_mm, is_cut=bool(cut_ends or cut_sides)))
        if share < SMALL_SHARE and not lacks:
            lacks = [(smaller, f"Much of the {smaller} lung is {UNSEARCHED}.")]
    named = _sides_with_collapse(region)
    unnamed = (LimitKind.MISSING_LUNG.saying(text) for side, text in lacks if side not in named)
    return (*unnamed, *airless, *limits)


def _sides_with_collapse(region: Region) -> set[str]:
    """Those with a large airless part that is no mass, and so is not going to be explained."""
    return {
        "left" if part.centre_mm[0] > region.midline_mm else "right"
        for part in (region.missing.reported if region.missing else ())
        if part.volume_ml > COLLAPSE_ML and not part.is_mass_like
    }


def _short_ends(
    areas_cm2: dict[str, Floats], step_mm: float, *, is_cut: bool
) -> Iterator[tuple[str, str]]:
    """The side and a sentence, where one lung ends far short of the other or both are short."""
    spans = {side: np.flatnonzero(areas > LUNG_SLICE_CM2) for side, areas in areas_cm2.items()}
    if not all(len(span) for span in spans.values()):
        return
    for side, other in (("right", "left"), ("left", "right")):
        steps = {
            "upper": spans[other][-1] - spans[side][-1],
            "lower": spans[side][0] - spans[other][0],
        }
        for end, count in steps.items():
            if count * step_mm > SHORTER_BY_MM[end]:
                yield side, f"The {end} part of the {side} lung is {UNSEARCHED}."
    height_mm = max(map(len, spans.values())) * step_mm
    if height_mm < LEAST_HEIGHT_MM and not is_cut:
        yield "", f"The aerated lungs are only {height_mm:.0f} mm tall; the rest is {UNSEARCHED}."


def _pixel_cm2(coarse: Scan) -> float:
    return float(np.prod(coarse.spacing_mm[1:])) / 100


def _named(lungs: list[str]) -> str:
    return "the lungs" if len(lungs) > 1 else f"the {lungs[0]} lung" if lungs else ""


def _cut_ends(areas_cm2: dict[str, Floats], empty: Mask) -> dict[str, str]:
    """Which lungs are cut at the `lower` and the `upper` end, if any is."""
    shown = np.flatnonzero(~empty.all(axis=(1, 2)))  # blank slices are no part of the scan
    cuts = {
        end: [side for side, areas in areas_cm2.items() if areas[slices].max() > END_CUT_CM2[end]]
        for end, slices in {"lower": shown[:2], "upper": shown[-2:]}.items()
    }
    return {end: _named(lungs) for end, lungs in cuts.items() if lungs}


def is_much_cut_at_side(lung: Mask, empty: Mask, coarse: Scan) -> bool:
    return int(np.count_nonzero(_at_edge(lung, empty))) * _pixel_cm2(coarse) > MUCH_CUT_CM2


def _at_edge(lung: Mask, empty: Mask) -> Mask:
    return lung & (dilate(empty, 1, ROWS_AND_COLUMNS) | sides(lung.shape))


def _cut_sides(lung: Mask, empty: Mask, halves: Halves, coarse: Scan) -> str:
    at_edge = _at_edge(lung, empty)
    most = SIDE_CUT_CM2 / _pixel_cm2(coarse)
    return _named([side for side, half in halves.items() if np.count_nonzero(at_edge[half]) > most])
