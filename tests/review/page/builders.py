"""Findings made by hand, and reports of them."""

import json
import re
from functools import cache
from types import SimpleNamespace

import numpy as np

from ctsieve.core.findings import Findings
from ctsieve.core.marks import Marks
from ctsieve.core.model_id import ModelId
from ctsieve.measure import measure
from ctsieve.recipe import load_recipe
from ctsieve.review.page.scan_data import scan_review
from ctsieve.review.page.standalone import write_report
from ctsieve.review.page.template import ReportEntry
from tests.measure.chest import NODULE, chest

RECIPE = load_recipe()
MIDDLE = np.array([-200.0, 50.0, -100.0])
POINTS = [
    SimpleNamespace(fp_per_scan=rate, threshold=threshold, extrapolated=rate < 1)
    for rate, threshold in [(0.125, 0.95), (1, 0.6), (8, 0.2)]
]
SCORES = (0.9, 0.7, 0.5, 0.4, 0.3, 0.1)


def findings_in(scan, scores=SCORES, limits=()):
    """The nodule, measured, and then unmeasured places in the right lung."""
    others = [(-70, 5.125 * n, 0) for n in range(1, len(scores))]
    centres = (MIDDLE + np.array([NODULE, *others]))[: len(scores)]
    found = measure(scan, MIDDLE + NODULE, 12, None, RECIPE)
    columns = {"flagged": np.array(scores) >= 0.6}
    for name in ("long_axis_mm", "short_axis_mm", "volume_mm3", "mean_hu", "side", "type"):
        value = getattr(found, name)
        blank = "" if isinstance(value, str) else np.nan
        columns[name] = [blank if row else value for row in range(len(scores))]
    marks = Marks.of(scan.id, centres, diameters_mm=14, probabilities=scores, columns=columns)
    return Findings(**vars(marks), limits=limits, outlines={0: found.outline} if scores else {})


def review_of(scan, scores=SCORES, limits=()):
    return scan_review(scan, findings_in(scan, scores, limits), RECIPE, lowest_threshold=0.2)


@cache
def chest_review(scores=SCORES, limits=()):
    return review_of(chest(MIDDLE), scores, limits)


def entry(folder, id, review, status="ok", key="key"):
    path = folder / "reviews" / f"{hash(review)}.json"
    path.parent.mkdir(exist_ok=True)
    path.write_text(review)
    return ReportEntry(id, status, (), path, key)


def report(folder, entries, **options):
    defaults = {"run_key": str(hash(folder)), "fp_per_scan": 1, "task": "lung-nodule"}
    return write_report(
        folder, entries, operating_points=POINTS, model=ModelId("0123abcd"), **defaults | options
    )


def run_data(path):
    return json.loads(re.search(r'id="run">(.*?)</script>', path.read_text("utf-8"))[1])
