"""An inspection as lines of text, and as JSON."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict
from statistics import median
from typing import Any

from ctsieve.datasets.checks.facts import DatasetFacts, ScanFacts
from ctsieve.datasets.checks.inspection import Inspection
from ctsieve.store.records import FIGURES

MAX_PROBLEMS = 20  # of each kind; a wrong frame gives one for every scan


def as_json(result: Inspection) -> dict[str, Any]:
    return {
        "format_version": FIGURES.version,
        "path": str(result.path),
        "passed": result.passed,
        "layout": result.layout,
        "dataset": result.dataset and asdict(result.dataset),
        "scans": [asdict(scan) for scan in result.scans],
        "skipped": result.skipped,
        "errors": [problem.text for problem in result.problems if problem.is_error],
        "warnings": [problem.text for problem in result.problems if not problem.is_error],
        "sheet": result.sheet and str(result.sheet),
    }


def description(result: Inspection) -> Iterator[str]:
    """What the path holds. Text from files cannot steer the terminal."""
    for line in _description(result):
        yield "".join(letter if letter.isprintable() else "?" for letter in line)


def problem_lines(result: Inspection) -> Iterator[str]:
    for word, is_error in (("warning", False), ("error", True)):
        texts = [problem.text for problem in result.problems if problem.is_error == is_error]
        yield from (f"{word}: {text}" for text in texts[:MAX_PROBLEMS])
        if len(texts) > MAX_PROBLEMS:
            yield f"{word}: and {len(texts) - MAX_PROBLEMS:,} more; --json lists them all."


def _description(result: Inspection) -> Iterator[str]:
    if result.dataset:
        yield f"{result.path}: a data set in the {result.layout} layout"
        yield from _rows(_dataset_rows(result.dataset) | _overview(result.scans), "  ")
    elif result.scans:
        yield f"{result.path}: {_counted(len(result.scans), 'CT scan')}"
        for scan in result.scans:
            yield f"  {scan.id}"
            yield from _rows(_scan_rows(scan), "    ")
    yield from (f"  skipped {reason}" for reason in result.skipped)
    if result.sheet:
        yield from _rows({"contact sheet": str(result.sheet)}, "  ")


def _rows(rows: Mapping[str, str], indent: str) -> Iterator[str]:
    return (f"{indent}{name:<15}{text}" for name, text in rows.items() if text)


def _scan_rows(scan: ScanFacts) -> dict[str, str]:
    ends = zip("xyz", scan.low_corner_mm, scan.high_corner_mm, strict=True)
    tilt = f", tilted by {scan.tilt_degrees:g} degrees" if scan.tilt_degrees else ""
    return {
        "series": scan.description,
        "voxels": " x ".join(map(str, scan.voxels)),
        "spacing": " x ".join(f"{edge:.4g}" for edge in scan.spacing_mm) + " mm",
        "orientation": scan.orientation + tilt,
        "extent": ", ".join(f"{axis} {low:g} to {high:g}" for axis, low, high in ends) + " mm, LPS",
        "values": "{} to {} HU".format(*scan.range_hu),
    }


def _dataset_rows(facts: DatasetFacts) -> dict[str, str]:
    rule = f"within {facts.hit_radius_mm:g} mm" if facts.hit_radius_mm else "inside the lesion"
    ceilings = [
        f"{'' if name == 'all' else name + ' '}{part.reached:,} of {part.lesions:,} "
        f"({part.reached / part.lesions:.1%})"
        for name, part in facts.ceilings.items()
        if part.lesions
    ]
    sizes = "median {1:.1f} mm, from {0:.1f} to {2:.1f}" if facts.diameter_mm else ""
    return {
        "cases": f"{facts.cases:,} of {_counted(facts.patients, 'patient')}; "
        f"{facts.fully_annotated:,} fully annotated, {facts.healthy:,} healthy",
        "splits": _tally(facts.splits),
        "folds": _tally(facts.folds),
        "groups": _tally(facts.groups),
        "lesions": f"{facts.lesions:,}",
        "diameters": sizes.format(*facts.diameter_mm),
        "by size": _tally(facts.sizes),
        "excluded": f"{facts.excluded:,}" if facts.excluded else "",
        "rejected": f"{facts.rejected:,}" if facts.rejected else "",
        "candidates": ""
        if facts.candidates is None
        else f"{facts.candidates:,} ({facts.candidates / facts.cases:,.1f} per scan)",
        "ceiling": "; ".join([f"{ceilings[0]} have a candidate {rule}", *ceilings[1:]])
        if ceilings
        else "",
    }


def _overview(scans: Sequence[ScanFacts]) -> dict[str, str]:
    if not scans:
        return {}
    tilted = sum(scan.tilt_degrees > 0 for scan in scans)
    return {
        "series read": f"{len(scans):,}",
        "slices": _span([scan.voxels[2] for scan in scans], ""),
        "pixel spacing": _span([scan.spacing_mm[0] for scan in scans], " mm"),
        "slice spacing": _span([scan.spacing_mm[2] for scan in scans], " mm"),
        "orientation": _tally({**Counter(scan.orientation for scan in scans), "tilted": tilted}),
    }


def _span(values: Sequence[float], unit: str) -> str:
    if min(values) == max(values):
        return f"{values[0]:.4g}{unit}"
    return f"median {median(values):.4g}{unit}, from {min(values):.4g} to {max(values):.4g}"


def _tally(counts: Mapping[str, int]) -> str:
    return ", ".join(f"{name}: {count:,}" for name, count in counts.items() if count)


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
