"""methods.txt: a paragraph on how a report was made, for a paper or a study's records."""

from __future__ import annotations

import textwrap
from collections.abc import Sequence

from ctsieve.batch.run import Run
from ctsieve.core.model_id import ModelId
from ctsieve.patient_reports.job import ReportSetup, Row
from ctsieve.patients.growth import GROWTH_BY_VOLUME
from ctsieve.patients.guidelines import guideline_named
from ctsieve.verdicts import Verdicts
from ctsieve.version import __version__


def methods_text(
    run: Run,
    setup: ReportSetup,
    measured_by: ModelId,
    verdicts: Verdicts | None,
    rows: Sequence[Row],
) -> str:
    """`rows` are those of exams.csv."""
    guideline, point = guideline_named(setup.guideline), setup.point
    exams = [row for row in rows if row["measured"]]
    statuses = [row["status"] for row in exams]
    found = (
        "Candidates from another detector were scored"
        if run.command == "score"
        else "Nodules were detected"
    )
    is_other = measured_by.hash != run.model.hash or run.version != __version__
    again = f" They were measured again with that release and the model {measured_by}." * is_other
    growth = (
        f"a rise in volume beyond the limit of repeat measurement (at least {GROWTH_BY_VOLUME:.0%})"
    )
    if not guideline.step.by_volume:
        growth += f" together with a gain in mean diameter of {guideline.step.words}"
        growth += " or a clear gain in volume"
    parts = [
        f"The report covers {_counted(len({row['patient_id'] for row in rows}), 'patient')} with "
        f"{_counted(len(exams), 'exam')} ({_counted(len(rows), 'scan')}); of the exams, "
        f"{statuses.count('limited')} could be searched only in part, {statuses.count('failed')} "
        f"could not be examined and {statuses.count('missing')} were missing.",
        f"{found} with ctsieve {run.version} and the model {run.model}, and were followed and "
        f"reported with ctsieve {__version__}.{again}",
        f"A finding counted from a probability of {point.threshold:.3f}, the model's threshold for "
        f"{point.fp_per_scan:g} false positive{'s' * (point.fp_per_scan != 1)} per scan"
        f"{' (extrapolated from few patients)' * point.extrapolated}.",
        _review(verdicts, exams),
        "Each exam was measured on one scan, and a patient's exams were matched by deformable "
        f"registration. Growth was {growth}, or a new or growing solid part.",
        f"Categories follow {guideline.name} ({guideline.reference}).",
        _overlap(run),
    ]
    if kept := {row["patient_id"] for row in rows if not row["renewed"]}:
        parts.append(
            f"The results of {_counted(len(kept), 'patient')} could not be renewed, and are those "
            "of an earlier report, whose settings may differ."
        )
    parts.append("ctsieve is research software, and not a medical device.")
    return textwrap.fill(" ".join(parts), 100, break_on_hyphens=False) + "\n"


def _review(verdicts: Verdicts | None, exams: Sequence[Row]) -> str:
    if verdicts is None:
        return "No readers' verdicts were applied, so the detector's false positives count too."
    reviewed = sum(bool(row["readers"]) for row in exams)
    decided = sum(row["category_by"] == "reader" for row in exams)
    return (
        f"The findings were corrected with {verdicts.described}, which cover "
        f"{_counted(reviewed, 'exam')}; a reader's answer decided the category of {decided}."
    )


def _overlap(run: Run) -> str:
    if seen := sum(scan.seen_in_training for scan in run.scans.values()):
        return (
            f"The model's training data included {seen} of the {_counted(len(run.scans), 'scan')} "
            "(seen_in_training in exams.csv), so results on those are optimistic."
        )
    return "None of the scans was recognised as part of the model's training data."


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"
