"""`evaluate` and `compare`: read, check, match and summarise."""

from __future__ import annotations

import logging
import math
import os
from dataclasses import dataclass
from pathlib import Path

from ctsieve.batch import references
from ctsieve.batch.references import FilePath, MarksLike, ScanList, ScansLike
from ctsieve.batch.run import searched_scans
from ctsieve.core.errors import InputError
from ctsieve.core.marks import Marks
from ctsieve.evaluation import plausibility
from ctsieve.evaluation.comparison import ROTH_FP_RATE, Comparison, paired
from ctsieve.evaluation.matching import MAX_MARKS_PER_SCAN, Reference, match
from ctsieve.evaluation.summary import Evaluation, summarise

log = logging.getLogger(__name__)

MAX_RESAMPLES = 100_000


def evaluate(
    marks: MarksLike,
    annotations: MarksLike,
    *,
    scans: ScansLike,
    excluded: MarksLike | None = None,
    hit_radius_mm: float | None = None,
    task: FilePath | None = None,
    split: str | None = None,
    coordinates: str = "lps",
    annotation_coordinates: str = "lps",
    allow_unmarked_scans: bool = False,
    resamples: int = 1000,
    seed: int = 0,
) -> Evaluation:
    """FROC and CPM by LUNA16's rules, with intervals from resampling patients.

    `marks` are `Marks`, a table or a run folder. `scans` are ids, a mapping from id to patient, or
    a file that lists them. Without `excluded`, an annotations_excluded.csv beside the annotations
    is used. `task` supplies a hit rule and a default diameter, and `hit_radius_mm` overrides it.

    References: Setio et al. 2017, doi:10.1016/j.media.2017.06.015.
    """
    listed = references.scan_list(scans, split)
    reference = references.read_reference(
        annotations,
        excluded,
        listed,
        hit_radius_mm=hit_radius_mm,
        task=task,
        coordinates=annotation_coordinates,
    )
    judge = _Judge(reference, listed, coordinates, allow_unmarked_scans, resamples, seed)
    return judge.evaluate(marks, "marks")


def compare(
    marks_a: MarksLike,
    marks_b: MarksLike,
    annotations: MarksLike,
    *,
    scans: ScansLike,
    excluded: MarksLike | None = None,
    fp_rate: float = ROTH_FP_RATE,
    hit_radius_mm: float | None = None,
    task: FilePath | None = None,
    split: str | None = None,
    coordinates: str = "lps",
    annotation_coordinates: str = "lps",
    allow_unmarked_scans: bool = False,
    resamples: int = 1000,
    seed: int = 0,
) -> Comparison:
    """A's CPM minus B's over the same resamples of patients, and Fisher's test at `fp_rate`.

    The other arguments are those of `evaluate`.
    """
    if not 0 <= fp_rate < math.inf:
        raise InputError(f"the rate is {fp_rate:g}. Give 0 or more false positives per scan.")
    listed = references.scan_list(scans, split)
    reference = references.read_reference(
        annotations,
        excluded,
        listed,
        hit_radius_mm=hit_radius_mm,
        task=task,
        coordinates=annotation_coordinates,
    )
    judge = _Judge(reference, listed, coordinates, allow_unmarked_scans, resamples, seed)
    return paired(judge.evaluate(marks_a, "marks A"), judge.evaluate(marks_b, "marks B"), fp_rate)


def check_resampling(resamples: int, seed: int) -> None:
    if not 0 <= resamples <= MAX_RESAMPLES or seed < 0:
        raise InputError(f"give 0 to {MAX_RESAMPLES:,} resamples, and a seed of 0 or more.")


@dataclass
class _Judge:
    """All that is the same for every detector."""

    reference: Reference
    listed: ScanList
    coordinates: str
    allow_unmarked: bool
    resamples: int
    seed: int

    def __post_init__(self) -> None:
        check_resampling(self.resamples, self.seed)
        self.notes = plausibility.check_reference(self.reference)
        for note in self.notes:
            log.warning("%s", note)

    def evaluate(self, given: MarksLike, unnamed: str) -> Evaluation:
        name = unnamed if isinstance(given, Marks) else os.fspath(given)
        searched = None if isinstance(given, Marks) else searched_scans(Path(given))
        frame = self.coordinates if searched is None else "lps"  # a run is always in LPS
        marks = references.read_scored(given, name, self.listed, frame)
        notes = plausibility.check_scan_list(
            marks, self.reference, name, searched=searched, allow_unmarked=self.allow_unmarked
        )
        matches = match(marks, self.reference)
        notes += plausibility.check_frame(marks, matches, name)
        if dropped := matches.uncounted.on_unlisted_scans:
            notes.append(f"{name}: dropped {dropped:,} of {len(marks):,} marks on unlisted scans.")
        if dropped := matches.uncounted.over_the_cap:
            notes.append(
                f"{name}: dropped {dropped:,} of {len(marks):,} marks that are not among the best "
                f"{MAX_MARKS_PER_SCAN} of their scan, or that tie with the next."
            )
        for note in notes:
            log.warning("%s", note)
        return summarise(
            matches, resamples=self.resamples, seed=self.seed, notes=(*self.notes, *notes)
        )
