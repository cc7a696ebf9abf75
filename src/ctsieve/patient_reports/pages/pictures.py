"""Each nodule in each exam, at one scale and in the same windows for all its exams."""

from __future__ import annotations

from base64 import b64encode
from collections.abc import Sequence
from dataclasses import dataclass
from io import BytesIO

from ctsieve.exports.drawing import Window, draw_lesion, field_for
from ctsieve.patients.following import Course, Nodule
from ctsieve.patients.visits import Visit

PIXELS = 160
DENSE_TYPES = ("part-solid", "calcified", "metal")
CALCIUM_SOUGHT_FROM_MM = 8.0  # in a solid nodule, whose category calcium or fat would then change


@dataclass(frozen=True)
class NodulePicture:
    """Three sections side by side, as a JPEG in base 64. Each is `field_mm` wide."""

    jpeg: str
    field_mm: float
    has_soft_tissue: bool


def nodule_pictures(
    course: Course, visits: Sequence[Visit]
) -> dict[tuple[str, int], NodulePicture]:
    """By nodule id and exam. The last exams come first, since their scans are still in memory."""
    pictures = {}
    for index in reversed(range(len(visits))):
        for nodule in course.nodules:
            field_mm = field_for(2 * max(each.lesion.radius_mm for each in nodule.sightings))
            windows = (Window.LUNG, *[Window.SOFT_TISSUE] * _needs_soft_tissue(nodule))
            for sighting in filter(None, (nodule.before, *nodule.sightings)):
                if sighting.visit == index and (scan := visits[index].read()) is not None:
                    place = scan, sighting.lesion.centre_mm, sighting.lesion.size.outline
                    image = draw_lesion(*place, field_mm=field_mm, windows=windows, pixels=PIXELS)
                    image.save(file := BytesIO(), "JPEG", quality=88, subsampling=0)
                    jpeg = b64encode(file.getvalue()).decode("ascii")
                    pictures[nodule.id, index] = NodulePicture(jpeg, field_mm, len(windows) > 1)
    return pictures


def _needs_soft_tissue(nodule: Nodule) -> bool:
    """Where calcium or a solid part matters."""
    return any(
        sighting.change.denser
        or (size := sighting.lesion.size).type in DENSE_TYPES
        or (size.type == "solid" and size.mean_axis_mm >= CALCIUM_SOUGHT_FROM_MM)
        for sighting in nodule.sightings
    )
