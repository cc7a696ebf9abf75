"""One finding together with its scan, for notebooks and for a pipeline of one's own."""

from __future__ import annotations

import math
from dataclasses import dataclass
from io import BytesIO
from typing import Any

import numpy as np
from PIL import Image

from ctsieve.core.findings import Findings, Outline
from ctsieve.core.scan import Floats, Mask, Scan
from ctsieve.exports.drawing import Window, draw_lesion, field_for
from ctsieve.exports.job import CROP_MM, CROP_SPACING_MM, Row, check_crop
from ctsieve.exports.tables import finding_row
from ctsieve.geometry.resampling import regridded
from ctsieve.io.scans import as_scan
from ctsieve.measure.surface import outline_shares

NOTEBOOK_PIXELS = 240


@dataclass(frozen=True, eq=False, repr=False)
class Finding:
    """Row `row` of a scan's `findings`. A notebook shows it as a picture in three planes."""

    scan: Scan
    findings: Findings
    row: int

    @staticmethod
    def flagged_in(scan: Any, findings: Findings) -> list[Finding]:
        """One for each flagged row of what a model found in a scan."""
        scan = as_scan(scan)
        return [Finding(scan, findings, row) for row in np.flatnonzero(findings.flagged).tolist()]

    @property
    def centre_mm(self) -> Floats:
        return self.findings.centres_mm[self.row]

    @property
    def diameter_mm(self) -> float:
        return float(self.findings.diameters_mm[self.row])

    @property
    def outline(self) -> Outline | None:
        return self.findings.outlines.get(self.row)

    @property
    def values(self) -> dict[str, Any]:
        """Its row of findings.csv by column, with its number, any verdict and its scan's status."""
        return finding_row(self.findings, self.row)

    def crop(self, size_mm: float = CROP_MM, spacing_mm: float = CROP_SPACING_MM) -> Scan:
        """A cube about it, in HU and in the scan's coordinates. Beyond the scan is air.

        The axes of its `hu` run towards the head, the back and the patient's left.
        """
        affine, shape = crop_grid(self.centre_mm, size_mm, spacing_mm)
        hu = regridded(self.scan.hu, self.scan.affine, affine, shape, dtype=np.int16)
        return Scan.from_array(hu, affine, id=self.scan.id)

    def mask(self, size_mm: float = CROP_MM, spacing_mm: float = CROP_SPACING_MM) -> Mask:
        """Its voxels in `crop` of the same size and spacing. Without an outline, it has one."""
        affine, shape = crop_grid(self.centre_mm, size_mm, spacing_mm)
        shares = outline_shares(self.outline, affine, shape) if self.outline else np.zeros(shape)
        if not shares.any():
            shares[tuple(size // 2 for size in shape)] = 1
        # Cutting at one half would shrink a small nodule, so as many count as make up its volume.
        ranked = np.sort(shares[shares > 0])
        return np.asarray(shares >= ranked[-max(1, round(float(ranked.sum())))])

    def picture(self, *windows: Window) -> Image.Image:
        """Three planes with the outline and a scale bar, in a row for each window."""
        return draw_lesion(
            self.scan,
            self.centre_mm,
            self.outline,
            field_mm=field_for(self.diameter_mm),
            windows=windows or (Window.LUNG,),
            pixels=NOTEBOOK_PIXELS,
        )

    def __repr__(self) -> str:
        return f"<Finding {self.row + 1} of {self.scan.id}: {caption_of(self.values)}>"

    def _repr_png_(self) -> bytes:
        file = BytesIO()
        self.picture().save(file, "PNG")
        return file.getvalue()


def caption_of(cells: Row) -> str:
    """A lesion's size, type and place, as far as its row of a table knows them."""
    long_mm, short_mm, diameter_mm = (
        float(cells[f"{name}_mm"] or math.nan) for name in ("long_axis", "short_axis", "diameter")
    )
    size = "" if math.isnan(diameter_mm) else f"{diameter_mm:.1f} mm"
    size = size if math.isnan(long_mm + short_mm) else f"{long_mm:.1f} x {short_mm:.1f} mm"
    parts = size, cells.get("type"), cells.get("lobe") or cells.get("side")
    return ", ".join(map(str, filter(None, parts)))


def crop_grid(
    centre_mm: Floats, size_mm: float, spacing_mm: float
) -> tuple[Floats, tuple[int, int, int]]:
    """The affine and the shape of a cube about an LPS point."""
    check_crop(size_mm, spacing_mm)
    count, affine = round(size_mm / spacing_mm), np.eye(4)
    affine[:3, :3] = spacing_mm * np.eye(3)[::-1]
    affine[:3, 3] = centre_mm - spacing_mm * (count - 1) / 2
    return affine, (count, count, count)
