"""Whether a scan that can be read is what its header says.

`values` and `geometry` each judge the `sections` of a scan, and `mirroring` the shape of its lungs.
They say nothing where they cannot tell, as in a crop, a limb or a drawing without noise.
"""

import logging

import numpy as np

from ctsieve.anatomy.header_checks.geometry import geometry_conflicts
from ctsieve.anatomy.header_checks.mirroring import mirror_conflicts
from ctsieve.anatomy.header_checks.sections import Sections
from ctsieve.anatomy.header_checks.values import is_measured, value_conflicts
from ctsieve.anatomy.region import Region
from ctsieve.core.limits import Limit
from ctsieve.core.scan import Scan

log = logging.getLogger(__name__)

OVERRULE = "If the scan is sound, pass --trust-header (in Python, trust_header=True)."
FEWEST_SLICES, FEWEST_ACROSS = 8, 64
# A scan that is smaller than both of these is a crop. Either measure alone may be the wrong one.
WHOLE_FROM_MM, WHOLE_FROM_VOXELS = 150.0, 160


def header_conflicts(scan: Scan, lungs: Region | None = None) -> tuple[Limit, ...]:
    """Sentences on where the voxels contradict the header, or are no plain CT slices.

    Pass `lungs`, the scan's lung region, if you have it.
    """
    shape = np.array(scan.hu.shape)
    is_large = (shape >= WHOLE_FROM_VOXELS) | (shape * scan.spacing_mm >= WHOLE_FROM_MM)
    is_whole = (is_large & (shape >= FEWEST_ACROSS)).sum() >= 2 and shape.min() >= FEWEST_SLICES
    if scan.trust_header or not is_whole:
        return ()
    sections = Sections.of(scan)
    if not is_measured(sections.hu):
        return ()
    # The lungs' shape means nothing once the axes or the spacing are in doubt.
    geometry = tuple(geometry_conflicts(scan, sections)) or mirror_conflicts(scan, sections, lungs)
    return (*value_conflicts(scan, sections.hu), *geometry)


def scan_limits(scan: Scan, lungs: Region | None = None) -> tuple[Limit, ...]:
    """All that makes a scan `limited` whatever is sought in it. Conflicts are also logged."""
    conflicts = header_conflicts(scan, lungs)
    if conflicts:
        log.warning("warning: %s: %s %s", scan.id, " ".join(conflicts), OVERRULE)
    return tuple(dict.fromkeys((*conflicts, *scan.caveats)))
