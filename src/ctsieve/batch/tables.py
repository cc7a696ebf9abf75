"""The tables that runs write: findings.csv, a list of candidates, and scored.csv."""

from __future__ import annotations

import logging
from collections.abc import Collection, Iterable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ctsieve.batch.results import Finished, Outcomes
from ctsieve.core.errors import InputError
from ctsieve.core.findings import FINDING, OWN
from ctsieve.core.marks import FRAME, Marks
from ctsieve.exports.tables import finding_columns, rounded_cells
from ctsieve.io.marks import marks_of, marks_table
from ctsieve.io.tables import Table, read_table, write_table
from ctsieve.io.tables.column import TEXT
from ctsieve.io.tables.names import SCAN_ID, key
from ctsieve.measure.columns import FINDING_COLUMNS, SCORE_DECIMALS
from ctsieve.model.incoming import read_incoming, warn_of_disagreement
from ctsieve.store.keys import content_key

log = logging.getLogger(__name__)

SCORES = ("probability", "flagged", "spread_views", "spread_experts", "views")
ADDED = (*SCORES, "score_status", FINDING, OWN)
OUTSIDE = "outside the scan"
_CANDIDATE_COLUMNS = ("diameter_mm", "probability")


def findings_table(marks: Marks, names: Collection[str] = tuple(FINDING_COLUMNS)) -> Table:
    return Table.blank(len(marks)).with_columns(finding_columns(marks, names))


def write_candidates(parts: Iterable[Marks], path: Path) -> None:
    write_table(findings_table(Marks.concatenate(parts), _CANDIDATE_COLUMNS), path)


def is_candidate_list(path: Path) -> bool:
    with suppress(InputError):
        return read_table(path).header == findings_table(Marks.empty(), _CANDIDATE_COLUMNS).header
    return False


def check_replaceable(path: Path) -> None:
    """Before any work: refuse a name that cannot be written, or a file that is something else."""
    if path.exists() and not path.is_file():
        raise InputError(f"{path} is not an ordinary file. Give the name of a CSV file to write.")
    if path.name.lower().removesuffix(".gz").endswith((".json", ".fcsv", ".xlsx", ".xls")):
        raise InputError(f"{path}: candidates are written as CSV. Give a name that ends in .csv.")
    if path.is_file() and path.stat().st_size and not is_candidate_list(path):
        raise InputError(
            f"{path} exists and is not a list that `ctsieve candidates` wrote. "
            "Move it, or choose another name."
        )


def read_candidates(
    path: Path, scan_ids: Collection[str] = (), input_scores: str = "auto"
) -> tuple[Table, dict[str, Marks]]:
    """The list as text, and each scan's rows as marks in the list's own frame.

    Their scores are log odds. The scale is read from the whole list, and never from the scans
    that happen to be given.
    """
    table = marks_table(path)
    marks = marks_of(table)
    if not len(marks):
        raise InputError(f"{path}: lists no candidates. Give a table with at least one row.")
    scale, logits = read_incoming(marks, input_scores)
    if scale == "ignore":
        log.info("%s: no scores of its own are used, so the model's stand alone", path.name)
    else:
        log.info("%s: its scores are fused with the model's (--input-scores %s)", path.name, scale)
    frame = {name: values for name, values in marks.columns.items() if name == FRAME}
    by_name = replace(marks, probabilities=logits, columns=frame).by_scan()
    ids = _scans_named(by_name, scan_ids)
    return table, {ids[name]: part for name, part in by_name.items()}


def _scans_named(names: Collection[str], scan_ids: Collection[str]) -> dict[str, str]:
    """The scan that each name of a list means. nnDetection's `case` is the image `case_0000`."""
    free = set(scan_ids) - set(names)
    found = {}
    for name in names:
        others = () if name in scan_ids else (f"{name}_0000", f"{name.replace('.', '_')}_0000")
        found[name] = next((other for other in others if other in free), name)
        free.discard(found[name])
    return found


def table_digest(table: Table) -> str:
    return content_key(table.header, [content_key(c.cells.tolist()) for c in table.columns])


def check_overlap(table: Table, marks: dict[str, Marks], scan_ids: Collection[str]) -> None:
    """Refuse a list that belongs to other scans, and warn of rows whose scan was not given."""
    given = set(scan_ids)
    absent = [scan_id for scan_id in marks if scan_id not in given]
    if len(absent) == len(marks):
        raise InputError(
            f"{table.name}: names none of the scans. Its {SCAN_ID} values are like {absent[0]!r}, "
            f"and the scans' ids like {min(given)!r}. An id is the DICOM series UID, a volume "
            "file's name without its suffix, or what a data set's scans.csv says."
        )
    if absent:
        log.warning(
            "warning: %s rows of %s name scans that were not given, such as %r. "
            "They stay in scored.csv without a score.",
            f"{sum(len(marks[scan_id]) for scan_id in absent):,}",
            table.name,
            absent[0],
        )


def scored_table(table: Table, outcomes: Outcomes) -> Table:
    """Every row and column of the list, then the `ADDED` columns. Unscored rows have blanks."""
    rows_by_scan: dict[str, list[int]] = {}
    for row, scan_id in enumerate(table.texts(SCAN_ID)):
        rows_by_scan.setdefault(scan_id, []).append(row)
    added: dict[str, NDArray[Any]] = {name: np.full(len(table), "", TEXT) for name in ADDED}
    ids, parts = _scans_named(rows_by_scan, set(outcomes)), []
    for name, rows in rows_by_scan.items():
        outcome = outcomes.get(ids[name])
        if not isinstance(outcome, Finished) or len(outcome.result.scored or ()) != len(rows):
            added["score_status"][rows] = "scan failed" if outcome else "scan not given"
            continue
        parts.append(outcome.result.scored or Marks.empty())
        for column, values in _added_cells(parts[-1], outcome.result.findings.status).items():
            added[column][rows] = values
    warn_of_disagreement(Marks.concatenate(parts))
    return replace(table, header=_renamed(table.header)).with_columns(added)


def _added_cells(scored: Marks, status: str) -> dict[str, NDArray[Any]]:
    """The results of the first release have no `finding` and no `model_probability`."""
    values = {"probability": scored.probabilities, **scored.columns}
    columns = {n: rounded_cells(values[n], SCORE_DECIMALS) for n in ADDED if n in values}
    texts = Table.blank(len(scored)).with_columns(columns).columns
    cells = {name: column.cells for name, column in zip(columns, texts, strict=True)}
    if FINDING in cells:
        cells[FINDING][values[FINDING] == 0] = ""
    unseen = values["views"] == 0
    for name in cells.keys() & {OWN, "spread_views", "spread_experts"}:
        cells[name][unseen] = ""
    return cells | {"score_status": np.where(unseen, OUTSIDE, status)}


def without_scores(table: Table) -> Table:
    """The user's part of a scored.csv."""
    return table.select(range(table.header.index(ADDED[0])))


def _renamed(header: tuple[str, ...]) -> tuple[str, ...]:
    """A column of the user's that shares a name with an added one gets `input_` in front."""
    ours = {key(name) for name in ADDED}
    taken = ours | {key(name) for name in header}
    names = []
    for name in header:
        if key(name) in ours:
            while key(name) in taken:
                name = f"input_{name.strip()}"
            taken.add(key(name))
        names.append(name)
    return tuple(names)
