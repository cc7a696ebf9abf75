"""Which finding each row speaks of, and which rows speak of one lesion.

The review page has the same rule in `places.js`, and a test holds the two together. It therefore
goes by centres and sizes, which both have. Only the rows of earlier versions also go by outlines,
as they did when they were made. For those the page can only take a finding for a ball.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from ctsieve.core.findings import Findings
from ctsieve.core.scan import Floats
from ctsieve.verdicts.rows import SAME_PLACE_MM, UNKNOWN_DIAMETER_MM, Verdict, reader_key

LEAST_REACH_MM = 2.5  # no two lesions lie closer together
SPECK_BELOW = 0.5  # of a finding's size; a smaller mark within its outline speaks of something else


@dataclass(frozen=True, eq=False)
class Place:
    """A row of each reader who spoke of one lesion. `finding` is its row among the findings."""

    rows: list[Verdict]
    finding: int | None = None


def places_of(rows: Sequence[Verdict], findings: Findings | None = None) -> list[Place]:
    """Two marks are one lesion if each lies within the other's radius.

    So a nodule beside a mass stays a lesion of its own, and the rejection of a speck at the
    mass's edge does not reject the mass.
    """
    placed = [row for row in rows if row.centre_mm]
    on = _on_findings(placed, findings) if findings else {}
    taken = {id(row) for group in on.values() for row in group}
    lesions = _grouped([row for row in placed if id(row) not in taken])
    return [*(Place(on[number], number) for number in sorted(on)), *map(Place, lesions)]


def _on_findings(rows: list[Verdict], findings: Findings) -> dict[int, list[Verdict]]:
    """A row takes the finding at its very place, or else the nearest, flagged ones first.

    A reader who adds a lesion has not seen the findings below the threshold, and gets one of
    those only if another reader has spoken of it.
    """
    flagged = findings.flagged.astype(bool)
    sizes_mm = np.fmax(findings.diameters_mm, findings.columns.get("long_axis_mm", math.nan))
    pairs = []
    for number, row in enumerate(rows):
        apart_mm = np.linalg.norm(findings.centres_mm - np.array(row.centre_mm), axis=1)
        reached = apart_mm <= _reach_mm(_size_mm(row), sizes_mm)
        if row.goes_by_outline and apart_mm.min() > SAME_PLACE_MM:
            for found, outline in findings.outlines.items():
                if outline.contains(np.array(row.centre_mm)):
                    reached[found] |= not _size_mm(row) < SPECK_BELOW * sizes_mm[found]
                elif row.verdict == "reject":
                    reached[found] &= apart_mm[found] <= LEAST_REACH_MM
        for found in np.flatnonzero(reached).tolist():
            moved = apart_mm[found] > SAME_PLACE_MM
            rank = (row.added, moved, moved and not flagged[found])
            pairs.append((*rank, apart_mm[found], number, found))
    on: dict[int, list[Verdict]] = {}
    taken = set()
    for *_, number, found in sorted(pairs):
        row, others = rows[number], on.get(found, [])
        unseen = row.added and not flagged[found] and not others
        if number not in taken and not unseen and not _share_a_reader([row], others):
            on[found] = [*others, row]
            taken.add(number)
    return on


def _grouped(rows: list[Verdict]) -> list[list[Verdict]]:
    pairs = []
    for (m, a), (n, b) in combinations(enumerate(rows), 2):
        if a.reader != b.reader and (apart_mm := a.apart_mm(b)) <= _reach_mm(
            *map(_size_mm, (a, b))
        ):
            pairs.append((apart_mm > SAME_PLACE_MM, a.verdict != b.verdict, apart_mm, m, n))
    home, groups = list(range(len(rows))), {n: [row] for n, row in enumerate(rows)}
    for *_, m, n in sorted(pairs):
        kept, gone = sorted((home[m], home[n]))
        if not _share_a_reader(groups[kept], groups[gone]):
            groups[kept] += groups.pop(gone)
            home = [kept if each == gone else each for each in home]
    return list(groups.values())


def _size_mm(row: Verdict) -> float:
    """A lesion that was added without a size must not be taken for a mass nearby."""
    sizes_mm = (row.diameter_mm, row.measured.get("long_axis_mm", math.nan))
    known_mm = [size for size in sizes_mm if not math.isnan(size)]
    return max(known_mm, default=UNKNOWN_DIAMETER_MM if row.added else math.nan)


def _reach_mm(size_mm: float, others_mm: Floats | float) -> Floats:
    smaller_mm = np.fmin(size_mm, others_mm)
    return np.maximum(
        np.where(np.isnan(smaller_mm), UNKNOWN_DIAMETER_MM, smaller_mm) / 2, LEAST_REACH_MM
    )


def _share_a_reader(some: list[Verdict], others: list[Verdict]) -> bool:
    return any(reader_key(a.reader) == reader_key(b.reader) for a in some for b in others)
