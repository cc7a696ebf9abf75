"""What readers did to an exam and to its nodules, in words for the tables and the pages."""

from __future__ import annotations

import math

import numpy as np

from ctsieve.patient_reports.follow_up import FollowedPatient, place_of
from ctsieve.patient_reports.job import Row
from ctsieve.patients.following import Sighting
from ctsieve.patients.growth import rounded
from ctsieve.verdicts.answers import Cyst, NoduleAnswers

_VERDICTS = {
    "accept": "Accepted by a reader.",
    "reject": "Rejected by a reader.",
    "unsure": "A reader was unsure of it.",
    "disputed": "Readers disagree on it.",
}
# The words for no and for yes.
_ANSWERS = {
    "suspicious": ("not suspicious", "suspicious"),
    "benign_calcium": ("no benign calcium", "benign calcium"),
    "juxtapleural": ("no juxtapleural node", "juxtapleural node"),
    "infection": ("no infection", "infection"),
}


def exam_review(followed: FollowedPatient, index: int) -> Row:
    """Rejected findings that never counted have no row in nodules.csv, so they are named here."""
    visit, exam = followed.visits[index], followed.exams[index]
    findings, answers = visit.findings, visit.exam_answers
    here = [(n.id, s) for n in followed.course.nodules for s in n.sightings if s.visit == index]
    rejected = [
        f"{findings.diameters_mm[row]:.1f} mm at LPS ({place_of(findings.centres_mm[row])})"
        for row in np.flatnonzero(findings.columns["verdict"] == "reject")
    ]
    lists = {
        "Rejected": rejected,
        "Added": [name for name, s in here if visit.says("added", s.lesion)],
        "Corrected": [name for name, s in here if visit.says("corrected", s.lesion)],
    }
    said = [f"{what}: {'; '.join(items)}." for what, items in lists.items() if items]
    if answers.infection is not None:
        said.append(f"The exam shows {_ANSWERS['infection'][answers.infection]}.")
    if answers.significant is not None:
        said.append(f"It has {'a' if answers.significant else 'no'} significant other finding (S).")
    scan_ids = [scan.source.id for scan in exam.scans if followed.scans.has_result(scan)]
    rows = (row for name in scan_ids for row in followed.scans.verdicts(name))
    return {
        "readers": "; ".join(sorted({row.reader or "an unnamed reader" for row in rows})),
        "review": " ".join(said),
        "final_category": answers.category,
    }


def nodule_review(followed: FollowedPatient, sighting: Sighting) -> Row:
    visit, lesion = followed.visits[sighting.visit], sighting.lesion
    added, corrected = (bool(visit.says(name, lesion)) for name in ("added", "corrected"))
    verdict = str(visit.says("verdict", lesion))
    said = ["Added by a reader."] * added
    said += (
        [_VERDICTS[verdict]] if verdict in _VERDICTS and not (added and verdict == "accept") else []
    )
    if corrected and not added:
        detected = followed.scans.detected(followed.exams[sighting.visit].scan_id)
        was: Row = {name: values[lesion.row] for name, values in detected.columns.items()}
        axes = [rounded(was.get(name, math.nan)) for name in ("long_axis_mm", "short_axis_mm")]
        sizes = f" from {axes[0]} \N{MULTIPLICATION SIGN} {axes[1]} mm, {was.get('type')}"
        said.append(f"Corrected by a reader{sizes * (axes[0] > 0)}.")
    answers = visit.answers(lesion)
    lobe_by = "reader" if answers.lobe else "ctsieve" * bool(lesion.size.lobe)
    return {"review": " ".join(said), "reader_answers": answer_words(answers), "lobe_by": lobe_by}


def answer_words(answers: NoduleAnswers) -> str:
    words = {"lobe": f"lobe {answers.lobe}"} if answers.lobe else {}
    for name, both in _ANSWERS.items():
        if (answer := getattr(answers, name)) is not None:
            words[name] = both[answer]
    if answers.cyst is not None:
        words["cyst"] = "no cyst" if answers.cyst == Cyst.NONE else f"{answers.cyst} cyst"
    return "; ".join(word + " (disputed)" * (n in answers.disputed) for n, word in words.items())
