"""Follow each nodule through all of a patient's exams."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

import numpy as np

from ctsieve.core.scan import Floats
from ctsieve.measure.measurement import Measurement
from ctsieve.patients.growth import USUAL_STEP, Change, ChangeKind, ChangeNote, Step
from ctsieve.patients.visits import ExamLesion, Visit

if TYPE_CHECKING:
    from ctsieve.patients.pairs import Pair
    from ctsieve.patients.registration import Incomparable


_NO_CLEAR_CHANGE = (ChangeKind.STABLE, ChangeKind.POSSIBLY_GROWING, ChangeKind.NOT_COMPARABLE)


@dataclass(frozen=True, eq=False)
class Sighting:
    """A nodule in the exam `visit`. If it is not `seen`, `lesion` has only its would-be place.

    It is `counted` from the exam that first flags it for as long as it is seen, even below the
    threshold, unless a reader rejects it. Seen in hindsight before that, it is not. Nor is metal.
    """

    visit: int
    lesion: ExamLesion
    change: Change
    seen: bool = True
    counted: bool = False


@dataclass(frozen=True, eq=False)
class Nodule:
    """`before` is its empty place in the exam before its first sighting, if it was new."""

    id: str
    sightings: tuple[Sighting, ...]
    before: Sighting | None = None


@dataclass(frozen=True, eq=False)
class Course:
    """`refusals` has the reason for each pair of exams, by index, that could not be compared.

    `unsought` lists for an exam the nodules that therefore could not be looked for in it.
    """

    nodules: tuple[Nodule, ...]
    refusals: dict[tuple[int, int], Incomparable]
    unsought: dict[int, list[str]]


def follow(visits: Sequence[Visit], step: Step = USUAL_STEP) -> Course:
    """Nodules are numbered as they are first flagged, so a further exam changes no id."""
    follower = _Follower(visits, step)
    for index in range(len(visits)):
        follower.add(index)
    nodules = tuple(Nodule(t.id, tuple(t.sightings), t.before) for t in follower.tracks)
    refusals = {key: pair.refusal for key, pair in follower.pairs.items() if pair.refusal}
    return Course(nodules, refusals, follower.unsought)


@dataclass(eq=False)
class _Track:
    id: str
    sightings: list[Sighting]
    before: Sighting | None

    @property
    def known(self) -> Sighting:
        """The last time that it was seen, or seen to be gone."""
        return next(
            s for s in reversed(self.sightings) if s.seen or s.change.kind == ChangeKind.GONE
        )


@dataclass(eq=False)
class _Follower:
    visits: Sequence[Visit]
    step: Step
    tracks: list[_Track] = field(default_factory=list)
    pairs: dict[tuple[int, int], Pair] = field(default_factory=dict)
    unsought: dict[int, list[str]] = field(default_factory=dict)

    def add(self, now: int) -> None:
        if now:  # even clear exams must be of one person, and both scans are in memory now
            _ = self._pair(now - 1, now).refusal
        waiting: dict[int, list[_Track]] = {}
        for track in self.tracks:
            waiting.setdefault(track.known.visit, []).append(track)
        unmatched = [
            track
            for then in sorted(waiting, reverse=True)
            for track in self._match(waiting[then], then, now)
        ]
        for track in unmatched:
            if track.known.counted:
                self._seek(track, now)
        for lesion in self._free(now):
            self.tracks.append(_Track(f"N{len(self.tracks) + 1}", *self._history(lesion, now)))

    def _pair(self, then: int, now: int) -> Pair:
        from ctsieve.patients.pairs import Pair  # slow to import, and a single exam needs none

        return self.pairs.setdefault((then, now), Pair(self.visits[then], self.visits[now]))

    def _taken(self, index: int) -> list[ExamLesion]:
        return [s.lesion for t in self.tracks for s in t.sightings if s.visit == index and s.seen]

    def _free(self, index: int) -> list[ExamLesion]:
        visit, taken = self.visits[index], {lesion.row for lesion in self._taken(index)}
        rows = np.flatnonzero(visit.findings.flagged).tolist()
        return [visit.lesion(row) for row in rows if row not in taken]

    def _match(self, tracks: list[_Track], then: int, now: int) -> list[_Track]:
        """Join tracks to flagged findings, and give those that are left."""
        free = self._free(now)
        if not free or (pair := self._pair(then, now)).refusal:
            return tracks
        matches = pair.matches([track.known.lesion for track in tracks], free)
        for index, match in matches.items():
            self._continue(tracks[index], free[match], now)
        return [track for index, track in enumerate(tracks) if index not in matches]

    def _seek(self, track: _Track, now: int) -> None:
        last = track.known
        pair = self._pair(last.visit, now)
        if pair.refusal:
            self.unsought.setdefault(now, []).append(track.id)
            return
        look = pair.look(last.lesion, forward=True, taken=self._taken(now))
        if look.lesion:
            self._continue(track, look.lesion, now)
            return
        change = Change(ChangeKind.GONE, last.visit, pair.days)
        if look.unknown:
            change = replace(change, kind=ChangeKind.NOT_COMPARABLE, notes=(look.unknown,))
        place = _empty_place(look.place_mm, last.lesion, self.visits[now])
        track.sightings.append(Sighting(now, place, change, seen=False))

    def _continue(self, track: _Track, lesion: ExamLesion, now: int) -> None:
        last, visit = track.known, self.visits[now]
        if last.seen or visit.is_rejected(lesion.row):
            change = self._change(track.sightings, lesion, now)
        else:
            change = Change(
                ChangeKind.NEW,
                last.visit,
                self._pair(last.visit, now).days,
                notes=(ChangeNote.BACK.note(),),
            )
        carried = last.counted and not visit.is_rejected(lesion.row)
        counted = bool(visit.says("flagged", lesion) or carried) and not lesion.is_metal
        track.sightings.append(Sighting(now, lesion, change, counted=counted))

    def _change(self, before: Sequence[Sighting], lesion: ExamLesion, now: int) -> Change:
        """What a reader has rejected was no nodule, so no figure of growth may rest on it."""
        if self.visits[now].is_rejected(lesion.row):
            return Change(ChangeKind.REJECTED)
        seen = [sighting for sighting in before if sighting.seen]
        real = [sighting for sighting in seen if sighting.change.kind != ChangeKind.REJECTED]
        if real and not self._pair(real[-1].visit, now).refusal:
            return self._measured_change(real, lesion, now)
        change = self._measured_change(seen[-1:], lesion, now)
        if change.kind == ChangeKind.GROWING:
            return Change(ChangeKind.NEW, change.since, change.days)
        notes = (ChangeNote.WAS_REJECTED.note(),)
        return Change(ChangeKind.NOT_COMPARABLE, change.since, change.days, notes=notes)

    def _measured_change(self, before: Sequence[Sighting], lesion: ExamLesion, now: int) -> Change:
        """Against the last sighting and, since small steps add up, all the stable ones before."""
        first: Change | None = None
        for last in reversed(before):
            if first and not self._may_have_grown(last.lesion, lesion):
                change = first
            elif (pair := self._pair(last.visit, now)).refusal:
                break
            else:
                change = replace(pair.change(last.lesion, lesion, self.step), since=last.visit)
            if first and change.kind == ChangeKind.GROWING:
                notes = (ChangeNote.GRADUAL.note(), *change.notes)
                return replace(change, gradual=True, notes=notes)
            first = first or change
            if first.kind not in _NO_CLEAR_CHANGE:
                break
            if last.change.kind not in _NO_CLEAR_CHANGE:
                break
        assert first is not None
        return first

    @staticmethod
    def _may_have_grown(before: ExamLesion, after: ExamLesion) -> bool:
        """Spares the registration of a further pair."""
        old, new = before.size, after.size
        return new.volume_mm3 > 1.25 * old.volume_mm3 or new.solid_mm > old.solid_mm + 1

    def _history(self, lesion: ExamLesion, now: int) -> tuple[list[Sighting], Sighting | None]:
        """A finding that continues no track, with the sightings and the empty place before it."""
        found, origin, before = [(now, lesion)], Change(ChangeKind.BASELINE), None
        for then in reversed(range(now)):
            index, oldest = found[0]
            pair = self._pair(then, index)
            look = pair.look(oldest, forward=False, taken=self._taken(then))
            if look.lesion:
                found, origin = [(then, look.lesion), *found], Change(ChangeKind.BASELINE)
            elif not look.unknown:
                origin = Change(ChangeKind.NEW, then, pair.days)
                before = Sighting(
                    then, ExamLesion(look.place_mm, Measurement()), origin, seen=False
                )
                break
            elif origin.kind == ChangeKind.BASELINE:
                origin = Change(
                    ChangeKind.NOT_COMPARABLE,
                    then,
                    may_be_new=not pair.refusal,
                    notes=(look.unknown,),
                )
        if self.visits[found[0][0]].is_rejected(found[0][1].row):
            origin, before = Change(ChangeKind.REJECTED), None
        sightings = [Sighting(*found[0], origin)]
        for index, seen in found[1:]:
            sightings.append(Sighting(index, seen, self._change(sightings, seen, index)))
        return [*sightings[:-1], replace(sightings[-1], counted=not lesion.is_metal)], before


def _empty_place(place_mm: Floats, last: ExamLesion, visit: Visit) -> ExamLesion:
    number = float(visit.scan.image_number_at(place_mm))
    image = "" if np.isnan(number) else str(int(number))
    return ExamLesion(
        place_mm, Measurement(side=last.size.side, lobe=last.size.lobe, image_number=image)
    )
