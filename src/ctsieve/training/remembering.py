"""The stage of a training that writes the model's memory and, from verdicts, its lesson."""

from __future__ import annotations

import logging
from dataclasses import dataclass, field
from pathlib import Path

from ctsieve.model.card import LESSON, MEMORY
from ctsieve.model.lesson import Lesson
from ctsieve.training.job import Job
from ctsieve.training.lessons import ENOUGH_LESIONS, overruled, teach
from ctsieve.training.memory import inherited_memory, memory_of, patient_numbers
from ctsieve.training.tier_one import FirstTier

log = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class Learned:
    """`for_strangers` has, for each patient, a lesson that did not learn from them."""

    files: dict[str, Path]
    for_strangers: dict[str, Lesson] = field(default_factory=dict)
    figures: dict[str, float] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)


def learned_from_marks(job: Job, first: FirstTier, *, overrule: bool) -> Learned:
    """Rejected marks make a lesson only for a model that goes on from another."""
    log.info("remembering what the lesions look like")
    earlier = inherited_memory(job.parent, job.recipe)
    judged = job.parent is not None and (
        any(len(case.rejected) for case in job.cases) or LESSON in job.parent.card.files
    )
    memory = memory_of(first.scans, first.candidates, earlier, judged=judged)
    known = memory.is_first.sum()
    memory = overruled(memory) if overrule else memory
    files = {MEMORY: first.folder / MEMORY}
    memory.save(files[MEMORY])
    taught = teach(memory)
    if taught is None:
        return Learned(files)
    files[LESSON] = first.folder / LESSON
    taught.lesson.save(files[LESSON])
    strangers = {p: taught.for_stranger(n) for p, n in patient_numbers(first.scans).items()}
    notes = _notes(taught.figures)
    if overrule:
        gone = known - memory.is_first.sum()
        notes.append(f"The verdicts overruled {gone} training lesion(s) of the rejected kind.")
    return Learned(files, strangers, taught.figures, notes)


def _notes(figures: dict[str, float]) -> list[str]:
    rejected, removed = figures["rejected"], figures["rejected_removed"]
    lesions, lost = figures["remembered_lesions"], figures["remembered_lesions_removed"]
    notes = [
        f"Tried on patients that it had not learned from, the lesson of the verdicts removes "
        f"{removed:g} of the {rejected:g} rejected findings, and {lost:g} of {lesions:g} "
        "known lesions."
    ]
    if removed < rejected / 2:
        notes.append(
            "Most rejected findings are too unlike each other, too like lesions or from too few "
            "patients, so expect little change in new scans. Reject more of one kind or, if the "
            "kind is one that the model was taught to find, add --overrule."
        )
    if lesions < ENOUGH_LESIONS:
        notes.append(
            "The model remembers few lesions, so only close look-alikes of rejected findings are "
            "lowered. Accept more findings, and check the sensitivity on annotated scans."
        )
    return notes
