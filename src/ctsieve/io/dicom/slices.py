"""The slices of a DICOM file, whether it is a classic image or an Enhanced CT with many frames."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import partial

from pydicom import Dataset

from ctsieve.io.dicom.header import Header, decimals, has, parsing, tag, text
from ctsieve.io.sources.limits import MAX_EDGE_VOXELS
from ctsieve.io.sources.refusal import ScanError, damaged

Numbers = tuple[float, ...]


@dataclass(frozen=True, eq=False)
class Frame:
    """One slice. `index` counts the file's frames from 0; `number` is the scanner's count."""

    header: Header
    index: int
    position_mm: Numbers | None
    orientation: Numbers | None
    pixel_spacing_mm: Numbers | None
    slope: float
    intercept: float
    has_rescale: bool
    units: str
    acquisition: str
    number: float | None
    is_localizer: bool

    @property
    def image_number(self) -> float:
        """As a viewer shows it, or NaN."""
        if frame_count(self.header) > 1:
            return self.index + 1
        return (decimals(self.header.dataset, "InstanceNumber", 1) or (math.nan,))[0]


def frame_count(header: Header) -> int:
    (count,) = decimals(header.dataset, "NumberOfFrames", 1) or (1,)
    if count > MAX_EDGE_VOXELS:
        raise ScanError(
            header.file,
            f"{count:,.0f} frames are past the limit of {MAX_EDGE_VOXELS:,}. If the size in header "
            "exceeds the data, export the scan again.",
        )
    return max(int(count), 1)


def frames_of(header: Header) -> list[Frame]:
    dataset, count = header.dataset, frame_count(header)
    if not has(dataset, "PerFrameFunctionalGroupsSequence"):
        if count > 1:
            raise ScanError(
                header.file,
                "no slice position: the file has many frames but does not place each one. Export "
                "the series as CT images or as Enhanced CT.",
            )
        return [_frame(header, 0, [])]
    with parsing(header.file):
        shared = list(dataset.get("SharedFunctionalGroupsSequence") or [])[:1]
        groups = dataset.PerFrameFunctionalGroupsSequence
        if len(groups) != count:
            raise damaged(header.file, f"it has {count} frames but describes {len(groups)}")
        return [_frame(header, index, [group, *shared]) for index, group in enumerate(groups)]


def first_frame_macro(header: Header, keyword: str) -> Dataset:
    """Where the file's first frame has the attributes of the functional group `keyword`."""
    with parsing(header.file):
        kinds = ("PerFrameFunctionalGroupsSequence", "SharedFunctionalGroupsSequence")
        groups = [items[0] for kind in kinds if (items := header.dataset.get(kind))]
        return _macro(header, groups, keyword)


def _macro(header: Header, groups: list[Dataset], keyword: str) -> Dataset:
    """The frame's own values, else the shared ones, else those at the top of the file."""
    found = (group[tag(keyword)].value for group in groups if tag(keyword) in group)
    return next((items[0] for items in found if items), header.dataset)


def _frame(header: Header, index: int, groups: list[Dataset]) -> Frame:
    macro = partial(_macro, header, groups)
    rescale, content = macro("PixelValueTransformationSequence"), macro("FrameContentSequence")
    kind = text(macro("CTImageFrameTypeSequence"), "FrameType")
    (number,) = decimals(content, "InstanceNumber", 1) or (None,)
    return Frame(
        header,
        index,
        decimals(macro("PlanePositionSequence"), "ImagePositionPatient", 3),
        decimals(macro("PlaneOrientationSequence"), "ImageOrientationPatient", 6),
        decimals(macro("PixelMeasuresSequence"), "PixelSpacing", 2),
        _rescale(header, rescale, "RescaleSlope", 1.0),
        _rescale(header, rescale, "RescaleIntercept", 0.0),
        bool(text(rescale, "RescaleIntercept")) or has(header.dataset, "ModalityLUTSequence"),
        text(rescale, "RescaleType").upper(),
        text(content, "StackID") or text(header.dataset, "AcquisitionNumber"),
        None if groups else number,
        "LOCALIZER" in kind,
    )


def _rescale(header: Header, dataset: Dataset, keyword: str, absent: float) -> float:
    value = decimals(dataset, keyword, 1)
    if (value is None and text(dataset, keyword)) or (keyword == "RescaleSlope" and value == (0,)):
        raise damaged(header.file, f"its {keyword} is not a usable number")
    return absent if value is None else value[0]
