"""Checks of one case's marks against its voxels."""

from collections.abc import Iterator

import numpy as np

from ctsieve.core.dataset import Case
from ctsieve.core.errors import InputError
from ctsieve.core.marks import Marks
from ctsieve.core.scan import Floats, Scan
from ctsieve.datasets.checks.problems import Problem, enforce
from ctsieve.geometry.coordinates import to_lps

# Detectors propose the odd point just beyond the edge. A wrong frame moves far more than that.
STRAY_CANDIDATES = 0.05
AIR_HU = -850.0  # even a ground-glass nodule is denser
LUNG_HU = -600.0
NO_CONTRAST_HU, NODULE_CONTRAST_HU = 50.0, 300.0
TYPICAL_DIAMETER_MM = 10.0

_STEPS = np.array([step for step in np.ndindex(3, 3, 3) if step != (1, 1, 1)]) - 1.0
_DIRECTIONS = _STEPS / np.linalg.norm(_STEPS, axis=1, keepdims=True)


def check_case(case: Case, scan: Scan) -> None:
    """Raise `InputError` if the case's marks cannot belong to its scan as they are."""
    enforce(case_problems(case, scan))


def case_problems(case: Case, scan: Scan) -> Iterator[Problem]:
    """Excluded findings are not looked at: one beyond the edge of a scan does no harm."""
    candidates = case.candidates or Marks.empty()
    strays = int((~scan.contains(candidates.centres_mm)).sum())
    tested = {"lesions": case.lesions, "rejected marks": case.rejected}
    if strays > STRAY_CANDIDATES * len(candidates):
        tested["candidates"] = candidates
    elif strays:
        yield Problem(f"{case.id}: {strays} of {len(candidates):,} candidates lie outside it.")
    for kind, marks in tested.items():
        try:
            to_lps(marks, scan)
        except InputError as error:
            yield Problem(f"the {kind} of {error}", is_error=True)
            return
    if len(case.lesions) and not case.sub_volume:
        yield from _misplaced(case, scan)


def _misplaced(case: Case, scan: Scan) -> Iterator[Problem]:
    """Many scans are centred on x = y = 0, so RAS points fall inside them and need the voxels."""
    centres_mm = case.lesions.centres_mm
    diameters_mm = np.nan_to_num(case.lesions.diameters_mm, nan=TYPICAL_DIAMETER_MM)
    core, round_it = _densities(scan, centres_mm, diameters_mm)
    mirrored, round_mirrored = _densities(scan, centres_mm * (-1, -1, 1), diameters_mm)
    nodule_there = (mirrored - round_mirrored > NODULE_CONTRAST_HU) & (round_mirrored < LUNG_HU)
    nothing_here = core - round_it < NO_CONTRAST_HU
    if nothing_here.all() and nodule_there.any():
        # One mark in tissue whose mirror image meets a vessel could be chance.
        sure = nodule_there.all() and (len(core) > 1 or core[0] < LUNG_HU)
        yield Problem(
            f"{case.id}: nothing stands out where its lesions are marked, but a nodule does with "
            "x and y negated. If the positions are RAS, pass --coordinates ras.",
            is_error=bool(sure),
        )
    elif (in_air := core < AIR_HU).any():
        point = ", ".join(f"{value:g}" for value in centres_mm[in_air.argmax()])
        yield Problem(
            f"{case.id}: the lesion at ({point}) lies in air ({core[in_air.argmax()]:.0f} HU). "
            "Look at it with `ctsieve check`; its frame may be wrong."
        )


def _densities(scan: Scan, centres_mm: Floats, diameters_mm: Floats) -> tuple[Floats, Floats]:
    """Each place's HU well inside its diameter, and just outside."""
    reach_mm = diameters_mm[:, None, None] * _DIRECTIONS
    inside = scan.sample(centres_mm[:, None] + 0.2 * reach_mm)
    outside = scan.sample(centres_mm[:, None] + 0.8 * reach_mm + 2 * _DIRECTIONS)
    return inside.mean(axis=1), np.median(outside, axis=1)
