"""Print what a run found, most suspicious scan first."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import typer

if TYPE_CHECKING:
    from ctsieve.batch.writing import Summary
    from ctsieve.core.findings import Findings
    from ctsieve.measure.columns import LungMeasures

MOST_SCANS, MOST_ROWS = 20, 10


def print_summary(summary: Summary, given: Sequence[Path] = ()) -> None:
    """Scans with flagged findings or without, then limited ones, then failed ones.

    Each is named by its path, in the form in which it or its folder was `given`.
    """
    from ctsieve.batch.folder import written_files
    from ctsieve.batch.results import Finished
    from ctsieve.io.sources.scan_ids import location

    finished = [each for each in summary.outcomes.values() if isinstance(each, Finished)]
    places = [location(each.source) for each in finished]
    counts, roots = Counter(places), {path.absolute(): path for path in given}
    examined = [
        (_as_given(place, roots) + f", series {each.source.id}" * (counts[place] > 1), each.result)
        for each, place in zip(finished, places, strict=True)
    ]
    examined.sort(key=lambda item: -item[1].findings.probabilities.max(initial=0))
    lines = []
    for status in ("ok", "limited"):
        group = [item for item in examined if item[1].findings.status == status]
        for name, result in group[:MOST_SCANS]:
            lines += [*_scan_lines(name, result.findings), *_lung_lines(result.lungs), ""]
        if len(group) > MOST_SCANS:
            kind = "limited" if status == "limited" else "less suspicious"
            lines += [f"... and {len(group) - MOST_SCANS:,} more {kind} scans.", ""]
    lines += [
        f"{printable(scan_id)}: FAILED, not examined"
        + (f": {printable(_as_given(Path(outcome.path), roots))}" if outcome.path else "")
        for scan_id, outcome in summary.outcomes.items()
        if not isinstance(outcome, Finished)
    ]
    if summary.failed:
        lines.append("")
    lines += _totals(summary)
    names = ", ".join(written_files(summary.command))
    lines.append(f"ctsieve {summary.version}, model {printable(str(summary.model))}.")
    lines.append(f"Written to {printable(str(summary.folder))}: {names}")
    typer.echo("\n".join(lines))


def aligned(header: Sequence[str], rows: Sequence[Sequence[str]]) -> list[str]:
    """Indented lines of right-aligned columns. A column with no entries is left out."""
    columns = [column for column in zip(header, *rows, strict=True) if any(column[1:])]
    padded = [[cell.rjust(max(map(len, column))) for cell in column] for column in columns]
    return [f"  {'  '.join(line)}".rstrip() for line in zip(*padded, strict=True)]


def printable(text: str) -> str:
    """Ids come from files, and must not steer the terminal."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def _as_given(place: Path, roots: dict[Path, Path]) -> str:
    root = next((each for each in (place, *place.parents) if each in roots), None)
    return str(roots[root] / place.relative_to(root) if root else place)


def _lung_lines(lungs: LungMeasures | None) -> list[str]:
    if lungs is None:
        return []
    sides = (
        ("Right", lungs.right_lung_ml, lungs.right_laa950_percent),
        ("left", lungs.left_lung_ml, lungs.left_laa950_percent),
    )
    figures = "; ".join(
        f"{side} lung {ml:,.0f} mL" + ("" if share is None else f", {share:.1f}% below -950 HU")
        for side, ml, share in sides
    )
    return [f"  {figures}" + (f" (unreliable: {lungs.lung_note})" if lungs.lung_note else "")]


def _scan_lines(name: str, findings: Findings) -> list[str]:
    flagged = [row for row, is_flagged in enumerate(findings.flagged) if is_flagged]
    if findings.limits:
        verdict = "LIMITED, lesions cannot be ruled out"
        verdict += f"; {counted(len(flagged), 'flagged finding')}" if flagged else ""
    elif flagged:
        verdict = counted(len(flagged), "flagged finding")
    else:
        best = f" (highest probability {findings.probabilities.max():.3f})" if len(findings) else ""
        verdict = f"nothing flagged{best}"
    lines = [f"{printable(name)}: {verdict}", *(f"  {limit}" for limit in findings.limits)]
    header = ("#", "probability", "diameter mm", "side", "type", "x", "y", "z (LPS mm)")
    lines += aligned(header, [_row(findings, row) for row in flagged[:MOST_ROWS]])
    if len(flagged) > MOST_ROWS:
        lines.append(f"  ... and {len(flagged) - MOST_ROWS} more in findings.csv")
    return lines


def _row(findings: Findings, row: int) -> list[str]:
    diameter_mm = findings.diameters_mm[row]
    return [
        str(row + 1),
        f"{findings.probabilities[row]:.3f}",
        "" if math.isnan(diameter_mm) else f"{diameter_mm:.1f}",
        str(findings.columns["side"][row]),
        str(findings.columns["type"][row]),
        *(f"{value:.1f}" for value in findings.centres_mm[row]),
    ]


def _totals(summary: Summary) -> list[str]:
    scans, point, statuses = summary.scans, summary.operating_point, summary.statuses
    troubled = [f"{statuses[name]:,} {name}" for name in ("limited", "failed") if statuses[name]]
    total = counted(len(scans), "scan") + (f" ({', '.join(troubled)})" if troubled else "")
    if summary.shard:
        total = f"Shard {summary.shard}: {total}"
    if not statuses["ok"] and not summary.flagged_count:
        return [f"{total}."]  # "0 flagged" would read as an all-clear
    flagged = counted(summary.flagged_count, "flagged finding")
    rate = f"{point.fp_per_scan:g} false positive{'' if point.fp_per_scan == 1 else 's'}"
    caveat = ", extrapolated" if point.extrapolated else ""
    return [
        f"{total}, {flagged} at probability {point.threshold:.3f} or more "
        f"(about {rate} per scan{caveat})."
    ]
