"""Keep what an earlier report knew of a patient whose report cannot be made again."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from ctsieve.patient_reports import folder as layout
from ctsieve.patient_reports.job import PatientJob, PatientResult, Row
from ctsieve.patient_reports.pages.writing import patient_page
from ctsieve.patient_reports.standing import category_order, grouped, guideline_of

_NAMING_NODULES = (
    "nodule_id",
    "deciding_nodule",
    "rule",
    "next_step",
    "needs_human",
    "notes",
    "review",
)
_NODULE_ID = re.compile(r"\bN\d+\b")


def with_earlier(
    job: PatientJob, fresh: PatientResult, old: PatientResult, folder: Path
) -> PatientResult:
    """An earlier report's result on the patient, in place of a `fresh` one that is degraded.

    An exam is taken from the fresh one only if it is new or has become more urgent, since neither
    may wait. The page is then written again, and links to the earlier one for the pictures.
    """
    name = job.patient.id
    exams = [row for row in old.exams if row["seriesuid"] in job.persons]
    before = {row["seriesuid"]: row for row in exams}
    rules = guideline_of(exams[0])

    def supersedes(row: Row) -> bool:
        if row["guideline"] != rules.name:
            return False
        known = before.get(row["seriesuid"])
        if known is None or not known["measured"]:
            return known is None
        has_result = row["nodules"] is not None and row["category"] != rules.incomplete.name
        return has_result and category_order(row, rules) < category_order(known, rules)

    numbers = {row["exam"] for row in fresh.exams if row["measured"] and supersedes(row)}
    newer = [row for row in fresh.exams if row["exam"] in numbers]
    ids = {row["seriesuid"] for row in newer}
    kept = [row | {"patient_id": name, "renewed": False} for row in exams]
    kept = [row for row in kept if row["seriesuid"] not in ids]
    is_kept = {row["seriesuid"] for row in kept}
    nodules = [row | {"patient_id": name} for row in old.nodules if row["seriesuid"] in is_kept]
    problem = (
        f"patient {name!r}: could not be renewed, so the earlier report's results are kept. "
        "They take no account of later verdicts, tables or options."
    )
    if left_out := job.persons.keys() - is_kept - ids:
        problem += f" They lack {len(left_out)} scan(s), such as {min(left_out)}."
    result = replace(old, exams=kept, nodules=nodules, problems=(*fresh.problems, problem))
    is_renamed = old.exams[0]["patient_id"] != name
    if not newer and not is_renamed and len(kept) == len(old.exams) and job.page in old.files:
        return result

    newer, added = _renamed(nodules, newer, [r for r in fresh.nodules if r["seriesuid"] in ids])
    exams = _numbered([*grouped(kept, "exam").values(), *grouped(newer, "exam").values()])
    order = {row["seriesuid"]: row["exam"] for row in exams}
    nodules = sorted([*nodules, *added], key=lambda row: order[row["seriesuid"]])
    files = {n: b"" for n in old.files if not n.startswith(f"{layout.PAGES}/")}
    link = layout.earlier_page(job.page)
    if is_renamed:  # the earlier page shows the id that the user has replaced
        files = {n: data for n, data in files.items() if not n.startswith(f"{layout.EARLIER}/")}
    elif link not in files and (old_page := _stored_page(folder, job.page, old)):
        files[link] = old_page.read_bytes()
    page = patient_page(exams, nodules, {}, job.setup, earlier=link if link in files else "")
    return replace(result, exams=exams, nodules=nodules, files=files | {job.page: page.encode()})


def _stored_page(folder: Path, page: str, result: PatientResult) -> Path | None:
    return layout.located(folder, page, result.digests[page]) if page in result.files else None


def _numbered(exams: Sequence[Sequence[Row]]) -> list[Row]:
    """Each exam's rows, in order of date and with numbers to match."""
    ordered = sorted(exams, key=lambda rows: (rows[0]["date"] is None, rows[0]["date"] or ""))
    return [row | {"exam": number} for number, rows in enumerate(ordered, 1) for row in rows]


def _renamed(
    kept: Sequence[Row], exams: Sequence[Row], nodules: Sequence[Row]
) -> tuple[list[Row], list[Row]]:
    """Nodules that could not be matched with the kept ones must not share their ids."""
    last = max((int(row["nodule_id"][1:]) for row in kept), default=0)
    names = {old: f"N{n}" for n, old in enumerate(grouped(nodules, "nodule_id"), last + 1)}

    def renamed(row: Row) -> Row:
        cells = ((column, row.get(column)) for column in _NAMING_NODULES)
        return row | {c: _NODULE_ID.sub(lambda m: names.get(m[0], m[0]), t) for c, t in cells if t}

    return [*map(renamed, exams)], [*map(renamed, nodules)]
