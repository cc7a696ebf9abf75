"""What several readers' verdicts on one scan come to. No reader wins over another.

The review page has the same rule for disputes in `agreement.js`.
"""

from __future__ import annotations

import logging
import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Any

from ctsieve.core.findings import Findings
from ctsieve.verdicts.answers import (
    EXAM_QUESTIONS,
    NODULE_QUESTIONS,
    ExamAnswers,
    NoduleAnswers,
    Question,
)
from ctsieve.verdicts.files import reader_names
from ctsieve.verdicts.places import Place, places_of
from ctsieve.verdicts.rows import (
    CORRECTED,
    CORRECTED_SIZES,
    FULLY_READ,
    Verdict,
    place_text,
    reader_key,
)

log = logging.getLogger(__name__)

CONSENSUS = "consensus"  # the reader whose word, where it gives one, replaces all others
DISPUTED = "disputed"
SIZES_AGREE_MM = 2.0
_SETTLE = f"Settle it as the reader `{CONSENSUS}`."

Said = list[tuple[str, Any]]  # readers' names, each with a word or a size


@dataclass(frozen=True, eq=False)
class Decision:
    """The readers' word on one place. `finding` is its row among the findings, if it has one.

    `verdict` is the one that they share, `disputed`, or blank if they only remarked on it. `lead`
    gives the place and its measurements. `corrected` has the mean of their sizes, and their type,
    which is blank if they gave several. `dispute` says in words what they differ on, and
    `is_correction_disputed` whether a size or the type is among that.
    """

    finding: int | None
    lead: Verdict
    verdict: str
    accepted_by_any: bool
    corrected: dict[str, Any]
    answers: NoduleAnswers
    dispute: str = ""
    is_correction_disputed: bool = False

    @property
    def corrected_axes_mm(self) -> tuple[float, float] | None:
        if "corrected_long_mm" not in self.corrected:
            return None
        return self.corrected["corrected_long_mm"], self.corrected["corrected_short_mm"]

    @property
    def diameter_mm(self) -> float:
        axes = self.corrected_axes_mm
        return fmean(axes) if axes else self.lead.diameter_mm


@dataclass(frozen=True, eq=False)
class Reading:
    """All that is decided of one scan's places."""

    decisions: tuple[Decision, ...] = ()
    fully_read: bool = False


def reading_of(rows: Sequence[Verdict], findings: Findings | None = None) -> Reading:
    """From the rows on one scan, and its findings if known. Each dispute is logged as a warning."""
    read_by = reader_names(row for row in rows if row.verdict == FULLY_READ)
    judged = [p for p in places_of(rows, findings) if any(row.judgement for row in p.rows)]
    decisions = tuple(_decided(place, read_by) for place in judged)
    for decision in (each for each in decisions if each.dispute):
        where = decision.lead.scan_id, place_text(decision.lead.centre_mm)
        problem = "warning: %s: the readers dispute the place at %s: %s. %s"
        log.warning(problem, *where, decision.dispute, _SETTLE)
    return Reading(decisions, bool(read_by))


def agreed_on_exam(rows: Sequence[Verdict]) -> ExamAnswers:
    """From the rows on all of an exam's scans. A dispute is logged as a warning."""
    on_scans = [row for row in rows if row.centre_mm is None]
    values, disputes = _answers(on_scans, EXAM_QUESTIONS)
    if disputes:
        problem = "warning: %s: the readers dispute the exam: %s. %s"
        log.warning(problem, on_scans[0].scan_id, "; ".join(disputes), _SETTLE)
    return ExamAnswers(**values)


def _decided(place: Place, read_by: Sequence[str]) -> Decision:
    said = _said(place.rows, "verdict")
    if any(word == "accept" and reader_key(name) != CONSENSUS for name, word in said):
        # To read a whole scan and mark nothing there is to say that nothing is there.
        spoke = {CONSENSUS, *(reader_key(name) for name, _ in said)}
        said += [(name, "no lesion") for name in read_by if reader_key(name) not in spoke]
    words = {word for _, word in said}
    believers = [row for row in place.rows if row.verdict != "reject" and words != {"reject"}]
    corrected, disputes = _corrections(believers)
    answers, disputed_answers = _answers(believers, NODULE_QUESTIONS)
    return Decision(
        finding=place.finding,
        lead=min(place.rows, key=_lead_rank),
        verdict=DISPUTED if len(words) > 1 else "".join(words),
        accepted_by_any="accept" in words,
        corrected=corrected,
        answers=NoduleAnswers(**answers),
        dispute="; ".join([_each(said)] * (len(words) > 1) + disputes + disputed_answers),
        is_correction_disputed=bool(disputes),
    )


def _lead_rank(row: Verdict) -> tuple[Any, ...]:
    """A measured lesion before one without a size, and the larger one first. No name matters."""
    size_mm = 0.0 if math.isnan(row.diameter_mm) else row.diameter_mm
    return (
        not row.outline,
        not size_mm,
        reader_key(row.reader) != CONSENSUS,
        -size_mm,
        row.centre_mm,
    )


def _said(rows: Sequence[Verdict], column: str) -> Said:
    """What the consensus says in a column or, if it is silent there, what the readers do."""
    said = []
    for row in sorted(rows, key=lambda row: reader_key(row.reader)):
        cells = {"corrected_short_mm": row.corrected.get("corrected_long_mm"), **row.judgement}
        said += [(row.reader, cells[column])] if cells.get(column) else []
    return [(name, value) for name, value in said if reader_key(name) == CONSENSUS] or said


def _corrections(rows: list[Verdict]) -> tuple[dict[str, Any], list[str]]:
    corrected: dict[str, Any] = {}
    disputes = []
    for name in CORRECTED:
        if not (said := _said(rows, name)):
            continue
        values = [value for _, value in said]
        if name in CORRECTED_SIZES:
            spread_mm = round(max(values) - min(values), 6)
            corrected[name], differ = fmean(values), spread_mm > SIZES_AGREE_MM
        else:
            differ = len(set(values)) > 1
            corrected[name] = "" if differ else values[0]
        if differ:
            disputes.append(f"for {name}, {_each(said)}")
    return corrected, disputes


def _answers(
    rows: list[Verdict], questions: Sequence[Question]
) -> tuple[dict[str, Any], list[str]]:
    """The fields of an `Answers`, and the disputes in words."""
    values: dict[str, Any] = {}
    disputes, names = {}, set()
    for question in questions:
        said = _said(rows, question.column)
        names |= {name for name, _ in said}
        words = {word for _, word in said}
        if words and (word := question.worst(words)):
            values[question.name] = question.meanings[word]
        if len(words) > 1:
            disputes[question.name] = f"for {question.column}, {_each(said)}"
    values["readers"] = reader_names(row for row in rows if row.reader in names)
    return values | {"disputed": frozenset(disputes)}, list(disputes.values())


def _each(said: Said) -> str:
    words = ((name or "unnamed", f"{v:g}" if isinstance(v, float) else v) for name, v in said)
    return ", ".join(f"{name!r} says {word}" for name, word in words)
