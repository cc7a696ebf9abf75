"""What a study's marks are judged against, and how false positives count on sub-volumes."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

from numpy.typing import ArrayLike

from ctsieve.core.dataset import Case
from ctsieve.core.marks import Marks
from ctsieve.core.scan import Floats
from ctsieve.datasets.lesions import excluding
from ctsieve.evaluation.matching import Matches, Reference, match
from ctsieve.evaluation.plausibility import check_reference
from ctsieve.evaluation.summary import Evaluation, summarise
from ctsieve.recipe import Recipe
from ctsieve.training.blending.transplant import renamed
from ctsieve.training.data.cache import is_inner
from ctsieve.training.data.labels import reference_of, with_diameters, with_rims

Unit = Literal["scan", "sub-volume"]

PER_SUB_VOLUME = (
    "No fully annotated whole scan is held out, so false positives are counted per sub-volume. "
    "These figures compare the recipes with each other, but with no figure per scan."
)


@dataclass(frozen=True, eq=False)
class StudyEvaluator:
    """The rules of one study on some of its cases. Its evaluations are paired with each other."""

    reference: Reference
    resamples: int
    seed: int

    def candidates(self, marks: Marks) -> Matches:
        return match(marks, self.reference, max_marks=None)

    def evaluation(self, marks: Marks) -> Evaluation | None:
        """None for cases without a lesion, or with none in which a false positive counts."""
        if not (len(self.reference.lesions) and self.reference.fully_annotated.any()):
            return None
        return summarise(match(marks, self.reference), resamples=self.resamples, seed=self.seed)


def unit_of(scored: Sequence[Case]) -> Unit:
    """What false positives are counted in. It is never a mix: a scan holds a hundred times more."""
    small = [case.sub_volume for case in scored if case.fully_annotated]
    return "sub-volume" if small and all(small) else "scan"


def reference_in(unit: Unit, cases: Sequence[Case], recipe: Recipe) -> Reference:
    """Sub-volumes are cut around lesions, so marks on the lesions' rims would swamp their false
    positives. Training takes those for neither true nor false, and here they count as nothing.
    """
    reference = reference_of(cases, recipe)
    if unit == "scan":
        return reference
    lesions = Marks.concatenate(renamed(with_diameters(c, recipe).lesions, c.id) for c in cases)
    rims = replace(lesions, diameters_mm=with_rims(lesions.diameters_mm), columns={})
    excluded = Marks.concatenate([reference.excluded, rims])
    return replace(reference, excluded=excluded, sub_volumes=frozenset())


def check_scored(cases: Sequence[Case], recipe: Recipe) -> list[str]:
    """Refuse held-out cases that would give no curve. Gives what a reader should know of others."""
    unit = unit_of(cases)
    notes = check_reference(reference_in(unit, cases, recipe))
    return notes if unit == "scan" else [PER_SUB_VOLUME, *notes]


def without_edges(case: Case, affine: Floats, shape: ArrayLike) -> Case:
    """No mark at an edge is scored, so a lesion there is not missed."""
    if not case.sub_volume:
        return case
    return excluding(case, ~is_inner(case.lesions.centres_mm, affine, shape))
