"""What kind of scan a model knows, and how a given scan departs from that."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np

from ctsieve.anatomy.region import Region
from ctsieve.core.limits import Limit, LimitKind
from ctsieve.core.scan import Scan, transform
from ctsieve.recipe.fields import Fields

SPACING_SLACK = 1.15
NOISE_SLACK = 1.5
FINE_MM = 1.25  # tier one sees no finer pixels than this anyway
QUIET_HU = 30.0  # noise below this is never a reason for doubt
NOISE_SAMPLES = 4000


class Acquisition(Fields):
    """How coarse and how noisy a scan is; in a card, the most that training saw of each."""

    slice_spacing_mm: float
    pixel_spacing_mm: float
    noise_hu: float


def acquisition_of(scan: Scan, region: Region | None) -> Acquisition:
    """Noise is read from the differences between neighbouring pixels inside the region."""
    fine, middle, coarse = np.sort(scan.spacing_mm)
    noise_hu = 0.0
    if region is not None and region.mask.any() and scan.hu.shape[2] > 1:
        inside = np.flatnonzero(region.mask)
        inside = inside[:: max(1, len(inside) // NOISE_SAMPLES)]
        points = transform(region.affine, np.transpose(np.unravel_index(inside, region.mask.shape)))
        last = np.array(scan.hu.shape) - (1, 1, 2)
        k, j, i = np.rint(scan.to_index(points)).clip(0, last).astype(int).T
        steps = scan.hu[k, j, i].astype(float) - scan.hu[k, j, i + 1]
        noise_hu = float(np.median(np.abs(steps)) / 0.6745 / np.sqrt(2))
    return Acquisition(
        slice_spacing_mm=round(coarse, 3),
        pixel_spacing_mm=round((fine + middle) / 2, 3),
        noise_hu=round(noise_hu, 1),
    )


def worst(acquisitions: Iterable[Acquisition]) -> Acquisition:
    seen = [acquisition.model_dump() for acquisition in acquisitions]
    return Acquisition(**{key: max(each[key] for each in seen) for key in seen[0]})


def departures(scan: Acquisition, known: Acquisition) -> tuple[Limit, ...]:
    """Sentences on where a scan is worse than all that the model was trained on."""
    found = []
    if scan.slice_spacing_mm > SPACING_SLACK * known.slice_spacing_mm:
        found.append(
            LimitKind.OUT_OF_DOMAIN.saying(
                f"The slices are {scan.slice_spacing_mm:g} mm apart; "
                f"the model was trained for up to {known.slice_spacing_mm:.2g} mm."
            )
        )
    if scan.pixel_spacing_mm > max(FINE_MM, SPACING_SLACK * known.pixel_spacing_mm):
        found.append(
            LimitKind.OUT_OF_DOMAIN.saying(
                f"The pixels are {scan.pixel_spacing_mm:.2g} mm wide; "
                f"the model was trained for up to {known.pixel_spacing_mm:.2g} mm."
            )
        )
    if known.noise_hu and scan.noise_hu > max(QUIET_HU, NOISE_SLACK * known.noise_hu):
        found.append(
            LimitKind.OUT_OF_DOMAIN.saying(
                f"The noise is about {scan.noise_hu:.0f} HU; "
                f"the model was trained for up to {known.noise_hu:.0f} HU."
            )
        )
    return tuple(found)
