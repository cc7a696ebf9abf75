"""Which mark found which lesion, by LUNA16's rules. Every statistic derives from `Matches`."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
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

    @cached_property
    def listed_lesions(self) -> tuple[Marks, Rows]:
        """Those of one listed scan after another, and each one's position in `patients`."""
        return _joined(self.lesions, _by_listed_scan(self.lesions, self.patients))

    @cached_property
    def listed_excluded(self) -> tuple[Marks, Rows]:
        return _joined(self.excluded, _by_listed_scan(self.excluded, self.patients))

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
    radii_mm = _radii_mm(lesions, hit_radius_mm, default_diameter_mm)
    return _squared_distances(marks.centres_mm, lesions.centres_mm) < radii_mm**2


def match(
    marks: Marks, reference: Reference, max_marks: int | None = MAX_MARKS_PER_SCAN
) -> Matches:
    """Sort the marks of all scans into hits, false positives and those that count as nothing."""
    rule = reference.hit_radius_mm, reference.default_diameter_mm
    given = _by_listed_scan(marks, reference.patients)
    capped = [_capped(rows, marks.probabilities, max_marks) for rows in given]
    kept, kept_scans = _joined(replace(marks, columns={}), capped)
    marks_mm, probabilities, on_listed = kept.centres_mm, kept.probabilities, sum(map(len, given))
    lesions, lesion_scans = reference.listed_lesions
    scores, nearest = np.full((2, len(lesions)), np.nan)
    true, ignored = np.zeros((2, len(kept)), bool)
    doubles = 0

    reach = _radii_mm(lesions, *rule) ** 2
    for own, its in _shared_scans(kept_scans, lesion_scans):
        squares = _squared_distances(marks_mm[own], lesions.centres_mm[its])
        on_lesion = squares < reach[its]
        scores[its] = np.fmax.reduce(np.where(on_lesion, probabilities[own, None], np.nan), axis=0)
        nearest[its], true[own] = squares.min(axis=0), on_lesion.any(axis=1)
        doubles += int(on_lesion.sum() - on_lesion.any(axis=0).sum())
    excluded, excluded_scans = reference.listed_excluded
    reach = _radii_mm(excluded, *rule) ** 2
    for own, its in _shared_scans(kept_scans, excluded_scans):
        squares = _squared_distances(marks_mm[own], excluded.centres_mm[its])
        ignored[own] = (squares < reach[its]).any(axis=1)

    stray = ~true & ~ignored
    in_part = np.array([scan in reference.sub_volumes for scan in reference.patients])[kept_scans]
    false = np.flatnonzero(stray & reference.fully_annotated[kept_scans])
    false = false[np.argsort(-probabilities[false], kind="stable")]
    on_sub_volumes = int((stray & in_part).sum())
    return Matches(
        reference,
        lesions=lesions,
        lesion_scans=lesion_scans,
        lesion_scores=scores,
        nearest_mm=np.sqrt(nearest),
        hit_scores=probabilities[true],
        false_scans=kept_scans[false],
        false_scores=probabilities[false],
        uncounted=Uncounted(
            on_unlisted_scans=len(marks) - on_listed,
            over_the_cap=on_listed - len(kept),
            double_hits=doubles,
            on_excluded=int((~true & ignored).sum()),
            on_partly_annotated_scans=int(stray.sum()) - len(false) - on_sub_volumes,
            on_sub_volumes=on_sub_volumes,
        ),
    )


def _by_listed_scan(marks: Marks, scans: Iterable[str]) -> list[Rows]:
    rows_of, none = marks.rows_by_scan(), np.empty(0, np.intp)
    return [rows_of.get(scan, none) for scan in scans]


def _joined(marks: Marks, rows: list[Rows]) -> tuple[Marks, Rows]:
    """The marks of one scan after another, and the position of each one's scan."""
    scans = np.repeat(np.arange(len(rows)), [len(own) for own in rows])
    return marks.take(np.concatenate(rows)), scans


def _capped(rows: Rows, probabilities: Floats, max_marks: int | None) -> Rows:
    """Marks that tie with the first one over the cap go too, so their order cannot matter."""
    if max_marks is None or len(rows) <= max_marks:
        return rows
    return rows[probabilities[rows] > np.sort(probabilities[rows])[-max_marks - 1]]


def _shared_scans(a: Rows, b: Rows) -> Iterator[tuple[slice, slice]]:
    """For each scan that is in both of two sorted lists, its part of either."""
    scans = np.intersect1d(a, b)
    edges = (np.searchsorted(rows, scans + n).tolist() for rows in (a, b) for n in (0, 1))
    return ((slice(i, j), slice(k, m)) for i, j, k, m in zip(*edges, strict=True))


def _radii_mm(lesions: Marks, hit_radius_mm: float | None, default_diameter_mm: float) -> Floats:
    if hit_radius_mm is not None:
        return np.full(len(lesions), hit_radius_mm, np.float64)
    return np.where(lesions.diameters_mm >= 0, lesions.diameters_mm, default_diameter_mm) / 2


def _squared_distances(a_mm: Floats, b_mm: Floats) -> Floats:
    x, y, z = ((a_mm[:, axis, None] - b_mm[:, axis]) ** 2 for axis in range(3))
    return x + y + z
