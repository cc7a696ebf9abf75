"""Where a patient stands after all their exams: the rows of patients.csv.

It is worked out from the other two tables' rows, so it holds for results that were stored too.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from ctsieve.measure.density import METAL
from ctsieve.patient_reports.job import Row
from ctsieve.patients.categories import FINAL_URGENCIES
from ctsieve.patients.growth import ChangeKind
from ctsieve.patients.guidelines import GUIDELINES
from ctsieve.patients.guidelines.terms import Guideline
from ctsieve.patients.notes import Urgency

NODULE_CELLS = ("nodule_id", "type", "mean_axis_mm", "volume_mm3", "side", "lobe", "probability")
PATIENT_COLUMNS = (
    *("patient_id", "guideline", "exams", "latest_date", "latest_status", "latest_category"),
    *("open_category", "modifier", "category_by", "date", "seriesuid", *NODULE_CELLS, "change"),
    *("recall", "due_date", "next_step", "needs_human", "new_nodules", "growing_nodules"),
    *("incomplete_exams", "renewed"),
)
WORRYING = (ChangeKind.GROWING, ChangeKind.NEW, ChangeKind.POSSIBLY_GROWING)  # the worst first


@dataclass(frozen=True, eq=False)
class Standing:
    """One patient's rows of exams.csv and nodules.csv."""

    exams: Sequence[Row]
    nodules: Sequence[Row]

    @cached_property
    def guideline(self) -> Guideline:
        return guideline_of(self.exams[0])

    @cached_property
    def measured(self) -> list[Row]:
        return [row for row in self.exams if row["measured"]]

    @cached_property
    def latest(self) -> Row:
        """The most urgent of those that could be the last, by their day or for want of one."""
        last = max(row["date"] or "" for row in self.measured)
        return min((row for row in self.measured if row["date"] in (last, None)), key=self._order)

    @cached_property
    def open_nodules(self) -> list[Row]:
        """Each nodule's last row with a category, the most suspicious first.

        A nodule is closed if it is gone, was rejected or is only metal, or if a reader has given
        a later exam its final category. One that was not followed stays as it last was.
        """
        numbers = {row["seriesuid"]: row["exam"] for row in self.measured}
        final = max((row["exam"] for row in self.measured if self._is_final(row)), default=0)
        last: dict[str, Row] = {}
        for row in self.nodules:
            if row["category"]:
                last[row["nodule_id"]] = row
            elif row["change"] != ChangeKind.NOT_COMPARABLE or row["type"] == METAL:
                last.pop(row["nodule_id"], None)
        rows = [row for row in last.values() if numbers[row["seriesuid"]] >= final]
        return sorted(rows, key=lambda row: (*self._order(row), *_worry(row)))

    @cached_property
    def deciding(self) -> Row:
        """The row, of an exam or a nodule, that has the highest open category."""
        return min(self._open_rows, key=self._order)

    @cached_property
    def nodule(self) -> Row | None:
        """The deciding nodule."""
        if "nodule_id" in self.deciding:
            return self.deciding
        own = [row for row in self.open_nodules if row["seriesuid"] == self.deciding["seriesuid"]]
        named = (row for row in own if row["nodule_id"] == self.deciding["deciding_nodule"])
        return next(named, None) or next(iter(own or self.open_nodules), None)

    @property
    def changed(self) -> list[Row]:
        """The open nodules that are new or growing, or may be."""
        return [row for row in self.open_nodules if row["change"] in WORRYING]

    @property
    def incomplete(self) -> list[Row]:
        return [row for row in self.measured if row["status"] != "ok"]

    @property
    def questions(self) -> list[str]:
        cells = (row["needs_human"] for row in reversed(self.measured))
        return [*dict.fromkeys(line for cell in cells if cell for line in cell.split(" | "))]

    @property
    def sort_key(self) -> tuple[Any, ...]:
        """By category, and within one by growth and then by size."""
        return *self._order(self.deciding), *(_worry(self.nodule) if self.nodule else (9, 0))

    def row(self) -> Row:
        deciding, latest, nodule = self.deciding, self.latest, self.nodule or {}
        recalled = [row for row in self._open_rows if row["recall"]]
        dues = [row["due_date"] for row in recalled or [latest] if row["due_date"]]
        changes = [row["change"] for row in self.changed]
        cells = {name: nodule.get(name) for name in (*NODULE_CELLS, "change")}
        cells |= {n: deciding[n] for n in ("patient_id", "category_by", "date", "seriesuid")}
        cells |= {f"latest_{name}": latest[name] for name in ("date", "status", "category")}
        cells |= {
            "guideline": self.guideline.name,
            "exams": len(self.measured),
            "open_category": deciding["category"],
            "modifier": latest["modifier"] or self.exam_of(deciding)["modifier"],
            "recall": bool(recalled),
            "due_date": min(dues, default=None),
            "next_step": deciding["next_step"],
            "needs_human": " | ".join(self.questions) or None,
            "new_nodules": changes.count(ChangeKind.NEW),
            "growing_nodules": changes.count(ChangeKind.GROWING),
            "incomplete_exams": len(self.incomplete),
            "renewed": all(row["renewed"] for row in self.exams),
        }
        return {name: cells[name] for name in PATIENT_COLUMNS}

    def exam_of(self, row: Row) -> Row:
        return next(exam for exam in self.measured if exam["seriesuid"] == row["seriesuid"])

    @cached_property
    def _open_rows(self) -> list[Row]:
        return [self.latest, *self._left_open()]

    def _left_open(self) -> Iterator[Row]:
        """What earlier exams found, and no later one has dealt with.

        Where a reader has called for a work-up, only a reader can say that it is over.
        """
        for exam in reversed([row for row in self.measured if row is not self.latest]):
            own = [row for row in self.open_nodules if row["seriesuid"] == exam["seriesuid"]]
            later = [row for row in self.measured if row["exam"] > exam["exam"]]
            if not exam["final_category"]:
                yield from own
            elif not any(map(self._is_final, later)):
                needs_reader = FINAL_URGENCIES.get(exam["final_category"]) == Urgency.WORK_UP
                if own or needs_reader or all(row["status"] != "ok" for row in later):
                    yield exam

    def _is_final(self, exam: Row) -> bool:
        return exam["final_category"] not in (None, "0") and exam["category_by"] == "reader"

    def _order(self, row: Row) -> tuple[bool, int]:
        return category_order(row, self.guideline)


def standings(exams: Iterable[Row], nodules: Iterable[Row]) -> list[Standing]:
    by_patient = grouped(nodules, "patient_id")
    return [
        Standing(rows, by_patient.get(n, [])) for n, rows in grouped(exams, "patient_id").items()
    ]


def guideline_of(exam: Row) -> Guideline:
    return next(each for each in GUIDELINES.values() if each.name == exam["guideline"])


def category_order(row: Row, guideline: Guideline) -> tuple[bool, int]:
    """The more urgent sorts first."""
    return not row["recall"], guideline.by_urgency.index(row["category"])


def grouped(rows: Iterable[Row], column: str) -> dict[str, list[Row]]:
    groups: dict[str, list[Row]] = {}
    for row in rows:
        groups.setdefault(row[column], []).append(row)
    return groups


def _worry(nodule: Row) -> tuple[int, float]:
    change = WORRYING.index(nodule["change"]) if nodule["change"] in WORRYING else len(WORRYING)
    return change, -(nodule["mean_axis_mm"] or nodule["diameter_mm"] or 0)
