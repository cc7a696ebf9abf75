"""Findings as the rows of a table, and the tables that an export writes for a whole run."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ctsieve.core.findings import Findings
from ctsieve.core.marks import Marks
from ctsieve.exports.job import Row, refuse_to_replace
from ctsieve.io.tables import Table, write_table
from ctsieve.io.tables.names import POSITION, SCAN_ID
from ctsieve.measure.columns import (
    FINDING_COLUMNS,
    MEASURED_NUMBERS,
    MEASURED_WORDS,
    POSITION_DECIMALS,
)
from ctsieve.store.keys import sha256
from ctsieve.store.records import EXPORT

RECORD = ".ctsieve-export.json"
ROW_COLUMNS = (SCAN_ID, "finding", *POSITION, *FINDING_COLUMNS, "verdict", "added", "status")


def finding_columns(
    marks: Marks, names: Collection[str] = tuple(FINDING_COLUMNS)
) -> dict[str, Any]:
    """The same columns with or without rows. One that an older run's results lack is blank."""
    values = {"diameter_mm": marks.diameters_mm, "probability": marks.probabilities}
    values |= {name: np.full(len(marks), np.nan) for name in MEASURED_NUMBERS}
    values |= {name: np.full(len(marks), "") for name in MEASURED_WORDS}
    values |= marks.columns
    x, y, z = rounded_cells(marks.centres_mm, POSITION_DECIMALS).T
    columns: dict[str, Any] = {"seriesuid": marks.scan_ids, "coordX": x, "coordY": y, "coordZ": z}
    for name in names:
        cells = values[name] if len(marks) else np.empty(0)
        columns[name] = rounded_cells(cells, FINDING_COLUMNS[name])
    return columns


def rounded_cells(values: NDArray[Any], decimals: int) -> NDArray[Any]:
    """Adding 0 turns -0.0 into 0.0."""
    return values.astype(np.float64).round(decimals) + 0 if values.dtype.kind == "f" else values


def finding_row(findings: Findings, row: int) -> dict[str, Any]:
    """The `ROW_COLUMNS` of one of a run's findings, after any verdicts."""
    one = findings.take([row])
    judged = {name: one.columns[name] for name in ("verdict", "added") if name in one.columns}
    columns = finding_columns(one) | judged
    cells = {name: values.tolist()[0] for name, values in columns.items()}
    return cells | {"finding": row + 1, "status": findings.status}


@dataclass(frozen=True)
class ExportTables:
    """The tables of one format in a folder. A hidden record tells whether one has been edited."""

    folder: Path
    columns: Mapping[str, Sequence[str]]

    def refuse_edited(self) -> None:
        digests = self._digests()
        for name in self.columns:
            refuse_to_replace(self.folder / name, lambda p: sha256(p) == digests.get(p.name))

    def set_aside(self) -> list[str]:
        """Hide the tables, before the files that they describe change. Gives their names."""
        names = [name for name in self.columns if (self.folder / name).is_file()]
        for name in names:
            (self.folder / name).replace(self._aside(name))
        return names

    def put_back(self, names: Sequence[str]) -> None:
        for name in reversed(names):
            self._aside(name).replace(self.folder / name)

    def write(self, rows: Mapping[str, Sequence[Row]]) -> None:
        """A table that `rows` does not name is out of date, and goes.

        The first tables come last, since they are what makes the folder pass for a whole.
        """
        self.refuse_edited()
        digests = self._digests()
        for name, header in reversed(list(self.columns.items())):
            path = self.folder / name
            if name in rows:
                write_table(Table.of(header, ([*map(r.get, header)] for r in rows[name])), path)
                digests[name] = sha256(path)
                EXPORT.write(self.folder / RECORD, {"tables": digests})
            else:
                path.unlink(missing_ok=True)
            self._aside(name).unlink(missing_ok=True)

    def _aside(self, name: str) -> Path:
        return self.folder / f".ctsieve-earlier-{name}"

    def _digests(self) -> dict[str, str]:
        return (EXPORT.read(self.folder / RECORD) or {}).get("tables", {})
