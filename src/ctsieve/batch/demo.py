"""Run the bundled model on a chest phantom, and compare its findings with the truth."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

from ctsieve.batch import folder as layout
from ctsieve.batch.detect import run_scans
from ctsieve.batch.results import Finished
from ctsieve.batch.writing import Summary
from ctsieve.core.marks import Marks
from ctsieve.datasets.layouts import write_dataset
from ctsieve.evaluation.matching import hits
from ctsieve.phantoms import make_phantom
from ctsieve.store.folders import locked

SEED = 0


@dataclass(frozen=True, eq=False)
class Demo:
    """`found_by` has, for each true nodule, the row of the best flagged finding on it, or None."""

    summary: Summary
    nodules: Marks
    found_by: list[int | None]
    false_positives: int


def run_demo(output: Path) -> Demo:
    """The phantom is stored as a data set in the working folder, and read as any scan would be."""
    layout.check_free(output, "detect")
    case, work = make_phantom("lung-nodule", SEED), output / layout.WORK / "demo"
    with locked(work / "lock", "run"):
        write_dataset(work / "phantom", [case])
        summary = run_scans([work / "phantom"], output)
    outcome = summary.outcomes[case.id]
    if not isinstance(outcome, Finished):
        return Demo(summary, case.lesions, [None] * len(case.lesions), 0)
    findings = outcome.result.findings
    on_nodule = hits(findings, case.lesions) & findings.flagged[:, None]
    found_by = [int(column.argmax()) if column.any() else None for column in on_nodule.T]
    return Demo(summary, case.lesions, found_by, int((findings.flagged & ~on_nodule.any(1)).sum()))
