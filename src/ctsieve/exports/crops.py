"""A cube of the scan and a mask for each finding; with verdicts, also a data set for `train`."""

from __future__ import annotations

import logging
import re
from collections.abc import Iterator
from itertools import product
from pathlib import Path

import numpy as np

from ctsieve.core.dataset import Case
from ctsieve.core.findings import Findings
from ctsieve.core.scan import Scan, transform
from ctsieve.exports.finding import Finding
from ctsieve.exports.job import Row, ScanExport, Written, refuse_to_replace
from ctsieve.exports.tables import ROW_COLUMNS, finding_row
from ctsieve.exports.volumes import is_our_volume, write_volume
from ctsieve.io.tables.names import DIAMETER, POSITION, SCAN_ID

log = logging.getLogger(__name__)

CROPS, CUBES = "crops.csv", "cubes.csv"
LESIONS, EXCLUDED, REJECTED = (f"annotations{n}.csv" for n in ("", "_excluded", "_rejected"))
_MARK = (*POSITION, DIAMETER)
TABLES = {
    CROPS: ("image", "mask", *ROW_COLUMNS, "crop_note"),
    CUBES: ("cube", SCAN_ID, "patient_id", "split", *_MARK, "image", "mask"),
    **dict.fromkeys((LESIONS, EXCLUDED, REJECTED), (SCAN_ID, *_MARK)),
}
CUT_SHORT = "the lesion is larger than the crop"
SUFFIX = ".nii.gz"


def export_scan(job: ScanExport) -> Written:
    """A rejected finding is in no row of crops.csv, but its cube teaches what a lesion is not."""
    findings, folder = job.findings, job.stem.parent
    rejected = findings.columns["verdict"] == "reject"
    rows = np.flatnonzero(findings.flagged | rejected).tolist()
    names = {row: f"{job.stem.name}_{row + 1}" for row in rows}
    images = {row: f"images/{name}{SUFFIX}" for row, name in names.items()}
    masks = {row: f"masks/{names[row]}{SUFFIX}" for row in rows if not rejected[row]}
    paths = [folder / name for name in (*images.values(), *masks.values())]
    for path in paths:
        refuse_to_replace(path, is_our_volume)
    tables: dict[str, list[Row]] = {name: [] for name in (TABLES if job.origin.is_reviewed else ())}
    tables[CROPS] = []
    case = job.case() if job.origin.is_reviewed else None
    scan = job.read_scan() if rows else None
    for finding in (Finding(scan, findings, row) for row in rows) if scan else ():
        row = finding.row
        crop = _write_crop(job, finding, images[row], masks.get(row))
        cells = finding_row(findings, row) | {"image": images[row], "mask": masks.get(row, "")}
        if not rejected[row]:
            cells["crop_note"] = _note(finding, crop, names[row])
            tables[CROPS].append(cells)
        if case and cells["verdict"] in ("accept", "reject"):
            tables[CUBES].append(_cube_row(finding, crop, case, cells) | {"cube": names[row]})
            for table, mark in _marks_in(findings, crop):
                tables[table].append({**mark, SCAN_ID: names[row]})
    for path in _earlier_files(job.stem):
        if path not in paths and is_our_volume(path):
            path.unlink()
    return Written(paths, tables)


def _write_crop(job: ScanExport, finding: Finding, image: str, mask: str | None) -> Scan:
    grid = job.options.size_mm, job.options.spacing_mm
    crop = finding.crop(*grid)
    volumes = {image: crop.hu} | ({mask: finding.mask(*grid).astype(np.uint8)} if mask else {})
    for name, voxels in volumes.items():
        path, affine = job.stem.parent / name, crop.affine[:, [2, 1, 0, 3]]
        write_volume(path, voxels.T, affine, is_limited=bool(job.findings.limits))
    return crop


def _is_whole(finding: Finding, crop: Scan) -> bool:
    outline = finding.outline
    return outline is not None and bool(
        crop.contains(transform(outline.affine, np.argwhere(outline.mask))).all()
    )


def _note(finding: Finding, crop: Scan, name: str) -> str:
    corners_mm = list(product(*np.transpose(crop.bounds_mm)))
    notes = {
        "no outline": finding.outline is None,
        CUT_SHORT: finding.outline is not None and not _is_whole(finding, crop),
        "air beyond the scan's edge": not finding.scan.contains(corners_mm).all(),
    }
    if notes[CUT_SHORT]:
        log.warning("warning: %s: %s. Give a larger --size-mm.", name, CUT_SHORT)
    return "; ".join(note for note, holds in notes.items() if holds)


def _cube_row(finding: Finding, crop: Scan, case: Case, cells: Row) -> dict[str, object]:
    """A mask is left out unless it is the whole lesion, at a size that no reader corrected."""
    cube = {**cells, "patient_id": case.patient_id, "split": case.split or "train"}
    if cells["verdict"] == "reject":
        return cube | dict.fromkeys(_MARK)
    is_true = _is_whole(finding, crop) and not np.isnan(cells["volume_mm3"])
    return cube if is_true else cube | {"mask": ""}


def _marks_in(findings: Findings, crop: Scan) -> Iterator[tuple[str, Row]]:
    """Each finding that reaches into a cube, with the table that it belongs in.

    One without a verdict might be a lesion, if it was likely enough to be flagged or outlined.
    """
    apart_mm = findings.centres_mm - findings.centres_mm.clip(*crop.bounds_mm)
    reaches = np.linalg.norm(apart_mm, axis=1) <= np.nan_to_num(findings.diameters_mm) / 2
    for row in np.flatnonzero(reaches).tolist():
        verdict, is_inside = findings.columns["verdict"][row], not apart_mm[row].any()
        if verdict == "reject":
            table = REJECTED if is_inside else None
        elif verdict == "accept" and is_inside:
            table = LESIONS
        else:
            table = (
                EXCLUDED if verdict or findings.flagged[row] or row in findings.outlines else None
            )
        if table:
            yield table, finding_row(findings, row)


def _earlier_files(stem: Path) -> list[Path]:
    own = re.compile(rf"{re.escape(stem.name)}_[0-9]+{re.escape(SUFFIX)}")
    files = (path for part in ("images", "masks") for path in (stem.parent / part).glob("*"))
    return [path for path in files if own.fullmatch(path.name)]
