"""Each nodule in each exam: an axial and a coronal section, at one scale for all its exams."""

from __future__ import annotations

from base64 import b64encode
from collections.abc import Sequence
from dataclasses import dataclass
from io import BytesIO

import numpy as np
from PIL import Image
from scipy import ndimage

from ctsieve.core.scan import Scan
from ctsieve.patients.following import Course, Sighting
from ctsieve.patients.visits import Visit

PIXELS = 176
SMALLEST_FIELD_MM, FIELD_RADII = 44.0, 5.0
WINDOW_HU = (-1350, 150)  # the lung window
OUTLINE, PLACE = (255, 196, 0), (80, 200, 255)
# The LPS directions of a picture's right and down, as radiologists see the two planes.
PLANES = (((1, 0, 0), (0, 1, 0)), ((1, 0, 0), (0, 0, -1)))


@dataclass(frozen=True)
class NodulePicture:
    """The two sections side by side, as a JPEG in base 64. Each is `field_mm` wide."""

    jpeg: str
    field_mm: float


def nodule_pictures(
    course: Course, visits: Sequence[Visit]
) -> dict[tuple[str, int], NodulePicture]:
    """By nodule id and exam. The last exams come first, since their scans are still in memory."""
    pictures = {}
    for index in reversed(range(len(visits))):
        for nodule in course.nodules:
            radius_mm = max(sighting.lesion.radius_mm for sighting in nodule.sightings)
            field_mm = max(SMALLEST_FIELD_MM, FIELD_RADII * radius_mm)
            for sighting in filter(None, (nodule.before, *nodule.sightings)):
                if sighting.visit == index and (scan := visits[index].read()) is not None:
                    pictures[nodule.id, index] = _picture(scan, sighting, field_mm)
    return pictures


def _picture(scan: Scan, sighting: Sighting, field_mm: float) -> NodulePicture:
    lesion, sections = sighting.lesion, []
    down, right = (np.indices((PIXELS, PIXELS)) + 0.5) / PIXELS - 0.5
    for to_right, to_down in PLANES:
        offsets = right[..., None] * to_right + down[..., None] * to_down
        points_mm = lesion.centre_mm + field_mm * offsets
        grey = np.interp(scan.sample(points_mm), WINDOW_HU, (0, 255))
        colours = np.repeat(grey.astype(np.uint8)[..., None], 3, axis=-1)
        if lesion.size.outline:
            inside = lesion.size.outline.contains(points_mm)
            colours[ndimage.binary_dilation(inside) & ~inside] = OUTLINE
        else:
            colours[np.abs(np.hypot(right, down) - 0.2) < 0.7 / PIXELS] = PLACE
        sections += [colours, np.full((PIXELS, 3, 3), 255, np.uint8)]
    file = BytesIO()
    Image.fromarray(np.hstack(sections[:-1])).save(file, "JPEG", quality=88, subsampling=0)
    return NodulePicture(b64encode(file.getvalue()).decode("ascii"), field_mm)
