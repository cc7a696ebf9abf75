"""A label volume on the grid of a scan's own file, in which each finding has its number."""

from __future__ import annotations

from dataclasses import dataclass

import nibabel
import numpy as np

from ctsieve.core.dataset import ScanSource
from ctsieve.core.findings import Findings
from ctsieve.core.scan import Floats, Scan, transform
from ctsieve.exports.flagged import flagged_findings
from ctsieve.exports.job import ScanExport, Written, refuse_to_replace
from ctsieve.exports.planes import SlicePlanes
from ctsieve.exports.tables import ROW_COLUMNS, finding_row
from ctsieve.exports.volumes import Voxels, is_our_volume, is_sheared, write_volume
from ctsieve.io.dicom.read import image_header, series_stack
from ctsieve.io.scans import open_files, volume_id
from ctsieve.io.volumes.read import volume_layout

LABELS = "labels.csv"
TABLES = {LABELS: ("image", "mask", "label", *ROW_COLUMNS)}


@dataclass(frozen=True, eq=False)
class MaskGrid:
    """`sizes` is (i, j, k), fastest first, and `affine` takes those indices to LPS mm."""

    sizes: tuple[int, int, int]
    affine: Floats


def export_scan(job: ScanExport) -> Written:
    """ITK cannot read a sheared NIfTI file, and nibabel no NRRD, so a tilted scan gets both.

    The table then names the NRRD files, since the tools of radiomics are built on ITK.
    """
    grid, findings = read_grid(job.source()), job.findings
    suffixes = (".nii.gz", ".nrrd") if is_sheared(grid.affine) else (".nii.gz",)
    masks = [job.path(f".mask{suffix}") for suffix in suffixes]
    images = [job.path(f".ct{suffix}") for suffix in suffixes if job.options.with_ct]
    for path in masks + images:
        refuse_to_replace(path, is_our_volume)
    volumes = dict.fromkeys(masks, label_volume(findings, grid))
    if images:
        volumes |= dict.fromkeys(images, ct_volume(job.read_scan(), grid))
    for path, voxels in volumes.items():
        write_volume(path, voxels, grid.affine, is_limited=bool(findings.limits))
    files = {"image": images[-1].name if images else "", "mask": masks[-1].name}
    rows = [
        finding_row(findings, finding.row) | files | {"label": finding.number}
        for finding in flagged_findings(findings)
    ]
    return Written(list(volumes), {LABELS: rows}, copy=masks[1] if len(masks) > 1 else None)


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


def label_volume(findings: Findings, grid: MaskGrid) -> Voxels:
    """Indexed by (i, j, k). Where two findings overlap the smaller wins, so that it is not lost."""
    columns, rows, slices = grid.sizes
    firsts_mm = transform(grid.affine, np.outer(np.arange(slices), (0, 0, 1)))
    planes = SlicePlanes(firsts_mm, grid.affine[:3, [1, 0]], (rows, columns))
    pixels = {finding.number: planes.covered(finding) for finding in flagged_findings(findings)}
    labels = np.zeros((slices, rows, columns), np.min_scalar_type(max(pixels, default=0)))
    for number in sorted(pixels, key=lambda n: (len(pixels[n]), n), reverse=True):
        labels[tuple(pixels[number].T)] = number
    return labels.T


def ct_volume(scan: Scan, grid: MaskGrid) -> Voxels:
    """Indexed by (i, j, k). The grid has the scan's own voxels, at most turned or flipped."""
    change = np.linalg.inv(scan.affine) @ grid.affine
    return nibabel.apply_orientation(scan.hu, nibabel.io_orientation(np.linalg.inv(change)))
