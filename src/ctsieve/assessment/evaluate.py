"""`evaluate` and `compare`: read, check, match and summarise."""

from __future__ import annotations

import math

from ctsieve.assessment import references
from ctsieve.assessment.evaluator import EvaluationOptions, Evaluator
from ctsieve.assessment.readings import annotations_or_readings
from ctsieve.assessment.references import DatasetsLike, FilePath, MarksLike
from ctsieve.assessment.scan_lists import ScansLike
from ctsieve.core.errors import InputError
from ctsieve.evaluation.comparison import ROTH_FP_RATE, Comparison, paired
from ctsieve.evaluation.summary import Evaluation

MAX_RESAMPLES = 100_000


def evaluate(
    marks: MarksLike,
    annotations: MarksLike | DatasetsLike,
    *,
    scans: ScansLike | None = None,
    excluded: MarksLike | None = None,
    hit_radius_mm: float | None = None,
    task: FilePath | None = None,
    split: str | None = None,
    coordinates: str = "lps",
    annotation_coordinates: str = "lps",
    min_agreement: int = 1,
    allow_unmarked_scans: bool = False,
    allow_unlisted_scans: bool = False,
    allow_training_scans: bool = False,
    resamples: int = 1000,
    seed: int = 0,
) -> Evaluation:
    """FROC and CPM by LUNA16's rules, with intervals from resampling patients.

    `marks` are `Marks`, a table, a DataFrame or a run folder. `annotations` are a data set or its
    folder, a list of those, or a table of lesions. A table needs `scans`: ids, a mapping from id to
    patient, or a table of them. Without `excluded`, the annotations' own annotations_excluded.csv
    is used. `task` supplies a hit rule and a default diameter, and `hit_radius_mm` overrides it.
    Each `allow_` lifts one refusal, and the result's notes then say so.

    References: Setio et al. 2017, doi:10.1016/j.media.2017.06.015.
    """
    options = EvaluationOptions.among(locals())
    return _judge(annotations, [marks], options).evaluate(marks, "marks")


def compare(
    marks_a: MarksLike,
    marks_b: MarksLike,
    annotations: MarksLike | DatasetsLike,
    *,
    scans: ScansLike | None = None,
    excluded: MarksLike | None = None,
    fp_rate: float = ROTH_FP_RATE,
    hit_radius_mm: float | None = None,
    task: FilePath | None = None,
    split: str | None = None,
    coordinates: str = "lps",
    annotation_coordinates: str = "lps",
    min_agreement: int = 1,
    allow_unmarked_scans: bool = False,
    allow_unlisted_scans: bool = False,
    allow_training_scans: bool = False,
    resamples: int = 1000,
    seed: int = 0,
) -> Comparison:
    """A's CPM minus B's over the same resamples of patients, and Fisher's test at `fp_rate`.

    The other arguments are those of `evaluate`.
    """
    options = EvaluationOptions.among(locals())
    if not 0 <= fp_rate < math.inf:
        raise InputError(f"the rate is {fp_rate:g}. Give 0 or more false positives per scan.")
    judge = _judge(annotations, [marks_a, marks_b], options)
    return paired(judge.evaluate(marks_a, "marks A"), judge.evaluate(marks_b, "marks B"), fp_rate)


def _judge(
    annotations: MarksLike | DatasetsLike, detectors: list[MarksLike], options: EvaluationOptions
) -> Evaluator:
    check_resampling(options.resamples, options.seed)
    truth = references.read_truth(
        annotations_or_readings(annotations, *detectors),
        options.scans,
        options.excluded,
        split=options.split,
        coordinates=options.annotation_coordinates,
        min_agreement=options.min_agreement,
    )
    truth = references.with_hit_rule(truth, options.hit_radius_mm, options.task)
    return Evaluator(truth, options, curve_needed=len(detectors) > 1)


def check_resampling(resamples: int, seed: int) -> None:
    if not 0 <= resamples <= MAX_RESAMPLES or seed < 0:
        raise InputError(f"give 0 to {MAX_RESAMPLES:,} resamples, and a seed of 0 or more.")
