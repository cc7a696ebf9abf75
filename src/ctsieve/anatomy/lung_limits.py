"""Which part of the lungs a scan does not show, or shows too dense to be searched."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from ctsieve.anatomy.body import voxel_ml
from ctsieve.anatomy.midline import dividing_column
from ctsieve.core.limits import CUT_AT, Limit, LimitKind
from ctsieve.core.scan import Floats, Mask, Scan
from ctsieve.geometry.masks import ROWS_AND_COLUMNS, dilate, erode, sides

NO_LUNG_BELOW_ML = 150.0
LITTLE_LUNG_BELOW_ML = 1200.0
END_CUT_CM2 = {"lower": 15.0, "upper": 10.0}  # of one lung in the first or last two slices
SIDE_CUT_CM2 = 10.0  # of one lung at the edge of the field of view
ABSENT_SHARE, SMALL_SHARE = 0.05, 0.25  # of both lungs' volume; the left has about 0.45
ROOM_FOR_LUNG_MM = 60.0
LUNG_SLICE_CM2 = 8.0  # more than the windpipe
SHORTER_BY_MM = {"upper": 40.0, "lower": 70.0}  # a raised diaphragm lifts a base less than this
LEAST_HEIGHT_MM = 110.0
DENSE_HU, DENSE_ABOVE_ML = (-500, -150), 100.0
MOSTLY = 0.85
UNSEARCHED = "absent, collapsed or too dense to be searched"
SHOWN = "only what it shows was searched"

Halves = dict[str, tuple[slice, slice, slice]]


def lung_limits(lung: Mask, empty: Mask, coarse: Scan) -> tuple[Limit, ...]:
    """Sentences on why the scan cannot be called clear. `empty` is what lies outside the field."""
    volume_ml = np.count_nonzero(lung) * voxel_ml(coarse)
    if volume_ml < NO_LUNG_BELOW_ML:
        return (
            LimitKind.NO_ORGAN.saying(
                "Little or no lung is in this scan, so it says nothing about lung nodules."
            ),
        )
    middle = dividing_column(lung)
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
    limits += _dense_parts(lung, halves, coarse)
    if volume_ml < LITTLE_LUNG_BELOW_ML:
        little = LimitKind.LITTLE_ORGAN.saying(
            f"Little lung is in this scan ({volume_ml / 1000:.1f} L); only that was searched."
        )
        limits.insert(0, little)
        if cut_ends:  # such as the bases above an abdomen, which differ too much to be compared
            return tuple(limits)
    step_mm = float(coarse.spacing_mm[0])
    smaller = min(areas_cm2, key=lambda side: areas_cm2[side].sum())
    share = areas_cm2[smaller].sum() / sum(areas.sum() for areas in areas_cm2.values())
    if share < ABSENT_SHARE or areas_cm2[smaller].max() <= LUNG_SLICE_CM2:
        room_mm = (~empty[halves[smaller]].all(axis=(0, 1))).sum() * step_mm
        if room_mm > ROOM_FOR_LUNG_MM:
            return (LimitKind.MISSING_LUNG.saying(f"The {smaller} lung is {UNSEARCHED}."), *limits)
        return (LimitKind.CUT_SIDE.saying(f"The {smaller} lung lies outside the scan."), *limits)
    if cut_sides and share < SMALL_SHARE:
        return tuple(limits)
    lacks = list(_short_ends(areas_cm2, step_mm, is_cut=bool(cut_ends or cut_sides)))
    if share < SMALL_SHARE and not lacks:
        lacks.append(LimitKind.MISSING_LUNG.saying(f"Much of the {smaller} lung is {UNSEARCHED}."))
    return (*lacks, *limits)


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


def _cut_sides(lung: Mask, empty: Mask, halves: Halves, coarse: Scan) -> str:
    at_edge = lung & (dilate(empty, 1, ROWS_AND_COLUMNS) | sides(lung.shape))
    most = SIDE_CUT_CM2 / _pixel_cm2(coarse)
    return _named([side for side, half in halves.items() if np.count_nonzero(at_edge[half]) > most])


def _short_ends(areas_cm2: dict[str, Floats], step_mm: float, *, is_cut: bool) -> Iterator[Limit]:
    """Where one lung ends far short of the other, or both are too short."""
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
                yield LimitKind.MISSING_LUNG.saying(
                    f"The {end} part of the {side} lung is {UNSEARCHED}."
                )
    height_mm = max(map(len, spans.values())) * step_mm
    if height_mm < LEAST_HEIGHT_MM and not is_cut:
        yield LimitKind.MISSING_LUNG.saying(
            f"The aerated lungs are only {height_mm:.0f} mm tall; the rest is {UNSEARCHED}."
        )


def _dense_parts(lung: Mask, halves: Halves, coarse: Scan) -> Iterator[Limit]:
    """Hazy lung is searched, but a nodule stands out from it less than a model has learned."""
    dense = erode(lung & (coarse.hu > DENSE_HU[0]) & (coarse.hu < DENSE_HU[1]))
    for side, half in halves.items():
        if np.count_nonzero(dense[half]) * voxel_ml(coarse) > DENSE_ABOVE_ML:
            upper = np.mean(np.nonzero(dense[half])[0] > np.nonzero(lung[half])[0].mean())
            end = "upper" if upper > MOSTLY else "lower" if upper < 1 - MOSTLY else ""
            part = f"{end} part of the {side} lung" if end else f"{side} lung"
            median_hu = np.median(coarse.hu[half][dense[half]]).round(-1)
            yield (
                LimitKind.DENSE_LUNG.saying(
                    f"The {part} is too dense (about {median_hu:.0f} HU) to be searched reliably; "
                    "it can hide nodules."
                )
            )
