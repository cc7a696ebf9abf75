"""A binary DICOM SEG with one segment per flagged finding, on the source's own slices."""

import warnings
from itertools import product
from pathlib import Path

import highdicom as hd
import numpy as np
from numpy.typing import NDArray
from pydicom import uid
from pydicom.dataset import Dataset
from pydicom.sr.codedict import codes
from pydicom.valuerep import format_number_as_ds

from ctsieve.core.findings import Findings, Outline
from ctsieve.core.scan import Floats, transform
from ctsieve.io.dicom.header import text
from ctsieve.reports.dicom.series import (
    Series,
    derived_uid,
    frame_number,
    instance_uid,
    new_instance,
    save_in_study,
    tracking_uid,
)
from ctsieve.reports.dicom.terms import ABNORMAL_STRUCTURE, finding_kind, finding_site
from ctsieve.reports.flagged import PRODUCT, Flagged, Origin, flagged_findings
from ctsieve.version import __version__

SERIES_NUMBER = 9002
COLOURS = ((255, 200, 0), (0, 200, 255), (255, 90, 160), (90, 230, 110), (190, 140, 255))

Pixels = NDArray[np.intp]  # (N, 3): slice, row, column


def write_segmentation(path: Path, findings: Findings, series: Series, origin: Origin) -> None:
    flagged = flagged_findings(findings)
    pixels = [_pixels(finding, series) for finding in flagged]
    descriptions = [
        _segment(number, finding.label, origin, tracking_uid(series, finding, origin))
        for number, finding in enumerate(flagged, 1)
    ]
    # A SEG cannot be empty, so one without findings has one blank frame of one segment.
    descriptions = descriptions or [_segment(1, "No finding flagged", origin, None)]
    used = sorted({k for own in pixels for k in own[:, 0].tolist()}) or [len(series.frames) // 2]
    limited = ", limited scan" if findings.limits else ""
    with warnings.catch_warnings(action="ignore"):  # about the source's UIDs, which we must keep
        segmentation = hd.seg.Segmentation(
            [_slice(series, k) for k in used],
            _masks(pixels, used, series.shape),
            hd.seg.SegmentationTypeValues.BINARY,
            descriptions,
            content_label="FINDINGS",
            omit_empty_frames=bool(flagged),
            **new_instance(SERIES_NUMBER, f"{PRODUCT} outlines (research use{limited})"),
        )
        _refer_to_source(segmentation, series, used)
    save_in_study(segmentation, series, path)


def _segment(
    number: int, label: str, origin: Origin, tracking: str | None
) -> hd.seg.SegmentDescription:
    site = finding_site(origin)
    return hd.seg.SegmentDescription(
        number,
        label,
        ABNORMAL_STRUCTURE,
        finding_kind(origin),
        hd.seg.SegmentAlgorithmTypeValues.AUTOMATIC,
        hd.AlgorithmIdentificationSequence(
            PRODUCT,
            codes.DCM.ArtificialIntelligence,
            __version__,
            parameters={"model": origin.model_hash},
        ),
        tracking_uid=tracking,
        tracking_id=tracking and label,
        anatomic_regions=[site] if site else None,
        display_color=hd.color.CIELabColor.from_rgb(*COLOURS[(number - 1) % len(COLOURS)]),
    )


def _pixels(finding: Flagged, series: Series) -> Pixels:
    """The source pixels whose centres lie in the outline, or else the one at the finding."""
    inside = _inside(finding.outline, series) if finding.outline else np.empty((0, 3), np.intp)
    if len(inside):
        return inside
    nearest, pixel = series.locate(finding.centre_mm)
    return np.array([[nearest, *np.rint(pixel).clip(0, np.array(series.shape) - 1)]], np.intp)


def _inside(outline: Outline, series: Series) -> Pixels:
    box = np.array(outline.mask.shape)
    corners_mm = transform(outline.affine, list(product(*((-0.5, size - 0.5) for size in box))))
    to_box = np.linalg.inv(outline.affine).astype(np.float64)
    to_pixel = np.linalg.pinv(series.in_plane_mm)
    positions_mm = series.positions_mm
    heights, reach = positions_mm @ series.normal, corners_mm @ series.normal
    found = [np.empty((0, 3), np.intp)]
    for k in np.flatnonzero((heights >= reach.min()) & (heights <= reach.max())):
        span = (corners_mm - positions_mm[k]) @ to_pixel.T
        low = np.floor(span.min(axis=0)).clip(0, series.shape).astype(int)
        high = np.ceil(span.max(axis=0) + 1).clip(0, series.shape).astype(int)
        grid = np.mgrid[low[0] : high[0], low[1] : high[1]].reshape(2, -1).T
        points_mm = positions_mm[k] + grid @ series.in_plane_mm.T
        index = np.rint(transform(to_box, points_mm)).astype(int)
        is_in_box = ((index >= 0) & (index < box)).all(axis=1)
        hit = grid[is_in_box][outline.mask[tuple(index[is_in_box].T)]]
        found.append(np.column_stack([np.full(len(hit), k), hit]))
    return np.concatenate(found)


def _masks(pixels: list[Pixels], used: list[int], shape: tuple[int, int]) -> NDArray[np.uint8]:
    """Segment numbers by pixel or, only where outlines overlap, the far larger mask of each."""
    every = np.concatenate([np.empty((0, 3), np.intp), *pixels])
    overlap = len(np.unique(every, axis=0)) < len(every) or len(pixels) > 255
    masks = np.zeros((len(used), *shape, len(pixels) if overlap else 1), np.uint8)
    for n, own in enumerate(pixels):
        planes = np.searchsorted(used, own[:, 0])
        masks[planes, own[:, 1], own[:, 2], n * overlap] = 1 if overlap else n + 1
    return masks if overlap else masks[..., 0]


def _slice(series: Series, k: int) -> Dataset:
    """Slice k as a plain CT image under a provisional UID, whatever kind of file it lies in.

    highdicom rejects orientations that differ in their last digit, duplicate frames, per-frame
    geometry and series of several multi-frame files. The reader has already settled all of those.
    """

    def decimals(values: Floats) -> list[str]:
        return [format_number_as_ds(round(float(value), 9)) for value in values]

    spacing_mm = np.linalg.norm(series.in_plane_mm, axis=0)
    step_mm = float(series.stack.affine[:3, 0] @ series.normal)
    image = series.stand_in(uid.CTImageStorage, derived_uid("slice", k))
    image.ImagePositionPatient = decimals(series.positions_mm[k])
    image.ImageOrientationPatient = decimals((series.in_plane_mm / spacing_mm).T[::-1].ravel())
    image.PixelSpacing = decimals(spacing_mm)
    image.SliceThickness = image.SpacingBetweenSlices = format_number_as_ds(round(step_mm, 6))
    is_lossy = text(series.header.dataset, "LossyImageCompression") == "01"
    image.LossyImageCompression = "01" if is_lossy else "00"
    if is_lossy:
        for keyword in ("LossyImageCompressionRatio", "LossyImageCompressionMethod"):
            if series.header.words(keyword):
                setattr(image, keyword, series.header.dataset.get(keyword))
    return image


def _refer_to_source(segmentation: Dataset, series: Series, used: list[int]) -> None:
    """Put the real images and frames in the place of the provisional UIDs."""
    frames = {derived_uid("slice", k): series.frames[k] for k in used}
    references = list(segmentation.get("SourceImageSequence", []))
    for group in segmentation.PerFrameFunctionalGroupsSequence:
        references += group.DerivationImageSequence[0].SourceImageSequence
    for reference in references:
        if frame := frames.get(reference.ReferencedSOPInstanceUID):  # segments share references
            reference.ReferencedSOPClassUID = frame.header.sop_class
            reference.ReferencedSOPInstanceUID = instance_uid(frame)
            if number := frame_number(frame):
                reference.ReferencedFrameNumber = number
    instances = []
    for image in series.instances():
        instances.append(Dataset())
        instances[-1].ReferencedSOPClassUID = image.SOPClassUID
        instances[-1].ReferencedSOPInstanceUID = image.SOPInstanceUID
    segmentation.ReferencedSeriesSequence[0].ReferencedInstanceSequence = instances
    if not series.stack.is_regular:
        del segmentation.SharedFunctionalGroupsSequence[0].PixelMeasuresSequence[0][
            "SpacingBetweenSlices"
        ]
