"""Walk folders and archives, and sort each file into a scan, a skipped file or a failure.

Whatever may be a patient's scan and cannot be examined is a failure. Only the rest is skipped.
"""

from __future__ import annotations

import logging
import os
import posixpath
import re
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from ctsieve.core.dataset import ScanSource
from ctsieve.io.sources.archives import Allowance, open_archive, unpacked
from ctsieve.io.sources.kinds import FileKind, kind_of, named_kind
from ctsieve.io.sources.refusal import ScanError, printable
from ctsieve.io.sources.scan_ids import failure_id, location
from ctsieve.io.sources.storage import Archive, File, Folder, Storage
from ctsieve.io.volumes.read import DATA_SUFFIX, is_label_mask, volume_id, volume_layout
from ctsieve.store.keys import name_tag

log = logging.getLogger(__name__)

DETACHED = re.compile(r"\.(mhd|nhdr)$", re.IGNORECASE)
FORMATS = "Give DICOM (a folder, zip or tar), NIfTI, MetaImage or NRRD."
MATERIAL_MAP = "an iodine map or another map of spectral CT, not Hounsfield units"
SCATTERED = (
    "each of its {} slices has its own series UID, as some anonymisers leave them, so they do not "
    "form a scan. Give them one SeriesInstanceUID, or export the series again."
)


@dataclass(frozen=True)
class Skipped:
    """Something that is not a CT scan. The reason names no file."""

    path: Path
    reason: str


@dataclass(frozen=True)
class Failed:
    """Something that should have given a scan. Neither the id nor the reason holds its path."""

    id: str
    path: Path
    reason: str


@dataclass(frozen=True)
class Found:
    """A scan, and the series number and description by which a user can pick it.

    A projection `is_spare` if the slices that it was made from were found too. A scan
    `is_phase` if it is one of several passes that were stored as one series.
    """

    source: ScanSource
    number: str = ""
    description: str = ""
    is_spare: bool = False
    is_phase: bool = False

    def matches(self, series: Sequence[str]) -> bool:
        names = self.source.id, self.source.series_uid, self.number, self.description
        return bool({name.casefold() for name in names if name} & {s.casefold() for s in series})

    def __str__(self) -> str:
        if not self.source.series_uid:
            return f"{self.source.id} ({location(self.source)})"
        described = f" {self.description!r}" if self.description else ""
        count = len(self.source.members)
        return f"{self.source.id} (series {self.number or '?'}{described}, {count} files)"


@dataclass
class Search:
    """What has been seen so far, over any number of paths."""

    found: list[Found] = field(default_factory=list)
    skipped: list[Skipped] = field(default_factory=list)
    failed: list[Failed] = field(default_factory=list)
    _folders: dict[Path, Search] = field(default_factory=dict)
    _passed_over: list[tuple[str, Skipped]] = field(default_factory=list)  # CT, by patient
    _accounted_for: set[str] = field(default_factory=set)  # patients with a series, and their days
    _allowance: Allowance = field(default_factory=lambda: Allowance(0))

    def add(self, path: Path) -> None:
        """Search a path that the user gave. One without any scan is a failure."""
        found, skipped, failed = len(self.found), len(self.skipped), len(self.failed)
        passed_over = len(self._passed_over)
        if not os.path.exists(path):  # noqa: PTH110, as Path.exists raises in a closed folder
            self._fail(path, "no such file or folder. Check the path.")
        elif path.is_dir():
            self._add_folder(path)
        elif name := volume_id(path):
            self.found.append(Found(ScanSource(name, path)))
        elif path.name.upper() == "DICOMDIR":
            self._add_folder(path.parent)
        else:
            self._add_series_of(path)
        if (found, failed) == (len(self.found), len(self.failed)):
            reasons = sorted({each.reason for each in self.skipped[skipped:]}) or ["it is empty"]
            del self.skipped[skipped:], self._passed_over[passed_over:]
            self._fail(path, f"holds no CT scan: {'; '.join(reasons)}. {FORMATS}")

    def fail_patients_without_scans(self) -> None:
        """Call it last. A scout alone means that the patient's series was lost on the way."""
        for patient, image in self._passed_over:
            if patient not in self._accounted_for:
                self._accounted_for.add(patient)
                self._fail(
                    image.path,
                    f"this patient has CT images but no series of slices ({image.reason}). Export "
                    "the series again, or take these images out.",
                )

    def _fail(self, path: Path, reason: str) -> None:
        self.failed.append(Failed(failure_id(path), path, reason))

    def _add_folder(self, path: Path) -> None:
        folder = Folder(path)
        try:
            self._add_files(folder, folder.names())
        except ScanError as error:
            self._fail(path, error.problem)
        for name in folder.unreadable:
            problem = "the folder cannot be read. Check its permissions and its path's length."
            self._fail(Path(name), problem)

    def _add_archive(self, file: File) -> None:
        try:
            if isinstance(file.storage, Archive):
                inner = unpacked(file, self._allowance)
                self._add_files(inner, inner.names())
                return
            self._allowance = Allowance.of(file.path)
            with open_archive(file.path) as archive:
                self._add_files(archive, archive.names())
        except ScanError as error:
            self._fail(file.path, error.problem)

    def _add_files(self, storage: Storage, names: Sequence[str]) -> None:
        volumes, named, others = [], [], []
        for file in (File(storage, name) for name in names):
            if volume_id(file.name):
                volumes.append(file)
            elif named_kind(file.name):
                named.append(file)
            elif isinstance(storage, Archive) or file.path.is_symlink() or file.path.is_file():
                others.append(file)
        for file in volumes:
            if is_label_mask(file):
                self.skipped.append(Skipped(file.path, "a label mask, not Hounsfield units"))
            elif isinstance(storage, Archive):
                self.found.append(Found(_source(volume_id(file.name) or "", [file])))
            else:
                self.found.append(Found(ScanSource(volume_id(file.name) or "", file.path)))
        foreign = self._add_dicom(others) if others else []
        self._add_others([*_without_voxels_of(volumes, named), *foreign])

    def _add_others(self, files: Sequence[File]) -> None:
        """Files that are neither DICOM nor volumes."""
        unread: dict[tuple[FileKind | None, str], list[File]] = defaultdict(list)
        for file in files:
            kind = kind_of(file)
            if kind in (FileKind.ZIP, FileKind.TAR):
                self._add_archive(file)
            else:  # slices come by the hundred, so they are named by their folder
                may_be_slice = kind in (None, FileKind.COMPRESSED, FileKind.BARE)
                unread[kind, file.folder if may_be_slice else file.name].append(file)
        for (kind, _), group in unread.items():
            if kind is None:
                self._skip(group, "not DICOM, NIfTI, MetaImage or NRRD")
            else:
                more = f" The same goes for {len(group) - 1:,} more beside it." * (len(group) > 1)
                self._fail(group[0].path, kind.value + more)

    def _skip(self, files: Sequence[File], reason: str) -> None:
        by_folder = defaultdict(list)
        for file in files:
            by_folder[file.folder].append(file.path)
        for paths in by_folder.values():
            more = f" ({len(paths)} files)" if len(paths) > 1 else ""
            self.skipped.append(Skipped(paths[0].parent if more else paths[0], reason + more))

    def _add_dicom(self, files: list[File]) -> list[File]:
        """Gives the files that are not DICOM."""
        from ctsieve.io.dicom.read import image_header
        from ctsieve.io.dicom.series import survey

        result = survey(files)
        for file in result.damaged.values():
            try:
                image_header(file)
            except ScanError as error:
                self._fail(file.path, error.problem)
        for patient, slices in result.scattered:
            self._accounted_for.add(patient)
            self._fail(min(file.path for file in slices), SCATTERED.format(len(slices)))
        for series in result.series:
            patient = series.study_ids[0]
            if series.is_material_map:  # by day, or an exam of nothing else would vanish
                self._skip(series.files, MATERIAL_MAP)
                image = Skipped(series.files[0].path, MATERIAL_MAP)
                self._passed_over.append((f"{patient}\\{series.date}", image))
                continue
            source = _source(series.uid, series.files, series.uid or None)
            if not series.uid:
                name = f"series-{name_tag(os.path.realpath(location(source)))}"
                source = replace(source, id=name)
            if series.phase:
                source = replace(source, id=f"{source.id}-phase-{series.phase}")
            is_spare = series.is_projection and any(s.stands_in_for(series) for s in result.series)
            self.found.append(
                Found(source, series.number, series.description, is_spare, series.phase > 0)
            )
            self._accounted_for |= {patient, f"{patient}\\{series.date}"}
        for reason, skipped in result.skipped.items():
            self._skip(skipped, reason)
        for patient, (file, reason) in result.ct_patients.items():
            self._passed_over.append((patient, Skipped(file.path, reason)))
        return result.foreign

    def _add_series_of(self, path: Path) -> None:
        """A DICOM file stands for its series, as far as that lies in the same folder."""
        alone = Search()
        alone._add_files(Folder(path.parent), [path.name])
        self._accounted_for |= alone._accounted_for
        if not any(s.path == path and s.reason.startswith("a single slice") for s in alone.skipped):
            self._passed_over += alone._passed_over
            self.found += alone.found
            self.skipped += alone.skipped
            self.failed += alone.failed
            return
        if path.parent not in self._folders:
            folder = Folder(path.parent)
            self._folders[path.parent] = Search()
            names = folder.names(deep=False)
            files = [File(folder, name) for name in names if not volume_id(name)]
            self._folders[path.parent]._add_dicom(files)
        beside = self._folders[path.parent].found
        whole = [found for found in beside if path.name in found.source.members]
        if whole and whole[0] not in self.found:
            log.info("%s: reading its whole series from the same folder", printable(str(path)))
        self.found += whole
        self._accounted_for |= self._folders[path.parent]._accounted_for if whole else set()
        self.skipped += [] if whole else alone.skipped


def _source(id: str, files: Sequence[File], series_uid: str | None = None) -> ScanSource:
    """The same source, from whichever folder its files are found."""
    storage, names = files[0].storage, sorted(file.name for file in files)
    if isinstance(storage, Archive):
        inner = storage.path.relative_to(storage.root)
        members = tuple(posixpath.join(*inner.parts, name) for name in names)
        return ScanSource(id, storage.root, series_uid, members)
    below = posixpath.commonpath([file.folder for file in files])
    members = tuple(name[len(below) :].lstrip("/") for name in names)
    return ScanSource(id, storage.path / below, series_uid, members)


def _without_voxels_of(volumes: Sequence[File], files: Sequence[File]) -> list[File]:
    """Most data files are named as their header is. Only for others are the headers read."""
    stems = {posixpath.splitext(file.name.removesuffix(".gz"))[0] for file in volumes}
    rest = [
        f
        for f in files
        if not DATA_SUFFIX.search(f.name) or DATA_SUFFIX.sub("", f.name) not in stems
    ]
    claimed: set[File] = set()
    for volume in volumes if rest else ():
        with suppress(ScanError):
            claimed.update(volume_layout(volume).files if DETACHED.search(volume.name) else ())
    return [file for file in rest if file not in claimed]
