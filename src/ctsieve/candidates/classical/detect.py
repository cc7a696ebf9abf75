"""The classical detectors by name."""

from __future__ import annotations

import logging
from collections.abc import Callable
from dataclasses import dataclass

from ctsieve.anatomy.region import Region
from ctsieve.candidates.classical import blobs, lung, polyps
from ctsieve.candidates.merge import thinned
from ctsieve.candidates.regions import search_region
from ctsieve.core.errors import InputError
from ctsieve.core.marks import Marks
from ctsieve.core.scan import Scan

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Detector:
    """Where it searches, how, and the most candidates that it gives for one scan."""

    region: str
    find: Callable[[Scan, Region], Marks]
    most: int


DETECTORS = {
    "lung": Detector("lung", lung.union, lung.MOST),
    "lung-solid": Detector("lung", lung.solid, lung.MOST_SOLID),
    "lung-subsolid": Detector("lung", lung.subsolid, lung.MOST_SUBSOLID),
    "lung-large": Detector("lung", lung.large, lung.MOST_LARGE),
    "lymph-node": Detector("soft-tissue", blobs.nodes, blobs.MOST_NODES),
    "bone-lesion": Detector("spine", blobs.scleroses, blobs.MOST_SCLEROSES),
    "colon-polyp": Detector("colon", polyps.find, polyps.MOST),
}


def detect_candidates(scan: Scan, name: str, *, region: Region | None = None) -> Marks:
    """A detector's candidates, best first, each with an estimate of its diameter.

    `probability` ranks them between 0 and 1; it is not calibrated. A caller that passes the
    detector's search `region` answers for reporting its limits. Otherwise they are logged.
    """
    if name not in DETECTORS:
        raise InputError(f"{name}: no such detector. Choose from: {', '.join(DETECTORS)}.")
    detector = DETECTORS[name]
    if region is None:
        region = search_region(scan, detector.region)
        for limit in region.limits:
            log.warning("%s: %s", scan.id, limit)
    if not region.mask.any():
        return Marks.empty()
    found = detector.find(scan, region)
    return thinned(
        found.take(scan.contains(found.centres_mm)), limit=detector.most, within_radius=False
    )
