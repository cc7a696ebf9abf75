"""Which mark found which lesion, by LUNA16's rules. Every statistic derives from `Matches`."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from ctsieve.core.marks import Marks

Floats = NDArray[np.float64]
Rows = NDArray[np.intp]

MAX_MARKS_PER_SCAN = 100
DEFAULT_DIAMETER_MM = 10.0


@dataclass(frozen=True, eq=False)
class Reference:
    """What marks are scored against: the scans that count, their lesions and the hit rule.

    `patients` gives each scan's patient. Lesions and excluded findings on other scans are not used.
    A scan in `partly_annotated` may hold lesions that nobody marked, so it has no false positives.
    Nor have `sub_volumes`, as a rate per scan means nothing on a small part of one.
    """

    patients: Mapping[str, str]
    lesions: Marks
    excluded: Marks = field(default_factory=Marks.empty)
    partly_annotated: frozenset[str] = frozenset()
    hit_radius_mm: float | None = None
    default_diameter_mm: float = DEFAULT_DIAMETER_MM
    sub_volumes: frozenset[str] = frozenset()

    @cached_property
    def patient_rows(self) -> Rows:
        """Each scan's patient as a number, which does not depend on the order of the scans."""
        return np.unique(list(self.patients.values()), return_inverse=True)[1]

    @cached_property
    def fully_annotated(self) -> NDArray[np.bool_]:
        """Which scans count in the false-positive rate."""
        others = self.partly_annotated | self.sub_volumes
        return np.array([scan not in others for scan in self.patients], bool)

    @property
    def patient_count(self) -> int:
        return len(set(self.patients.values()))


@dataclass(frozen=True)
class Uncounted:
    """How many marks were neither a lesion's best hit nor a false positive, by reason."""

    on_unlisted_scans: int
    over_the_cap: int
    double_hits: int
    on_excluded: int
    on_partly_annotated_scans: int
    on_sub_volumes: int = 0


@dataclass(frozen=True, eq=False)
class Matches:
    """One detector's marks, reduced to scores. `*_scans` are positions in `reference.patients`.

    `lesions` are those of the listed scans, and a lesion's score is that of its best hit, or NaN.
    `nearest_mm` is its distance to the closest counted mark, or NaN in a scan that has none.
    `hit_scores` belong to all marks that lie on a lesion. False positives are ranked, best first.
    """

    reference: Reference
    lesions: Marks
    lesion_scans: Rows
    lesion_scores: Floats
    nearest_mm: Floats
    hit_scores: Floats
    false_scans: Rows
    false_scores: Floats
    uncounted: Uncounted

    @property
    def reached(self) -> NDArray[np.bool_]:
        """The lesions that any mark hit, whatever its score."""
        return ~np.isnan(self.lesion_scores)


def hits(
    marks: Marks,
    lesions: Marks,
    hit_radius_mm: float | None = None,
    default_diameter_mm: float = DEFAULT_DIAMETER_MM,
) -> NDArray[np.bool_]:
    """Which mark lies on which lesion of one scan, as a (marks, lesions) table.

    A hit is strictly inside the lesion's radius, or strictly inside `hit_radius_mm` if that is
    given. An unknown or negative diameter means `default_diameter_mm`.
    """
    radii_mm = np.where(lesions.diameters_mm >= 0, lesions.diameters_mm, default_diameter_mm) / 2
    if hit_radius_mm is not None:
        radii_mm[:] = hit_radius_mm
    return _squared_distances(marks, lesions) < radii_mm**2


def match(
    marks: Marks, reference: Reference, max_marks: int | None = MAX_MARKS_PER_SCAN
) -> Matches:
    """Sort the marks of all scans into hits, false positives and those that count as nothing."""
    rule = reference.hit_radius_mm, reference.default_diameter_mm
    marks_of, lesions_of = marks.rows_by_scan(), reference.lesions.rows_by_scan()
    excluded_of = reference.excluded.rows_by_scan()
    none = np.empty(0, np.intp)
    lesion_rows, scores, nearest, hit_scores, false_scores = [], [], [], [], []
    listed = capped = doubles = on_excluded = unjudged = in_parts = 0

    for scan in reference.patients:
        given = marks.take(marks_of.get(scan, none))
        kept = _capped(given, max_marks)
        lesion_rows.append(lesions_of.get(scan, none))
        lesions = reference.lesions.take(lesion_rows[-1])
        on_lesion = hits(kept, lesions, *rule)
        true = on_lesion.any(axis=1)
        ignored = hits(kept, reference.excluded.take(excluded_of.get(scan, none)), *rule)
        false = ~true & ~ignored.any(axis=1)

        hit_table = np.where(on_lesion, kept.probabilities[:, None], np.nan)
        scores.append(np.fmax.reduce(hit_table, axis=0, initial=np.nan))
        nearest.append(np.fmin.reduce(_squared_distances(kept, lesions), axis=0, initial=np.nan))
        hit_scores.append(kept.probabilities[true])
        listed += len(given)
        capped += len(given) - len(kept)
        doubles += int(on_lesion.sum() - on_lesion.any(axis=0).sum())
        on_excluded += int((~true & ~false).sum())
        if scan in reference.sub_volumes:
            in_parts += int(false.sum())
            false = np.zeros_like(false)
        elif scan in reference.partly_annotated:
            unjudged += int(false.sum())
            false = np.zeros_like(false)
        false_scores.append(kept.probabilities[false])

    scan_rows = np.arange(len(reference.patients))
    all_false = np.concatenate(false_scores)
    ranking = np.argsort(-all_false, kind="stable")
    return Matches(
        reference,
        lesions=reference.lesions.take(np.concatenate(lesion_rows)),
        lesion_scans=np.repeat(scan_rows, [len(rows) for rows in lesion_rows]),
        lesion_scores=np.concatenate(scores),
        nearest_mm=np.sqrt(np.concatenate(nearest)),
        hit_scores=np.concatenate(hit_scores),
        false_scans=np.repeat(scan_rows, [len(part) for part in false_scores])[ranking],
        false_scores=all_false[ranking],
        uncounted=Uncounted(len(marks) - listed, capped, doubles, on_excluded, unjudged, in_parts),
    )


def _capped(marks: Marks, max_marks: int | None) -> Marks:
    """Marks that tie with the first one over the cap go too, so their order cannot matter."""
    if max_marks is None or len(marks) <= max_marks:
        return marks
    return marks.take(marks.probabilities > np.sort(marks.probabilities)[-max_marks - 1])


def _squared_distances(marks: Marks, lesions: Marks) -> Floats:
    return ((marks.centres_mm[:, None] - lesions.centres_mm[None]) ** 2).sum(axis=2)
