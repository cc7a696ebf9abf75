"""What several readers' verdicts on one scan come to. No reader wins over another."""

from __future__ import annotations

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations
from statistics import fmean
from typing import Any

from ctsieve.verdicts.rows import CORRECTED_SIZES, FULLY_READ, SAME_PLACE_MM, Verdict

log = logging.getLogger(__name__)

CONSENSUS = "consensus"  # the reader whose verdict on a place replaces all others
DISPUTED = "disputed"
SIZES_AGREE_MM = 2.0


@dataclass(frozen=True, eq=False)
class Decision:
    """The readers' word on one place.

    `verdict` is the one that they share, `disputed`, or blank if they only remarked on it. `lead`
    gives the place and its measurements. `corrected` has the mean of their sizes, and their type,
    which is blank if they gave several. `dispute` says in words what they differ on.
    """

    lead: Verdict
    verdict: str
    accepted_by_any: bool
    corrected: dict[str, Any]
    dispute: str = ""

    @property
    def corrected_axes_mm(self) -> tuple[float, float] | None:
        if "corrected_long_mm" not in self.corrected:
            return None
        return self.corrected["corrected_long_mm"], self.corrected["corrected_short_mm"]

    @property
    def diameter_mm(self) -> float:
        axes = self.corrected_axes_mm
        return fmean(axes) if axes else self.lead.diameter_mm


@dataclass(frozen=True, eq=False)
class Reading:
    """All that is decided of one scan."""

    decisions: tuple[Decision, ...] = ()
    fully_read: bool = False


def reading_of(rows: Sequence[Verdict]) -> Reading:
    """From the rows on one scan. Each dispute is logged as a warning."""
    read_by = sorted({row.reader for row in rows if row.verdict == FULLY_READ})
    placed = [row for row in rows if row.centre_mm and (row.verdict or row.corrected)]
    decisions = tuple(_decided(group, read_by) for group in _places(placed))
    for decision in (each for each in decisions if each.dispute):
        log.warning(
            "warning: %s: the readers dispute the place at (%s) mm: %s. Settle it as the reader "
            "`consensus`.",
            decision.lead.scan_id,
            ", ".join(f"{mm:.1f}" for mm in decision.lead.centre_mm or ()),
            decision.dispute,
        )
    return Reading(decisions, bool(read_by))


def _places(rows: list[Verdict]) -> list[list[Verdict]]:
    """Rows of different readers on one lesion. Two readers never click quite the same point."""
    pairs = []
    for (m, a), (n, b) in combinations(enumerate(rows), 2):
        reach_mm = max(a.radius_mm, b.radius_mm) if a.added or b.added else 0
        if (apart_mm := a.apart_mm(b)) <= max(reach_mm, SAME_PLACE_MM):
            pairs.append((apart_mm > SAME_PLACE_MM, a.verdict != b.verdict, apart_mm, m, n))
    home, groups = list(range(len(rows))), {n: [row] for n, row in enumerate(rows)}
    for *_, m, n in sorted(pairs):
        kept, gone = sorted((home[m], home[n]))
        if not {row.reader for row in groups[kept]} & {row.reader for row in groups[gone]}:
            groups[kept] += groups.pop(gone)
            home = [kept if each == gone else each for each in home]
    return list(groups.values())


def _decided(group: list[Verdict], read_by: list[str]) -> Decision:
    settled = [row for row in group if row.reader.casefold() == CONSENSUS and row.verdict]
    rows = sorted(settled or group, key=lambda row: row.reader)
    said = {row.reader: row.verdict for row in rows if row.verdict}
    if not settled and "accept" in said.values():
        # To read a whole scan and mark nothing there is to say that nothing is there.
        silent = [name for name in read_by if name not in said and name.casefold() != CONSENSUS]
        said |= dict.fromkeys(silent, "no lesion")
    words = set(said.values())
    corrected, disputes = _corrections([row for row in rows if row.verdict != "reject"])
    if len(words) > 1:
        disputes.insert(0, _each(said))
    return Decision(
        lead=min(settled + group, key=lambda row: (row.added, row not in settled, row.reader)),
        verdict=DISPUTED if len(words) > 1 else "".join(words),
        accepted_by_any="accept" in words,
        corrected=corrected,
        dispute="; ".join(disputes),
    )


def _corrections(rows: list[Verdict]) -> tuple[dict[str, Any], list[str]]:
    given = {row.reader: dict(row.corrected) for row in rows}
    for sizes in given.values():
        if "corrected_long_mm" in sizes:
            sizes.setdefault("corrected_short_mm", sizes["corrected_long_mm"])
    corrected: dict[str, Any] = {}
    disputes = []
    for name in (*CORRECTED_SIZES, "corrected_type"):
        said = {reader: cells[name] for reader, cells in given.items() if name in cells}
        if not (values := list(said.values())):
            continue
        if name in CORRECTED_SIZES:
            corrected[name], differ = fmean(values), max(values) - min(values) > SIZES_AGREE_MM
        else:
            differ = len(set(values)) > 1
            corrected[name] = "" if differ else values[0]
        if differ:
            disputes.append(f"for {name}, {_each(said)}")
    return corrected, disputes


def _each(said: dict[str, Any]) -> str:
    return ", ".join(f"{reader or 'unnamed'!r} says {word}" for reader, word in said.items())
