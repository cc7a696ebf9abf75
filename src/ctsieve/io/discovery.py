"""Find the scans in files, zips and folders, and say what was left out and why."""

from __future__ import annotations

import logging
import os
import posixpath
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from zipfile import is_zipfile

from ctsieve.core.dataset import ScanSource
from ctsieve.io.sources.refusal import ScanError, printable
from ctsieve.io.sources.scan_ids import distinct_ids, location
from ctsieve.io.sources.storage import File, Folder, Storage, is_zip, open_storage
from ctsieve.io.volumes.read import DATA_SUFFIX, is_label_mask, volume_id
from ctsieve.store.keys import name_tag

log = logging.getLogger(__name__)

PathLike = str | os.PathLike[str]

PACKED_SUFFIXES = (".zip", ".tar", ".tgz", ".gz", ".bz2", ".xz", ".7z", ".rar")
FORMATS = "Give DICOM (a folder or zip), NIfTI, MetaImage or NRRD."
MAX_LISTED = 20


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
class Discovery:
    sources: tuple[ScanSource, ...]
    skipped: tuple[Skipped, ...]
    failed: tuple[Failed, ...]


@dataclass(frozen=True)
class Found:
    """A scan, and the series number and description by which a user can pick it."""

    source: ScanSource
    number: str = ""
    description: str = ""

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

    def add(self, path: Path) -> None:
        """Search a path that the user gave. One without any scan is a failure."""
        found, skipped, failed = len(self.found), len(self.skipped), len(self.failed)
        if not os.path.exists(path):  # noqa: PTH110, as Path.exists raises in a closed folder
            self._fail(path, "no such file or folder. Check the path.")
        elif path.is_dir() or is_zip(path):
            self._add_container(path)
        elif name := volume_id(path):
            self.found.append(Found(ScanSource(name, path)))
        elif path.name.upper() == "DICOMDIR":
            self._add_container(path.parent)
        elif not path.suffix and path.is_file() and is_zipfile(path):  # as archives serve them
            self._add_container(path)
        else:
            self._add_series_of(path)
        if (found, failed) == (len(self.found), len(self.failed)):
            reasons = sorted({each.reason for each in self.skipped[skipped:]}) or ["it is empty"]
            del self.skipped[skipped:]
            self._fail(path, f"holds no CT scan: {'; '.join(reasons)}. {FORMATS}")

    def _fail(self, path: Path, reason: str) -> None:
        self.failed.append(Failed(f"unreadable-{name_tag(os.path.realpath(path))}", path, reason))

    def _add_container(self, path: Path) -> None:
        try:
            with open_storage(path) as storage:
                self._add_files(storage, storage.names())
                for folder in storage.unreadable if isinstance(storage, Folder) else ():
                    self._fail(Path(folder), "the folder cannot be read. Check its permissions.")
        except ScanError as error:
            self._fail(path, error.problem)

    def _add_files(self, storage: Storage, names: Sequence[str]) -> None:
        others = []
        headers = {posixpath.splitext(name)[0] for name in names if volume_id(name)}
        is_folder = isinstance(storage, Folder)
        for name in names:
            file, lowered = File(storage, name), name.lower()
            if stem := volume_id(name):
                if is_label_mask(file):
                    self.skipped.append(Skipped(file.path, "a label mask, not Hounsfield units"))
                elif is_folder:
                    self.found.append(Found(ScanSource(stem, file.path)))
                else:
                    self.found.append(Found(ScanSource(stem, storage.path, members=(name,))))
            elif is_folder and is_zip(file.path):
                self._add_container(file.path)
            elif DATA_SUFFIX.search(name) and DATA_SUFFIX.sub("", name) in headers:
                continue
            elif lowered.endswith((".raw", ".zraw")):
                self.skipped.append(Skipped(file.path, "bare voxels, which need their header"))
            elif lowered.endswith(PACKED_SUFFIXES):
                self.skipped.append(Skipped(file.path, "an archive, which must be unpacked first"))
            elif not is_folder or file.path.is_file() or file.path.is_symlink():
                others.append(file)
        if others:
            self._add_dicom(storage, others)

    def _add_dicom(self, storage: Storage, files: list[File]) -> None:
        from ctsieve.io.dicom.read import image_header
        from ctsieve.io.dicom.series import survey

        result = survey(files)
        for file in result.damaged.values():
            try:
                image_header(file)
            except ScanError as error:
                self._fail(file.path, error.problem)
        for series in result.series:
            path, names = storage.path, [file.name for file in series.files]
            if isinstance(storage, Folder):  # the same source, from whichever folder it is found
                below = os.path.commonpath([file.folder for file in series.files])
                path = path / below
                names = [name[len(below) :].lstrip("/") for name in names]
            source = ScanSource(series.uid, path, series.uid or None, tuple(sorted(names)))
            if not series.uid:
                source = replace(
                    source, id=f"series-{name_tag(os.path.realpath(location(source)))}"
                )
            self.found.append(Found(source, series.number, series.description))
        for reason, skipped in result.skipped.items():
            by_folder = defaultdict(list)
            for file in skipped:
                by_folder[file.folder].append(file.path)
            for paths in by_folder.values():
                more = f" ({len(paths)} files)" if len(paths) > 1 else ""
                self.skipped.append(Skipped(paths[0].parent if more else paths[0], reason + more))

    def _add_series_of(self, path: Path) -> None:
        """A DICOM file stands for its series, as far as that lies in the same folder."""
        alone = Search()
        alone._add_files(Folder(path.parent), [path.name])
        if not any(each.reason.startswith("a single slice") for each in alone.skipped):
            self.found += alone.found
            self.skipped += alone.skipped
            self.failed += alone.failed
            return
        if path.parent not in self._folders:
            folder = Folder(path.parent)
            self._folders[path.parent] = Search()
            names = folder.names(deep=False)
            files = [File(folder, name) for name in names if not volume_id(name)]
            self._folders[path.parent]._add_dicom(folder, files)
        beside = self._folders[path.parent].found
        whole = [found for found in beside if path.name in found.source.members]
        if whole and whole[0] not in self.found:
            log.info("%s: reading its whole series from the same folder", printable(str(path)))
        self.found += whole
        self.skipped += [] if whole else alone.skipped


def find_scans(
    paths: PathLike | Iterable[PathLike], *, series: str | Sequence[str] | None = None
) -> Discovery:
    """Every CT series and volume file at or below `paths`, each with an id of its own.

    `series` keeps those with one of the given UIDs, ids, series numbers or descriptions.
    """
    search = Search()
    given = [Path(paths)] if isinstance(paths, str | os.PathLike) else [Path(p) for p in paths]
    for path in given:
        search.add(path)
    found = distinct(search.found)
    if series and found:
        wanted = chosen(given[0] if len(given) == 1 else "the given paths", found, series)
        kept = {each.source.id for each in wanted}
        others = [each.source for each in found if each.source.id not in kept]
        search.skipped += [Skipped(location(s), f"{s.id} is not a chosen series") for s in others]
        found = wanted
    failed = {each.id: each for each in search.failed}
    return Discovery(
        tuple(each.source for each in found),
        tuple(dict.fromkeys(search.skipped)),
        tuple(failed.values()),
    )


def distinct(found: Sequence[Found]) -> list[Found]:
    by_source = {each.source: each for each in found}
    ids = distinct_ids(by_source).items()
    return [replace(by_source[source], source=replace(source, id=id)) for source, id in ids]


def chosen(where: object, found: Sequence[Found], series: str | Sequence[str]) -> list[Found]:
    names = [str(series)] if isinstance(series, str | int) else list(series)
    for name in names:
        if not any(each.matches([name]) for each in found):
            raise ScanError(where, f"has no series {name!r}. Choose another.", listing(found))
    return [each for each in found if each.matches(names)]


def listing(found: Sequence[Found]) -> str:
    more = [f"and {len(found) - MAX_LISTED} more"] if len(found) > MAX_LISTED else []
    return "".join(f"\n  {printable(str(line))}" for line in [*found[:MAX_LISTED], *more])
