"""Check, match and summarise one detector's marks."""

from __future__ import annotations

import logging
import os
from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any

from ctsieve.assessment import references
from ctsieve.assessment.references import FilePath, MarksLike, Truth
from ctsieve.assessment.scan_lists import ScansLike
from ctsieve.batch.run import searched_scans, seen_in_training
from ctsieve.core.errors import InputError
from ctsieve.core.marks import Marks
from ctsieve.evaluation import leakage, plausibility
from ctsieve.evaluation.matching import MAX_MARKS_PER_SCAN, Matches, match
from ctsieve.evaluation.summary import Evaluation, flagged_figures, summarise

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class EvaluationOptions:
    """The keywords that `evaluate` and `compare` share, in Python and on the command line."""

    scans: ScansLike | None
    excluded: MarksLike | None
    hit_radius_mm: float | None
    task: FilePath | None
    split: str | None
    coordinates: str
    annotation_coordinates: str
    min_agreement: int
    allow_unmarked_scans: bool
    allow_unlisted_scans: bool
    allow_training_scans: bool
    resamples: int
    seed: int

    @classmethod
    def among(cls, arguments: Mapping[str, Any]) -> EvaluationOptions:
        return cls(**{field.name: arguments[field.name] for field in fields(cls)})


@dataclass
class Evaluator:
    """All that is the same for every detector."""

    truth: Truth
    options: EvaluationOptions
    curve_needed: bool

    def __post_init__(self) -> None:
        reference = self.truth.reference
        self._check_spelling(reference.lesions, "the annotations")
        self.notes = [
            *self.truth.notes,
            *plausibility.check_reference(reference, curve_needed=self.curve_needed),
            *leakage.check_exclusions(reference),
        ]
        self._check_spelling(reference.excluded, "the excluded findings")
        for note in self.notes:
            log.warning("%s", note)

    def evaluate(self, given: MarksLike, unnamed: str) -> Evaluation:
        reference, listed, options = self.truth.reference, self.truth.listed, self.options
        path = Path(given) if isinstance(given, str | os.PathLike) else None
        name = str(path or unnamed)
        searched = searched_scans(path) if path else None
        frame = options.coordinates if searched is None else "lps"  # a run is always in LPS
        if searched is not None:
            searched = frozenset(references.listed_id(scan, listed) for scan in searched)
        marks = references.read_scored(given, name, listed, frame)
        notes = plausibility.check_scan_list(
            marks, reference, name, searched=searched, allow_unmarked=options.allow_unmarked_scans
        )
        self._check_spelling(marks, name)
        in_run = seen_in_training(path) if path else {}
        in_run = {references.listed_id(scan, listed): known for scan, known in in_run.items()}
        if not options.allow_unlisted_scans:
            real = () if self.truth.complete else (*marks.scan_ids, *in_run)
            known = {*listed.others, *self.truth.annotated, *real}
            leakage.check_unlisted_lesions(reference, known, complete=self.truth.complete)
        seen = self._training_scans(in_run, name)
        if seen:
            notes.append(
                f"{name}: the model was trained on {seen:,} of the {len(listed.patients):,} scans, "
                "so these figures are too high for new patients."
            )
        matches = match(marks, reference)
        notes += plausibility.check_frame(marks, matches, name)
        notes += leakage.check_independence(marks, reference, name)
        notes += self._dropped(marks, matches, name)
        for note in notes:
            log.warning("%s", note)
        result = summarise(
            matches, resamples=options.resamples, seed=options.seed, notes=(*self.notes, *notes)
        )
        flags, flagged = marks.columns.get("flagged"), None
        if flags is not None and flags.dtype.kind in "bi":
            own = match(marks.take(flags > 0), reference, max_marks=None)
            flagged = flagged_figures(own, options.resamples, options.seed)
        return replace(result, flagged=flagged, seen_in_training=seen)

    def _check_spelling(self, marks: Marks, name: str) -> None:
        if not self.options.allow_unlisted_scans:
            ids = dict.fromkeys(marks.scan_ids.tolist())
            leakage.check_spelling(ids, self.truth.reference, self.truth.listed.others, name)

    def _training_scans(self, in_run: dict[str, bool], name: str) -> int:
        """How many listed scans the run's model was trained on, if that is allowed."""
        listed = self.truth.listed
        seen = [scan for scan in listed.patients if in_run.get(scan)]
        if seen and not self.options.allow_training_scans:
            raise InputError(
                f"{name}: the model was trained on {len(seen):,} of the {len(listed.patients):,} "
                f"listed scans, such as {seen[0]!r}, so the figures would be too high. List only "
                "scans that it has not seen (see --split), or pass --allow-training-scans."
            )
        return len(seen)

    def _dropped(self, marks: Marks, matches: Matches, name: str) -> list[str]:
        notes, lesions = [], self.truth.reference.lesions
        if dropped := len(lesions) - len(matches.lesions):
            notes.append(
                f"{name}: dropped {dropped:,} of {len(lesions):,} lesions on unlisted scans."
            )
        if dropped := matches.uncounted.on_unlisted_scans:
            notes.append(f"{name}: dropped {dropped:,} of {len(marks):,} marks on unlisted scans.")
        if dropped := matches.uncounted.over_the_cap:
            notes.append(
                f"{name}: dropped {dropped:,} of {len(marks):,} marks that are not among the best "
                f"{MAX_MARKS_PER_SCAN} of their scan, or that tie with the next."
            )
        return notes
