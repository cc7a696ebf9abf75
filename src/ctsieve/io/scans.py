"""Read a CT scan from DICOM, NIfTI, MetaImage or NRRD."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from ctsieve.core.dataset import ScanSource
from ctsieve.core.identity import Identity
from ctsieve.core.scan import Scan
from ctsieve.io.discovery import (
    Discovery,
    PathLike,
    chosen,
    distinct,
    find_scans,
    listing,
)
from ctsieve.io.images import scan_of_image
from ctsieve.io.search import Failed, Search, Skipped
from ctsieve.io.sources.archives import open_members
from ctsieve.io.sources.refusal import ScanError
from ctsieve.io.sources.scan_ids import location, with_distinct_ids
from ctsieve.io.sources.storage import Archive, File
from ctsieve.io.sub_volumes import check_units
from ctsieve.io.volumes.read import read_volume, volume_id, volume_layout

__all__ = [
    "Discovery",
    "Failed",
    "ScanError",
    "Skipped",
    "as_scan",
    "find_scans",
    "identity_of",
    "open_files",
    "read_labels",
    "read_scan",
    "source_files",
    "source_of",
    "volume_id",
    "with_distinct_ids",
    "with_members",
]


def read_scan(
    path: PathLike | ScanSource,
    *,
    series: str | Sequence[str] | None = None,
    allow_gaps: bool | None = None,
    assume_hu: bool | None = None,
    trust_header: bool = False,
) -> Scan:
    """The one scan in a volume file, an archive or a folder, in HU and LPS millimetres.

    Where there are several, `series` picks one by its UID, number or description. `allow_gaps`
    interpolates across missing slices. `assume_hu` skips the test for Hounsfield units, which a
    crop without air cannot pass. Where either is False and not None, a refusal that it would lift
    names its command-line option. `trust_header` switches off the check of the header against the
    anatomy, which can make a scan `limited`.
    """
    if isinstance(path, ScanSource) and path.sub_volume and not assume_hu:
        scan = read_scan(
            path, series=series, allow_gaps=allow_gaps, assume_hu=True, trust_header=True
        )
        check_units(scan, path.path)
        return scan
    trust_header |= isinstance(path, ScanSource) and path.trust_header
    source = _resolved(path, series)
    with open_files(source) as files:
        if volume_id(files[0].name):
            scan = read_volume(files[0], id=source.id, assume_hu=assume_hu)
        else:
            from ctsieve.io.dicom.read import image_header, read_series

            scan = read_series(
                location(source),
                [image_header(file) for file in files],
                id=source.id,
                allow_gaps=allow_gaps,
                assume_hu=assume_hu,
                trust_header=trust_header,
            )
    return replace(scan, trust_header=trust_header)


def read_labels(path: PathLike) -> Scan:
    """A mask, turned as a scan on the same grid would be. Its `hu` holds the labels."""
    return read_scan(path, assume_hu=True)


def as_scan(given: Any, *, assume_hu: bool | None = None, trust_header: bool = False) -> Scan:
    """A scan from a `Scan`, a path, a `ScanSource`, `(array, LPS affine)`, or an image of nibabel,
    MONAI, TorchIO or SimpleITK. The keywords are those of `read_scan`.
    """
    if isinstance(given, ScanSource | str | os.PathLike):
        return read_scan(given, assume_hu=assume_hu, trust_header=trust_header)
    scan = given if isinstance(given, Scan) else scan_of_image(given, assume_hu=assume_hu)
    return replace(scan, trust_header=True) if trust_header else scan


def identity_of(source: ScanSource) -> Identity:
    """Whose scan it is and of what day, from its DICOM header. A volume file does not say."""
    with open_files(source) as files:
        if volume_id(files[0].name):
            return Identity(source)
        from ctsieve.io.dicom.identity import series_identity

        return series_identity(source, files)


def source_of(given: PathLike | ScanSource) -> ScanSource:
    """The one scan at a path. A source is taken as it is, and its files are not opened."""
    return given if isinstance(given, ScanSource) else _resolved(given, None)


def with_members(source: ScanSource) -> ScanSource:
    """The same scan with its DICOM files listed, so that they are not sought at every use."""
    found = _resolved(source, None)
    if not found.members:
        return source
    return replace(source, path=found.path, series_uid=found.series_uid, members=found.members)


def source_files(source: ScanSource) -> list[Path]:
    """The files on disk that a scan is read from, data files of headers included."""
    with open_files(source) as files:
        if isinstance(files[0].storage, Archive):
            return [files[0].storage.root]
        data = volume_layout(files[0]).files if volume_id(files[0].name) else ()
        return list(dict.fromkeys(file.path for file in (*files, *data)))


@contextmanager
def open_files(given: PathLike | ScanSource) -> Iterator[list[File]]:
    """The volume file, or the DICOM files, of one scan."""
    source = _resolved(given, None)
    if not source.members:
        yield [File.at(source.path)]
        return
    with open_members(source.path, source.members) as files:
        yield files


def _resolved(given: PathLike | ScanSource, series: str | Sequence[str] | None) -> ScanSource:
    """The source of the one scan that is meant, with its members listed."""
    if isinstance(given, ScanSource) and given.members:
        return given
    source = given if isinstance(given, ScanSource) else None
    path = Path(given.path if isinstance(given, ScanSource) else given)
    search = Search()
    search.add(path)
    found = distinct(search.found)
    if source is not None:
        series = series or (source.series_uid if any(f.source.members for f in found) else None)
        found = [each for each in found if each.source.id == source.id and not series] or found
    if series and found:
        found = chosen(path, found, series)
    elif search.failed and not (source and [each.source.id for each in found] == [source.id]):
        # What could not be opened may be the scan that was meant.
        raise ScanError(search.failed[0].path, search.failed[0].reason)
    found = found if series else [each for each in found if not each.is_spare] or found
    if len(found) > 1:
        are_phases = all(each.is_phase for each in found)
        several = "acquisitions in one series" if are_phases else "series or volumes"
        problem = f"holds several {several} ({len(found)}). Choose one with --series."
        raise ScanError(path, problem, listing(found))
    return found[0].source if source is None else replace(found[0].source, id=source.id)
