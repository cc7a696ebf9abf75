"""Lungs that are the wrong way round."""

from ctsieve.anatomy.header_checks.sections import Sections
from ctsieve.anatomy.lung import lung_region
from ctsieve.anatomy.region import REGION_SPACING_MM, Region
from ctsieve.core.limits import Limit, LimitKind
from ctsieve.core.scan import Scan
from ctsieve.geometry.resampling import resampled

SENTENCES = (
    "The lungs are upside down, so the header may be wrong, and with it the positions and lobes of "
    "the findings. That happens when slices are stacked in the wrong order.",
    "The lungs are back to front, so the header may be wrong, and with it the positions and lobes "
    "of the findings. That happens when rows are reversed, or LPS and RAS are mixed up.",
    "The heart lies on the right, so the header may be wrong, and with it the sides and lobes of "
    "the findings. That happens when columns are reversed, or rarely because of situs inversus.",
)


def mirror_conflicts(scan: Scan, sections: Sections, lungs: Region | None) -> tuple[Limit, ...]:
    """One for each mirrored axis. Without `lungs` they are sought, if this may be a chest."""
    if lungs is None and sections.may_be_chest:
        lungs = lung_region(resampled(scan, REGION_SPACING_MM))
    mirrored = lungs.missing.shape.mirrored if lungs and lungs.missing else ()
    return tuple(LimitKind.HEADER.saying(SENTENCES[axis]) for axis in mirrored)
