"""Verdicts as a case's lesions, hard negatives and excluded findings."""

import logging
from dataclasses import replace

import numpy as np

from ctsieve.core.dataset import Case
from ctsieve.core.marks import Marks
from ctsieve.verdicts.agreement import DISPUTED, Reading
from ctsieve.verdicts.rows import UNKNOWN_DIAMETER_MM

log = logging.getLogger(__name__)


def judged_case(case: Case, reading: Reading) -> Case:
    """Accepted places become lesions, rejected ones negatives, and the rest are excluded.

    The data set's own annotations stand, so a verdict on one of its lesions adds nothing.
    """
    decisions = reading.decisions
    marks = Marks.of(
        case.id,
        np.array([decision.lead.centre_mm for decision in decisions]),
        diameters_mm=[decision.diameter_mm for decision in decisions],
    )
    verdicts = np.array([decision.verdict for decision in decisions], str)
    radii_mm = np.nan_to_num(case.lesions.diameters_mm, nan=UNKNOWN_DIAMETER_MM) / 2
    apart_mm = np.linalg.norm(marks.centres_mm[:, None] - case.lesions.centres_mm, axis=-1)
    annotated = (apart_mm < radii_mm).any(axis=1)
    if (annotated & (verdicts == "reject")).any():
        log.warning(
            "%s: a rejected finding is a lesion in the annotations, and stays one. Remove it "
            "there if the verdict is right.",
            case.id,
        )

    def joined(given: Marks, *words: str) -> Marks:
        return Marks.concatenate([given, marks.take(~annotated & np.isin(verdicts, words))])

    return replace(
        case,
        lesions=joined(case.lesions, "accept"),
        rejected=joined(case.rejected, "reject"),
        excluded=joined(case.excluded, "unsure", DISPUTED, ""),
        fully_annotated=case.fully_annotated or reading.fully_read,
    )
