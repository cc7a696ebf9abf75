"""Whether a scan's verdicts can be of that scan. The page's `checks.js` asks the same."""

import logging
import math
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from ctsieve.core.errors import InputError
from ctsieve.core.findings import Findings
from ctsieve.core.scan import Floats
from ctsieve.verdicts.places import places_of
from ctsieve.verdicts.rows import SAME_PLACE_MM, Verdict, place_text

log = logging.getLogger(__name__)

BEYOND_SCAN_MM = 5.0  # from the centres of the outermost voxels, which may be thick

Bounds = tuple[Floats, Floats]  # the lowest and the highest x, y and z


def check_places(
    rows: Sequence[Verdict], findings: Findings, bounds_mm: Callable[[], Bounds | None], name: str
) -> None:
    """Refuse rows that cannot be of this run's scan, and warn of those without effect."""
    refuse_misplaced(rows, findings, bounds_mm, name)
    places = places_of(rows, findings)
    # Version 1 recorded no scan's content, so its findings' places have to vouch for it.
    vouching = [
        place.finding is not None
        for place in places
        for row in place.rows
        if not row.scan_key and not math.isnan(row.probability)
    ]
    if vouching and not any(vouching):
        raise InputError(
            f"{name}: none of the {len(vouching)} verdict(s) on {rows[0].scan_id} that have no "
            "scan_key is on a finding of this run, so they may be another scan's. Remove those "
            "rows or, if the scan is the same, empty their probability."
        )
    unfound = [p.rows for p in places if p.finding is None and not any(r.added for r in p.rows)]
    idle = [group[0] for group in unfound if {row.verdict for row in group} <= {"reject", ""}]
    _warn_of(
        [row for row in idle if row.judgement],
        name,
        "rejection(s) or correction(s)",
        "are on no finding of this run, and so change none.",
    )
    apart = [row for group in unfound for row in group if row.verdict in ("accept", "unsure")]
    _warn_of(
        [row for row in apart if _is_in_flagged_outline(row, findings)],
        name,
        "verdict(s)",
        "lie within a flagged finding's outline, but count as lesions of their own and do not "
        "correct it. If they mean that finding, give them its position.",
    )


def _warn_of(rows: Sequence[Verdict], name: str, what: str, problem: str) -> None:
    if rows:
        which = f"{what} on {rows[0].scan_id}, such as that at {place_text(rows[0].centre_mm)}"
        log.warning("warning: %s: %d %s, %s", name, len(rows), which, problem)


def _is_in_flagged_outline(row: Verdict, findings: Findings) -> bool:
    centre_mm = np.array(row.centre_mm)
    return any(
        findings.flagged[n] and of.contains(centre_mm) for n, of in findings.outlines.items()
    )


def refuse_misplaced(
    rows: Sequence[Verdict], findings: Findings, bounds_mm: Callable[[], Bounds | None], name: str
) -> None:
    """Refuse rows in RAS or outside the scan. `name` is their file's.

    The scan's bounds are asked for only if a row is on no finding.
    """
    places = places_of(rows, findings)
    strays = [row for place in places if place.finding is None for row in place.rows]
    # A row in RAS may come to lie near one of the many findings below the threshold.
    loose = [
        row
        for place in places
        if place.finding is not None and not findings.flagged[place.finding]
        for row in place.rows
        if math.dist(row.centre_mm or (), findings.centres_mm[place.finding]) > SAME_PLACE_MM
    ]
    if mirrored := _on_findings_if_ras([*strays, *loose], findings):
        raise InputError(
            f"{name}: {len(mirrored)} verdict(s) on {mirrored[0].scan_id}, such as that at "
            f"{place_text(mirrored[0].centre_mm)}, lie on a finding only if x and y change their "
            "signs, so they seem to be in RAS. For LPS, change the signs of coordX and coordY. "
            "If it is a lesion that the model missed, write 1 in a column `added`."
        )
    if not strays or not (bounds := bounds_mm()):
        return
    low, high = bounds
    for row in strays:
        centre_mm = np.array(row.centre_mm)
        if np.abs(centre_mm - centre_mm.clip(low, high)).max() > BEYOND_SCAN_MM:
            raise InputError(
                f"{name}: the verdict at {place_text(row.centre_mm)} lies outside the scan "
                f"{row.scan_id}, which reaches from {place_text(low.tolist())} to "
                f"{place_text(high.tolist())}. Give LPS millimetres, or remove that row."
            )


def _on_findings_if_ras(strays: list[Verdict], findings: Findings) -> list[Verdict]:
    """By chance a true lesion may lie opposite a finding, but hardly within a millimetre."""
    typed = [row for row in strays if not row.outline]
    found = []
    for place in places_of(list(map(_mirrored, typed)), findings):
        if place.finding is None:
            continue
        for row in place.rows:
            apart_mm = math.dist(row.centre_mm or (), findings.centres_mm[place.finding])
            likely = findings.flagged[place.finding] and not row.added and not row.scan_key
            found += [_mirrored(row)] if likely or apart_mm <= SAME_PLACE_MM else []
    return found


def _mirrored(row: Verdict) -> Verdict:
    x, y, z = row.centre_mm or (0, 0, 0)
    return replace(row, centre_mm=(-x, -y, z))
