"""ctsieve's own layout: scans.csv and annotations.csv in one folder."""

from pathlib import Path

from ctsieve.core.dataset import Case, ScanSource
from ctsieve.core.errors import InputError
from ctsieve.core.marks import Marks
from ctsieve.datasets.files import entries, files_below, find_table, named_paths
from ctsieve.datasets.layouts.annotations import KnownScans, with_annotations
from ctsieve.datasets.layouts.images import NO_IMAGE, by_name, has_image
from ctsieve.datasets.layouts.writing import refuse_newer_format
from ctsieve.io.scan_lists import CUT_FROM, fully_annotated, patients_of, splits_of
from ctsieve.io.scans import identity_of
from ctsieve.io.tables import Table, read_table
from ctsieve.io.tables.names import SCAN_ID

NAME = "ctsieve"


def matches(folder: Path) -> bool:
    return find_table("scans.csv", folder) is not None


def sources(folder: Path) -> list[ScanSource]:
    return _sources(scan_table(folder), folder)


def cases(folder: Path) -> list[Case]:
    scans = listed(folder)
    lesions = find_table("annotations.csv", folder)
    if lesions is None:
        raise InputError(
            f"{folder}: has no annotations.csv. Add one with the columns "
            "seriesuid,coordX,coordY,coordZ,diameter_mm and a row for each lesion."
        )
    return with_annotations(
        scans,
        KnownScans({case.id for case in scans}, str(folder / "scans.csv")),
        lesions=lesions,
        excluded=find_table("annotations_excluded.csv", folder),
        rejected=find_table("annotations_rejected.csv", folder),
        candidates=find_table("candidates.csv", folder),
    )


def listed(folder: Path) -> list[Case]:
    """The cases of scans.csv, without their marks."""
    table = scan_table(folder)
    return described(table, _sources(table, folder))


def scan_table(folder: Path) -> Table:
    """The folder's scans.csv, with one row for each scan."""
    refuse_newer_format(folder)
    return one_row_each(read_table(find_table("scans.csv", folder) or folder / "scans.csv"))


def one_row_each(table: Table) -> Table:
    """A list of scans without its repeated rows. One id for two different rows is an error."""
    patients_of(table)
    rows: dict[str, int] = {}
    for row, scan_id in enumerate(table.texts(SCAN_ID)):
        first = rows.setdefault(scan_id, row)
        if first != row and (table.cells[first] != table.cells[row]).any():
            problem = f"is in row {table.row_numbers[first]} too. Give each scan its own id."
            raise table.error(row, SCAN_ID, problem)
    return table.take(list(rows.values()))


def described(table: Table, scans: list[ScanSource]) -> list[Case]:
    """Cases without marks, from a scan table and each row's source."""
    patients, *labels = (
        table.texts(name, required=False) for name in ("patient_id", "fold", "group", CUT_FROM)
    )
    rows = zip(scans, patients, fully_annotated(table), splits_of(table), *labels, strict=True)
    none = Marks.empty()
    return [
        Case(
            source.id,
            patient or patient_of(source),
            source,
            lesions=none,
            excluded=none,
            rejected=none,
            fully_annotated=fully,
            split=split,
            fold=fold,
            group=group,
            sub_volume=source.sub_volume,
            cut_from=cut_from,
        )
        for source, patient, fully, split, fold, group, cut_from in rows
    ]


def patient_of(source: ScanSource) -> str:
    """The patient in a scan's DICOM header. Any other scan stands for a patient of its own."""
    there = has_image(source) and source.path.exists()
    return identity_of(source).patient if there else source.id


def _sources(table: Table, folder: Path) -> list[ScanSource]:
    ids = table.texts(SCAN_ID)
    if table.has("path"):
        paths = named_paths(table.texts("path"), folder)
    else:
        named = {path.name: path for path in entries(folder) if path.is_dir()}
        named |= by_name(files_below(folder), set(ids))
        paths = [named.get(scan_id, NO_IMAGE) for scan_id in ids]
    series = table.texts("dicom_series", required=False)
    rows = zip(ids, paths, series, table.texts(CUT_FROM, required=False), strict=True)
    return [
        ScanSource(scan_id, path, uid or None, sub_volume=bool(cut_from))
        for scan_id, path, uid, cut_from in rows
    ]
