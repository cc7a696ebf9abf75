"""A nodule of a report through its exams, as the rows of a figure."""

from __future__ import annotations

from functools import cache, partial
from pathlib import Path

import numpy as np

from ctsieve.batch.run import Run
from ctsieve.core.errors import InputError
from ctsieve.exports.drawing import field_for
from ctsieve.exports.figure import FigureRow
from ctsieve.exports.finding import caption_of
from ctsieve.io.marks import marks_of
from ctsieve.io.tables import Table, read_table
from ctsieve.model.detector import load_model
from ctsieve.patient_reports.folder import NODULES
from ctsieve.verdicts.rows import SAME_PLACE_MM
from ctsieve.verdicts.runs import VerdictsChoice, chosen_verdicts, reviewed_findings

MOST_NAMED = 8


def nodule_rows(
    report: Path,
    run: Run,
    patient: str | None,
    nodule: str | None,
    *,
    verdicts: VerdictsChoice = None,
    field_mm: float | None = None,
) -> list[FigureRow]:
    """All at one scale, with the report's sizes. An id may be None if there is only one."""
    table = _only(read_table(report / NODULES), "patient_id", patient, "--patient")
    table = _only(table, "nodule_id", nodule, "--nodule")
    marks, given = marks_of(table), chosen_verdicts(run, verdicts)
    field_mm = field_mm or field_for(float(np.fmax.reduce(marks.diameters_mm)))
    model = cache(partial(load_model, run.model_folder, device="cpu"))
    rows = []
    for row, (scan_id, centre_mm) in enumerate(zip(marks.scan_ids, marks.centres_mm, strict=True)):
        cells = dict(zip(table.header, table.cells[row].tolist(), strict=True))
        scan, findings = run.read_scan(scan_id), reviewed_findings(run, scan_id, given)
        apart_mm = np.linalg.norm(findings.centres_mm - centre_mm, axis=1)
        at_place = [n for n in findings.outlines if apart_mm[n] <= SAME_PLACE_MM]
        outline = findings.outlines[at_place[0]] if at_place else None
        if outline is None and cells["volume_mm3"]:  # it was measured in hindsight
            outline = model().measure(scan, [centre_mm], marks.diameters_mm[row])[0].outline
        what = ", ".join(filter(None, (caption_of(cells), cells["change"])))
        caption = f"{cells['date'] or 'No date'}: {what}"
        rows.append(FigureRow.cut(caption, scan, centre_mm, outline, field_mm))
    return rows


def _only(table: Table, column: str, wanted: str | None, option: str) -> Table:
    cells = table.texts(column)
    known = list(dict.fromkeys(cells))
    if not known:
        raise InputError(f"{table.name}: lists no nodule, so there is none to draw.")
    if wanted is None and len(known) == 1:
        return table
    if wanted not in known:
        named = ", ".join(known[:MOST_NAMED]) + ", ..." * (len(known) > MOST_NAMED)
        raise InputError(f"{table.name}: give {option} one of its {column} values: {named}.")
    return table.take(np.array(cells) == wanted)
