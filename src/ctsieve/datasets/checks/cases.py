"""Checks of one case's marks against its voxels."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from ctsieve.anatomy.header_checks import OVERRULE, header_conflicts
from ctsieve.core.dataset import Case
from ctsieve.core.errors import InputError
from ctsieve.core.marks import Marks
from ctsieve.core.scan import Floats, Scan
from ctsieve.datasets.checks.frames import BetterFrame, fit_of, judge
from ctsieve.datasets.checks.problems import Problem, enforce
from ctsieve.datasets.checks.standing_out import contrast, in_air
from ctsieve.geometry.coordinates import to_lps
from ctsieve.geometry.frames import frame_named
from ctsieve.geometry.strays import strays

# Detectors propose the odd point just beyond the edge. A wrong frame moves far more than that.
STRAY_CANDIDATES = 0.05
CLEAR_CONTRAST = 0.45  # lesions that stand out so well need no second look


def check_case(case: Case, scan: Scan) -> None:
    """Raise `InputError` if the scan belies its header, or the marks cannot belong to it."""
    if not (case.source.trust_header or case.sub_volume):
        enforce(header_problems(replace(scan, id=case.id), is_error=True))
    enforce(case_problems(case, scan))


def header_problems(scan: Scan, *, is_error: bool) -> Iterator[Problem]:
    """What the files say against themselves is only ever a warning."""
    conflicts = header_conflicts(scan)
    if conflicts:
        yield Problem(f"{scan.id}: {' '.join(conflicts)} {OVERRULE}", is_error)
    yield from (Problem(f"{scan.id}: {text}") for text in scan.caveats if text not in conflicts)


def case_problems(case: Case, scan: Scan) -> Iterator[Problem]:
    """Excluded findings are not looked at: one beyond the edge of a scan does no harm."""
    if (scan.file_affine is None or scan.images is None) and frame_named(
        case.frame or "lps"
    ).needs_scan:
        case = replace(case, frame="lps")  # a stored copy does not know its file's grid
    candidates = case.candidates or Marks.empty()
    outside = int((~scan.contains(candidates.centres_mm)).sum())
    tested = {"lesions": case.lesions, "rejected marks": case.rejected}
    if (
        outside > STRAY_CANDIDATES * len(candidates)
        and not strays(candidates.centres_mm, scan).any()
    ):
        tested["candidates"] = candidates
    elif outside:
        yield Problem(f"{case.id}: {outside} of {len(candidates):,} candidates lie outside it.")
    if len(case.lesions) and (verdict := _frame_verdict(case, scan)):
        yield replace(verdict.problem, text=f"{case.id}: {verdict.problem.text}")
        if verdict.problem.is_error:
            return
    for kind, marks in tested.items():
        try:
            to_lps(_as_written(marks, case, scan), scan, case.frame or "lps")
        except InputError as error:
            yield Problem(f"the {kind} of {error}", is_error=True)
            return
    for centre_mm, diameter_mm in _each(case.lesions):
        if in_air(scan, centre_mm, diameter_mm)[0]:
            point = ", ".join(f"{value:g}" for value in centre_mm[0])
            yield Problem(
                f"{case.id}: the lesion at ({point}) lies in air "
                f"({scan.sample(centre_mm)[0]:.0f} HU). Look at it with `ctsieve check`; its "
                "frame may be wrong."
            )
            return


def _frame_verdict(case: Case, scan: Scan) -> BetterFrame | None:
    """For a scan whose frame is not that of the others. Among many scans, accidents do happen."""
    if scan.contains(case.lesions.centres_mm).all():
        clear = [contrast(scan, *lesion)[0] >= CLEAR_CONTRAST for lesion in _each(case.lesions)]
        if np.mean(clear) >= 0.5 or case.sub_volume:
            return None
    return judge([fit_of(case, scan)], fixed=not case.frame, alone=True)


def _as_written(marks: Marks, case: Case, scan: Scan) -> Marks:
    """So that a message shows the user's own numbers."""
    if not len(marks):
        return marks
    points = frame_named(case.frame or "lps").written(marks.centres_mm, scan)
    return replace(marks, centres_mm=points.round(6), columns={})


def _each(lesions: Marks) -> Iterator[tuple[Floats, float]]:
    return zip(lesions.centres_mm[:, None], lesions.diameters_mm.tolist(), strict=True)
