"""A binary DICOM SEG with one segment per flagged finding.

Its frames are the source's own slices and pixels, unless the gantry was tilted. dcmqi, and so
3D Slicer, stacks frames squarely whatever their positions say, so a tilted series gets frames that
are squarely stacked. Those name no source image, or OHIF would lay them on it pixel for pixel.
"""

import numpy as np
from pydicom import uid
from pydicom.dataset import Dataset
from pydicom.sr.codedict import codes
from pydicom.tag import Tag
from pydicom.valuerep import format_number_as_ds

from ctsieve.core.scan import Floats
from ctsieve.exports.dicom.exam import Examined, ExamResults
from ctsieve.exports.dicom.items import coded, derived_uid, item
from ctsieve.exports.dicom.series import SourceSeries
from ctsieve.exports.dicom.terms import ABNORMAL_STRUCTURE, finding_kind, searched_site
from ctsieve.exports.flagged import PRODUCT, FlaggedFinding, Origin, Tracking
from ctsieve.exports.planes import Pixels, SlicePlanes
from ctsieve.io.dicom.header import Header, text
from ctsieve.version import __version__

SQUARE_PIXELS = 0.25  # how far sideways slices may drift and still count as squarely stacked
# Amber, blue, pink, green and violet, in DICOM's scaled CIELab.
COLOURS = (
    (54535, 34370, 54623),
    (49254, 27161, 23005),
    (41025, 50409, 31998),
    (53595, 16970, 44981),
    (44052, 43508, 19947),
)
BINARY_IMAGE = {
    "SOPClassUID": uid.SegmentationStorage,
    "Modality": "SEG",
    "ImageType": ["DERIVED", "PRIMARY"],
    "SegmentationType": "BINARY",
    "ContentLabel": "FINDINGS",
    "ContentDescription": "",
    "ContentCreatorName": "",
    "PositionReferenceIndicator": "",
    "SamplesPerPixel": 1,
    "PhotometricInterpretation": "MONOCHROME2",
    "PixelRepresentation": 0,
    "BitsAllocated": 1,
    "BitsStored": 1,
    "HighBit": 0,
}


def segmentation(exam: ExamResults, scan: Examined) -> Dataset:
    series, origin = scan.series, exam.origin
    planes = _squarely_stacked(series)
    segments = [
        _segment(number, finding, origin, follow_up.tracking)
        for number, (finding, follow_up) in enumerate(scan.flagged, 1)
    ]
    source = item(SeriesInstanceUID=series.header.series_uid)
    source.ReferencedInstanceSequence = series.instances()
    dataset = item(
        **BINARY_IMAGE,
        SeriesDescription=exam.description("outlines"),
        FrameOfReferenceUID=series.frame_of_reference_uid,
        ReferencedSeriesSequence=[source],
        # A SEG cannot be empty, so one without findings has one blank frame of one segment.
        SegmentSequence=segments or [_description(1, "No finding flagged", origin)],
    )
    if planes is not series.planes:
        dataset.ReferencedImageSequence = series.instances()
    dataset.update(_frames([planes.covered(each) for each, _ in scan.flagged], planes, series))
    dataset.update(_dimensions())
    dataset.update(_lossiness(series.header))
    return dataset


def _squarely_stacked(series: SourceSeries) -> SlicePlanes:
    """The source's planes, or else the same planes with pixels that line up along their normal."""
    planes = series.planes
    drift = planes.to_pixel(series.stack.affine[:3, 0]) * np.ptp(series.stack.places)
    if np.abs(drift).max() <= SQUARE_PIXELS:
        return planes
    before, after = np.floor(drift.clip(max=0) + 0.5), np.floor(drift.clip(min=0) + 0.5)
    corner_mm = planes.positions_mm[0] + planes.in_plane_mm @ before
    rises_mm = planes.heights_mm - planes.heights_mm[0]
    rows, columns = (np.array(planes.shape) + after - before).astype(int).tolist()
    return SlicePlanes(
        corner_mm + np.outer(rises_mm, planes.normal), planes.in_plane_mm, (rows, columns)
    )


def _description(number: int, label: str, origin: Origin) -> Dataset:
    algorithm = item(
        AlgorithmFamilyCodeSequence=coded(codes.DCM.ArtificialIntelligence),
        AlgorithmName=PRODUCT,
        AlgorithmVersion=__version__,
        AlgorithmParameters=f"model={origin.model.hash}",
    )
    return item(
        SegmentNumber=number,
        SegmentLabel=label,
        SegmentedPropertyCategoryCodeSequence=coded(ABNORMAL_STRUCTURE),
        SegmentedPropertyTypeCodeSequence=coded(finding_kind(origin)),
        AnatomicRegionSequence=coded(searched_site(origin)),
        SegmentAlgorithmType="AUTOMATIC",
        SegmentAlgorithmName=PRODUCT,
        SegmentationAlgorithmIdentificationSequence=[algorithm],
        RecommendedDisplayCIELabValue=list(COLOURS[(number - 1) % len(COLOURS)]),
    )


def _segment(number: int, finding: FlaggedFinding, origin: Origin, tracking: Tracking) -> Dataset:
    volume_mm3 = finding.measures.get("volume_mm3")
    size = "" if volume_mm3 is None else f", {volume_mm3:.0f} mm3"
    segment = _description(number, f"{tracking.identifier}{size}", origin)
    segment.TrackingID, segment.TrackingUID = tracking.identifier, tracking.uid
    if finding.review:
        segment.SegmentDescription = finding.review
    if finding.is_added:
        segment.SegmentAlgorithmType = "SEMIAUTOMATIC"
    return segment


def _frames(pixels: list[Pixels], planes: SlicePlanes, series: SourceSeries) -> Dataset:
    """One frame for each slice of each segment, with their pixels and their geometry."""
    frames = [(n, k) for n, own in enumerate(pixels, 1) for k in np.unique(own[:, 0]).tolist()]
    packed = _packed([pixels[n - 1][pixels[n - 1][:, 0] == k, 1:] for n, k in frames], planes.shape)
    frames = frames or [(1, len(planes.positions_mm) // 2)]
    used = sorted({k for _, k in frames})
    groups = [
        item(
            FrameContentSequence=[item(DimensionIndexValues=[n, used.index(k) + 1])],
            PlanePositionSequence=[item(ImagePositionPatient=_decimals(planes.positions_mm[k]))],
            SegmentIdentificationSequence=[item(ReferencedSegmentNumber=n)],
            **(
                {"DerivationImageSequence": [_source(series, k)]} if planes is series.planes else {}
            ),
        )
        for n, k in frames
    ]
    every = np.concatenate([np.empty((0, 3), np.intp), *pixels])
    dataset = item(
        NumberOfFrames=len(frames),
        Rows=planes.shape[0],
        Columns=planes.shape[1],
        SegmentsOverlap="YES" if len(np.unique(every, axis=0)) < len(every) else "NO",
        SharedFunctionalGroupsSequence=[_shared_geometry(series, used)],
        PerFrameFunctionalGroupsSequence=groups,
    )
    dataset.add_new("PixelData", "OB", packed)
    return dataset


def _packed(frames: list[Pixels], shape: tuple[int, int]) -> bytes:
    """One bit for each pixel, set at each frame's (row, column) pairs. There may be thousands."""
    size = shape[0] * shape[1]
    packed = np.zeros((max(len(frames), 1) * size + 7) // 8, np.uint8)
    for index, pixels in enumerate(frames):
        bits = index * size + pixels @ (shape[1], 1)
        np.bitwise_or.at(packed, bits // 8, (1 << bits % 8).astype(np.uint8))
    return packed.tobytes()


def _source(series: SourceSeries, k: int) -> Dataset:
    image = series.reference(k)
    image.SpatialLocationsPreserved = "YES"
    image.PurposeOfReferenceCodeSequence = coded(codes.DCM.SourceImageForImageProcessingOperation)
    derivation = coded(codes.cid7203.SegmentationImageDerivation)
    return item(DerivationCodeSequence=derivation, SourceImageSequence=[image])


def _shared_geometry(series: SourceSeries, used: list[int]) -> Dataset:
    planes = series.planes
    spacing_mm = np.linalg.norm(planes.in_plane_mm, axis=0)
    measures = item(PixelSpacing=_decimals(spacing_mm))
    if series.stack.is_regular:
        (step,) = _decimals(series.stack.affine[None, :3, 0] @ planes.normal)
        measures.SliceThickness = measures.SpacingBetweenSlices = step
    else:  # dcmqi then spaces its volume by the thickness, so no two frames may be closer than that
        among = planes.heights_mm[max(used[0] - (len(used) == 1), 0) : max(used[-1] + 1, 2)]
        (measures.SliceThickness,) = _decimals(np.diff(among).min(keepdims=True))
    cosines = _decimals((planes.in_plane_mm / spacing_mm).T[::-1].ravel())
    orientation = item(ImageOrientationPatient=cosines)
    return item(PixelMeasuresSequence=[measures], PlaneOrientationSequence=[orientation])


def _dimensions() -> Dataset:
    organization = derived_uid("by segment and position")
    indices = [
        item(
            DimensionOrganizationUID=organization,
            DimensionIndexPointer=Tag(keyword),
            FunctionalGroupPointer=Tag(group),
        )
        for keyword, group in (
            ("ReferencedSegmentNumber", "SegmentIdentificationSequence"),
            ("ImagePositionPatient", "PlanePositionSequence"),
        )
    ]
    return item(
        DimensionOrganizationSequence=[item(DimensionOrganizationUID=organization)],
        DimensionIndexSequence=indices,
    )


def _lossiness(source: Header) -> Dataset:
    if text(source.dataset, "LossyImageCompression") != "01":
        return item(LossyImageCompression="00")
    details = ("LossyImageCompressionRatio", "LossyImageCompressionMethod")
    given = {keyword: source.dataset.get(keyword) for keyword in details if source.words(keyword)}
    return item(LossyImageCompression="01", **given)


def _decimals(values: Floats) -> list[str]:
    return [format_number_as_ds(round(float(value), 9)) for value in values]
