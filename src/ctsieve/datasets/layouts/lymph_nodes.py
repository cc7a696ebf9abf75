"""TCIA CT Lymph Nodes: a folder of DICOM for each case, and lists of points apart from them."""

import re
import zipfile
import zlib
from dataclasses import replace
from pathlib import Path, PurePosixPath

import numpy as np

from ctsieve.core.dataset import Case, ScanSource
from ctsieve.core.errors import InputError
from ctsieve.core.marks import Marks
from ctsieve.core.scan import Floats
from ctsieve.datasets.files import files_below
from ctsieve.datasets.layouts.images import by_name, downloaded
from ctsieve.io.tables import Table
from ctsieve.io.tables.numbers import read_numbers

NAME = "TCIA CT Lymph Nodes"

_NODES = "_lymphnodes_physicalPoints.txt"
_LIST = re.compile(r"[^.].*_(lymphnodes_sizes|(lymphnodes|posCADe|negCADe)_physicalPoints)\.txt")
_GROUPS = {"MED": "mediastinum", "ABD": "abdomen"}
_MAX_LIST_BYTES = 2**26  # of all lists together; the real ones have 0.2 MB

Lists = dict[str, bytes]


def matches(folder: Path) -> bool:
    if folder.suffix.lower() == ".zip" and folder.is_file():
        try:
            with zipfile.ZipFile(folder) as archive:
                return any(name.endswith(_NODES) for name in archive.namelist())
        except (zipfile.BadZipFile, OSError, ValueError, NotImplementedError):
            return False  # the scan reader says what is wrong with it
    places = ("", "*_LYMPH_*/", "*/*_LYMPH_*/", "*LYMPH*/*LYMPH*/*_LYMPH_*/")
    return folder.is_dir() and any(any(folder.glob(f"{place}*{_NODES}")) for place in places)


def sources(folder: Path) -> list[ScanSource]:
    return _sources(folder, _lists(folder))


def cases(folder: Path) -> list[Case]:
    lists = _lists(folder)
    proposed = sorted({name.rsplit("_", 2)[0] for name in lists if "CADe_" in name})
    for case in proposed:
        if case + _NODES not in lists:
            raise InputError(
                f"{folder}: {case} has candidates but no {case}{_NODES}. Unpack the "
                "annotations again."
            )
    return [
        Case(
            source.id,
            source.id,
            source,
            lesions=_nodes(source.id, lists),
            candidates=_candidates(source.id, lists) if proposed else None,
            group=_GROUPS.get(source.id[:3], ""),
        )
        for source in _sources(folder, lists)
    ]


def _sources(folder: Path, lists: Lists) -> list[ScanSource]:
    ids = dict.fromkeys(sorted(n.removesuffix(_NODES) for n in lists if n.endswith(_NODES)))
    files = [file for file in files_below(folder) if file.suffix != ".txt"]
    # The folders of annotations and of masks are named after the cases too.
    dicom = {file.parent for file in files if file.suffix.lower() in (".dcm", "")}
    images = {
        place.name: place
        for series in sorted(dicom)
        for place in (series, *series.parents)
        if place.name in ids and place.is_relative_to(folder)
    }
    volumes = by_name((file for file in files if "MASK" not in file.parent.name.upper()), ids)
    return downloaded(ids, volumes | images, folder)


def _lists(folder: Path) -> Lists:
    """The lists of points and sizes by file name, from a folder or a zip."""
    if folder.is_dir():
        files = [file for file in files_below(folder) if _LIST.fullmatch(file.name)]
        _check_size(folder, sum(file.stat().st_size for file in files))
        return {file.name: file.read_bytes() for file in files}
    try:
        with zipfile.ZipFile(folder) as archive:
            named = {PurePosixPath(item.filename).name: item for item in archive.infolist()}
            members = {name: item for name, item in named.items() if _LIST.fullmatch(name)}
            _check_size(folder, sum(item.file_size for item in members.values()))
            return {name: archive.read(item) for name, item in members.items()}
    except (zipfile.BadZipFile, zlib.error, RuntimeError) as error:
        raise InputError(f"{folder}: cannot be unpacked ({error}). Download it again.") from error


def _check_size(folder: Path, size: int) -> None:
    if size > _MAX_LIST_BYTES:
        raise InputError(
            f"{folder}: its lists of points are past the limit of {_MAX_LIST_BYTES // 2**20} MiB. "
            "Give that many points as a data set with a candidates.csv."
        )


def _numbers(name: str, lists: Lists, columns: tuple[str, ...], spare: int = 0) -> Floats:
    """The (N, columns) numbers of one list, whose rows may have `spare` more."""
    lines = lists[name].decode("utf-8-sig", errors="replace").splitlines()
    rows = {number: line.split() for number, line in enumerate(lines, 1) if line.strip()}
    for number, row in rows.items():
        if not len(columns) <= len(row) <= len(columns) + spare:
            raise InputError(
                f"{name}, row {number}: expected {' '.join(columns)}, got {len(row)} values. "
                "Unpack the file again."
            )
    table = Table.of(columns, (row[: len(columns)] for row in rows.values()), name)
    table = replace(table, row_numbers=np.array(list(rows), np.int64))
    return np.column_stack(read_numbers(table, columns))


def _nodes(case: str, lists: Lists) -> Marks:
    centres_mm = _numbers(case + _NODES, lists, ("x", "y", "z"))
    name = f"{case}_lymphnodes_sizes.txt"
    if name not in lists:
        return Marks.of(case, centres_mm)
    # An abdominal list's second column is its first one in pixels, and not a long axis.
    sizes_mm = _numbers(name, lists, ("size",), spare=1)[:, 0]
    if len(sizes_mm) != len(centres_mm):
        raise InputError(
            f"{name}: has {len(sizes_mm)} sizes for {len(centres_mm)} nodes. Unpack it again."
        )
    return Marks.of(case, centres_mm, diameters_mm=np.where(sizes_mm > 0, sizes_mm, np.nan))


def _candidates(case: str, lists: Lists) -> Marks:
    names = {1: f"{case}_posCADe_physicalPoints.txt", 0: f"{case}_negCADe_physicalPoints.txt"}
    return Marks.concatenate(
        Marks.of(case, _numbers(name, lists, ("x", "y", "z")), columns={"class": label})
        for label, name in names.items()
        if name in lists
    )
