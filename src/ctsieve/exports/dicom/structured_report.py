"""A DICOM SR: a TID 1500 measurement report with one planar ROI group (TID 1410) per finding.

The regions are those that both 3D Slicer's QuantitativeReporting and OHIF show in the right place.
Slicer loads boxes, lines and 3D points. It places a box as if the image were a single axial frame
with square pixels, so only such a series gets boxes, and any other gets 3D points. Some releases of
OHIF take every region of a Comprehensive 3D SR for a 3D one, so boxes go into a Comprehensive SR.
OHIF also fails on a report without an image library.
"""

import warnings
from collections.abc import Mapping
from pathlib import Path

import numpy as np
from pydicom import uid
from pydicom.dataset import Dataset
from pydicom.sr.codedict import codes
from pydicom.sr.coding import Code

from ctsieve.core.findings import Findings
from ctsieve.exports.dicom import terms
from ctsieve.exports.dicom.instance import save_in_study
from ctsieve.exports.dicom.items import (
    CONTAINS,
    CONTEXT,
    MODIFIER,
    concept,
    container,
    content,
    derived_uid,
    item,
    number,
    words,
)
from ctsieve.exports.dicom.series import SourceSeries, is_multi_frame
from ctsieve.exports.flagged import (
    PRODUCT,
    Category,
    FlaggedFinding,
    Origin,
    Tracking,
    flagged_findings,
)
from ctsieve.io.scans import ScanError
from ctsieve.version import __version__

SERIES_NUMBER = 9001
UNMEASURED_DIAMETER_MM = 10.0
AXIAL_PIXELS = 0.1  # how far a corner of an image that counts as axial may lie from its place
NOTICE = "Made by research software, which is not a medical device."
UNREVIEWED, REVIEWED = "Not reviewed by a reader.", "A reader's verdicts have been applied."

ENGLISH = Code("en-US", "RFC5646", "English (United States)")
SOURCE = Code("260753009", "SCT", "Source")
BOUNDED_BY = Code("75958009", "SCT", "Bounded by")
QUALITATIVE_EVALUATIONS = Code("C0034375", "UMLS", "Qualitative Evaluations")
PERCENT = Code("%", "UCUM", "Percent")


def write_report(
    path: Path,
    findings: Findings,
    series: SourceSeries,
    origin: Origin,
    *,
    tracking: Mapping[int, Tracking] | None = None,
    categories: Mapping[int, Category] | None = None,
    exam_category: Category | None = None,
) -> None:
    """`tracking` and `categories` go by row of `findings`, and need not have every row."""
    tracking, categories = tracking or {}, categories or {}
    with warnings.catch_warnings(action="ignore"):  # about the source's values, which we must keep
        _refuse_private_images(series)
        groups = [
            _group(finding, series, origin, tracking.get(finding.row), categories.get(finding.row))
            for finding in flagged_findings(findings)
        ]
        remarks = [
            *([] if groups else ["No finding was flagged."]),
            *findings.limits,
            f"{NOTICE} {REVIEWED if origin.is_reviewed else UNREVIEWED}",
        ]
        evaluations = [*_category(exam_category), *map(_comment, remarks)]
        document = container(
            codes.DCM.ImagingMeasurementReport,
            [
                *_heading(series),
                container(codes.DCM.ImagingMeasurements, [*_algorithm(origin), *groups]),
                container(QUALITATIVE_EVALUATIONS, evaluations),
            ],
            relation="",
            template="1500",
        )
        document.update(_document(series, origin))
        save_in_study(document, series.header, origin.model, path)


def _refuse_private_images(series: SourceSeries) -> None:
    """DCMTK stops reading at a reference to one, and so would show a report without findings."""
    for header in (frame.header for frame in series.frames):
        if "Image Storage" not in uid.UID(header.sop_class).name:
            raise ScanError(
                header.file,
                f"its SOP class ({header.sop_class}) is not one of DICOM's images, and viewers "
                "cannot read an SR that refers to it. Export with --to dicom-seg, slicer or mask, "
                "or have the series sent again as CT Image Storage.",
            )


def _document(series: SourceSeries, origin: Origin) -> Dataset:
    images = item(SeriesInstanceUID=series.header.series_uid)
    images.ReferencedSOPSequence = series.instances()
    study = item(StudyInstanceUID=series.header.study_uid, ReferencedSeriesSequence=[images])
    is_3d = not _is_plain_axial(series)
    reviewed = ", reviewed" if origin.is_reviewed else ""
    return item(
        SOPClassUID=uid.Comprehensive3DSRStorage if is_3d else uid.ComprehensiveSRStorage,
        Modality="SR",
        SeriesNumber=SERIES_NUMBER,
        SeriesDescription=f"{PRODUCT} findings (research use{reviewed})",
        CompletionFlag="COMPLETE",
        VerificationFlag="UNVERIFIED",
        PreliminaryFlag="PRELIMINARY",
        ReferencedPerformedProcedureStepSequence=[],
        PerformedProcedureCodeSequence=[],
        CurrentRequestedProcedureEvidenceSequence=[study],
    )


def _heading(series: SourceSeries) -> list[Dataset]:
    images = [
        content("IMAGE", SOURCE, CONTAINS, ReferencedSOPSequence=[image])
        for image in series.instances()
    ]
    return [
        concept(codes.DCM.LanguageOfContentItemAndDescendants, ENGLISH, MODIFIER),
        concept(codes.DCM.ObserverType, codes.DCM.Device, CONTEXT),
        content("UIDREF", codes.DCM.DeviceObserverUID, CONTEXT, UID=derived_uid("device")),
        words(codes.DCM.DeviceObserverName, PRODUCT, CONTEXT),
        concept(codes.DCM.ProcedureReported, codes.LN.CTUnspecifiedBodyRegion, MODIFIER),
        container(codes.DCM.ImageLibrary, [container(codes.DCM.ImageLibraryGroup, images)]),
    ]


def _algorithm(origin: Origin) -> list[Dataset]:
    return [
        words(codes.DCM.AlgorithmName, PRODUCT, MODIFIER),
        words(codes.DCM.AlgorithmVersion, __version__, MODIFIER),
        words(codes.DCM.AlgorithmParameters, f"model {origin.model.hash}", MODIFIER),
        words(codes.DCM.AlgorithmParameters, f"model name {origin.model}", MODIFIER),
    ]


def _group(
    finding: FlaggedFinding,
    series: SourceSeries,
    origin: Origin,
    tracking: Tracking | None,
    category: Category | None,
) -> Dataset:
    tracking = tracking or series.tracking(finding, origin)
    site, side = terms.finding_site(finding, origin)
    laterality = [concept(codes.SCT.Laterality, side, MODIFIER)] if side else []
    density = terms.finding_density(finding, origin)
    # A box lies on a slice, so it can be up to half a slice from the centre.
    centre = ", ".join(f"{value:.2f}" for value in finding.centre_mm)
    notes = f"Centre at LPS ({centre}) mm", finding.density, finding.size_note, finding.review
    rows = [
        words(codes.DCM.TrackingIdentifier, tracking.identifier, CONTEXT),
        content("UIDREF", codes.DCM.TrackingUniqueIdentifier, CONTEXT, UID=tracking.uid),
        concept(codes.DCM.Finding, terms.finding_kind(origin)),
        *(_box(finding, series) if _is_plain_axial(series) else _point(finding, series)),
        concept(codes.SCT.FindingSite, site, MODIFIER, *laterality),
        *_measurements(finding),
        *_algorithm(origin),
        *([concept(terms.DENSITY, density)] if density else []),
        *_category(category),
        _comment("; ".join(filter(None, notes))),
    ]
    return container(codes.DCM.MeasurementGroup, rows, template="1410")


def _measurements(finding: FlaggedFinding) -> list[Dataset]:
    mean = concept(codes.DCM.Derivation, codes.SCT.Mean, MODIFIER)
    known = set(finding.measures)
    if finding.density not in ("part-solid", ""):  # the solid part is then all of it, or none
        known.discard("solid_mm")
    sizes = [
        number(name, finding.measures[column], unit, *([mean] if column == "mean_hu" else []))
        for column, (name, unit) in terms.MEASURES.items()
        if column in known
    ]
    if finding.is_added:
        return sizes
    return [number(codes.DCM.CertaintyOfFinding, 100 * finding.probability, PERCENT), *sizes]


def _category(category: Category | None) -> list[Dataset]:
    if category is None:
        return []
    code, rule = terms.lung_rads(category), f" ({category.rule})" if category.rule else ""
    return [
        *([concept(terms.LUNG_RADS, code)] if code else []),
        words(codes.DCM.AssessmentCategory, f"{category.guideline}: {category.value}{rule}"),
    ]


def _is_plain_axial(series: SourceSeries) -> bool:
    planes = series.planes
    axial = np.array([[0, 1], [1, 0], [0, 0]])
    error = np.abs(planes.in_plane_mm / np.linalg.norm(planes.in_plane_mm[:, 0]) - axial).max()
    return not is_multi_frame(series.header) and error * max(planes.shape) <= AXIAL_PIXELS


def _box(finding: FlaggedFinding, series: SourceSeries) -> list[Dataset]:
    """On the nearest slice, around the centre, and large enough for all of the outline."""
    planes = series.planes
    k = planes.nearest(finding.centre_mm)
    centre = planes.to_pixel(finding.centre_mm - planes.positions_mm[k])
    if finding.outline:
        reach = np.abs(planes.covered(finding)[:, 1:] - centre).max(axis=0) + 0.5
    else:
        diameter_mm = finding.measures.get("diameter_mm", UNMEASURED_DIAMETER_MM)
        reach = diameter_mm / 2 / np.linalg.norm(planes.in_plane_mm, axis=0)
    # SCOORD counts from the corner of the first pixel, and its points must lie in the image.
    corners = np.clip([centre + 0.5 - reach, centre + 0.5 + reach], 0, planes.shape)
    (top, left), (bottom, right) = corners.round(3).tolist()
    image = content("IMAGE", SOURCE, "SELECTED FROM", ReferencedSOPSequence=[series.reference(k)])
    region = content("SCOORD", codes.DCM.ImageRegion, CONTAINS, [image], GraphicType="POLYLINE")
    region.GraphicData = [left, top, right, top, right, bottom, left, bottom, left, top]
    return [concept(codes.DCM.GeometricPurposeOfRegion, BOUNDED_BY), region]


def _point(finding: FlaggedFinding, series: SourceSeries) -> list[Dataset]:
    region = content("SCOORD3D", codes.DCM.ImageRegion, CONTAINS, GraphicType="POINT")
    region.GraphicData = finding.centre_mm.round(3).tolist()
    region.ReferencedFrameOfReferenceUID = series.frame_of_reference_uid
    return [region]


def _comment(remark: str) -> Dataset:
    return words(codes.DCM.Comment, remark)
