"""How a model did on the held-out parts of its own training data."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
from scipy.special import expit

from ctsieve.candidates.merge import merged
from ctsieve.core.marks import Marks
from ctsieve.evaluation.froc import FP_RATES, sensitivity_at
from ctsieve.evaluation.matching import Matches, Reference, match
from ctsieve.model.card import Calibration
from ctsieve.recipe import Recipe
from ctsieve.training.blending.transplant import renamed
from ctsieve.training.calibration import HeldOut, calibrated
from ctsieve.training.data.labels import with_rims


def held_out_matches(
    held_out: Sequence[HeldOut], marks_of: Callable[[HeldOut], Marks], recipe: Recipe
) -> Matches:
    """A copy holds a hundred times a real scan's lesions, so stray marks on their rims would swamp
    its false positives. They count as nothing, and no cap on marks applies.
    """
    cases = [each.scan.case for each in held_out]
    lesions = [renamed(case.lesions, case.id) for case in cases]
    rims = [
        replace(marks, diameters_mm=with_rims(marks.diameters_mm))
        for marks, each in zip(lesions, held_out, strict=True)
        if each.scan.copy_of
    ]
    reference = Reference(
        {case.id: case.patient_id for case in cases},
        Marks.concatenate(lesions),
        Marks.concatenate([*rims, *(renamed(case.excluded, case.id) for case in cases)]),
        frozenset(case.id for case in cases if not case.fully_annotated),
        recipe.hit_radius_mm,
        recipe.default_diameter_mm,
    )
    marks = Marks.concatenate(renamed(marks_of(each), each.scan.case.id) for each in held_out)
    return match(marks, reference, max_marks=None)


def tier_one_marks(held: HeldOut) -> Marks:
    marks = replace(held.marks, probabilities=expit(held.marks.columns["logit"]))
    return merged(marks, limit=len(marks))


def validation_figures(
    held_out: Sequence[HeldOut], calibration: Calibration, recipe: Recipe, *, learned: bool
) -> dict[str, float]:
    """Nothing, where time allowed only a sample of the false candidates to be scored."""
    sampled = any((each.marks.columns["weight"] > 1).any() for each in held_out)
    judged = any(each.scan.case.fully_annotated for each in held_out)
    if sampled or not judged or not any(len(each.scan.case.lesions) for each in held_out):
        return {}
    both = held_out_matches(held_out, lambda each: calibrated(each, calibration), recipe)
    figures = {
        "scans": len(held_out),
        "lesions": len(both.lesions),
        "candidate_ceiling": both.reached.mean(),
        "cpm": sensitivity_at(both, FP_RATES).mean(),
    }
    if learned:
        first = held_out_matches(held_out, tier_one_marks, recipe)
        figures["tier_one_cpm"] = sensitivity_at(first, FP_RATES).mean()
    return {name: float(np.round(value, 4)) for name, value in figures.items()}
