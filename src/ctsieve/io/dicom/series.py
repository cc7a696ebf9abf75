"""Sort the files of a folder or zip into CT series, by their content."""

from __future__ import annotations

import hashlib
import math
import posixpath
import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field, replace

from pydicom import uid

from ctsieve.io.dicom.caveats import is_projection
from ctsieve.io.dicom.header import Header, decimals, read_header, tag, text
from ctsieve.io.dicom.phases import PlacedImage, phases_of
from ctsieve.io.dicom.spectral import is_material_map
from ctsieve.io.sources.refusal import ScanError
from ctsieve.io.sources.storage import File

CT_CLASSES = {
    uid.CTImageStorage,
    uid.EnhancedCTImageStorage,
    uid.LegacyConvertedEnhancedCTImageStorage,
}
SECONDARY_CAPTURE = uid.SecondaryCaptureImageStorage  # the prefix of its multi-frame kinds too
DICOM_SUFFIXES = (".dcm", ".dicom", ".ima")
NOT_SLICES = re.compile(r"LOCALIZER|SCOUT|TOPOGRAM|SCREEN SAVE|DOSE_INFO|CT_SOM\d PROT")
SINGLE_SLICE = "a single slice is not a volume"
FEWEST_SCATTERED = 5  # a study has a few single slices of its own, to time the contrast
SLAB_MM = 20.0


@dataclass
class Series:
    """A series' files. It keeps no headers, so that an archive of any size fits in memory.

    `places` has the positions of its classic images, and the names of its multi-frame files.
    `phase` counts from 1 if it is one of several passes that were stored as one series.
    """

    uid: str
    number: str
    description: str
    study_ids: tuple[str, ...] = ()  # the ids of its patient and its study
    files: list[File] = field(default_factory=list)
    places: set[str] = field(default_factory=set)
    is_damaged: bool = False
    is_projection: bool = False
    z_mm: tuple[float, float] = (math.inf, -math.inf)  # the lowest and highest of `places`
    date: str = ""
    is_material_map: bool = True  # until a file shows otherwise
    images: list[PlacedImage] = field(default_factory=list)
    phase: int = 0

    def stands_in_for(self, other: Series) -> bool:
        """Whether these are plain slices of the same study, over the heights of a projection."""
        low, high = other.z_mm
        covers = self.z_mm[0] - SLAB_MM <= low <= high <= self.z_mm[1] + SLAB_MM
        is_same_study = self.study_ids == other.study_ids and self.study_ids[1] != ""
        return other.is_projection and not self.is_projection and is_same_study and covers


@dataclass
class SeriesSurvey:
    """`skipped` holds the files that are no part of a CT series, by reason.

    `damaged` holds the first damaged file of each folder that has no series to put it in.
    `scattered` holds each patient's slices that have a series UID apiece. `ct_patients`
    has, for each patient with a CT image that was skipped, one such file and the reason.
    """

    series: list[Series] = field(default_factory=list)
    skipped: dict[str, list[File]] = field(default_factory=lambda: defaultdict(list))
    foreign: list[File] = field(default_factory=list)  # not DICOM
    damaged: dict[str, File] = field(default_factory=dict)
    scattered: list[tuple[str, list[File]]] = field(default_factory=list)
    ct_patients: dict[str, tuple[File, str]] = field(default_factory=dict)


def survey(files: Iterable[File]) -> SeriesSurvey:
    result = SeriesSurvey()
    parts: dict[tuple[str, str], Series] = {}
    broken: list[File] = []
    foreign: list[File] = []
    for file in files:
        try:
            header = read_header(file)
            if header is None:
                foreign.append(file)
            elif reason := skip_reason(header):
                result.skipped[reason].append(file)
                if header.pixel_offset and text(header.dataset, "Modality").upper() == "CT":
                    result.ct_patients.setdefault(text(header.dataset, "PatientID"), (file, reason))
            elif header.pixel_offset is None and tag("Rows") not in header.dataset:
                broken.append(file)  # cut so early that even its series UID may be incomplete
            else:
                _add(parts, header)
        except ScanError:
            is_dangling_link = not file.storage.has(file.name)
            (foreign if is_dangling_link else broken).append(file)
    _place_damaged(parts, broken, foreign, result)
    singles: list[Series] = []
    for series in (phase for whole in _joined(parts.values()) for phase in _phases(whole)):
        (result.series if len(series.places) > 1 or series.is_damaged else singles).append(series)
    _place_singles(singles, result)
    return result


def _phases(series: Series) -> list[Series]:
    if series.is_damaged or len(phases := phases_of(series.images)) == 1:
        return [replace(series, images=[])]
    positions = {image.file: image.positions_mm for image in series.images}
    return [
        replace(
            series,
            files=files,
            places={str(position) for file in files for position in positions[file]},
            images=[],
            phase=number,
        )
        for number, files in enumerate(phases, 1)
    ]


def _place_singles(singles: list[Series], result: SeriesSurvey) -> None:
    """Many single slices of one patient are a series that an anonymiser has scattered.

    An export that is sorted by series then has a folder for each of them.
    """
    in_folder = Counter(series.files[0].folder for series in singles)
    groups = defaultdict(list)
    for series in singles:
        folder = series.files[0].folder
        groups[series.study_ids[0], folder if in_folder[folder] > 1 else None].append(series)
    for (patient, _), group in groups.items():
        files = [file for series in group for file in series.files]
        if len({place for series in group for place in series.places}) >= FEWEST_SCATTERED:
            result.scattered.append((patient, files))
        else:
            result.skipped[SINGLE_SLICE] += files
            result.ct_patients.setdefault(patient, (files[0], SINGLE_SLICE))


def skip_reason(header: Header) -> str | None:
    dataset, sop_class = header.dataset, header.sop_class
    modality = text(dataset, "Modality").upper()
    if sop_class == uid.MediaStorageDirectoryStorage:
        return "an index of a disc"
    if NOT_SLICES.search(text(dataset, "ImageType").upper()):
        return "a localizer or a screen capture"
    is_cut_early = header.pixel_offset is None and not header.series_uid
    if is_cut_early and (modality in ("", "C", "CT")):
        return None
    if sop_class not in CT_CLASSES and modality != "CT":
        return f"not CT but {modality if modality.isalnum() else 'of no known modality'}"
    if header.unsigned("SamplesPerPixel", 1) != 1:
        return "a colour picture, not CT slices"
    if sop_class in CT_CLASSES:
        return None
    if not sop_class.startswith(SECONDARY_CAPTURE) and header.pixel_offset is None:
        return "not CT images but a report or raw data"
    is_placed = tag("PerFrameFunctionalGroupsSequence") in dataset or text(
        dataset, "ImagePositionPatient"
    )
    return None if is_placed else "a screen capture, with no slice position"


def _add(parts: dict[tuple[str, str], Series], header: Header) -> None:
    file, dataset = header.file, header.dataset
    key = header.series_uid, file.folder
    if key not in parts:
        number, description = text(dataset, "SeriesNumber"), header.words("SeriesDescription")
        study_ids = text(dataset, "PatientID"), header.study_uid
        parts[key] = Series(header.series_uid, number, description, study_ids)
        parts[key].is_projection = is_projection(header)
        parts[key].date = text(dataset, "StudyDate")
    series = parts[key]
    series.files.append(file)
    series.is_damaged |= header.pixel_offset is None
    series.is_material_map = series.is_material_map and is_material_map(header)
    position = decimals(dataset, "ImagePositionPatient", 3)
    if position is not None:
        series.z_mm = min(series.z_mm[0], position[2]), max(series.z_mm[1], position[2])
    is_multi_frame = (decimals(dataset, "NumberOfFrames", 1) or (1,))[0] > 1
    series.images.append(PlacedImage.of(header, None if is_multi_frame else position))
    if is_multi_frame:
        instance = text(dataset, "SOPInstanceUID")
        series.places |= {f"first of {instance}", f"last of {instance}"}
    else:
        series.places.add(file.name if position is None else str(position))


def _name_pattern(file: File) -> tuple[str, str]:
    return file.folder, re.sub(r"\b[0-9a-fA-F]{8,}\b|[\d.]*\d", "0", posixpath.basename(file.name))


def _place_damaged(
    parts: dict[tuple[str, str], Series],
    broken: list[File],
    foreign: list[File],
    result: SeriesSurvey,
) -> None:
    """A file that was probably a slice joins every series in its folder, which it then fails.

    Leaving it out would be silent if it was the first or last slice.
    """
    patterns = {_name_pattern(file) for series in parts.values() for file in series.files}
    by_folder = defaultdict(list)
    for (_, folder), series in parts.items():
        by_folder[folder].append(series)
    surely_damaged = set(broken)
    for file in broken + foreign:
        named_so = file.name.lower().endswith(DICOM_SUFFIXES) or _name_pattern(file) in patterns
        if not (named_so or file in surely_damaged):
            result.foreign.append(file)
            continue
        if not by_folder[file.folder]:
            result.damaged.setdefault(file.folder, file)
        for series in by_folder[file.folder]:
            series.files.append(file)
            series.is_damaged = True


def _joined(parts: Iterable[Series]) -> list[Series]:
    """Join the folders of one series, unless they hold different images of the same places.

    Those are separate scans under one UID, as a careless export or anonymiser leaves them.
    """
    by_uid: dict[str, list[Series]] = defaultdict(list)
    for part in parts:
        for whole in by_uid[part.uid] if part.uid else ():
            if whole.study_ids == part.study_ids and _continues(whole, part):
                whole.files += part.files
                whole.images += part.images
                whole.places |= part.places
                whole.is_material_map &= part.is_material_map
                whole.is_damaged |= part.is_damaged
                whole.z_mm = min(whole.z_mm[0], part.z_mm[0]), max(whole.z_mm[1], part.z_mm[1])
                break
        else:
            by_uid[part.uid].append(part)
    return [series for group in by_uid.values() for series in group]


def _continues(whole: Series, part: Series) -> bool:
    shared = len(whole.places & part.places)
    if shared <= 1:
        return True
    try:
        return len(_digests(whole) & _digests(part)) >= shared // 2
    except ScanError:
        return False


def _digests(series: Series) -> set[bytes]:
    """To compare files, which may lie in a zip. They are not kept, and name nothing."""
    digests = set()
    for file in series.files:
        with file.open() as stream:
            digests.add(hashlib.file_digest(stream, "sha256").digest())  # type: ignore[call-overload]
    return digests
