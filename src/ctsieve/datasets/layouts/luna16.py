"""LUNA16: subset0 to subset9, which are its official folds, and its tables."""

import logging
import re
from dataclasses import replace
from pathlib import Path

from ctsieve.core.dataset import Case, ScanSource
from ctsieve.core.errors import InputError
from ctsieve.datasets.files import (
    LUNA16_UID,
    entries,
    exclusions_near,
    files_below,
    lacks_exclusions,
    luna16_table,
)
from ctsieve.datasets.layouts import own
from ctsieve.datasets.layouts.annotations import KnownScans, with_annotations
from ctsieve.datasets.layouts.images import NO_IMAGE, by_name
from ctsieve.io.scan_lists import read_scan_list, refuse_unknown_scans
from ctsieve.io.tables import read_table
from ctsieve.io.tables.names import SCAN_ID

log = logging.getLogger(__name__)

NAME = "LUNA16"

_SUBSET = re.compile(r"subset(\d)", re.IGNORECASE)


def matches(folder: Path) -> bool:
    has_volumes = any(
        file.suffix.lower() == ".mhd"
        for subset in _subsets(folder).values()
        for file in files_below(subset)
    )
    return has_volumes and not (own.matches(folder) and own.scan_table(folder).has("path"))


def sources(folder: Path) -> list[ScanSource]:
    return [source for _, source in _scans(folder)]


def cases(folder: Path) -> list[Case]:
    lesions = luna16_table("annotations.csv", folder)
    if lesions is None:
        raise InputError(f"{folder}: has LUNA16's subsets but no annotations.csv. Put it there.")
    known = {}
    if own.matches(folder):
        table = own.scan_table(folder)
        rows = [ScanSource(scan_id, NO_IMAGE) for scan_id in table.texts(SCAN_ID)]
        known = {case.id: case for case in own.described(table, rows)}
    listed = [
        replace(known.get(source.id, Case(source.id, source.id, source)), source=source, fold=fold)
        for fold, source in _scans(folder)
    ]
    candidates = luna16_table("candidates_V2.csv", folder) or luna16_table("candidates.csv", folder)
    if candidates:
        log.info("%s: the candidates are those of %s.", folder, candidates.name)
    excluded = exclusions_near(folder)
    for note in [] if excluded else lacks_exclusions([case.id for case in listed]):
        log.warning("warning: %s", note)
    return with_annotations(
        listed,
        _scan_list(folder, {case.id for case in listed}, set(known), lesions),
        lesions=lesions,
        excluded=excluded,
        candidates=candidates,
    )


def _subsets(folder: Path) -> dict[str, Path]:
    named = ((_SUBSET.fullmatch(path.name), path) for path in entries(folder))
    return {found[1]: path for found, path in named if found and path.is_dir()}


def _scans(folder: Path) -> list[tuple[str, ScanSource]]:
    """Each scan with its fold. Only the subsets count: the lung masks have the scans' names."""
    folds = {
        file: fold
        for fold, subset in _subsets(folder).items()
        for file in files_below(subset)
        if not any(part.startswith("seg-lungs") for part in file.relative_to(subset).parts)
    }
    return [(folds[file], ScanSource(uid, file)) for uid, file in by_name(folds).items()]


def _scan_list(folder: Path, here: set[str], listed: set[str], lesions: Path) -> KnownScans | None:
    """People download some subsets only, and the tables cover all ten."""
    if file := luna16_table("seriesuids.csv", folder):
        listed = listed | set(read_scan_list(file))
    table = read_table(lesions)
    absent = set(table.texts(SCAN_ID)) - here
    # Without a list of scans, only a UID of LUNA16's own can be told from a slip of the hand.
    elsewhere = listed or {uid for uid in absent if LUNA16_UID.fullmatch(uid)}
    where = f"the subsets of {folder}" + (" or their scan list" if listed else "")
    refuse_unknown_scans(table, here | elsewhere, where)
    if absent:
        log.warning("%s: %d annotated scans have no image and are left out.", folder, len(absent))
    return KnownScans(here | listed, where) if listed else None
