"""Pair a data set's ids with its image files."""

import logging
from collections.abc import Collection, Iterable
from pathlib import Path

from ctsieve.core.dataset import ScanSource
from ctsieve.core.errors import InputError
from ctsieve.core.scan import Scan
from ctsieve.io.tables.names import without_suffix

log = logging.getLogger(__name__)

# Public annotations come apart from their images, and are worth describing without them.
NO_IMAGE = Path("(no image)")


def has_image(source: ScanSource | Scan) -> bool:
    return isinstance(source, Scan) or source.path != NO_IMAGE


def by_name(files: Iterable[Path], wanted: Collection[str] | None = None) -> dict[str, Path]:
    """The volume files and zips among `files`, by their names without suffix."""
    found: dict[str, Path] = {}
    for file in files:
        name = without_suffix(file.name)
        if name == file.name or (wanted is not None and name not in wanted):
            continue
        if found.setdefault(name, file) != file:
            raise InputError(f"{found[name]} and {file} are both scan {name}. Move one away.")
    return found


def downloaded(ids: Collection[str], images: dict[str, Path], folder: Path) -> list[ScanSource]:
    """The scans of a public data set that are there, or all of them if none is."""
    present = [scan_id for scan_id in ids if scan_id in images]
    if 0 < len(present) < len(ids):
        log.warning(
            "%s: %d of %d scans have no image and are left out, such as %s.",
            folder,
            len(ids) - len(present),
            len(ids),
            next(scan_id for scan_id in ids if scan_id not in images),
        )
    return [ScanSource(scan_id, images.get(scan_id, NO_IMAGE)) for scan_id in present or ids]
