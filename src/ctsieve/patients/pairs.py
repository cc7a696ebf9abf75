"""Two exams of a patient: which lesion is which, and what became of it."""

from __future__ import annotations

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist

from ctsieve.core.scan import Floats
from ctsieve.patients.growth import (
    Change,
    ChangeKind,
    ChangeNote,
    Conditions,
    Step,
    change_between,
    is_subsolid,
    solid_part_mm,
)
from ctsieve.patients.notes import Note, Topic
from ctsieve.patients.places import PlaceComparison
from ctsieve.patients.registration import Incomparable, Registration, register_chests
from ctsieve.patients.visits import UNKNOWN_DIAMETER_MM, ExamLesion, Visit

MATCH_WITHIN_MM = 3.5  # beyond the larger lesion's radius
CANDIDATE_WITHIN_MM = 2.5  # beyond half that radius, of a place that its surroundings have fixed
COST_PER_MM_OF_RADIUS = 0.5  # decides between lesions that lie side by side
ALIGNED_FROM = 0.5
ABSENT_BELOW, PRESENT_FROM, ALIKE_FROM = 0.4, 0.65, 0.6
HAZE_FROM = 0.2  # of a solid nodule's density, which the ground glass that it came from still has
SMALLER = 0.85
# A change is confirmed by half the surplus of tissue that the outlines imply, within these bounds.
CONFIRMING = (0.12, 0.3)
DENSER = (0.04, 0.15)  # the gain in a solid part that confirms the least growth, and a new one
CLEAR_FROM = 0.4  # the surplus of a lesion that has gained two thirds
SUSPICIOUS_FROM = 0.25  # the surplus that speaks against outlines that show no change


class PlaceNote(Topic):
    """Why a lesion's place in another exam shows neither it nor clear lung."""

    NOT_COMPARED = "The exams were not compared, because {reason}"
    NOT_COVERED = "Its place is not covered by {exam}."
    NOT_FOUND = "Its place could not be found with certainty in {exam}."
    TAKEN = "Its place in {exam} is part of another nodule."
    UNCLEAR = "Its place in {exam} is neither clear nor like it."
    TOO_THIN = "It is thinner than a slice of {exam}."


@dataclass(frozen=True, eq=False)
class Look:
    """What is at a lesion's place in the other exam: it, nothing, or why that is `unknown`."""

    place_mm: Floats
    lesion: ExamLesion | None = None
    unknown: Note | None = None


@dataclass(frozen=True, eq=False)
class Pair:
    earlier: Visit
    later: Visit

    @cached_property
    def refusal(self) -> Incomparable:
        if self.earlier.date is None or self.later.date is None:
            return Incomparable.NO_DATE
        if self.earlier.read() is None or self.later.read() is None:
            return Incomparable.UNREADABLE
        return self.registration.refusal

    @cached_property
    def registration(self) -> Registration:
        return register_chests(self.earlier.chest, self.later.chest)

    @property
    def days(self) -> int:
        assert self.earlier.date and self.later.date
        return (self.later.date - self.earlier.date).days

    def matches(self, earlier: Sequence[ExamLesion], later: Sequence[ExamLesion]) -> dict[int, int]:
        """One to one, from an index into `earlier` to one into `later`."""
        if not earlier or not later:
            return {}
        moved_mm = self.registration.to_later([lesion.centre_mm for lesion in earlier])
        apart_mm = cdist(moved_mm, [lesion.centre_mm for lesion in later])
        radii_mm = [np.array([lesion.radius_mm for lesion in side]) for side in (earlier, later)]
        near = apart_mm <= MATCH_WITHIN_MM + np.maximum.outer(*radii_mm)
        costs = apart_mm + COST_PER_MM_OF_RADIUS * np.abs(np.subtract.outer(*radii_mm))
        # A pair is worth the less the more it costs, so one close pair beats two far ones.
        rows, columns = linear_sum_assignment(near / (1 + costs), maximize=True)
        return {int(a): int(b) for a, b in zip(rows, columns, strict=True) if near[a, b]}

    def look(self, lesion: ExamLesion, *, forward: bool, taken: Collection[ExamLesion]) -> Look:
        """Seek a lesion in the other exam, whose lesions `taken` belong to other nodules."""
        if self.refusal:
            return Look(lesion.centre_mm, unknown=PlaceNote.NOT_COMPARED.note(reason=self.refusal))
        view = self._comparison(lesion, forward)
        other, name = view.other, "this exam" if forward else "the earlier exam"
        guess_mm = view.mapped(lesion.centre_mm)
        place_mm, alignment = view.aligned() if view.covered(guess_mm) else (guess_mm, 0.0)
        place_mm = place_mm if alignment >= ALIGNED_FROM else guess_mm
        row = _candidate(other, place_mm, lesion.radius_mm, taken)
        if row is not None and (other.findings.flagged[row] or other.is_rejected(row)):
            return Look(place_mm, other.lesion(row))
        if not view.covered(place_mm):
            return Look(place_mm, unknown=PlaceNote.NOT_COVERED.note(exam=name))
        share, likeness = view.remaining(place_mm)
        is_there = share >= PRESENT_FROM and likeness >= ALIKE_FROM
        # A candidate too weak to have been outlined gives a worse start than the aligned place.
        is_rough = row not in other.findings.outlines and alignment >= ALIGNED_FROM
        if row is not None and is_rough and is_there:
            there = replace(other.lesion_at(place_mm, 2 * lesion.radius_mm), row=row)
            if there.size.outline and not other.says("corrected", there):
                return Look(place_mm, there)
        # A weak candidate may be the vessel that the nodule lay on, so the images must agree.
        if row is not None and (weak := other.lesion(row)).size.outline:
            smaller = share < PRESENT_FROM and weak.radius_mm < SMALLER * lesion.radius_mm
            least = HAZE_FROM if is_subsolid(weak.size) else ABSENT_BELOW
            if smaller or (share >= least and likeness >= ALIKE_FROM):
                return Look(place_mm, weak)
        in_later_mm = place_mm if forward else lesion.centre_mm
        if alignment < ALIGNED_FROM or not self.registration.trusted(in_later_mm, lesion.radius_mm):
            return Look(place_mm, unknown=PlaceNote.NOT_FOUND.note(exam=name))
        if any(each.size.outline and each.size.outline.contains(place_mm) for each in taken):
            return Look(place_mm, unknown=PlaceNote.TAKEN.note(exam=name))
        if is_there:
            return Look(place_mm, other.lesion_at(place_mm, 2 * lesion.radius_mm))
        if not share < ABSENT_BELOW:
            return Look(place_mm, unknown=PlaceNote.UNCLEAR.note(exam=name))
        if other.slice_mm > 2 * lesion.radius_mm:
            return Look(place_mm, unknown=PlaceNote.TOO_THIN.note(exam=name))
        return Look(place_mm, unknown=None if self.days else ChangeNote.SAME_DAY.note())

    def change(self, before: ExamLesion, after: ExamLesion, step: Step) -> Change:
        """By the sizes, and then checked in the voxels, since an outline can slip into a vessel."""
        earlier, later = self.earlier, self.later
        by_reader = earlier.sized_by_reader(before) or later.sized_by_reader(after)
        other_kernel = bool(earlier.kernel and later.kernel and earlier.kernel != later.kernel)
        conditions = Conditions((earlier.slice_mm, later.slice_mm), other_kernel, by_reader)
        by_sizes = partial(change_between, before.size, after.size, self.days, step, conditions)
        change = by_sizes()
        both_corrected = earlier.says("corrected", before) and later.says("corrected", after)
        if (change.solid_grew or change.denser) and not both_corrected:
            by_sizes = partial(by_sizes, denser=self._is_denser(before, after))
            change = by_sizes()
        if change.kind not in (ChangeKind.STABLE, ChangeKind.NOT_COMPARABLE) and self.days == 0:
            return _withdrawn(change, ChangeNote.SAME_DAY)
        only_solid = change.says(ChangeNote.SOLID_PART)
        if by_reader or only_solid or change.kind == ChangeKind.NOT_COMPARABLE:
            return change
        forward = change.kind == ChangeKind.SHRINKING
        large, small = (before, after) if forward else (after, before)
        view = self._comparison(large, forward)
        surplus = view.surplus([view.aligned()[0], small.centre_mm])
        if change.kind == ChangeKind.POSSIBLY_GROWING and surplus >= CLEAR_FROM:
            change = by_sizes(clear=True)
        if change.kind in (ChangeKind.STABLE, ChangeKind.POSSIBLY_GROWING):
            if surplus >= SUSPICIOUS_FROM and not change.uncertain:
                return replace(change, uncertain=True, notes=(ChangeNote.IMAGES_ONLY.note(),))
            return change
        gained = 1 - small.size.volume_mm3 / large.size.volume_mm3
        if surplus >= np.clip(gained / 2, *CONFIRMING):
            return change
        if change.solid_grew:
            return change.with_solid_growth()
        return _withdrawn(change, ChangeNote.OUTLINES_ONLY)

    def _is_denser(self, before: ExamLesion, after: ExamLesion) -> bool | None:
        """Types and solid parts flip with the slices and the kernel, so the images must agree."""
        old_mm, new_mm = solid_part_mm(before.size), solid_part_mm(after.size)
        gained = 1 - (old_mm / new_mm) ** 3 if new_mm > 0 and old_mm >= 0 else 1.0
        view = self._comparison(after, forward=False)
        gain = view.core_gain([view.aligned()[0], before.centre_mm])
        needed = float(np.clip(gained * DENSER[1], *DENSER))
        return None if needed / 2 <= gain < needed else gain >= needed

    def _comparison(self, lesion: ExamLesion, forward: bool) -> PlaceComparison:
        if forward:
            return PlaceComparison(lesion, self.earlier, self.later, self.registration.to_later)
        return PlaceComparison(lesion, self.later, self.earlier, self.registration.to_earlier)


def _withdrawn(change: Change, reason: ChangeNote) -> Change:
    return replace(
        change,
        kind=ChangeKind.NOT_COMPARABLE,
        doubling_days=math.nan,
        solid_grew=False,
        denser=False,
        notes=(reason.note(),),
    )


def _candidate(
    visit: Visit, place_mm: Floats, radius_mm: float, taken: Collection[ExamLesion]
) -> int | None:
    """The row of the most probable finding at a place, however far below the threshold."""
    findings = visit.findings
    radii_mm = np.nan_to_num(findings.diameters_mm, nan=UNKNOWN_DIAMETER_MM) / 2
    apart_mm = np.linalg.norm(findings.centres_mm - place_mm, axis=1)
    near = apart_mm <= CANDIDATE_WITHIN_MM + np.maximum(radii_mm, radius_mm) / 2
    free = set(np.flatnonzero(near).tolist()) - {lesion.row for lesion in taken}
    return min(free, key=lambda row: (not findings.flagged[row], row), default=None)
