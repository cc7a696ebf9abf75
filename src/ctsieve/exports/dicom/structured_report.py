"""A DICOM SR: a TID 1500 measurement report with one planar ROI group (TID 1410) per finding.

The regions are those that both 3D Slicer's QuantitativeReporting and OHIF show in the right place.
Slicer loads boxes, lines and 3D points. It places a box as if the image were a single axial frame
with square pixels, so only such a series gets boxes, and any other gets 3D points. Some releases of
OHIF take every region of a Comprehensive 3D SR for a 3D one, so boxes go into a Comprehensive SR.
OHIF also fails on a report without an image library.
"""

import math

import numpy as np
from pydicom import uid
from pydicom.dataset import Dataset
from pydicom.sr.codedict import codes
from pydicom.sr.coding import Code

from ctsieve.exports.dicom import terms
from ctsieve.exports.dicom.exam import Examined, ExamResults, FollowUp
from ctsieve.exports.dicom.formats import DicomFormat
from ctsieve.exports.dicom.instance import DEVICE_UID
from ctsieve.exports.dicom.items import (
    CONTAINS,
    CONTEXT,
    MODIFIER,
    concept,
    container,
    content,
    item,
    number,
    words,
)
from ctsieve.exports.dicom.series import SourceSeries, is_multi_frame
from ctsieve.exports.flagged import PRODUCT, Category, FlaggedFinding, Origin
from ctsieve.io.dicom.header import text
from ctsieve.io.scans import ScanError
from ctsieve.version import __version__

UNMEASURED_DIAMETER_MM = 10.0
AXIAL_PIXELS = 0.1  # how far a corner of an image that counts as axial may lie from its place

ENGLISH = Code("en-US", "RFC5646", "English (United States)")
SOURCE = Code("260753009", "SCT", "Source")
BOUNDED_BY = Code("75958009", "SCT", "Bounded by")
QUALITATIVE_EVALUATIONS = Code("C0034375", "UMLS", "Qualitative Evaluations")


def structured_report(exam: ExamResults) -> Dataset:
    scan, origin = exam.scan, exam.origin
    if isinstance(scan, Examined):
        _refuse_private_images(scan.series)
        images, is_3d = scan.series.instances, not _is_plain_axial(scan.series)
        groups = [_group(*each, scan.series, origin) for each in scan.flagged]
    else:
        images, is_3d, groups = lambda: [_one_image(exam)], False, []
    evaluations = [
        *_category(exam.category),
        *_readers_category(exam.reader_category),
        *map(_comment, [*exam.statements, exam.notice]),
    ]
    document = container(
        codes.DCM.ImagingMeasurementReport,
        [
            *_heading(images()),
            container(codes.DCM.ImagingMeasurements, [*_algorithm(origin), *groups]),
            container(QUALITATIVE_EVALUATIONS, evaluations),
        ],
        relation="",
        template="1500",
    )
    document.update(_document(exam, images(), is_3d=is_3d))
    return document


def _one_image(exam: ExamResults) -> Dataset:
    name = text(exam.header.dataset, "SOPInstanceUID")
    return item(ReferencedSOPClassUID=exam.header.sop_class, ReferencedSOPInstanceUID=name)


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


def _document(exam: ExamResults, images: list[Dataset], *, is_3d: bool) -> Dataset:
    def in_study(series_uid: str, objects: list[Dataset]) -> list[Dataset]:
        series = item(SeriesInstanceUID=series_uid, ReferencedSOPSequence=objects)
        return [item(StudyInstanceUID=exam.header.study_uid, ReferencedSeriesSequence=[series])]

    document = item(
        SOPClassUID=uid.Comprehensive3DSRStorage if is_3d else uid.ComprehensiveSRStorage,
        Modality="SR",
        SeriesDescription=exam.description("findings"),
        CompletionFlag="COMPLETE",
        VerificationFlag="UNVERIFIED",
        PreliminaryFlag="PRELIMINARY",
        ReferencedPerformedProcedureStepSequence=[],
        PerformedProcedureCodeSequence=[],
        CurrentRequestedProcedureEvidenceSequence=in_study(exam.header.series_uid, images),
        CodingSchemeIdentificationSequence=[
            item(CodingSchemeDesignator=terms.OWN_SCHEME, CodingSchemeName=PRODUCT)
        ],
    )
    for name in exam.predecessors:
        if name.format is DicomFormat.SR:
            last = item(ReferencedSOPClassUID=name.sop_class, ReferencedSOPInstanceUID=name.sop_uid)
            document.PredecessorDocumentsSequence = in_study(name.series_uid, [last])
    return document


def _heading(references: list[Dataset]) -> list[Dataset]:
    images = [
        content("IMAGE", SOURCE, CONTAINS, ReferencedSOPSequence=[image]) for image in references
    ]
    return [
        concept(codes.DCM.LanguageOfContentItemAndDescendants, ENGLISH, MODIFIER),
        concept(codes.DCM.ObserverType, codes.DCM.Device, CONTEXT),
        content("UIDREF", codes.DCM.DeviceObserverUID, CONTEXT, UID=DEVICE_UID),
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
    finding: FlaggedFinding, follow_up: FollowUp, series: SourceSeries, origin: Origin
) -> Dataset:
    tracking = follow_up.tracking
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
        *_measurements(finding, follow_up),
        *_algorithm(origin),
        *([concept(terms.DENSITY, density)] if density else []),
        *_category(follow_up.category),
        *([words(terms.CHANGE, follow_up.change)] if follow_up.change else []),
        _comment("; ".join(filter(None, (*notes, *follow_up.remarks)))),
    ]
    return container(codes.DCM.MeasurementGroup, rows, template="1410")


def _measurements(finding: FlaggedFinding, follow_up: FollowUp) -> list[Dataset]:
    """OHIF labels a region with its first five numbers, and with nothing else."""
    mean = concept(codes.DCM.Derivation, codes.SCT.Mean, MODIFIER)
    known = set(finding.measures)
    if finding.density not in ("part-solid", ""):  # the solid part is then all of it, or none
        known.discard("solid_mm")
    sizes = [
        number(name, finding.measures[column], unit, *([mean] if column == "mean_hu" else []))
        for column, (name, unit) in terms.MEASURES.items()
        if column in known
    ]
    others = [
        (terms.VOLUME_CHANGE, follow_up.volume_percent, terms.PERCENT),
        (terms.DOUBLING_TIME, follow_up.doubling_days, terms.DAY),
        (codes.DCM.CertaintyOfFinding, 100 * finding.probability, terms.PERCENT),
    ]
    return [
        number(terms.NUMBER, follow_up.number, terms.ORDINAL),
        *sizes,
        *(number(name, value, unit) for name, value, unit in others if math.isfinite(value)),
    ]


def _category(category: Category | None) -> list[Dataset]:
    if category is None:
        return []
    code = terms.lung_rads(category)
    return [
        *([concept(terms.LUNG_RADS, code)] if code else []),
        words(codes.DCM.AssessmentCategory, terms.category_words(category)),
    ]


def _readers_category(category: Category | None) -> list[Dataset]:
    """Under a name of its own, so that no program takes it for the guideline's, or that for it."""
    return [words(terms.READERS_CATEGORY, terms.category_words(category))] if category else []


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
