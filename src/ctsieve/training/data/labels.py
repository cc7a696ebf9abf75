"""What a candidate teaches: a lesion, a false alarm, or nothing certain."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray
from scipy.spatial.distance import cdist

from ctsieve.core.dataset import Case
from ctsieve.core.errors import InputError
from ctsieve.core.marks import Marks
from ctsieve.core.scan import Floats, Scan
from ctsieve.datasets.crops import Crop
from ctsieve.datasets.lesions import counted_once
from ctsieve.evaluation.matching import Reference
from ctsieve.recipe import Recipe
from ctsieve.training.blending.transplant import renamed
from ctsieve.training.blending.tumours import SIMULATED

TRUE, FALSE, UNKNOWN = 1, 0, -1
RIM_MM = 3.0  # a mark this near a lesion's edge is neither a hit nor healthy tissue
EXCLUDED_RADIUS_MM = 5.0  # LUNA16's, for a finding without a size
SAME_PLACE_MM = 4.0
PRESUMED_BELOW = 0.0  # tier one's logit, below which an unmarked place may be presumed healthy
FAINT_BELOW_HU, FAINT_CHANCE = -350, 2.0  # at a lesion's centre, so a cavity counts too
LARGE_FROM_MM, LARGE_CHANCE = 10.0, 1.4
SPICULATED, SPICULATED_FROM = "spiculated", 3.0  # a column of ours, and LIDC's rating from 1 to 5
IRREGULAR_CHANCE = 2.0  # of spiculated nodules and simulated tumours
MASS_FROM_MM = 30.0  # the larger a mass, the rarer it is and the worse to miss
REAL_SHARES, HALF_REAL_AT = (0.05, 0.72), 300  # of the lesions drawn; the count that gives half


def with_diameters(case: Case, recipe: Recipe) -> Case:
    """The case with the task's default in place of each unknown lesion diameter."""
    known = case.lesions.diameters_mm > 0
    diameters = np.where(known, case.lesions.diameters_mm, recipe.default_diameter_mm)
    return replace(case, lesions=replace(case.lesions, diameters_mm=diameters))


def reference_of(cases: Sequence[Case], recipe: Recipe) -> Reference:
    """What marks on these cases are judged against, by the recipe's rule for a hit."""
    cases = counted_once(cases)
    return Reference(
        {case.id: case.patient_id for case in cases},
        Marks.concatenate(replace(renamed(c.lesions, c.id), columns={}) for c in cases),
        Marks.concatenate(replace(renamed(c.excluded, c.id), columns={}) for c in cases),
        frozenset(case.id for case in cases if not case.fully_annotated),
        recipe.hit_radius_mm,
        recipe.default_diameter_mm,
        frozenset(case.id for case in cases if case.sub_volume),
    )


def label_marks(marks: Marks, case: Case, recipe: Recipe) -> NDArray[np.int_]:
    """TRUE on a lesion, FALSE where the tissue is known to be healthy, else UNKNOWN.

    A task's hit radius may be far wider than its lesions. A mark in between counts as a hit, but
    shows no lesion to learn from, so it is UNKNOWN. The `class` of the user's own list is trusted.
    """
    sizes = case.excluded.diameters_mm
    healthy = _within(marks, case.rejected, SAME_PLACE_MM) | case.fully_annotated
    healthy &= ~near_lesions(marks, case.lesions, recipe)
    radii = np.where(sizes > 0, sizes / 2 + 1, EXCLUDED_RADIUS_MM)
    healthy &= ~_within(marks, case.excluded, radii)
    hit = _within(marks, case.lesions, case.lesions.diameters_mm / 2)
    if "class" in marks.columns:
        hit |= marks.columns["class"] == 1
    return np.where(hit, TRUE, np.where(healthy, FALSE, UNKNOWN))


def with_presumed_negatives(case: Case, recipe: Recipe) -> Case:
    """The case itself or, if the recipe presumes its unmarked places healthy, a copy that does."""
    presumed = recipe.presume_healthy and not case.fully_annotated
    return replace(case, fully_annotated=True) if presumed else case


def training_labels(marks: Marks, case: Case, recipe: Recipe) -> NDArray[np.int_]:
    """`label_marks`, with the negatives that are only presumed. No figure may rest on those."""
    labels, presumed = label_marks(marks, case, recipe), with_presumed_negatives(case, recipe)
    if presumed is case or "logit" not in marks.columns:
        return labels
    unlikely = marks.columns["logit"] < PRESUMED_BELOW
    return np.where(unlikely, label_marks(marks, presumed, recipe), labels)


def with_spiculation(cases: Sequence[Case], crops: Sequence[Crop]) -> tuple[Case, ...]:
    """Marks the lesions whose crop has a high rating in the column `spiculation`."""
    places: defaultdict[str, list[Floats]] = defaultdict(list)
    for crop in crops:
        with suppress(InputError):  # a column on another scale only costs the extra weight
            if (crop.rating("spiculation", 5) or 0) >= SPICULATED_FROM:
                places[crop.patient_id].append(crop.centre_mm)

    def marked(case: Case) -> Case:
        rated = _within(case.lesions, Marks.of(case.id, places[case.patient_id]), SAME_PLACE_MM)
        columns = {**case.lesions.columns, SPICULATED: rated}
        return replace(case, lesions=replace(case.lesions, columns=columns))

    return tuple(marked(case) if case.patient_id in places else case for case in cases)


def lesion_chances(scan: Scan, marks: Marks, lesions: Marks, recipe: Recipe) -> Floats:
    """How often each mark on one of the scan's `lesions` is drawn, relative to the others.

    In lung, the kinds that are rare and worst to miss come more often.
    """
    chances = np.fmax(1.0, marks.diameters_mm / MASS_FROM_MM) ** 2
    if recipe.region != "lung" or not len(marks):
        return chances
    chances[marks.diameters_mm >= LARGE_FROM_MM] *= LARGE_CHANCE
    chances[scan.sample(marks.centres_mm) < FAINT_BELOW_HU] *= FAINT_CHANCE
    irregular = lesions.columns.get(SPICULATED, np.zeros(len(lesions), bool))
    if "donor" in lesions.columns:
        irregular = irregular | (lesions.columns["donor"] == SIMULATED)
    those = lesions.take(irregular.astype(bool))
    chances[_within(marks, those, those.diameters_mm / 2)] *= IRREGULAR_CHANCE
    return chances


def real_boost(real: NDArray[np.bool_]) -> NDArray[np.float64]:
    """Factors that give the real lesions their share among blended ones, however many those are.

    The share grows with their number: a few would only be learned by heart.
    """
    count = int(real.sum())
    share = np.clip(count / (count + HALF_REAL_AT), *REAL_SHARES)
    return np.where(real, max(1.0, share / (1 - share) * (len(real) - count) / max(1, count)), 1.0)


def near_lesions(marks: Marks, lesions: Marks, recipe: Recipe) -> NDArray[np.bool_]:
    """Which marks lie on a lesion, on its rim or within the task's hit radius."""
    radii_mm = with_rims(lesions.diameters_mm) / 2
    return _within(marks, lesions, np.maximum(radii_mm, recipe.hit_radius_mm or 0))


def with_rims(diameters_mm: NDArray[np.float64]) -> NDArray[np.float64]:
    """The diameters of lesions together with the rim in which a mark teaches nothing."""
    return 1.25 * diameters_mm + 2 * RIM_MM


def _within(
    marks: Marks, others: Marks, radii_mm: NDArray[np.float64] | float
) -> NDArray[np.bool_]:
    return np.asarray((cdist(marks.centres_mm, others.centres_mm) < radii_mm).any(axis=1))
