"""A DICOM SR: a TID 1500 measurement report with one planar ROI group (TID 1410) per finding.

Each region is a 2D CIRCLE on the nearest slice, in a Comprehensive SR. OHIF draws that, but it
skips 3D coordinates in some releases, and it fails on a report without an image library.
"""

import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from highdicom import sr
from pydicom.sr.codedict import codes
from pydicom.sr.coding import Code

from ctsieve.core.findings import Findings
from ctsieve.reports.dicom.series import (
    Series,
    derived_uid,
    frame_number,
    instance_uid,
    new_instance,
    save_in_study,
    tracking_uid,
)
from ctsieve.reports.dicom.terms import SIDES, finding_kind, finding_site
from ctsieve.reports.flagged import PRODUCT, Flagged, Origin, flagged_findings
from ctsieve.version import __version__

SERIES_NUMBER = 9001
UNMEASURED_DIAMETER_MM = 10.0
NOTICE = "Made by research software, which is not a medical device. Not reviewed by a reader."

CONTAINS = sr.RelationshipTypeValues.CONTAINS
SOURCE = Code("260753009", "SCT", "Source")
QUALITATIVE_EVALUATIONS = Code("C0034375", "UMLS", "Qualitative Evaluations")
MILLIMETRE = Code("mm", "UCUM", "mm")
PERCENT = Code("%", "UCUM", "Percent")
MEASURES = {
    "diameter_mm": (codes.SCT.Diameter, MILLIMETRE),
    "long_axis_mm": (codes.SCT.LongAxis, MILLIMETRE),
    "short_axis_mm": (codes.SCT.ShortAxis, MILLIMETRE),
    "volume_mm3": (codes.SCT.Volume, Code("mm3", "UCUM", "cubic millimeter")),
    "mean_hu": (codes.DCM.AttenuationCoefficient, Code("[hnsf'U]", "UCUM", "Hounsfield unit")),
}


def write_report(path: Path, findings: Findings, series: Series, origin: Origin) -> None:
    with warnings.catch_warnings(action="ignore"):  # about the source's UIDs, which we must keep
        document = sr.ComprehensiveSR(
            evidence=series.instances(),
            content=_content(findings, series, origin),
            is_complete=True,
            **new_instance(SERIES_NUMBER, f"{PRODUCT} findings (research use)"),
        )
    save_in_study(document, series, path)


def _content(findings: Findings, series: Series, origin: Origin) -> sr.ContainerContentItem:
    """The rows of TID 1500. highdicom's own `MeasurementReport` cannot be without a finding."""
    groups = [_group(finding, series, origin)[0] for finding in flagged_findings(findings)]
    remarks = [*([] if groups else ["No finding was flagged."]), *findings.limits, NOTICE]
    device = sr.DeviceObserverIdentifyingAttributes(uid=derived_uid("device"), name=PRODUCT)
    images = [
        sr.ImageContentItem(
            SOURCE, image.SOPClassUID, image.SOPInstanceUID, relationship_type=CONTAINS
        )
        for image in series.instances()
    ]
    root = sr.ContainerContentItem(codes.DCM.ImagingMeasurementReport, False, template_id="1500")
    rows: list[Any] = [
        *sr.LanguageOfContentItemAndDescendants(
            sr.CodedConcept("en-US", "RFC5646", "English (United States)")
        ),
        *sr.ObserverContext(codes.DCM.Device, device),
        sr.CodeContentItem(
            codes.DCM.ProcedureReported,
            codes.LN.CTUnspecifiedBodyRegion,
            sr.RelationshipTypeValues.HAS_CONCEPT_MOD,
        ),
        _container(codes.DCM.ImageLibrary, [_container(codes.DCM.ImageLibraryGroup, images)]),
        *([_container(codes.DCM.ImagingMeasurements, groups)] if groups else []),
        _container(QUALITATIVE_EVALUATIONS, [_comment(remark) for remark in remarks]),
    ]
    root.ContentSequence = sr.ContentSequence(rows)
    return root


def _group(
    finding: Flagged, series: Series, origin: Origin
) -> sr.PlanarROIMeasurementsAndQualitativeEvaluations:
    certainty = sr.Measurement(
        codes.DCM.CertaintyOfFinding, round(100 * finding.probability, 2), PERCENT
    )
    measurements = [
        sr.Measurement(
            concept,
            round(finding.measures[name], 2),
            unit,
            derivation=codes.SCT.Mean if name == "mean_hu" else None,
        )
        for name, (concept, unit) in MEASURES.items()
        if name in finding.measures
    ]
    site = finding_site(origin)
    group = sr.PlanarROIMeasurementsAndQualitativeEvaluations(
        sr.TrackingIdentifier(uid=tracking_uid(series, finding, origin), identifier=finding.label),
        referenced_region=_circle(finding, series),
        finding_type=finding_kind(origin),
        finding_sites=[sr.FindingSite(site, laterality=SIDES.get(finding.side))] if site else None,
        algorithm_id=sr.AlgorithmIdentification(
            PRODUCT, __version__, parameters=[f"model {origin.model_hash}"]
        ),
        measurements=[certainty, *measurements],
    )
    # The circle lies on a slice, so it can be up to half a slice from the centre.
    centre = ", ".join(f"{value:.2f}" for value in finding.centre_mm)
    density = f"; {finding.density}" if finding.density else ""
    group[0].ContentSequence.append(_comment(f"Centre at LPS ({centre}) mm{density}"))
    return group


def _circle(finding: Flagged, series: Series) -> sr.ImageRegion:
    nearest, (row, column) = series.locate(finding.centre_mm)
    frame = series.frames[nearest]
    radius_mm = finding.measures.get("diameter_mm", UNMEASURED_DIAMETER_MM) / 2
    radius = max(radius_mm / float(np.linalg.norm(series.in_plane_mm[:, 1])), 1.0)
    # SCOORD counts from the corner of the first pixel, and its points must lie in the image.
    x, y, columns = column + 0.5, row + 0.5, series.shape[1]
    edge = min(x + radius, columns) if x < columns / 2 else max(x - radius, 0)
    number = frame_number(frame)
    image = sr.SourceImageForRegion(
        frame.header.sop_class, instance_uid(frame), None if number is None else [number]
    )
    return sr.ImageRegion(sr.GraphicTypeValues.CIRCLE, np.array([[x, y], [edge, y]]), image)


def _comment(words: str) -> sr.TextContentItem:
    return sr.TextContentItem(codes.DCM.Comment, words, CONTAINS)


def _container(name: Code, items: Sequence[Any]) -> sr.ContainerContentItem:
    container = sr.ContainerContentItem(name, False, relationship_type=CONTAINS)
    container.ContentSequence = sr.ContentSequence(items)
    return container
