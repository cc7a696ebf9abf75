"""The outline of a model without an outliner: densities, bounded by an envelope of rays."""

from __future__ import annotations

import numpy as np

from ctsieve.anatomy.region import Region
from ctsieve.core.findings import Outline
from ctsieve.core.scan import Floats, Scan
from ctsieve.geometry.masks import filled
from ctsieve.measure.axes import axial_axes_mm
from ctsieve.measure.density import consistent_type, nodule_type, solid_part
from ctsieve.measure.lesion import OutlinedLesion, ball_diameter_mm
from ctsieve.measure.outline import trace
from ctsieve.measure.search import find_envelope

LEAKED_FREE_SHARE = 0.4  # with fewer rays that end on an edge, most of the surface is a guess
LEAKED_NODE_FREE_SHARE = 0.8  # a node that lies against muscle has the same density


def classical_lesion(
    scan: Scan, centre_mm: Floats, hint_mm: float, region: str, lungs: Region | None
) -> OutlinedLesion | None:
    """The lesion at a point, or None if nothing stands out there."""
    envelope = find_envelope(scan, centre_mm, hint_mm, region, lungs)
    traced = trace(scan, envelope, lungs) if envelope else None
    if envelope is None or traced is None:
        return None
    tissue, hu = traced
    # A cavity or a bronchus that a slice shows enclosed is part of the lesion.
    outline = Outline(filled(tissue.mask), tissue.affine)
    volume_mm3 = float(outline.mask.sum() * abs(np.linalg.det(outline.affine[:3, :3])))
    kind = nodule_type(hu, tissue, ball_diameter_mm(volume_mm3)) if region == "lung" else ""
    core = Outline(solid_part(hu, tissue), tissue.affine)
    kind = consistent_type(
        kind,
        float(hu[tissue.mask].mean()),
        scan.spacing_mm.max(),
        has_solid_part=bool(core.mask.any()),
    )
    least_free = LEAKED_NODE_FREE_SHARE if region == "soft-tissue" else LEAKED_FREE_SHARE
    leaked = bool(envelope.free.mean() < least_free)
    return OutlinedLesion.of_voxels(outline, kind, axial_axes_mm(core), leaked=leaked)
