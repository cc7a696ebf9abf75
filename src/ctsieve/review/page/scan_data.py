"""What the page shows of one scan, gathered while its voxels are in memory."""

from __future__ import annotations

import json
from functools import partial
from operator import call
from typing import TYPE_CHECKING, Any

import numpy as np

from ctsieve.core.findings import Findings
from ctsieve.core.scan import Scan
from ctsieve.measure.columns import MEASURED_NUMBERS, MEASURED_WORDS
from ctsieve.review.page import pictures
from ctsieve.review.page.stored import BEST_FEW
from ctsieve.store.records import RUN
from ctsieve.workers.threads import map_threads

if TYPE_CHECKING:
    from ctsieve.recipe import Recipe

PICTURED_WITHOUT_THRESHOLD = 16
WIDELY_PICTURED = 100  # further findings get small crops, as a scan may have thousands
NUMBERS = (*MEASURED_NUMBERS, "spread_views", "spread_experts")


def scan_review(
    scan: Scan, findings: Findings, recipe: Recipe, *, lowest_threshold: float | None = None
) -> str:
    """One scan's findings and pictures, as JSON for `write_report`.

    It holds the flagged findings, the best few, and all that reach `lowest_threshold`: the score
    at the model's most sensitive operating point.
    """
    order = np.argsort(-findings.probabilities, kind="stable")
    wanted = findings.flagged.astype(bool)
    if lowest_threshold is None:
        wanted[order[:PICTURED_WITHOUT_THRESHOLD]] = True
    else:
        wanted[order[:BEST_FEW]] = True
        wanted |= findings.probabilities >= lowest_threshold
    rows = [int(row) for row in order if wanted[row]]
    best = set(rows[:WIDELY_PICTURED])

    def pictured(row: int) -> dict[str, Any]:
        centre_mm, diameter_mm = findings.centres_mm[row], findings.diameters_mm[row]
        field_mm = pictures.MIN_FIELD_MM if row in best else pictures.SMALL_FIELD_MM
        outline = findings.outlines.get(row)
        return {
            "cube": pictures.cube(scan, centre_mm, diameter_mm, outline, least_field_mm=field_mm),
            "slice": pictures.whole_slice(scan, centre_mm[2]),
        }

    parts = [partial(pictured, row) for row in rows]
    whole = partial(pictures.projection, scan)
    projection, *pictured_rows = map_threads(call, [whole, *parts]) if rows else [None]
    review = {
        "format_version": RUN.version,
        "description": scan.description,
        "spacing_mm": scan.spacing_mm.round(2).tolist(),
        "slices": len(scan.hu),
        "bounds_mm": np.round(scan.bounds_mm, 2).tolist(),
        "window_hu": recipe.window_hu,
        "region": recipe.region,
        "limits": findings.limits,
        "findings": [described_finding(findings, row) for row in rows],
        "unpictured": [_place(findings, int(row)) for row in order if not wanted[row]],
        "pictures": {"projection": projection, "findings": pictured_rows},
    }
    return json.dumps(review, separators=(",", ":"), allow_nan=False)


def _place(findings: Findings, row: int) -> dict[str, Any]:
    """Enough for the page to tell that a verdict is on this finding, and not on a neighbour."""
    described = described_finding(findings, row)
    return {n: described[n] for n in ("centre", "diameter_mm", "long_axis_mm") if n in described}


def described_finding(findings: Findings, row: int) -> dict[str, Any]:
    columns = {name: values[row] for name, values in findings.columns.items()}
    numbers = {name: columns[name] for name in NUMBERS if name in columns}
    numbers["diameter_mm"] = findings.diameters_mm[row]
    return {
        "centre": findings.centres_mm[row].round(3).tolist(),
        "probability": float(findings.probabilities[row]),
        "flagged": bool(columns["flagged"]),
        **{name: round(float(value), 3) for name, value in numbers.items() if np.isfinite(value)},
        **{name: str(columns[name]) for name in MEASURED_WORDS if columns.get(name)},
    }
