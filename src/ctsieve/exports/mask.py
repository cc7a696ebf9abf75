"""A label volume on the grid of a scan's own file, in which each finding has its number."""

from __future__ import annotations

import zlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import nibabel
import nrrd
import numpy as np
from numpy.typing import NDArray

from ctsieve.core.dataset import ScanSource
from ctsieve.core.findings import Findings
from ctsieve.core.scan import Floats, transform
from ctsieve.exports.flagged import PRODUCT, flagged_findings
from ctsieve.exports.planes import SlicePlanes
from ctsieve.io.dicom.read import image_header, series_stack
from ctsieve.io.scans import open_files, volume_id
from ctsieve.io.volumes.layout import RAS_TO_LPS
from ctsieve.io.volumes.read import volume_layout

SQUARE_COSINE = 1e-4  # ITK refuses a NIfTI file whose axes are further from square

Labels = NDArray[np.unsignedinteger[Any]]


@dataclass(frozen=True, eq=False)
class MaskGrid:
    """`sizes` is (i, j, k), fastest first, and `affine` takes those indices to LPS mm."""

    sizes: tuple[int, int, int]
    affine: Floats

    @property
    def is_sheared(self) -> bool:
        axes = self.affine[:3, :3] / np.linalg.norm(self.affine[:3, :3], axis=0)
        return bool(np.abs(axes.T @ axes - np.eye(3)).max() > SQUARE_COSINE)


def read_grid(source: ScanSource) -> MaskGrid:
    """From headers alone. DICOM gives (column, row, slice), with uneven slices made regular."""
    with open_files(source) as files:
        if volume_id(files[0].name):
            layout = volume_layout(files[0])
            return MaskGrid(layout.sizes, layout.affine)
        # Any gap has already been allowed, or there would be no findings.
        stack = series_stack(source.path, list(map(image_header, files)), allow_gaps=True)
    header = stack.slices[0][0].header
    columns, rows = header.unsigned("Columns") or 0, header.unsigned("Rows") or 0
    return MaskGrid((columns, rows, round(stack.places[-1]) + 1), stack.affine[:, [2, 1, 0, 3]])


def label_volume(findings: Findings, grid: MaskGrid) -> Labels:
    """Indexed by (i, j, k). Where two findings overlap the smaller wins, so that it is not lost."""
    columns, rows, slices = grid.sizes
    firsts_mm = transform(grid.affine, np.outer(np.arange(slices), (0, 0, 1)))
    planes = SlicePlanes(firsts_mm, grid.affine[:3, [1, 0]], (rows, columns))
    pixels = {finding.number: planes.covered(finding) for finding in flagged_findings(findings)}
    labels = np.zeros((slices, rows, columns), np.min_scalar_type(max(pixels, default=0)))
    for number in sorted(pixels, key=lambda n: (len(pixels[n]), n), reverse=True):
        labels[tuple(pixels[number].T)] = number
    return labels.T


def write_mask(path: Path, labels: Labels, grid: MaskGrid, *, is_limited: bool) -> None:
    """As NRRD if the name asks for it, and else as NIfTI."""
    note = _signature(labels) + (", limited scan" if is_limited else "")
    if path.suffix == ".nrrd":
        header = {
            "content": note,
            "space": "left-posterior-superior",
            "space directions": grid.affine[:3, :3].T,
            "space origin": grid.affine[:3, 3],
        }
        nrrd.write(str(path), labels, header, compression_level=1)
        return
    affine = RAS_TO_LPS @ grid.affine
    image = nibabel.Nifti1Image(labels, affine)
    image.set_sform(affine, "scanner")
    # A qform cannot shear, and a reader that fell back on one would be millimetres out.
    image.set_qform(affine, "unknown" if grid.is_sheared else "scanner")
    image.header.set_xyzt_units("mm")
    image.header.set_intent("label")
    image.header["descrip"] = note
    nibabel.save(image, path)


def is_our_mask(path: Path) -> bool:
    """Editors keep a header's text, so only the voxels can tell that nobody has corrected them."""
    try:
        if path.suffix == ".nrrd":
            labels, header = nrrd.read(str(path))
            note = header["content"]
        else:
            image = nibabel.Nifti1Image.from_filename(path)
            labels, note = image.dataobj, image.header["descrip"].item().decode()
        return bool(note.startswith(PRODUCT) and note.startswith(_signature(np.asarray(labels))))
    except Exception:  # the two libraries' errors share no narrower base
        return False


def _signature(labels: Labels) -> str:
    return f"{PRODUCT} findings {zlib.crc32(np.ascontiguousarray(labels.T).data):08x}"
