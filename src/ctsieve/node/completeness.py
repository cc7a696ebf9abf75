"""Reasons to think that more of a study is still to come."""

from __future__ import annotations

import time
from contextlib import suppress
from enum import StrEnum

from ctsieve.batch.results import Finished, Outcomes
from ctsieve.core.limits import LimitKind
from ctsieve.io.dicom.read import image_header, series_stack
from ctsieve.io.scans import Discovery, ScanError, open_files
from ctsieve.node.archive import RemoteArchive, archived_series
from ctsieve.node.database import Database
from ctsieve.node.faults import PeerError
from ctsieve.node.intake import series_key

COUNTING_SECONDS = 10
NO_LUNGS = {LimitKind.NO_ORGAN, LimitKind.LITTLE_ORGAN}
CUT_OFF = {LimitKind.CUT_LOWER, LimitKind.CUT_UPPER, LimitKind.SUB_VOLUME, *NO_LUNGS}


class Doubt(StrEnum):
    """Each value is what `status` says."""

    UNCLOSED = "an association is still open, or did not end well"
    GEOMETRY = "its slices do not form a whole volume"
    COUNT = "the archive has more of its images"
    CUT_OFF = "the lungs are cut off, or not in it"


def held_count(queue: Database, study_uid: str, series_uid: str) -> int:
    return queue.value(
        "SELECT count(*) FROM images WHERE study IN (SELECT id FROM studies WHERE uid = ?) "
        "AND series = ? AND is_held",
        *(study_uid, series_key(series_uid)),
    )


def missing_count(queue: Database, archive: RemoteArchive | None, study_uid: str) -> int:
    """Of the series that have begun to arrive. An archive that cannot say holds nothing up."""
    if archive is not None and study_uid:
        with suppress(PeerError):
            listed = archived_series(archive, study_uid, time.time() + COUNTING_SECONDS)
            counts = [(each.count or 0, held_count(queue, study_uid, each.uid)) for each in listed]
            return sum(max(there - here, 0) for there, here in counts if here)
    return 0


def forms_volumes(found: Discovery) -> bool:
    try:
        for source in found.sources:
            with open_files(source) as files:
                series_stack(source.path, list(map(image_header, files)), allow_gaps=False)
    except ScanError:
        return False
    return bool(found.sources)


def every_scan_is(outcomes: Outcomes, kinds: set[LimitKind]) -> bool:
    """Whether scans were examined, and each has a limit of one of these kinds."""
    scans = [each.result.findings for each in outcomes.values() if isinstance(each, Finished)]
    return bool(scans) and all(kinds & {limit.kind for limit in scan.limits} for scan in scans)
