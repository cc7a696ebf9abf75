"""Hand the rows of a data set's tables of marks out to its cases."""

import logging
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from ctsieve.core.dataset import Case
from ctsieve.core.marks import Marks
from ctsieve.io.marks import marks_of
from ctsieve.io.scan_lists import refuse_unknown_scans
from ctsieve.io.tables import Table, read_table
from ctsieve.io.tables.names import DIAMETER

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class KnownScans:
    """The ids that rows may name, and what to call that list in a message."""

    ids: Collection[str]
    name: str


def with_annotations(
    cases: Sequence[Case],
    listed: KnownScans | None,
    *,
    lesions: Path | None,
    excluded: Path | None,
    candidates: Path | None,
    rejected: Path | None = None,
) -> list[Case]:
    """The cases with their marks. A row whose scan is not `listed` is an error."""
    found = [_by_scan(path, listed) for path in (lesions, excluded, rejected)]
    proposed = _by_scan(candidates, listed, classes=True)
    none = Marks.empty()
    return [
        replace(
            case,
            lesions=found[0].get(case.id, none),
            excluded=found[1].get(case.id, none),
            rejected=found[2].get(case.id, none),
            candidates=proposed.get(case.id, none) if candidates else None,
        )
        for case in cases
    ]


def _by_scan(
    path: Path | None, listed: KnownScans | None, *, classes: bool = False
) -> dict[str, Marks]:
    if path is None:
        return {}
    table = read_table(path)
    marks = marks_of(table)
    if listed is not None:
        refuse_unknown_scans(table, listed.ids, listed.name)
    if classes and "class" in marks.columns:
        marks = replace(marks, columns={**marks.columns, "class": _classes(table, marks)})
    if (marks.diameters_mm == 0).any():
        log.warning("%s: a %s of 0 is taken as not known.", path, DIAMETER)
        marks.diameters_mm[marks.diameters_mm == 0] = np.nan
    return {scan_id: marks.take(_as_slice(rows)) for scan_id, rows in marks.rows_by_scan().items()}


def _as_slice(rows: NDArray[np.intp]) -> NDArray[np.intp] | slice:
    """Rising rows as a slice if they follow each other, which spares a copy of the table."""
    return slice(rows[0], rows[-1] + 1) if rows[-1] - rows[0] < len(rows) else rows


def _classes(table: Table, marks: Marks) -> NDArray[np.int64]:
    values = marks.columns["class"]
    if values.dtype == object:
        values = np.array([{"0": 0, "1": 1}.get(cell, -1) for cell in values])
    if (wrong := ~np.isin(values, (0, 1))).any():
        problem = "is not a class. Write 1 for a lesion and 0 for none, or remove the column."
        raise table.error(int(wrong.argmax()), "class", problem)
    return values.astype(np.int64)
