"""Draw a lesion in three planes, with its outline and a scale bar.

Figures, notebooks, the patient's page and DICOM captures all draw with this module.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum
from functools import cache

import numpy as np
from numpy.typing import ArrayLike, NDArray
from PIL import Image, ImageDraw, ImageFont
from scipy import ndimage

from ctsieve.core.findings import Outline
from ctsieve.core.scan import Mask, Scan
from ctsieve.geometry.resampling import regridded
from ctsieve.measure.surface import outline_shares

PIXELS, GAP_PIXELS = 176, 3
SMALLEST_FIELD_MM, FIELD_DIAMETERS = 44.0, 2.5
RING_SHARE = 0.2  # of the field: the radius of the ring that marks a place without an outline
BAR_SHARE, BARS_MM = 0.3, (1, 2, 5, 10, 20, 50, 100)
MARGIN_SHARE = 0.05
OUTLINE_COLOUR, RING_COLOUR = (255, 196, 0), (80, 200, 255)


class Plane(Enum):
    """The LPS directions of a picture's right and down, as radiologists see each plane."""

    AXIAL = ((1, 0, 0), (0, 1, 0))
    CORONAL = ((1, 0, 0), (0, 0, -1))
    SAGITTAL = ((0, 1, 0), (0, 0, -1))


class Window(Enum):
    """The HU that are drawn black and white."""

    LUNG = (-1350, 150)
    SOFT_TISSUE = (-160, 240)


@dataclass(frozen=True, eq=False)
class Section:
    """A square, `field_mm` wide. `inside` is the outline's pixels, or else those of a ring."""

    hu: NDArray[np.float32]
    inside: Mask
    colour: tuple[int, int, int]
    field_mm: float

    @property
    def bar_mm(self) -> int:
        """A round length for the scale bar."""
        return max((mm for mm in BARS_MM if mm <= BAR_SHARE * self.field_mm), default=BARS_MM[0])

    def grey(self, window: Window) -> NDArray[np.uint8]:
        low, high = window.value
        return ((self.hu - low) * (255 / (high - low))).clip(0, 255).round().astype(np.uint8)

    def image(self, window: Window = Window.LUNG) -> Image.Image:
        """In RGB. The line runs just outside the lesion, and so hides none of it."""
        pixels = len(self.hu)
        colours = np.repeat(self.grey(window)[..., None], 3, axis=-1)
        line = ndimage.binary_dilation(self.inside, iterations=1 + pixels // 400) & ~self.inside
        colours[line] = self.colour
        image = Image.fromarray(colours)
        pen, left = ImageDraw.Draw(image), round(MARGIN_SHARE * pixels)
        right, bottom = left + round(pixels * self.bar_mm / self.field_mm), pixels - left
        top = bottom - max(2, pixels // 100)
        pen.rectangle((left - 1, top - 1, right, bottom), fill="white", outline="black")
        font, text = _font(max(10, pixels // 22)), f"{self.bar_mm} mm"
        pen.text((left, top - 3), text, "white", font, "ls", stroke_width=1, stroke_fill="black")
        return image


def field_for(diameter_mm: float) -> float:
    """How wide a picture of a lesion should be. The diameter may be NaN."""
    return float(np.fmax(SMALLEST_FIELD_MM, FIELD_DIAMETERS * diameter_mm))


def cut_section(
    scan: Scan,
    centre_mm: ArrayLike,
    outline: Outline | None,
    plane: Plane,
    *,
    field_mm: float,
    pixels: int = PIXELS,
) -> Section:
    """The plane through an LPS point. It follows the patient's axes, whatever the scan's are."""
    right, down = np.array(plane.value) * field_mm / pixels
    grid = np.eye(4)
    grid[:3, :3] = np.c_[np.cross(right, down), down, right]
    grid[:3, 3] = np.asarray(centre_mm, float) - (right + down) * (pixels - 1) / 2
    shape = (1, pixels, pixels)
    hu = regridded(scan.hu, scan.affine, grid, shape)[0]
    if outline is None:
        radii = np.hypot(*(np.indices(hu.shape) - (pixels - 1) / 2))
        return Section(hu, radii < RING_SHARE * pixels, RING_COLOUR, field_mm)
    return Section(hu, outline_shares(outline, grid, shape)[0] >= 0.5, OUTLINE_COLOUR, field_mm)


def draw_lesion(
    scan: Scan,
    centre_mm: ArrayLike,
    outline: Outline | None,
    *,
    field_mm: float,
    planes: Sequence[Plane] = tuple(Plane),
    windows: Sequence[Window] = (Window.LUNG,),
    pixels: int = PIXELS,
) -> Image.Image:
    """One RGB picture, with a column for each plane and a row for each window."""
    step = pixels + GAP_PIXELS
    size = (step * len(planes) - GAP_PIXELS, step * len(windows) - GAP_PIXELS)
    sheet = Image.new("RGB", size, "white")
    for column, plane in enumerate(planes):
        section = cut_section(scan, centre_mm, outline, plane, field_mm=field_mm, pixels=pixels)
        for row, window in enumerate(windows):
            sheet.paste(section.image(window), (step * column, step * row))
    return sheet


@cache
def _font(size: int) -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    return ImageFont.load_default(size)
