"""What measuring and the review page cost, on a chest phantom."""

from pathlib import Path
from types import SimpleNamespace

import numpy as np

from benchmarks.speed.row import Row, median_seconds
from ctsieve.core.findings import Findings
from ctsieve.core.marks import Marks
from ctsieve.core.model_id import ModelId
from ctsieve.measure import measure
from ctsieve.phantoms import make_phantom
from ctsieve.recipe import load_recipe
from ctsieve.review.page.scan_data import scan_review
from ctsieve.review.page.standalone import write_report
from ctsieve.review.page.template import ReportEntry

FINDINGS, SCANS = 10, 1000


def run(work: Path) -> list[Row]:
    case, recipe = make_phantom("lung-nodule", 0), load_recipe()
    scan, lesions = case.source, case.lesions.take(np.arange(FINDINGS) % len(case.lesions))

    def measure_all():
        pairs = zip(lesions.centres_mm, lesions.diameters_mm, strict=True)
        return [measure(scan, centre + 1, 0.75 * size, None, recipe) for centre, size in pairs]

    marks = Marks.of(
        scan.id,
        lesions.centres_mm,
        diameters_mm=lesions.diameters_mm,
        probabilities=np.linspace(0.9, 0.5, FINDINGS),
        columns={"flagged": True},
    )
    outlines = {row: found.outline for row, found in enumerate(measure_all()) if found.outline}
    findings = Findings(**vars(marks), outlines=outlines)
    review = work / "review.json"
    review.write_text(scan_review(scan, findings, recipe))
    entries = [ReportEntry(f"scan-{n}", "ok", (), review) for n in range(SCANS)]
    points = [SimpleNamespace(fp_per_scan=1, threshold=0.5, extrapolated=False)]

    def write():
        return write_report(
            work,
            entries,
            run_key="",
            operating_points=points,
            fp_per_scan=1,
            task=recipe.task,
            model=ModelId(""),
        )

    picturing = median_seconds(lambda: scan_review(scan, findings, recipe))
    return [
        Row(
            "Outline and measure a nodule", f"{median_seconds(measure_all) / FINDINGS * 1e3:.0f} ms"
        ),
        Row(
            f"Pictures of a scan with {FINDINGS} findings",
            f"{picturing:.2f} s, {review.stat().st_size / 1e6:.1f} MB",
        ),
        Row(
            f"Rewrite the page of {SCANS:,} such scans",
            f"{median_seconds(write, repeats=1):.1f} s, {write().stat().st_size / 1e6:.1f} MB",
        ),
    ]
