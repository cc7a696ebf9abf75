"""Verdicts applied to one scan's findings."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ctsieve.core.findings import Findings
from ctsieve.measure.columns import MEASURED_NUMBERS
from ctsieve.verdicts.agreement import DISPUTED, Decision, reading_of
from ctsieve.verdicts.answers import LOBE_SIDES, NoduleAnswers
from ctsieve.verdicts.outlines import outline_of
from ctsieve.verdicts.rows import Verdict

ANSWERS = "answers"
_BLANKS = {"f": math.nan, "b": False, "i": 0, "u": 0}  # by NumPy's kind; all else is text


def judged_findings(findings: Findings, rows: Sequence[Verdict]) -> Findings:
    """The findings in their order, and after them the lesions that none of them stands for."""
    decisions = reading_of(rows, findings).decisions
    decided = {each.finding: each for each in decisions if each.finding is not None}
    added = [d for d in decisions if d.finding is None and d.verdict not in ("reject", "")]
    result = _with_added(findings, [decision.lead for decision in added])
    for row, decision in (decided | dict(enumerate(added, len(findings)))).items():
        cells = _corrected_cells(result, row, decision)
        verdict = DISPUTED if decision.is_correction_disputed else decision.verdict
        cells |= {"verdict": verdict, "corrected": bool(cells), ANSWERS: decision.answers}
        if decision.accepted_by_any or decision.verdict == "reject":
            cells["flagged"] = decision.accepted_by_any
        if (lobe := decision.answers.lobe) or "lobe" in decision.answers.disputed:
            cells |= {"lobe": lobe} | ({"side": LOBE_SIDES[lobe]} if lobe else {})
        for name in cells.keys() & result.columns.keys():
            result.columns[name][row] = cells[name]
        if decision.corrected_axes_mm:
            result.diameters_mm[row] = decision.diameter_mm
    return result


def nodule_answers(findings: Findings, row: int) -> NoduleAnswers:
    """What readers answered on a row of `judged_findings`. Other findings have no answers."""
    return findings.columns[ANSWERS][row] if ANSWERS in findings.columns else NoduleAnswers()


def _with_added(findings: Findings, lesions: list[Verdict]) -> Findings:
    """A copy with more rows, and with the columns `verdict`, `added`, `corrected` and `answers`."""
    count = len(findings)
    # An earlier release's run lacks measurements that its added lesions have.
    lacking = [name for name in MEASURED_NUMBERS if lesions and name not in findings.columns]
    given = {
        **findings.columns,
        **{name: np.full(count, math.nan) for name in lacking},
        "flagged": findings.flagged.astype(bool),
        "verdict": np.full(count, ""),
        **dict.fromkeys(("added", "corrected"), np.zeros(count, bool)),
    }
    cells = [{**lesion.measured, "flagged": True, "added": True} for lesion in lesions]

    def longer(name: str, values: NDArray[Any]) -> NDArray[Any]:
        dtype = values.dtype if values.dtype.kind in _BLANKS else object
        more = [each.get(name, _BLANKS.get(values.dtype.kind, "")) for each in cells]
        return np.concatenate([values.astype(dtype), np.array(more, dtype)])

    unanswered = {ANSWERS: np.full(count + len(lesions), NoduleAnswers(), object)}
    outlined = {row: each.outline for row, each in enumerate(lesions, count) if each.outline}
    centres_mm = np.array([each.centre_mm for each in lesions]).reshape(-1, 3)
    return replace(
        findings,
        scan_ids=np.r_[findings.scan_ids, np.array([each.scan_id for each in lesions], object)],
        centres_mm=np.r_[findings.centres_mm, centres_mm],
        diameters_mm=np.r_[findings.diameters_mm, [each.diameter_mm for each in lesions]],
        probabilities=np.r_[findings.probabilities, np.full(len(lesions), np.nan)],
        columns={name: longer(name, values) for name, values in given.items()} | unanswered,
        outlines={**findings.outlines, **{row: outline_of(text) for row, text in outlined.items()}},
    )


def _corrected_cells(findings: Findings, row: int, decision: Decision) -> dict[str, Any]:
    """A correction replaces what it names, and blanks each measurement that it contradicts."""
    was = {name: values[row] for name, values in findings.columns.items()}
    cells: dict[str, Any] = {}
    if axes := decision.corrected_axes_mm:
        cells = {"long_axis_mm": axes[0], "short_axis_mm": axes[1]}
        cells |= dict.fromkeys(("volume_mm3", "mass_mg", "max_axis_mm"), math.nan)
        cells |= {"mean_axis_mm": decision.diameter_mm, "size_note": ""}
    if decision.corrected.get("corrected_type", was.get("type")) != was.get("type"):
        cells["type"] = decision.corrected["corrected_type"]
    if "corrected_solid_mm" in decision.corrected:
        cells["solid_mm"] = decision.corrected["corrected_solid_mm"]
    elif cells:
        cells["solid_mm"] = _solid_mm(was | cells, was)
    return cells


def _solid_mm(now: dict[str, Any], was: dict[str, Any]) -> float:
    """The solid part that a corrected size or type implies."""
    kind = now.get("type", "")
    if kind == "part-solid":
        measured = was.get("solid_mm", math.nan) if was.get("type") == kind else math.nan
        return measured if measured <= now.get("long_axis_mm", math.nan) else math.nan
    whole = now.get("mean_axis_mm", math.nan)
    sizes = {"solid": whole, "calcified": whole, "ground-glass": 0.0, "metal": 0.0}
    return sizes.get(kind, math.nan)
