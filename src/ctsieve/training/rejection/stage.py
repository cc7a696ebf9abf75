"""The stage of a training that writes exemplars and, from verdicts, a rejection filter."""

from __future__ import annotations

import logging
from dataclasses import dataclass, field
from pathlib import Path

from ctsieve.model.card import EXEMPLARS, REJECTION_FILTER
from ctsieve.model.rejection_filter import RejectionFilter
from ctsieve.training.job import TrainingJob
from ctsieve.training.rejection.exemplars import exemplars_of, inherited_exemplars, patient_numbers
from ctsieve.training.rejection.fit import ENOUGH_LESIONS, fit_rejection_filter, overruled
from ctsieve.training.tier_one import FirstTier

log = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class Learned:
    """`held_out` has, for each patient, a filter that did not learn from them."""

    files: dict[str, Path]
    held_out: dict[str, RejectionFilter] = field(default_factory=dict)
    figures: dict[str, float] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)


def learned_from_marks(job: TrainingJob, first: FirstTier, *, overrule: bool) -> Learned:
    """Rejected marks make a filter only for a model that goes on from another."""
    log.info("keeping exemplars of the lesions")
    earlier = inherited_exemplars(job.parent, job.recipe)
    judged = job.parent is not None and (
        any(len(case.rejected) for case in job.cases) or REJECTION_FILTER in job.parent.card.files
    )
    exemplars = exemplars_of(first.scans, first.candidates, earlier, judged=judged)
    known = exemplars.is_first.sum()
    exemplars = overruled(exemplars) if overrule else exemplars
    files = {EXEMPLARS: first.folder / EXEMPLARS}
    exemplars.save(files[EXEMPLARS])
    fitted = fit_rejection_filter(exemplars)
    if fitted is None:
        return Learned(files)
    files[REJECTION_FILTER] = first.folder / REJECTION_FILTER
    fitted.rejection_filter.save(files[REJECTION_FILTER])
    held_out = {p: fitted.without_patient(n) for p, n in patient_numbers(first.scans).items()}
    notes = _notes(fitted.figures)
    if overrule:
        gone = known - exemplars.is_first.sum()
        notes.append(f"The verdicts overruled {gone} training lesion(s) of the rejected kind.")
    return Learned(files, held_out, fitted.figures, notes)


def _notes(figures: dict[str, float]) -> list[str]:
    rejected, removed = figures["rejected"], figures["rejected_removed"]
    lesions, lost = figures["remembered_lesions"], figures["remembered_lesions_removed"]
    notes = [
        f"Tried on patients that it had not learned from, the rejection filter removes "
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
            "The model has exemplars of few lesions, so only close look-alikes of rejected "
            "findings are lowered. Accept more findings, and check the sensitivity on annotated "
            "scans."
        )
    return notes
